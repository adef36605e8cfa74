//! A run's hold on one checkpoint, and every write that it makes.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::Value;

use super::Run;
use crate::model::time::TimeExt;
use crate::model::{Fault, Setback, StorageError};
use crate::source::BoxedFeed;
use crate::storage::bookmarks::{Bookmarks, SEED};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{Acquired, Claim, Fence, Item, Written, keep_trying, unchanged};

/// Even a run that is out of time gives the store this long, since its last write is what reports that.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// With `write_id`, a try that was given up and arrives late cannot undo a later write of the same run.
const FENCED_ATTRIBUTES: [&str; 3] = ["lease_owner", "cursor", "write_id"];
pub(super) const LONGEST_NOTE: usize = 700;

/// Why a feed's run ends early.
pub(super) enum Stop {
    Fault(Fault),
    /// The lease or the cursor changed hands. With the item as it stands.
    Fenced(Item),
    Storage(StorageError),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<StorageError> for Stop {
    fn from(error: StorageError) -> Self {
        Self::Storage(error)
    }
}

pub(super) enum Denied {
    Busy,
    TooNew(Value),
}

pub(super) struct Lease<'a> {
    pub run: &'a Run<'a>,
    /// `None` in a turn that reads nothing from the source.
    pub feed: Option<&'a BoxedFeed>,
    owner: String,
    /// The ids of this run's incidents that tell of a total.
    pub counted: Vec<String>,
    /// What the next write will store.
    pub checkpoint: Checkpoint,
    /// The item as the store last confirmed it.
    stored: Item,
    fence: Fence,
    /// A write that fails is not tried again after this.
    last_try: Timestamp,
}

impl<'a> Lease<'a> {
    pub(super) async fn take(
        run: &'a Run<'a>,
        key: &str,
        feed: Option<&'a BoxedFeed>,
    ) -> Result<Result<Self, Denied>, StorageError> {
        let claim = Claim { owner: run.runtime.unique_id(), now: run.runtime.now(), until: run.budget.lease_until };
        let acquired = in_time(run, run.budget.stop_fetching, || run.store.acquire(key, &claim)).await?;
        Ok(match acquired {
            Acquired::Taken(item) => {
                let mut lease = Self::over(run, feed, claim.owner, item);
                if lease.checkpoint.has_killed_run(true) {
                    lease.checkpoint.pushed.note_unknown(claim.now);
                }
                Ok(lease)
            }
            Acquired::Busy => Err(Denied::Busy),
            Acquired::TooNew(version) => Err(Denied::TooNew(version)),
        })
    }

    fn over(run: &'a Run<'a>, feed: Option<&'a BoxedFeed>, owner: String, stored: Item) -> Self {
        let (checkpoint, fence) = (Checkpoint::from_item(&stored), unchanged(&stored, &FENCED_ATTRIBUTES));
        Self { run, feed, owner, counted: Vec::new(), checkpoint, stored, fence, last_try: run.budget.stop_writing }
    }

    pub(super) async fn write(&mut self) -> Result<(), Stop> {
        let (Checkpoint { pk, pushed, .. }, now) = (&mut self.checkpoint, self.run.runtime.now());
        self.run.destinations.iter().for_each(|destination| destination.note_pushes(pk, pushed, now));
        self.checkpoint.write_id = Some(self.run.runtime.unique_id());
        let item = self.checkpoint.to_item();
        let next_fence = unchanged(&item, &FENCED_ATTRIBUTES);
        let (store, key, fence) = (self.run.store, &self.checkpoint.pk, &self.fence);
        let written = in_time(self.run, self.last_try, || store.write(key, item.clone(), fence)).await?;
        match written {
            Written::Done => (self.stored, self.fence) = (item, next_fence),
            Written::Fenced(current) => return Err(Stop::Fenced(current)),
        }
        Ok(())
    }

    pub(super) async fn release(&mut self) -> Result<(), Stop> {
        self.checkpoint.release();
        self.write().await
    }

    /// Ends a turn that has read nothing from the source. `None` if the checkpoint has become another's.
    pub(super) async fn let_go(mut self, worked: Result<(), Stop>) -> Result<Option<Checkpoint>, StorageError> {
        let released = async {
            worked?;
            let due = self.prepare_to_remember().await?;
            self.remember(due).await;
            self.release().await
        };
        match released.await {
            Err(Stop::Storage(error)) => {
                let note = self.run.runtime.presentable(error.to_string().as_bytes(), LONGEST_NOTE);
                self.give_back(&note).await;
                Err(error)
            }
            Err(Stop::Fenced(current)) => self.step_aside(&current).await.map(|_| None),
            Ok(()) | Err(Stop::Fault(_)) => Ok(Some(self.checkpoint)),
        }
    }

