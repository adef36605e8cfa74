//! One event type's feed: which files to read, and in what order.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tidemark_core::config::SourceSettings;
use tidemark_core::model::audit::Note;
use tidemark_core::model::time::{TimeExt, parse_time};
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{Declared, Feed, MOST_WAITING, Opened, Range, Reading, Retries};

use crate::cursor::{Cursor, Inherited, OldestFile, OpenFile};
use crate::download::Download;
use crate::event_type;
use crate::expiry::flag_expired_files;
use crate::listing::TypeFeed;
use crate::log_file::{Kinds, LogFile, Misfit, day_of};
use crate::receipts::{Receipt, Receipts};
use crate::round::Round;

impl Feed for TypeFeed {
    type Cursor = Cursor;

    fn declared(&self) -> Declared {
        Declared { can_skip: true, ..self.org.declared() }
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        parse_time(position).map(Cursor::at)
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
        cursor.checked(self.org.config.reach())
    }

    /// An edit ends the receipts for the files behind the cursor.
    fn after_edit(&self, mut cursor: Cursor, _replaced: Option<&Cursor>) -> Cursor {
        let before = cursor.since();
        // Until then, what lies behind it is before the feed's start, and was never delivered.
        let has_left_its_start = before <= cursor.last_created.minus(self.org.config.reach());
        let is_news = cursor.inherited.is_none_or(|inherited| !inherited.is_daily && inherited.before < before);
        if cursor.kinds == Some(Kinds::Both) && has_left_its_start && is_news {
            let by_hand = Inherited { before, until: before, is_daily: false, has_files: false, is_by_hand: true };
            cursor.inherited = Some(Inherited { before, ..cursor.inherited.unwrap_or(by_hand) });
        }
        cursor.lacks_receipts = cursor.kinds == Some(Kinds::Both) && cursor.newest_named().is_some();
        cursor
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::fresh(first_run.minus(self.org.config.lookback()), self.org.kinds())
    }

    fn mark(&self, cursor: &Cursor) -> Mark {
        Mark::Time(cursor.last_created)
    }

    fn start_time(&self, cursor: &Cursor) -> Option<Timestamp> {
        Some(cursor.since())
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let now = self.org.now(from.map(Cursor::since)).await?;
        self.org.client.opened(now, &self.event_type).await
    }

    async fn read(&self, range: &Range, mut cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        let (org, mut receipts) = (&*self.org, Receipts::default());
        // Boxed here and below, since each layer would hold several copies of a call and overflow a small stack.
        Box::pin(self.take_over(&mut cursor, &mut receipts, reading)).await?;
        let listed =
            org.files(cursor.since(), |file| file.is_of(&self.event_type) && !cursor.has_inherited(file)).await?;
        let days = |is_daily| {
            BTreeSet::from_iter(listed.iter().filter(|it| it.is_daily == is_daily).map(|it| day_of(it.log_date())))
        };
        if org.history.is_some() && !days(false).is_subset(&days(true)) {
            reading.remark(Note::HourlyAlone);
        }
        let type_check = Box::pin(event_type::check(org, &self.event_type, cursor.type_check, reading.now())).await?;
        Box::pin(flag_expired_files(org, &cursor, reading)).await?;
        let oldest = OldestFile::renewed(cursor.oldest, org, reading.now()).await;
        cursor.oldest = cursor.oldest.or(oldest);
        self.take_up_misfits(&mut cursor, &mut receipts, reading).await?;

        let seen = receipts.seen_among(&listed, &cursor, reading).await?;
        let end = range.times().end;
        // The present second may be read too, since `seen` tells its files apart.
        let is_in_range =
            |file: &LogFile| file.created_date < end || file.created_date == end && range.horizon.quiet.is_some();
        if org.history.is_some() && !listed.iter().all(is_in_range) {
            reading.remark(Note::Ahead);
        }
        let new: Vec<&LogFile> =
            listed.iter().filter(|file| is_in_range(file) && !seen.contains(&file.key())).collect();
        let lengths = new.iter().map(|file| file.length()).chain(cursor.open.iter().map(|open| open.length));
        let download = Download::new(org, lengths.fold(0, u64::saturating_add));
        let mut round = Round { feed: self, listed: &listed, cursor, seen, receipts, download };
        Box::pin(self.read_in_order(&mut round, &new, reading)).await?;

        let Round { mut cursor, seen, .. } = round;
        if !new.iter().all(|file| seen.contains(&file.key())) {
            return Err(Fault::OutOfTime("reading files that had failed".to_owned()));
        }
        // Last, so that a run which ends inside a failed file does not pass for one that made progress.
        (cursor.oldest, cursor.type_check) = (oldest, Some(type_check));
        cursor.move_to(end, org.config.reach(), &seen);
        reading.advance(cursor).await
    }
}

