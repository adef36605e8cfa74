//! What a feed hands its records and cursors to.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::advance::advance;
use super::decode::encode;
use super::skip::{Strikes, Unreadable};
use super::{Feed, Opened, Progress, Run};
use crate::Fault;
use crate::csv::Row;
use crate::record::{Level, Table};
use crate::sink::{Batch, Batcher, Draft, Metadata};
use crate::time::TimeExt;

/// Steps start small and double, so that even a short run against a slow Loki commits something.
const FIRST_STEP: usize = 128 << 10;
const LARGEST_STEP: usize = 4 << 20;
/// A slow source's records wait no longer than this for company.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Entries, and what may be committed once they are all accounted for.
pub(super) struct Step<Cursor> {
    pub batch: Batch,
    pub entries: u64,
    pub change: Change<Cursor>,
}

/// A change to the checkpoint.
pub(super) struct Change<Cursor> {
    pub cursor: Cursor,
    /// The cursor before that one, which the source has therefore accepted.
    pub accepted: Cursor,
    pub quarantined: u64,
    /// Positions whose bytes are in the quarantine.
    pub skipped: Vec<String>,
    /// Feeds with the cursor that each starts from.
    pub discovered: Vec<(String, String)>,
    pub gap: Option<String>,
}

impl<Cursor: Clone> Change<Cursor> {
    fn none(cursor: Cursor) -> Self {
        Self {
            accepted: cursor.clone(),
            cursor,
            quarantined: 0,
            skipped: Vec::new(),
            discovered: Vec::new(),
            gap: None,
        }
    }

    pub(super) fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            self.quarantined += earlier.quarantined;
            self.skipped.extend(earlier.skipped);
            self.discovered.extend(earlier.discovered);
            self.gap = self.gap.or(earlier.gap);
        }
        self
    }
}

/// Takes records, and after them the cursor that covers them. Only the engine commits.
pub struct Steps<'a, F: Feed + ?Sized> {
    run: &'a Run<'a>,
    key: &'a str,
    feed: &'a F,
    now: Timestamp,
    strikes: &'a Mutex<Strikes>,
    sender: mpsc::Sender<Step<F::Cursor>>,

    batcher: Batcher<'a>,
    line: Vec<u8>,
    metadata: Metadata,
    /// Since the last step was sent.
    change: Change<F::Cursor>,
    entries: u64,
    has_advanced: bool,
    last_sent: Timestamp,
    step_size: usize,

    progress: Progress,
}

impl<'a, F: Feed + ?Sized> Steps<'a, F> {
    pub(super) fn new(
        (run, key, feed): (&'a Run<'a>, &'a str, &'a F),
        opened: Opened,
        cursor: F::Cursor,
        strikes: &'a Mutex<Strikes>,
        sender: mpsc::Sender<Step<F::Cursor>>,
    ) -> Self {
        let labels = opened.labels.into_iter().chain([("source".to_owned(), run.source.type_name().to_owned())]);
        Self {
            run,
            key,
            feed,
            now: opened.now,
            strikes,
            sender,
            batcher: Batcher::new(run.sink, labels.collect(), run.runtime.now()),
            line: Vec::new(),
            metadata: Metadata::default(),
            change: Change::none(cursor),
            entries: 0,
            has_advanced: false,
            last_sent: run.runtime.now(),
            step_size: FIRST_STEP,
            progress: Progress::default(),
        }
    }

    /// The source's clock, fixed when the poll opened.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The whole second below which this poll reads.
    pub fn bound(&self, settle_window: Duration) -> Timestamp {
        self.now.minus(settle_window).whole_second()
    }

    /// Changes the `event_type` label for the records that follow.
    pub fn set_event_type(&mut self, event_type: &str) {
        self.batcher.set_label("event_type", event_type);
    }

    /// Starts a file of rows that have no key.
    pub fn table(&self, header: impl IntoIterator<Item = String>) -> Table {
        Table::new(header, self.run.source.metadata_fields())
    }

    /// Adds a row.
    pub fn row(&mut self, table: &mut Table, row: &Row<'_>, time: Timestamp, level: Level) {
        let identity = table.encode(row, &mut self.line);
        self.metadata.clear();
        self.metadata.add("level", level.as_str());
        for (name, column) in self.run.source.metadata_fields().iter().zip(&table.metadata_columns) {
            self.metadata.add(name, column.and_then(|column| row.get(column)).unwrap_or_default());
        }
        self.batcher.add(Draft { time: identity.stamp(time), line: &self.line, metadata: &self.metadata });
        self.entries += 1;
        self.progress.records += 1;
    }

