//! The ranks of JSON records that are alike, across the pages of one list.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::CarriedRanks;
use super::edge::Edge;
use crate::model::{AsHashed, Identity, Ranks};
use crate::storage::ledger::{Recalled, Segment};

/// Beyond this many, only the records of about the latest time are remembered.
const MOST_REMEMBERED: usize = 100_000;
const ABOUT: Duration = Duration::from_secs(2);

/// A record before its transforms. It is never stored, since a guess could be tested against it.
#[derive(Clone, Copy)]
pub(crate) struct Original {
    pub fingerprint: u64,
    pub time: Timestamp,
    pub one_way: Option<OneWay>,
}

/// For a record of a feed that never reads it again, and gives records in the order in which they were stored.
#[derive(Clone, Copy)]
pub(crate) struct OneWay {
    /// Whether nothing is left in it that tells it from a twin.
    pub is_nameless: bool,
    pub is_in_the_future: bool,
}

#[derive(Default)]
pub(crate) struct Twins {
    /// A page may be in any order, so none is pruned in the middle.
    has_pages: bool,
    /// How often each record, as the source gave it, has come on this page.
    on_this_page: Counts,
    /// The identity that each such occurrence was given. A later page that repeats it gets the same.
    given: HashMap<(u64, u32), (Identity, Timestamp)>,
    /// How many of those outlived the last pruning.
    kept: usize,
    /// How many ranks each redacted record has given out.
    alike: HashMap<u64, (u32, Timestamp)>,
    edge: Edge,
    /// Whether records with one key have come out alike.
    has_namesakes: bool,
}

/// Counts in a plain map while a page is of a usual size, and then in a quarter of the memory.
#[derive(Default)]
struct Counts {
    first: HashMap<u128, u32, AsHashed>,
    others: Option<Ranks>,
    latest: Option<u128>,
}

impl Counts {
    const MOST_PLAIN: usize = 50_000;

    /// Counts one in, and gives how many came before it.
    fn next(&mut self, hash: u128) -> u32 {
        self.latest = Some(hash);
        if self.first.len() >= Self::MOST_PLAIN && !self.first.contains_key(&hash) {
            return self.others.get_or_insert_default().next((hash >> 64) as u8, hash);
        }
        let count = self.first.entry(hash).or_default();
        std::mem::replace(count, count.saturating_add(1))
    }

    fn take_back(&mut self) {
        let Some(hash) = self.latest.take() else { return };
        match (self.first.get_mut(&hash), &mut self.others) {
            (Some(count), _) => *count = count.saturating_sub(1),
            (None, others) => others.iter_mut().for_each(|others| others.take_back((hash >> 64) as u8, hash)),
        }
    }

    fn clear(&mut self) {
        self.first.clear();
        (self.others, self.latest) = (None, None);
    }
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
        let occurrence = self.on_this_page.next(as_given).saturating_add(before);
        let Some(original) = original else { return content.with_rank(occurrence) };
        self.rank_and_carry(content, original, occurrence)
    }

    /// Ranks a record whose key must not be hashed. One that comes again is a repeat, and keeps its rank.
    pub(crate) fn rank_nameless(&mut self, content: Identity, original: Original) -> Identity {
        if !self.has_pages {
            self.prune();
        }
        self.rank_and_carry(content, original, 0)
    }

    /// Stands for the first, or the nth, record of this page with this key. It is never the key's own identity.
    pub(crate) fn nth_on_page(&mut self, key: Identity, is_counted: bool) -> Identity {
        let first = key.with_content(0, true);
        self.on_this_page.latest = None;
        first.with_rank(if is_counted { self.on_this_page.next(first.value()) } else { 0 })
    }

    /// Undoes the last [`Twins::nth_on_page`], for a record that will be handed over again.
    pub(crate) fn take_back(&mut self) {
        self.on_this_page.take_back();
    }

    /// The rank of a record that has a key. One that comes again unchanged is a repeat, and keeps its rank.
    pub(crate) fn rank_keyed(&mut self, content: Identity, original: Option<Original>) -> u32 {
        original.map_or(0, |original| self.rank(content, content, original, 0).rank())
    }

    /// Has a later run go on counting a record that has a key. It would then take a repeat for a new record, so this
    /// waits until the list has shown that its keys are shared.
    pub(crate) fn carry_keyed(&mut self, content: Identity, rank: u32, original: Original) {
        self.has_namesakes |= rank > 0;
        if self.has_namesakes {
            self.edge.add(content.value() as u64, original.time);
        }
    }

    /// The latest time so far, if a record at `time` is out of line with it.
    pub(crate) fn straggles_behind(&self, time: Timestamp, one_way: Option<OneWay>) -> Option<Timestamp> {
        let is_in_the_future = one_way?.is_in_the_future;
        self.edge.time.filter(|latest| time < *latest || is_in_the_future && time != *latest)
    }

    fn rank_and_carry(&mut self, content: Identity, mut original: Original, occurrence: u32) -> Identity {
        let mut kind = content;
        // Only the counts of the latest time are carried, and a straggler may have a twin that is long forgotten.
        // So it is counted apart, among the records that came while that time was the latest.
        if let Some(OneWay { is_nameless, .. }) = original.one_way
            && let Some(latest) = self.straggles_behind(original.time, original.one_way)
        {
            if is_nameless {
                kind = content.with_content(latest.as_nanosecond() as u64, false);
            }
            original.time = latest;
        }
        let identity = self.rank(content, kind, original, occurrence);
        self.edge.add(kind.value() as u64, original.time);
        identity
    }

    /// Counts the record among its `kind`, unless this occurrence of it has come before.
    fn rank(&mut self, content: Identity, kind: Identity, original: Original, occurrence: u32) -> Identity {
        let (Original { fingerprint, time, .. }, hash) = (original, kind.value() as u64);
        let next = || {
            let (count, at) = self.alike.entry(hash).or_insert_with(|| (self.edge.recalled_count(hash), time));
            (*count, *at) = (count.saturating_add(1), time);
            (kind.with_rank(*count - 1), time)
        };
        self.given.entry((fingerprint ^ content.value() as u64, occurrence)).or_insert_with(next).0
    }

    fn prune(&mut self) {
        if self.given.len() > MOST_REMEMBERED.max(self.kept * 2) {
            let times = [self.given.values().map(|(_, time)| *time).max(), self.edge.time];
            let is_kept = |time: &Timestamp| {
                times.iter().flatten().any(|latest| latest.duration_since(*time).unsigned_abs() <= ABOUT)
            };
            self.given.retain(|_, (_, time)| is_kept(time));
            self.alike.retain(|_, (_, time)| is_kept(time));
            self.kept = self.given.len();
        }
    }
}
