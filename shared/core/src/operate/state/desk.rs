//! What every `state` command works with, and the one way in which it changes a checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use wildmatch::WildMatch;

use crate::config::{Config, Need, Settings, SourceConfig, Sweeps, split_key};
use crate::engine::{App, Position, happening, position_in_words};
use crate::model::time::TimeExt;
use crate::model::{Error, Setback, StorageError, did_you_mean};
use crate::operate::health::{keys_of, source_named_in};
use crate::source::BoxedFeed;
use crate::storage::bookmarks::{Bookmark, Bookmarks, SEED};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::history::Happening;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{
    ALLOWANCE_KEY, Item, Store, Written, feed_key, keep_trying_a_while, unchanged, unknown_version,
};

/// A running poll writes about once a second, and each of its writes costs us a try.
const TRIES: usize = 20;

pub(in crate::operate) struct Desk<'a> {
    pub app: &'a App,
    pub settings: Settings,
    pub store: Arc<dyn Store>,
    pub bucket: Quarantine,
    /// As they were when the command began.
    pub items: BTreeMap<String, Item>,
    who: String,
    knows_key: bool,
}

/// What the name of a source with a wildcard stands for, since it is also the key of its listing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    OwnKey,
    EveryKey,
}

impl<'a> Desk<'a> {
    pub(in crate::operate) async fn to_read(app: &'a App, config: &Config) -> Result<Self, Error> {
        let settings = app.resolve_at_leisure(config, &[Need::State, Need::Quarantine, Need::Outline]).await?;
        let (store, bucket) = (app.store(&settings).await, app.quarantine(&settings).await);
        let mut items = store.scan().await?;
        items.remove(ALLOWANCE_KEY);
        Ok(Self { app, items, settings, store, bucket, who: app.who.clone(), knows_key: false })
    }

    pub(in crate::operate) async fn to_act(app: &'a App, config: &Config) -> Result<Self, Error> {
        let mut desk = Self::to_read(app, config).await?;
        if let Some(identity) = app.aws_identity(&desk.settings).await {
            desk.who = format!("{} as {identity}", desk.who);
        }
        // Only an encrypted bookmark takes it, and most acts can do without those.
        if let Ok(settings) = app.resolve_at_leisure(config, &[Need::QuarantineKey]).await {
            desk.bucket = Quarantine::new(desk.bucket.runtime, desk.bucket.blobs, settings.quarantine_key);
            desk.knows_key = true;
        }
        Ok(desk)
    }

    pub(super) fn configured_keys(&self) -> BTreeSet<String> {
        self.settings.sources.iter().flat_map(|source| keys_of(source, &self.items)).collect()
    }

    pub(super) fn source_of(&self, key: &str) -> Option<&SourceConfig> {
        self.settings.source(source_named_in(key))
    }

    pub(in crate::operate) fn checkpoint(&self, key: &str) -> Checkpoint {
        self.items.get(key).map(Checkpoint::from_item).unwrap_or_default()
    }

