//! The health of every configured feed, from its checkpoint alone.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::{Config, Need, Settings, SourceConfig};
use crate::engine::App;
use crate::model::time::{TimeExt, show_duration};
use crate::model::{Entry, Error, Fault, Level};
use crate::source::History;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{Item, unknown_version};

const FAILURES_TO_FLAG: u64 = 3;

/// The monitor's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub healthy: bool,
    pub feeds: Vec<FeedHealth>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orgs: Vec<OrgUsage>,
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
    pub late_rows: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settle_window_needed_seconds: Option<u64>,
    pub last_error: Option<String>,
    /// It has been attempted, and no poll has succeeded yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_first_success: bool,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    NeverRan,
    Stalled,
    Failing,
    Lagging,
    Held,
    PagesSkipped,
    Quarantined,
    CursorReset,
    Gap,
    Paused,
}

impl Flag {
    pub const ALL: &[Self] = &[
        Self::NeverRan,
        Self::Stalled,
        Self::Failing,
        Self::Lagging,
        Self::Held,
        Self::PagesSkipped,
        Self::Quarantined,
        Self::CursorReset,
        Self::Gap,
        Self::Paused,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NeverRan => "never_ran",
            Self::Stalled => "stalled",
            Self::Failing => "failing",
            Self::Lagging => "lagging",
            Self::Held => "held",
            Self::PagesSkipped => "pages_skipped",
            Self::Quarantined => "quarantined",
            Self::CursorReset => "cursor_reset",
            Self::Gap => "gap",
            Self::Paused => "paused",
        }
    }
}

impl App {
    /// Reads every checkpoint, and changes none. It needs no secret.
    pub async fn health(&self, config: &Config) -> Result<Health, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::State, Need::Outline]).await?;
        let items = self.store(&settings).await.scan().await?;
        Ok(assess(&settings, &items, self.runtime().now()))
    }

    /// Writes one line for each feed and org to Loki, if the config has one.
    pub async fn push_health(&self, config: &Config, health: &Health, deadline: Timestamp) -> Result<(), Fault> {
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
        self.push_own(config, feeds.chain(orgs).collect(), deadline).await
    }
}

/// The keys of a source's feeds, given the stored items. A wildcard's own item comes first.
pub(super) fn keys_of(source: &SourceConfig, items: &BTreeMap<String, Item>) -> Vec<String> {
    let own = source.settings.has_wildcard().then(|| source.key(None));
    let found = own.as_ref().and_then(|key| items.get(key)).map(Checkpoint::from_item).unwrap_or_default().feeds;
    let found = found.into_iter().filter(|feed| source.settings.discovers(feed)).map(Some);
    own.into_iter()
        .chain(source.settings.named_feeds().into_iter().chain(found).map(|feed| source.key(feed.as_deref())))
        .collect()
}

fn assess(settings: &Settings, items: &BTreeMap<String, Item>, now: Timestamp) -> Health {
    let (mut feeds, mut orgs) = (Vec::new(), BTreeMap::<&str, OrgUsage>::new());
    for source in &settings.sources {
        let keys = keys_of(source, items);
        for key in &keys {
            let item = items.get(key).cloned().unwrap_or_default();
            let checkpoint = Checkpoint::from_item(&item);
            if let (Some((org, _)), Some(usage)) = (settings.org_of(source), &checkpoint.api_usage)
                && orgs.get(org).is_none_or(|known| (known.at, known.api_used) < (usage.at, usage.used))
            {
                orgs.insert(
                    org,
                    OrgUsage { org: org.to_owned(), api_used: usage.used, api_max: usage.max, at: usage.at },
                );
            }
            let feed = assess_feed(source, key, &item, checkpoint, now);
            let is_well = feed.flags.is_empty() && feed.consecutive_failures == 0;
            let is_idle_listing = source.settings.has_wildcard() && *key == source.name && keys.len() > 1 && is_well;
            feeds.extend((!is_idle_listing).then_some(feed));
        }
        // A backfill has no schedule to keep, but what it set aside must show. So must a pause, which nothing ends.
        for (key, item) in items.iter().filter(|(key, _)| History::is_key_of(key, &source.name)) {
            let mut feed = assess_feed(source, key, item, Checkpoint::from_item(item), now);
            feed.causes.retain(|flag, _| matches!(flag, Flag::PagesSkipped | Flag::Quarantined | Flag::Paused));
            feed.flags = feed.causes.keys().copied().collect();
            (feed.staleness_seconds, feed.lag_seconds, feed.consecutive_failures) = (None, None, 0);
            feeds.extend((!feed.flags.is_empty()).then_some(feed));
        }
    }
    Health { healthy: feeds.iter().all(|feed| feed.flags.is_empty()), feeds, orgs: orgs.into_values().collect() }
}

