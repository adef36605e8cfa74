//! One entry under `sources:`: the keys that every source takes, and those of its type.

use std::time::Duration;

use serde::Deserialize;

use super::apexlog::ApexLogConfig;
use super::de::read;
use super::error::{Problem, refuse};
use super::eventlogfile::EventLogFileConfig;
use super::http::HttpConfig;
use super::objects::ObjectsConfig;
use super::pubsub::PubSubConfig;
use super::values::{Endpoint, Length, is_word};
use super::yaml::{Node, Yaml};

/// A source's type, with the settings of that type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SourceKind {
    EventLogFile(EventLogFileConfig),
    Objects(ObjectsConfig),
    ApexLog(ApexLogConfig),
    PubSub(PubSubConfig),
    Http(Box<HttpConfig>),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TypeName {
    Eventlogfile,
    EventlogObjects,
    Apexlog,
    Pubsub,
    Http,
}

/// The keys that every source takes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Common {
    /// What the source reads.
    r#type: TypeName,
    /// The schedule. Default 15m for `eventlogfile`; 1m for `apexlog` and `pubsub`; else 5m.
    every: Option<Length>,
    /// How long without a successful poll is a stall. Default three times `every`, at least 10m.
    stall_after: Option<Length>,
    /// Failed runs in a row at one position before it may be skipped. Default 36.
    skip_after_failures: Option<u32>,
    /// Time since the first of those failures before the position may be skipped. Default 6m.
    skip_after: Option<Length>,
    /// Fields that are copied into structured metadata.
    #[serde(default)]
    metadata_fields: Vec<String>,
}

const COMMON_KEYS: [&str; 6] = ["type", "every", "stall_after", "skip_after_failures", "skip_after", "metadata_fields"];

/// One source.
#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub name: String,
    pub kind: SourceKind,
    common: Common,
}

