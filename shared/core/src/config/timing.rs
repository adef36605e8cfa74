//! The settings of a source with a time cursor.

use std::time::Duration;

use jiff::Timestamp;

use super::error::{Problem, refuse};
use super::values::Length;
use crate::ledger;
use crate::time::TimeExt;

const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    pub lookback: Duration,
    pub settle_window: Duration,
    /// Zero is off.
    pub sweep_after: Duration,
}

impl Timing {
    pub(super) const USUAL: Self = Self { lookback: HOUR, settle_window: Duration::ZERO, sweep_after: HOUR };

    pub(super) fn settling(minutes: u64) -> Self {
        Self { settle_window: Duration::from_mins(minutes), ..Self::USUAL }
    }

    /// With whichever of `lookback`, `settle_window` and `sweep_after` are set.
    pub(super) fn with(self, [lookback, settle_window, sweep_after]: [Option<Length>; 3]) -> Self {
        Self {
            lookback: Length::or(lookback, self.lookback),
            settle_window: Length::or(settle_window, self.settle_window),
            sweep_after: Length::or(sweep_after, self.sweep_after),
        }
    }

    pub(super) fn validate(self) -> Result<(), Problem> {
        refuse(self.sweep_after > ledger::LIFE / 2, "sweep_after", "the ledger is kept for 14d; use 7d or less")
    }

    /// Where a feed starts that first ran at `first_run`.
    pub fn start(self, first_run: Timestamp) -> Timestamp {
        first_run.minus(self.lookback).max(Timestamp::UNIX_EPOCH)
    }

    /// How far a feed with no settle window advances when it has no rows to go by.
    pub fn quiet_mark(self, now: Timestamp) -> Timestamp {
        now.minus(self.sweep_after.max(HOUR)).whole_second()
    }
}