fn assess_feed(source: &SourceConfig, key: &str, item: &Item, checkpoint: Checkpoint, now: Timestamp) -> FeedHealth {
    let since = |time: Option<Timestamp>| time.or(checkpoint.first_attempt).map(|time| now.elapsed_since(time));
    let staleness = since(checkpoint.last_success);
    let lag = since(checkpoint.last_drained());
    let is_running = checkpoint.is_leased(now);
    let failures = checkpoint.consecutive_failures.saturating_sub(is_running.into());
    let last_error = match checkpoint.last_error.clone() {
        _ if checkpoint.lease_owner.is_some() && !is_running => {
            Some("the last run never finished: it timed out, ran out of memory or was killed".to_owned())
        }
        error => error,
    };

    let mut causes = BTreeMap::new();
    let too_long = |length: Option<Duration>| length.filter(|length| *length > source.stall_after()).map(show_duration);
    let because = last_error.as_ref().map_or_else(String::new, |error| format!(": {error}"));
    if let Some(version) = unknown_version(item) {
        causes
            .insert(Flag::Failing, format!("its checkpoint has format version {version}, which needs a later release"));
    } else if staleness.is_none() {
        causes.insert(Flag::NeverRan, format!("it is configured, but no run has taken its checkpoint{because}"));
    } else if let Some(length) = too_long(staleness) {
        causes.insert(Flag::Stalled, format!("no successful poll for {length}{because}"));
    } else if let Some(length) = too_long(lag) {
        let how = "its polls succeed, but leave a backlog or a sweep unfinished, or hear nothing from the source";
        causes.insert(Flag::Lagging, format!("it has not caught up for {length}: {how}"));
    }
    if failures >= FAILURES_TO_FLAG {
        causes.entry(Flag::Failing).or_insert(format!("{failures} runs in a row have failed{because}"));
    }
    let new = |total: u64, acknowledged: u64| Some(total.saturating_sub(acknowledged)).filter(|new| *new > 0);
    let skipped = new(checkpoint.pages_skipped.unwrap_or(0), checkpoint.pages_skipped_acked);
    let incidents = [
        (Flag::Held, checkpoint.held.map(|hold| hold.detail)),
        (
            Flag::PagesSkipped,
            skipped.map(|count| match count {
                1 => "1 unreadable page or file was skipped, and is in the quarantine".to_owned(),
                _ => format!("{count} unreadable pages or files were skipped, and are in the quarantine"),
            }),
        ),
        (
            Flag::Quarantined,
            new(checkpoint.quarantined, checkpoint.quarantined_acked).map(|count| {
                format!("{count} {} in the quarantine", if count == 1 { "record is" } else { "records are" })
            }),
        ),
        (Flag::CursorReset, checkpoint.cursor_reset.map(|incident| incident.to_string())),
        (Flag::Gap, checkpoint.gap.map(|incident| incident.to_string())),
        (Flag::Paused, checkpoint.paused),
    ];
    causes.extend(incidents.into_iter().filter_map(|(flag, cause)| Some((flag, cause?))));

    FeedHealth {
        key: key.to_owned(),
        source: source.name.clone(),
        flags: causes.keys().copied().collect(),
        staleness_seconds: staleness.map(|length| length.as_secs()),
        lag_seconds: lag.map(|length| length.as_secs()),
        consecutive_failures: failures,
        delivered: checkpoint.delivered,
        pages_skipped: checkpoint.pages_skipped,
        quarantined: checkpoint.quarantined,
        late_rows: checkpoint.late_rows,
        settle_window_needed_seconds: checkpoint.settle_window_needed,
        last_error,
        awaits_first_success: staleness.is_some() && checkpoint.last_success.is_none(),
        causes,
    }
}
