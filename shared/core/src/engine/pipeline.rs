//! Fetching, delivering and committing, side by side in one task, so that nothing outlives the run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::advance::Limits;
use super::archiving::Archiving;
use super::change::{Change, Flags};
use super::committing::Commits;
use super::jump::JumpGuard;
use super::lease::{Lease, Stop};
use super::pages::Pages;
use super::poll::Poll;
use super::steps::{Outlet, Step, Steps};
use super::strikes::Strikes;
use super::{Position, Run};
use crate::destination::Batch;
use crate::model::time::TimeExt;
use crate::model::{Fault, Mark};
use crate::shape::{FieldsMet, Salts, Shaper, pseudonym};
use crate::source::{BoxedFeed, Declared, Opened, PositionKind};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::ledger::{Ledger, Segment};
use crate::storage::quarantine::Origin;

/// With the one being filled and the one waiting, this bounds a feed's memory.
const STEPS_IN_FLIGHT: usize = 3;

/// What one feed's run has achieved.
#[derive(Default)]
pub(super) struct Tally {
    pub delivered: u64,
    pub quarantined: u64,
    pub dropped: u64,
    pub sampled_out: u64,
    pub has_progressed: bool,
    pub is_up_to_date: bool,
    /// See [`crate::source::Records::lack_evidence`].
    pub lacks_evidence: bool,
    pub fields: FieldsMet,
}

