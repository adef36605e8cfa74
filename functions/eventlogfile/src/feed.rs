//! One event type's feed: which files to read, and in what order.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::model::time::{TimeExt, parse_time};
use tidemark_core::model::{Fault, Mark};
use tidemark_core::engine::{Feed, Opened, Steps};

use crate::cursor::{Cursor, Inherited, OpenFile};
use crate::download::Download;
use crate::event_type;
use crate::expiry::{Witness, flag_expired_files};
use crate::listing::Org;
use crate::log_file::{Kinds, LogFile, Misfit};
use crate::reading::Reading;
use crate::receipts::{Receipt, Receipts};

/// With this many files failing it is not the files, and the checkpoint must stay small.
const MOST_OPEN: usize = 24;
/// In an outage, trying every failed file in every poll would spend the org's API quota.
const MOST_FRUITLESS_RETRIES: usize = 3;

pub(crate) struct TypeFeed {
    pub org: Arc<Org>,
    pub event_type: String,
}

impl Feed for TypeFeed {
    type Cursor = Cursor;

    fn can_skip(&self) -> bool {
        true
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        parse_time(position).map(Cursor::at)
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
        cursor.checked(self.org.config.sweep_after())
    }

    /// An edit starts a new ledger, which has no receipts for the files behind the cursor.
    fn after_edit(&self, mut cursor: Cursor) -> Cursor {
        let before = cursor.since();
        // Until then, what lies behind it is before the feed's start, and was never delivered.
        let has_left_its_start = before <= cursor.last_created.minus(self.org.config.sweep_after());
        let is_news = cursor.inherited.is_none_or(|inherited| !inherited.is_daily && inherited.before < before);
        if cursor.kinds == Some(Kinds::Both) && has_left_its_start && is_news {
            let by_hand = Inherited { before, until: before, is_daily: false, has_files: false, is_by_hand: true };
            cursor.inherited = Some(Inherited { before, ..cursor.inherited.unwrap_or(by_hand) });
        }
        cursor
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::fresh(first_run.minus(self.org.config.lookback()), self.org.kinds())
    }

    fn mark(&self, cursor: &Cursor) -> Mark {
        Mark::Time(cursor.last_created)
    }

    fn retention(&self) -> Option<Duration> {
        Some(self.org.config.retention())
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let now = self.org.now(from.map(Cursor::since)).await?;
        self.org.client.opened(now, &self.event_type).await
    }

    async fn poll(&self, mut cursor: Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        let (org, mut receipts) = (&*self.org, Receipts::default());
        // Boxed here and below, since each layer would hold several copies of a call and overflow a small stack.
        Box::pin(self.take_over(&mut cursor, &mut receipts, steps)).await?;
        let listed =
            org.files(cursor.since(), |file| file.is_of(&self.event_type) && !cursor.has_inherited(file)).await?;
        let type_check = Box::pin(event_type::check(org, &self.event_type, cursor.type_check, steps.now())).await?;
        Box::pin(flag_expired_files(org, &cursor, steps)).await?;
        let witness = Witness::renewed(cursor.witness, org, steps.now()).await;
        cursor.witness = cursor.witness.or(witness);
        self.take_up_misfits(&mut cursor, &mut receipts, steps).await?;

        let seen = receipts.seen_among(&listed, &cursor, steps).await?;
        let bound = steps.bound(org.config.settle_window());
        // The present second may be read too, since `seen` tells its files apart.
        let is_settled = |file: &LogFile| {
            if org.config.settle_window().is_zero() { file.created_date <= bound } else { file.created_date < bound }
        };
        let new: Vec<&LogFile> = listed.iter().filter(|file| is_settled(file) && !seen.contains(&file.key())).collect();
        let lengths = new.iter().map(|file| file.length()).chain(cursor.open.iter().map(|open| open.length));
        let download = Download::new(org, lengths.fold(0, u64::saturating_add));
        let mut reading = Reading { feed: self, listed: &listed, cursor, seen, receipts, download };
        Box::pin(self.read_in_order(&mut reading, &new, steps)).await?;

        let Reading { mut cursor, seen, .. } = reading;
        if !new.iter().all(|file| seen.contains(&file.key())) {
            return Err(Fault::OutOfTime("reading files that had failed".to_owned()));
        }
        // Last, so that a run which ends inside a failed file does not pass for one that made progress.
        (cursor.witness, cursor.type_check) = (witness, Some(type_check));
        cursor.move_to(bound, org.config.sweep_after(), &seen);
        steps.advance(cursor).await
    }
}

