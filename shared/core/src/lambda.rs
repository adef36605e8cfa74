//! The `main` of a function.

use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::{Value, json};

use crate::config::Config;
use crate::engine::{App, Event};
use crate::model::Error;
use crate::model::time::TimeExt;
use crate::net::Runtime;
use crate::operate::Span;
use crate::source::SourceType;

/// For an emulator that passes no real deadline.
const ASSUMED_BUDGET: Duration = Duration::from_mins(14);

/// Serves the events of one type of source until the process is ended.
pub fn serve_source(source_type: impl SourceType + 'static) -> std::process::ExitCode {
    serve(App::new(Runtime::system()).with_source_type(source_type), async |app, config, event, deadline| {
        if let Some(span) = Span::in_event(&event) {
            return Ok(json!(Box::pin(app.backfill_span(config, span?, deadline)).await?));
        }
        let event: Event = serde_json::from_value(event).map_err(|error| {
            Error::Usage(format!(r#"bad event: {error}; send {{"source": "NAME"}}, with "feed" for a single feed"#))
        })?;
        Ok(json!(app.run(config, &event, deadline).await?))
    })
}

/// Serves events with `handler`. The config is read for each, so that a change reaches a warm function.
pub fn serve<Reply: serde::Serialize>(
    app: App,
    handler: impl AsyncFn(&App, &Config, Value, Timestamp) -> Result<Reply, Error>,
) -> std::process::ExitCode {
    if std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_none() {
        eprintln!("This is an AWS Lambda function. From a terminal, use the `tidemark` command.");
        return 2.into();
    }
    crate::logging::as_json();
    let app = app.run_by(std::env::var("AWS_LAMBDA_FUNCTION_NAME").unwrap_or_else(|_| "a function".to_owned()), None);
    let origin = Config::origin_from_environment().unwrap_or_else(|| Config::DEFAULT_ORIGIN.to_owned());
    let (app, origin, handler) = (&app, &origin, &handler);
    let service = service_fn(move |event: LambdaEvent<Value>| async move {
        let deadline = deadline(event.context.deadline, app.runtime().now());
        let reply = async { handler(app, &app.load_config_by(origin, deadline).await?, event.payload, deadline).await };
        Box::pin(reply).await.map_err(diagnostic)
    });
    // One thread: below 1769 MB a function has less than one core.
    let served = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(executor) => executor.block_on(lambda_runtime::run(service)),
        Err(error) => Err(error.into()),
    };
    served.map_or_else(
        |error| {
            tracing::error!(%error, "the Lambda runtime failed");
            std::process::ExitCode::FAILURE
        },
        |()| std::process::ExitCode::SUCCESS,
    )
}

fn deadline(epoch_milliseconds: u64, now: Timestamp) -> Timestamp {
    let given = i64::try_from(epoch_milliseconds).ok().and_then(|at| Timestamp::from_millisecond(at).ok());
    given.filter(|at| *at > now.minus(Duration::from_hours(24))).unwrap_or(now.plus(ASSUMED_BUDGET))
}

fn diagnostic(error: Error) -> Diagnostic {
    let error_type = match error {
        Error::Config(_) => "BadConfig",
        Error::Usage(_) => "BadEvent",
        Error::Storage(_) => "StoreUnreachable",
    };
    Diagnostic { error_type: error_type.to_owned(), error_message: error.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_long_past_means_that_none_was_given() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        assert_eq!(deadline(600_000, now), now.plus(ASSUMED_BUDGET));
        assert_eq!(deadline(1_800_000_003_000, now), now.plus(Duration::from_secs(3)));
    }
}
