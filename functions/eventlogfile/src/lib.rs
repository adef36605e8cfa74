//! Ships Salesforce EventLogFile to Loki: one feed for each event type, and one listing for them all.

mod body;
mod comparison;
mod copy;
mod cursor;
mod discovery;
mod download;
mod event_type;
mod expiry;
mod feed;
mod handover;
mod listing;
mod log_file;
mod portrait;
mod receipts;
mod round;
mod rows;
mod saved;
mod siblings;
mod survey;
mod trial;
mod trouble;

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use tidemark_core::config::EventLogFileConfig;
use tidemark_core::model::Fault;
use tidemark_core::source::{BoxedFeed, Source, SourceContext, SourceType};
use tidemark_core::source::{Estimate, Finding, History};
use tidemark_salesforce::Client;

use self::discovery::Discovery;
use self::listing::{Org, TypeFeed};
pub use self::saved::{DateOrder, Locale, saved_file};

/// Serves sources of type `eventlogfile`.
#[derive(Default)]
pub struct EventLogFile;

impl SourceType for EventLogFile {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let config = context.config.settings::<EventLogFileConfig>()?;
        let org = Org::new(Client::of(context)?, config.clone(), context.history, context.kept());
        Some(Box::new(Files(Arc::new(org))))
    }
}

struct Files(Arc<Org>);

impl Source for Files {
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        Box::pin(survey::examine(&self.0))
    }

    fn estimate(&self, history: History, oldest: Timestamp) -> BoxFuture<'_, Result<Vec<Estimate>, Fault>> {
        Box::pin(survey::estimate(&self.0, history, oldest))
    }

    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        let org = self.0.clone();
        Some(match name {
            Some(event_type) => BoxedFeed::new(TypeFeed { org, event_type: event_type.to_owned() }),
            None => BoxedFeed::new(Discovery { org }),
        })
    }
}
