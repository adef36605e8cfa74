//! Flags stalled feeds and skipped pages. It only reads what is stored, so it works when a poller does not.

mod metrics;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::Error;
use tidemark_core::operate::Flag;

#[derive(Default)]
pub struct Monitor {
    /// At this process's last run.
    raised: RefCell<BTreeSet<Flag>>,
}

impl Monitor {
    /// The function's handler. If the store cannot be read it fails with no heartbeat, which is its alarm.
    pub async fn handle(&self, app: &App, config: &Config, event: Value, deadline: Timestamp) -> Result<Value, Error> {
        if event["check"] == true {
            return Ok(json!({"valid": true, "warnings": app.check(config).await?}));
        }
        let health = app.health(config).await?;
        let now = app.runtime().now();
        let namespace = std::env::var("TIDEMARK_NAMESPACE").unwrap_or_else(|_| "Tidemark".to_owned());
        let raised = BTreeSet::from_iter(health.feeds.iter().flat_map(|feed| &feed.flags).copied());
        let raised_or_cleared = &raised | &self.raised.replace(raised.clone());
        // Straight to standard output, and before Loki is tried: CloudWatch takes a line that is this JSON alone.
        for event in metrics::events((&health, &raised_or_cleared), &namespace, config, now) {
            let _ = writeln!(std::io::stdout(), "{event}");
        }
        if let Some(error) = &health.bucket_error {
            tracing::error!(error, "the bucket could not be listed, so orphans may be missed");
        }
        if let Err(fault) = app.push_health(config, &health, deadline).await {
            tracing::error!(%fault, "the health lines did not reach {}", config.health_destination());
        }
        Ok(json!(health))
    }
}
