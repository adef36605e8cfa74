//! Reads each source again, looks for every record in the destinations, and sends what they lack.

use jiff::Timestamp;
use serde_json::Value;
use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::Error;
use tidemark_core::net::Runtime;
use tidemark_core::operate::{Audit, AuditEvent};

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
pub async fn handle(app: &App, config: &Config, event: Value, deadline: Timestamp) -> Result<Audit, Error> {
    let AuditEvent { source } = serde_json::from_value(event)
        .map_err(|error| Error::Usage(format!(r#"bad event: {error}; send {{}}, or {{"source": "NAME"}}"#)))?;
    let sources = source.as_deref().map_or_else(|| config.source_names(), |name| vec![name]);
    app.audit_as_due(config, &sources, deadline).await
}
