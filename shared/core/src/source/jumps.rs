//! For a feed whose mark comes from its records: how far they may take it.

use serde::{Deserialize, Serialize};

use super::{Consumer, Report};
use crate::model::Mark;

/// The marks that have been delivered and not yet passed, as runs with no jump inside them.
/// It does not grow with the records, so a cursor can carry it through a window in any order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingMarks(pub(crate) Vec<(Mark, Mark)>);

impl PendingMarks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_a_jump(&self) -> bool {
        self.0.len() > 1
    }
}

/// A cursor that goes further than `max_jump` at once is refused, unless [`Jumps::follow`] has led there.
pub struct Jumps<'a>(pub(super) &'a mut dyn Consumer);

impl Jumps<'_> {
    /// Adds the marks of records that have been handed over.
    pub fn add(&self, pending: &mut PendingMarks, mut marks: impl Iterator<Item = Mark>) {
        self.0.add_marks(pending, &mut marks);
    }

    /// The highest plausible mark from `from` on, given that `pending` has every mark up to there. What lies
    /// beyond a jump stays pending, and holds the feed. The step from the configured start is free.
    pub fn follow(&mut self, pending: &mut PendingMarks, from: Mark, is_start: bool) -> Mark {
        self.0.follow_marks(pending, from, is_start)
    }

    /// Says that the source gave a mark behind the cursor, which stays where it is.
    pub fn refuse_backwards(&mut self, from: Mark, to: Mark) {
        self.0.report(Report::Backwards { from, to });
    }
}
