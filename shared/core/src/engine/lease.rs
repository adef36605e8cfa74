//! A run's hold on one checkpoint, and every write that it makes.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::Run;
use super::change::Flags;
use crate::Fault;
use crate::checkpoint::{Checkpoint, Incident};
use crate::error::StorageError;
use crate::store::{Acquired, Claim, Fence, Item, Written, unchanged};
use crate::time::{TimeExt, show_duration, until};

/// Even a run that is out of time gives the store this long, since its last write is what reports that.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const FENCED_ATTRIBUTES: [&str; 2] = ["lease_owner", "cursor"];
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
    run: &'a Run<'a>,
    owner: String,
    /// What the next write will store.
    pub checkpoint: Checkpoint,
    fence: Fence,
}

impl<'a> Lease<'a> {
    pub(super) async fn take(run: &'a Run<'a>, key: &str) -> Result<Result<Self, Denied>, StorageError> {
        let claim = Claim { owner: run.runtime.unique_id(), now: run.runtime.now(), until: run.budget.lease_until };
        Ok(match in_time(run, run.store.acquire(key, &claim)).await? {
            Acquired::Taken(item) => Ok(Self::over(run, claim.owner, &item)),
            Acquired::Busy => Err(Denied::Busy),
            Acquired::TooNew(version) => Err(Denied::TooNew(version)),
        })
    }

    fn over(run: &'a Run<'a>, owner: String, item: &Item) -> Self {
        Self { run, owner, checkpoint: Checkpoint::from_item(item), fence: unchanged(item, &FENCED_ATTRIBUTES) }
    }

    pub(super) async fn write(&mut self) -> Result<(), Stop> {
        self.checkpoint.write_id = Some(self.run.runtime.unique_id());
        let item = self.checkpoint.to_item();
        let next_fence = unchanged(&item, &FENCED_ATTRIBUTES);
        match in_time(self.run, self.run.store.write(&self.checkpoint.pk, item, &self.fence)).await? {
            Written::Done => self.fence = next_fence,
            Written::Fenced(current) => return Err(Stop::Fenced(current)),
        }
        Ok(())
    }

    pub(super) async fn release(&mut self) -> Result<(), Stop> {
        self.checkpoint.release();
        self.write().await
    }

    /// After being fenced. If it was by an edit of the cursor, lets go and leaves the edit as it is,
    /// so that the next run need not wait. Says what happened.
    pub(super) async fn step_aside(self, current: &Item) -> Result<&'static str, StorageError> {
        if current.get("lease_owner").and_then(Value::as_str) != Some(&self.owner) {
            return Ok("the lease went to another run or an operator, so this run committed nothing more");
        }
        let mut lease = Self::over(self.run, self.owner, current);
        lease.uncount_attempt();
        match lease.release().await {
            Err(Stop::Storage(error)) => Err(error),
            _ => {
                Ok("the cursor was edited during this run, which committed nothing more; the next starts from the edit")
            }
        }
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
            in_time(run, run.store.write(&seed.pk, seed.to_item(), &vec![("pk", None)])).await.map(|_| name)
        });
        let names: Vec<String> = seeds.buffered(8).try_collect().await?;
        self.checkpoint.feeds.extend(names);
        Ok(())
    }

    pub(super) fn raise(&mut self, flags: Flags) {
        let checkpoint = &mut self.checkpoint;
        checkpoint.quarantined = checkpoint.quarantined.saturating_add(flags.quarantined);
        if flags.late_rows > 0 {
            let needed = flags.settle_window_needed.as_secs() + 1;
            checkpoint.late_rows = checkpoint.late_rows.saturating_add(flags.late_rows);
            checkpoint.settle_window_needed = checkpoint.settle_window_needed.max(Some(needed));
            let (key, rows, needed) = (&checkpoint.pk, flags.late_rows, show_duration(Duration::from_secs(needed)));
            tracing::warn!(
                key,
                rows,
                "the sweep delivered late rows; a settle_window of {needed} would have caught them"
            );
        }
        if let Some(hold) = flags.hold {
            if checkpoint.held.as_ref().is_none_or(|held| held.refused != hold.refused) {
                tracing::warn!(key = checkpoint.pk, "held: {}", hold.detail);
            }
            checkpoint.held = Some(hold);
        }
        if let Some(detail) = flags.gap {
            self.raise_gap(&detail);
        }
    }

    pub(super) fn raise_gap(&mut self, detail: &str) {
        let incident = self.incident(detail);
        tracing::warn!(key = self.checkpoint.pk, detail = incident.detail, "gap: records may have been lost");
        self.checkpoint.gap = Some(incident);
    }

    pub(super) fn raise_cursor_reset(&mut self, rejected: &str, why: &str) {
        let [rejected, why] = [rejected, why].map(|text| self.run.runtime.presentable(text.as_bytes(), 300));
        tracing::warn!(key = self.checkpoint.pk, rejected, why, "cursor_reset: falling back from an unusable cursor");
        self.checkpoint.cursor_reset = Some(self.incident(&format!("rejected `{rejected}`: {why}")));
    }

    fn incident(&self, detail: &str) -> Incident {
        Incident { at: self.run.runtime.now(), detail: self.run.runtime.presentable(detail.as_bytes(), LONGEST_NOTE) }
    }
}

pub(super) async fn in_time<T>(
    run: &Run<'_>,
    call: impl Future<Output = Result<T, StorageError>>,
) -> Result<T, StorageError> {
    let limit = run.budget.stop_writing.max(run.runtime.now().plus(LEAST_PATIENCE));
    let silent = || Err(StorageError("the state store did not answer before the deadline".to_owned()));
    until(&*run.runtime.clock, limit, call).await.unwrap_or_else(silent)
}