impl TypeFeed {
    /// Reads the file that the last run was in, then the new ones, then the Daily files that only add to Hourly
    /// ones, and last those that have failed before.
    async fn read_in_order(
        &self,
        round: &mut Round<'_>,
        new: &[&LogFile],
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<(), Fault> {
        round.close_abandoned(reading);
        let (mut failed, unfinished): (Vec<_>, Vec<_>) =
            round.cursor.open.iter().cloned().partition(|open| open.failed);
        let reach = self.org.config.reach();
        let new = new.iter().map(|file| (OpenFile::from(*file), round.cursor.was_shipped(file)));
        let queue: Vec<_> = unfinished.into_iter().map(|file| (file, false)).chain(new).collect();

        let (mut put_off, mut troubles) = (Vec::new(), Vec::new());
        for (mut file, was_shipped) in queue {
            let is_new = round.seen.insert(file.file.clone());
            round.cursor.move_to(file.file.0, reach, &round.seen);
            if was_shipped {
                round.receipts.add(file.day(), Receipt::on_trust(&file), reading);
            } else if file.is_daily && self.org.kinds() == Kinds::Both && round.cursor.open.len() < MOST_WAITING / 2 {
                round.cursor.keep_open(&file);
                put_off.push(file);
            } else if let Some(trouble) = round.read(&mut file, reading).await? {
                if is_new && round.cursor.open.len() > MOST_WAITING {
                    // No room to carry it, so it is left ahead of the cursor.
                    round.seen.remove(&file.file);
                    round.cursor.close(&file.file);
                    round.cursor.move_to(file.file.0, reach, &round.seen);
                    reading.advance(round.cursor.clone()).await?;
                    break;
                }
                troubles.push((file, trouble));
            }
        }
        for mut file in put_off {
            troubles.extend(round.read(&mut file, reading).await?.map(|trouble| (file, trouble)));
        }
        // Judged only now, when it is known whether their neighbours were served.
        for (file, trouble) in troubles {
            round.report(&file, trouble, reading).await?;
        }

        failed.sort_by_key(|file| (file.is_unlike(), file.waited > 0));
        let mut retries = Retries::default();
        for mut file in failed {
            if !retries.are_worthwhile() && file.waited == 0 {
                continue;
            }
            if let Some(trouble) = round.read(&mut file, reading).await? {
                retries.note(round.report(&file, trouble, reading).await?);
            }
        }
        Ok(())
    }

    /// Puts each odd row of the listing in the quarantine, and opens its file if the row says which that is.
    async fn take_up_misfits(
        &self,
        cursor: &mut Cursor,
        receipts: &mut Receipts,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<(), Fault> {
        for Misfit { row, reason, file } in self.org.misfits().await {
            let is_ours = file.is_of(&self.event_type);
            let may_be_ours = is_ours || !file.has_type() && !self.org.config.has_wildcard();
            // The open files are read first, and a later poll takes up the rest.
            if cursor.open.len() >= MOST_WAITING {
                reading.lack_evidence();
                break;
            }
            if !may_be_ours || !cursor.set_aside(if file.id.is_empty() { &row } else { &file.id }) {
                continue;
            }
            if is_ours && !file.id.is_empty() {
                // The cursor names only the latest of these.
                if cursor.open.iter().any(|open| open.file == file.key()) || receipts.has(&file, reading).await? {
                    continue;
                }
                cursor.keep_open(&(&file).into());
            }
            reading.misfits().unplaced(&row, None, reason);
            reading.advance(cursor.clone()).await?;
        }
        Ok(())
    }
}
