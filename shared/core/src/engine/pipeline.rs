//! Fetching, delivering and committing, side by side in one task, so that nothing outlives the run.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::advance::Limits;
use super::change::{Change, Flags};
use super::decode::encode;
use super::jump::JumpRules;
use super::lease::{Lease, Stop};
use super::steps::{Outlet, Step};
use super::strikes::Strikes;
use super::{Feed, Opened, Run, Steps};
use crate::model::Mark;
use crate::model::Fault;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::ledger::{Ledger, Segment};
use crate::shape::pseudonym;
use crate::model::time::{TimeExt, until};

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
    /// See [`Steps::lack_evidence`].
    pub lacks_evidence: bool,
    /// See [`Checkpoint::fields_seen`].
    pub fields_seen: BTreeSet<String>,
}

pub(super) struct Pipeline<'a, F: Feed> {
    run: &'a Run<'a>,
    key: &'a str,
    feed: &'a F,
    tally: &'a Mutex<Tally>,
    ledger: Ledger<'a>,
    has_pruned: AtomicBool,
    strikes: Mutex<Strikes>,
    /// Delivered, and not yet committed.
    settled: Mutex<Option<Change<F::Cursor>>>,
    has_settled: Notify,
    has_ended: CancellationToken,
}

impl<'a, F: Feed> Pipeline<'a, F> {
    pub(super) fn new(run: &'a Run<'a>, key: &'a str, feed: &'a F, tally: &'a Mutex<Tally>, generation: &str) -> Self {
        let ledger = Ledger::new(&*run.quarantine.blobs, key, generation, run.source.ledger_life());
        let (has_pruned, strikes, settled, has_settled, has_ended) = Default::default();
        Self { run, key, feed, tally, ledger, has_pruned, strikes, settled, has_settled, has_ended }
    }

    /// Polls from `cursor`. The last change is left in `lease`, to be written with its release.
    pub(super) async fn poll(&self, lease: &mut Lease<'_>, opened: Opened, cursor: F::Cursor) -> Result<(), Stop> {
        self.strikes.lock().load(&lease.checkpoint.strikes);
        let jumps = self.jump_rules(&lease.checkpoint, opened.now);
        self.tally.lock().fields_seen.clone_from(&lease.checkpoint.fields_seen);
        let mark_salt = self.mark_salt(lease, &cursor).await?;
        let flow = async {
            let result = Box::pin(self.flow(opened, cursor, jumps, mark_salt)).await;
            self.has_ended.cancel();
            Ok(result)
        };
        let (result, ()) = futures::try_join!(flow, self.commit_as_it_goes(lease))?;
        self.apply_settled(lease).await?;
        Ok(result?)
    }

    /// What keeps Loki's readers from guessing an integer mark that a transform hides. Once stored it never changes,
    /// so that a resend is the same after a rewind, or with another `quarantine_key`.
    async fn mark_salt(&self, lease: &mut Lease<'_>, cursor: &F::Cursor) -> Result<String, Stop> {
        let is_needed = matches!(self.feed.mark(cursor), Mark::Integer(_)) && self.run.source.hides_values();
        if is_needed && lease.checkpoint.mark_salt.is_none() {
            // From the key, a backfill and a feed whose state was lost arrive at the same.
            let from_key = self.run.quarantine.key().map(|key| pseudonym(key.expose(), "mark"));
            lease.checkpoint.mark_salt = Some(from_key.unwrap_or_else(|| self.run.runtime.unique_id()));
            lease.write().await?;
        }
        Ok(lease.checkpoint.mark_salt.clone().unwrap_or_default())
    }

    fn jump_rules(&self, checkpoint: &Checkpoint, now: Timestamp) -> JumpRules {
        let caught_up = checkpoint.last_caught_up.map(|ours| now.minus(self.run.runtime.now().elapsed_since(ours)));
        let limits = Limits {
            now: self.run.at_the_latest(now),
            max_jump: self.feed.max_jump(),
            caught_up,
            confirmed: checkpoint.confirmed,
        };
        JumpRules { limits, dismissed: checkpoint.dismissed.clone() }
    }

