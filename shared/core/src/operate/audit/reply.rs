//! What an audit answers.

use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mend::Mended;
use super::picker::MOST_EXAMPLES;
use crate::model::audit::{Cell, Counts, Found, Verdict};
use crate::operate::{Happening, Verification};

const MOST_ERRORS: usize = 3;

/// The function's reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Audit {
    /// Whether every feed is.
    pub complete: bool,
    /// In the order of the config. The scheduled audit may have several spans of one feed.
    pub feeds: Vec<FeedAudit>,
}

impl Audit {
    pub(super) fn of(feeds: Vec<FeedAudit>) -> Self {
        Self { complete: feeds.iter().all(|feed| feed.verdict == Verdict::Complete), feeds }
    }
}

/// One span of one feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FeedAudit {
    pub key: String,
    pub from: Timestamp,
    pub to: Timestamp,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub counts: Counts,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late: Option<Late>,
    /// In order of time, with none left out.
    #[serde(skip)]
    pub cells: Vec<Cell>,
    #[serde(skip)]
    pub details: Details,
}

/// Missing records that no poll is known to have delivered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Late {
    pub records: u64,
    /// False if Loki may as well have lost them.
    pub certain: bool,
    /// They surfaced at some time between a poll and the audit.
    pub at_most_seconds: u64,
    /// One that would have caught them.
    pub sweep_after: String,
}

/// What is only for the person who asked, since it may quote a record.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub errors: Vec<String>,
    /// The times of the first and the last record that is missing.
    pub missing_between: Option<[Timestamp; 2]>,
    /// Some of those, each with the start of its line.
    pub examples: Vec<(Timestamp, String)>,
}

/// What the looks at one span have found so far.
#[derive(Default)]
pub(super) struct Findings {
    pub cells: Vec<Cell>,
    pub late: Option<Late>,
    pub details: Details,
}

impl Findings {
    pub(super) fn of(cell: Cell) -> Self {
        Self { cells: vec![cell], ..Self::default() }
    }

    /// For a later look.
    pub(super) fn add(&mut self, cells: Vec<Cell>, Mended { late, details }: Mended) {
        self.cells.extend(cells);
        self.late = self.late.take().into_iter().chain(late).reduce(|first, later| Late {
            records: first.records + later.records,
            certain: first.certain && later.certain,
            ..first
        });
        let own = &mut self.details;
        let both = own.missing_between.into_iter().chain(details.missing_between);
        own.missing_between = both.reduce(|own, more| [own[0].min(more[0]), own[1].max(more[1])]);
        own.examples.extend(details.examples);
        own.examples.truncate(MOST_EXAMPLES);
        for error in details.errors {
            own.errors
                .extend(Some(error).filter(|error| !own.errors.contains(error) && own.errors.len() < MOST_ERRORS));
        }
    }
}

impl FeedAudit {
    pub(super) fn new(key: &str, span: Range<Timestamp>, Findings { cells, late, details }: Findings) -> Self {
        let mut all = Found::default();
        cells.iter().for_each(|cell| all.add(&cell.found));
        // Two cells that each lack a place do not make a whole.
        let is_unchecked = cells.iter().any(|cell| cell.found.verdict() == Verdict::Unchecked);
        let verdict = all.verdict().max(if is_unchecked { Verdict::Unchecked } else { Verdict::Complete });
        let reasons = [all.reasons(), details.errors.clone()].concat();
        let reason = Some(reasons.join(". ")).filter(|reason| !reason.is_empty());
        let (key, from, to) = (key.to_owned(), span.start, span.end);
        Self { key, from, to, verdict, counts: all.counts, reason, late, cells, details }
    }
}

/// All that a report shows.
pub struct Evidence {
    pub made: Timestamp,
    pub span: Range<Timestamp>,
    pub has_loki: bool,
    /// With what earlier audits have stored. Their `reason` and `details` are not for the report.
    pub audit: Audit,
    /// For each feed of `audit`: the hours that were repaired at any time, with how many records.
    pub repairs: Vec<Vec<(Timestamp, u64)>>,
    /// The feeds of the config that were not asked for.
    pub others: Vec<String>,
    /// How many hours of one feed or another rest on an earlier audit's result.
    pub hours_recalled: u64,
    /// `None` without an archive. An error says why it could not be verified.
    pub archive: Option<Result<Verification, String>>,
    /// Oldest first, and without any text that may quote a record.
    pub happenings: Vec<Happening>,
}
