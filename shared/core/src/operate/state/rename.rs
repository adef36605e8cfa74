//! Moving all that is stored for a source to its new name. Each step can be repeated, and the old checkpoint goes last.

use std::collections::{BTreeMap, BTreeSet};

use super::Desk;
use crate::config::{Config, SourceConfig};
use crate::engine::{App, Position};
use crate::model::time::TimeExt;
use crate::model::{Error, Mark, did_you_mean};
use crate::operate::health::source_named_in;
use crate::source::History;
use crate::storage::blobs::{copy_folder, delete_all};
use crate::storage::bookmarks::{Bookmarks, Lives, SEED};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::ledger;
use crate::storage::store::{Item, Store, feed_key, keep_trying_a_while, unknown_version};

/// One key that was moved.
#[derive(Clone, Debug)]
pub struct Renamed {
    pub old: String,
    pub new: String,
    /// Of the quarantine.
    pub objects: usize,
    /// Set if runs had already made a checkpoint under the new name: what has become of it.
    pub replaced: Option<String>,
}

struct Renaming<'a> {
    desk: &'a Desk<'a>,
    /// With the checkpoints of printing too.
    store: &'a dyn Store,
    items: BTreeMap<String, Item>,
    lives: BTreeMap<String, Lives>,
    objects: BTreeMap<String, Vec<String>>,
    names: [&'a str; 2],
}

impl App {
    /// The config may have either name, but not both.
    pub async fn state_rename(&self, config: &Config, old: &str, new: &str) -> Result<Vec<Renamed>, Error> {
        let desk = &Desk::to_act(self, config).await?;
        SourceConfig::check_name(new).map_err(|problem| Error::Usage(format!("`{new}` will not do: {problem}")))?;
        match [old, new].map(|name| desk.settings.source(name).is_some()) {
            [true, true] => {
                let advice = "take the old name out of it first, or it would start afresh";
                return Err(Error::Usage(format!("the config has both `{old}` and `{new}`; {advice}")));
            }
            [false, false] => return Err(config.no_such_source(new)),
            _ => {}
        }
        let store = &*self.whole_store(&desk.settings).await;
        let (items, lives, objects) =
            futures::try_join!(store.scan(), Bookmarks::all(&desk.bucket), desk.bucket.names_by_feed())?;
        Renaming { desk, store, items, lives, objects, names: [old, new] }.run().await
    }
}

/// Then `other` began afresh, as when the old name ran once more after a rename, and its cursor may lie past a gap.
fn is_older(checkpoint: &Checkpoint, other: &Checkpoint) -> bool {
    checkpoint.first_attempt.zip(other.first_attempt).is_some_and(|(own, other)| other.lies_in_the_future(own))
}

