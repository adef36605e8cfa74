//! What the feeds of one run share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::Fault;
use tidemark_core::config::PubSubConfig;
use tidemark_core::time::TimeExt;
use tokio::sync::OnceCell;

use crate::api::Api;
use crate::schema::{Schema, Schemas};

/// Salesforce promises a keepalive within 270 s.
pub(crate) const KEEPALIVE_PATIENCE: Duration = Duration::from_secs(285);

pub(crate) struct Org {
    pub api: Api,
    pub config: PubSubConfig,
    /// The config's, or less in a run that is too short for it.
    pub idle: Duration,
    schemas: Schemas,
    /// Salesforce's clock, and ours at that moment.
    clocks: OnceCell<(Timestamp, Timestamp)>,
    has_awaited_keepalive: AtomicBool,
}

impl Org {
    pub(crate) fn new(api: Api, config: PubSubConfig, schemas: Schemas) -> Self {
        let idle = config.idle().min(api.http.time_left() / 2);
        Self { api, config, idle, schemas, clocks: OnceCell::new(), has_awaited_keepalive: AtomicBool::new(false) }
    }

    /// Salesforce's clock. It is read once in a run, and ours tells how far it has moved since.
    pub(crate) async fn now(&self) -> Result<Timestamp, Fault> {
        let Api { client, http, .. } = &self.api;
        let read = || async { client.time_now().await.map(|theirs| (theirs, http.signing_time())) };
        let (theirs, ours) = *self.clocks.get_or_try_init(read).await?;
        Ok(theirs.plus(http.signing_time().elapsed_since(ours)))
    }

    /// The outer error is a schema that could not be fetched, and the inner one a schema that cannot be used.
    pub(crate) async fn schema(&self, id: &str) -> Result<Result<Arc<Schema>, String>, Fault> {
        let org = self.api.client.org_name();
        if let Some(schema) = self.schemas.get(org, id) {
            return Ok(Ok(schema));
        }
        let parsed = Schema::parse(&self.api.schema_json(id).await?);
        Ok(parsed.map(|schema| self.schemas.keep(org, id, schema)))
    }

    /// True for one topic in a run that has the time, so that quiet topics never crowd out busy ones.
    pub(crate) fn may_await_keepalive(&self) -> bool {
        self.api.http.time_left() > KEEPALIVE_PATIENCE && !self.has_awaited_keepalive.swap(true, Relaxed)
    }
}
