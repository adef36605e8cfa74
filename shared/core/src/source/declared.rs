//! What a feed says of itself. The engine's guards follow from it.

use std::time::Duration;

use crate::config::Timing;
use crate::model::MaxJump;

/// What a feed's position is.
#[derive(Clone, Debug)]
pub enum PositionKind {
    /// A time that its records carry. Any range of it can be read again.
    Time(Timing),
    /// The same, with an integer.
    Integer(Timing),
    /// The time up to which files have been listed. Each listing also goes back over the earlier ones.
    Listing(Timing),
    /// A token, which the source may turn down later. It can only be gone on from.
    Token,
    /// Something that the feed counts by itself, and that is not read again.
    Own,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub position: PositionKind,
    /// After how long the source may have dropped records, if that is known.
    pub retention: Option<Duration>,
    /// Whether it ever reports an unreadable item with a way past.
    pub can_skip: bool,
    /// For a mark that comes from the records: see [`super::Jumps`].
    pub max_jump: Option<MaxJump>,
    /// Whether a later poll may meet a record again outside a reread: see [`super::Repeats`].
    pub gives_again: bool,
    /// Whether a page may repeat records of the pages just before it.
    pub pages_overlap: bool,
    /// Whether its records come in the order in which the source got them, though their times may go back.
    pub is_in_order_of_arrival: bool,
    /// For a token that is refused: how long before the last complete poll a read by time may start in its place.
    pub restart_before: Option<Duration>,
    pub limits: RangeLimits,
}

/// What the source makes of a request for a range.
#[derive(Clone, Copy, Debug, Default)]
pub struct RangeLimits {
    /// It may refuse one from further back.
    pub age: Option<Duration>,
    /// It must not be asked for one, since it may answer with a part and no error.
    pub is_age_strict: bool,
    /// It may refuse a longer one.
    pub length: Option<Duration>,
    /// It cannot stop at the end, and gives all that is newer too.
    pub reads_to_the_present: bool,
    /// It gives all that it has, and each record counts against an allocation.
    pub is_rationed: bool,
}

impl Declared {
    pub fn new(position: PositionKind) -> Self {
        let (retention, can_skip, max_jump, gives_again, pages_overlap, limits) = Default::default();
        let (is_in_order_of_arrival, restart_before) = Default::default();
        Self {
            position,
            retention,
            can_skip,
            max_jump,
            gives_again,
            pages_overlap,
            is_in_order_of_arrival,
            restart_before,
            limits,
        }
    }

    pub(crate) fn is_token(&self) -> bool {
        matches!(self.position, PositionKind::Token)
    }

    /// Whether a read of a range takes in far more, so that few long ones cost less than many short ones.
    pub(crate) fn reads_on(&self) -> bool {
        !matches!(self.position, PositionKind::Time(_) | PositionKind::Listing(_)) || self.limits.reads_to_the_present
    }

    /// For a feed whose ranges can be read again.
    pub(crate) fn reread_timing(&self) -> Option<&Timing> {
        match &self.position {
            PositionKind::Time(timing) | PositionKind::Integer(timing) => Some(timing),
            PositionKind::Listing(_) | PositionKind::Token | PositionKind::Own => None,
        }
    }
}