impl SourceConfig {
    pub(super) fn read(name: &str, node: &Node) -> Result<Self, Problem> {
        if !is_word(name, "_-.") || name.len() > 40 {
            return Err(Problem::new("a source's name is made of up to 40 letters, digits, `_`, `-` and `.`"));
        }
        let (common, own) = node.entries().iter().cloned().partition(|(key, _)| COMMON_KEYS.contains(&&*key.name));
        let [common, own] = [common, own].map(|entries| Node { line: node.line, value: Yaml::Map(entries) });
        let common: Common = read(&common)?;
        let kind = match common.r#type {
            TypeName::Eventlogfile => read(&own).map(SourceKind::EventLogFile),
            TypeName::EventlogObjects => read(&own).map(SourceKind::Objects),
            TypeName::Apexlog => read(&own).map(SourceKind::ApexLog),
            TypeName::Pubsub => read(&own).map(SourceKind::PubSub),
            TypeName::Http => HttpConfig::read(&own).map(|settings| SourceKind::Http(settings.into())),
        };
        let kind = kind.map_err(|mut problem| {
            if let (Some((_, known)), []) = (&mut problem.unknown, problem.path.as_slice()) {
                known.extend(COMMON_KEYS);
            }
            problem
        })?;
        let source = Self { name: name.to_owned(), kind, common };
        source.validate().map(|()| source)
    }

    /// A source of this type with every setting at its default.
    pub(crate) fn with_defaults(type_name: &str) -> Result<Self, super::ConfigError> {
        let node = super::yaml::parse(&format!("type: {type_name}"));
        node.and_then(|node| Self::read(type_name, &node)).map_err(|problem| super::ConfigError(problem.to_string()))
    }

    fn validate(&self) -> Result<(), Problem> {
        refuse(self.every().is_zero(), "every", "0 is no schedule; use a duration such as 5m")?;
        let advice = "this is shorter than `every`, so a healthy feed would be flagged; raise it";
        refuse(self.stall_after() < self.every(), "stall_after", advice)?;
        refuse(self.skip_after_failures() == 0, "skip_after_failures", "a skip needs a failure; use 1 or more")?;
        refuse(self.metadata_fields().len() > 127, "metadata_fields", "Loki takes 127 of these; remove some")?;
        for (index, field) in self.metadata_fields().iter().enumerate() {
            let is_refused = !field.contains(|c: char| c.is_ascii_alphanumeric()) || field.len() > 256;
            let check = || {
                refuse(is_refused, index, "Loki needs a name of up to 256 bytes with a letter or digit in it")?;
                refuse(field == "level", index, "`level` is always sent; remove it")
            };
            check().map_err(|problem| problem.within("metadata_fields"))?;
        }
        match &self.kind {
            SourceKind::EventLogFile(settings) => settings.validate(),
            SourceKind::Objects(settings) => settings.validate(),
            SourceKind::ApexLog(settings) => settings.validate(),
            SourceKind::PubSub(settings) => settings.validate(),
            SourceKind::Http(settings) => settings.validate(),
        }
    }

    /// The `type`, as the config and the `source` label spell it.
    pub fn type_name(&self) -> &'static str {
        match self.kind {
            SourceKind::EventLogFile(_) => "eventlogfile",
            SourceKind::Objects(_) => "eventlog_objects",
            SourceKind::ApexLog(_) => "apexlog",
            SourceKind::PubSub(_) => "pubsub",
            SourceKind::Http(_) => "http",
        }
    }

    pub fn every(&self) -> Duration {
        let minutes = match self.kind {
            SourceKind::EventLogFile(_) => 15,
            SourceKind::Objects(_) | SourceKind::Http(_) => 5,
            SourceKind::ApexLog(_) | SourceKind::PubSub(_) => 1,
        };
        Length::or(self.common.every, Duration::from_mins(minutes))
    }

    pub(crate) fn stall_after(&self) -> Duration {
        Length::or(self.common.stall_after, (self.every() * 3).max(Duration::from_mins(10)))
    }

    pub(crate) fn skip_after_failures(&self) -> u32 {
        self.common.skip_after_failures.unwrap_or(36)
    }

    pub(crate) fn skip_after(&self) -> Duration {
        Length::or(self.common.skip_after, Duration::from_mins(6))
    }

    pub(crate) fn metadata_fields(&self) -> &[String] {
        &self.common.metadata_fields
    }

    /// For a Salesforce source: its `org`, which may be unset.
    pub(super) fn org(&self) -> Option<Option<&str>> {
        match &self.kind {
            SourceKind::EventLogFile(settings) => Some(settings.org.as_deref()),
            SourceKind::Objects(settings) => Some(settings.org.as_deref()),
            SourceKind::ApexLog(settings) => Some(settings.org.as_deref()),
            SourceKind::PubSub(settings) => Some(settings.org.as_deref()),
            SourceKind::Http(_) => None,
        }
    }

    /// The URLs that the source itself names, by the key of each.
    pub(super) fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        match &self.kind {
            SourceKind::Http(settings) => [("url", &settings.url)]
                .into_iter()
                .chain(settings.oauth2.iter().map(|oauth| ("oauth2", &oauth.token_url)))
                .collect(),
            SourceKind::PubSub(settings) => settings.endpoint.iter().map(|url| ("endpoint", url)).collect(),
            _ => Vec::new(),
        }
    }

    /// The feeds that the config names. `None` is the one feed of a source that has no others.
    pub(crate) fn named_feeds(&self) -> Vec<Option<String>> {
        match &self.kind {
            SourceKind::EventLogFile(settings) => settings.named_types().map(|name| Some(name.to_owned())).collect(),
            SourceKind::Objects(settings) => settings.objects().map(|object| Some(object.name)).collect(),
            SourceKind::PubSub(settings) => settings.named_topics().map(|topic| Some(topic.to_owned())).collect(),
            _ => vec![None],
        }
    }

    /// Whether the item under the source's own name lists further feeds.
    pub(crate) fn has_wildcard(&self) -> bool {
        match &self.kind {
            SourceKind::EventLogFile(settings) => settings.has_wildcard(),
            SourceKind::PubSub(settings) => settings.has_wildcard(),
            _ => false,
        }
    }

    /// Whether a feed that was once discovered is still wanted.
    pub(crate) fn discovers(&self, feed: &str) -> bool {
        match &self.kind {
            SourceKind::EventLogFile(settings) => settings.discovers(feed),
            SourceKind::PubSub(settings) => settings.discovers(feed),
            _ => false,
        }
    }

    /// The same source, with its checkpoints under another name.
    pub(crate) fn renamed(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    pub(crate) fn key(&self, feed: Option<&str>) -> String {
        feed.map_or_else(|| self.name.clone(), |feed| format!("{}:{feed}", self.name))
    }
}
