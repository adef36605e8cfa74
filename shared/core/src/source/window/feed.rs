//! One poll of a source that is read by windows: the new rows, and then the sweeps that are due.

use std::time::Duration;

use jiff::Timestamp;

use super::aside::Overflow;
use super::{BY_PLACE, Order, Purpose, Schedule, Sweep, TimeCursor, Window, WindowReader};
use crate::model::time::{TimeExt, parse_time};
use crate::model::{Fault, Mark};
use crate::engine::{Feed, Opened, Steps};

const SECOND: Duration = Duration::from_secs(1);

/// The feed of a [`WindowReader`].
pub struct Windowed<R>(pub R);

type CursorOf<R> = TimeCursor<<R as WindowReader>::Resume, <R as WindowReader>::Notes>;

impl<R: WindowReader> Feed for Windowed<R> {
    type Cursor = CursorOf<R>;

    fn cursor_at(&self, position: &str) -> Result<Self::Cursor, String> {
        parse_time(position).map(|time| TimeCursor::at(time, self.0.first_notes()))
    }

    fn check(&self, cursor: Self::Cursor) -> Result<Self::Cursor, String> {
        cursor.checked()
    }

    fn inherit(&self, mut cursor: Self::Cursor, replaced: Self::Cursor, generation: &str) -> Self::Cursor {
        if cursor.sweep.is_none() {
            self.0.inherit_notes(&mut cursor.notes, replaced.notes, cursor.last_ts);
        }
        cursor.inherit_shipped(replaced.shipped);
        cursor.sweep = Sweep::inherited(cursor.sweep, replaced.sweep, replaced.last_ts, generation);
        cursor
    }

    fn after_edit(&self, cursor: Self::Cursor) -> Self::Cursor {
        cursor.after_edit()
    }

    fn start(&self, first_run: Timestamp) -> Self::Cursor {
        TimeCursor::at(self.0.timing().start(first_run), self.0.first_notes())
    }

    fn mark(&self, cursor: &Self::Cursor) -> Mark {
        Mark::Time(cursor.last_ts)
    }

    fn retention(&self) -> Option<Duration> {
        self.0.retention()
    }

    async fn open(&self, _from: Option<&Self::Cursor>) -> Result<Opened, Fault> {
        self.0.open().await
    }

    async fn poll(&self, mut cursor: Self::Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        // History has had its time to settle.
        if self.0.timing().sweep_after.is_off() || steps.history().is_some() {
            (cursor.sweep, cursor.sweep_resume) = (None, None);
        } else {
            cursor.sweep.get_or_insert(Sweep::from(cursor.last_ts));
            steps.remember(BY_PLACE);
        }
        let mut poll = Poll { reader: &self.0, cursor, steps, aside: Overflow::default() };
        poll.recall_aside(poll.cursor.last_ts).await?;
        self.0.carry_over(&mut poll.empty_window()).await?;
        // Boxed, since a build without optimisation would hold copies of each on a small stack.
        let read = Box::pin(poll.read_new()).await;
        poll.steps.forget();
        // Even after a failure, whose cause may be that the notes are full.
        let revisited = self.0.revisit(&mut poll.empty_window()).await;
        read.and(revisited)?;
        Box::pin(poll.sweep()).await
    }
}

struct Poll<'p, 's, R: WindowReader> {
    reader: &'p R,
    cursor: CursorOf<R>,
    steps: &'p mut Steps<'s, Windowed<R>>,
    aside: Overflow,
}

impl<'s, R: WindowReader> Poll<'_, 's, R> {
    fn window(&mut self, until: Timestamp, purpose: Purpose) -> Window<'_, 's, R> {
        Window { steps: self.steps, cursor: &mut self.cursor, aside: &mut self.aside, until, purpose }
    }

    fn empty_window(&mut self) -> Window<'_, 's, R> {
        self.window(self.cursor.last_ts, Purpose::FirstRead)
    }

    async fn recall_aside(&mut self, from: Timestamp) -> Result<(), Fault> {
        self.aside.recall(&self.cursor.set_aside, from, self.steps).await
    }

    async fn save(&mut self) -> Result<(), Fault> {
        self.steps.advance(self.cursor.clone()).await
    }

    async fn read_new(&mut self) -> Result<(), Fault> {
        let (reader, history) = (self.reader, self.steps.history());
        let (settle_window, order) = (reader.timing().settle_window, reader.order());
        let bound = self.steps.bound(settle_window);
        let bound = history.and_then(|history| history.to).map_or(bound, |to| to.min(bound));
        if order == Order::OldestFirstByKey && settle_window.is_zero() && history.is_none() {
            return self.read_to_the_present().await;
        }
        while self.cursor.until.is_some() || self.cursor.last_ts < bound {
            // A newest-first window stays as it was first cut, however many runs it takes.
            let until = if order == Order::NewestFirst { *self.cursor.until.get_or_insert(bound) } else { bound };
            let mut window = self.window(until, Purpose::FirstRead);
            reader.read(&mut window).await?;
            window.cursor.until = None;
            window.advance(until, None).await?;
        }
        Ok(())
    }

    /// The mark stays at the newest row, so that a row between that and now needs no sweep to be found.
    async fn read_to_the_present(&mut self) -> Result<(), Fault> {
        let (reader, until) = (self.reader, self.steps.bound(Duration::ZERO).plus(SECOND));
        let quiet = reader.timing().quiet_mark(self.steps.now());
        let mut window = self.window(until, Purpose::UpToThePresent);
        if window.from() < until {
            reader.read(&mut window).await?;
        }
        let mark = window.from();
        if mark < quiet {
            return window.advance(quiet, None).await;
        }
        if let (Some(sweep), Some(_)) = (&mut self.cursor.sweep, &self.cursor.resume) {
            // The mark's own second has been read too, and a row may yet surface in it with a lower key.
            sweep.note_read(mark.whole_second().plus(SECOND), self.steps);
        }
        self.save().await
    }

    async fn sweep(&mut self) -> Result<(), Fault> {
        let (reader, schedule) = (self.reader, Schedule::of(&self.reader.timing()));
        while let Some(sweep) = &mut self.cursor.sweep
            && let Some(stretch) = sweep.begin(&schedule, &mut self.cursor.sweep_resume, self.steps).await?
        {
            self.save().await?;
            if !stretch.is_empty() {
                self.recall_aside(stretch.start).await?;
                Box::pin(reader.read(&mut self.window(stretch.end, Purpose::Sweep))).await?;
            }
            self.cursor.sweep.iter_mut().for_each(|sweep| sweep.finish(&schedule, self.steps));
            self.cursor.sweep_resume = None;
            if self.cursor.last_ts < stretch.end {
                (self.cursor.last_ts, self.cursor.resume) = (stretch.end, None);
            }
            self.save().await?;
        }
        self.cursor.forget_shipped();
        self.save().await
    }
}
