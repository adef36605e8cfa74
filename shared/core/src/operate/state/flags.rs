//! Answering a flag: accepting what it asks, dismissing it, or removing its checkpoint.

use std::collections::BTreeSet;

use super::{Desk, Reach, StoredState};
use crate::config::Config;
use crate::engine::{App, is_in_the_future};
use crate::model::{Error, Mark};
use crate::operate::Flag;
use crate::operate::health::{Remains, is_owned, source_named_in};
use crate::source::Side;
use crate::storage::bookmarks::SEED;
use crate::storage::chain::{Acceptance, Debtors};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::history::Happening;
use crate::storage::store::keep_trying_a_while;

const MOST_DISMISSED: usize = 32;
const MISSING: &str = Flag::Missing.as_str();

/// What an operator has accepted.
#[derive(Clone, Debug, PartialEq)]
pub enum Confirmed {
    /// The next poll may move to this mark, given as it may be shown.
    Jump(String),
    /// The cursor now belongs to this org or API.
    Origin(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Acknowledged {
    pub key: String,
    /// The names of the flags, and `lookback` for the note on that.
    pub cleared: Vec<&'static str>,
}

impl App {
    /// Accepts each feed's new origin, or else its held jump. Of several feeds, it takes those that wait for that.
    pub async fn state_confirm(&self, config: &Config, pattern: &str) -> Result<Vec<(String, Confirmed)>, Error> {
        let desk = Desk::to_act(self, config).await?;
        let mut keys = desk.select(pattern, desk.items.keys(), Reach::EveryKey)?;
        keys.retain(|key| {
            Some(desk.checkpoint(key)).is_some_and(|it| it.held.is_some() || it.refused_origin.is_some())
        });
        if keys.is_empty() {
            return Err(not_held(pattern));
        }
        keys.iter().try_for_each(|key| desk.confirm(key, &mut desk.checkpoint(key)).map(drop))?;
        let mut confirmed = Vec::new();
        for key in keys {
            confirmed.push((key.clone(), desk.edit(&key, |checkpoint| desk.confirm(&key, checkpoint)).await?));
        }
        Ok(confirmed)
    }

    /// Dismisses held jumps, and clears the flags of past incidents and of orphans.
    pub async fn state_ack(&self, config: &Config, pattern: &str) -> Result<Vec<Acknowledged>, Error> {
        let desk = Desk::to_act(self, config).await?;
        // A lost bucket must not keep a checkpoint's flags from being cleared.
        let remains = Remains::in_bucket(&desk.bucket, &*desk.store).await.unwrap_or_default();
        let mut all = Vec::new();
        let flagged = remains.iter().filter(|(_, left)| !left.are_dismissed()).map(|(key, _)| key);
        for key in desk.select(pattern, desk.items.keys().chain(flagged), Reach::OwnKey)? {
            let cleared = desk.acknowledge(&key, &remains.get(&key).cloned().unwrap_or_default()).await?;
            all.push(Acknowledged { key, cleared });
        }
        Ok(all)
    }

    /// Removes checkpoints, and returns what they held. The bucket is told first, or a run would put them back.
    pub async fn state_delete(&self, config: &Config, pattern: &str) -> Result<Vec<StoredState>, Error> {
        let desk = Desk::to_act(self, config).await?;
        let remains = Remains::in_bucket(&desk.bucket, &*desk.store).await?;
        let lost = remains.iter().filter(|(_, left)| left.has_bookmark()).map(|(key, _)| key);
        let mut deleted = Vec::new();
        for key in desk.select(pattern, desk.items.keys().chain(lost), Reach::OwnKey)? {
            let (old, left) = (desk.checkpoint(&key), remains.get(&key).cloned().unwrap_or_default());
            let (bookmarks, act) = (desk.bookmarks(&key), desk.act(&key, "delete"));
            desk.record(&old.unrecorded).await?;
            desk.record(&[act.with_values(desk.in_words(&key, old.cursor.as_ref()), None)]).await?;
            for life in BTreeSet::from_iter(left.lives.open().chain(old.life()).chain([SEED])) {
                bookmarks.end(life).await?;
            }
            // What was not dismissed stays flagged.
            if old.flagged_counts() == [0, 0] && !left.has_uncounted_objects(desk.items.get(&key)) {
                bookmarks.dismiss(&left.objects).await?;
            }
            bookmarks.leave_chains(&old.chains).await?;
            if Side::of(&key).is_some() && !old.chains.is_empty() {
                Debtors::of(&desk.bucket, source_named_in(&key)).remove(&key).await?;
            }
            keep_trying_a_while(self.runtime(), || desk.store.delete(&key)).await?;
            deleted.push(StoredState::new(&key, desk.items.get(&key).cloned().unwrap_or_default()));
        }
        Ok(deleted)
    }
}

impl Desk<'_> {
    async fn acknowledge(&self, key: &str, left: &Remains) -> Result<Vec<&'static str>, Error> {
        let (act, is_orphan, bookmarks) = (self.act(key, "ack"), !is_owned(&self.settings, key), self.bookmarks(key));
        if !self.items.contains_key(key) {
            if !is_orphan && !left.has_flagged_objects() {
                return Ok(Vec::new());
            }
            let flag = if is_orphan { Flag::Orphaned } else { Flag::Quarantined }.as_str();
            self.record(&[act.with_values(Some(flag.to_owned()), None)]).await?;
            bookmarks.dismiss(&left.objects).await?;
            bookmarks.dismiss(&if is_orphan { left.lives_but(None) } else { Vec::new() }).await?;
            return Ok(vec![flag]);
        }
        // To dismiss the gap before a fresh start is to give up the life that came before it.
        let own = self.checkpoint(key);
        let earlier = own.life().map(|life| left.lives_but(Some(life))).unwrap_or_default();
        let cleared = self.edit(key, |checkpoint| {
            if checkpoint.chain_broken.is_some() {
                let Happening { at, who, reason, .. } = act.clone();
                checkpoint.break_accepted = Some(Acceptance { at, who, reason });
            }
            if left.has_uncounted_objects(self.items.get(key)) {
                checkpoint.flag_objects(left.objects.len());
            }
            let mut cleared = self.clear_flags(checkpoint, is_orphan);
            cleared.extend(Some(Flag::Gap.as_str()).filter(|gap| !earlier.is_empty() && !cleared.contains(gap)));
            if !cleared.is_empty() {
                checkpoint.note(act.clone().with_values(Some(cleared.join(", ")), None));
            }
            Ok(cleared)
        });
        let mut cleared = cleared.await?;
        let audit = Side::Audit.name_for(key);
        let dismiss = |checkpoint: &mut Checkpoint| {
            let was_flagged = checkpoint.audited.dismiss();
            was_flagged.then(|| checkpoint.note(self.act(key, "ack").with_values(Some(MISSING.to_owned()), None)));
            Ok(was_flagged)
        };
        if self.items.contains_key(&audit) && self.edit(&audit, dismiss).await? {
            cleared.push(MISSING);
        }
        self.end_lives(key, earlier).await?;
        if own.flagged_counts() != [0, 0] {
            // Without it, they are only flagged once more after a lost table.
            _ = bookmarks.dismiss(&left.objects).await;
        }
        Ok(cleared)
    }

