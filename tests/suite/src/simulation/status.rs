//! Checks `status` against what the runs themselves reported.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::engine::{FeedReport, Outcome, Reply};
use tidemark_core::model::time::TimeExt;
use tidemark_core::operate::{Flag, Health};

use super::names::original;
use super::process::LARGEST_SKEW;
use super::stage::Stage;

pub(super) const STALL_AFTER: Duration = Duration::from_mins(20);

/// Runs stamp the checkpoint by their own clocks.
const DOUBT: Duration = Duration::from_millis(LARGEST_SKEW + 1000);

#[derive(Default)]
pub(super) struct Witness(RefCell<BTreeMap<String, Testimony>>, Cell<Option<Timestamp>>);

/// What is known of one feed since it first caught up.
#[derive(Clone, Copy)]
struct Testimony {
    /// The start of the last run that reported `caught_up`.
    surely_caught_up: Timestamp,
    /// The end of the last run that may have succeeded. One that gave no reply may have.
    perhaps_succeeded: Timestamp,
}

impl Witness {
    /// The checkpoints no longer say what runs reported until `now`.
    pub(super) fn forget(&self, now: Timestamp) {
        self.0.borrow_mut().clear();
        self.1.set(Some(now));
    }

    pub(super) fn see_run(&self, source: &str, (started, ended): (Timestamp, Timestamp), reply: Option<&Reply>) {
        let mut feeds = self.0.borrow_mut();
        let reports = reply.map_or(&[][..], |reply| &reply.feeds);
        for (key, testimony) in feeds.iter_mut().filter(|(key, _)| original(key).split(':').next() == Some(source)) {
            let report = reports.iter().find(|report| report.key == *key);
            // A run that was fenced as it repeated its last write reports a failure, though that write stands.
            let has_failed = report.is_some_and(|report| match (report.outcome, &report.error) {
                (Outcome::Failed, Some(error)) => !error.contains("committed nothing more"),
                (outcome, _) => outcome == Outcome::Busy,
            });
            if !has_failed {
                testimony.perhaps_succeeded = ended;
            }
        }
        // A poll also forwards what repairs owe, and those keep no schedule.
        let is_polled = |report: &&FeedReport| !report.key.starts_with("repair/");
        for report in reports
            .iter()
            .filter(is_polled)
            .filter(|report| report.outcome == Outcome::CaughtUp && Some(started) > self.1.get())
        {
            feeds.insert(report.key.clone(), Testimony { surely_caught_up: started, perhaps_succeeded: ended });
        }
    }

    /// Holds at any time when no run is under way.
    pub(super) fn check(&self, stage: &Stage, health: &Health) {
        for (key, testimony) in self.0.borrow().iter() {
            let flags = flags_of(health, key);
            let is_fresh = stage.now().elapsed_since(testimony.surely_caught_up) + DOUBT < STALL_AFTER;
            let is_stale = stage.now().elapsed_since(testimony.perhaps_succeeded) > STALL_AFTER + DOUBT;
            let is_true = flags.is_some_and(|flags| {
                // Not `lagging`: in a storm a poll may reply `caught_up` with no evidence. A calm run must clear it.
                let is_behind = [Flag::NeverRan, Flag::Stalled].iter().any(|flag| flags.contains(flag));
                if is_fresh { !is_behind } else { !is_stale || flags.contains(&Flag::Stalled) }
            });
            stage.require(is_true, || {
                format!("false status: {key} has {flags:?}, and caught up at {}", testimony.surely_caught_up)
            });
        }
        let has_no_flag = health.feeds.iter().all(|feed| feed.flags.is_empty());
        stage.require(health.healthy == has_no_flag, || format!("false status: healthy is {}", health.healthy));
    }
}

/// Holds just after a run that met no fault. `failures` counts such runs that have failed in a row.
pub(super) fn check_after_calm_run(stage: &Stage, health: &Health, key: &str, outcome: Outcome, failures: u32) {
    let flags = flags_of(health, key).unwrap_or(&[Flag::NeverRan]);
    let has = |wanted: &[Flag]| wanted.iter().any(|flag| flags.contains(flag));
    let is_true = match outcome {
        Outcome::CaughtUp => !has(&[Flag::NeverRan, Flag::Stalled, Flag::Lagging, Flag::Failing, Flag::Held]),
        Outcome::Held => has(&[Flag::Held]) && !has(&[Flag::NeverRan, Flag::Stalled, Flag::Failing]),
        Outcome::Paused => has(&[Flag::Paused]) && !has(&[Flag::Failing]),
        _ => failures < 3 || has(&[Flag::Failing]),
    };
    stage.require(is_true, || format!("false status: {key} has {flags:?} after a run that was {outcome:?}"));
}

fn flags_of<'a>(health: &'a Health, key: &str) -> Option<&'a [Flag]> {
    health.feeds.iter().find(|feed| feed.key == key).map(|feed| &*feed.flags)
}
