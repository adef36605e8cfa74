//! Feeds that read a source by windows of time. Such a source only says how to read one window.

mod aside;
mod cursor;
mod feed;

use std::time::Duration;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use self::aside::Overflow;
pub use self::cursor::TimeCursor;
pub use self::feed::Windowed;
use super::{Declared, Opened, Range, Reading, Report, Stored, Unreadable};
use crate::model::time::TimeExt;
use crate::model::{Fault, Mark};

type CursorOf<R> = TimeCursor<<R as WindowReader>::Resume, <R as WindowReader>::Notes>;

/// The order in which a source gives a window's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    /// Also keeps a key at the mark, so that it can read up to the present.
    OldestFirstByKey,
    NewestFirst,
}

/// Reads one window of a source.
pub trait WindowReader: Sized + Send + Sync + 'static {
    /// A point inside a window. Text in it must be escaped before it enters a query.
    type Resume: Stored;
    /// Whatever else the reader keeps from run to run.
    type Notes: Stored + Default;

    fn order(&self) -> Order;

    /// As [`super::Declared::retention`].
    fn retention(&self) -> Option<Duration>;

    /// For a reader that has more to declare.
    fn declared(&self, usual: Declared) -> Declared {
        usual
    }

    /// As [`super::Feed::open`].
    fn open(&self) -> impl Future<Output = Result<Opened, Fault>> + Send;

    /// The notes of a cursor that has read nothing.
    fn first_notes(&self) -> Self::Notes {
        Self::Notes::default()
    }

    /// For a cursor that a person has set to `mark`: copies what rereads below it need from the `replaced` notes.
    fn inherit_notes(&self, _notes: &mut Self::Notes, _replaced: &Self::Notes, _mark: Timestamp) {}

    /// Runs first, for a cursor whose rows were read in another way than they are now. The window is empty.
    fn carry_over(&self, _window: &mut Window<'_, '_, Self>) -> impl Future<Output = Result<(), Fault>> + Send {
        std::future::ready(Ok(()))
    }

    /// Hands over every record of the window. `Ok` means that it is drained.
    fn read(&self, window: &mut Window<'_, '_, Self>) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Runs after the new records, for what earlier runs left in the notes. The window is empty.
    fn revisit(&self, _window: &mut Window<'_, '_, Self>) -> impl Future<Output = Result<(), Fault>> + Send {
        std::future::ready(Ok(()))
    }
}

/// A stretch of time to be read, and the way to report progress in it.
pub struct Window<'w, 's, R: WindowReader> {
    pub reading: &'w mut Reading<'s, CursorOf<R>>,
    cursor: &'w mut CursorOf<R>,
    range: &'w Range,
    aside: &'w mut Overflow,
    from: Timestamp,
    until: Timestamp,
    is_open_ended: bool,
}

impl<R: WindowReader> Window<'_, '_, R> {
    /// Inclusive. It rises with [`Window::advance`].
    pub fn from(&self) -> Timestamp {
        self.from
    }

    /// Exclusive.
    pub fn until(&self) -> Timestamp {
        self.until
    }

    /// Leaves a part of the window for later. Gives the end that it had, for [`Window::extend_to`].
    pub fn end_at(&mut self, until: Timestamp) -> Timestamp {
        let earlier = self.until.min(until);
        std::mem::replace(&mut self.until, earlier)
    }

    /// False if that adds nothing.
    pub fn extend_to(&mut self, until: Timestamp) -> bool {
        std::mem::replace(&mut self.until, until) < until
    }

    /// Whether the query should have no upper bound. Rows from [`Window::until`] on must still be left alone.
    pub fn is_open_ended(&self) -> bool {
        self.is_open_ended
    }

    /// Whether most of the rows will be passed, so that it pays to read keys first.
    pub fn is_reread(&self) -> bool {
        self.range.is_reread
    }

    /// Whether a backfill or an audit is reading, which must change nothing at the source.
    pub fn is_history(&self) -> bool {
        self.range.history.is_some()
    }

