//! A checkpoint that is gone, though the bucket shows that the feed has run.

use jiff::Timestamp;

use super::Position;
use super::lease::Lease;
use crate::config::Sweeps;
use crate::model::time::{SKEW, TimeExt};
use crate::model::{Fault, StorageError};
use crate::source::Side;
use crate::storage::bookmarks::{Bookmark, Bookmarks, Lives};
use crate::storage::checkpoint::{Bookmarked, Checkpoint};
use crate::storage::ledger;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{feed_key, printing_key};

/// Starts the cause of the flag that a run raises when it has put a checkpoint back.
pub(crate) const WAS_LOST: &str = "its checkpoint was lost";

impl Lease<'_> {
    /// Gives a checkpoint that has no bookmark the one that it had, or a new one. A feed with no position of its own
    /// must not start without knowing.
    pub(super) async fn find_bookmark(&mut self) -> Result<(), Fault> {
        self.flag_what_was_set_aside().await?;
        if !self.run.keeps_bookmarks || self.checkpoint.bookmark.is_some() {
            return Ok(());
        }
        let found = self.run.while_fetching(Box::pin(self.look_for_bookmark())).await;
        match found.unwrap_or_else(|| Err(Fault::OutOfTime("looking for the feed's bookmark".to_owned()))) {
            Err(fault) if self.checkpoint.has_trusted_position() => {
                self.note_bucket_error(&fault);
                Ok(())
            }
            found => found,
        }
    }

    /// A backfill or a repair only starts again, but what it had set aside must not lose its flag.
    pub(super) async fn flag_what_was_set_aside(&mut self) -> Result<(), Fault> {
        if !has_yet_to_count_objects(&self.checkpoint) {
            return Ok(());
        }
        let (bucket, key) = (self.run.quarantine, &self.checkpoint.pk);
        let (bookmarks, late) = (Bookmarks::new(bucket, key), || Fault::OutOfTime("listing the quarantine".to_owned()));
        let remains = futures::future::try_join(bucket.names_of(key), bookmarks.lives());
        let (objects, lives) = self.run.while_delivering(Box::pin(remains)).await.ok_or_else(late)??;
        if !lives.have_dismissed(&objects) {
            self.checkpoint.flag_objects(objects.len());
        }
        Ok(())
    }

    async fn look_for_bookmark(&mut self) -> Result<(), Fault> {
        let (bucket, key) = (self.run.quarantine, self.run.store.stored_key(&self.checkpoint.pk));
        let bookmarks = Bookmarks::new(bucket, &key);
        // In this order, since a run that sets anything aside has written its bookmark.
        let objects = bucket.names_of(&self.checkpoint.pk).await;
        let lives = bookmarks.lives().await?;
        let (keeps_position, can_go_on_without) =
            (self.checkpoint.has_own_position(), self.checkpoint.has_trusted_position());
        let found = match bookmarks.earliest(lives.open()).await? {
            Some(Ok(bookmark)) => Some(bookmark),
            Some(Err(_)) if self.checkpoint.given_by_hand().is_some() => {
                futures::future::try_join_all(Vec::from_iter(lives.open()).into_iter().map(|it| bookmarks.end(it)))
                    .await?;
                None
            }
            Some(Err(why)) => {
                let key = &self.checkpoint.pk;
                return Err(Fault::Failed(format!(
                    "{WAS_LOST}, and {why}. Mend that, or give the position with `tidemark state set {key} VALUE`"
                )));
            }
            None => None,
        };
        let estimate = if keeps_position { None } else { estimated(bucket, &key, &lives, &self.checkpoint).await? };
        let is_first_run = self.checkpoint.last_turn.is_none() && self.checkpoint.consecutive_failures == 1;
        let objects = match objects {
            Err(_) if lives.are_none_but(None) => Vec::new(),
            objects => objects?,
        };
        let is_unexplained =
            is_first_run && !keeps_position && !objects.is_empty() && is_unknown(bucket, &key, &lives, None).await?;

        // Nothing is awaited while the checkpoint is half changed.
        let has_gone_back = match (found, estimate) {
            (Some(bookmark), None) => self.take_up(bookmark),
            (_, Some(former)) => {
                let detail = estimate_in_words(&former);
                self.checkpoint.resume_from(former, Position::marks_of(self.feed));
                self.raise_gap(&detail);
                true
            }
            (None, None) if is_unexplained => {
                self.raise_gap(
                    "it starts afresh, though the quarantine shows that it has run; use `tidemark state set`",
                );
                false
            }
            (None, None) => false,
        };
        if (has_gone_back || is_first_run || !lives.are_none_but(self.checkpoint.life()))
            && !lives.have_dismissed(&objects)
        {
            self.checkpoint.flag_objects(objects.len());
        }
        if self.checkpoint.bookmark.is_none() {
            // By its first attempt, so that a run which is killed here leaves no second life behind.
            let life = self.checkpoint.first_attempt.unwrap_or_default().as_millisecond().to_string();
            let life = if lives.has_ended(&life) { self.run.runtime.unique_id() } else { life };
            self.checkpoint.bookmark = Some(Bookmarked { life: life.clone(), ..Bookmarked::default() });
            // The feed's start follows from it, even if no run ever ends. And a ledger without it would tell of a loss.
            let stored = bookmarks.put(&life, &self.checkpoint, self.run.source.hides_values()).await;
            self.checkpoint.bookmark.take_if(|_| stored.is_err() && !can_go_on_without);
            stored?;
        }
        Ok(())
    }

    /// False if the checkpoint knows as much as the bookmark does.
    fn take_up(&mut self, Bookmark { at, checkpoint: former }: Bookmark) -> bool {
        let own = &mut self.checkpoint;
        let is_first_copy = former.bookmark.as_ref().is_some_and(|bookmark| bookmark.serial == 0);
        let is_its_own = is_first_copy && former.first_attempt == own.first_attempt;
        let is_its_seed = former.first_attempt.is_none() && own.cursor.is_some();
        let began_later = own.first_attempt.zip(former.first_attempt).is_some_and(|(own, its)| own > its.plus(SKEW));
        if own.ledger.is_some() && began_later {
            // It has run without its bookmark, perhaps from past a gap. With a life of its own, that is flagged.
            return false;
        }
        // Its own copy may have a seed's cursor that the run did not live to commit.
        if is_its_own && (own.cursor.is_some() || former.cursor.is_none()) || is_its_seed || own.ledger.is_some() {
            own.take_flags_of(&former, u64::max);
            (own.bookmark, own.first_attempt) = (former.bookmark, former.first_attempt.or(own.first_attempt));
            return false;
        }
        let is_older_than_its_seed = former.first_attempt.is_none() && own.first_attempt.is_some_and(|own| own < at);
        let was_lost = !own.was_moved() && !is_older_than_its_seed && !is_its_own;
        own.resume_from(former, Position::marks_of(self.feed));
        if was_lost {
            self.raise_reset(&format!(
                "{WAS_LOST}, so it went on from its bookmark of {at:.0}. Nothing was passed over"
            ));
        }
        true
    }
}

