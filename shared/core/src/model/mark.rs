//! Positions that can be compared.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::time::parse_time;

/// The part of a cursor that can be compared. Only marks of one type have a meaningful order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Mark {
    Time(Timestamp),
    /// Wide enough for both signed and unsigned 64-bit marks.
    Integer(i128),
    Opaque,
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

