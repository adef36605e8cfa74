//! From where a record was seen to what that means.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;

use super::hours::Hours;
use super::past::Past;
use super::table::{Facts, Leeway, Row};
use crate::config::LOKI;
use crate::model::audit::{Found, Note, Verdict};
use crate::model::time::TimeExt;
use crate::storage::coverage::{ARCHIVE, Pushed};

/// A record at the very start is read.
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// The note may still say that it could not be compared.
    NotMissing(Option<Note>),
    LeftOut,
    Missing,
}

pub(super) struct Judge<'a> {
    pub past: &'a Past,
    pub hours: &'a Hours,
    pub has_read_source: bool,
    /// For each that has been compared: the time of the oldest record that it surely keeps.
    pub archive_from: Option<Timestamp>,
    pub loki_from: Option<Timestamp>,
    /// The times of the records from before the feed's start that were delivered all the same.
    pub delivered_early: Option<RangeInclusive<Timestamp>>,
    pub pushed: Pushed,
    pub visible_after: Duration,
    pub now: Timestamp,
}

impl Judge<'_> {
    fn place(&self, row: &Row) -> Timestamp {
        self.hours.place(row.hour, row.time())
    }

    /// They tell of a checkpoint before this one, or of a start that is not the one on record.
    pub(super) fn note_early_deliveries(&mut self, rows: &[Row]) {
        let start = self.past.live.coverage.as_ref().and_then(|it| it.start?.time()).or(self.past.live.first_attempt);
        let is_early = |row: &&Row| row.has(Facts::PASSED_OVER) && Some(row.time().plus(SECOND)) < start;
        let times = || rows.iter().filter(is_early).filter(|it| it.is_in_archive() || it.has_reached_loki());
        self.delivered_early = times().next().zip(times().next_back()).map(|(first, last)| first.time()..=last.time());
    }

    /// For a row that a place lacks. What the archive has of it, Loki must have too, unless the settings have changed.
    pub(super) fn leeway(&self, row: &Row) -> Leeway {
        match row.facts {
            facts if facts.contains(Facts::BORROWS_ITS_TIME) => Leeway::None,
            _ if self.past.is_reshaped(self.place(row)) => Leeway::Instant,
            facts if facts.contains(Facts::IN_ARCHIVE) || !facts.contains(Facts::AT_SOURCE) => Leeway::None,
            facts if facts.contains(Facts::KEYED) => Leeway::Line,
            _ => Leeway::Instant,
        }
    }

    pub(super) fn standing(&self, row: &Row) -> Standing {
        let lacks_archive = self.archive_from.filter(|_| !row.is_in_archive());
        let lacks_loki = self.loki_from.filter(|_| !row.has_reached_loki() && !is_too_old(row));
        if lacks_archive.is_none() && lacks_loki.is_none() {
            return Standing::NotMissing(self.remark_on(row));
        }
        if is_passed_over(row) && !row.is_in_archive() && !row.has_reached_loki() {
            let is_in_doubt = self.delivered_early.as_ref().is_some_and(|times| times.contains(&row.time()));
            return if is_in_doubt { Standing::NotMissing(Some(Note::AmongDelivered)) } else { Standing::LeftOut };
        }
        if let Some(note) = self.excuse(row) {
            return Standing::NotMissing(Some(note));
        }
        let of_each = [
            lacks_archive.map(|from| self.excuse_archive(row, from)),
            lacks_loki.map(|from| self.excuse_loki(row, from)),
        ];
        match of_each.into_iter().flatten().collect::<Option<Vec<Note>>>() {
            Some(excuses) => Standing::NotMissing(excuses.into_iter().max_by_key(|note| note.verdict())),
            None => Standing::Missing,
        }
    }

    /// For a row that is wherever it can be.
    fn remark_on(&self, row: &Row) -> Option<Note> {
        if row.has(Facts::UNLIKE_IN_ARCHIVE | Facts::UNLIKE_IN_LOKI) {
            Some(if self.past.is_reshaped(self.place(row)) { Note::Reshaped } else { Note::Edited })
        } else if is_too_old(row) && !row.has_reached_loki() {
            Some(Note::TooOldForLoki)
        } else {
            row.facts.contains(Facts::LONG | Facts::IN_LOKI).then_some(Note::Cut)
        }
    }

    /// Why it need be nowhere.
    fn excuse(&self, row: &Row) -> Option<Note> {
        let place = self.place(row);
        // The source may give it in another form, which is compared.
        let is_superseded = self.has_read_source && !row.has(Facts::AT_SOURCE | Facts::MISSED_BEFORE);
        let excuses = [
            (Note::Ahead, row.has(Facts::AHEAD)),
            (Note::NotPolled, !row.is_in_archive() && !self.past.has_polled(&self.hours.span_of(row.hour))),
            (Note::NoTime, row.has(Facts::BORROWS_ITS_TIME)),
            (Note::Owed, row.has(Facts::OWED)),
            (Note::Reselected, !row.is_in_archive() && self.past.is_reselected(place)),
            (Note::Reshaped, is_superseded && self.past.is_reshaped(place)),
        ];
        excuses.into_iter().find_map(|(note, holds)| holds.then_some(note))
    }

    fn excuse_archive(&self, row: &Row, kept_from: Timestamp) -> Option<Note> {
        if is_passed_over(row) || self.past.is_before(ARCHIVE, self.place(row)) {
            return Some(Note::BeforeDestination);
        }
        (self.place(row) < kept_from).then_some(Note::BeyondArchive)
    }

    fn excuse_loki(&self, row: &Row, kept_from: Timestamp) -> Option<Note> {
        let excuses = [
            (Note::BeyondLoki, row.time() < kept_from),
            (Note::NotVisible, self.pushed.may_hide(row.time(), self.now, self.visible_after)),
            (Note::BeforeDestination, self.past.is_before(LOKI, self.place(row))),
        ];
        excuses.into_iter().find_map(|(note, holds)| holds.then_some(note))
    }

    /// A row that only the archive has is counted if it is missing, or `counts_all`. Another span may have it too.
    pub(super) fn count(&self, row: &Row, found: &mut Found, counts_all: bool) -> Standing {
        let standing = self.standing(row);
        let is_in_doubt = matches!(standing, Standing::NotMissing(Some(note)) if note.verdict() != Verdict::Complete);
        if !(row.has(Facts::AT_SOURCE) || counts_all || is_in_doubt || standing == Standing::Missing) {
            return standing;
        }
        let counts = &mut found.counts;
        let places = [
            (&mut counts.at_source, row.has(Facts::AT_SOURCE)),
            (&mut counts.left_out, standing == Standing::LeftOut),
            (&mut counts.in_archive, row.is_in_archive()),
            (&mut counts.in_loki, row.has(Facts::IN_LOKI | Facts::UNLIKE_IN_LOKI)),
            (&mut counts.in_quarantine, row.has(Facts::IN_QUARANTINE)),
        ];
        places.into_iter().filter(|(_, is_there)| *is_there).flat_map(|(count, _)| count).for_each(|count| *count += 1);
        match standing {
            Standing::NotMissing(note) => note.into_iter().for_each(|note| found.note(note, 1)),
            Standing::LeftOut => found.note(Note::PassedOver, 1),
            Standing::Missing => counts.missing += 1,
        }
        if self.has_read_source && !row.has(Facts::AT_SOURCE) && row.is_in_archive() {
            found.note(Note::OnlyInArchive, 1);
        }
        standing
    }
}

/// One that was missing stays so, whatever is done to the cursor.
fn is_passed_over(row: &Row) -> bool {
    row.has(Facts::PASSED_OVER) && !row.has(Facts::MISSED_BEFORE)
}

/// Loki could never take it.
fn is_too_old(row: &Row) -> bool {
    row.is_in_archive() && !row.has(Facts::TIMELY)
}
