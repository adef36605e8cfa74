//! Whether records may have expired at the source before they were read, and going on with what is left.

use std::any::Any;
use std::time::Duration;

use jiff::Timestamp;

use super::lease::Lease;
use super::poll::Poll;
use super::sweep::Limits;
use crate::model::time::{TimeExt, show_duration};
use crate::model::{Fault, Mark};
use crate::source::{Consumer, Range};

/// No source keeps less, so the refusal of a later start has another cause.
const SHORTEST_RETENTION: Duration = Duration::from_hours(20);
const TOO_OLD: &str = "the source refuses a start as old as the cursor, though `retention` reaches further";

impl Poll<'_> {
    /// The first read. If the source cannot be asked from as far back as the cursor, it starts where it can be.
    pub(super) async fn read_what_is_kept(&mut self) -> Result<bool, Fault> {
        let (limits, now) = (self.pipeline.declared.limits, self.now.whole_second());
        let (Some(kept), Mark::Time(mark)) = (limits.age, self.position.mark()) else { return self.read().await };
        let edge = now.minus(kept).whole_second();
        // A poll has had its gap already, from the age of its mark.
        if limits.is_age_strict && mark < edge && !self.leap(edge, self.range.history.is_some()).await? {
            return Ok(true);
        }
        let read = self.read().await;
        let mark = self.position.mark().time().filter(|mark| now.elapsed_since(*mark) > SHORTEST_RETENTION);
        let (Err(Fault::Failed(refusal)), Some(mark)) = (&read, mark) else { return read };
        // Inside its stated retention a refusal may pass, and the records are still there.
        if mark >= edge && !limits.is_age_strict {
            return read;
        }
        let found = Box::pin(Limits::find(None, self.pipeline.feed, mark, now)).await;
        let Some(start) = found.ok().flatten().and_then(|it| Some(now.minus(it.age()?))) else { return read };
        let is_as_stated = start <= edge.plus(Duration::from_hours(1));
        if (mark >= edge || !is_as_stated) && limits.is_age_strict && !self.was_too_old {
            return Err(Fault::Failed(format!("{TOO_OLD}; if the next run finds so too, it starts later: {refusal}")));
        }
        let has_its_gap = self.range.history.is_none() && mark < edge && is_as_stated;
        if self.leap(start, !has_its_gap).await? { self.read().await } else { Ok(true) }
    }

    /// Moves the cursor past what cannot be had. False if nothing of the range is left.
    async fn leap(&mut self, start: Timestamp, raises_gap: bool) -> Result<bool, Fault> {
        let (from, end) = (self.position.mark(), self.range.horizon.time);
        let cursor = self.pipeline.feed.0.cursor_at(&start.min(end).to_string()).map_err(Fault::Failed)?;
        if raises_gap {
            let detail = format!("the cursor was at {from}, but the source cannot be asked from before {start}");
            self.steps.change.flags.gap = Some(detail);
        }
        if cursor.mark() > from {
            self.range = Range { from: cursor.mark(), ..self.range };
            self.advance(cursor.after_edit(Some(&*self.position.cursor as &dyn Any))).await?;
        }
        Ok(start < end)
    }
}

impl Lease<'_> {
    pub(super) fn was_refused_as_too_old(&self) -> bool {
        self.checkpoint.last_error.as_ref().is_some_and(|error| error.contains(TOO_OLD))
    }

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
