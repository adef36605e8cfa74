//! Moving all that is stored for a source to its new name. Each step can be repeated, and the old checkpoint goes last.

use std::collections::{BTreeMap, BTreeSet};

use super::Desk;
use crate::config::{Config, SourceConfig};
use crate::engine::{App, Position};
use crate::model::time::TimeExt;
use crate::model::{Error, Mark, did_you_mean};
use crate::operate::health::{Remains, source_named_in};
use crate::source::Side;
use crate::storage::blobs::{copy_folder, delete_all};
use crate::storage::bookmarks::{Bookmarks, FORMER, Lives, SEED};
use crate::storage::chain::{Chains, Debtors};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{Item, Store, feed_key, keep_trying_a_while, unknown_version};
use crate::storage::{ledger, results};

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

/// What is to happen to one key.
struct Move<'a> {
    key: &'a str,
    left: Remains,
    /// What `state recover` would put in the old checkpoint's place.
    lost: Option<Checkpoint>,
    /// Whether the checkpoint under the new name keeps its cursor.
    stays: bool,
    effect: Option<String>,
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
            moves.push(self.plan(key).await?);
        }
        let (blobs, [from, to]) = (&*self.desk.bucket.blobs, self.names.map(results::folder_of));
        let results = blobs.list(&from, "").await?;
        copy_folder(blobs, &from, &to).await?;
        let mut renamed = Vec::new();
        for planned in moves {
            self.copy(&planned).await?;
            let Move { key, left, effect, .. } = planned;
            renamed.push(Renamed {
                old: key.to_owned(),
                new: self.new_key(key),
                objects: left.objects.len(),
                replaced: effect,
            });
        }
        delete_all(blobs, &results).await?;
        // Only now, since printing shares its feed's ledger.
        for Renamed { old, .. } in &renamed {
            self.remove(old).await?;
        }
        Ok(renamed)
    }

    fn new_key(&self, key: &str) -> String {
        let (old, feed) = (self.names[0], feed_key(key));
        let in_feed = feed.find('/').filter(|_| Side::of(feed).is_some()).map_or(0, |slash| slash + 1);
        let start = key.len() - feed.len() + in_feed;
        format!("{}{}{}", &key[..start], self.names[1], &key[start + old.len()..])
    }

    fn checkpoint(&self, key: &str) -> Checkpoint {
        self.items.get(key).map(Checkpoint::from_item).unwrap_or_default()
    }

    /// Refuses to replace the checkpoint of another log.
    async fn plan<'k>(&self, key: &'k str) -> Result<Move<'k>, Error> {
        let (new_key, mut former) = (self.new_key(key), self.checkpoint(key));
        let refuse = |why: String| Error::Usage(format!("{key} cannot become {new_key}: {why}. Nothing was changed"));
        if let Some(version) = self.items.get(key).and_then(unknown_version) {
            return Err(refuse(format!("it has format version {version}; upgrade Tidemark")));
        }
        let (objects, lives) = (self.objects.get(key).cloned(), self.lives.get(key).cloned());
        let left = Remains { objects: objects.unwrap_or_default(), lives: lives.unwrap_or_default() };
        let lost = self.desk.find(key, &former, &left).await?.transpose().map_err(refuse)?.map(|it| it.checkpoint);
        let feed = self.desk.feed(feed_key(&new_key));
        lost.iter().for_each(|lost| former.resume_from(lost.clone(), Position::marks_of(feed.as_ref())));

        let present = self.checkpoint(&new_key);
        if let Some((old, new)) = former.origin.as_ref().zip(present.origin.as_ref()).filter(|(old, new)| old != new) {
            return Err(refuse(format!(
                "it has read {old}, and the other {new}. If that is one log at a new address, run `tidemark state \
                 delete {new_key}` first"
            )));
        }
        let mark = |checkpoint: &Checkpoint| {
            Some(Position::decode(feed.as_ref()?, &checkpoint.last_good.clone()?.into()).map(|it| it.mark()))
        };
        let moved = mark(&former).transpose().map_err(|_| refuse("its cursor is of another type of source".into()))?;
        let marks = mark(&present).and_then(Result::ok).zip(moved);
        // Then the old name began afresh, as when it ran once more after a rename, and may be past a gap.
        let is_older =
            present.first_attempt.zip(former.first_attempt).is_some_and(|(own, other)| other.lies_in_the_future(own));
        let came_from_here = present.life().is_some_and(|life| left.lives.has_ended(life));
        let stays = is_older && (came_from_here || marks.is_some_and(|(present, moved)| present < moved));
        let replaces = "That replaces the checkpoint that runs had made";
        let effect = marks.map(|marks| match marks {
            _ if stays => format!("{new_key} has run for longer, so it keeps its own cursor."),
            (_, Mark::Opaque) => format!("{replaces}, so what they have read may be sent again."),
            (present, moved) if moved > present => format!("{replaces}: it moves on from {present} to {moved}."),
            (_, moved) => format!("{replaces}: it goes back to {moved}, and what they have read since is sent again."),
        });
        Ok(Move { key, left, lost, stays, effect })
    }

    async fn copy(&self, Move { key, left, lost, stays, .. }: &Move<'_>) -> Result<(), Error> {
        let (desk, new_key) = (self.desk, self.new_key(key));
        let [old_feed, new_feed] = [key, &*new_key].map(feed_key);
        let act = |key| desk.act(key, "rename").with_values(Some(old_feed.to_owned()), Some(new_feed.to_owned()));
        let feed = desk.feed(new_feed).or_else(|| desk.feed(old_feed));
        // This takes the lease, and what a run has committed until then.
        let former = desk.edit_in(self.store, key, |old| {
            lost.iter().for_each(|lost| old.resume_from(lost.clone(), Position::marks_of(feed.as_ref())));
            if left.has_uncounted_objects(self.items.get(*key).filter(|_| lost.is_none())) {
                old.flag_objects(left.objects.len());
            }
            // A bookmark may be from before the first manifest.
            if desk.settings.archive.is_some() && old.first_attempt.is_some() && feed_key(key) == *key {
                old.chains.entry((*key).to_owned()).or_default();
            }
            old.note(act(old_feed));
            Ok(old.clone())
        });
        let former = former.await?;
        // The edit may have written a bookmark, which must not seem later than the checkpoint.
        let stored = self.store.read(&[(*key).to_owned()]).await?.pop().unwrap_or_default();
        let former = &Checkpoint { bookmark: Checkpoint::from_item(&stored).bookmark, ..former };
        for name in &desk.bucket.names_of(key).await? {
            desk.bucket.copy_to(name, new_feed, self.names[1]).await?;
        }
        let ([from, to], life) = ([key, &*new_key].map(|key| Bookmarks::new(&desk.bucket, key)), former.life());
        if !left.lives.are_none_but(life) {
            // Or their ledger would tell of a checkpoint that was lost.
            to.end(FORMER).await?;
        }
        copy_folder(&*desk.bucket.blobs, &ledger::folder_of(old_feed), &ledger::folder_of(new_feed)).await?;
        if Side::of(key).is_some() && !former.chains.is_empty() {
            Debtors::of(&desk.bucket, self.names[1]).add(&new_key).await?;
        }
        // One that only carries the flags of its quarantine has no position to give.
        let replaces = !stays && (former.first_attempt.is_some() || former.cursor.is_some());
        if replaces {
            from.copy_to(&to, life.unwrap_or(SEED)).await?;
            desk.restart_later_feeds(self.store, self.items.keys(), (&new_key, former), "rename").await?;
        }
        // Before the new checkpoint, or one with no life of its own would take one of these up.
        let present = self.checkpoint(&new_key);
        let open = self.lives.get(&new_key).into_iter().flat_map(Lives::open).chain(present.life());
        for other in BTreeSet::from_iter(open.filter(|other| replaces && *other != life.unwrap_or(SEED))) {
            to.end(other).await?;
        }
        let replace = |checkpoint: &mut Checkpoint| {
            // The same first attempt shows a rename that was cut short, whose flags are there already.
            let merge = if checkpoint.first_attempt == former.first_attempt { u64::max } else { u64::saturating_add };
            if replaces {
                let found = std::mem::take(&mut checkpoint.feeds);
                checkpoint.go_back_to(former.clone(), merge);
                checkpoint.feeds.extend(found);
            } else {
                checkpoint.take_flags_of(former, merge);
            }
            checkpoint.note(act(new_feed));
            Ok(())
        };
        desk.edit_in(self.store, &new_key, replace).await
    }

    async fn remove(&self, key: &str) -> Result<(), Error> {
        let (bucket, old) = (&self.desk.bucket, self.checkpoint(key));
        // Only those that were listed before the copy.
        delete_all(&*bucket.blobs, self.objects.get(key).map_or(&[], Vec::as_slice)).await?;
        let open = self.lives.get(key).into_iter().flat_map(Lives::open);
        for life in BTreeSet::from_iter(open.chain(old.life()).chain([SEED])) {
            Bookmarks::new(bucket, key).end(life).await?;
        }
        // A source that takes the old name goes on with its chain, and must not send what the new one now owes.
        let last = Checkpoint::from_item(&self.store.read(&[key.to_owned()]).await?.pop().unwrap_or_default());
        let own_chain = last.chains.get(key).map(|chain| (key.to_owned(), chain.handed_over()));
        Bookmarks::new(bucket, key).leave_chains(&Chains::from_iter(own_chain)).await?;
        if Side::of(key).is_some() && !last.chains.is_empty() {
            Debtors::of(bucket, self.names[0]).remove(key).await?;
        }
        keep_trying_a_while(self.desk.app.runtime(), || self.store.delete(key)).await?;
        // After the checkpoint, which a repeat would copy without it. Left behind, it only expires.
        Ok(delete_all(&*bucket.blobs, &bucket.blobs.list(&ledger::folder_of(feed_key(key)), "").await?).await?)
    }
}
