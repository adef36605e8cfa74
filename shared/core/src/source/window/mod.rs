//! Feeds that read a source by windows of time. The settle bound, the frozen window of a newest-first
//! source and the sweep live here, so that such a source only says how to read one window.

mod aside;
mod cursor;
mod feed;
mod limits;
mod schedule;
mod spans;
mod sweep;

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use self::aside::Overflow;
pub use self::cursor::TimeCursor;
pub use self::feed::Windowed;
pub use self::limits::Probe;
pub use self::schedule::Schedule;
pub use self::sweep::{BY_PLACE, Sweep};
use crate::config::Timing;
use crate::model::time::TimeExt;
use crate::model::Fault;
use crate::engine::{Opened, Steps};

/// Something that a cursor can hold.
pub trait Stored: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync {}
impl<T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync> Stored for T {}

/// The order in which a source gives a window's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    /// Also keeps a key at the mark, so that with no settle window it can read up to the present.
    OldestFirstByKey,
    NewestFirst,
}

/// Reads one window of a source.
pub trait WindowReader: Sized + Send + Sync + 'static {
    /// A point inside a window. Text in it must be escaped before it enters a query.
    type Resume: Stored;
    /// Whatever else the reader keeps from run to run.
    type Notes: Stored + Default;

    fn timing(&self) -> Timing;

    fn order(&self) -> Order;

    /// As [`crate::engine::Feed::retention`].
    fn retention(&self) -> Option<Duration>;

    /// As [`crate::engine::Feed::open`].
    fn open(&self) -> impl Future<Output = Result<Opened, Fault>> + Send;

    /// The notes of a cursor that has read nothing.
    fn first_notes(&self) -> Self::Notes {
        Self::Notes::default()
    }

    /// For a cursor that a person has set to `mark`: copies what the sweeps below it need from the `replaced` notes.
    fn inherit_notes(&self, _notes: &mut Self::Notes, _replaced: Self::Notes, _mark: Timestamp) {}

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
    pub steps: &'w mut Steps<'s, Windowed<R>>,
    cursor: &'w mut TimeCursor<R::Resume, R::Notes>,
    aside: &'w mut Overflow,
    until: Timestamp,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    FirstRead,
    /// A first read with no settle window.
    UpToThePresent,
    Sweep,
}

impl<R: WindowReader> Window<'_, '_, R> {
    /// Inclusive. It rises with [`Window::advance`].
    pub fn from(&self) -> Timestamp {
        match &self.cursor.sweep {
            Some(sweep) if self.is_sweep() => sweep.position(),
            _ => self.cursor.last_ts,
        }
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
        self.purpose == Purpose::UpToThePresent
    }

    /// Whether most of the rows will be passed, so that it pays to read keys first.
    pub fn is_sweep(&self) -> bool {
        self.purpose == Purpose::Sweep
    }

    /// Whether a sweep that an earlier run began is still to be finished after this window.
    pub fn has_sweep_waiting(&self) -> bool {
        self.cursor.sweep.as_ref().is_some_and(|sweep| sweep.has_unfinished(self.is_sweep()))
    }

    pub fn resume(&self) -> Option<&R::Resume> {
        if self.is_sweep() { self.cursor.sweep_resume.as_ref() } else { self.cursor.resume.as_ref() }
    }

    /// Whether the program that this feed took over from has delivered the row.
    pub fn was_shipped(&self, id: &str, time: Timestamp) -> bool {
        self.cursor.shipped.as_ref().is_some_and(|shipped| time <= shipped.through && shipped.ids.contains(id))
    }

    /// Neither a first read nor a sweep will meet a row below this.
    pub fn done_below(&self) -> Timestamp {
        self.cursor.done_below()
    }

    /// For a reader that changes its order, in which the points to resume at mean nothing.
    pub fn drop_resume_points(&mut self) {
        (self.cursor.resume, self.cursor.sweep_resume) = (None, None);
    }

    pub fn has_set_aside(&self, name: &str) -> bool {
        self.aside.knows(&self.cursor.set_aside, xxh3_64(name.as_bytes()))
    }

    /// As [`Steps::set_aside`], unless that has been done for the row of this `name`.
    pub fn set_aside(&mut self, name: &str, json: &str, text: Option<&str>, reason: &str) {
        let digest = self.steps.digest_of_misfit(name, json);
        if !self.has_set_aside(name) && !self.aside.knows(&self.cursor.set_aside, digest) {
            self.steps.set_aside(json, text, reason);
            self.aside.add(&mut self.cursor.set_aside, digest, self.steps);
        }
    }

    /// Stored with the next [`Window::advance`] or [`Window::save`].
    pub fn notes(&mut self) -> &mut R::Notes {
        &mut self.cursor.notes
    }

    /// Says that everything below `from` has been handed over, and whatever else `resume` says.
    /// A newest-first reader leaves `from` as it is.
    pub async fn advance(&mut self, from: Timestamp, resume: Option<R::Resume>) -> Result<(), Fault> {
        let is_sweep = self.is_sweep();
        if from > self.from() {
            self.still_to_read(from, self.until);
        }
        match &mut self.cursor.sweep {
            Some(sweep) if is_sweep => {
                sweep.advance(from);
                self.cursor.sweep_resume = resume;
            }
            sweep => {
                if let Some(sweep) = sweep {
                    sweep.note_read(from.whole_second(), self.steps);
                }
                (self.cursor.last_ts, self.cursor.resume) = (from, resume);
            }
        }
        self.save().await
    }

    /// For a backfill's progress bar.
    pub fn still_to_read(&mut self, from: Timestamp, until: Timestamp) {
        if let Some(history) = self.steps.history() {
            let whole = self.until.elapsed_since(history.from);
            self.steps.covered(whole.saturating_sub(until.elapsed_since(from)), whole);
        }
    }

    pub async fn save(&mut self) -> Result<(), Fault> {
        self.steps.advance(self.cursor.clone()).await
    }

    /// For an instant whose rows have no key and no order: passes those that an earlier run delivered.
    pub async fn recall_instant(&mut self, instant: Timestamp) -> Result<(), Fault> {
        if self.is_sweep() {
            return Ok(());
        }
        self.steps.remember(BY_PLACE);
        self.steps.recall(instant.as_millisecond()..instant.as_millisecond() + 1).await
    }

    /// Passes every row that the ledger has, for rows that it may have filed by another of their times.
    pub async fn recall_everything(&mut self) -> Result<(), Fault> {
        if self.cursor.sweep.is_some() {
            self.steps.recall(i64::MIN..i64::MAX).await?;
        }
        if self.is_sweep() {
            self.steps.count_as_late();
        }
        Ok(())
    }
}
