//! Whether records may have expired at the source before they were read.

use std::time::Duration;

use jiff::Timestamp;

use super::lease::Lease;
use crate::model::time::{TimeExt, show_duration};

impl Lease<'_> {
    /// For a mark that is a time. `now` is the source's.
    pub(super) fn check_age_of_mark(&mut self, mark: Timestamp, now: Timestamp, retention: Duration) {
        let checkpoint = &self.checkpoint;
        // A `lookback` past the retention asks for what never could be had, and its first read may take a few runs.
        let is_first_read = checkpoint.last_drained().is_none()
            && (checkpoint.last_turn.is_none() || self.time_since(checkpoint.first_attempt) < retention / 10);
        if now.elapsed_since(mark) > retention && (checkpoint.was_moved() || !is_first_read) {
            self.raise_gap(&format!(
                "the cursor was at {mark}, but the source keeps only {}",
                show_duration(retention)
            ));
        }
    }

    /// For a mark that does not say how old it is.
    pub(super) fn check_time_away(&mut self, retention: Duration) {
        let away = self.time_since(self.checkpoint.last_drained().or(self.checkpoint.first_attempt));
        if away > retention {
            let [away, retention] = [away, retention].map(show_duration);
            self.raise_gap(&format!("the feed was not caught up for {away}, and the source keeps only {retention}"));
        }
    }
}
