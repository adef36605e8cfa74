//! Reading and repairing checkpoints. A repair takes the lease away, so it wins over a running poll.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::health::keys_of;
use crate::config::{Config, Need, Settings, SourceConfig};
use crate::engine::{App, Position, is_in_the_future, shown};
use crate::model::{Error, Mark, Setback, StorageError, did_you_mean};
use crate::source::BoxedFeed;
use crate::source::History;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{Item, Store, Written, keep_trying_a_while, unchanged, unknown_version};

const MOST_DISMISSED: usize = 32;
/// A running poll writes about once a second, and each of its writes costs us a try.
const TRIES: usize = 20;

/// A checkpoint as it is stored.
#[derive(Clone, Debug, Serialize)]
pub struct StoredState {
    pub key: String,
    pub cursor: Option<String>,
    /// The other attributes.
    #[serde(flatten)]
    pub attributes: serde_json::Map<String, Value>,
}

impl StoredState {
    fn new(key: &str, mut item: Item) -> Self {
        item.shift_remove("pk");
        item.shift_remove("key");
        Self { key: key.to_owned(), cursor: item.shift_remove("cursor").as_ref().map(shown), attributes: item }
    }
}

/// A cursor that was set.
#[derive(Clone, Debug)]
pub struct Moved {
    pub old: Option<String>,
    pub new: String,
    /// What will be sent again or passed over, as a sentence.
    pub effect: String,
}

/// What an operator has accepted.
#[derive(Clone, Debug, PartialEq)]
pub enum Confirmed {
    /// The next poll may move to this mark, given as it may be shown.
    Jump(String),
    /// The cursor now belongs to this org or API.
    Origin(String),
}

struct Opened {
    settings: Settings,
    store: Arc<dyn Store>,
    items: BTreeMap<String, Item>,
}

impl Opened {
    fn known_keys(&self) -> Vec<String> {
        let configured = self.settings.sources.iter().flat_map(|source| keys_of(source, &self.items));
        self.items.keys().cloned().chain(configured).collect()
    }

    fn unknown(&self, key: &str) -> Error {
        let known = self.known_keys();
        if known.iter().any(|known| known == key) {
            return Error::Usage(format!("`{key}` has no checkpoint yet"));
        }
        let hint = did_you_mean(key, known.iter().map(String::as_str));
        Error::Usage(format!("there is no feed `{key}`{hint}; `tidemark state show` lists them"))
    }

    fn stored(&self, key: &str) -> Result<&Item, Error> {
        self.items.get(key).ok_or_else(|| self.unknown(key))
    }
}

