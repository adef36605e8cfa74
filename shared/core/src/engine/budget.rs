//! How a run's time is shared out, so that it always ends with a commit and never with a kill.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::time::TimeExt;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub started: Timestamp,
    pub length: Duration,
    /// A feed that starts after this has not had a fair turn.
    pub halfway: Timestamp,
    pub stop_fetching: Timestamp,
    pub stop_delivering: Timestamp,
    pub stop_remembering: Timestamp,
    pub stop_writing: Timestamp,
    /// A little after the deadline, for clocks that differ between runs.
    pub lease_until: Timestamp,
}

impl Budget {
    pub(crate) fn new(now: Timestamp, deadline: Timestamp) -> Self {
        let length = deadline.elapsed_since(now);
        let before = |share: u32, at_most: Duration| deadline.minus((length / share).min(at_most));
        Self {
            started: now,
            length,
            halfway: now.plus(length / 2),
            stop_fetching: before(4, Duration::from_secs(15)),
            stop_delivering: before(8, Duration::from_secs(5)),
            stop_remembering: before(14, Duration::from_millis(2500)),
            stop_writing: before(50, Duration::from_millis(250)),
            lease_until: deadline.plus(Duration::from_secs(1)),
        }
    }
}
