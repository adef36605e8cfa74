//! From the rows of a look to the counts and the notes of each hour.

use super::judge::{Judge, Standing};
use super::look::Looking;
use super::table::Facts;
use crate::model::audit::{Counts, Found, Note};
use crate::model::time::TimeExt;
use crate::storage::coverage::ARCHIVE;

impl Looking<'_> {
    /// Leaves only the missing rows in the table.
    pub(super) fn tally(&mut self, judge: &Judge<'_>) -> Vec<Found> {
        let mut found = Vec::from_iter((0..self.hours.count()).map(|number| self.blank(number as u16, judge)));
        let table = &mut self.counted.table;
        // A source forgets its oldest records first.
        let given = table.rows.iter().filter(|row| row.has(Facts::AT_SOURCE)).map(|row| row.hour);
        let first_given = given.chain(self.counted.left_out.iter().position(|it| *it > 0).map(|it| it as u16)).min();
        let archived = table.rows.iter().filter(|row| row.is_in_archive()).map(|row| row.hour);
        for hour in archived.chain(self.shown.hours_with_others.iter().copied()) {
            if judge.has_read_source && self.errors.is_empty() && first_given.is_none_or(|first| hour < first) {
                found[usize::from(hour)].note(Note::SourceForgot, 0);
            }
        }
        let lacks_source = |found: &Found| {
            found.has_any(&[Note::ArchiveStoodIn, Note::SourceFailed, Note::BeyondSource, Note::SourceForgot])
        };
        let counts_all = Vec::from_iter(found.iter().map(lacks_source));
        // A repair must not take its neighbour for it.
        for sharers in table.rows.chunk_by_mut(|a, b| a.nanos == b.nanos).filter(|rows| rows.len() > 1) {
            sharers.iter_mut().for_each(|row| row.facts.remove(Facts::KEYED));
        }
        table.rows.retain(|row| {
            let hour = usize::from(row.hour);
            judge.count(row, &mut found[hour], counts_all[hour]) == Standing::Missing
        });
        table.rows.shrink_to_fit();

        // They have no time to be placed by.
        if let ((all @ 1.., kept), Some(first)) = (self.unparsed, found.first_mut()) {
            first.counts.add(Counts { at_source: Some(all), in_quarantine: Some(kept), ..Counts::default() });
            first.notes.extend((kept < all).then(|| (Note::Unparsed, all - kept)));
        }
        found
    }

    /// An hour before its rows are counted.
    fn blank(&self, number: u16, judge: &Judge<'_>) -> Found {
        let (span, left_out) = (self.hours.span_of(number), self.counted.left_out[usize::from(number)]);
        let at_source = judge.has_read_source.then_some(left_out);
        let in_archive = judge.archive_from.map(|_| 0);
        let in_loki = judge.loki_from.filter(|kept_from| span.end > *kept_from).map(|_| 0);
        let counts =
            Counts { at_source, left_out: at_source, in_archive, in_loki, in_quarantine: Some(0), ..Counts::default() };
        let mut found = Found { counts, notes: self.notes.iter().map(|note| (*note, 0)).collect() };
        let has_one_place = at_source.is_none() || in_archive.is_none();
        let notes = [
            (
                Note::NotPolled,
                !self.past.has_polled(&span) || self.counted.settled_until.is_some_and(|it| it < span.end),
            ),
            (Note::BeyondSource, self.subject.retention().is_some_and(|kept| span.start < judge.now.minus(kept))),
            (Note::BeyondLoki, judge.loki_from.is_some() && in_loki.is_none() && has_one_place),
            (Note::BeyondArchive, at_source.is_none() && judge.archive_from.is_some_and(|from| span.start < from)),
            (Note::BeforeDestination, at_source.is_none() && self.past.is_before(ARCHIVE, span.start)),
        ];
        notes.into_iter().filter(|(_, holds)| *holds).for_each(|(note, _)| found.note(note, 0));
        found
    }
}
