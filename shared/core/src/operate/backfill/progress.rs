//! How far a source's backfills have come, by their checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Config, Need, SourceConfig, split_key};
use crate::engine::{App, Event};
use crate::model::Error;
use crate::operate::health::source_named_in;
use crate::source::{History, Words};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::Item;

/// Where one backfill stands.
pub struct BackfillProgress {
    /// Whether every feed that was asked for has been read to the end of the range.
    pub is_complete: bool,
    /// What the source turned out to lack. `status` does not show these.
    pub gaps: Vec<String>,
    pub delivered: u64,
    pub quarantined: u64,
    /// Of the archive, by the destination that is furthest behind.
    pub owed: u64,
    /// Why one of its feeds has last failed or paused.
    pub hindrance: Option<String>,
}

/// The checkpoints of one range.
struct Stored {
    /// Under the backfill's name.
    source: SourceConfig,
    checkpoints: BTreeMap<String, Checkpoint>,
}

impl Stored {
    fn new<'a>(source: &SourceConfig, history: History, items: impl IntoIterator<Item = &'a Item>) -> Self {
        let source = source.renamed(history.name_for(&source.name));
        let is_own = |item: &&Item| {
            item.get("pk").and_then(|key| key.as_str()).is_some_and(|key| split_key(key).0 == source.name)
        };
        let checkpoints = items.into_iter().filter(is_own).map(Checkpoint::from_item);
        Self { checkpoints: checkpoints.map(|it| (it.pk.clone(), it)).collect(), source }
    }

    /// The keys that a run for all feeds, or `only` one, gives a turn.
    fn keys(&self, only: Option<&str>) -> Vec<String> {
        let source = &self.source;
        let found = self.checkpoints.get(&source.name).map(|listing| listing.feeds.clone()).unwrap_or_default();
        let is_wanted = |key: &String| only.is_none_or(|only| source.is_called(key, only));
        let is_listed = source.settings.has_wildcard() && !source.keys(&BTreeSet::new()).iter().any(is_wanted);
        source.keys(&found).into_iter().filter(|key| is_wanted(key) || is_listed && *key == source.name).collect()
    }

    fn unread(&self, only: Option<&str>) -> BTreeSet<String> {
        let is_read = |key: &String| self.checkpoints.get(key).is_some_and(|checkpoint| checkpoint.is_backfilled);
        self.keys(only).into_iter().filter(|key| !is_read(key)).collect()
    }

    /// Whether a command with these `words` has left something undone that one for `only` would do.
    fn awaits(&self, words: &str, only: Option<&str>) -> bool {
        let requests = BTreeSet::from_iter(self.checkpoints.values().flat_map(|checkpoint| &checkpoint.requests));
        let unread = self.unread(only);
        requests.iter().any(|it| it.words == words && !self.unread(it.feed.as_deref()).is_disjoint(&unread))
    }
}

impl App {
    /// The range of the latest backfill that was started with the same durations and is not complete.
    pub async fn unfinished_backfill(
        &self,
        config: &Config,
        event: &Event,
        words: Words,
    ) -> Result<Option<History>, Error> {
        if !words.have_a_duration() {
            return Ok(None);
        }
        let name = event.source.as_str();
        let settings = self.resolve_at_leisure(config, &[Need::State, Need::Source(name)]).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let mut items = self.store(&settings).await.scan().await?;
        items.retain(|key, _| source_named_in(key) == name);
        let names = BTreeSet::from_iter(items.keys().map(|key| split_key(key).0));
        let is_unfinished = |history: &History| {
            Stored::new(source, *history, items.values()).awaits(&words.to_string(), event.feed.as_deref())
        };
        let latest = names.into_iter().rev().filter_map(History::named).find(is_unfinished);
        Ok(latest.map(|history| History { words: Some(words), ..history }))
    }

    pub async fn backfill_progress(
        &self,
        config: &Config,
        event: &Event,
        history: History,
    ) -> Result<BackfillProgress, Error> {
        let (name, only) = (event.source.as_str(), event.feed.as_deref());
        let settings = self.resolve_at_leisure(config, &[Need::State, Need::Source(name)]).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let store = self.store(&settings).await;
        let listing = Stored::new(source, history, &store.read(&[history.name_for(name)]).await?);
        let stored = Stored::new(source, history, &store.read(&listing.keys(only)).await?);
        let gap = |it: &Checkpoint| Some(format!("{}: {}", source.key(split_key(&it.pk).1), it.gap.as_ref()?.detail));
        let owed_to = |name| stored.checkpoints.values().map(|it| it.owed_to(name)).sum();
        Ok(BackfillProgress {
            owed: config.receivers().into_iter().map(owed_to).max().unwrap_or(0),
            is_complete: stored.unread(only).is_empty(),
            gaps: stored.checkpoints.values().filter_map(gap).collect(),
            delivered: stored.checkpoints.values().filter_map(|it| it.delivered).sum(),
            quarantined: stored.checkpoints.values().map(|it| it.quarantined).sum(),
            hindrance: stored
                .checkpoints
                .values()
                .find_map(|it| Some(format!("{}: {}", it.pk, it.last_error.as_ref()?))),
        })
    }
}
