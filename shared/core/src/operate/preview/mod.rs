//! Trying a source: the start of its first poll, with nothing stored or sent.

mod requests;
mod sample;
mod unmatched;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

pub use self::requests::Asked;
use self::requests::{LONGEST_PART, Veil};
use self::sample::{Sample, Taken};
use self::unmatched::Matches;
pub use self::unmatched::Unmatched;
use crate::config::{Config, Need, Settings, SourceConfig, split_key};
use crate::engine::{App, Budget, Outcome, Rehearsal};
use crate::model::time::TimeExt;
use crate::model::{Error, did_you_mean};
use crate::net::{Http, Transcript};
use crate::source::Source;
use crate::storage::blobs::ScratchBlobs;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{MemoryStore, Store};

const TIME_FOR_A_FEED: Duration = Duration::from_mins(2);

/// What `tidemark preview` shows.
#[derive(Debug, Serialize)]
pub struct Preview {
    pub source: String,
    pub feeds: Vec<FeedPreview>,
    /// In all of those feeds.
    pub unmatched: Vec<Unmatched>,
    /// The settings that what was read can neither confirm nor fault.
    pub unchecked: Vec<Unmatched>,
}

#[derive(Debug, Serialize)]
pub struct FeedPreview {
    pub key: String,
    /// True for a wildcard's own item, which only finds the other feeds.
    pub is_listing: bool,
    pub requests: Vec<Asked>,
    pub records: u64,
    pub dropped: u64,
    pub sampled_out: u64,
    /// For each reason, how many records or pages a poll would set aside.
    pub set_aside: BTreeMap<String, u64>,
    /// The first few, as standard output would have them.
    pub entries: Vec<Value>,
    /// False if it stopped once it had seen enough.
    pub is_read_to_the_end: bool,
    /// Whether a rate limit or the time stopped it before that.
    pub is_cut_short: bool,
    pub is_held: bool,
    /// Why a poll would fail, pause or be held.
    pub error: Option<String>,
}

/// What the feeds of one preview share.
struct Trial<'a> {
    app: &'a App,
    settings: &'a Settings,
    config: &'a SourceConfig,
    source: Box<dyn Source>,
    http: Http,
    transcript: Arc<Transcript>,
    store: MemoryStore,
    quarantine: Quarantine,
    matches: parking_lot::Mutex<Matches>,
    limit: usize,
}

impl App {
    /// Reads two pages or more of each feed, or just of `only`, and keeps `limit` entries of each.
    pub async fn preview(
        &self,
        config: &Config,
        name: &str,
        only: Option<&str>,
        limit: usize,
    ) -> Result<Preview, Error> {
        self.preview_knowing(config, (name, only), limit, BTreeSet::new()).await
    }

    /// The same for a source whose records are known to have had `fields`.
    pub(super) async fn preview_knowing(
        &self,
        config: &Config,
        (name, only): (&str, Option<&str>),
        limit: usize,
        fields: BTreeSet<String>,
    ) -> Result<Preview, Error> {
        let needs = [Need::Source(name), Need::OrgOf(name), Need::LokiLabels];
        // A config is often tried where this one is out of reach, and no object is kept.
        let settings = &match self.resolve_at_leisure(config, &[&needs[..], &[Need::QuarantineKey]].concat()).await {
            Ok(settings) => settings,
            Err(_) => self.resolve_at_leisure(config, &needs).await?,
        };
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let transcript = Arc::<Transcript>::default();
        let http = self.source_http(self.runtime().now().plus(Duration::from_hours(24))).noting_in(transcript.clone());
        let blobs = Arc::new(ScratchBlobs::default());
        let trial = Trial {
            app: self,
            settings,
            config: source,
            source: self.source(settings, source, http.clone(), None)?,
            http,
            transcript,
            store: MemoryStore::default(),
            quarantine: Quarantine::new(self.runtime().clone(), blobs, settings.quarantine_key.clone()),
            matches: Default::default(),
            limit,
        };
        trial.matches.lock().note_fields(fields, BTreeSet::new());
        Box::pin(trial.of_all_feeds(config, only)).await
    }
}

