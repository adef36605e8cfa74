//! What the feeds of one run share.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::config::{PubSubConfig, SourceConfig};
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tokio::sync::OnceCell;

use crate::api::Api;
use crate::schema::{Schema, Schemas};
use crate::silence::Silence;

pub(crate) struct Org {
    pub api: Api,
    pub source_name: String,
    pub config: PubSubConfig,
    pub hides_values: bool,
    /// The config's, or less in a run that is too short for it.
    pub idle: Duration,
    pub silence: Silence,
    schemas: Schemas,
    /// Salesforce's clock, and ours at that moment.
    clocks: OnceCell<(Timestamp, Timestamp)>,
}

impl Org {
    pub(crate) fn new(api: Api, source: &SourceConfig, config: PubSubConfig, schemas: Schemas) -> Self {
        let idle = config.idle().min(api.http.time_left() / 2);
        let silence = Silence::new(api.http.clone(), config.quiet_topics(source));
        let (source_name, hides_values) = (source.name.clone(), source.hides_values());
        Self { api, source_name, hides_values, config, idle, silence, schemas, clocks: OnceCell::new() }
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
}
