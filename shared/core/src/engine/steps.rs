//! What a feed hands its records and cursors to.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::advance::{Limits, advance};
use super::change::Change;
use super::decode::encode;
use super::jump::JumpRules;
use super::pipeline::Tally;
use super::recall::Memory;
use super::records::Scratch;
use super::skip::{BadRecord, Unreadable};
use super::strikes::Strikes;
use super::{Feed, Opened, Progress, Run};
use crate::model::Fault;
use crate::storage::ledger::Ledger;
use crate::shape::Shape;
use crate::destination::{Batch, Batcher};
use crate::model::time::TimeExt;

/// Steps start small and double, so that even a short run against a slow Loki commits something.
const FIRST_STEP: usize = 128 << 10;
const LARGEST_STEP: usize = 4 << 20;
/// Each takes a request of its own.
const WEIGHT_OF_A_BAD_RECORD: usize = 32 << 10;
/// A slow source's records wait no longer than this for company.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Entries, and what may be committed once they are all accounted for.
pub(super) struct Step<Cursor> {
    pub batch: Batch,
    pub entries: u64,
    pub bad_records: Vec<BadRecord>,
    pub change: Change<Cursor>,
}

/// The feed's end of the pipeline.
pub(super) struct Outlet<'a, Cursor> {
    pub sender: mpsc::Sender<Step<Cursor>>,
    /// How many steps have been delivered.
    pub delivered: watch::Receiver<u64>,
    pub strikes: &'a Mutex<Strikes>,
    pub tally: &'a Mutex<Tally>,
    pub ledger: &'a Ledger<'a>,
    pub jumps: JumpRules,
    pub mark_salt: String,
}

/// Takes records, and after them the cursor that covers them. Only the engine commits.
pub struct Steps<'a, F: Feed + ?Sized> {
    pub(super) run: &'a Run<'a>,
    pub(super) key: &'a str,
    pub(super) feed: &'a F,
    now: Timestamp,
    strikes: &'a Mutex<Strikes>,
    pub(super) tally: &'a Mutex<Tally>,
    pub(super) ledger: &'a Ledger<'a>,
    pub(super) jumps: JumpRules,
    pub(super) mark_salt: String,
    sender: mpsc::Sender<Step<F::Cursor>>,
    delivered: watch::Receiver<u64>,
    sent: u64,
    last_sent: Timestamp,
    step_size: usize,

    pub(super) shape: Arc<Shape>,
    pub(super) scratch: Scratch,
    pub(super) memory: Memory,
    pub(super) progress: Progress,
    /// Once it is set, nothing more is sent, kept or passed.
    pub(super) refusal: Option<String>,

    // The step that is being filled.
    pub(super) batcher: Batcher<'a>,
    pub(super) change: Change<F::Cursor>,
    pub(super) entries: u64,
    pub(super) bad_records: Vec<BadRecord>,
    has_advanced: bool,
}

