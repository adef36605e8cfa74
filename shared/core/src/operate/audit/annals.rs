//! What looks have found of one feed, hour by hour, and which of them speaks for each hour.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::hours::{HOUR, floor, next_hour};
use crate::model::audit::{Cell, Found, Note, Verdict};
use crate::model::time::TimeExt;

pub(super) struct Annals {
    span: Range<Timestamp>,
    /// How long a missing record is remembered.
    memory: Duration,
    /// The oldest first.
    by_hour: BTreeMap<Timestamp, Vec<Seen>>,
}

/// One look at one hour.
struct Seen {
    at: Timestamp,
    found: Found,
    /// Whether it took in all of the hour that lies in the span.
    is_whole: bool,
    is_stored: bool,
}

pub(super) struct Settled {
    pub cells: Vec<Cell>,
    /// The hours that were repaired at any time, with how many records.
    pub repairs: Vec<(Timestamp, u64)>,
    /// Those for which a stored look speaks.
    pub recalled: Vec<Timestamp>,
}

fn hours_of(span: &Range<Timestamp>) -> impl Iterator<Item = Timestamp> + use<> {
    let end = span.end;
    std::iter::successors(Some(floor(span.start, HOUR)), |hour| Some(hour.plus(HOUR)))
        .take_while(move |hour| *hour < end)
}

impl Annals {
    pub(super) fn of(span: &Range<Timestamp>, memory: Duration) -> Self {
        Self { span: span.clone(), memory, by_hour: BTreeMap::new() }
    }

    fn part_of(&self, hour: Timestamp) -> Range<Timestamp> {
        hour.max(self.span.start)..hour.plus(HOUR).min(self.span.end)
    }

    pub(super) fn add(&mut self, at: Timestamp, cells: &[Cell], is_stored: bool) {
        let span = self.span.clone();
        for cell in cells.iter().filter(|cell| cell.from < span.end && span.start < cell.to) {
            for hour in hours_of(&(cell.from.max(span.start)..cell.to.min(span.end))) {
                let part = self.part_of(hour);
                let is_whole = cell.from <= part.start && part.end <= cell.to;
                let (seen, looks) = (
                    Seen { at, found: cell.found.clone(), is_whole, is_stored },
                    self.by_hour.entry(hour).or_default(),
                );
                looks.insert(looks.partition_point(|earlier| earlier.at <= at), seen);
            }
        }
    }

    /// Narrows the span to the hours that any look has seen. False if there are none.
    pub(super) fn narrow(&mut self) -> bool {
        let ends = self.by_hour.keys().next().zip(self.by_hour.keys().next_back());
        let span = ends.map(|(first, last)| self.part_of(*first).start..self.part_of(*last).end);
        span.map(|span| self.span = span).is_some()
    }

    pub(super) fn span(&self) -> Range<Timestamp> {
        self.span.clone()
    }

    fn best(&self, hour: Timestamp) -> Option<&Seen> {
        self.by_hour.get(&hour)?.iter().reduce(|old, new| if new.outweighs(old, self.memory) { new } else { old })
    }

    /// What Loki still keeps, and any older hour that has no verdict.
    pub(super) fn to_read(&self, kept_from: Timestamp) -> Vec<Range<Timestamp>> {
        let is_settled = |hour: &Timestamp| {
            let has_verdict = |Seen { found, .. }: &Seen| found.verdict() != Verdict::Pending && !found.has_failed();
            hour.plus(HOUR) <= next_hour(kept_from) && self.best(*hour).is_some_and(has_verdict)
        };
        self.spans_of(|hour| !is_settled(hour), Duration::MAX)
    }

    /// The hours that no look has got through, in spans of at most so many.
    pub(super) fn unseen(&self, most_hours: Option<u32>) -> Vec<Range<Timestamp>> {
        let is_seen = |hour: &Timestamp| self.by_hour.get(hour).into_iter().flatten().any(|it| !it.found.has_failed());
        self.spans_of(|hour| !is_seen(hour), most_hours.map_or(Duration::MAX, |hours| HOUR * hours))
    }

    fn spans_of(&self, is_wanted: impl Fn(&Timestamp) -> bool, longest: Duration) -> Vec<Range<Timestamp>> {
        let mut spans = Vec::<Range<Timestamp>>::new();
        for next in hours_of(&self.span).filter(is_wanted).map(|hour| self.part_of(hour)) {
            match spans
                .last_mut()
                .filter(|last| last.end == next.start && next.end.elapsed_since(last.start) <= longest)
            {
                Some(last) => last.end = next.end,
                None => spans.push(next),
            }
        }
        spans
    }

    pub(super) fn settle(&self) -> Settled {
        let cell = |hour: Timestamp| {
            let unaudited = Cell::noting(self.part_of(hour), Note::NotAudited);
            Cell { found: self.best(hour).map_or(&unaudited.found, |seen| &seen.found).clone(), ..unaudited }
        };
        let mut cells = Vec::from_iter(hours_of(&self.span).map(cell));
        Cell::join_empty(&mut cells);
        let repaired = |looks: &[Seen]| looks.iter().map(|seen| seen.found.counts.repaired).sum();
        let repairs = self.by_hour.iter().map(|(hour, looks)| (self.part_of(*hour).start, repaired(looks)));
        let recalled = self.by_hour.keys().copied().filter(|hour| self.best(*hour).is_some_and(|it| it.is_stored));
        Settled { cells, repairs: repairs.filter(|(_, records)| *records > 0).collect(), recalled: recalled.collect() }
    }
}

impl Seen {
    /// A later look that sees less, as after the source has forgotten, does not outweigh an earlier one.
    fn outweighs(&self, earlier: &Self, memory: Duration) -> bool {
        let (old, new) = (&earlier.found, &self.found);
        let (had, has) = (old.counts.records(), new.counts.records());
        let is_remembered = self.at.elapsed_since(earlier.at) < memory;
        let is_fewer = |old: Option<u64>, new: Option<u64>| new.is_some() && new < old;
        let finds_fewer = is_fewer(old.counts.in_loki, new.counts.in_loki) && !new.has_any(&[Note::BeyondLoki])
            || is_fewer(old.counts.in_archive, new.counts.in_archive) && !new.has_any(&[Note::BeyondArchive]);
        match (old.verdict(), new.verdict()) {
            (Verdict::Missing, _) if earlier.is_whole && !self.is_whole => false,
            (_, Verdict::Missing | Verdict::Repaired) => true,
            (Verdict::Missing | Verdict::Repaired, Verdict::Complete) => has >= had || is_remembered,
            (Verdict::Missing | Verdict::Repaired, Verdict::Unchecked) => {
                is_remembered && new.would_miss_again(old.counts.in_loki.is_some())
            }
            (Verdict::Missing | Verdict::Repaired, Verdict::Pending) => false,
            // A file may have come since, which cannot be read.
            (Verdict::Complete, _) if had == 0 && new.has_any(&[Note::SourceFailed, Note::TooLarge]) => is_remembered,
            (Verdict::Complete, Verdict::Unchecked | Verdict::Pending) => {
                has > had || has == had && finds_fewer || new.has_any(&[Note::ArchiveDamaged])
            }
            _ => has >= had,
        }
    }
}