    /// After being fenced. If it was by an edit of the cursor, lets go and leaves the edit as it is,
    /// so that the next run need not wait. Says what happened.
    pub(super) async fn step_aside(self, current: &Item) -> Result<&'static str, StorageError> {
        if !self.is_holder_of(current) {
            return Ok("the lease went to another run or an operator, so this run committed nothing more");
        }
        let mut lease = Self::over(self.run, self.feed, self.owner, current.clone());
        lease.uncount_attempt();
        match lease.release().await {
            Err(Stop::Storage(error)) => Err(error),
            _ => {
                Ok("the cursor was edited during this run, which committed nothing more; the next starts from the edit")
            }
        }
    }

    /// After a write has failed for good. Tries once to store only `error` and let go, so that the next run need not wait.
    pub(super) async fn give_back(self, error: &str) {
        let (run, mut item) = (self.run, self.stored.clone());
        // The second round is for a failed write that had taken effect.
        for _ in 0..2 {
            if run.runtime.now() >= run.budget.stop_writing || !self.is_holder_of(&item) {
                return;
            }
            let mut lease = Self { last_try: Timestamp::MIN, ..Self::over(run, self.feed, self.owner.clone(), item) };
            lease.checkpoint.last_error = Some(error.to_owned());
            let Err(Stop::Fenced(current)) = lease.release().await else { return };
            item = current;
        }
    }

    fn is_holder_of(&self, item: &Item) -> bool {
        item.get("lease_owner").and_then(Value::as_str) == Some(&self.owner)
    }

    pub(super) fn uncount_attempt(&mut self) {
        self.checkpoint.consecutive_failures = self.checkpoint.consecutive_failures.saturating_sub(1);
    }

    /// Gives each new feed an item that holds its start, then lists it in this one.
    pub(super) async fn adopt(&mut self, mut feeds: Vec<(String, String)>) -> Result<(), StorageError> {
        feeds.retain(|(name, _)| !self.checkpoint.feeds.contains(name));
        let run = self.run;
        let seeds = futures::stream::iter(feeds).map(|(name, start)| async move {
            let mut seed = Checkpoint { pk: run.source.key(Some(&name)), ..Checkpoint::default() };
            seed.last_good = Some(start.clone());
            seed.set_cursor(start);
            // Being fenced means that the feed has an item already, which knows better.
            let is_absent: Fence = vec![("pk", None)];
            let write = || run.store.write(&seed.pk, seed.to_item(), &is_absent);
            if in_time(run, run.budget.stop_writing, write).await? == Written::Done && run.keeps_bookmarks {
                // The listing's bookmark may pass this start before the feed's first turn, which tries again.
                let bookmarks = Bookmarks::new(run.quarantine, &run.store.stored_key(&seed.pk));
                _ = run.with_grace_until(run.budget.stop_remembering, bookmarks.put(SEED, &seed, false)).await;
            }
            Ok::<_, StorageError>(name)
        });
        let names: Vec<String> = seeds.buffered(8).try_collect().await?;
        self.checkpoint.feeds.extend(names);
        Ok(())
    }

    /// Only a feed that `is_catching_up` may be paused for the streams that it makes.
    pub(super) fn recall_streams(&self, is_catching_up: bool) {
        let (Checkpoint { pk, active_streams, .. }, run) = (&self.checkpoint, self.run);
        run.destinations.iter().for_each(|it| it.resume(pk, active_streams, is_catching_up && run.may_pause));
    }

    pub(super) fn note_active_streams(&mut self) {
        let (key, now) = (&self.checkpoint.pk, self.run.runtime.now());
        self.checkpoint.active_streams = self.run.destinations.iter().flat_map(|it| it.to_store(key, now)).collect();
    }

    pub(super) fn time_since(&self, time: Option<Timestamp>) -> Duration {
        time.map_or(Duration::ZERO, |time| self.run.runtime.now().elapsed_since(time))
    }
}

/// Calls the store, and repeats a call whose failure may pass until `last_try`.
pub(super) async fn in_time<T, F: Future<Output = Result<T, StorageError>>>(
    run: &Run<'_>,
    last_try: Timestamp,
    call: impl Fn() -> F,
) -> Result<T, StorageError> {
    let limit = run.budget.stop_writing.max(run.runtime.now().plus(LEAST_PATIENCE));
    let late =
        "the state store did not take the call before the run's end; check that it is reachable and not throttled";
    let answer = run.with_grace_until(limit, keep_trying(run.runtime, last_try, call)).await;
    answer.unwrap_or_else(|| Err(StorageError::new(Setback::Lasting, late.to_owned())))
}
