//! The positions that one read covers.

use std::time::Duration;

use jiff::Timestamp;

use super::{Declared, History, PositionKind};
use crate::model::Mark;
use crate::model::time::TimeExt;

const HOUR: Duration = Duration::from_hours(1);

/// A poll's first read goes from the cursor to the horizon. A reread goes over a stretch behind the cursor.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub from: Mark,
    /// Exclusive. [`Mark::Opaque`] is no end.
    pub until: Mark,
    pub horizon: Horizon,
    /// Most of its records will be passed, so it pays to read keys first. It leaves the cursor's mark alone.
    pub is_reread: bool,
    /// Whether what is read now for the first time will be read again.
    pub will_be_reread: bool,
    /// Whether a reread that an earlier run began is still to be finished after this read.
    pub has_more_after: bool,
    /// No read will meet a record below this again.
    pub done_below: Mark,
    /// The longest range that the source has turned out to accept.
    pub longest: Option<Duration>,
    /// Set in a backfill. No later poll makes up for what that leaves in doubt.
    pub history: Option<History>,
}

impl Range {
    /// For a feed whose position is a time.
    pub fn times(&self) -> std::ops::Range<Timestamp> {
        let [from, until] = [self.from, self.until].map(|mark| mark.time().unwrap_or(self.horizon.time));
        from..until
    }
}

/// How far towards the present a poll reads.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    /// A whole second.
    pub time: Timestamp,
    /// Set if that is the present, where records may still be arriving. A mark then stays at the newest record, and
    /// with no record to go by it moves only up to this.
    pub quiet: Option<Timestamp>,
}

impl Horizon {
    /// How far a quiet feed's mark could move when the horizon was at `time`.
    pub fn quiet_as_of(self, time: Timestamp) -> Timestamp {
        self.quiet.map_or(time, |quiet| time.minus(self.time.elapsed_since(quiet)))
    }
}

impl Declared {
    pub(crate) fn settle_window(&self) -> Duration {
        match &self.position {
            PositionKind::Time(timing) | PositionKind::Listing(timing) => timing.settle_window,
            _ => Duration::ZERO,
        }
    }

    /// The horizon when the source's clock says `now`. This is where the settle bound is made.
    pub fn horizon(&self, now: Timestamp) -> Horizon {
        let (PositionKind::Time(timing) | PositionKind::Listing(timing)) = &self.position else {
            return Horizon { time: now.whole_second(), quiet: Some(now.whole_second()) };
        };
        let quiet = now.minus(timing.sweep_after.first().clamp(HOUR, HOUR * 6)).whole_second();
        let time = now.minus(timing.settle_window).whole_second();
        Horizon { time, quiet: timing.settle_window.is_zero().then_some(quiet) }
    }

    /// The range that lies ahead of a mark, in a poll or in a backfill.
    pub(crate) fn range_ahead(&self, from: Mark, now: Timestamp, history: Option<History>) -> Range {
        let mut horizon = self.horizon(now);
        // A listing is by when files were made, and a backfill by the time that they cover.
        if let (Some(history), PositionKind::Time(_)) = (history, &self.position) {
            horizon = Horizon { time: history.to.map_or(horizon.time, |to| to.min(horizon.time)), quiet: None };
        }
        let until = from.time().map_or(Mark::Opaque, |_| Mark::Time(horizon.time));
        let (is_reread, will_be_reread, has_more_after, longest) = Default::default();
        Range { from, until, horizon, is_reread, will_be_reread, has_more_after, done_below: from, longest, history }
    }
}
