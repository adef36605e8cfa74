//! What a run leaves in the bucket as it ends: its incidents, and now and then a bookmark.

use std::time::Duration;

use jiff::Timestamp;

use super::lease::{LONGEST_NOTE, Lease, Stop};
use crate::model::time::TimeExt;
use crate::model::{Fault, StorageError};
use crate::storage::bookmarks::{Bookmark, Bookmarks};
use crate::storage::checkpoint::{Bookmarked, Checkpoint};

/// At most this much is sent again after a lost table.
const BETWEEN_BOOKMARKS: Duration = Duration::from_hours(1);
/// For a feed that has delivered nothing, or whose chain has the cursor of each delivery. Its position must still not
/// age past the source's retention.
const BETWEEN_IDLE_BOOKMARKS: Duration = Duration::from_hours(6);
const PATIENCE: Duration = Duration::from_secs(10);

/// What is to go to the bucket. The checkpoint has been stored, so the lease was still this run's.
#[must_use]
pub(super) struct Due {
    bookmark: bool,
    history: bool,
}

impl Lease<'_> {
    pub(super) async fn prepare_to_remember(&mut self) -> Result<Due, Stop> {
        let (now, digest) = (self.run.runtime.now(), digest_of_news(&self.checkpoint));
        let has_time = now < self.run.budget.stop_remembering;
        let last_delivered = self.checkpoint.last_delivered.filter(|_| self.run.archive.is_none());
        let wait = |at: &Timestamp| if last_delivered > Some(*at) { BETWEEN_BOOKMARKS } else { BETWEEN_IDLE_BOOKMARKS };
        let is_stale = |bookmark: &&mut Bookmarked| {
            let written = bookmark.written.as_ref();
            has_time && written.is_none_or(|(at, of)| *of != digest || now.elapsed_since(*at) >= wait(at))
        };
        let stale = self.checkpoint.bookmark.as_mut().filter(is_stale);
        let bookmark = stale.map(|bookmark| bookmark.announce(self.run.runtime.unique_id())).is_some();
        let history = has_time && !self.checkpoint.unrecorded.is_empty();
        if bookmark || history {
            self.write().await?;
        }
        Ok(Due { bookmark, history })
    }

    /// A failure costs no record, so it fails no poll. It shows in `status`, and the next run tries again.
    pub(super) async fn remember(&mut self, due: Due) {
        if !due.bookmark && !due.history {
            return;
        }
        let run = self.run;
        let limit = run.budget.stop_remembering.min(run.runtime.now().plus(PATIENCE));
        let work = async {
            let recorded = self.record_history().await;
            let bookmarked = if due.bookmark { self.write_bookmark().await } else { Ok(()) };
            recorded.and(bookmarked).map_err(Fault::from)
        };
        let silent = || Err(Fault::Failed("the bucket did not answer in time".to_owned()));
        match run.with_grace_until(limit, Box::pin(work)).await.unwrap_or_else(silent) {
            Ok(()) => _ = self.checkpoint.bucket_error.take_if(|_| self.checkpoint.bookmark.is_some()),
            Err(fault) => self.note_bucket_error(&fault),
        }
    }

    pub(super) fn note_bucket_error(&mut self, fault: &Fault) {
        let error = self.run.runtime.presentable(fault.to_string().as_bytes(), LONGEST_NOTE);
        tracing::warn!(key = self.checkpoint.pk, error, "the bookmark or the history is not up to date");
        self.checkpoint.bucket_error = Some(error);
    }

    async fn record_history(&mut self) -> Result<(), StorageError> {
        while let Some(happening) = self.checkpoint.unrecorded.first() {
            happening.store(&*self.run.quarantine.blobs).await?;
            self.checkpoint.unrecorded.remove(0);
        }
        Ok(())
    }

    async fn write_bookmark(&mut self) -> Result<(), StorageError> {
        let Some(mut own) = self.checkpoint.bookmark.clone() else { return Ok(()) };
        let (run, key) = (self.run, self.run.store.stored_key(&self.checkpoint.pk));
        let bookmarks = Bookmarks::new(run.quarantine, &key);
        let (has_ended, later) =
            futures::try_join!(bookmarks.has_ended(&own.life), bookmarks.later_than(&self.checkpoint))?;
        if has_ended {
            // A delete that was cut short, or a table from before one.
            own.life = run.runtime.unique_id();
        } else if let Some(Bookmark { at, checkpoint: later }) = later {
            let objects = run.quarantine.names_of(&self.checkpoint.pk).await?;
            own = later.bookmark.clone().unwrap_or(own);
            // Another ledger shows that its cursor was set in between, perhaps to before this one.
            match later.ledger == self.checkpoint.ledger {
                true => {
                    self.checkpoint.take_flags_of(&later, u64::max);
                    // One that was begun anew passes for an upgrade, and the audit would leave out what came before.
                    let begun = self.checkpoint.coverage.as_ref().and_then(|it| it.noted_from);
                    let older = later.coverage.filter(|it| it.noted_from < begun);
                    self.checkpoint.coverage = older.or(self.checkpoint.coverage.take());
                }
                false => self.checkpoint.go_back_to(with_outcome_of(&self.checkpoint, later), u64::max),
            }
            self.checkpoint.flag_objects(objects.len());
            self.raise_reset(&format!(
                "its checkpoint is older than its bookmark of {at:.0}, as in a restored table, so records are sent again"
            ));
        }
        self.checkpoint.bookmark = Some(own.clone());
        bookmarks.put(&own.life, &self.checkpoint, run.source.hides_values()).await?;
        let written = Some((run.runtime.now(), digest_of_news(&self.checkpoint)));
        self.checkpoint.bookmark = Some(Bookmarked { written, is_announced: false, ..own });
        Ok(())
    }
}

/// `other`, with what the run that is ending has noted in `own`.
fn with_outcome_of(own: &Checkpoint, other: Checkpoint) -> Checkpoint {
    let Checkpoint { last_turn, last_success, last_caught_up, last_held, last_error, held, paused, .. } = own.clone();
    Checkpoint { last_turn, last_success, last_caught_up, last_held, last_error, held, paused, ..other }
}

/// Of what a lost table must not take with it, even for an hour.
fn digest_of_news(checkpoint: &Checkpoint) -> String {
    let Checkpoint { ledger, origin, mark_salt, feeds, gap, cursor_reset, .. } = checkpoint;
    let flags = (checkpoint.flagged_counts(), gap.is_some(), cursor_reset.is_some());
    let news = serde_json::to_vec(&(ledger, origin, mark_salt, feeds, flags)).unwrap_or_default();
    format!("{:08x}", xxhash_rust::xxh3::xxh3_64(&news) as u32)
}