impl Renaming<'_> {
    async fn run(&self) -> Result<Vec<Renamed>, Error> {
        let lost = self.lives.iter().filter(|(_, lives)| lives.open().next().is_some()).map(|(key, _)| key);
        let all = BTreeSet::from_iter(self.items.keys().chain(lost).chain(self.objects.keys()));
        let keys = Vec::from_iter(all.iter().filter(|key| source_named_in(feed_key(key)) == self.names[0]));
        if keys.is_empty() {
            let (old, known) = (self.names[0], all.iter().map(|key| source_named_in(feed_key(key))));
            let hint = did_you_mean(old, known);
            return Err(Error::Usage(format!("nothing is stored for `{old}`{hint}; `tidemark status` shows orphans")));
        }
        let mut moves = Vec::new();
        for key in keys {
            let former = self.former(key).await?;
            let replaced = former.as_ref().map(|former| self.check(key, former)).transpose()?.flatten();
            moves.push((key, former, replaced));
        }
        let mut renamed = Vec::new();
        for (key, former, replaced) in moves {
            self.copy(key, former).await?;
            let objects = self.objects.get(*key).map_or(0, Vec::len);
            renamed.push(Renamed { old: (*key).clone(), new: self.new_key(key), objects, replaced });
        }
        // Only now, since printing shares its feed's ledger.
        for Renamed { old, .. } in &renamed {
            self.remove(old).await?;
        }
        Ok(renamed)
    }

    fn new_key(&self, key: &str) -> String {
        let (old, feed) = (self.names[0], feed_key(key));
        let in_feed = feed.find('/').filter(|_| History::is_key_of(feed, old)).map_or(0, |slash| slash + 1);
        let start = key.len() - feed.len() + in_feed;
        format!("{}{}{}", &key[..start], self.names[1], &key[start + old.len()..])
    }

    /// The old checkpoint, or its bookmark if it was lost.
    async fn former(&self, key: &str) -> Result<Option<Checkpoint>, Error> {
        if let Some(item) = self.items.get(key) {
            return match unknown_version(item) {
                Some(version) => Err(Error::Usage(format!("{key} has format version {version}; upgrade Tidemark"))),
                None => Ok(Some(Checkpoint::from_item(item))),
            };
        }
        let lives = self.lives.get(key).cloned().unwrap_or_default();
        let bookmark = Bookmarks::new(&self.desk.bucket, key).earliest(lives.open()).await?.transpose();
        Ok(bookmark.map_err(Error::Usage)?.map(|bookmark| bookmark.checkpoint))
    }

    /// Refuses to replace the checkpoint of another log. Says what replacing one of this log does.
    fn check(&self, key: &str, former: &Checkpoint) -> Result<Option<String>, Error> {
        let new_key = self.new_key(key);
        let present = self.items.get(&new_key).map(Checkpoint::from_item).unwrap_or_default();
        let refuse = |why: String| Error::Usage(format!("{key} cannot become {new_key}: {why}. Nothing was changed"));
        if let Some((old, new)) = former.origin.as_ref().zip(present.origin.as_ref()).filter(|(old, new)| old != new) {
            return Err(refuse(format!(
                "it has read {old}, and the other {new}. If that is one log at a new address, run `tidemark state \
                 delete {new_key}` first"
            )));
        }
        if is_older(&present, former) {
            return Ok(Some(format!("{new_key} has run for longer, so it keeps its own cursor.")));
        }
        let Some(feed) = self.desk.feed(feed_key(&new_key)) else { return Ok(None) };
        let mark = |checkpoint: &Checkpoint| {
            let cursor = checkpoint.last_good.clone().map(Into::into).or(checkpoint.cursor.clone());
            cursor.map(|cursor| Position::decode(&feed, &cursor).map(|position| position.mark()))
        };
        let moved =
            mark(former).transpose().map_err(|_| refuse("its cursor is of another type of source".to_owned()))?;
        let effect = |marks| match marks {
            (_, Mark::Opaque) => "what it has read since the old name's last poll will be sent again".to_owned(),
            (present, moved) if moved > present => format!("it moves on from {present} to {moved}"),
            (_, moved) => format!("it goes back to {moved}, and what it has read since will be sent again"),
        };
        let effect = mark(&present).and_then(Result::ok).zip(moved).map(effect);
        Ok(effect.map(|effect| format!("That replaces the checkpoint that runs had made: {effect}.")))
    }

    async fn copy(&self, key: &str, former: Option<Checkpoint>) -> Result<(), Error> {
        let (desk, new_key) = (self.desk, self.new_key(key));
        let [old_feed, new_feed] = [key, &new_key].map(feed_key);
        let act = |key| desk.act(key, "rename").from_to(Some(old_feed.to_owned()), Some(new_feed.to_owned()));
        // This takes the lease, and what a run has committed until then.
        let former = match self.items.contains_key(key) {
            true => Some(desk.edit_in(self.store, key, |old| Ok(old.noting(act(old_feed)))).await?),
            false => desk.record(&[act(old_feed)]).await.map(|()| former)?,
        };
        let objects = desk.bucket.names_of(key).await?;
        for name in &objects {
            desk.bucket.copy_to(name, new_feed, self.names[1]).await?;
        }
        copy_folder(&*desk.bucket.blobs, &ledger::folder_of(old_feed), &ledger::folder_of(new_feed)).await?;
        let [from, to] = [key, &new_key].map(|key| Bookmarks::new(&desk.bucket, key));
        let stays = self.items.get(&new_key).map(Checkpoint::from_item).zip(former.as_ref());
        let stays = stays.is_some_and(|(present, former)| is_older(&present, former));
        let life = former.as_ref().and_then(Checkpoint::life).filter(|_| !stays);
        if let Some(life) = life {
            from.copy_to(&to, life).await?;
        }
        if let Some(former) = former.as_ref().filter(|_| !stays) {
            desk.restart_later_feeds(self.store, self.items.keys(), (&new_key, former), "rename").await?;
        }
        let is_acknowledged = self.lives.get(key).is_some_and(|lives| lives.are_acknowledged_with(&objects));
        let replace = |checkpoint: &mut Checkpoint| {
            let replaced = checkpoint.life().map(str::to_owned);
            if let Some(former) = former.as_ref().filter(|_| stays) {
                checkpoint.take_flags_of(former, u64::saturating_add);
            } else if let Some(former) = former.clone() {
                // The same first attempt shows a rename that was cut short, whose flags are there already.
                let merge =
                    if checkpoint.first_attempt == former.first_attempt { u64::max } else { u64::saturating_add };
                let found = std::mem::take(&mut checkpoint.feeds);
                checkpoint.go_back_to(former, merge);
                checkpoint.feeds.extend(found);
            }
            if !self.items.contains_key(key) && !is_acknowledged {
                checkpoint.flag_objects(objects.len());
            }
            checkpoint.note(act(new_feed));
            Ok(replaced)
        };
        let replaced = desk.edit_in(self.store, &new_key, replace).await?;
        let open = self.lives.get(&new_key).into_iter().flat_map(Lives::open).chain(replaced.as_deref());
        for other in open.filter(|other| former.is_some() && !stays && Some(*other) != life) {
            to.end(other).await?;
        }
        Ok(())
    }

    async fn remove(&self, key: &str) -> Result<(), Error> {
        let (bucket, old) = (&self.desk.bucket, self.items.get(key).map(Checkpoint::from_item).unwrap_or_default());
        // Only those that were listed before the copy.
        delete_all(&*bucket.blobs, self.objects.get(key).map_or(&[], Vec::as_slice)).await?;
        let open = self.lives.get(key).into_iter().flat_map(Lives::open);
        for life in BTreeSet::from_iter(open.chain(old.life()).chain([SEED])) {
            Bookmarks::new(bucket, key).end(life).await?;
        }
        keep_trying_a_while(self.desk.app.runtime(), || self.store.delete(key)).await?;
        // After the checkpoint, which a repeat would copy without it. Left behind, it only expires.
        Ok(delete_all(&*bucket.blobs, &bucket.blobs.list(&ledger::folder_of(feed_key(key)), "").await?).await?)
    }
}
