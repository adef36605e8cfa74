//! What a feed hands its records and cursors to.

use std::ops::{Deref, DerefMut};

use jiff::Timestamp;

use super::{Consumer, Cursor, Jumps, Notes, Repeats, Report, Unreadable};
use crate::model::audit::Note;
use crate::model::time::TimeExt;
use crate::model::{Envelope, Fault, Mark, Taken};
use crate::shape::{Body, CarriedRanks, Misfits, Ranking, Table};
use crate::storage::ledger::Recalled;

/// Takes records, and after them the cursor that covers them. Only the engine commits.
///
/// ```
/// # use tidemark_core::{decode::json::Record, model::{Envelope, Fault}, source::Reading};
/// async fn take_page(page: &[Record<'_>], next: u64, reading: &mut Reading<'_, u64>) -> Result<(), Fault> {
///     for record in page {
///         let now = reading.now();
///         reading.hand_over(Envelope::timed(record, None, now));
///     }
///     reading.advance(next).await
/// }
/// ```
pub struct Reading<'a, C> {
    records: Records<'a>,
    erase: &'a (dyn Fn(C) -> Cursor + Sync),
}

impl<'a, C> Reading<'a, C> {
    pub(super) fn new(consumer: &'a mut dyn Consumer, erase: &'a (dyn Fn(C) -> Cursor + Sync)) -> Self {
        Self { records: Records(consumer), erase }
    }

    /// Says that `cursor` covers every record so far. Cheap enough to call after each small page.
    pub async fn advance(&mut self, cursor: C) -> Result<(), Fault> {
        self.records.0.advance((self.erase)(cursor)).await
    }

    /// Reports an item that cannot be read. True if it has been skipped, and the cursor is beyond it.
    /// Otherwise the run will end as failed, but the feed should go on with whatever else it can read.
    pub async fn unreadable(&mut self, item: Unreadable<'_, C>) -> Result<bool, Fault> {
        self.records.0.unreadable(item.map(self.erase)).await
    }
}

impl<'a, C> Deref for Reading<'a, C> {
    type Target = Records<'a>;

    fn deref(&self) -> &Records<'a> {
        &self.records
    }
}

impl<C> DerefMut for Reading<'_, C> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.records
    }
}

/// The part of a [`Reading`] that has nothing to do with the cursor.
pub struct Records<'a>(&'a mut dyn Consumer);

/// Handing over.
impl Records<'_> {
    /// The source's clock, fixed when the poll opened.
    pub fn now(&self) -> Timestamp {
        self.0.now()
    }

    /// Whether a time is too far ahead ever to be waited for.
    pub fn is_in_the_future(&self, mark: Mark) -> bool {
        mark.time().is_some_and(|time| time.lies_in_the_future(self.0.shaper().now))
    }

    pub fn hand_over<'b>(&mut self, envelope: Envelope<'_, impl Into<Body<'b>>>) -> Taken {
        let (body, cover) = envelope.open();
        self.0.hand_over(body.into(), cover)
    }

    /// Whether so much has been handed over since the last cursor that it should not wait for the end of the page.
    pub fn is_full(&self) -> bool {
        self.0.is_full()
    }

    /// Lets a large page stream through, where no cursor points inside it. Call it between its records. A later run
    /// passes those that were delivered, if the feed expects them by [`Repeats`] or has begun the page.
    pub async fn make_room(&mut self) -> Result<(), Fault> {
        if self.is_full() { self.0.make_room().await } else { Ok(()) }
    }

    /// Starts a page or a file whose records have no position to be found by. `name` is a path segment, and the same
    /// in every run. One that `comes_again` is given again, or replaced, even once it has been read to its end.
    pub async fn begin_page(&mut self, name: &str, comes_again: bool) -> Result<(), Fault> {
        if self.0.begin_page(name, comes_again) { self.repeats().expect(i64::MIN..i64::MAX).await } else { Ok(()) }
    }

    pub fn end_page(&mut self) {
        self.0.end_page();
    }

    pub fn misfits(&mut self) -> Misfits<'_> {
        self.0.shaper_mut().misfits()
    }

    pub fn repeats(&mut self) -> Repeats<'_> {
        Repeats(self.0)
    }

    pub fn jumps(&mut self) -> Jumps<'_> {
        Jumps(self.0)
    }

    pub fn notes(&mut self) -> Notes<'_> {
        Notes(self.0)
    }

    pub fn ranks(&mut self) -> &mut Ranking {
        &mut self.0.shaper_mut().ranking
    }

    /// Goes on counting from [`Ranking::carried`] of an earlier run. A feed that `is_one_way` reads each record once.
    pub async fn resume_ranks(&mut self, carried: &CarriedRanks, is_one_way: bool) -> Result<(), Fault> {
        let log = match carried.log() {
            Some(log) => self.repeats().recall(&log.scope(), 0..log.length).await?,
            None => Recalled::default(),
        };
        self.ranks().resume(carried, log, is_one_way);
        Ok(())
    }
}

