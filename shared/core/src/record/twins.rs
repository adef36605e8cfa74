//! The ranks of JSON records that are alike, across the pages of one list.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Identity;

/// Beyond this many, only the records of the latest time are remembered.
const MOST_REMEMBERED: usize = 100_000;
/// A cursor carries this many.
const MOST_CARRIED: usize = 48;

/// How many records of each kind stood at the end of the pages so far, for the run that reads the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CarriedRanks(Vec<(u64, u32)>);

impl CarriedRanks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A record before its transforms. It is never stored, since a guess could be tested against it.
#[derive(Clone, Copy)]
pub(crate) struct Original {
    pub fingerprint: u64,
    pub time: Timestamp,
}

#[derive(Default)]
pub(crate) struct Twins {
    /// How often each record, as the source gave it, has come on this page.
    on_this_page: HashMap<u128, u32>,
    /// The rank that each such occurrence was given. A later page that repeats it gets the same.
    given: HashMap<(u64, u32), (u32, Timestamp)>,
    /// How many ranks each redacted record has given out.
    alike: HashMap<u64, (u32, Timestamp)>,
    /// The redacted records without a key that share the latest one's time.
    edge: Vec<u64>,
    edge_time: Option<Timestamp>,
}

impl Twins {
    pub(crate) fn resumed(carried: &CarriedRanks) -> Self {
        let alike = carried.0.iter().map(|(hash, count)| (*hash, (*count, Timestamp::MAX))).collect();
        Self { alike, edge: carried.0.iter().map(|(hash, _)| *hash).collect(), ..Self::default() }
    }

    pub(crate) fn carried(&self) -> CarriedRanks {
        CarriedRanks(self.edge.iter().filter_map(|hash| Some((*hash, self.alike.get(hash)?.0))).collect())
    }

    pub(crate) fn turn_page(&mut self) {
        self.on_this_page.clear();
        if self.given.len() > MOST_REMEMBERED {
            let latest = self.given.values().map(|(_, time)| *time).max();
            let is_kept = |(_, time): &(u32, Timestamp)| [latest, self.edge_time].contains(&Some(*time));
            self.given.retain(|_, given| is_kept(given));
            self.alike.retain(|_, alike| is_kept(alike));
        }
    }

    /// Ranks a record that has no key. `original` is set if transforms may have made it like others.
    pub(crate) fn rank_keyless(&mut self, content: Identity, original: Option<Original>, before: u32) -> Identity {
        let Some(original) = original else {
            let on_page = self.on_this_page.entry(content.value()).and_modify(|count| *count += 1).or_default();
            return content.with_rank(on_page.saturating_add(before));
        };
        let occurrence = self.on_this_page.entry(original.fingerprint.into()).and_modify(|count| *count += 1);
        let occurrence = occurrence.or_default().saturating_add(before);
        let hash = content.value() as u64;
        if self.edge_time.replace(original.time).is_some_and(|time| time != original.time) {
            self.edge.clear();
        }
        self.edge.retain(|other| *other != hash);
        self.edge.push(hash);
        self.edge.drain(..self.edge.len().saturating_sub(MOST_CARRIED));
        content.with_rank(self.rank(hash, original, occurrence))
    }

    /// Stands for the first, or the nth, record of this page with this key. It is never the key's own identity.
    pub(crate) fn nth_on_page(&mut self, key: Identity) -> Identity {
        key.with_content(0, true).ranked_among(&mut self.on_this_page)
    }

    /// The rank of a record that has a key. One that comes again unchanged is a repeat, and keeps its rank.
    pub(crate) fn rank_keyed(&mut self, content: Identity, original: Option<Original>) -> u32 {
        original.map_or(0, |original| self.rank(content.value() as u64, original, 0))
    }

    fn rank(&mut self, hash: u64, Original { fingerprint, time }: Original, occurrence: u32) -> u32 {
        let next = || {
            let (count, at) = self.alike.entry(hash).or_insert((0, time));
            (*count, *at) = (count.saturating_add(1), time);
            (*count - 1, time)
        };
        self.given.entry((fingerprint ^ hash, occurrence)).or_insert_with(next).0
    }
}