    fn confirm(&self, key: &str, checkpoint: &mut Checkpoint) -> Result<Confirmed, Error> {
        let act = self.act(key, "confirm");
        if let Some(origin) = checkpoint.refused_origin.take() {
            let old = checkpoint.origin.replace(origin.clone());
            checkpoint.note(act.with_values(old, Some(origin.clone())));
            return Ok(Confirmed::Origin(origin));
        }
        let refused = checkpoint.held.take().ok_or_else(|| not_held(key))?.refused;
        let is_hidden = self.source_of(key).is_none_or(|source| source.hides_marks());
        let show = |mark: Mark| if is_hidden { "a hidden value".to_owned() } else { mark.to_string() };
        if is_in_the_future(refused, self.app.runtime().now()) {
            let advice = format!("dismiss it with `tidemark state ack {key}`");
            return Err(Error::Usage(format!(
                "{} lies in the future, and the feed would read nothing until then; {advice}",
                show(refused)
            )));
        }
        checkpoint.confirmed = Some(refused);
        checkpoint.note(act.with_values(self.in_words(key, checkpoint.cursor.as_ref()), Some(show(refused))));
        Ok(Confirmed::Jump(show(refused)))
    }

    fn clear_flags(&self, checkpoint: &mut Checkpoint, is_orphan: bool) -> Vec<&'static str> {
        let (hold, [records, pages]) = (checkpoint.held.take(), checkpoint.flagged_counts());
        checkpoint.dismissed.extend(hold.as_ref().map(|hold| (hold.refused, hold.through)));
        checkpoint.dismissed.drain(..checkpoint.dismissed.len().saturating_sub(MOST_DISMISSED));
        checkpoint.pages_skipped_acked = checkpoint.pages_skipped.unwrap_or(0);
        checkpoint.quarantined_acked = checkpoint.quarantined;
        let now = self.app.runtime().now();
        let is_orphan = is_orphan && !checkpoint.may_be_orphan(now);
        checkpoint.orphan_acked = is_orphan.then_some(now).or(checkpoint.orphan_acked);
        let has_idle_lookback = self.source_of(&checkpoint.pk).and_then(|it| it.idle_lookback(checkpoint)).is_some();
        checkpoint.lookback.take_if(|_| has_idle_lookback);
        let cleared = [
            (Flag::Held.as_str(), hold.is_some()),
            (Flag::PagesSkipped.as_str(), pages > 0),
            (Flag::Quarantined.as_str(), records > 0),
            (Flag::CursorReset.as_str(), checkpoint.cursor_reset.take().is_some()),
            (Flag::Gap.as_str(), checkpoint.gap.take().is_some()),
            (Flag::ChainBroken.as_str(), checkpoint.chain_broken.take().is_some()),
            (Flag::Orphaned.as_str(), is_orphan),
            ("lookback", has_idle_lookback),
        ];
        cleared.into_iter().filter_map(|(flag, was_raised)| was_raised.then_some(flag)).collect()
    }
}

fn not_held(key: &str) -> Error {
    Error::Usage(format!("{key} is not held, so there is nothing to confirm"))
}
