//! The health of every feed, from the checkpoints and the names in the bucket.

mod assess;
mod flag;
mod remains;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::assess::Survey;
pub(super) use self::assess::{is_owned, keys_of, source_named_in};
pub use self::flag::Flag;
pub(super) use self::remains::Remains;
use crate::config::{Config, Need};
use crate::engine::App;
use crate::model::time::{TimeExt, until};
use crate::model::{Entry, Error, Fault, Level};
use crate::storage::store::Store;

/// The checkpoints say most of what there is to say, and must not wait long for the bucket.
const BUCKET_TIME: Duration = Duration::from_secs(15);
const STORE_TIME: Duration = Duration::from_secs(4);
/// A Loki that hangs is not worth more of a run.
const LOKI_TIME: Duration = Duration::from_secs(15);

/// The monitor's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub healthy: bool,
    pub feeds: Vec<FeedHealth>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orgs: Vec<OrgUsage>,
    /// Why the bucket could not be listed. What only it shows is then left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bucket_error: Option<String>,
    /// Why Loki is not being audited, though the config would have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loki_unaudited: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeedHealth {
    pub key: String,
    pub source: String,
    pub flags: Vec<Flag>,
    /// Since the last successful poll, or since the first attempt. `None` for a feed that never ran.
    pub staleness_seconds: Option<u64>,
    /// Since the feed was last caught up.
    pub lag_seconds: Option<u64>,
    pub consecutive_failures: u64,
    /// Entries in all. `None` if none has been counted, though the feed may have delivered before there was a count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivered: Option<u64>,
    /// `None` for a feed that cannot skip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages_skipped: Option<u64>,
    pub quarantined: u64,
    /// How many objects it has in the quarantine now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quarantine_objects: Option<u64>,
    /// How many records of the archive the destination that is furthest behind lacks. `None` without an archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owed: Option<u64>,
    /// Records that are in the archive alone, since Loki takes nothing so old. `None` without an archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub too_old: Option<u64>,
    /// Records that an audit has found missing, and not yet seen repaired. `None` with no scheduled audit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<u64>,
    /// Since the end of what the scheduled audit has looked at, or since the first attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unaudited_seconds: Option<u64>,
    pub late_rows: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settle_window_needed_seconds: Option<u64>,
    pub last_error: Option<String>,
    /// It has been attempted, and no poll has succeeded yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_first_success: bool,
    /// It has a bookmark that no checkpoint goes on from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lost: bool,
    /// The fields of transforms that none of its records has had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmatched_fields: Vec<String>,
    /// What an operator should know, though it is no flag.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For each flag, why it is raised.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub causes: BTreeMap<Flag, String>,
}

/// An org's use of its daily API quota, as the latest poll saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrgUsage {
    pub org: String,
    pub api_used: u64,
    pub api_max: u64,
    pub at: Timestamp,
}

impl Health {
    /// Leaves out every other source's feeds.
    pub fn of_source(mut self, source: &str) -> Self {
        self.feeds.retain(|feed| feed.source == source);
        Self { healthy: self.feeds.iter().all(|feed| feed.flags.is_empty()), ..self }
    }
}

impl App {
    /// Reads every checkpoint and lists the bucket, and changes nothing. It needs no secret.
    pub async fn health(&self, config: &Config) -> Result<Health, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::State, Need::Outline]).await?;
        let store = self.store(&settings).await;
        // The bucket first: what a run adds meanwhile then has its checkpoint.
        let remains = self.remains(config, &*store).await;
        let (items, now) = (&store.scan().await?, self.runtime().now());
        let survey = Survey { settings: &settings, items, remains: remains.as_ref().ok(), now };
        let (feeds, orgs, loki_unaudited) = (survey.feeds(), survey.orgs(), survey.unaudited());
        let healthy = feeds.iter().all(|feed| feed.flags.is_empty());
        Ok(Health { healthy, feeds, orgs, bucket_error: remains.err(), loki_unaudited })
    }

    async fn remains(&self, config: &Config, store: &dyn Store) -> Result<BTreeMap<String, Remains>, String> {
        let list = async {
            let settings = self.resolve_at_leisure(config, &[Need::State, Need::Quarantine]).await?;
            Ok::<_, Error>(Remains::in_bucket(&self.quarantine(&settings).await, store).await?)
        };
        let listed = until(&*self.runtime().clock, self.runtime().now().plus(BUCKET_TIME), Box::pin(list)).await;
        let listed = listed.ok_or("the bucket did not answer in time")?;
        listed.map_err(|error| self.runtime().presentable(error.to_string().as_bytes(), 700))
    }

    /// Whether the store answers a read, and promptly.
    pub async fn reaches_store(&self, config: &Config) -> bool {
        let read = async {
            let store = self.whole_store(&self.resolve_at_leisure(config, &[Need::State]).await?).await;
            Ok::<_, Error>(store.read(&["doctor/".to_owned()]).await?)
        };
        let answer = until(&*self.runtime().clock, self.runtime().now().plus(STORE_TIME), Box::pin(read)).await;
        answer.is_some_and(|answer| answer.is_ok())
    }

    /// Writes one line for each feed and org to Loki, or else to OTLP, if the config has either.
    pub async fn push_health(&self, config: &Config, health: &Health, deadline: Timestamp) -> Result<(), Fault> {
        let Some(destination) = config.receivers().first().copied() else { return Ok(()) };
        let limit = self.runtime().now().plus(LOKI_TIME.min(deadline.elapsed_since(self.runtime().now()) * 3 / 4));
        let now = self.runtime().now().whole_second();
        let feeds = health.feeds.iter().map(|feed| {
            let mut line = serde_json::json!(feed);
            // LogQL's `json` does not read arrays.
            line["flag_names"] = feed.flags.iter().map(|flag| flag.as_str()).collect::<Vec<_>>().join(",").into();
            line["healthy"] = feed.flags.is_empty().into();
            Entry::own(now, ("monitor", "health"), if feed.flags.is_empty() { Level::Info } else { Level::Warn }, &line)
        });
        let orgs = health
            .orgs
            .iter()
            .map(|org| Entry::own(now, ("monitor", "api_usage"), Level::Info, &serde_json::json!(org)));
        self.push_own(config, destination, feeds.chain(orgs).collect(), limit).await
    }
}
