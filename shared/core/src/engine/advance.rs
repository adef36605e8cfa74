//! The guard on every move of a cursor.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use crate::time::TimeExt;

/// How far past the source's now a time may lie.
const SKEW: Duration = Duration::from_mins(5);

/// The part of a cursor that can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it lies before the cursor")]
    Backwards,
    #[error("it lies over five minutes past the source's clock")]
    Future,
    #[error("it is of another type than the cursor")]
    OtherType,
}

/// Whether a cursor may go from one mark to another, `now` being the source's.
pub(super) fn advance(from: Mark, to: Mark, now: Timestamp) -> Result<(), Refusal> {
    match (from, to) {
        (Mark::Time(from), Mark::Time(to)) if to < from => Err(Refusal::Backwards),
        (Mark::Time(_), Mark::Time(to)) if to > now.plus(SKEW) => Err(Refusal::Future),
        (Mark::Integer(from), Mark::Integer(to)) if to < from => Err(Refusal::Backwards),
        (Mark::Time(_), Mark::Time(_)) | (Mark::Integer(_), Mark::Integer(_)) | (Mark::Opaque, Mark::Opaque) => Ok(()),
        (Mark::Time(_) | Mark::Integer(_) | Mark::Opaque, _) => Err(Refusal::OtherType),
    }
}
