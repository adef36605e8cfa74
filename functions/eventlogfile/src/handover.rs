//! Goes on from a cursor that was not made under today's `interval`, so that no file behind it is sent again.

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::Reading;

use crate::cursor::{Cursor, Inherited, OldestFile, OpenFile};
use crate::listing::{Org, TypeFeed};
use crate::log_file::{DAY, Kinds, LogFile, day_of};
use crate::receipts::{Receipt, Receipts, rows_scope};
use tidemark_core::config::SourceSettings;

/// The least that notes last.
const DAYS_NOTED: u32 = 14;

impl TypeFeed {
    pub(crate) async fn take_over(
        &self,
        cursor: &mut Cursor,
        receipts: &mut Receipts,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<(), Fault> {
        if std::mem::take(&mut cursor.lacks_receipts) {
            // A Daily file may come when the cursor has long forgotten its Hourly ones.
            let listed = self.org.files(cursor.since(), |file| file.is_of(&self.event_type)).await?;
            let seen = cursor.seen_among(&listed);
            // Files of the other kind that lie behind an inherited cursor were passed over.
            let read_from = cursor.inherited.filter(|it| it.is_daily).map(|it| it.until);
            let was_read =
                |file: &OpenFile| !file.is_daily && Some(file.file.0) >= read_from && seen.contains(&file.file);
            for file in listed.iter().map(OpenFile::from).filter(was_read) {
                if !cursor.open.iter().any(|open| open.file == file.file) {
                    receipts.add(file.day(), Receipt::on_trust(&file), reading);
                }
            }
        }
        match (cursor.kinds.replace(self.org.kinds()), self.org.kinds()) {
            // A backfill starts from a bare time too, but nothing before it was delivered.
            (None, _) if self.org.history.is_some() && !cursor.has_been_polled() => {}
            (None, _) => self.adopt(cursor, receipts, reading).await?,
            // One kind alone is compared with nothing, so it starts where the other has stopped.
            (Some(Kinds::Hourly), Kinds::Daily) => cursor.list_from(cursor.last_created),
            (Some(Kinds::Daily), Kinds::Hourly) => {
                cursor.list_from(cursor.newest_named().map_or(cursor.since(), day_of).max(cursor.since()));
            }
            (Some(Kinds::Both), Kinds::Hourly) => {
                cursor.open.extract_if(.., |open| open.is_daily).for_each(|open| reading.readable(&open.position()));
            }
            _ => {}
        }
        Ok(())
    }

    /// For a bare time, an import, or a cursor of a release that read one kind of file and gave no receipts.
    async fn adopt(
        &self,
        cursor: &mut Cursor,
        receipts: &mut Receipts,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<(), Fault> {
        let is_daily = match self.org.kinds() {
            Kinds::Both => cursor.has_been_polled() && has_read_daily_files(cursor.last_created, reading).await?,
            only => only == Kinds::Daily,
        };
        let is_theirs = |file: &LogFile| file.is_of(&self.event_type) && file.is_daily == is_daily;
        let (shipped, listed): (Vec<_>, Vec<_>) =
            self.org.files(cursor.since(), is_theirs).await?.into_iter().partition(|file| cursor.was_shipped(file));
        let mut seen = cursor.seen_among(&listed);
        seen.extend(cursor.folded_but_for_a_late_one(&listed));
        seen.extend(shipped.iter().filter(|file| file.created_date <= cursor.last_created).map(LogFile::key));

        let (has_files, was_polled, until) =
            (cursor.newest_named().is_some(), cursor.has_been_polled(), cursor.since());
        // The wildcard has found a type by a file of it.
        let some_file = cursor
            .newest_named()
            .or(Some(cursor.last_created).filter(|_| was_polled && self.org.config.discovers(&self.event_type)));
        cursor.oldest = some_file.filter(|_| !is_daily).map(OldestFile::hourly);
        cursor.open.iter_mut().for_each(|open| open.is_daily = is_daily);
        for file in listed.iter().chain(&shipped).map(OpenFile::from) {
            if seen.contains(&file.file) && !cursor.open.iter().any(|open| open.file == file.file) {
                receipts.add(file.day(), Receipt::on_trust(&file), reading);
            }
        }

        let reach = self.org.config.reach();
        if was_polled && self.org.history.is_none() {
            // What the org lists now behind the old listing is done with, so one that surfaces there later is late.
            let others_from = if is_daily { until } else { start_of_daily_files(&self.org, cursor) };
            cursor.list_from(cursor.last_created.minus(reach).min(until));
            let is_behind = |file: &LogFile| {
                file.is_of(&self.event_type)
                    && file.created_date < if file.is_daily == is_daily { until } else { others_from }
            };
            for file in self.org.files(cursor.since(), is_behind).await?.iter().map(OpenFile::from) {
                if !cursor.open.iter().any(|open| open.file == file.file) {
                    let receipt = if file.is_daily == is_daily { Receipt::on_trust(&file) } else { Receipt::of(&file) };
                    receipts.add(file.day(), receipt, reading);
                }
                seen.insert(file.file);
            }
        }
        let is_by_hand = !has_files && !was_polled;
        cursor.inherited = Some(Inherited { before: cursor.since(), until, is_daily, has_files, is_by_hand });
        cursor.move_to(cursor.last_created, reach, &seen);
        Ok(())
    }
}

/// A feed that has read Hourly files alone takes the Daily ones that it passed lately, but none before its start.
pub(crate) fn start_of_daily_files(org: &Org, cursor: &Cursor) -> Timestamp {
    let reach = org.config.reach_after_start();
    if org.kinds() == Kinds::Both { cursor.last_created.minus(reach).min(cursor.since()) } else { cursor.since() }
}

/// Only they were ever noted.
async fn has_read_daily_files(until: Timestamp, reading: &mut Reading<'_, Cursor>) -> Result<bool, Fault> {
    for days_back in 0..=DAYS_NOTED {
        if reading.notes().has_any(&rows_scope(until.minus(DAY * days_back), true)).await? {
            return Ok(true);
        }
    }
    Ok(false)
}
