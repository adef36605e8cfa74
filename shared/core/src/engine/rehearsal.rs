//! A poll as it would go, with nothing kept or sent.

use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{App, Budget, FeedReport, Observer, Run};
use crate::config::SourceConfig;
use crate::destination::Destination;
use crate::model::audit::Note;
use crate::model::{Cover, Draft, Error};
use crate::net::Http;
use crate::shape::{Body, Shape};
use crate::source::{BoxedFeed, History, Opened};
use crate::storage::quarantine::Quarantine;
use crate::storage::store::MemoryStore;

/// Sees each record as the source gave it.
pub(crate) trait Onlooker: Observer {
    fn opened(&self, _opened: &Opened) {}

    fn record(&self, _shape: &Shape, _body: &Body<'_>, _cover: Cover<'_>) {}

    /// The record has become this entry or, with `None`, has been dropped or sampled out.
    fn shaped(&self, _cover: Cover<'_>, _entry: Option<Draft<'_>>) {}

    /// What a ledger would hold of the record that was last shaped.
    fn named(&self, _entries: &[(i64, u128)]) {}

    /// See [`crate::source::Records::remark`].
    fn remark(&self, _note: Note) {}

    /// See [`crate::source::Reading::listed_under`].
    fn listed_under(&self, _time: Timestamp) {}

    /// A read begins, whose settle bound is this by the source's clock.
    fn has_settled_until(&self, _bound: Timestamp) {}

    /// Whether it reads on past the settle bound, up to the present.
    fn takes_the_unsettled(&self) -> bool {
        false
    }

    /// By how much sweeps are brought forward. With `None`, none is made.
    fn sweep_lead(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}

/// What takes the place of a deployment.
pub(crate) struct Rehearsal<'a> {
    pub source: &'a SourceConfig,
    pub store: &'a MemoryStore,
    pub quarantine: &'a Quarantine,
    pub destination: Option<&'a dyn Destination>,
    pub onlooker: &'a dyn Onlooker,
    pub http: Http,
    pub budget: Budget,
    pub history: Option<History>,
    /// Ends the poll once enough has been seen.
    pub stop: &'a CancellationToken,
}

impl App {
    pub(crate) async fn rehearse(
        &self,
        stage: Rehearsal<'_>,
        key: &str,
        feed: &BoxedFeed,
    ) -> Result<FeedReport, Error> {
        let Rehearsal { source, store, quarantine, destination, onlooker, http, budget, history, stop } = stage;
        let usual = self.run_of(source, store, quarantine, Vec::from_iter(destination), budget);
        let run = Run { observer: Some(onlooker), onlooker: Some(onlooker), http, history, stop, ..usual };
        Ok(run.take_turn(key, feed).await?.report)
    }
}