    async fn flow(&self, opened: Opened, cursor: F::Cursor, jumps: JumpRules, mark_salt: String) -> Result<(), Fault> {
        let (sender, receiver) = mpsc::channel(1);
        let (count, delivered) = watch::channel(0);
        let outlet = Outlet {
            sender,
            delivered,
            strikes: &self.strikes,
            tally: self.tally,
            ledger: &self.ledger,
            jumps,
            mark_salt,
        };
        let fetch = async {
            let mut steps = Steps::new((self.run, self.key, self.feed), opened, cursor.clone(), outlet);
            // Boxed, since each layer above would hold several copies of it and overflow a small stack.
            let polled = self.run.while_fetching(Box::pin(self.feed.poll(cursor.clone(), &mut steps))).await;
            // What was read before a failure is still delivered.
            let sent = steps.send().await;
            Ok(polled.unwrap_or_else(|| Err(Fault::OutOfTime("reading the source".to_owned()))).and(sent))
        };
        let both = async { futures::try_join!(fetch, self.deliver_in_order(receiver, count, &cursor)) };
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
        mut receiver: mpsc::Receiver<Step<F::Cursor>>,
        count: watch::Sender<u64>,
        start: &F::Cursor,
    ) -> Result<(), Fault> {
        let last_took = Mutex::new(Duration::ZERO);
        let steps = futures::stream::poll_fn(|context| receiver.poll_recv(context));
        let mut delivered = steps.map(|step| self.deliver(step, &last_took)).buffered(STEPS_IN_FLIGHT);
        while let Some(change) = delivered.next().await {
            let change = change?;
            self.tally.lock().has_progressed |= change.cursor != *start;
            let mut settled = self.settled.lock();
            *settled = Some(change.after(settled.take()));
            self.has_settled.notify_one();
            count.send_modify(|count| *count += 1);
        }
        Ok(())
    }

    async fn deliver(&self, step: Step<F::Cursor>, last_took: &Mutex<Duration>) -> Result<Change<F::Cursor>, Fault> {
        let Step { batch, entries, bad_records, mut change } = step;
        let started = self.run.runtime.now();
        // A step that the deadline cuts off is sent again, and metric queries may count it twice.
        if entries > 0 && started.plus(*last_took.lock()) >= self.run.budget.stop_delivering {
            return Err(Fault::OutOfTime("waiting for Loki".to_owned()));
        }
        bad_records.iter().try_for_each(|record| record.check(self.run))?;
        let streams = batch.streams();
        self.run.sink.streams.admit(self.key, &streams, started)?;
        let receipt = self.run.sink.deliver(batch).await?;
        self.run.sink.streams.note_written(self.key, &streams, self.run.runtime.now());
        let position = format!("before {}", self.run.source.show_mark(self.feed.mark(&change.cursor)));
        for group in receipt.refused {
            change.flags.quarantined += group.entries.len() as u64;
            self.run.keep_entries(self.key, &position, group).await?;
        }
        for record in bad_records {
            record.keep(self.run, self.key, &position).await?;
            change.flags.quarantined += 1;
        }
        if change.flags == Flags::default() {
            self.write_ledger(std::mem::take(&mut change.unwritten)).await?;
        }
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

    /// Never interrupted in the middle of a write, so the fence always knows what is stored.
    async fn commit_as_it_goes(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let (clock, ended) = (&self.run.runtime.clock, &self.has_ended);
        while ended.run_until_cancelled(self.has_settled.notified()).await.is_some() && !ended.is_cancelled() {
            self.apply_settled(lease).await?;
            lease.write().await?;
            ended.run_until_cancelled(clock.alarm(clock.now().plus(BETWEEN_COMMITS))).await;
        }
        Ok(())
    }

    async fn apply_settled(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let settled = self.settled.lock().take();
        if let Some(change) = settled {
            let has_flags = change.flags != Flags::default() || !change.skipped.is_empty();
            lease.raise(change.flags);
            for position in &change.skipped {
                lease.checkpoint.pages_skipped = Some(lease.checkpoint.pages_skipped.unwrap_or(0).saturating_add(1));
                self.strikes.lock().forget(position);
            }
            if !change.unwritten.is_empty() {
                if has_flags {
                    lease.write().await?;
                }
                let written =
                    until(&*self.run.runtime.clock, self.run.budget.stop_writing, self.write_ledger(change.unwritten));
                written.await.unwrap_or_else(|| Err(Fault::Failed("the ledger did not answer in time".to_owned())))?;
            }
            // Before the cursor moves past what found them.
            lease.adopt(change.discovered).await?;
            let cursor = encode(&change.cursor)?;
            let last_good = if self.feed.may_refuse_cursor() { encode(&change.accepted)? } else { cursor.clone() };
            let checkpoint = &mut lease.checkpoint;
            checkpoint.set_cursor(cursor);
            checkpoint.leave_jumps_behind(self.feed.mark(&change.cursor));
            checkpoint.last_good = Some(last_good);
            if change.delivered > 0 {
                checkpoint.delivered = Some(checkpoint.delivered.unwrap_or(0).saturating_add(change.delivered));
            }
            checkpoint.dropped = checkpoint.dropped.saturating_add(change.dropped);
            checkpoint.sampled_out = checkpoint.sampled_out.saturating_add(change.sampled_out);
        }
        lease.checkpoint.fields_seen.clone_from(&self.tally.lock().fields_seen);
        lease.checkpoint.strikes = self.strikes.lock().to_store();
        lease.checkpoint.active_streams = self.run.sink.streams.to_store(self.key, self.run.runtime.now());
        Ok(())
    }
}
