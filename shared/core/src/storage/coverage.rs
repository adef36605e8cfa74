//! What a checkpoint tells an audit of its feed's past. `docs/storage.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checkpoint::Shaping;
use crate::model::Mark;
use crate::model::time::TimeExt;

/// The name of the archive among [`Coverage::destinations`].
pub(crate) const ARCHIVE: &str = "archive";
const MOST_PASSED_OVER: usize = 16;
const MOST_RUNS_OF_HOURS: usize = 12;

/// Which records a feed was to deliver, in what form and where to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// Of all that an entry depends on.
    pub form: Shaping,
    /// Of what decides which records become entries, and at what times.
    pub selection: Shaping,
    /// Each with when it was added, unless it has been there from the start.
    pub destinations: BTreeMap<String, Option<Timestamp>>,
    pub event_type: String,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub former_event_types: BTreeSet<String>,
    /// Nothing up to here was read. A token goes by a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Mark>,
    /// What each move of the cursor by hand has left unread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<(Mark, Mark)>,
    /// The furthest that the cursor was before a move back. A move forward passes over nothing up to there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewound_from: Option<Mark>,
    /// When a run last found the cursor set by hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_set: Option<Timestamp>,
    /// Set if the feed had run before any of this was noted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noted_from: Option<Timestamp>,
}

impl Coverage {
    pub(crate) fn was_passed_over(&self, mark: Mark) -> bool {
        let is_like = |other: Mark| other.time().is_some() == mark.time().is_some();
        // A time that the cursor stood at may be unread, and an integer is not.
        let is_after = |from: Mark| from < mark || from == mark && mark.time().is_some();
        self.start.is_some_and(|start| is_like(start) && mark <= start)
            || self.passed_over.iter().any(|(from, to)| is_like(*to) && is_after(*from) && mark <= *to)
    }

    /// For a cursor that was set by hand. What lies after it is read, whatever was passed over before.
    pub(crate) fn note_move(&mut self, from: Option<Mark>, to: Mark) {
        let from = from.max(self.rewound_from.filter(|it| it.time().is_some() == to.time().is_some()));
        self.rewound_from = from.filter(|from| *from > to);
        self.start = self.start.map(|start| start.min(to));
        self.passed_over.retain(|(first, _)| *first < to);
        self.passed_over.iter_mut().for_each(|(_, last)| *last = to.min(*last));
        self.passed_over.extend(from.filter(|from| *from < to).map(|from| (from, to)));
        // An old one is better taken for missing than records beside it for passed over.
        self.passed_over.drain(..self.passed_over.len().saturating_sub(MOST_PASSED_OVER));
    }
}

/// When a feed's hours were last pushed to. Loki may not show an old entry until its stream has been idle for a while.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pushed {
    /// The first and the last of a run of hours, and a minute, all counted from 1970.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hours: Vec<(i64, i64, i64)>,
    /// Until then, a run may have pushed to any hour without noting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    unnoted_until: Option<Timestamp>,
    /// The checkpoint's `consecutive_failures` when a run last let go of it. Any more are runs that were killed.
    #[serde(skip_serializing_if = "super::checkpoint::is_zero")]
    pub failures: u64,
}

impl Pushed {
    /// Adds each hour with the time of its last push, and forgets what Loki must show by now.
    pub(crate) fn note(&mut self, pushes: impl IntoIterator<Item = (i64, Timestamp)>, visible_by: Timestamp) {
        self.hours.extend(pushes.into_iter().map(|(hour, at)| (hour, hour, minute_of(at))));
        self.hours.retain(|(.., minute)| *minute >= minute_of(visible_by));
        self.unnoted_until.take_if(|until| *until < visible_by);
        self.hours.sort_unstable();
        self.hours.dedup_by(|next, run| {
            let joins = next.0 <= run.1 && (next.2 <= run.2 || (next.0, next.1) == (run.0, run.1) || run.0 == run.1)
                || next.0 == run.1 + 1 && next.2 == run.2;
            if joins {
                *run = (run.0, run.1.max(next.1), run.2.max(next.2));
            }
            joins
        });
        while self.hours.len() > MOST_RUNS_OF_HOURS {
            let gap = |index: &usize| self.hours[*index].0.saturating_sub(self.hours[index - 1].1);
            let Some(index) = (1..self.hours.len()).min_by_key(gap) else { break };
            let (next, run) = (self.hours.remove(index), &mut self.hours[index - 1]);
            *run = (run.0, run.1.max(next.1), run.2.max(next.2));
        }
    }

    pub(crate) fn note_unknown(&mut self, until: Timestamp) {
        self.unnoted_until = self.unnoted_until.max(Some(until));
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.hours.extend(&other.hours);
        self.unnoted_until = self.unnoted_until.max(other.unnoted_until);
    }

    /// Whether an entry of this time may be stored and not yet shown.
    pub(crate) fn may_hide(&self, time: Timestamp, now: Timestamp, visible_after: Duration) -> bool {
        let (hour, visible_by) = (time.as_second().div_euclid(3600), now.minus(visible_after));
        let is_recent = |(first, last, minute): &(i64, i64, i64)| {
            (first..=last).contains(&&hour) && *minute >= minute_of(visible_by)
        };
        !visible_after.is_zero() && (self.unnoted_until > Some(visible_by) || self.hours.iter().any(is_recent))
    }
}

fn minute_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(60)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn no_recent_push_is_forgotten_and_the_notes_stay_few(
            pushes in prop::collection::vec((prop::collection::btree_set(0..200i64, 0..30), 0..90u64), 1..30),
        ) {
            let (mut pushed, mut latest, mut now) = (Pushed::default(), BTreeMap::new(), Timestamp::UNIX_EPOCH.plus(HOUR * 300));
            for (hours, minutes) in pushes {
                now = now.plus(Duration::from_mins(minutes));
                latest.extend(hours.iter().map(|hour| (*hour, now)));
                pushed.note(hours.into_iter().map(|hour| (hour, now)), now.minus(HOUR * 2));
                prop_assert!(pushed.hours.len() <= MOST_RUNS_OF_HOURS);
                for (hour, _) in latest.iter().filter(|(_, at)| **at > now.minus(HOUR * 2)) {
                    prop_assert!(pushed.may_hide(Timestamp::UNIX_EPOCH.plus(HOUR * *hour as u32), now, HOUR * 2));
                }
            }
            pushed.note([], now.plus(HOUR));
            prop_assert_eq!(pushed, Pushed::default());
        }
    }

    #[test]
    fn a_feed_that_always_delivers_leaves_its_older_hours_alone() {
        let (mut pushed, start) = (Pushed::default(), Timestamp::UNIX_EPOCH.plus(HOUR * 100));
        pushed.note((0..=100).map(|hour| (hour, start)), start.minus(HOUR * 2));
        let times = (1..=60).map(|tick| start.plus(Duration::from_mins(5 * tick)));
        times.for_each(|now| pushed.note([(now.as_second() / 3600, now)], now.minus(HOUR * 2)));

        let hidden =
            |hour: u32| pushed.may_hide(Timestamp::UNIX_EPOCH.plus(HOUR * hour), start.plus(HOUR * 5), HOUR * 2);
        assert_eq!(Vec::from_iter((0..110).filter(|hour| hidden(*hour))), [103, 104, 105]);
    }
}
