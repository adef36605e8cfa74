//! Grafana Loki, with its limits of age, size and streams.

mod batcher;
mod client;
mod cut;
mod names;
mod pace;
mod refusal;
mod streams;
mod window;
pub(super) mod wire;

use std::time::Duration;

use futures::stream::{FuturesOrdered, TryStreamExt};
use jiff::Timestamp;

use self::batcher::Pushes;
use self::client::Client;
pub(crate) use self::cut::{mark_of_cut, parts};
use self::streams::{ActiveStreams, Streams};
use self::wire::Push;
use super::labels::OwnLabels;
use super::{Batcher, Destination, Receipt, Refused};
use crate::config::LokiConfig;
use crate::model::Fault;
use crate::net::Http;
use crate::storage::checkpoint::StoredStreams;

pub(crate) struct Loki {
    client: Client,
    labels: OwnLabels,
    streams: ActiveStreams,
    max_age: Duration,
    max_line_bytes: usize,
    structured_metadata: bool,
}

impl Loki {
    pub(crate) fn new(config: &LokiConfig, http: Http) -> Result<Self, Fault> {
        Ok(Self {
            client: Client::new(config, http)?,
            labels: OwnLabels::new(Some(config)),
            streams: ActiveStreams::new(config.max_catch_up_streams()),
            max_age: config.max_age(),
            max_line_bytes: config.max_line_bytes(),
            structured_metadata: config.structured_metadata(),
        })
    }

    /// `refused` are those that were held back.
    async fn deliver(&self, feed: &str, pushes: Vec<Push>, refused: Vec<Refused>) -> Result<Receipt, Fault> {
        let streams: Streams = pushes.iter().map(|push| push.labels.clone()).collect();
        self.streams.admit(feed, &streams, self.client.now())?;
        let mut receipt = Receipt { delivered: 0, refused };
        let mut answers: FuturesOrdered<_> = pushes.into_iter().map(|push| self.client.deliver(push)).collect();
        while let Some(more) = answers.try_next().await? {
            receipt.delivered += more.delivered;
            receipt.refused.extend(more.refused);
        }
        self.streams.note_written(feed, &streams, self.client.now());
        Ok(receipt)
    }
}

impl Destination for Loki {
    fn batcher<'a>(&'a self, feed: &'a str, now: Timestamp) -> Box<dyn Batcher<'a> + 'a> {
        Box::new(Pushes::new(self, feed, now))
    }

    fn own_labels(&self) -> Vec<String> {
        self.labels.names()
    }

    fn max_age(&self) -> Option<Duration> {
        Some(self.max_age)
    }

    /// Under a rate limit, a second's worth.
    fn largest_batch(&self) -> usize {
        self.client.rate().unwrap_or(usize::MAX)
    }

    fn resume(&self, feed: &str, stored: &StoredStreams, is_catching_up: bool) {
        self.streams.recall(feed, stored);
        if is_catching_up {
            self.streams.begin_catch_up(feed);
        }
    }

    fn to_store(&self, feed: &str, now: Timestamp) -> StoredStreams {
        self.streams.to_store(feed, now)
    }
}