impl<'a, F: Feed + ?Sized> Steps<'a, F> {
    pub(super) fn new(
        (run, key, feed): (&'a Run<'a>, &'a str, &'a F),
        opened: Opened,
        cursor: F::Cursor,
        Outlet { sender, delivered, strikes, tally, ledger, jumps, mark_salt }: Outlet<'a, F::Cursor>,
    ) -> Self {
        let shape = Arc::new(run.source.shape(&opened.event_type));
        let labels = opened.labels.into_iter().chain([("source".to_owned(), run.source.type_name().to_owned())]);
        let mut batcher = Batcher::new(run.sink, labels.collect(), run.runtime.now());
        batcher.set_metadata_names(&shape.metadata_fields);
        Self {
            run,
            key,
            feed,
            now: opened.now,
            strikes,
            tally,
            ledger,
            jumps,
            mark_salt,
            sender,
            delivered,
            sent: 0,
            last_sent: run.runtime.now(),
            step_size: FIRST_STEP.min(run.sink.largest_step()),
            shape,
            scratch: Scratch::default(),
            memory: Memory::default(),
            progress: Progress::default(),
            refusal: None,
            batcher,
            change: Change::none(cursor),
            entries: 0,
            bad_records: Vec::new(),
            has_advanced: false,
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

    /// The range of a backfill, if this is one.
    pub(crate) fn history(&self) -> Option<crate::source::History> {
        self.run.history
    }

    pub(crate) fn covered(&mut self, done: Duration, whole: Duration) {
        self.progress.seconds = Some((done.as_secs(), whole.as_secs()));
    }

    /// Changes the `event_type` label for the records that follow.
    pub fn set_event_type(&mut self, event_type: &str) {
        self.batcher.set_label("event_type", event_type);
    }

    /// Takes this event type's own settings, for the tables that follow.
    pub fn shape_as(&mut self, event_type: &str) {
        self.shape = Arc::new(self.run.source.shape(event_type));
        self.batcher.set_metadata_names(&self.shape.metadata_fields);
    }

    /// Says that `cursor` covers every record so far. Cheap enough to call after each small page.
    pub async fn advance(&mut self, cursor: F::Cursor) -> Result<(), Fault> {
        self.move_to(cursor)?;
        if let Some(observer) = self.run.observer {
            observer.progressed(self.key, self.progress);
        }
        let is_full = self.batcher.weight() + self.bad_records.len() * WEIGHT_OF_A_BAD_RECORD >= self.step_size;
        if is_full || self.run.runtime.now().elapsed_since(self.last_sent) >= LONGEST_WAIT {
            self.send().await?;
        }
        if is_full {
            self.step_size = (self.step_size * 2).min(LARGEST_STEP).min(self.run.sink.largest_step());
        }
        Ok(())
    }

    /// Reports an item that cannot be read. True if it has been skipped, and the cursor is beyond it.
    /// Otherwise the run will end as failed, but the feed should go on with whatever else it can read.
    pub async fn unreadable(&mut self, mut item: Unreadable<'_, F::Cursor>) -> Result<bool, Fault> {
        self.check_refusal()?;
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

    /// Keeps and counts an item whose fault has already been waited out. The feed moves the cursor past it.
    pub async fn skip_at_once(&mut self, mut item: Unreadable<'_, F::Cursor>) -> Result<(), Fault> {
        self.check_refusal()?;
        item.keep(self.run, self.key).await?;
        self.change.skipped.push(item.position);
        Ok(())
    }

    /// Reports that a position was read, or no longer needs to be, which resets its count of failures.
    pub fn readable(&mut self, position: &str) {
        self.strikes.lock().forget(position);
    }

    /// Reports a feed that the wildcard has found. If it is new, it starts from `start`.
    pub fn discovered(&mut self, feed: &str, start: &impl serde::Serialize) -> Result<(), Fault> {
        self.change.discovered.push((feed.to_owned(), encode(start)?));
        Ok(())
    }

    /// Reports that records may have gone from the source before they were read.
    pub fn gap(&mut self, detail: String) {
        self.change.flags.gap = Some(detail);
    }

    /// Says that the poll ends without proof that nothing is left, as when a topic is silent. It still replies
    /// `caught_up`, but the feed is `lagging` if no poll has proof for long.
    pub fn lack_evidence(&mut self) {
        self.tally.lock().lacks_evidence = true;
    }

    /// For the progress bar: how many bytes have been read, of how many (0 if that is not known).
    pub fn read_bytes(&mut self, done: u64, expected: u64) {
        self.progress.bytes = Some((done, expected));
    }

    fn check_refusal(&self) -> Result<(), Fault> {
        self.refusal.clone().map_or(Ok(()), |why| Err(Fault::Failed(why)))
    }

    fn move_to(&mut self, cursor: F::Cursor) -> Result<(), Fault> {
        self.check_refusal()?;
        let (from, to) = (self.feed.mark(&self.change.cursor), self.feed.mark(&cursor));
        advance(from, to, Limits::at(self.run.at_the_latest(self.now)))
            .map_err(|refusal| Fault::Failed(self.run.source.describe(refusal, from, to)))?;
        self.change.accepted = std::mem::replace(&mut self.change.cursor, cursor);
        self.has_advanced = true;
        Ok(())
    }

    /// Waits until everything so far has been delivered.
    pub(super) async fn drain(&mut self) -> Result<(), Fault> {
        self.send().await?;
        let sent = self.sent;
        self.delivered.wait_for(|delivered| *delivered >= sent).await.map(drop).map_err(|_| waiting())
    }

    /// Hands over what has gathered. Dropping this loses nothing, since it only waits before it takes.
    pub(super) async fn send(&mut self) -> Result<(), Fault> {
        self.check_refusal()?;
        if !self.has_advanced {
            return Ok(());
        }
        let place = self.sender.clone().reserve_owned().await.map_err(|_| waiting())?;
        let batch = self.batcher.take()?;
        let next = Change::none(self.change.cursor.clone());
        let mut unwritten = self.take_noted();
        unwritten.append(&mut self.scratch.twin_logs);
        let change = Change { unwritten, ..std::mem::replace(&mut self.change, next) };
        let (entries, bad_records) = (std::mem::take(&mut self.entries), std::mem::take(&mut self.bad_records));
        place.send(Step { batch, entries, bad_records, change });
        self.sent += 1;
        self.has_advanced = false;
        self.last_sent = self.run.runtime.now();
        self.batcher.set_time(self.last_sent);
        Ok(())
    }
}

fn waiting() -> Fault {
    Fault::OutOfTime("waiting for Loki".to_owned())
}
