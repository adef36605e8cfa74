//! Where entries go: Loki, or standard output.

mod batcher;
mod cut;
mod loki;
mod names;
mod streams;

use std::io::Write;
use std::time::Duration;

use futures::stream::{FuturesOrdered, TryStreamExt};

pub(crate) use self::batcher::{Batch, Batcher};
pub(crate) use self::cut::{mark_of_cut, parts};
use crate::model::{Draft, Entry, Labels, Metadata};
use self::loki::Loki;
use self::streams::ActiveStreams;
use crate::model::Fault;
use crate::config::{DEFAULT_SLOTS, LokiConfig};
use crate::net::Http;

/// One run's destination, shared by its feeds.
pub(crate) struct Sink {
    /// `None` prints.
    loki: Option<Loki>,
    /// `job`, `service_name` and `loki.labels`.
    labels: Labels,
    slots: u32,
    limits: Option<Limits>,
    pub streams: ActiveStreams,
}

/// What the server takes.
#[derive(Clone, Copy)]
struct Limits {
    max_age: Duration,
    max_line_bytes: usize,
    structured_metadata: bool,
}

/// Entries that belong in the quarantine.
pub(crate) struct SetAside {
    pub reason: String,
    pub entries: Vec<Entry>,
}

/// The fate of every entry of a batch.
#[derive(Default)]
pub(crate) struct Receipt {
    pub delivered: u64,
    pub refused: Vec<SetAside>,
}

impl Sink {
    pub(crate) fn new(config: Option<&LokiConfig>, http: Http) -> Result<Self, Fault> {
        let mut labels = Labels::from(["job", "service_name"].map(|name| (name.to_owned(), "tidemark".to_owned())));
        labels.extend(config.iter().flat_map(|config| config.labels.clone()));
        Ok(Self {
            loki: config.map(|config| Loki::new(config, http)).transpose()?,
            labels,
            slots: config.map_or(DEFAULT_SLOTS, LokiConfig::slots),
            limits: config.map(|config| Limits {
                max_age: config.max_age(),
                max_line_bytes: config.max_line_bytes(),
                structured_metadata: config.structured_metadata(),
            }),
            streams: ActiveStreams::new(config.map_or(u64::MAX, LokiConfig::max_catch_up_streams)),
        })
    }

    pub(crate) fn config_labels(&self) -> Vec<String> {
        self.labels.keys().cloned().collect()
    }

    /// Delivers finished entries, with this sink's labels and limits.
    pub(crate) async fn send(&self, entries: &[Entry], now: jiff::Timestamp) -> Result<Receipt, Fault> {
        let (mut batcher, mut metadata) = (Batcher::new(self, Labels::new(), now), Metadata::default());
        batcher.set_metadata_names(entries.iter().flat_map(|entry| entry.metadata.keys()));
        for entry in entries {
            batcher.set_labels(self.labels.clone().into_iter().chain(entry.labels.clone()).collect());
            metadata.clear();
            entry.metadata.iter().for_each(|(name, value)| metadata.add(name, value));
            batcher.add(Draft { time: entry.timestamp, line: entry.line.as_bytes(), metadata: &metadata });
        }
        self.deliver(batcher.take()?).await
    }

    /// Under a rate limit, a second's worth: what a deadline cuts off is sent again.
    pub(crate) fn largest_step(&self) -> usize {
        self.loki.as_ref().and_then(Loki::rate).unwrap_or(usize::MAX)
    }

    pub(crate) fn longest_line(&self) -> usize {
        self.limits.map_or(usize::MAX, |limits| limits.max_line_bytes)
    }

    pub(crate) async fn deliver(&self, batch: Batch) -> Result<Receipt, Fault> {
        let mut receipt = Receipt { delivered: batch.printed_entries, refused: batch.set_aside };
        if !batch.printed.is_empty() {
            let mut output = std::io::stdout().lock();
            let written = output.write_all(&batch.printed).and_then(|()| output.flush());
            written.map_err(|error| Fault::Failed(format!("cannot write to standard output: {error}")))?;
        }
        let Some(loki) = &self.loki else { return Ok(receipt) };
        let mut pushes: FuturesOrdered<_> = batch.pushes.into_iter().map(|push| loki.deliver(push)).collect();
        while let Some(more) = pushes.try_next().await? {
            receipt.delivered += more.delivered;
            receipt.refused.extend(more.refused);
        }
        Ok(receipt)
    }
}
