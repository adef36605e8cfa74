//! Whether a file spells its rows as its siblings did. Until that is known, none of it is sent.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::log_file::DAY;

/// A file is unlike its siblings if it matches fewer than one in this many of their rows.
const ONE_IN: u64 = 10;
/// Fewer rows than this may all be missing from a sound Daily file, as when they came late.
const FEW: u64 = 8;
/// An Hourly file is judged by this many of its rows.
const SAMPLE: u64 = 1000;
/// New rows of an Hourly file may share fewer times than this with the Daily file's by chance.
const FEWEST_SHARED_TIMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Alike,
    AlikeWithRowsHeldBack,
    Unlike,
}

/// When the siblings' rows happened, in milliseconds from the start of their day.
#[derive(Default)]
pub(crate) struct Times(Vec<u32>);

impl Times {
    pub(crate) fn add(&mut self, day: Timestamp, millisecond: i64) {
        self.0.extend(within(day, millisecond));
    }

    pub(crate) fn join(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

fn within(day: Timestamp, millisecond: i64) -> Option<u32> {
    u32::try_from(millisecond - day.as_millisecond()).ok().filter(|since| u128::from(*since) < DAY.as_millis())
}

/// What would show a file to be unlike its siblings.
pub(crate) enum Charge {
    /// Nothing. The trial only holds rows back until the whole file has been seen.
    None,
    /// That a Daily file has almost none of their rows, of which there are this many.
    LacksTheirRows(u64),
    /// That an Hourly file's rows have the times of the Daily file's, and yet do not match. They may all be new.
    HasTheirTimes,
}

pub(crate) struct Trial {
    charge: Charge,
    day: Timestamp,
    /// Sorted.
    times: Vec<u32>,
    pass: Counts,
}

#[derive(Default)]
struct Counts {
    rows: u64,
    matched: u64,
    shares_a_second: bool,
    /// Of the rows that did not match.
    shared_times: BTreeSet<u32>,
    at_shared_times: u64,
    has_held_back: bool,
}

impl Trial {
    pub(crate) fn new(charge: Charge, day: Timestamp, Times(mut times): Times) -> Self {
        let charge = if times.is_empty() { Charge::None } else { charge };
        if !matches!(charge, Charge::HasTheirTimes) {
            times.truncate(FEW as usize);
        }
        distinct(&mut times);
        Self { charge, day, times, pass: Counts::default() }
    }

    pub(crate) fn rewind(&mut self) {
        self.pass = Counts::default();
    }

    pub(crate) fn count(&mut self, time: Option<Timestamp>, is_matched: bool, is_held_back: bool) {
        let pass = &mut self.pass;
        pass.rows += 1;
        pass.matched += u64::from(is_matched);
        pass.has_held_back |= is_held_back;
        let Some(time) = time.and_then(|time| within(self.day, time.as_millisecond())) else { return };
        match self.charge {
            Charge::LacksTheirRows(..FEW) => {
                pass.shares_a_second |= self.times.iter().any(|it| it / 1000 == time / 1000)
            }
            Charge::HasTheirTimes if !is_matched && self.times.binary_search(&time).is_ok() => {
                pass.at_shared_times += 1;
                if pass.shared_times.len() < FEWEST_SHARED_TIMES {
                    pass.shared_times.insert(time);
                }
            }
            _ => {}
        }
    }

    /// Whether the rest of the file need not be seen.
    pub(crate) fn is_won(&self) -> bool {
        match self.charge {
            Charge::None => true,
            Charge::LacksTheirRows(theirs) => self.pass.matched * ONE_IN >= theirs,
            Charge::HasTheirTimes => self.pass.rows >= SAMPLE && !self.is_unlike(),
        }
    }

    /// Once it is won, or the file has ended.
    pub(crate) fn finding(&self) -> Finding {
        match self.pass.has_held_back {
            false => Finding::Alike,
            true if self.is_unlike() => Finding::Unlike,
            true => Finding::AlikeWithRowsHeldBack,
        }
    }

    fn is_unlike(&self) -> bool {
        let Counts { rows, matched, shares_a_second, at_shared_times, .. } = self.pass;
        match self.charge {
            Charge::None => false,
            Charge::LacksTheirRows(theirs) => (theirs >= FEW || shares_a_second) && matched * ONE_IN < theirs.min(rows),
            Charge::HasTheirTimes => {
                self.pass.shared_times.len() >= FEWEST_SHARED_TIMES
                    && at_shared_times * 2 >= rows
                    && matched * ONE_IN < at_shared_times
            }
        }
    }
}

pub(crate) fn distinct<T: Ord>(values: &mut Vec<T>) {
    values.sort_unstable();
    values.dedup();
    values.shrink_to_fit();
}
