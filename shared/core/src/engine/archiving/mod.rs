//! The archive as the write-ahead log. The cursor moves once the archive has the records, and each other
//! destination follows the chain at its own pace:
//!
//! ```text
//! note the names → objects → manifest → ledger → cursor
//!                               └→ each destination: from memory while it keeps up, else read back
//! ```

mod adoption;
mod appending;
mod forwarding;
mod gathered;
mod opening;
mod settling;

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) use self::adoption::{Adoption, Loss};
use self::forwarding::Held;
pub(crate) use self::forwarding::oldest_owed;
pub(super) use self::gathered::Gathered;
pub(super) use self::settling::Hindrances;
use super::change::Flags;
use super::committing::BETWEEN_COMMITS;
use super::lease::{Lease, Stop};
use super::run::GRACE;
use super::{FeedReport, Run};
use crate::destination::archive::Archive;
use crate::model::time::TimeExt;
use crate::storage::chain::{Chain, Chains};

/// Starts the cause of a `gap` that is in a destination, and not in the archive.
pub(crate) const OWED_IN_VAIN: &str = "owed records were passed over";

/// One checkpoint's dealings with the archive, while a run holds its lease.
pub(super) struct Archiving<'a> {
    run: &'a Run<'a>,
    archive: &'a Archive,
    key: &'a str,
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// Ahead of the checkpoint's, as are the `news`.
    chains: Chains,
    news: Option<News>,
    /// In the order of the run's destinations.
    followers: Vec<Follower>,
    /// No manifest will follow.
    is_closed: bool,
    tally: Tally,
}

#[derive(Default)]
struct News {
    flags: Flags,
    too_old: u64,
    broken: Option<String>,
}

#[derive(Default)]
struct Follower {
    /// False once it gets nothing more in this turn.
    is_following: bool,
    has_progressed: bool,
    /// The latest manifest's entries, ready to be sent.
    next: Option<Held>,
}

#[derive(Default)]
struct Tally {
    quarantined: u64,
    too_old: u64,
    forwarded: u64,
}

impl State {
    fn chain(&mut self, key: &str) -> &mut Chain {
        self.chains.entry(key.to_owned()).or_default()
    }

    /// Whoever changes the chains calls this, so that the checkpoint gets them.
    fn news(&mut self) -> &mut News {
        self.news.get_or_insert_default()
    }
}

impl Archiving<'_> {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changes.send_replace(());
        result
    }

    async fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        _ = self.changes.subscribe().wait_for(|()| holds(&self.state.lock())).await;
    }

    pub(super) fn is_following(&self, destination: usize) -> bool {
        self.state.lock().followers.get(destination).is_some_and(|follower| follower.is_following)
    }

    pub(super) async fn wait_for_news(&self) {
        self.wait_until(|state| state.news.is_some()).await;
    }

    /// Positions go to the checkpoint together with the flags of what they have passed. False if nothing is new.
    pub(super) fn put_news_in(&self, lease: &mut Lease<'_>) -> bool {
        let mut state = self.state.lock();
        let Some(News { flags, too_old, broken }) = state.news.take() else { return false };
        lease.checkpoint.chains.clone_from(&state.chains);
        lease.checkpoint.too_old = lease.checkpoint.too_old.saturating_add(too_old);
        lease.note_active_streams();
        lease.raise(flags);
        broken.iter().for_each(|detail| lease.raise_chain_broken(detail));
        true
    }

    /// Sends each destination what it is owed, for as long as `work` takes.
    pub(super) async fn forwarding_during<T>(&self, work: impl Future<Output = T>) -> T {
        let followers = async {
            futures::future::join_all((0..self.run.destinations.len()).map(|index| self.follow(index))).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = Box::pin(work) => result,
            never = Box::pin(followers) => never,
        }
    }

    /// After the last manifest: waits until each destination has all, or has failed, or has had its share of the time.
    pub(super) async fn finish(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        self.change(|state| state.is_closed = true);
        let (run, now) = (self.run, self.run.runtime.now());
        // A destination that hangs must not keep other feeds from being polled.
        let is_in_the_way = run.has_queue() && now < run.budget.halfway;
        let share = is_in_the_way.then(|| now.plus(run.budget.stop_fetching.elapsed_since(now) / 4));
        let (mut limit, mut is_stored) = (share.unwrap_or(run.budget.stop_delivering), false);
        let has_ended = |state: &State| state.followers.iter().all(|follower| !follower.is_following);
        while !has_ended(&self.state.lock()) {
            let now = run.runtime.now();
            if run.stop.is_cancelled() {
                limit = limit.min(now.plus(GRACE));
            }
            if now >= limit {
                self.give_up_waiting();
            } else if run
                .with_grace_until(limit.min(now.plus(BETWEEN_COMMITS)), self.wait_until(has_ended))
                .await
                .is_none()
                && (self.put_news_in(lease) || !is_stored)
            {
                lease.write().await?;
                is_stored = true;
            }
        }
        self.put_news_in(lease);
        self.drop_reminder(lease).await
    }

    pub(super) fn add_to(&self, report: &mut FeedReport) {
        let Tally { quarantined, too_old, forwarded } = self.state.lock().tally;
        report.quarantined += quarantined;
        report.too_old += too_old;
        report.forwarded += forwarded;
    }
}