/// Reports.
impl Records<'_> {
    pub(super) fn report(&mut self, report: Report<'_>) {
        self.0.report(report);
    }

    /// With the next cursor: every record of the range below `mark` has been handed over. A reread moves on by this.
    pub fn passed(&mut self, mark: Mark) {
        self.report(Report::Passed(mark));
    }

    /// Records may have gone from the source before they were read.
    pub fn gap(&mut self, detail: String) {
        self.report(Report::Gap(detail));
    }

    /// The read ends without proof that nothing is left, as when a topic is silent. The poll still replies
    /// `caught_up`, but the feed is `lagging` if no poll has proof for long.
    pub fn lack_evidence(&mut self) {
        self.report(Report::NoEvidence);
    }

    /// The time by which an audit finds the records that follow, whatever their own.
    pub fn listed_under(&mut self, time: Timestamp) {
        self.report(Report::ListedUnder(time));
    }

    /// What an audit is to say of this read.
    pub fn remark(&mut self, note: Note) {
        self.report(Report::Remark(note));
    }

    /// A position was read, or no longer needs to be, which resets its count of failures.
    pub fn readable(&mut self, position: &str) {
        self.report(Report::Readable(position));
    }

    /// The wildcard has found a feed. If it is new, it starts from `start`.
    pub fn discovered(&mut self, feed: &str, start: &impl serde::Serialize) -> Result<(), Fault> {
        let start = serde_json::to_string(start).map_err(|error| Fault::Failed(error.to_string()))?;
        self.report(Report::Discovered { feed, start });
        Ok(())
    }

    /// For the progress bar: how many bytes have been read, of how many (0 if that is not known).
    pub fn read_bytes(&mut self, done: u64, expected: u64) {
        self.report(Report::Bytes { done, expected });
    }
}

/// What the config makes of the records.
impl Records<'_> {
    /// Starts a file of rows that have no key.
    pub fn table(&self, header: impl IntoIterator<Item = String>) -> Table {
        Table::new(header, self.0.shaper().rules().clone())
    }

    /// Takes this event type's own settings, for the tables that follow.
    pub fn shape_as(&mut self, event_type: &str) {
        self.report(Report::ShapeAs(event_type));
    }

    /// Changes the `event_type` label for the records that follow.
    pub fn set_event_type(&mut self, event_type: &str) {
        self.0.shaper_mut().set_label("event_type", event_type);
    }

    /// Changes when the feed's transforms are edited.
    pub fn digest_of_transforms(&self) -> u64 {
        self.0.shaper().rules().digest()
    }

    /// Whether an error may quote a value of a record.
    pub fn may_quote_values(&self) -> bool {
        !self.0.shaper().rules().hides_values()
    }

    /// Whether a transform may make two records come out the same.
    pub fn may_be_made_alike(&self) -> bool {
        self.0.shaper().rules().is_lossy()
    }

    /// Whether the key in this field is hidden. A cursor must then not hold one, and a run must read an instant from
    /// its first record, since the key may no longer tell them apart.
    pub fn hides_key(&self, field: &str) -> bool {
        self.0.shaper().ranking.has_hidden_a_key || self.0.shaper().rules().hides(field)
    }

    /// Whether a record of this key would be passed as a repeat, so that it need not be fetched. It cannot tell if a
    /// transform masks or drops the key.
    pub fn has_delivered(&self, key: &str, version: &str) -> bool {
        self.0.shaper().knows_key(key, version)
    }
}
