//! Ships Apex debug logs to Loki, from the Tooling API.

mod body;
mod logs;

use std::sync::Arc;

use futures::future::BoxFuture;
use tidemark_core::config::{ApexLogConfig, SourceKind};
use tidemark_core::source::Finding;
use tidemark_core::source::window::Windowed;
use tidemark_core::engine::{BoxedFeed, Source, SourceContext, SourceType};
use tidemark_salesforce::{Client, Sessions};

use self::logs::Logs;

/// Serves sources of type `apexlog`.
#[derive(Default)]
pub struct ApexLog(Sessions);

impl ApexLog {
    /// Shares its tokens with other source types.
    pub fn new(sessions: Sessions) -> Self {
        Self(sessions)
    }
}

impl SourceType for ApexLog {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let SourceKind::ApexLog(config) = &context.config.kind else { return None };
        Some(Box::new(OrgLogs(Arc::new(self.0.client(context)?), config.clone())))
    }
}

struct OrgLogs(Arc<Client>, ApexLogConfig);

impl Source for OrgLogs {
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        Box::pin(async { vec![Logs::new(self.0.clone(), self.1.clone()).examine().await] })
    }

    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        name.is_none().then(|| BoxedFeed::new(Windowed(Logs::new(self.0.clone(), self.1.clone()))))
    }
}