impl App {
    async fn open_state(&self, config: &Config) -> Result<Opened, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::State, Need::Quarantine, Need::Outline]).await?;
        let store = self.store(&settings).await;
        Ok(Opened { items: store.scan().await?, settings, store })
    }

    /// The checkpoints whose keys match `glob`.
    pub async fn state_show(&self, config: &Config, glob: Option<&str>) -> Result<Vec<StoredState>, Error> {
        let opened = self.open_state(config).await?;
        let pattern = WildMatch::new(glob.unwrap_or("*"));
        let matching = opened.items.iter().filter(|(key, _)| pattern.matches(key));
        let states: Vec<StoredState> = matching.map(|(key, item)| StoredState::new(key, item.clone())).collect();
        match glob {
            Some(key) if states.is_empty() && !key.contains(['*', '?']) => Err(opened.unknown(key)),
            _ => Ok(states),
        }
    }

    /// Sets a cursor, once the feed's own type has accepted the value.
    pub async fn state_set(&self, config: &Config, key: &str, value: &str) -> Result<Moved, Error> {
        self.put_cursor(config, key, value, true).await
    }

    /// Like [`App::state_set`], but refuses a feed that has a cursor, and takes one that a wildcard has yet to find.
    pub async fn state_seed(&self, config: &Config, key: &str, value: &str) -> Result<Moved, Error> {
        self.put_cursor(config, key, value, false).await
    }

    /// Fails where [`App::state_seed`] would, and writes nothing. False if the key's source does not poll that feed.
    pub async fn state_can_seed(&self, config: &Config, key: &str, value: &str) -> Result<bool, Error> {
        let opened = self.open_state(config).await?;
        let (head, name) = key.split_once(':').map_or((key, None), |(head, name)| (head, Some(name)));
        let source = opened.settings.source(head).ok_or_else(|| config.no_such_source(head))?;
        if !name.is_some_and(|name| source.settings.discovers(name))
            && !keys_of(source, &opened.items).contains(&key.into())
        {
            return Ok(false);
        }
        if opened.items.get(key).is_some_and(|item| Checkpoint::from_item(item).cursor.is_some()) {
            return Err(has_checkpoint(key));
        }
        let source = self.source(&opened.settings, source, self.leisurely_http(), None)?;
        self.accepted(&source.feed(name).ok_or_else(|| opened.unknown(key))?, key, value).map(|_| true)
    }

    /// The value as the feed stores it, and its mark.
    fn accepted(&self, feed: &BoxedFeed, key: &str, value: &str) -> Result<(String, Mark), Error> {
        let unusable =
            |why: String| Error::Usage(format!("`{value}` is no cursor for {key}: {why}. Nothing was changed"));
        let position = Position::decode(feed, &value.into()).map_err(unusable)?;
        let (new, mark) = (position.encode().map_err(|fault| unusable(fault.to_string()))?, position.mark());
        if is_in_the_future(mark, self.runtime().now()) {
            return Err(unusable("it lies in the future".to_owned()));
        }
        Ok((new, mark))
    }

    async fn put_cursor(&self, config: &Config, key: &str, value: &str, may_replace: bool) -> Result<Moved, Error> {
        let opened = self.open_state(config).await?;
        let (head, name) = key.split_once(':').map_or((key, None), |(head, name)| (head, Some(name)));
        let source = opened.settings.source(History::source_in(head)).ok_or_else(|| opened.unknown(key))?;
        let is_discovered = head == source.name && name.is_some_and(|name| source.settings.discovers(name));
        // Until a wildcard has run, there is nothing to tell a new name from a mistyped one by.
        let may_be_new = is_discovered && (!may_replace || keys_of(source, &opened.items).len() == 1);
        if !may_be_new && !opened.known_keys().iter().any(|known| known == key) {
            return Err(opened.unknown(key));
        }
        // The feed is only asked to read text, so it does without its secrets if they are out of reach.
        let resolved = self.resolve_at_leisure(config, &[Need::Source(&source.name)]).await.ok();
        let settings = resolved.as_ref().unwrap_or(&opened.settings);
        let source = settings.source(&source.name).unwrap_or(source);
        let feed = self
            .source(settings, source, self.leisurely_http(), None)?
            .feed(name)
            .ok_or_else(|| opened.unknown(key))?;

        let (new, mark) = self.accepted(&feed, key, value)?;
        let old = self.edit(&*opened.store, key, |checkpoint| {
            if !may_replace && checkpoint.cursor.is_some() {
                return Err(has_checkpoint(key));
            }
            checkpoint.note_replaced();
            checkpoint.start_afresh();
            if checkpoint.refused_origin.take().is_some() {
                checkpoint.replaced = None;
            }
            checkpoint.origin = None;
            // With no digest, the next run sees an edit even if the text is the same.
            (checkpoint.last_good, checkpoint.cursor_digest) = (Some(new.clone()), None);
            Ok(checkpoint.cursor.replace(new.clone().into()))
        });
        let old = old.await?;
        if let Some(name) =
            name.filter(|name| is_discovered && !keys_of(source, &opened.items).contains(&source.key(Some(name))))
        {
            self.edit(&*opened.store, head, |listing| Ok(listing.feeds.insert(name.to_owned()))).await?;
        }
        let mut effect =
            effect(old.as_ref().and_then(|old| Position::decode(&feed, old).ok()).map(|old| old.mark()), mark);
        if old
            .as_ref()
            .map(shown)
            .is_some_and(|old| [r#""open":"#, r#""waiting":"#].iter().any(|list| old.contains(list)))
        {
            effect += " The files or logs that the old cursor lists as unfinished are passed over too, unless they lie after the new one.";
        }
        Ok(Moved { old: old.as_ref().map(shown), new, effect })
    }

    /// Removes a checkpoint, and returns what it held.
    pub async fn state_delete(&self, config: &Config, key: &str) -> Result<StoredState, Error> {
        let opened = self.open_state(config).await?;
        let old = StoredState::new(key, opened.stored(key)?.clone());
        keep_trying_a_while(self.runtime(), || opened.store.delete(key)).await?;
        Ok(old)
    }

    /// Accepts the feed's new origin, or else its held jump.
    pub async fn state_confirm(&self, config: &Config, key: &str) -> Result<Confirmed, Error> {
        let opened = self.open_state(config).await?;
        opened.stored(key)?;
        let source = opened.settings.source(History::source_in(key.split(':').next().unwrap_or(key)));
        let is_hidden = source.is_some_and(SourceConfig::hides_marks);
        let show = |mark: Mark| if is_hidden { "a hidden value".to_owned() } else { mark.to_string() };
        self.edit(&*opened.store, key, |checkpoint| {
            if let Some(origin) = checkpoint.refused_origin.take() {
                checkpoint.origin = Some(origin.clone());
                return Ok(Confirmed::Origin(origin));
            }
            let hold = checkpoint
                .held
                .take()
                .ok_or_else(|| Error::Usage(format!("{key} is not held, so there is nothing to confirm")))?;
            if is_in_the_future(hold.refused, self.runtime().now()) {
                let advice = format!("dismiss it with `tidemark state ack {key}`");
                return Err(Error::Usage(format!(
                    "{} lies in the future, and the feed would read nothing until then; {advice}",
                    show(hold.refused)
                )));
            }
            checkpoint.confirmed = Some(hold.refused);
            Ok(Confirmed::Jump(show(hold.refused)))
        })
        .await
    }

    /// Dismisses a held jump and clears the flags of past incidents. Returns the names of those that it cleared.
    pub async fn state_ack(&self, config: &Config, key: &str) -> Result<Vec<&'static str>, Error> {
        let opened = self.open_state(config).await?;
        opened.stored(key)?;
        self.edit(&*opened.store, key, |checkpoint| {
            let hold = checkpoint.held.take();
            checkpoint.dismissed.extend(hold.as_ref().map(|hold| (hold.refused, hold.through)));
            checkpoint.dismissed.drain(..checkpoint.dismissed.len().saturating_sub(MOST_DISMISSED));
            let skipped = checkpoint.pages_skipped.unwrap_or(0);
            let cleared = [
                ("held", hold.is_some()),
                ("pages_skipped", std::mem::replace(&mut checkpoint.pages_skipped_acked, skipped) < skipped),
                (
                    "quarantined",
                    std::mem::replace(&mut checkpoint.quarantined_acked, checkpoint.quarantined)
                        < checkpoint.quarantined,
                ),
                ("cursor_reset", checkpoint.cursor_reset.take().is_some()),
                ("gap", checkpoint.gap.take().is_some()),
            ];
            Ok(cleared.into_iter().filter_map(|(flag, was_raised)| was_raised.then_some(flag)).collect())
        })
        .await
    }

    /// Changes a checkpoint as it stands, whatever writes come in between.
    pub(super) async fn edit<T>(
        &self,
        store: &dyn Store,
        key: &str,
        change: impl Fn(&mut Checkpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut item = store.read(&[key.to_owned()]).await?.pop().unwrap_or_default();
        for _ in 0..TRIES {
            if let Some(version) = unknown_version(&item) {
                return Err(Error::Usage(format!(
                    "{key} has format version {version}; upgrade Tidemark, or delete it"
                )));
            }
            let mut checkpoint = Checkpoint { pk: key.to_owned(), ..Checkpoint::from_item(&item) };
            let before = checkpoint.clone();
            let result = change(&mut checkpoint)?;
            if checkpoint == before {
                return Ok(result);
            }
            // The run that is cut short has not failed.
            let is_running = checkpoint.is_leased(self.runtime().now());
            checkpoint.consecutive_failures = checkpoint.consecutive_failures.saturating_sub(is_running.into());
            checkpoint.release();
            checkpoint.write_id = Some(self.runtime().unique_id());
            let fence = unchanged(&item, &["write_id", "lease_owner", "cursor"]);
            match keep_trying_a_while(self.runtime(), || store.write(key, checkpoint.to_item(), &fence)).await? {
                Written::Done => return Ok(result),
                Written::Fenced(current) => item = current,
            }
        }
        Err(StorageError::new(Setback::Locked, format!("{key} kept changing; try again")).into())
    }
}

fn has_checkpoint(key: &str) -> Error {
    Error::Usage(format!("{key} already has a checkpoint; `tidemark state delete {key}` removes it"))
}

fn effect(old: Option<Mark>, new: Mark) -> String {
    match (old, new) {
        (_, Mark::Opaque) => {
            "The feed goes on from this position. Tokens cannot be compared: what lies after it is sent, perhaps \
             again, and what lies before it is passed over."
                .to_owned()
        }
        (Some(old), new) if new < old => {
            format!("Records from {new} to {old} will be sent again. Loki hides exact repeats in log queries.")
        }
        (Some(old), new) if new > old => format!("Records from {old} up to {new} will be passed over, and never sent."),
        (_, new) => format!(
            "Records from {new} on will be sent, perhaps again. Any before it that were not sent are passed over."
        ),
    }
}
