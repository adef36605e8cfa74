//! One event type's feed: which files to read, and in what order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::config::Interval;
use tidemark_core::time::{TimeExt, parse_time};
use tidemark_core::{Blame, Fault, Feed, Mark, Opened, Steps, Unreadable};

use crate::copy::whole_copy;
use crate::cursor::{Cursor, FileKey, OpenFile};
use crate::download::{Download, Failure, Trouble, path};
use crate::listing::Org;
use crate::log_file::{LogFile, Misfit};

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

    fn start(&self, first_run: Timestamp) -> Cursor {
        Cursor::at(first_run.minus(self.org.config.lookback()).max(Timestamp::UNIX_EPOCH))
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

    /// Reads the file that the last run was in, then the new ones, and last those that have failed before.
    async fn poll(&self, mut cursor: Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        let config = &self.org.config;
        let is_ours = |file: &LogFile| file.event_type().eq_ignore_ascii_case(&self.event_type);
        let listed = self.org.files(cursor.since(), |file| is_ours(file) && !cursor.was_shipped(file)).await?;
        self.take_up_misfits(&mut cursor, steps).await?;
        let (bound, reach) = (steps.bound(config.settle_window()), config.sweep_after());
        let mut seen = cursor.seen_among(&listed);
        // The present second may be read too, since `seen` tells its files apart.
        let is_settled = |file: &LogFile| {
            if config.settle_window().is_zero() { file.created_date <= bound } else { file.created_date < bound }
        };
        let new: Vec<OpenFile> =
            listed.iter().filter(|f| is_settled(f) && !seen.contains(&f.key())).map(Into::into).collect();

        // Its Id now serves other content, to which the row count does not apply.
        for replaced in cursor.open.extract_if(.., |open| listed.iter().any(|file| is_newer_with_id(file, &open.file)))
        {
            steps.readable(&replaced.position());
        }
        let (failed, unfinished): (Vec<_>, Vec<_>) = cursor.open.iter().cloned().partition(|open| open.failed);
        let expected = [&unfinished, &new, &failed].into_iter().flatten().map(|file| file.length);
        let mut download = Download::new(&self.org, expected.fold(0, u64::saturating_add));

        let mut troubles = Vec::new();
        for mut file in unfinished.into_iter().chain(new) {
            let is_new = seen.insert(file.file.clone());
            cursor.move_to(file.file.0, reach, &seen);
            let Some(trouble) = self.read(&mut download, &mut file, &listed, &mut cursor, steps).await? else {
                continue;
            };
            if is_new && cursor.open.len() > MOST_OPEN {
                // No room to carry it, so it is left ahead of the cursor.
                seen.remove(&file.file);
                cursor.close(&file.file);
                cursor.move_to(file.file.0, reach, &seen);
                steps.advance(cursor.clone()).await?;
                break;
            }
            troubles.push((file, trouble));
        }
        // Judged only now, when it is known whether their neighbours were served.
        for (file, trouble) in troubles {
            self.report(&file, trouble, &mut cursor, steps).await?;
        }

        let mut fruitless = 0;
        for mut file in failed {
            if let Some(trouble) = self.read(&mut download, &mut file, &listed, &mut cursor, steps).await? {
                fruitless += usize::from(!self.report(&file, trouble, &mut cursor, steps).await?);
            }
            if fruitless >= MOST_FRUITLESS_RETRIES {
                break;
            }
        }
        if !listed.iter().all(|file| !is_settled(file) || seen.contains(&file.key())) {
            return Err(Fault::OutOfTime("reading files that had failed".to_owned()));
        }
        // Last, so that a run which ends inside a failed file does not pass for one that made progress.
        cursor.move_to(bound, reach, &seen);
        steps.advance(cursor).await
    }
}

impl TypeFeed {
    /// Puts each odd row of the listing in the quarantine, and opens its file if the row says which that is.
    async fn take_up_misfits(&self, cursor: &mut Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        for Misfit { row, reason, file } in self.org.misfits().await {
            let is_ours = file.event_type().eq_ignore_ascii_case(&self.event_type);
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
                cursor.keep_open(&(&file).into());
            }
            steps.set_aside(&row, None, reason);
            steps.advance(cursor.clone()).await?;
        }
        Ok(())
    }

    /// Reads a file to its end, or leaves it open and says what is wrong with it.
    async fn read(
        &self,
        download: &mut Download<'_>,
        file: &mut OpenFile,
        listed: &[LogFile],
        cursor: &mut Cursor,
        steps: &mut Steps<'_, Self>,
    ) -> Result<Option<Trouble>, Fault> {
        let trouble = match download.read(file, cursor, steps).await {
            Ok(()) => None,
            Err(Failure::Poll(fault)) => return Err(fault),
            Err(Failure::File(trouble)) if trouble.is_gone() && self.has_replacement(file, listed) => None,
            Err(Failure::File(trouble)) => Some(trouble),
        };
        if trouble.is_some() {
            file.failed = true;
            cursor.keep_open(file);
        } else {
            steps.readable(&file.position());
            cursor.close(&file.file);
        }
        steps.advance(cursor.clone()).await.map(|()| trouble)
    }

    fn has_replacement(&self, old: &OpenFile, listed: &[LogFile]) -> bool {
        self.org.config.interval == Interval::Daily
            && listed.iter().any(|file| file.log_date() == old.log_date && file.created_date > old.file.0)
    }

    /// False if that brought the file no nearer to being skipped.
    async fn report(
        &self,
        file: &OpenFile,
        trouble: Trouble,
        cursor: &mut Cursor,
        steps: &mut Steps<'_, Self>,
    ) -> Result<bool, Fault> {
        let client = &self.org.client;
        let blame = trouble.blame(self.org.has_served_a_file.load(Relaxed));
        let mut beyond = cursor.clone();
        beyond.close(&file.file);
        let refetch = format!("GET {}; its first {} rows were delivered", path(client, file), file.rows);
        let item = Unreadable::new(file.position(), trouble.to_string(), blame);
        if steps.unreadable(item.skippable(beyond.clone(), refetch, whole_copy(client, file, &trouble))).await? {
            *cursor = beyond;
            return Ok(true);
        }
        Ok(matches!(blame, Blame::Item | Blame::Server { neighbours_served: true }))
    }
}

fn is_newer_with_id(file: &LogFile, FileKey(created, id): &FileKey) -> bool {
    file.id == *id && file.created_date > *created
}
