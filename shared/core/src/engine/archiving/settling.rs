//! What a run does once its feeds are polled: forwarding what they, and the source's backfills and repairs, still owe.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use parking_lot::Mutex;

use super::Archiving;
use crate::destination::archive::Archive;
use crate::engine::lease::{Lease, Stop};
use crate::engine::run::FEEDS_AT_ONCE;
use crate::engine::{FeedReport, Outcome, Run};
use crate::model::StorageError;
use crate::source::Side;
use crate::storage::chain::Debtors;
use crate::storage::checkpoint::Checkpoint;

/// After so many feeds have failed at a destination, it is taken to be down for the rest of the run.
const MOST_FAILURES: usize = FEEDS_AT_ONCE + 2;

/// By destination: why it has held a feed up in this run, and the keys that have failed at it.
#[derive(Default)]
pub(in crate::engine) struct Hindrances(Mutex<BTreeMap<&'static str, (String, BTreeSet<String>)>>);

impl Hindrances {
    pub(super) fn note(&self, destination: &'static str, failed: Option<&str>, why: &str) {
        let mut all = self.0.lock();
        all.entry(destination).or_insert((why.to_owned(), BTreeSet::new())).1.extend(failed.map(str::to_owned));
    }

    /// Then the feeds that are still to be polled leave it for later, so that none waits for it.
    pub(in crate::engine) fn has(&self, destination: &str) -> bool {
        self.0.lock().contains_key(destination)
    }

    pub(in crate::engine) fn has_failures(&self) -> bool {
        self.0.lock().values().any(|(_, failed)| !failed.is_empty())
    }

    fn is_worth_a_try(&self, destination: &str, key: &str) -> bool {
        self.0.lock().get(destination).is_none_or(|(_, failed)| failed.len() < MOST_FAILURES && !failed.contains(key))
    }
}

impl Run<'_> {
    /// Adds to `reports`. A failure here leaves records owed, and so fails nothing.
    pub(in crate::engine) async fn forward_the_rest(&self, reports: &mut Vec<FeedReport>, only: Option<&str>) {
        let Some(archive) = self.archive.filter(|_| !self.destinations.is_empty()) else { return };
        let keys = self.while_delivering(Box::pin(self.debtors(reports, only))).await;
        let turns = futures::stream::iter(keys.unwrap_or_default()).map(|key| async move {
            let has_time = self.runtime.now() < self.budget.stop_delivering && !self.stop.is_cancelled();
            if !has_time || !self.destinations.iter().any(|it| self.hindrances.is_worth_a_try(it.name(), &key)) {
                return None;
            }
            let warn = |error: &StorageError| tracing::warn!(key, "what is owed could not be forwarded: {error}");
            Box::pin(self.forward(archive, &key)).await.inspect_err(warn).ok()?
        });
        let more: Vec<_> = turns.buffer_unordered(FEEDS_AT_ONCE).collect().await;
        for more in more.into_iter().flatten() {
            match reports.iter_mut().find(|report| report.key == more.key) {
                Some(report) => report.add(more),
                None if more != FeedReport::idle(&more.key, more.outcome) => reports.push(more),
                None => {}
            }
        }
    }

    /// Those that have not failed come first, and then the one that was tried longest ago.
    async fn debtors(&self, reports: &[FeedReport], only: Option<&str>) -> Vec<String> {
        let mut keys = Vec::from_iter(reports.iter().filter(|report| report.owed > 0).map(|report| report.key.clone()));
        if self.history.is_none() {
            let listed = self.reminders().keys().await;
            let listed = listed.inspect_err(|error| tracing::warn!("what backfills owe is not known: {error}"));
            let is_wanted = |key: &String| only.is_none_or(|only| self.source.is_called(key, only));
            keys.extend(listed.unwrap_or_default().into_iter().filter(is_wanted));
        }
        if keys.len() > 1 {
            let tried =
                |it: &Checkpoint| it.all_positions().filter_map(|reached| Some(reached.trouble.as_ref()?.at)).max();
            let checkpoints = self.read(&keys).await.unwrap_or_default();
            checkpoints.iter().for_each(|it| self.recall_streams_of_another(it));
            let tried = BTreeMap::from_iter(checkpoints.iter().map(|checkpoint| (&checkpoint.pk, tried(checkpoint))));
            keys.sort_by_cached_key(|key| tried.get(key).copied().flatten());
        }
        keys
    }

    /// `None` if the checkpoint is another's.
    async fn forward(&self, archive: &Archive, key: &str) -> Result<Option<FeedReport>, StorageError> {
        let Ok(mut lease) = Lease::take(self, key, None).await? else { return Ok(None) };
        lease.uncount_attempt();
        lease.recall_streams(true);
        let mut report = FeedReport::idle(key, Outcome::CaughtUp);
        let work = async {
            let follows = |name: &str| self.hindrances.is_worth_a_try(name, key);
            match Archiving::open((self, archive), key, &mut lease, follows).await {
                Ok(archiving) => {
                    let finished = archiving.forwarding_during(archiving.finish(&mut lease)).await;
                    archiving.add_to(&mut report);
                    finished?;
                }
                Err(Stop::Fault(fault)) => {
                    let why =
                        self.runtime.presentable(fault.to_string().as_bytes(), crate::engine::lease::LONGEST_NOTE);
                    self.destinations.iter().for_each(|it| self.hindrances.note(it.name(), Some(key), &why));
                }
                Err(stop) => return Err(stop),
            }
            Ok(())
        };
        let worked = work.await;
        Ok(lease.let_go(worked).await?.map(|checkpoint| {
            self.report_what_is_owed(&checkpoint, &mut report);
            FeedReport { outcome: if report.owed > 0 { Outcome::OutOfTime } else { Outcome::CaughtUp }, ..report }
        }))
    }

    pub(in crate::engine) fn report_what_is_owed(&self, checkpoint: &Checkpoint, report: &mut FeedReport) {
        let owed = self.destinations.iter().map(|it| (checkpoint.owed_to(it.name()), it.name())).max();
        let Some((owed, name)) = owed.filter(|(owed, _)| *owed > 0) else { return };
        let of_others = || self.hindrances.0.lock().get(name).map(|(why, _)| why.clone());
        (report.owed, report.owed_because) = (owed, checkpoint.trouble_at(name).map(str::to_owned).or_else(of_others));
    }

    fn reminders(&self) -> Debtors<'_> {
        Debtors::of(self.quarantine, Side::source_in(&self.source.name))
    }

    /// Before a backfill or a repair archives anything, so that the scheduled runs find it even after a lost table.
    pub(super) async fn leave_reminder(&self, key: &str) -> Result<(), StorageError> {
        let is_unscheduled = Side::of(&self.source.name).is_some() && !self.destinations.is_empty();
        if is_unscheduled { self.reminders().add(key).await } else { Ok(()) }
    }
}

impl Archiving<'_> {
    pub(super) async fn drop_reminder(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let (run, checkpoint) = (self.run, &lease.checkpoint);
        let is_settled = run.destinations.iter().all(|destination| checkpoint.owed_to(destination.name()) == 0)
            && checkpoint.chains.values().all(|chain| chain.pending.is_empty());
        if is_settled && Side::of(self.key).is_some() && !run.destinations.is_empty() {
            lease.write().await?;
            // One that stays only has a later run look again.
            _ = run.with_grace_until(run.budget.stop_remembering, run.reminders().remove(self.key)).await;
        }
        Ok(())
    }
}
