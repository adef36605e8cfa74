//! Reads each source again, looks for every record in the destinations, and sends what they lack.

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::Error;
use tidemark_core::net::Runtime;
use tidemark_core::operate::{AuditEvent, Span};

/// An app that serves every type of source.
pub fn app(runtime: Runtime) -> App {
    macro_rules! serving_each {
        ($($name:literal, $settings:ident, $served_by:path;)*) => {
            App::new(runtime)$(.with_source_type(<$served_by>::default()))*
        };
    }
    tidemark_core::source_types!(serving_each)
}

/// The function's handler.
pub async fn handle(app: &App, config: &Config, event: Value, deadline: Timestamp) -> Result<Value, Error> {
    if let Some(span) = Span::in_event(&event) {
        return Ok(json!(Box::pin(app.audit_span(config, span?, deadline)).await?));
    }
    let AuditEvent { source, except } = serde_json::from_value(event)
        .map_err(|error| Error::Usage(format!(r#"bad event: {error}; send {{}}, or {{"source": "NAME"}}"#)))?;
    let mut sources = source.as_deref().map_or_else(|| config.source_names(), |name| vec![name]);
    sources.retain(|name| !except.iter().any(|other| other == name));
    Ok(json!(app.audit_as_due(config, &sources, deadline).await?))
}
