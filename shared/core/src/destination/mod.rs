//! Where entries go. A destination owns its limits, and answers for each entry: stored, or refused.

pub(crate) mod archive;
#[cfg(test)]
mod conformance;
mod labels;
mod loki;
mod otlp;
mod stdout;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;

pub(crate) use self::labels::OwnLabels;
pub(crate) use self::loki::{Allowance, Hit, Loki, Reader, Unread, mark_of_cut, parts, shown_as};
pub(crate) use self::otlp::Otlp;
pub(crate) use self::stdout::Stdout;
use crate::model::{Draft, Entry, Fault, Identity, Labels, Metadata};
use crate::storage::checkpoint::StoredStreams;
use crate::storage::coverage::Pushed;

/// One run's destination, shared by its feeds.
pub(crate) trait Destination: Send + Sync {
    /// That of its block in the config.
    fn name(&self) -> &'static str;

    /// Starts gathering the entries of one feed.
    fn batcher(&self, feed: &str, now: Timestamp) -> Box<dyn Batcher + '_>;

    /// The names of the labels that it gives every entry.
    fn own_labels(&self) -> Vec<String>;

    /// How old an entry may be, if there is a limit.
    fn max_age(&self) -> Option<Duration> {
        None
    }

    /// The most bytes that one batch should hold. What a deadline cuts off is sent again.
    fn largest_batch(&self) -> usize {
        usize::MAX
    }

    /// Takes what a feed's checkpoint says of its earlier runs. Only one that `is_catching_up` may be paused.
    fn resume(&self, _feed: &str, _stored: &StoredStreams, _is_catching_up: bool) {}

    /// What the feed's checkpoint is to keep for [`Destination::resume`].
    fn to_store(&self, _feed: &str, _now: Timestamp) -> StoredStreams {
        StoredStreams::new()
    }

    /// Tells a feed's checkpoint what may have been stored for it, and may not be shown yet.
    fn note_pushes(&self, _feed: &str, _pushed: &mut Pushed, _now: Timestamp) {}

    /// Once the run has nothing more to send.
    fn finish(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Gathers one feed's entries in the form in which they are sent.
pub(crate) trait Batcher: Send + Sync {
    /// Says which names the metadata of the entries that follow may have, beside our own.
    fn expect_metadata(&mut self, _names: &[String]) {}

    fn add(&mut self, entry: Draft<'_>);

    /// About how many bytes are waiting.
    fn weight(&self) -> usize;

    /// By how much the last batch should have been heavier, for its requests to be worth their round trips.
    fn shortfall(&self) -> usize {
        0
    }

    /// Everything since the last batch. The next one is judged by `now`.
    fn take(&mut self, now: Timestamp) -> Result<Batch, Fault>;
}

/// Is sent when it is called. An error says nothing of any entry, so all must be sent again.
pub(crate) type Batch = Box<dyn FnOnce() -> BoxFuture<'static, Result<Receipt, Fault>> + Send + Sync>;

/// The fate of every entry of a batch.
#[derive(Default)]
pub(crate) struct Receipt {
    pub delivered: u64,
    pub refused: Vec<Refused>,
    /// Only beside an archive. Without one, these are refused.
    pub too_old: TooOld,
}

impl Receipt {
    fn and(mut self, more: Self) -> Self {
        self.delivered += more.delivered;
        self.refused.extend(more.refused);
        self.too_old.add(more.too_old);
        self
    }
}

/// Entries that are older than a destination takes.
#[derive(Clone, Copy, Default)]
pub(crate) struct TooOld {
    pub entries: u64,
    pub latest: Option<Timestamp>,
}

impl TooOld {
    fn note(&mut self, time: Timestamp) {
        self.add(Self { entries: 1, latest: Some(time) });
    }

    pub(crate) fn add(&mut self, more: Self) {
        (self.entries, self.latest) = (self.entries + more.entries, self.latest.max(more.latest));
    }
}

/// Entries that belong in the quarantine.
pub(crate) struct Refused {
    pub reason: String,
    pub entries: Vec<Entry>,
}

impl dyn Destination + '_ {
    /// Delivers finished entries that belong to no feed's run.
    pub(crate) async fn send(&self, entries: &[Entry], now: Timestamp) -> Result<Receipt, Fault> {
        let mut batcher = self.batcher("", now);
        batcher.expect_metadata(&Vec::from_iter(entries.iter().flat_map(|entry| entry.metadata.keys().cloned())));
        entries.iter().for_each(|entry| batcher.add_finished(entry, None));
        batcher.take(now)?().await
    }
}

impl dyn Batcher + '_ {
    /// See [`Draft::text_of`].
    pub(crate) fn add_finished(&mut self, entry: &Entry, text_of: Option<(Identity, Timestamp)>) {
        let (labels, mut metadata): (Arc<Labels>, _) = (entry.labels.clone().into(), Metadata::default());
        entry.metadata.iter().for_each(|(name, value)| metadata.add(name, value));
        let (time, line) = (entry.timestamp, entry.line.as_bytes());
        self.add(Draft { id: 0, time, labels: &labels, line, metadata: &metadata, text_of });
    }
}
