//! When each source gives which record, and whether the scheduled audit is bound to come by it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tidemark_standins::loki::Entry;

use crate::simulation::lateness::Lateness;
use crate::simulation::names::original;
use crate::simulation::stage::Stage;

/// More than all clocks can be apart.
const DOUBT: Duration = Duration::from_mins(10);

/// `audit.after`, in hours.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::simulation) struct Ages(&'static [u64]);

impl Ages {
    const DEFAULT: Self = Self(&[6, 48]);

    /// None, in a seed without the audit.
    pub(in crate::simulation) fn choose(stage: &Stage, lateness: Lateness) -> Self {
        match lateness {
            _ if !stage.is_audited => Self(&[]),
            Lateness::Default => Self::DEFAULT,
            _ => stage.pick(&[Self(&[1, 12]), Self(&[1, 4, 20]), Self(&[8]), Self(&[2, 30]), Self::DEFAULT]),
        }
    }

    /// The `audit:` block.
    pub(in crate::simulation) fn config(self) -> Value {
        let after = Vec::from_iter(self.0.iter().map(|hours| format!("{hours}h")));
        if self == Self::DEFAULT { json!({}) } else { json!({"after": after}) }
    }

    pub(in crate::simulation) fn last(self) -> Duration {
        self.last_below(Duration::MAX)
    }

    pub(in crate::simulation) fn last_below(self, limit: Duration) -> Duration {
        self.0.iter().map(|hours| Duration::from_hours(*hours)).rfind(|age| *age < limit).unwrap_or_default()
    }
}

/// A record as one row, item or file has it. Times are by the source's clock.
#[derive(Clone, Debug)]
pub(in crate::simulation) struct Offer {
    pub source: &'static str,
    pub event_type: Option<&'static str>,
    /// The Id of its file.
    pub file: Option<String>,
    /// What an audit asks for it by. `None` if no hour is bound to count it.
    pub time: Option<Timestamp>,
    /// A look at any part of this may count it, as with the hour or the day of its file.
    pub whole: Option<Range<Timestamp>>,
    pub copies: usize,
    /// When a cursor may pass it.
    pub passed: Timestamp,
    pub given: Range<Timestamp>,
    /// The age of the schedule's last look at it. Zero if no look can know of it.
    pub reach: Duration,
}

impl Offer {
    pub(in crate::simulation) fn new(source: &'static str, (time, surfaces): (Timestamp, Timestamp)) -> Self {
        let (given, reach) = (surfaces..Timestamp::MAX, Duration::ZERO);
        Self {
            source,
            event_type: None,
            file: None,
            time: Some(time),
            whole: None,
            copies: 1,
            passed: time,
            given,
            reach,
        }
    }

    /// The latest that a record of this `time` may surface, if the schedule is to find it.
    pub(in crate::simulation) fn last_chance(time: Timestamp, reach: Duration) -> Option<Timestamp> {
        (!reach.is_zero()).then(|| time + reach - DOUBT)
    }

    pub(super) fn is_of(&self, key: &str) -> bool {
        let key = original(key);
        let (source, feed) = key.split_once(':').unwrap_or((&key, ""));
        source == self.source && self.event_type.is_none_or(|own| own == feed)
    }

    pub(super) fn may_count_in(&self, span: &Range<Timestamp>) -> bool {
        self.time.is_none_or(|time| span.contains(&time))
            || self.whole.as_ref().is_some_and(|whole| whole.start < span.end && span.start < whole.end)
    }

    /// Whether it may have surfaced behind the cursor.
    pub(super) fn is_late(&self) -> bool {
        self.given.start > self.passed
    }
}

pub(in crate::simulation) struct Offers {
    /// Each with the record's name.
    all: Mutex<Vec<(String, Offer)>>,
    /// Each with whether that was under the label of a new name.
    dropped: Mutex<BTreeMap<String, bool>>,
    lateness: Lateness,
}

impl Offers {
    pub(in crate::simulation) fn new(lateness: Lateness) -> Self {
        Self { all: Mutex::default(), dropped: Mutex::default(), lateness }
    }

    pub(in crate::simulation) fn add(&self, name: &str, offer: Offer) {
        self.all.lock().push((name.to_owned(), offer));
    }

    pub(in crate::simulation) fn withdraw(&self, file: &str, now: Timestamp) {
        for (_, offer) in self.all.lock().iter_mut().filter(|(_, offer)| offer.file.as_deref() == Some(file)) {
            offer.given.end = offer.given.end.min(now);
        }
    }

    pub(super) fn of_feed(&self, key: &str) -> Vec<(String, Offer)> {
        self.all.lock().iter().filter(|(_, offer)| offer.is_of(key)).cloned().collect()
    }

    fn of_record(&self, name: &str) -> Vec<Offer> {
        self.all.lock().iter().filter(|(own, _)| own == name).map(|(_, offer)| offer.clone()).collect()
    }

    /// False if the schedule is not bound to look for it.
    pub(super) fn drop_if_in_reach(&self, name: &str, entry: &Entry) -> bool {
        let is_in_reach = |offer: &Offer| {
            offer.time.and_then(|time| Offer::last_chance(time, offer.reach)) >= Some(offer.given.start)
        };
        let offers = self.of_record(name);
        let is_dropped = !offers.is_empty() && offers.iter().all(is_in_reach);
        if is_dropped {
            let is_renamed = entry.label("event_type").is_some_and(|label| original(label) != label);
            *self.dropped.lock().entry(name.to_owned()).or_default() |= is_renamed;
        }
        is_dropped
    }

    pub(in crate::simulation) fn was_dropped(&self, name: &str) -> bool {
        self.dropped.lock().contains_key(name)
    }

    pub(super) fn was_dropped_after_a_rename(&self, name: &str) -> bool {
        self.dropped.lock().get(name) == Some(&true)
    }

    /// Whether it surfaces after every sweep.
    pub(in crate::simulation) fn is_overdue(&self, name: &str) -> bool {
        let is_beyond = |offer: &Offer| offer.given.start >= offer.passed + self.lateness.beyond_sweeps();
        let offers = self.of_record(name);
        !offers.is_empty() && offers.iter().all(is_beyond)
    }
}
