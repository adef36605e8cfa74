//! Steps that are accounted for, on their way into the archive, the ledger and the checkpoint.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::future::select;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::archiving::Gathered;
use super::change::{Change, Flags};
use super::lease::{Lease, Stop};
use super::pipeline::Pipeline;
use crate::destination::Batch;
use crate::destination::archive::{Lines, Resume};
use crate::model::Fault;
use crate::model::time::{TimeExt, until};
use crate::shape::FieldsMet;
use crate::storage::checkpoint::Checkpoint;

/// Each write is billed. A kill sends this much again, which Loki hides.
pub(super) const BETWEEN_COMMITS: Duration = Duration::from_secs(1);
/// A poll that finds nothing in this time commits only with its release.
const IDLE_WITHOUT_COMMIT: Duration = Duration::from_secs(10);
/// Of lines for the archive, since small objects cost money to query. Feeds that run side by side share it, to bound
/// the memory.
const LARGEST_COMMIT: usize = 32 << 20;
/// After a failure, commits start at this and double, so that even a short run against a slow archive makes one.
const CAUTIOUS_COMMIT: usize = 512 << 10;
/// Each is a write that the last commit of a run must have time for.
const MOST_SEGMENTS: usize = 32;

#[derive(Default)]
pub(super) struct Commits {
    /// Accounted for, and not yet committed.
    settled: Mutex<Option<(Change, Gathered)>>,
    is_due: Notify,
    was_taken: Notify,
    /// See [`Change::flagged_steps`]. This also counts those that are being committed.
    flagged_steps: watch::Sender<u64>,
    is_urgent: Notify,
    is_ledger_awaited: AtomicBool,
    size: AtomicUsize,
    pub has_ended: CancellationToken,
}

impl Commits {
    pub(super) fn start_small_if(&self, has_failed_before: bool) {
        self.size.store(if has_failed_before { CAUTIOUS_COMMIT } else { LARGEST_COMMIT }, Relaxed);
    }
}

