//! The ranks of JSON records that are alike, across the pages of one list.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::edge::Edge;
use super::{CarriedRanks, Identity};
use crate::ledger::{Recalled, Segment};

/// Beyond this many, only the records of about the latest time are remembered.
const MOST_REMEMBERED: usize = 100_000;
const ABOUT: Duration = Duration::from_secs(2);

/// A record before its transforms. It is never stored, since a guess could be tested against it.
#[derive(Clone, Copy)]
pub(crate) struct Original {
    pub fingerprint: u64,
    pub time: Timestamp,
}

#[derive(Default)]
pub(crate) struct Twins {
    /// A page may be in any order, so none is pruned in the middle.
    has_pages: bool,
    /// How often each record, as the source gave it, has come on this page.
    on_this_page: HashMap<u128, u32>,
    /// The rank that each such occurrence was given. A later page that repeats it gets the same.
    given: HashMap<(u64, u32), (u32, Timestamp)>,
    /// How many of those outlived the last pruning.
    kept: usize,
    /// How many ranks each redacted record has given out.
    alike: HashMap<u64, (u32, Timestamp)>,
    edge: Edge,
    /// Whether records with one key have come out alike.
    has_namesakes: bool,
}

impl Twins {
    /// `log` is the one that `carried` names.
    pub(crate) fn resumed(carried: &CarriedRanks, log: Recalled) -> Self {
        let edge = Edge::resumed(carried, log);
        let alike = carried.counts().iter().map(|(kind, count)| (*kind, (*count, edge.time.unwrap_or_default())));
        Self { alike: alike.collect(), edge, has_namesakes: !carried.is_empty(), ..Self::default() }
    }

    /// Also gives what the ledger must have before a cursor holds this.
    pub(crate) fn carried(&mut self) -> (CarriedRanks, Option<Segment>) {
        self.edge.carried(|kind| self.alike.get(&kind).map_or(0, |(count, _)| *count))
    }

    pub(crate) fn turn_page(&mut self) {
        self.has_pages = true;
        self.on_this_page.clear();
        self.prune();
    }

    /// Ranks a record that has no key, and `before` identical ones on earlier pages. `original` is set if transforms
    /// may have made it like others.
    pub(crate) fn rank_keyless(&mut self, content: Identity, original: Option<Original>, before: u32) -> Identity {
        let as_given = original.map_or(content.value(), |original| original.fingerprint.into());
        let on_page = self.on_this_page.entry(as_given).and_modify(|count| *count = count.saturating_add(1));
        let occurrence = on_page.or_default().saturating_add(before);
        let Some(original) = original else { return content.with_rank(occurrence) };
        let kind = content.value() as u64;
        self.edge.add(kind, original.time);
        content.with_rank(self.rank(kind, original, occurrence))
    }

    /// Ranks a record whose key must not be hashed. One that comes again is a repeat, and keeps its rank.
    pub(crate) fn rank_nameless(&mut self, content: Identity, original: Original) -> Identity {
        let kind = content.value() as u64;
        self.edge.add(kind, original.time);
        if !self.has_pages {
            self.prune();
        }
        content.with_rank(self.rank(kind, original, 0))
    }

    /// Stands for the first, or the nth, record of this page with this key. It is never the key's own identity.
    pub(crate) fn nth_on_page(&mut self, key: Identity) -> Identity {
        key.with_content(0, true).ranked_among(&mut self.on_this_page)
    }

    /// The rank of a record that has a key. One that comes again unchanged is a repeat, and keeps its rank.
    pub(crate) fn rank_keyed(&mut self, content: Identity, original: Option<Original>) -> u32 {
        original.map_or(0, |original| self.rank(content.value() as u64, original, 0))
    }

    /// Has a later run go on counting a record that has a key. It would then take a repeat for a new record, so this
    /// waits until the list has shown that its keys are shared.
    pub(crate) fn carry_keyed(&mut self, content: Identity, rank: u32, original: Original) {
        self.has_namesakes |= rank > 0;
        if self.has_namesakes {
            self.edge.add(content.value() as u64, original.time);
        }
    }

    fn rank(&mut self, kind: u64, Original { fingerprint, time }: Original, occurrence: u32) -> u32 {
        let next = || {
            let (count, at) = self.alike.entry(kind).or_insert_with(|| (self.edge.recalled_count(kind), time));
            (*count, *at) = (count.saturating_add(1), time);
            (*count - 1, time)
        };
        self.given.entry((fingerprint ^ kind, occurrence)).or_insert_with(next).0
    }

    fn prune(&mut self) {
        if self.given.len() > MOST_REMEMBERED.max(self.kept * 2) {
            let times = [self.given.values().map(|(_, time)| *time).max(), self.edge.time];
            let is_kept = |(_, time): &(u32, Timestamp)| {
                times.iter().flatten().any(|latest| latest.duration_since(*time).unsigned_abs() <= ABOUT)
            };
            self.given.retain(|_, given| is_kept(given));
            self.alike.retain(|_, alike| is_kept(alike));
            self.kept = self.given.len();
        }
    }
}
