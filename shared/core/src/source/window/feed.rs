//! A range of time as windows: the frozen one of a newest-first source, and the open one that reaches the present.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::aside::Overflow;
use super::{CursorOf, Order, TimeCursor, Window, WindowReader};
use crate::config::Timing;
use crate::model::time::{TimeExt, parse_time};
use crate::model::{Fault, Mark};
use crate::source::{Declared, Feed, Opened, PositionKind, Range, Reading};

const SECOND: Duration = Duration::from_secs(1);

/// The feed of a [`WindowReader`].
pub struct Windowed<R>(pub R, pub Timing);

impl<R: WindowReader> Feed for Windowed<R> {
    type Cursor = CursorOf<R>;

    fn declared(&self) -> Declared {
        self.0.declared(Declared { retention: self.0.retention(), ..Declared::new(PositionKind::Time(self.1.clone())) })
    }

    fn start(&self, first_run: Timestamp) -> Self::Cursor {
        TimeCursor::at(self.1.start(first_run), self.0.first_notes())
    }

    fn cursor_at(&self, position: &str) -> Result<Self::Cursor, String> {
        parse_time(position).map(|time| TimeCursor::at(time, self.0.first_notes()))
    }

    fn mark(&self, cursor: &Self::Cursor) -> Mark {
        Mark::Time(cursor.last_ts)
    }

    async fn open(&self, _from: Option<&Self::Cursor>) -> Result<Opened, Fault> {
        self.0.open().await
    }

    async fn read(
        &self,
        range: &Range,
        cursor: Self::Cursor,
        reading: &mut Reading<'_, Self::Cursor>,
    ) -> Result<(), Fault> {
        let mut windows = Windows { reader: &self.0, range, cursor, reading, aside: Overflow::default() };
        windows.aside.recall(&windows.cursor.set_aside, range.times().start, windows.reading).await?;
        // Boxed, since a build without optimisation would hold copies of each on a small stack.
        if range.is_reread {
            Box::pin(windows.reread()).await?
        } else {
            Box::pin(windows.first_read()).await?
        }
        windows.reading.advance(windows.cursor).await
    }

    fn check(&self, cursor: Self::Cursor) -> Result<Self::Cursor, String> {
        cursor.checked()
    }

    fn after_edit(&self, mut cursor: Self::Cursor, replaced: Option<&Self::Cursor>) -> Self::Cursor {
        if let Some(replaced) = replaced {
            if cursor.notes == self.0.first_notes() {
                self.0.inherit_notes(&mut cursor.notes, &replaced.notes, cursor.last_ts);
            }
            cursor.inherit_shipped(replaced.shipped.clone());
        }
        cursor.after_edit()
    }

    fn swap_reread_point(&self, cursor: &mut Self::Cursor, point: Value) -> Value {
        let point = std::mem::replace(&mut cursor.reread_resume, serde_json::from_value(point).unwrap_or_default());
        serde_json::to_value(point).unwrap_or_default()
    }

    fn forget_below(&self, cursor: &mut Self::Cursor, mark: Mark) {
        cursor.shipped.take_if(|shipped| Mark::Time(shipped.through) < mark);
    }
}

struct Windows<'w, 's, R: WindowReader> {
    reader: &'w R,
    range: &'w Range,
    cursor: CursorOf<R>,
    reading: &'w mut Reading<'s, CursorOf<R>>,
    aside: Overflow,
}

impl<'s, R: WindowReader> Windows<'_, 's, R> {
    fn window(&mut self, until: Timestamp) -> Window<'_, 's, R> {
        let Self { range, cursor, reading, aside, .. } = self;
        let from = if range.is_reread { range.times().start } else { cursor.last_ts };
        Window { reading, cursor, range, aside, from, until, is_open_ended: false }
    }

    async fn first_read(&mut self) -> Result<(), Fault> {
        let reader = self.reader;
        reader.carry_over(&mut self.window(self.cursor.last_ts)).await?;
        let read = match self.range.horizon.quiet.filter(|_| reader.order() == Order::OldestFirstByKey) {
            Some(quiet) => Box::pin(self.read_to_the_present(quiet)).await,
            None => Box::pin(self.read_to_the_end()).await,
        };
        // Even after a failure, whose cause may be that the notes are full.
        let revisited = reader.revisit(&mut self.window(self.cursor.last_ts)).await;
        read.and(revisited)
    }

    async fn read_to_the_end(&mut self) -> Result<(), Fault> {
        let (reader, end) = (self.reader, self.range.times().end);
        while self.cursor.until.is_some() || self.cursor.last_ts < end {
            // A newest-first window stays as it was first cut, however many runs it takes.
            let until = if reader.order() == Order::NewestFirst { *self.cursor.until.get_or_insert(end) } else { end };
            let mut window = self.window(until);
            reader.read(&mut window).await?;
            window.cursor.until = None;
            window.advance(until, None).await?;
        }
        Ok(())
    }

    /// The mark stays at the newest row, so that a row between that and now needs no reread to be found.
    async fn read_to_the_present(&mut self, quiet: Timestamp) -> Result<(), Fault> {
        let (reader, until) = (self.reader, self.range.times().end.plus(SECOND));
        let mut window = Window { is_open_ended: true, ..self.window(until) };
        if window.from() < until {
            reader.read(&mut window).await?;
        }
        let mark = window.from();
        if mark < quiet {
            return window.advance(quiet, None).await;
        }
        if window.resume().is_some() {
            // The mark's own second has been read too, and a row may yet surface in it with a lower key.
            window.reading.passed(Mark::Time(mark).next_whole());
        }
        window.save().await
    }

    async fn reread(&mut self) -> Result<(), Fault> {
        let (reader, stretch) = (self.reader, self.range.times());
        if !stretch.is_empty() {
            reader.read(&mut self.window(stretch.end)).await?;
        }
        // That is the mark's own second, which now needs no first read.
        if self.cursor.last_ts < stretch.end {
            (self.cursor.last_ts, self.cursor.resume) = (stretch.end, None);
        }
        Ok(())
    }
}