impl TypeFeed {
    /// Reads the file that the last run was in, then the new ones, then the Daily files that only add to Hourly
    /// ones, and last those that have failed before.
    async fn read_in_order(
        &self,
        reading: &mut Reading<'_>,
        new: &[&LogFile],
        steps: &mut Steps<'_, Self>,
    ) -> Result<(), Fault> {
        reading.close_replaced(steps);
        let (mut failed, unfinished): (Vec<_>, Vec<_>) =
            reading.cursor.open.iter().cloned().partition(|open| open.failed);
        let reach = self.org.config.sweep_after();
        let new = new.iter().map(|file| (OpenFile::from(*file), reading.cursor.was_shipped(file)));
        let queue: Vec<_> = unfinished.into_iter().map(|file| (file, false)).chain(new).collect();

        let (mut put_off, mut troubles) = (Vec::new(), Vec::new());
        for (mut file, was_shipped) in queue {
            let is_new = reading.seen.insert(file.file.clone());
            reading.cursor.move_to(file.file.0, reach, &reading.seen);
            if was_shipped {
                reading.receipts.add(file.day(), Receipt::on_trust(&file), steps);
            } else if file.is_daily && self.org.kinds() == Kinds::Both && reading.cursor.open.len() < MOST_OPEN / 2 {
                reading.cursor.keep_open(&file);
                put_off.push(file);
            } else if let Some(trouble) = reading.read(&mut file, steps).await? {
                if is_new && reading.cursor.open.len() > MOST_OPEN {
                    // No room to carry it, so it is left ahead of the cursor.
                    reading.seen.remove(&file.file);
                    reading.cursor.close(&file.file);
                    reading.cursor.move_to(file.file.0, reach, &reading.seen);
                    steps.advance(reading.cursor.clone()).await?;
                    break;
                }
                troubles.push((file, trouble));
            }
        }
        for mut file in put_off {
            troubles.extend(reading.read(&mut file, steps).await?.map(|trouble| (file, trouble)));
        }
        // Judged only now, when it is known whether their neighbours were served.
        for (file, trouble) in troubles {
            reading.report(&file, trouble, steps).await?;
        }

        failed.sort_by_key(|file| (file.is_unlike(), file.waited > 0));
        let mut fruitless = 0;
        for mut file in failed {
            if fruitless >= MOST_FRUITLESS_RETRIES && file.waited == 0 {
                continue;
            }
            if let Some(trouble) = reading.read(&mut file, steps).await? {
                fruitless += usize::from(!reading.report(&file, trouble, steps).await?);
            }
        }
        Ok(())
    }

    /// Puts each odd row of the listing in the quarantine, and opens its file if the row says which that is.
    async fn take_up_misfits(
        &self,
        cursor: &mut Cursor,
        receipts: &mut Receipts,
        steps: &mut Steps<'_, Self>,
    ) -> Result<(), Fault> {
        for Misfit { row, reason, file } in self.org.misfits().await {
            let is_ours = file.is_of(&self.event_type);
            let may_be_ours = is_ours || !file.has_type() && !self.org.config.has_wildcard();
            // The open files are read first, and a later poll takes up the rest.
            if cursor.open.len() >= MOST_OPEN {
                steps.lack_evidence();
                break;
            }
            if !may_be_ours || !cursor.set_aside(if file.id.is_empty() { &row } else { &file.id }) {
                continue;
            }
            if is_ours && !file.id.is_empty() {
                // The cursor names only the latest of these.
                if cursor.open.iter().any(|open| open.file == file.key()) || receipts.has(&file, steps).await? {
                    continue;
                }
                cursor.keep_open(&(&file).into());
            }
            steps.set_aside(&row, None, reason);
            steps.advance(cursor.clone()).await?;
        }
        Ok(())
    }
}
