//! A checkpoint that is gone, though the bucket shows that the feed has run.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::lease::Lease;
use crate::config::Sweeps;
use crate::model::time::TimeExt;
use crate::model::{Fault, StorageError};
use crate::storage::bookmarks::{Bookmark, Bookmarks, Lives};
use crate::storage::checkpoint::{Bookmarked, Checkpoint};
use crate::storage::ledger;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{feed_key, printing_key};

/// Starts the cause of the flag that a run raises when it has put a checkpoint back.
pub(crate) const WAS_LOST: &str = "its checkpoint was lost";
/// By how much the clocks of two runs may differ.
const SKEW: Duration = Duration::from_mins(5);

impl Lease<'_> {
    /// Gives a checkpoint that has no bookmark the one that it had, or a new one. A feed with no position of its own
    /// must not start without knowing.
    pub(super) async fn find_bookmark(&mut self) -> Result<(), Fault> {
        if !self.run.keeps_bookmarks || self.checkpoint.bookmark.is_some() {
            return Ok(());
        }
        let found = self.run.while_fetching(Box::pin(self.look_for_bookmark())).await;
        match found.unwrap_or_else(|| Err(Fault::OutOfTime("looking for the feed's bookmark".to_owned()))) {
            Err(fault) if self.checkpoint.has_own_position() => {
                self.note_bucket_error(&fault);
                Ok(())
            }
            found => found,
        }
    }

    async fn look_for_bookmark(&mut self) -> Result<(), Fault> {
        let (bucket, key) = (self.run.quarantine, self.run.store.stored_key(&self.checkpoint.pk));
        let bookmarks = Bookmarks::new(bucket, &key);
        let lives = bookmarks.lives().await?;
        let keeps_position = self.checkpoint.has_own_position();
        let found = match bookmarks.earliest(lives.open()).await? {
            Some(Err(why)) if !keeps_position => {
                let key = &self.checkpoint.pk;
                return Err(Fault::Failed(format!(
                    "{WAS_LOST}, and {why}. Mend that, or give the position with `tidemark state set {key} VALUE`"
                )));
            }
            found => found.and_then(Result::ok),
        };
        let estimate = if keeps_position { None } else { estimated(bucket, &key, &lives, &self.checkpoint).await? };
        let has_a_past = estimate.is_some() || !lives.are_none_but(None);
        let objects = if has_a_past { bucket.names_of(&self.checkpoint.pk).await? } else { Vec::new() };

        // Nothing is awaited while the checkpoint is half changed.
        let is_new = self.checkpoint.last_turn.is_none() || !keeps_position;
        match (found, estimate) {
            (Some(bookmark), None) => self.take_up(bookmark),
            (_, Some(former)) => {
                let detail = estimate_in_words(&former);
                self.checkpoint.go_back_to(former, u64::max);
                self.raise_gap(&detail);
            }
            (None, None) => {}
        }
        if is_new && !lives.are_acknowledged_with(&objects) {
            self.checkpoint.flag_objects(objects.len());
        }
        if self.checkpoint.bookmark.is_none() {
            // By its first attempt, so that a run which is killed here leaves no second life behind.
            let life = self.checkpoint.first_attempt.unwrap_or_default().as_millisecond().to_string();
            let life = if lives.has_ended(&life) { self.run.runtime.unique_id() } else { life };
            self.checkpoint.bookmark = Some(Bookmarked { life: life.clone(), serial: 0, written: None });
            // The feed's start follows from it, even if no run ever ends. The end of this one tries again.
            _ = bookmarks.put(&life, &self.checkpoint, self.run.source.hides_values()).await;
        }
        Ok(())
    }

    fn take_up(&mut self, Bookmark { at, checkpoint: former }: Bookmark) {
        let own = &mut self.checkpoint;
        let is_first_copy = former.bookmark.as_ref().is_some_and(|bookmark| bookmark.serial == 0);
        let is_its_own = is_first_copy && former.first_attempt == own.first_attempt;
        let is_its_seed = former.first_attempt.is_none() && own.cursor.is_some();
        if is_its_own || is_its_seed || own.ledger.is_some() {
            own.take_flags_of(&former, u64::max);
            own.bookmark = former.bookmark.map(|bookmark| Bookmarked { written: None, ..bookmark });
            return;
        }
        let edit = own.was_moved().then(|| (own.cursor.clone(), own.last_good.clone()));
        let first_attempt = former.first_attempt.or(own.first_attempt);
        own.go_back_to(Checkpoint { first_attempt, ..former }, u64::max);
        // What a person has set since still holds, and now has the sweeps that were due.
        match edit {
            Some((Some(Value::String(cursor)), Some(set))) if cursor == set => own.set_by_hand(set),
            Some((cursor, _)) => own.cursor = cursor,
            None => self.raise_reset(&format!(
                "{WAS_LOST}, so it went on from its bookmark of {at:.0}. Nothing was passed over"
            )),
        }
    }
}

/// A checkpoint that starts early enough, where only a ledger tells of a time before `own`. `key` is as it is stored.
pub(crate) async fn estimated(
    bucket: &Quarantine,
    key: &str,
    lives: &Lives,
    own: &Checkpoint,
) -> Result<Option<Checkpoint>, StorageError> {
    if key != feed_key(key) || !lives.are_none_but(own.life()) {
        return Ok(None);
    }
    let mut times = ledger::times_written(&*bucket.blobs, key).await?;
    times.retain(|time| own.last_good.is_none() || own.first_attempt.is_none_or(|began| time.plus(SKEW) < began));
    let (Some(first), Some(last)) = (times.iter().min(), times.iter().max()) else { return Ok(None) };
    // Printing writes to the same ledger.
    if !Bookmarks::new(bucket, &printing_key(key)).lives().await?.are_none_but(None) {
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
