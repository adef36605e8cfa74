//! Grafana Loki, with its limits of age, size and streams.

mod allowance;
mod batcher;
mod client;
mod cut;
mod names;
mod pace;
mod reader;
mod refusal;
mod streams;
mod window;
pub(super) mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{FuturesOrdered, TryStreamExt};
use jiff::Timestamp;

pub(crate) use self::allowance::Allowance;
use self::allowance::Drawn;
use self::batcher::Pushes;
use self::client::Client;
pub(crate) use self::cut::{mark_of_cut, parts, shown_as};
pub(crate) use self::reader::{Hit, Reader, Unread};
use self::streams::{ActiveStreams, Streams};
use self::wire::Push;
use super::labels::OwnLabels;
use super::{Batcher, Destination, Receipt};
use crate::config::{LOKI, LokiConfig};
use crate::model::Fault;
use crate::model::time::{SKEW, TimeExt};
use crate::net::Http;
use crate::storage::checkpoint::StoredStreams;
use crate::storage::coverage::Pushed;

/// So that little of a day's allowance is left over.
const BATCHES_IN_A_DAY: u64 = 16;

pub(crate) struct Loki {
    client: Client,
    labels: OwnLabels,
    streams: ActiveStreams,
    max_age: Duration,
    max_line_bytes: usize,
    structured_metadata: bool,
    /// Whether an archive has each entry whole. Then one that is too old or too long is not refused.
    has_archive: bool,
    allowance: Option<Allowance>,
    /// The feeds that have found the allowance used up. Their later steps could not be committed.
    paused: tokio::sync::Mutex<BTreeMap<String, Fault>>,
    visible_after: Duration,
    /// By feed and hour: when a push was last tried.
    pushed: parking_lot::Mutex<BTreeMap<String, BTreeMap<i64, Timestamp>>>,
}

impl Loki {
    pub(crate) fn new(
        config: &LokiConfig,
        http: Http,
        has_archive: bool,
        allowance: Option<Allowance>,
    ) -> Result<Arc<Self>, Fault> {
        Ok(Arc::new(Self {
            client: Client::new(config, http)?,
            labels: OwnLabels::new(Some(config)),
            streams: ActiveStreams::new(config.max_catch_up_streams()),
            max_age: config.max_age(),
            max_line_bytes: config.max_line_bytes(),
            structured_metadata: config.structured_metadata(),
            has_archive,
            allowance,
            paused: Default::default(),
            visible_after: config.visible_after(),
            pushed: Default::default(),
        }))
    }

    /// `receipt` has those that were held back, and `hours` are those of the rest.
    async fn deliver(
        &self,
        feed: &str,
        (pushes, hours): (Vec<Push>, BTreeSet<i64>),
        mut receipt: Receipt,
    ) -> Result<Receipt, Fault> {
        let streams: Streams = pushes.iter().map(|push| push.labels.clone()).collect();
        self.streams.admit(feed, &streams, self.client.now())?;
        let drawn = &self.draw(feed, &pushes).await?;
        let now = self.client.now();
        self.pushed.lock().entry(feed.to_owned()).or_default().extend(hours.into_iter().map(|hour| (hour, now)));
        let deliver = |push: Push| async move {
            let size = push.size as u64;
            self.client.deliver(push).await.inspect(|_| drawn.iter().for_each(|drawn| drawn.spend(size)))
        };
        let mut answers: FuturesOrdered<_> = pushes.into_iter().map(deliver).collect();
        while let Some(more) = answers.try_next().await? {
            receipt = receipt.and(self.sparing_the_aged(more));
        }
        self.streams.note_written(feed, &streams, self.client.now());
        Ok(receipt)
    }

    async fn draw(&self, feed: &str, pushes: &[Push]) -> Result<Option<Drawn<'_>>, Fault> {
        let Some(allowance) = self.allowance.as_ref().filter(|_| !pushes.is_empty()) else { return Ok(None) };
        let mut paused = self.paused.lock().await;
        paused.get(feed).cloned().map_or(Ok(()), Err)?;
        // The archive can give the same entries again in smaller batches.
        let cannot_be_split = !self.has_archive || pushes.iter().map(|push| push.entries).sum::<usize>() == 1;
        let drawn = allowance.draw(pushes.iter().map(|push| push.size as u64).sum(), cannot_be_split).await;
        if let (Err(fault), false) = (&drawn, self.has_archive) {
            paused.insert(feed.to_owned(), fault.clone());
        }
        drawn.map(Some)
    }

    /// An entry may reach `max_age` on its way.
    fn sparing_the_aged(&self, mut receipt: Receipt) -> Receipt {
        let oldest = self.client.now().minus(self.max_age).plus(SKEW.min(self.max_age / 20));
        for group in receipt.refused.iter_mut().filter(|_| self.has_archive) {
            let aged = group.entries.extract_if(.., |entry| entry.timestamp < oldest);
            aged.for_each(|entry| receipt.too_old.note(entry.timestamp));
        }
        receipt.refused.retain(|group| !group.entries.is_empty());
        receipt
    }
}

impl Destination for Arc<Loki> {
    fn name(&self) -> &'static str {
        LOKI
    }

    fn batcher(&self, feed: &str, now: Timestamp) -> Box<dyn Batcher + '_> {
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
        let share = self.allowance.as_ref().and_then(|it| usize::try_from(it.most / BATCHES_IN_A_DAY).ok());
        self.client.rate().into_iter().chain(share).min().unwrap_or(usize::MAX).max(1)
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

    fn note_pushes(&self, feed: &str, pushed: &mut Pushed, now: Timestamp) {
        pushed.note(self.pushed.lock().get(feed).cloned().unwrap_or_default(), now.minus(self.visible_after));
    }

    fn finish(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(allowance) = &self.allowance {
                allowance.give_back().await;
            }
        })
    }
}
