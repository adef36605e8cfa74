//! Fetching, delivering and committing, side by side in one task, so that nothing outlives the run.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use futures::future::select;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::advance::Limits;
use super::change::{Change, Flags};
use super::jump::JumpGuard;
use super::lease::{Lease, Stop};
use super::pages::Pages;
use super::poll::Poll;
use super::steps::{Outlet, Step, Steps};
use super::strikes::Strikes;
use super::{Position, Run};
use crate::model::time::{TimeExt, until};
use crate::model::{Fault, Mark};
use crate::shape::{FieldsMet, Salts, Shaper, pseudonym};
use crate::source::{BoxedFeed, Declared, Opened};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::ledger::{Ledger, Segment};

/// With the one being filled and the one waiting, this bounds a feed's memory.
const STEPS_IN_FLIGHT: usize = 3;
/// Each write is billed. A kill sends this much again, which Loki hides.
const BETWEEN_COMMITS: Duration = Duration::from_secs(1);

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
    has_pruned: AtomicBool,
    /// Delivered, and not yet committed.
    settled: Mutex<Option<Change>>,
    has_settled: Notify,
    /// See [`Change::flagged_steps`]. This also counts those that are being committed.
    flagged_steps: watch::Sender<u64>,
    is_commit_awaited: Notify,
    has_ended: CancellationToken,
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        key: &'a str,
        feed: &'a BoxedFeed,
        tally: &'a Mutex<Tally>,
        generation: &str,
    ) -> Self {
        let (declared, ledger) =
            (feed.0.declared(), Ledger::new(&*run.quarantine.blobs, key, generation, run.source.ledger_life()));
        let (has_pruned, strikes, settled, has_settled, flagged_steps, is_commit_awaited, has_ended) =
            Default::default();
        Self {
            run,
            key,
            feed,
            declared,
            tally,
            ledger,
            strikes,
            has_pruned,
            settled,
            has_settled,
            flagged_steps,
            is_commit_awaited,
            has_ended,
        }
    }

    /// Polls from `position`. The last change is left in `lease`, to be written with its release.
    pub(super) async fn poll(&self, lease: &mut Lease<'_>, opened: Opened, position: Position) -> Result<(), Stop> {
        self.strikes.lock().load(&lease.checkpoint.strikes);
        self.tally.lock().fields.seen.clone_from(&lease.checkpoint.fields_seen);
        let (now, jumps) = (opened.now, self.jump_guard(&lease.checkpoint, opened.now));
        let shaper = self.shaper(opened, self.mark_salt(lease, position.mark()).await?);
        let partly_read = lease.checkpoint.partly_read.clone().unwrap_or_default();
        let pages = Pages::new(partly_read.clone(), lease.checkpoint.consecutive_failures > 1);

        let ((sender, receiver), (count, delivered)) = (mpsc::channel(1), watch::channel(0));
        let change = Change::none(position.clone(), partly_read);
        let steps = Steps::new(self.run, self.key, shaper, change, Outlet { sender, delivered, sent: 0 });
        let (poll, delivery) =
            (Poll::new(self, now, steps, jumps, pages), self.deliver_in_order(receiver, count, &position));
        let flow = async {
            let result = Box::pin(self.flow(poll, delivery)).await;
            self.has_ended.cancel();
            Ok(result)
        };
        let (result, ()) = futures::try_join!(flow, self.commit_as_it_goes(lease))?;
        self.apply_settled(lease).await?;
        Ok(result?)
    }

    /// What keeps Loki's readers from guessing an integer mark that a transform hides. Once stored it never changes,
    /// so that a resend is the same after a rewind, or with another `quarantine_key`.
    async fn mark_salt(&self, lease: &mut Lease<'_>, mark: Mark) -> Result<String, Stop> {
        let is_needed = matches!(mark, Mark::Integer(_)) && self.run.source.hides_values();
        if is_needed && lease.checkpoint.mark_salt.is_none() {
            // From the key, a backfill and a feed whose state was lost arrive at the same.
            let from_key = self.run.quarantine.key().map(|key| pseudonym(key.expose(), "mark"));
            lease.checkpoint.mark_salt = Some(from_key.unwrap_or_else(|| self.run.runtime.unique_id()));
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
        let limits = Limits {
            now: self.run.at_the_latest(now),
            max_jump: self.declared.max_jump,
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
            None => Err(Fault::OutOfTime("waiting for Loki or the quarantine".to_owned())),
        };
        match (result, self.strikes.lock().trouble.take()) {
            (Ok(()) | Err(Fault::OutOfTime(_) | Fault::Throttled(_)), Some(trouble)) => Err(Fault::Failed(trouble)),
            (result, _) => result,
        }
    }

    /// Stops at the first step that is not wholly accounted for.
    async fn deliver_in_order(
        &self,
        mut receiver: mpsc::Receiver<Step<'_>>,
        count: watch::Sender<u64>,
        start: &Position,
    ) -> Result<(), Fault> {
        let last_took = Mutex::new(Duration::ZERO);
        let steps = futures::stream::poll_fn(|context| receiver.poll_recv(context));
        let mut delivered = steps.map(|step| self.deliver(step, &last_took)).buffered(STEPS_IN_FLIGHT);
        while let Some(change) = delivered.next().await {
            let change = change?;
            self.tally.lock().has_progressed |= change.position != *start || change.is_further_inside_a_page;
            self.flagged_steps.send_modify(|count| *count += change.flagged_steps);
            let mut settled = self.settled.lock();
            *settled = Some(change.after(settled.take()));
            self.has_settled.notify_one();
            count.send_modify(|count| *count += 1);
        }
        Ok(())
    }

    async fn deliver(&self, step: Step<'_>, last_took: &Mutex<Duration>) -> Result<Change, Fault> {
        let Step { batch, entries, bad_records, mut change } = step;
        let started = self.run.runtime.now();
        // A step that the deadline cuts off is sent again, and metric queries may count it twice.
        if entries > 0 && started.plus(*last_took.lock()) >= self.run.budget.stop_delivering {
            return Err(Fault::OutOfTime("waiting for Loki".to_owned()));
        }
        bad_records.iter().try_for_each(|record| self.run.check_record(record))?;
        let receipt = batch().await?;
        let position = format!("before {}", self.run.source.show_mark(change.position.mark()));
        for group in receipt.refused {
            change.flags.quarantined += group.entries.len() as u64;
            change.flags.cause.get_or_insert_with(|| group.reason.clone());
            self.run.keep_entries(self.key, &position, group).await?;
        }
        for record in bad_records {
            change.flags.cause.get_or_insert_with(|| record.reason.clone());
            self.run.keep_record(self.key, &position, record).await?;
            change.flags.quarantined += 1;
        }
        if change.flags == Flags::default() {
            self.write_ledger(std::mem::take(&mut change.unwritten)).await?;
        }
        change.flagged_steps = u64::from(!change.unwritten.is_empty());
        change.unwritten.append(&mut change.in_turn);
        *last_took.lock() = self.run.runtime.now().elapsed_since(started);
        change.delivered = receipt.delivered;
        let mut tally = self.tally.lock();
        tally.is_up_to_date |= change.is_up_to_date;
        tally.delivered += receipt.delivered;
        tally.dropped += change.dropped;
        tally.sampled_out += change.sampled_out;
        tally.quarantined += change.flags.quarantined;
        Ok(change)
    }

    async fn write_ledger(&self, segments: Vec<Segment>) -> Result<(), Fault> {
        let now = self.run.runtime.now();
        for segment in segments {
            self.ledger.write(segment, now).await?;
            if !self.has_pruned.swap(true, Relaxed) {
                self.ledger.prune(now).await?;
            }
        }
        Ok(())
    }

    /// Waits until the ledger has the records of every step that has been delivered.
    pub(super) async fn complete_ledger(&self) {
        if *self.flagged_steps.borrow() > 0 {
            self.is_commit_awaited.notify_one();
            _ = self.flagged_steps.subscribe().wait_for(|count| *count == 0).await;
        }
    }

    /// Never interrupted in the middle of a write, so the fence always knows what is stored.
    async fn commit_as_it_goes(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let (clock, ended) = (&self.run.runtime.clock, &self.has_ended);
        while ended.run_until_cancelled(self.has_settled.notified()).await.is_some() && !ended.is_cancelled() {
            self.apply_settled(lease).await?;
            lease.write().await?;
            let (pause, is_awaited) =
                (clock.alarm(clock.now().plus(BETWEEN_COMMITS)), self.is_commit_awaited.notified());
            ended.run_until_cancelled(select(pin!(pause), pin!(is_awaited))).await;
        }
        Ok(())
    }

    async fn apply_settled(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let settled = self.settled.lock().take();
        if let Some(change) = settled {
            let has_flags = change.flags != Flags::default() || !change.skipped.is_empty();
            lease.raise(change.flags);
            for position in &change.skipped {
                lease.count_skip(position);
                self.strikes.lock().forget(position);
            }
            if !change.unwritten.is_empty() {
                if has_flags {
                    lease.write().await?;
                }
                let written =
                    until(&*self.run.runtime.clock, self.run.budget.stop_writing, self.write_ledger(change.unwritten));
                written.await.unwrap_or_else(|| Err(Fault::Failed("the ledger did not answer in time".to_owned())))?;
                self.flagged_steps.send_modify(|count| *count -= change.flagged_steps);
            }
            // Before the cursor moves past what found them.
            lease.adopt(change.discovered).await?;
            let cursor = change.position.encode()?;
            let last_good = if self.declared.is_token() { change.accepted.encode()? } else { cursor.clone() };
            let checkpoint = &mut lease.checkpoint;
            checkpoint.set_cursor(cursor);
            checkpoint.leave_jumps_behind(change.position.mark());
            checkpoint.last_good = Some(last_good);
            checkpoint.partly_read = Some(change.partly_read).filter(|it| *it != Default::default());
            if change.delivered > 0 {
                checkpoint.last_delivered = Some(self.run.runtime.now());
                checkpoint.delivered = Some(checkpoint.delivered.unwrap_or(0).saturating_add(change.delivered));
            }
            checkpoint.dropped = checkpoint.dropped.saturating_add(change.dropped);
            checkpoint.sampled_out = checkpoint.sampled_out.saturating_add(change.sampled_out);
        }
        let FieldsMet { seen, were_searched } = self.tally.lock().fields.clone();
        if were_searched {
            lease.checkpoint.fields_missed = &self.run.source.shape("").named_fields() - &seen;
        }
        lease.checkpoint.fields_seen = seen;
        lease.checkpoint.strikes = self.strikes.lock().to_store();
        lease.checkpoint.active_streams = self.run.destination.to_store(self.key, self.run.runtime.now());
        Ok(())
    }
}
