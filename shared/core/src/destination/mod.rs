//! Where entries go. A destination owns its limits, and answers for each entry: stored, or refused.

#[cfg(test)]
mod conformance;
mod labels;
mod loki;
mod stdout;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;

pub(crate) use self::labels::OwnLabels;
pub(crate) use self::loki::{Loki, mark_of_cut, parts};
pub(crate) use self::stdout::Stdout;
use crate::model::{Draft, Entry, Fault, Labels, Metadata};
use crate::storage::checkpoint::StoredStreams;

/// One run's destination, shared by its feeds.
pub(crate) trait Destination: Send + Sync {
    /// Starts gathering the entries of one feed.
    fn batcher<'a>(&'a self, feed: &'a str, now: Timestamp) -> Box<dyn Batcher<'a> + 'a>;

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
}

/// Gathers one feed's entries in the form in which they are sent.
pub(crate) trait Batcher<'a>: Send + Sync {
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
    fn take(&mut self, now: Timestamp) -> Result<Batch<'a>, Fault>;
}

/// Is sent when it is called. An error says nothing of any entry, so all must be sent again.
pub(crate) type Batch<'a> = Box<dyn FnOnce() -> BoxFuture<'a, Result<Receipt, Fault>> + Send + Sync + 'a>;

/// The fate of every entry of a batch.
#[derive(Default)]
pub(crate) struct Receipt {
    pub delivered: u64,
    pub refused: Vec<Refused>,
}

/// Entries that belong in the quarantine.
pub(crate) struct Refused {
    pub reason: String,
    pub entries: Vec<Entry>,
}

impl dyn Destination + '_ {
    /// Delivers finished entries that belong to no feed's run.
    pub(crate) async fn send(&self, entries: &[Entry], now: Timestamp) -> Result<Receipt, Fault> {
        let (mut batcher, mut metadata) = (self.batcher("", now), Metadata::default());
        batcher.expect_metadata(&Vec::from_iter(entries.iter().flat_map(|entry| entry.metadata.keys().cloned())));
        for entry in entries {
            let (labels, line): (Arc<Labels>, _) = (entry.labels.clone().into(), entry.line.as_bytes());
            metadata.clear();
            entry.metadata.iter().for_each(|(name, value)| metadata.add(name, value));
            batcher.add(Draft { time: entry.timestamp, labels: &labels, line, metadata: &metadata, text_of: None });
        }
        batcher.take(now)?().await
    }
}
