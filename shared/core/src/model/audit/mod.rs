//! What an audit finds.

mod note;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::note::Note;

/// In rising order of gravity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Complete,
    /// Nothing is known to be missing, but not all was compared.
    Unchecked,
    /// Too early to tell.
    Pending,
    /// All that was missing has been sent.
    Repaired,
    Missing,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Unchecked => "unchecked",
            Self::Pending => "pending",
            Self::Repaired => "repaired",
            Self::Missing => "missing",
        }
    }
}

/// Of records. `None` is a place that was not looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub at_source: Option<u64>,
    /// On purpose: by `drop_row`, by `sample`, or before the feed's start.
    pub left_out: Option<u64>,
    pub in_archive: Option<u64>,
    pub in_loki: Option<u64>,
    pub in_quarantine: Option<u64>,
    /// Those that some destination lacks.
    pub missing: u64,
    /// How many of those have been sent.
    pub repaired: u64,
}

impl Counts {
    pub fn add(&mut self, more: Self) {
        let sum = |own: Option<u64>, more: Option<u64>| own.into_iter().chain(more).reduce(u64::saturating_add);
        *self = Self {
            at_source: sum(self.at_source, more.at_source),
            left_out: sum(self.left_out, more.left_out),
            in_archive: sum(self.in_archive, more.in_archive),
            in_loki: sum(self.in_loki, more.in_loki),
            in_quarantine: sum(self.in_quarantine, more.in_quarantine),
            missing: self.missing.saturating_add(more.missing),
            repaired: self.repaired.saturating_add(more.repaired),
        };
    }

    /// The most records that one place has.
    pub fn records(&self) -> u64 {
        self.at_source.max(self.in_archive).max(self.in_loki).unwrap_or(0).max(self.missing)
    }
}

/// What was found of some records. The verdict follows from it, so no path can say `complete` by default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    #[serde(flatten)]
    pub counts: Counts,
    /// Each with the number of records that it is about, or 0 if it is about all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<Note, u64>,
}

impl Found {
    pub fn add(&mut self, more: &Self) {
        self.counts.add(more.counts);
        more.notes.iter().for_each(|(note, records)| self.note(*note, *records));
    }

    pub(crate) fn note(&mut self, note: Note, records: u64) {
        let count = self.notes.entry(note).or_default();
        *count = count.saturating_add(records);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.notes.keys().any(|note| note.is_a_failure())
    }

    /// For what is `unchecked`: whether records that a look had missed, `with_loki` or without, would be missed again.
    pub(crate) fn would_miss_again(&self, with_loki: bool) -> bool {
        const BLIND: [Note; 6] = [
            Note::BeyondLoki,
            Note::Reselected,
            Note::CannotBeReadAgain,
            Note::ArchiveAlone,
            Note::TooLarge,
            Note::AmongDelivered,
        ];
        let has_looked = self.counts.in_loki.is_some() || !with_loki && self.counts.in_archive.is_some();
        has_looked && !self.has_failed() && !self.has_any(&BLIND)
    }

    pub(crate) fn has_any(&self, notes: &[Note]) -> bool {
        notes.iter().any(|note| self.notes.contains_key(note))
    }

    pub fn verdict(&self) -> Verdict {
        let Counts { at_source, in_archive, in_loki, missing, repaired, .. } = self.counts;
        let places = [at_source, in_archive, in_loki].into_iter().flatten().count();
        match self.notes.keys().map(|note| note.verdict()).max().unwrap_or_default() {
            _ if missing > repaired => Verdict::Missing,
            _ if self.has_failed() => Verdict::Unchecked,
            _ if missing > 0 && !self.notes.contains_key(&Note::Interrupted) => Verdict::Repaired,
            Verdict::Complete if places < 2 => Verdict::Unchecked,
            verdict => verdict,
        }
    }

    /// The notes as sentences, the gravest first.
    pub fn reasons(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(&self.notes);
        notes.sort_by_key(|(note, _)| std::cmp::Reverse(note.verdict()));
        notes.into_iter().map(|(note, records)| note.about(*records)).collect()
    }
}

/// One UTC hour of one feed, a part of one, or several in a row that have no records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    pub from: Timestamp,
    /// Exclusive.
    pub to: Timestamp,
    #[serde(flatten)]
    pub found: Found,
}

impl Cell {
    /// Makes one of those in a row that have no records, and the same notes.
    pub(crate) fn join_empty(cells: &mut Vec<Self>) {
        cells.dedup_by(|next, cell| {
            let joins = next.found == cell.found && next.found.counts.records() == 0;
            cell.to = if joins { next.to } else { cell.to };
            joins
        });
    }

    pub(crate) fn noting(span: Range<Timestamp>, note: Note) -> Self {
        Self { from: span.start, to: span.end, found: Found { notes: [(note, 0)].into(), ..Found::default() } }
    }
}
