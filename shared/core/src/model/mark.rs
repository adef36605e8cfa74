//! Positions that can be compared.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::time::{TimeExt, parse_time};

/// The part of a cursor that can be compared. Only marks of one type have a meaningful order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Mark {
    Time(Timestamp),
    /// Wide enough for both signed and unsigned 64-bit marks.
    Integer(i128),
    Opaque,
}

impl Mark {
    /// The position of a record that has no mark: above every other, so that any range up to the end has it.
    pub const NO_POSITION: i64 = i64::MAX - 1;

    /// The number by which a delivered record is found again: a time in milliseconds, or an integer. That is halved,
    /// so that signed and unsigned marks both keep their order.
    pub fn position(self) -> i64 {
        match self {
            Self::Time(time) => time.as_millisecond(),
            Self::Integer(number) => (number / 2).clamp(i64::MIN.into(), Self::NO_POSITION.into()) as i64,
            Self::Opaque => Self::NO_POSITION,
        }
    }

    /// The mark of this type at a position.
    pub(crate) fn at_position(self, position: i64) -> Option<Self> {
        match self {
            Self::Time(_) => Timestamp::from_millisecond(position).ok().map(Self::Time),
            Self::Integer(_) => Some(Self::Integer(i128::from(position) * 2)),
            Self::Opaque => None,
        }
    }

    pub fn time(self) -> Option<Timestamp> {
        if let Self::Time(time) = self { Some(time) } else { None }
    }

    /// Changes a time, and leaves any other mark as it is.
    pub(crate) fn map_time(self, change: impl FnOnce(Timestamp) -> Timestamp) -> Self {
        self.time().map_or(self, |time| Self::Time(change(time)))
    }

    /// The first whole second, or integer, above this one.
    pub fn next_whole(self) -> Self {
        match self {
            Self::Integer(number) => Self::Integer(number.saturating_add(1)),
            _ => self.map_time(|time| time.whole_second().plus(Duration::from_secs(1))),
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(time) => time.fmt(formatter),
            Self::Integer(number) => number.fmt(formatter),
            Self::Opaque => formatter.write_str("a token"),
        }
    }
}

impl From<Mark> for String {
    fn from(mark: Mark) -> Self {
        mark.to_string()
    }
}

impl TryFrom<String> for Mark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self::Integer).or_else(|_| parse_time(&text).map(Self::Time))
    }
}

/// The furthest that a mark may lie from its neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxJump {
    Time(Duration),
    Count(u64),
}