/// Whether it is of a backfill or a repair that has done nothing yet. These have no bookmark, so it may have taken the
/// place of a lost one, whose objects in the quarantine it does not count.
pub(crate) fn has_yet_to_count_objects(checkpoint: &Checkpoint) -> bool {
    let has_begun = checkpoint.cursor.is_some() || checkpoint.last_delivered.is_some();
    let has_counted = checkpoint.quarantined > 0 || checkpoint.pages_skipped.is_some_and(|pages| pages > 0);
    matches!(Side::of(&checkpoint.pk), Some(Side::Backfill | Side::Repair)) && !has_begun && !has_counted
}

/// Whether the feed has had no life but `own`. Printing shares its ledger and its quarantine, and so counts too.
async fn is_unknown(bucket: &Quarantine, key: &str, lives: &Lives, own: Option<&str>) -> Result<bool, StorageError> {
    Ok(key == feed_key(key)
        && lives.are_none_but(own)
        && Bookmarks::new(bucket, &printing_key(key)).lives().await?.are_none_but(None))
}

/// A checkpoint that starts early enough, where only a ledger tells of a time before `own`. `key` is as it is stored.
pub(crate) async fn estimated(
    bucket: &Quarantine,
    key: &str,
    lives: &Lives,
    own: &Checkpoint,
) -> Result<Option<Checkpoint>, StorageError> {
    // An audit's ledger tells of no poll.
    if !lives.are_none_but(own.life()) || Side::of(key) == Some(Side::Audit) {
        return Ok(None);
    }
    let mut times = ledger::times_written(&*bucket.blobs, key).await?;
    let has_run = own.life().is_some() || own.last_good.is_some();
    times.retain(|time| !has_run || own.first_attempt.is_none_or(|began| time.plus(SKEW) < began));
    let (Some(first), Some(last)) = (times.iter().min(), times.iter().max()) else { return Ok(None) };
    // Listed again, since a run that has taken over from this one writes its bookmark before its ledger.
    if !is_unknown(bucket, key, &Bookmarks::new(bucket, key).lives().await?, own.life()).await? {
        return Ok(None);
    }
    // What was still to be swept is read again too.
    let first_attempt: Timestamp = last.minus(Sweeps::default().last()).max(*first).minus(SKEW);
    Ok(Some(Checkpoint { first_attempt: Some(first_attempt), origin: own.origin.clone(), ..Checkpoint::default() }))
}

pub(crate) fn estimate_in_words(estimated: &Checkpoint) -> String {
    format!(
        "its checkpoint is gone and it has no bookmark, but a ledger shows that it has run. It starts as if its first \
         run were at {:.0}. If it was further behind than that, use `tidemark state set`",
        estimated.first_attempt.unwrap_or_default()
    )
}