impl Pipeline<'_> {
    /// `for_the_archive` is what the step has not sent yet.
    pub(super) fn settle(
        &self,
        change: Change,
        for_the_archive: Option<(Lines, Vec<Option<Batch>>)>,
    ) -> Result<(), Fault> {
        let commits = &self.commits;
        commits.flagged_steps.send_modify(|count| *count += change.flagged_steps);
        let mut settled = commits.settled.lock();
        let (earlier, mut gathered) = settled.take().map_or_else(Default::default, |(change, it)| (Some(change), it));
        let mut change = change.after(earlier);
        if let Some((lines, batches)) = for_the_archive {
            gathered.add(lines, batches)?;
            change.join_segments();
        }
        let can_wait = change.is_only_a_move() && self.run.runtime.now() < self.started.plus(IDLE_WITHOUT_COMMIT);
        if self.is_due(settled.insert((change, gathered))) && !can_wait {
            commits.is_due.notify_one();
        }
        Ok(())
    }

    fn is_due(&self, settled: &(Change, Gathered)) -> bool {
        settled.1.objects.bytes() == 0 || self.is_full(settled) || self.commits.is_ledger_awaited.load(Relaxed)
    }

    fn is_full(&self, (change, gathered): &(Change, Gathered)) -> bool {
        let size = self.commits.size.load(Relaxed).min(LARGEST_COMMIT / self.run.polling.load(Relaxed).max(1));
        self.archiving.is_some() && (gathered.objects.bytes() >= size || change.unwritten.len() >= MOST_SEGMENTS)
    }

    /// Holds the poll back while a full commit waits for the one before it.
    pub(super) async fn wait_for_room(&self) {
        while self.commits.settled.lock().as_ref().is_some_and(|settled| self.is_full(settled)) {
            self.hurry();
            self.commits.was_taken.notified().await;
        }
    }

    fn hurry(&self) {
        self.commits.is_urgent.notify_one();
        if self.archiving.is_some() {
            self.commits.is_due.notify_one();
        }
    }

    /// Waits until the ledger has the records of every step that has been delivered.
    pub(super) async fn complete_ledger(&self) {
        let commits = &self.commits;
        if *commits.flagged_steps.borrow() > 0 {
            commits.is_ledger_awaited.store(true, Relaxed);
            self.hurry();
            _ = commits.flagged_steps.subscribe().wait_for(|count| *count == 0).await;
            commits.is_ledger_awaited.store(false, Relaxed);
        }
    }

    /// Never interrupted in the middle of a write, so the fence always knows what is stored.
    pub(super) async fn commit_as_it_goes(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let (clock, Commits { has_ended: ended, is_urgent, was_taken, settled, .. }) =
            (&self.run.runtime.clock, &self.commits);
        while ended.run_until_cancelled(self.wait_for_work()).await.is_some() && !ended.is_cancelled() {
            let due = settled.lock().take_if(|settled| self.is_due(settled));
            was_taken.notify_one();
            self.apply(lease, due).await?;
            lease.write().await?;
            let pause = clock.alarm(clock.now().plus(BETWEEN_COMMITS));
            ended.run_until_cancelled(select(pin!(pause), pin!(is_urgent.notified()))).await;
        }
        Ok(())
    }

    async fn wait_for_work(&self) {
        let is_due = self.commits.is_due.notified();
        match self.archiving {
            Some(archiving) => _ = select(pin!(is_due), pin!(archiving.wait_for_news())).await,
            None => is_due.await,
        }
    }

    /// The change is left in `lease`, to be written with its release.
    pub(super) async fn commit_the_rest(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let rest = self.commits.settled.lock().take();
        self.apply(lease, rest).await
    }

    async fn apply(&self, lease: &mut Lease<'_>, settled: Option<(Change, Gathered)>) -> Result<(), Stop> {
        if let Some((change, gathered)) = settled {
            self.move_on(lease, change, gathered).await?;
        }
        let FieldsMet { seen, were_searched } = self.tally.lock().fields.clone();
        if were_searched {
            lease.checkpoint.fields_missed = &self.run.source.shape("").named_fields() - &seen;
        }
        lease.checkpoint.fields_seen = seen;
        lease.checkpoint.strikes = self.strikes.lock().to_store();
        lease.note_active_streams();
        self.archiving.iter().for_each(|archiving| _ = archiving.put_news_in(lease));
        Ok(())
    }

    async fn move_on(&self, lease: &mut Lease<'_>, mut change: Change, gathered: Gathered) -> Result<(), Stop> {
        let mut has_unstored_flags = change.flags != Flags::default() || !change.skipped.is_empty();
        lease.raise(std::mem::take(&mut change.flags));
        for position in &change.skipped {
            lease.count_skip(position);
            self.strikes.lock().forget(position);
        }
        let (cursor, now) = (change.position.encode()?, self.run.runtime.now());
        let last_good = if self.declared.is_token() { change.accepted.encode()? } else { cursor.clone() };
        let partly_read = Some(change.partly_read).filter(|it| *it != Default::default());
        let set_cursor = |checkpoint: &mut Checkpoint| {
            checkpoint.set_cursor(cursor.clone());
            (checkpoint.last_good, checkpoint.partly_read) = (Some(last_good.clone()), partly_read.clone());
        };
        if let Some(archiving) = self.archiving.filter(|_| gathered.objects.bytes() > 0) {
            let mut after = lease.checkpoint.clone();
            set_cursor(&mut after);
            let segment = change.unwritten.last().and_then(|it| self.ledger.encode(it, now)).map(|(name, _)| name);
            Box::pin(archiving.commit(lease, gathered, Resume::of(&after).map(|it| Resume { segment, ..it }))).await?;
            self.tally.lock().delivered += change.delivered;
            self.commits.size.store(self.commits.size.load(Relaxed).saturating_mul(2), Relaxed);
            has_unstored_flags = false;
        }
        if !change.unwritten.is_empty() {
            if has_unstored_flags {
                lease.write().await?;
            }
            let (clock, limit) = (&*self.run.runtime.clock, self.run.budget.stop_writing);
            let written = until(clock, limit, self.write_ledger(change.unwritten, now)).await;
            written.unwrap_or_else(|| Err(Fault::Failed("the ledger did not answer in time".to_owned())))?;
        }
        self.commits.flagged_steps.send_modify(|count| *count -= change.flagged_steps);
        // Before the cursor moves past what found them.
        lease.adopt(change.discovered).await?;
        lease.leave_skips_behind(&change.skipped);
        let checkpoint = &mut lease.checkpoint;
        set_cursor(checkpoint);
        checkpoint.leave_jumps_behind(change.position.mark());
        if change.delivered > 0 {
            checkpoint.count_delivered(change.delivered, self.run.runtime.now());
        }
        checkpoint.dropped = checkpoint.dropped.saturating_add(change.dropped);
        checkpoint.sampled_out = checkpoint.sampled_out.saturating_add(change.sampled_out);
        Ok(())
    }
}
