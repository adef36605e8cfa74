//! A source of type `pubsub`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;

use super::de::UNRESOLVED;
use super::error::{Problem, refuse};
use super::source::SourceConfig;
use super::types::{FirstRead, SharedKeys, SourceSettings};
use super::values::{Endpoint, Length, is_word};

/// Salesforce's Pub/Sub API: real-time monitoring streams, platform events and Change Data Capture.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PubSubConfig {
    /// The entry under `orgs:`. May be left out when there is one.
    pub(super) org: Option<String>,
    /// Paths such as `/event/ApiAnomalyEvent` or `/data/AccountChangeEvent`, or `"*"` for every real-time
    /// monitoring stream that the org has.
    topics: Vec<String>,
    /// Topics that `"*"` leaves out, each by its path or its last segment. `*` and `?` work in these.
    #[serde(default)]
    exclude: Vec<String>,
    /// How long a topic must be quiet before a poll ends. Default 3s.
    idle: Option<Length>,
    /// Where the API is. Default `https://api.pubsub.salesforce.com:7443`.
    pub(super) endpoint: Option<Endpoint>,
}

/// What the silence of a source's topics is judged by.
#[derive(Clone, Copy, Debug)]
pub struct QuietTopics {
    pub stall_after: Duration,
    /// For how long after an event or a keepalive a silent topic counts as quiet.
    pub trusted_for: Duration,
}

impl PubSubConfig {
    /// How long Salesforce keeps a topic's events.
    pub const RETENTION: Duration = Duration::from_hours(72);

    /// A keepalive costs a run minutes, so each topic adds an hour to the time between them. A `stall_after` below
    /// the default asks for a quicker alarm, whatever it costs.
    pub fn quiet_topics(&self, source: &SourceConfig) -> QuietTopics {
        const MOST_HOURS: usize = 6;
        let stall_after = source.stall_after();
        let hours = match self.topics.len() {
            _ if stall_after < Duration::from_mins(10) => 0,
            _ if self.has_wildcard() => MOST_HOURS,
            topics => topics.min(MOST_HOURS),
        };
        QuietTopics { stall_after, trusted_for: Duration::from_hours(hours as u64) }
    }

    pub fn idle(&self) -> Duration {
        Length::or(self.idle, Duration::from_secs(3))
    }

    pub fn endpoint(&self) -> Url {
        let global = || Url::parse("https://api.pubsub.salesforce.com:7443").expect("a valid URL");
        self.endpoint.as_ref().map_or_else(global, |endpoint| endpoint.0.clone())
    }

    /// The paths that are listed by name.
    pub fn named_topics(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().map(String::as_str).filter(|topic| *topic != "*")
    }

    /// A topic's `event_type` label: the last segment of its path.
    pub fn event_type(topic: &str) -> &str {
        topic.rsplit('/').next().unwrap_or(topic)
    }

    /// Whether a glob takes in a topic, by its path or its last segment.
    pub fn glob_matches(glob: &str, topic: &str) -> bool {
        let glob = WildMatch::new_case_insensitive(glob);
        glob.matches(topic) || glob.matches(Self::event_type(topic))
    }

    fn excludes(&self, topic: &str) -> bool {
        self.exclusions(topic).any(|(_, is_met)| is_met)
    }

    /// Each pattern of `exclude`, and whether it matches.
    pub fn exclusions(&self, topic: &str) -> impl Iterator<Item = (&str, bool)> {
        self.exclude.iter().map(|glob| (glob.as_str(), Self::glob_matches(glob, topic)))
    }
}

impl SourceSettings for PubSubConfig {
    fn shared_keys() -> SharedKeys {
        SharedKeys { timing: false, feeds: Some(("topics", true)) }
    }

    fn every() -> Duration {
        Duration::from_mins(1)
    }

    fn first_read(&self, _feed: Option<&str>) -> FirstRead {
        FirstRead::AllKept(Self::RETENTION)
    }

    fn org(&self) -> Option<Option<&str>> {
        Some(self.org.as_deref())
    }

    fn named_feeds(&self) -> Vec<Option<String>> {
        self.named_topics().map(|topic| Some(topic.to_owned())).collect()
    }

    fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        self.endpoint.iter().map(|url| ("endpoint", url)).collect()
    }

    fn validate(&self) -> Result<(), Problem> {
        refuse(self.topics.is_empty(), "topics", "this is empty; name some topics, or \"*\" for all streams")?;
        for (index, topic) in
            self.topics.iter().enumerate().filter(|(_, topic)| !["*", UNRESOLVED].contains(&&***topic))
        {
            let check = || {
                let advice = "write a path such as /event/LoginEventStream or /data/AccountChangeEvent";
                refuse(!is_path(topic), index, format!("`{topic}` is not a topic; {advice}"))?;
                let repeats = self.topics[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(topic));
                refuse(repeats, index, format!("`{topic}` is listed twice; remove one"))?;
                refuse(self.excludes(topic), index, format!("`{topic}` is also under `exclude`; remove one"))
            };
            check().map_err(|problem| problem.within("topics"))?;
        }
        if let Some(index) = self.exclude.iter().position(|pattern| !is_word(pattern, "_/*?")) {
            return Err(Problem::at(index, "give one topic for each list entry").within("exclude"));
        }
        let has_no_effect = !self.exclude.is_empty() && !self.has_wildcard();
        refuse(has_no_effect, "exclude", "this has no effect without \"*\" in `topics`; remove it")?;
        refuse(self.idle().is_zero(), "idle", "0 would end a poll before its first event; use a duration such as 3s")?;
        let has_path = self.endpoint.as_ref().is_some_and(|Endpoint(url)| url.path() != "/" || url.query().is_some());
        refuse(has_path, "endpoint", "gRPC takes no path; write it as https://host:port")
    }

    fn names_fields(&self) -> bool {
        !self.exclude.is_empty()
    }

    fn has_wildcard(&self) -> bool {
        self.topics.iter().any(|topic| topic == "*")
    }

    fn discovers(&self, topic: &str) -> bool {
        let is_named = self.named_topics().any(|named| named.eq_ignore_ascii_case(topic));
        self.has_wildcard() && is_path(topic) && !is_named && !self.excludes(topic)
    }
}

fn is_path(topic: &str) -> bool {
    let segments = topic.strip_prefix('/').and_then(|rest| rest.split_once('/'));
    segments.is_some_and(|(kind, name)| is_word(kind, "") && is_word(name, "_"))
}