impl Trial<'_> {
    async fn of_all_feeds(self, config: &Config, only: Option<&str>) -> Result<Preview, Error> {
        let (source, own, mut feeds) = (self.config, self.config.key(None), Vec::new());
        let is_wanted = |key: &String| only.is_none_or(|only| source.is_called(key, only));
        let mut keys = source.keys(&BTreeSet::new());
        if source.settings.has_wildcard() && (only.is_none() || !keys[1..].iter().any(is_wanted)) {
            feeds.push(FeedPreview { is_listing: true, ..self.of_feed(&own).await? });
            keys = source.keys(&self.checkpoint(&own).await?.feeds);
        }
        keys.retain(|key| *key != own || !source.settings.has_wildcard());
        if let Some(only) = only.filter(|_| !keys.iter().any(is_wanted) && feeds.iter().all(|it| it.error.is_none())) {
            let hint = did_you_mean(only, keys.iter().filter_map(|key| split_key(key).1));
            return Err(Error::Usage(format!("the source `{own}` has no feed `{only}` at present{hint}")));
        }
        for key in keys.into_iter().filter(is_wanted) {
            feeds.push(self.of_feed(&key).await?);
        }
        let mut settings = std::mem::take(&mut *self.transcript.settings.lock());
        // A preset allows for what only some accounts send.
        settings.retain(|(key, _), _| config.is_written(&own, key));
        let matches = self.matches.into_inner();
        let is_written = |key: &str| config.is_written(&own, key);
        let unchecked = matches.unchecked(&feeds, &settings, is_written);
        Ok(Preview { unmatched: matches.unmatched(source, &settings, is_written), unchecked, source: own, feeds })
    }

    async fn of_feed(&self, key: &str) -> Result<FeedPreview, Error> {
        let feed = self.source.feed(split_key(key).1);
        let feed = feed.ok_or_else(|| Error::Usage(format!("there is no feed `{key}`")))?;
        let (runtime, loki) = (self.app.runtime(), self.settings.loki.as_ref());
        let sample = Sample::new(&self.transcript, &self.matches, loki, self.limit);
        let stage = Rehearsal {
            source: self.config,
            store: &self.store,
            quarantine: &self.quarantine,
            destination: Some(&sample),
            onlooker: &sample,
            http: self.http.clone(),
            budget: Budget::new(runtime.now(), runtime.now().plus(TIME_FOR_A_FEED)),
            history: None,
            stop: &sample.has_enough,
        };
        let report = self.app.rehearse(stage, key, &feed).await?;
        let checkpoint = self.checkpoint(key).await?;
        self.matches.lock().note_fields(checkpoint.fields_seen, checkpoint.fields_missed);

        let mut set_aside = BTreeMap::new();
        for name in self.quarantine.names_of(key).await? {
            if let Some(Ok(object)) = self.quarantine.get(&name).await? {
                *set_aside.entry(object.reason).or_default() += 1;
            }
        }
        let (mut exchanges, had_enough) =
            (std::mem::take(&mut *self.transcript.exchanges.lock()), sample.has_enough.is_cancelled());
        // The stop may come between the making of a request and its sending.
        exchanges.pop_if(|last| had_enough && last.answer.is_none() && last.records == 0);
        let Taken { records, entries, hidden } = sample.finish();
        let hold = checkpoint.held.map(|hold| format!("a poll would be held: {}", hold.detail));
        Ok(FeedPreview {
            key: key.to_owned(),
            is_listing: false,
            requests: Veil::new(runtime, self.config, hidden).over(exchanges),
            records,
            dropped: report.dropped,
            sampled_out: report.sampled_out,
            set_aside,
            entries: entries.iter().map(|entry| requests::without_secrets(runtime, serde_json::json!(entry))).collect(),
            is_read_to_the_end: report.outcome == Outcome::CaughtUp,
            is_cut_short: report.outcome == Outcome::OutOfTime && !had_enough,
            is_held: hold.is_some(),
            error: hold.map(|hold| runtime.presentable(hold.as_bytes(), LONGEST_PART)).or(report.error),
        })
    }

    async fn checkpoint(&self, key: &str) -> Result<Checkpoint, Error> {
        Ok(Checkpoint::from_item(&self.store.read(&[key.to_owned()]).await?.pop().unwrap_or_default()))
    }
}
