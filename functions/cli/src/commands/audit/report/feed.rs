//! A feed as the page sees it: any of its time that no cell covers is unchecked.

use std::ops::Range;

use jiff::Timestamp;
use tidemark_core::model::audit::{Cell, Counts, Found, Note, Verdict};
use tidemark_core::operate::{Evidence, FeedAudit};

pub(super) struct Feed<'a> {
    pub(super) key: &'a str,
    pub(super) span: Range<Timestamp>,
    pub(super) verdict: Verdict,
    pub(super) counts: Counts,
    /// The start of each hour that was repaired at any time, with how many records.
    pub(super) repairs: Vec<(Timestamp, u64)>,
    /// Whether its span is less than the report's.
    pub(super) is_partial: bool,
    audited: &'a [Cell],
    gaps: Vec<Cell>,
}

impl<'a> Feed<'a> {
    pub(super) fn all(evidence: &'a Evidence) -> Vec<Self> {
        let repairs = evidence.repairs.iter().map(Vec::as_slice).chain(std::iter::repeat(&[][..]));
        evidence
            .audit
            .feeds
            .iter()
            .zip(repairs)
            .map(|(feed, repairs)| Self::new(feed, repairs, &evidence.span))
            .collect()
    }

    fn new(feed: &'a FeedAudit, repairs: &[(Timestamp, u64)], whole: &Range<Timestamp>) -> Self {
        let (mut gaps, mut reached) = (Vec::new(), feed.from);
        for (from, to) in feed.cells.iter().map(|cell| (cell.from, cell.to)).chain([(feed.to, feed.to)]) {
            if reached < from.min(feed.to) {
                let found = Found { notes: [(Note::NotAudited, 0)].into(), ..Found::default() };
                gaps.push(Cell { from: reached, to: from.min(feed.to), found });
            }
            reached = reached.max(to);
        }
        let verdict = feed.cells.iter().chain(&gaps).map(|cell| cell.found.verdict()).fold(feed.verdict, Verdict::max);
        let is_within = |hour: Timestamp| hour < whole.end && whole.start.duration_since(hour).as_hours() < 1;
        let repairs = repairs.iter().copied().filter(|(hour, _)| is_within(*hour)).collect();
        let is_partial = feed.from > whole.start || feed.to < whole.end;
        let (key, span) = (&feed.key, feed.from..feed.to);
        Self { key, span, verdict, counts: feed.counts, repairs, is_partial, audited: &feed.cells, gaps }
    }

    /// Those of the audit in order of time, then those that fill its gaps.
    pub(super) fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.audited.iter().chain(&self.gaps)
    }

    /// How many records were repaired at any time.
    pub(super) fn repaired(&self) -> u64 {
        self.repairs.iter().map(|(_, records)| *records).fold(0, u64::saturating_add)
    }
}