    pub(super) fn bookmarks(&self, key: &str) -> Bookmarks<'_> {
        Bookmarks::new(&self.bucket, &self.store.stored_key(key))
    }

    /// Those of `among` that a key, a glob or a source's name stands for. It is an error if there is none.
    pub(super) fn select<'k>(
        &self,
        pattern: &str,
        among: impl IntoIterator<Item = &'k String>,
        reach: Reach,
    ) -> Result<Vec<String>, Error> {
        let (among, glob) = (BTreeSet::from_iter(among), WildMatch::new(pattern));
        if let Some(source) = self.source_of(pattern).filter(|source| source.names_its_main_stream(pattern)) {
            return among.get(&source.name).map(|key| vec![(*key).clone()]).ok_or_else(|| self.unknown(&source.name));
        }
        let is_configured = self.settings.source(pattern).is_some();
        let is_a_listing = self.settings.source(pattern).is_some_and(|source| source.settings.has_wildcard());
        let is_own = reach == Reach::OwnKey && is_a_listing && among.contains(&pattern.to_owned());
        // A backfill's range is in its key, so only a source that is gone takes its backfills along.
        let is_of_source = |key: &str| split_key(key).0 == pattern || !is_configured && source_named_in(key) == pattern;
        let is_meant = |key: &&&String| glob.matches(key) || !is_own && is_of_source(key);
        match Vec::from_iter(among.iter().filter(is_meant).map(|key| (*key).clone())) {
            keys if keys.is_empty() => Err(self.unknown(pattern)),
            keys => Ok(keys),
        }
    }

    pub(super) fn unknown(&self, pattern: &str) -> Error {
        let (configured, glob) = (self.configured_keys(), WildMatch::new(pattern));
        if configured.iter().any(|key| glob.matches(key) || split_key(key).0 == pattern) {
            return Error::Usage(format!("`{pattern}` has no checkpoint yet"));
        }
        let hint = did_you_mean(pattern, self.items.keys().chain(&configured).map(String::as_str));
        Error::Usage(format!("there is no feed `{pattern}`{hint}; `tidemark state show` lists them"))
    }

    /// One that is only asked to read cursors, and so needs no secret.
    pub(in crate::operate) fn feed(&self, key: &str) -> Option<BoxedFeed> {
        let source = self.app.source(&self.settings, self.source_of(key)?, self.app.leisurely_http(), None);
        source.ok()?.feed(split_key(key).1)
    }

    /// A cursor of `key`, for the history.
    pub(super) fn in_words(&self, key: &str, cursor: Option<&Value>) -> Option<String> {
        let cursor = cursor?;
        let (source, feed) = (self.source_of(key), self.feed(key));
        let is_a_time = feed.as_ref().and_then(|feed| Position::decode(feed, cursor).ok()?.mark().time()).is_some();
        // A salt or a field's name may be a reference that was not resolved, so no pseudonym can be made here.
        Some(match source.filter(|source| !source.hides_values() || is_a_time && !source.hides_marks()) {
            Some(source) => position_in_words(self.app.runtime(), source, feed.as_ref(), cursor),
            None => "a cursor that is not shown, since it may hold a hidden value".to_owned(),
        })
    }

    pub(in crate::operate) fn act(&self, key: &str, what: &str) -> Happening {
        happening(self.app.runtime(), key, what, &self.who, self.app.reason.as_deref())
    }

    /// Changes a checkpoint as it stands, whatever writes come in between. What `change` notes goes to the history.
    pub(in crate::operate) async fn edit<T>(
        &self,
        key: &str,
        change: impl Fn(&mut Checkpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.edit_in(&*self.store, key, change).await
    }

    pub(super) async fn edit_in<T>(
        &self,
        store: &dyn Store,
        key: &str,
        change: impl Fn(&mut Checkpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (runtime, mut item) = (self.app.runtime(), store.read(&[key.to_owned()]).await?.pop().unwrap_or_default());
        for _ in 0..TRIES {
            if let Some(version) = unknown_version(&item) {
                return Err(Error::Usage(format!(
                    "{key} has format version {version}; upgrade Tidemark, or delete it"
                )));
            }
            let mut checkpoint = Checkpoint { pk: key.to_owned(), ..Checkpoint::from_item(&item) };
            // The run that is cut short has not failed.
            let is_running = checkpoint.is_leased(runtime.now());
            checkpoint.consecutive_failures = checkpoint.consecutive_failures.saturating_sub(is_running.into());
            let earlier = checkpoint.unrecorded.clone();
            if !earlier.is_empty() && self.record(&earlier).await.is_ok() {
                checkpoint.unrecorded.clear();
            }
            let before = checkpoint.clone();
            let result = change(&mut checkpoint)?;
            if checkpoint == before {
                return Ok(result);
            }
            let is_announced = checkpoint.cursor != before.cursor && self.announce(store, &mut checkpoint).await;
            checkpoint.release_from_another(runtime.now());
            checkpoint.write_id = Some(runtime.unique_id());
            let fence = unchanged(&item, &["write_id", "lease_owner", "cursor"]);
            match keep_trying_a_while(runtime, || store.write(key, checkpoint.to_item(), &fence)).await? {
                Written::Fenced(current) => item = current,
                Written::Done => {
                    let recorded = self.record(&checkpoint.unrecorded).await;
                    let bookmarked = if is_announced { self.bookmark(store, &checkpoint).await } else { Ok(()) };
                    if let Err(error) = recorded.and(bookmarked) {
                        tracing::warn!("{key} is changed, and its next run will tell the bucket: {error}");
                    }
                    return Ok(result);
                }
            }
        }
        Err(StorageError::new(Setback::Locked, format!("{key} kept changing; try again")).into())
    }

    /// Readies a checkpoint for [`Self::bookmark`]. False if its next run must see to that.
    async fn announce(&self, store: &dyn Store, checkpoint: &mut Checkpoint) -> bool {
        let can_write = self.knows_key || !self.may_hold_hidden_value(checkpoint);
        let Some(mut own) = checkpoint.bookmark.clone().filter(|_| can_write) else { return false };
        let bookmarks = Bookmarks::new(&self.bucket, &store.stored_key(&checkpoint.pk));
        let Ok(later) = bookmarks.later_than(checkpoint).await else { return false };
        if let Some(Bookmark { checkpoint: later, .. }) = later {
            checkpoint.take_flags_of(&later, u64::max);
            own = later.bookmark.unwrap_or(own);
        }
        own.announce(self.app.runtime().unique_id());
        checkpoint.bookmark = Some(own);
        true
    }

    /// So that a table which is lost before the next run does not undo a rewind.
    async fn bookmark(&self, store: &dyn Store, checkpoint: &Checkpoint) -> Result<(), StorageError> {
        let bookmarks = Bookmarks::new(&self.bucket, &store.stored_key(&checkpoint.pk));
        bookmarks.put(checkpoint.life().unwrap_or_default(), checkpoint, self.may_hold_hidden_value(checkpoint)).await
    }

    fn may_hold_hidden_value(&self, checkpoint: &Checkpoint) -> bool {
        self.source_of(feed_key(&checkpoint.pk)).is_none_or(SourceConfig::hides_values)
    }

    /// Before a wildcard's listing goes back to `former`. A feed that only a later listing has found began where that
    /// one did, so it goes back too. `keys` are those of `store`.
    pub(super) async fn restart_later_feeds<'k>(
        &self,
        store: &dyn Store,
        keys: impl Iterator<Item = &'k String>,
        (listing, former): (&str, &Checkpoint),
        what: &str,
    ) -> Result<(), Error> {
        let Some(source) = self.settings.source(feed_key(listing)) else { return Ok(()) };
        let is_later = |feed: &str| source.settings.discovers(feed) && !former.feeds.contains(feed);
        // A listing reaches back as far as the sweeps do.
        let start = former.last_drained().map(|time| time.minus(Sweeps::default().last())).max(former.first_attempt);
        let keys = Vec::from_iter(
            keys.filter(|key| matches!(split_key(key), (head, Some(feed)) if head == listing && is_later(feed))),
        );
        for key in keys.into_iter().filter(|_| start.is_some()) {
            // Or one that has not run yet would take up the later start again.
            Bookmarks::new(&self.bucket, &store.stored_key(key)).end(SEED).await?;
            let act = self.act(feed_key(key), what);
            self.edit_in(store, key, |checkpoint| {
                let old = self.in_words(feed_key(key), checkpoint.cursor.as_ref());
                let fresh =
                    Checkpoint { first_attempt: start, bookmark: checkpoint.bookmark.clone(), ..Checkpoint::default() };
                checkpoint.go_back_to(fresh, u64::max);
                checkpoint.note(act.clone().with_values(old, Some("where its wildcard had been".to_owned())));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    pub(in crate::operate) async fn record(&self, happenings: &[Happening]) -> Result<(), StorageError> {
        for happening in happenings {
            happening.store(&*self.bucket.blobs).await?;
        }
        Ok(())
    }
}