    /// Whether a reread that an earlier run began is still to be finished after this window.
    pub fn has_more_after(&self) -> bool {
        self.range.has_more_after
    }

    pub fn resume(&self) -> Option<&R::Resume> {
        if self.is_reread() { self.cursor.reread_resume.as_ref() } else { self.cursor.resume.as_ref() }
    }

    /// Whether the program that this feed took over from has delivered the row.
    pub fn was_shipped(&self, id: &str, time: Timestamp) -> bool {
        self.cursor.shipped.as_ref().is_some_and(|shipped| time <= shipped.through && shipped.ids.contains(id))
    }

    /// No read will meet a row below this.
    pub fn done_below(&self) -> Timestamp {
        self.range.done_below.time().unwrap_or(self.from)
    }

    /// For a reader that changes its order, in which the points to resume at mean nothing.
    pub fn drop_resume_points(&mut self) {
        (self.cursor.resume, self.cursor.reread_resume) = (None, None);
    }

    pub fn has_set_aside(&self, name: &str) -> bool {
        self.aside.knows(&self.cursor.set_aside, xxh3_64(name.as_bytes()))
    }

    /// As [`crate::shape::Misfits::unplaced`], unless that has been done for the row of this `name`.
    pub fn set_aside(&mut self, name: &str, json: &str, text: Option<&str>, reason: &str) {
        let digest = self.reading.misfits().digest(name, json);
        if !self.has_set_aside(name) && !self.aside.knows(&self.cursor.set_aside, digest) {
            self.reading.misfits().unplaced(json, text, reason);
            self.aside.add(&mut self.cursor.set_aside, digest, self.reading);
        }
    }

    /// Stored with the next [`Window::advance`] or [`Window::save`].
    pub fn notes(&mut self) -> &mut R::Notes {
        &mut self.cursor.notes
    }

    /// Says that everything below `from` has been handed over, and whatever else `resume` says.
    /// A newest-first reader leaves `from` as it is.
    pub async fn advance(&mut self, from: Timestamp, resume: Option<R::Resume>) -> Result<(), Fault> {
        // Whatever the reader has seen past the window's end is to be read again.
        let end = self.until.max(self.from);
        let (from, resume) = if from > end { (end, None) } else { (from, resume) };
        if from > self.from {
            self.still_to_read(from, self.until);
        }
        if self.range.is_reread {
            (self.from, self.cursor.reread_resume) = (self.from.max(from), resume);
            self.reading.passed(Mark::Time(self.from));
        } else {
            (self.from, self.cursor.last_ts, self.cursor.resume) = (from, from, resume);
        }
        self.save().await
    }

    /// As [`Reading::unreadable`], for an item that a skip takes out of the notes.
    pub async fn unreadable(&mut self, item: Unreadable<'_, R::Notes>) -> Result<bool, Fault> {
        let beyond = item.beyond.clone();
        let is_skipped = self.reading.unreadable(item.map(|notes| TimeCursor { notes, ..self.cursor.clone() })).await?;
        beyond.filter(|_| is_skipped).into_iter().for_each(|notes| self.cursor.notes = notes);
        Ok(is_skipped)
    }

    /// For a backfill's progress bar.
    pub fn still_to_read(&mut self, from: Timestamp, until: Timestamp) {
        self.reading.report(Report::TimeLeft(until.elapsed_since(from)));
    }

    pub async fn save(&mut self) -> Result<(), Fault> {
        self.reading.advance(self.cursor.clone()).await
    }

    /// For an instant whose rows have no key and no order: passes those that an earlier run delivered.
    pub async fn expect_repeats_at(&mut self, instant: Timestamp) -> Result<(), Fault> {
        if self.range.is_reread {
            return Ok(());
        }
        self.reading.repeats().begin();
        self.reading.repeats().expect(instant.as_millisecond()..instant.as_millisecond() + 1).await
    }
}