pub(super) struct Pipeline<'a> {
    pub run: &'a Run<'a>,
    pub key: &'a str,
    pub feed: &'a BoxedFeed,
    pub declared: Declared,
    pub tally: &'a Mutex<Tally>,
    pub ledger: Ledger<'a>,
    pub strikes: Mutex<Strikes>,
    pub archiving: Option<&'a Archiving<'a>>,
    pub commits: Commits,
    pub started: Timestamp,
    has_pruned: AtomicBool,
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        key: &'a str,
        feed: &'a BoxedFeed,
        tally: &'a Mutex<Tally>,
        archiving: Option<&'a Archiving<'a>>,
        generation: &str,
    ) -> Self {
        let (declared, ledger) =
            (feed.0.declared(), Ledger::new(&*run.quarantine.blobs, key, generation, run.source.ledger_life()));
        let (strikes, commits, has_pruned) = Default::default();
        Self {
            run,
            key,
            feed,
            declared,
            tally,
            ledger,
            strikes,
            archiving,
            commits,
            started: run.runtime.now(),
            has_pruned,
        }
    }

    /// Polls from `position`. The last change is left in `lease`, to be written with its release.
    pub(super) async fn poll(&self, lease: &mut Lease<'_>, opened: Opened, position: Position) -> Result<(), Stop> {
        self.strikes.lock().load(&lease.checkpoint.strikes);
        self.tally.lock().fields.seen.clone_from(&lease.checkpoint.fields_seen);
        let (now, jumps) = (opened.now, self.jump_guard(&lease.checkpoint, opened.now));
        let shaper = self.shaper(opened, self.mark_salt(lease, position.mark()).await?);
        let partly_read = lease.checkpoint.partly_read.clone().unwrap_or_default();
        let has_failed_before = lease.checkpoint.consecutive_failures > 1;
        let pages = Pages::new(partly_read.clone(), has_failed_before);
        self.commits.start_small_if(has_failed_before);

        let ((sender, receiver), (count, delivered)) = (mpsc::channel(1), watch::channel(0));
        let change = Change::none(position.clone(), partly_read);
        let outlet = Outlet { sender, delivered, sent: 0 };
        let steps = Steps::new((self.run, self.archiving), self.key, shaper, change, outlet);
        let mut poll = Poll::new(self, now, steps, jumps, pages);
        poll.was_too_old = lease.was_refused_as_too_old();
        let delivery = self.deliver_in_order(receiver, count, &position);
        let flow = async {
            let result = Box::pin(self.flow(poll, delivery)).await;
            self.commits.has_ended.cancel();
            Ok(result)
        };
        let (result, ()) = futures::try_join!(flow, self.commit_as_it_goes(lease))?;
        self.commit_the_rest(lease).await?;
        Ok(result?)
    }

    /// What keeps Loki's readers from guessing an integer mark that a transform hides. Once stored it never changes,
    /// so that a resend is the same after a rewind, or with another `quarantine_key`.
    async fn mark_salt(&self, lease: &mut Lease<'_>, mark: Mark) -> Result<String, Stop> {
        let is_needed = matches!(mark, Mark::Integer(_)) && self.run.source.hides_values();
        if is_needed && lease.checkpoint.mark_salt.is_none() {
            // From the key, a backfill and a feed whose state was lost arrive at the same.
            let from_key = self.run.quarantine.key().map(|key| pseudonym(key.expose(), "mark"));
            let known = self.run.live_checkpoint(self.key).await?.and_then(|live| live.mark_salt).or(from_key);
            lease.checkpoint.mark_salt = Some(known.unwrap_or_else(|| self.run.runtime.unique_id()));
            lease.write().await?;
        }
        Ok(lease.checkpoint.mark_salt.clone().unwrap_or_default())
    }

    fn shaper(&self, opened: Opened, of_marks: String) -> Shaper {
        let Run { source, quarantine, .. } = self.run;
        // With no secret in the config, unparsed bytes fail the poll, and nothing that is hashed with this is stored.
        let of_unparsed = quarantine.key().map_or(self.ledger.generation(), |key| key.expose()).to_owned();
        let labels = opened.labels.into_iter().chain([("source".to_owned(), source.type_name().to_owned())]).collect();
        let (salts, latest) = (Salts { of_marks, of_unparsed }, self.run.at_the_latest(opened.now));
        let mut shaper = Shaper::new(source.shape(&opened.event_type), labels, salts, latest);
        shaper.fields.clone_from(&self.tally.lock().fields);
        shaper
    }

    fn jump_guard(&self, checkpoint: &Checkpoint, now: Timestamp) -> JumpGuard {
        let caught_up = checkpoint.last_caught_up.map(|ours| now.minus(self.run.runtime.now().elapsed_since(ours)));
        // No time in a backfill's range is wild.
        let is_bounded = self.run.history.is_some() && matches!(self.declared.position, PositionKind::Time(_));
        let limits = Limits {
            now: self.run.at_the_latest(now),
            max_jump: self.declared.max_jump.filter(|_| !is_bounded),
            caught_up,
            confirmed: checkpoint.confirmed,
        };
        JumpGuard::new(limits, checkpoint.dismissed.clone())
    }

    async fn flow(&self, poll: Poll<'_>, delivery: impl Future<Output = Result<(), Fault>>) -> Result<(), Fault> {
        let fetch = async {
            // Moved in, since the delivery ends only when the poll is dropped.
            let mut poll = poll;
            // Boxed, since each layer above would hold several copies of it and overflow a small stack.
            let polled = self.run.while_fetching(Box::pin(poll.run())).await;
            self.tally.lock().fields.clone_from(&poll.steps.shaper.fields);
            // What was read before a failure is still delivered.
            let sent = poll.steps.send().await;
            Ok(polled.unwrap_or_else(|| Err(Fault::OutOfTime("reading the source".to_owned()))).and(sent))
        };
        let both = async { futures::try_join!(fetch, delivery) };
        let result = match self.run.while_delivering(Box::pin(both)).await {
            Some(both) => both.and_then(|(fetched, ())| fetched),
            None => Err(self.run.waiting_for_delivery()),
        };
        match (result, self.strikes.lock().trouble.take()) {
            (Ok(()) | Err(Fault::OutOfTime(_) | Fault::Throttled(_)), Some(trouble)) => Err(Fault::Failed(trouble)),
            (result, _) => result,
        }
    }

    /// Stops at the first step that is not wholly accounted for.
    async fn deliver_in_order(
        &self,
        mut receiver: mpsc::Receiver<Step>,
        count: watch::Sender<u64>,
        start: &Position,
    ) -> Result<(), Fault> {
        let last_took = Mutex::new(Duration::ZERO);
        let steps = futures::stream::poll_fn(|context| receiver.poll_recv(context));
        let mut delivered = steps.map(|step| self.deliver(step, &last_took)).buffered(STEPS_IN_FLIGHT);
        while let Some(step) = delivered.next().await {
            let Step { change, lines, batches, .. } = step?;
            self.tally.lock().has_progressed |= change.position != *start || change.is_further_inside_a_page;
            self.settle(change, lines.map(|lines| (lines, batches)))?;
            count.send_modify(|count| *count += 1);
            self.wait_for_room().await;
        }
        Ok(())
    }

    /// With an archive its entries stay in the step, and are safe only once that is committed.
    async fn deliver(&self, mut step: Step, last_took: &Mutex<Duration>) -> Result<Step, Fault> {
        let Step { batches, entries, bad_records, change, .. } = &mut step;
        let started = self.run.runtime.now();
        // A step that the deadline cuts off is sent again, and metric queries may count it twice.
        if *entries > 0 && started.plus(*last_took.lock()) >= self.run.budget.stop_delivering {
            return Err(self.run.waiting_for_delivery());
        }
        bad_records.iter().try_for_each(|record| self.run.check_record(record))?;
        let position = format!("before {}", self.run.source.show_mark(change.position.mark()));
        let is_direct = self.archiving.is_none();
        change.delivered = match is_direct {
            true => self.send(std::mem::take(batches), &position, &mut change.flags).await?,
            false => *entries,
        };
        for record in std::mem::take(bad_records) {
            change.flags.note_quarantined(1, &record.reason);
            self.run.keep_record(self.key, &position, record).await?;
        }
        if is_direct && change.flags == Flags::default() {
            self.write_ledger(std::mem::take(&mut change.unwritten), self.run.runtime.now()).await?;
        }
        change.flagged_steps = u64::from(!change.unwritten.is_empty());
        change.unwritten.append(&mut change.in_turn);
        *last_took.lock() = self.run.runtime.now().elapsed_since(started);
        let mut tally = self.tally.lock();
        tally.is_up_to_date |= change.is_up_to_date;
        tally.delivered += if is_direct { change.delivered } else { 0 };
        tally.dropped += change.dropped;
        tally.sampled_out += change.sampled_out;
        tally.quarantined += change.flags.quarantined;
        drop(tally);
        Ok(step)
    }

    /// To one destination after the other. Gives the fewest entries that one of them took.
    async fn send(&self, batches: Vec<Option<Batch>>, position: &str, flags: &mut Flags) -> Result<u64, Fault> {
        let mut delivered = Vec::new();
        for (batch, destination) in batches.into_iter().flatten().zip(&self.run.destinations) {
            let receipt = batch().await?;
            delivered.push(receipt.delivered);
            for group in receipt.refused {
                flags.note_quarantined(group.entries.len() as u64, &group.reason);
                self.run.keep_entries(Origin::new(self.key, position), *destination, group).await?;
            }
        }
        Ok(delivered.into_iter().min().unwrap_or(0))
    }

    pub(super) async fn write_ledger(&self, segments: Vec<Segment>, now: Timestamp) -> Result<(), Fault> {
        for segment in segments {
            self.ledger.write(segment, now).await?;
            if !self.has_pruned.swap(true, Relaxed) {
                self.ledger.prune(now).await?;
            }
        }
        Ok(())
    }
}
