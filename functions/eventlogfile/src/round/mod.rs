//! One poll's round of a feed's files: what it does to the cursor when one is finished, replaced or failing.

mod siblings;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use tidemark_core::model::Fault;
use tidemark_core::source::{Blame, Reading, Unreadable};

use crate::body::path;
use crate::copy::whole_copy;
use crate::cursor::{Cursor, OpenFile};
use crate::download::Download;
use crate::listing::TypeFeed;
use crate::log_file::{FileKey, LogFile};
use crate::receipts::{Receipt, Receipts};
use crate::trouble::{Failure, Trouble};

/// Daily files that are unlike their Hourly ones wait for a change of the config. Beyond this many, the oldest may be
/// skipped, or they would fill the cursor and stop the Hourly files.
const MOST_UNLIKE: usize = 7;

pub(crate) struct Round<'a> {
    pub feed: &'a TypeFeed,
    pub listed: &'a [LogFile],
    pub cursor: Cursor,
    /// The listed files that are taken up.
    pub seen: BTreeSet<FileKey>,
    pub receipts: Receipts,
    pub download: Download<'a>,
}

impl Round<'_> {
    /// Gives up the open files that no download will finish, since they are skipped or another stands in their place.
    pub(crate) fn close_abandoned(&mut self, reading: &mut Reading<'_, Cursor>) {
        for open in self.cursor.open.clone() {
            // Its Id now serves other content, to which the row count does not apply.
            let has_lost_id = self.listed.iter().any(|file| file.id == open.file.1 && file.created_date > open.file.0);
            if open.skipped || has_lost_id || open.is_unlike() && self.has_replacement(&open) {
                self.close(&open, reading);
            }
        }
    }

    /// Reads a file to its end, or leaves it open and says what is wrong with it.
    pub(crate) async fn read(
        &mut self,
        file: &mut OpenFile,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Option<Trouble>, Fault> {
        let siblings = Box::pin(self.siblings_of(file, reading)).await?;
        let trouble = match Box::pin(self.download.read(file, &siblings, &mut self.cursor, reading)).await {
            Ok(()) => None,
            Err(Failure::Poll(fault)) => return Err(fault),
            Err(Failure::File(trouble)) if trouble.is_gone() && self.has_replacement(file) => None,
            Err(Failure::File(trouble)) => Some(trouble),
        };
        if trouble.is_some() {
            file.failed = true;
            self.cursor.keep_open(file);
        } else {
            self.close(file, reading);
        }
        reading.advance(self.cursor.clone()).await.map(|()| trouble)
    }

    /// False if that brought the file no nearer to being skipped.
    pub(crate) async fn report(
        &mut self,
        file: &OpenFile,
        trouble: Trouble,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<bool, Fault> {
        let org = &self.feed.org;
        let blame = trouble.blame(org.has_served_a_file.load(Relaxed));
        let mut item = Unreadable::new(file.position(), trouble.to_string(), blame);
        let newer_unlike = self.cursor.open.iter().filter(|open| open.is_unlike() && open.file > file.file).count();
        if !file.is_unlike() || newer_unlike >= MOST_UNLIKE {
            let mut beyond = self.cursor.clone();
            beyond.keep_open(&OpenFile { skipped: true, ..file.clone() });
            let refetch = format!("GET {}; its first {} rows were delivered", path(&org.client, file), file.rows);
            item = item.skippable(beyond, refetch, whole_copy(&org.client, file, &trouble));
        }
        if Box::pin(reading.unreadable(item)).await? {
            self.close(file, reading);
            return reading.advance(self.cursor.clone()).await.map(|()| true);
        }
        Ok(matches!(blame, Blame::Item | Blame::Server { neighbours_served: true }))
    }

    fn close(&mut self, file: &OpenFile, reading: &mut Reading<'_, Cursor>) {
        reading.readable(&file.position());
        self.receipts.add(file.day(), Receipt::of(file), reading);
        self.cursor.close(&file.file);
    }

    fn has_replacement(&self, old: &OpenFile) -> bool {
        let replaces =
            |file: &LogFile| file.is_daily && file.log_date() == old.log_date && file.created_date > old.file.0;
        old.is_daily && self.listed.iter().any(replaces)
    }
}
