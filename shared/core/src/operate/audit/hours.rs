//! A span, cut at each UTC hour.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::time::TimeExt;

pub(in crate::operate) const HOUR: Duration = Duration::from_hours(1);
pub(in crate::operate) const DAY: Duration = Duration::from_hours(24);
/// Its hours are numbered in 16 bits.
pub(super) const LONGEST_LOOK: Duration = Duration::from_hours(366 * 24);

/// The start of the hour, or the day, that `time` lies in.
pub(in crate::operate) fn floor(time: Timestamp, unit: Duration) -> Timestamp {
    let second = time.as_second();
    Timestamp::from_second(second - second.rem_euclid(unit.as_secs() as i64)).unwrap_or(time)
}

pub(super) fn next_hour(time: Timestamp) -> Timestamp {
    floor(time.plus(HOUR - Duration::from_nanos(1)), HOUR)
}

#[derive(Clone)]
pub(super) struct Hours(pub Range<Timestamp>);

impl Hours {
    pub(super) fn count(&self) -> usize {
        usize::from(self.number_of(self.0.end)) + 1
    }

    /// That of the nearest, for a time outside.
    pub(super) fn number_of(&self, time: Timestamp) -> u16 {
        let hour = |second: i64| second.div_euclid(3600);
        let second = time.as_second().min(self.0.end.as_second() - 1);
        (hour(second) - hour(self.0.start.as_second())).clamp(0, u16::MAX.into()) as u16
    }

    pub(super) fn span_of(&self, number: u16) -> Range<Timestamp> {
        let start = floor(self.0.start, HOUR).plus(HOUR * number.into());
        start.max(self.0.start)..start.plus(HOUR).min(self.0.end)
    }

    /// The time in that hour which is nearest to `time`.
    pub(super) fn place(&self, number: u16, time: Timestamp) -> Timestamp {
        let span = self.span_of(number);
        time.min(span.end.minus(Duration::from_millis(1))).max(span.start)
    }
}