    /// Passes a row that an earlier run delivered. It must still be seen, for the rank of its twins.
    pub fn row_already_sent(&mut self, table: &mut Table, row: &Row<'_>) {
        table.encode(row, &mut self.line);
    }

    /// Says that `cursor` covers every record so far. Cheap enough to call after each small page.
    pub async fn advance(&mut self, cursor: F::Cursor) -> Result<(), Fault> {
        self.move_to(cursor)?;
        if let Some(observer) = self.run.observer {
            observer.progressed(self.key, self.progress);
        }
        let is_full = self.batcher.weight() >= self.step_size;
        if is_full || self.run.runtime.now().elapsed_since(self.last_sent) >= LONGEST_WAIT {
            self.send().await?;
        }
        if is_full {
            self.step_size = (self.step_size * 2).min(LARGEST_STEP);
        }
        Ok(())
    }

    /// Reports an item that cannot be read. True if it has been skipped, and the cursor is beyond it.
    /// Otherwise the run will end as failed, but the feed should go on with whatever else it can read.
    pub async fn unreadable(&mut self, mut item: Unreadable<'_, F::Cursor>) -> Result<bool, Fault> {
        let is_due = self.strikes.lock().is_due(self.run, &item);
        let Some(beyond) = item.beyond.take().filter(|beyond| is_due && *beyond != self.change.cursor) else {
            self.strikes.lock().trouble.get_or_insert(format!("{}: {}", item.position, item.reason));
            return Ok(false);
        };
        // Noted first, in case the deadline falls while the bytes are being kept.
        let cannot_skip = format!("{}: {}; it cannot be skipped", item.position, item.reason);
        let out_of_time = format!("{cannot_skip}: the run is too short to copy it to the quarantine");
        let earlier = self.strikes.lock().trouble.replace(out_of_time);
        let kept = item.keep(self.run, self.key).await;
        let failure = kept.as_ref().err().map(|fault| format!("{cannot_skip}: {fault}"));
        self.strikes.lock().trouble = earlier.or(failure);
        if kept.is_err() {
            return Ok(false);
        }
        tracing::warn!(key = self.key, position = item.position, "skipping what cannot be read");
        self.move_to(beyond)?;
        self.change.skipped.push(item.position);
        self.send().await.map(|()| true)
    }

    /// Reports that a position was read, or no longer needs to be, which resets its count of failures.
    pub fn readable(&mut self, position: &str) {
        self.strikes.lock().by_position.remove(position);
    }

    /// Reports a feed that the wildcard has found. If it is new, it starts from `start`.
    pub fn discovered(&mut self, feed: &str, start: &impl serde::Serialize) -> Result<(), Fault> {
        self.change.discovered.push((feed.to_owned(), encode(start)?));
        Ok(())
    }

    /// Reports that records may have gone from the source before they were read.
    pub fn gap(&mut self, detail: String) {
        self.change.gap = Some(detail);
    }

    /// For the progress bar: how many bytes have been read, of how many (0 if that is not known).
    pub fn read_bytes(&mut self, done: u64, expected: u64) {
        self.progress.bytes = Some((done, expected));
    }

    fn move_to(&mut self, cursor: F::Cursor) -> Result<(), Fault> {
        let (from, to) = (self.feed.mark(&self.change.cursor), self.feed.mark(&cursor));
        advance(from, to, self.run.at_the_latest(self.now))
            .map_err(|refusal| Fault::Failed(format!("refused to move the cursor from {from} to {to}: {refusal}")))?;
        self.change.accepted = std::mem::replace(&mut self.change.cursor, cursor);
        self.has_advanced = true;
        Ok(())
    }

    /// Hands over what has gathered. Dropping this loses nothing, since it only waits before it takes.
    pub(super) async fn send(&mut self) -> Result<(), Fault> {
        if !self.has_advanced {
            return Ok(());
        }
        let place = self.sender.reserve().await.map_err(|_| Fault::OutOfTime("waiting for Loki".to_owned()))?;
        let next = Change::none(self.change.cursor.clone());
        let batch = self.batcher.take()?;
        place.send(Step {
            batch,
            entries: std::mem::take(&mut self.entries),
            change: std::mem::replace(&mut self.change, next),
        });
        self.has_advanced = false;
        self.last_sent = self.run.runtime.now();
        self.batcher.set_time(self.last_sent);
        Ok(())
    }
}
