//! Whether a Daily file spells its rows as the Hourly ones did. Until that is known, none of it is sent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::log_file::DAY;

/// A file is unlike its siblings if it matches fewer than one in this many of their rows.
const ONE_IN: u64 = 10;
/// Fewer rows than this may all be missing from a sound Daily file, as when they came late.
const FEW: usize = 8;

/// What the cursor keeps of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Alike,
    /// With a digest of the siblings and the transforms that it holds for.
    Unlike(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Alike,
    AlikeWithRowsHeldBack,
    Unlike,
}

/// The seconds of the siblings' first few rows that lie within their day.
#[derive(Default)]
pub(crate) struct Times(Vec<i64>);

impl Times {
    pub(crate) fn add(&mut self, day: Timestamp, millisecond: i64) {
        let second = millisecond.div_euclid(1000);
        if self.0.len() < FEW && (0..DAY.as_secs() as i64).contains(&(second - day.as_second())) {
            self.0.push(second);
        }
    }

    pub(crate) fn join(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

pub(crate) struct Trial {
    /// How many rows the siblings have; 0 if the file cannot be found unlike them.
    theirs: u64,
    times: Times,
    pass: Counts,
}

#[derive(Default)]
struct Counts {
    rows: u64,
    matched: u64,
    shares_a_second: bool,
    has_held_back: bool,
}

impl Trial {
    pub(crate) fn new(theirs: u64, times: Times) -> Self {
        Self { theirs: if times.0.is_empty() { 0 } else { theirs }, times, pass: Counts::default() }
    }

    pub(crate) fn rewind(&mut self) {
        self.pass = Counts::default();
    }

    pub(crate) fn count(&mut self, time: Option<Timestamp>, is_matched: bool, is_held_back: bool) {
        let pass = &mut self.pass;
        pass.rows += 1;
        pass.matched += u64::from(is_matched);
        pass.has_held_back |= is_held_back;
        pass.shares_a_second |=
            self.theirs < FEW as u64 && time.is_some_and(|time| self.times.0.contains(&time.as_second()));
    }

    /// Whether no further row can make the file unlike.
    pub(crate) fn is_won(&self) -> bool {
        self.pass.matched * ONE_IN >= self.theirs
    }

    /// Once it is won, or the file has ended.
    pub(crate) fn finding(&self) -> Finding {
        let Counts { rows, matched, shares_a_second, has_held_back } = self.pass;
        let should_match = self.theirs >= FEW as u64 || shares_a_second;
        match has_held_back {
            false => Finding::Alike,
            true if should_match && matched * ONE_IN < self.theirs.min(rows) => Finding::Unlike,
            true => Finding::AlikeWithRowsHeldBack,
        }
    }
}
