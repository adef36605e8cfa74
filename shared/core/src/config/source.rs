//! One entry under `sources:`: the keys that every source takes, and those of its type.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::apexlog::ApexLogConfig;
use super::connection::Connection;
use super::cosmos::CosmosConfig;
use super::de::read;
use super::error::{Problem, refuse};
use super::eventlogfile::EventLogFileConfig;
use super::http::HttpConfig;
use super::objects::ObjectsConfig;
use super::pubsub::PubSubConfig;
use super::shape::{PerType, TransformConfig, shared_shape, take_per_type};
use super::timing::Sweeps;
use super::values::{Endpoint, Length, is_word};
use super::yaml::{Node, Yaml};
use crate::shape::{Shape, Transform};

/// A source's type, with the settings of that type.
#[derive(Clone, Debug)]
pub enum SourceKind {
    EventLogFile(EventLogFileConfig),
    Objects(ObjectsConfig),
    ApexLog(ApexLogConfig),
    PubSub(PubSubConfig),
    Cosmos(Box<CosmosConfig>),
    Http(Box<HttpConfig>),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TypeName {
    Eventlogfile,
    EventlogObjects,
    Apexlog,
    Pubsub,
    Cosmos,
    Http,
}

/// The keys that every source takes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Common {
    /// What the source reads.
    r#type: TypeName,
    /// The schedule. Default 15m for `eventlogfile`; 1m for `apexlog`, `pubsub` and `cosmos`; else 5m.
    every: Option<Length>,
    /// How long without a successful poll is a stall. Default three times `every`, at least 10m.
    stall_after: Option<Length>,
    /// Failed runs in a row at one position before it may be skipped. Default 36.
    skip_after_failures: Option<u32>,
    /// Time since the first of those failures before the position may be skipped. Default 6m.
    skip_after: Option<Length>,
    /// Redaction and filtering, applied in order.
    #[serde(default)]
    transforms: Vec<TransformConfig>,
    /// True lets this source take events that another source of its org also takes.
    #[serde(default)]
    allow_overlap: bool,
}

const COMMON_KEYS: [&str; 7] =
    ["type", "every", "stall_after", "skip_after_failures", "skip_after", "transforms", "allow_overlap"];

/// One source.
#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub name: String,
    pub kind: SourceKind,
    common: Common,
    transforms: Vec<Transform>,
    usual: PerType,
    per_type: Vec<(String, PerType)>,
}

impl SourceConfig {
    pub(super) fn read(name: &str, node: &Node) -> Result<Self, Problem> {
        if !is_word(name, "_-.") || name.len() > 40 {
            return Err(Problem::new("a source's name is made of up to 40 letters, digits, `_`, `-` and `.`"));
        }
        let (common, own) = node.entries().iter().cloned().partition(|(key, _)| COMMON_KEYS.contains(&&*key.name));
        let [common, mut own] = [common, own].map(|entries| Node { line: node.line, value: Yaml::Map(entries) });
        let common: Common = read(&common)?;
        let compiled = common.transforms.iter().enumerate().map(|(index, transform)| {
            transform.compile().map_err(|problem| problem.within(index).within("transforms"))
        });
        let transforms = compiled.collect::<Result<_, _>>()?;
        let usual = PerType::take_from(&mut own)?;
        let per_type = match common.r#type {
            TypeName::Eventlogfile => take_per_type(&mut own, "event_types", true)?,
            TypeName::EventlogObjects => take_per_type(&mut own, "objects", false)?,
            TypeName::Pubsub => take_per_type(&mut own, "topics", true)?,
            _ => Vec::new(),
        };
        let kind = match common.r#type {
            TypeName::Eventlogfile => read(&own).map(SourceKind::EventLogFile),
            TypeName::EventlogObjects => read(&own).map(SourceKind::Objects),
            TypeName::Apexlog => read(&own).map(SourceKind::ApexLog),
            TypeName::Pubsub => read(&own).map(SourceKind::PubSub),
            TypeName::Cosmos => read(&own).map(SourceKind::Cosmos),
            TypeName::Http => HttpConfig::read(&own).map(|settings| SourceKind::Http(settings.into())),
        };
        let kind = kind.map_err(|mut problem| {
            if let (Some((_, known)), []) = (&mut problem.unknown, problem.path.as_slice()) {
                known.extend(COMMON_KEYS.into_iter().chain(PerType::KEYS));
            }
            problem
        })?;
        let source = Self { name: name.to_owned(), kind, common, transforms, usual, per_type };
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
        refuse(
            self.allows_overlap() && self.org().is_none(),
            "allow_overlap",
            "this has no effect outside Salesforce; remove it",
        )?;
        match &self.kind {
            SourceKind::EventLogFile(settings) => settings.validate(),
            SourceKind::Objects(settings) => settings.validate(),
            SourceKind::ApexLog(settings) => settings.validate(),
            SourceKind::PubSub(settings) => settings.validate(),
            SourceKind::Cosmos(settings) => settings.validate(),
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
            SourceKind::Cosmos(_) => "cosmos",
            SourceKind::Http(_) => "http",
        }
    }

    pub fn every(&self) -> Duration {
        let minutes = match self.kind {
            SourceKind::EventLogFile(_) => 15,
            SourceKind::Objects(_) | SourceKind::Http(_) => 5,
            SourceKind::ApexLog(_) | SourceKind::Cosmos(_) | SourceKind::PubSub(_) => 1,
        };
        Length::or(self.common.every, Duration::from_mins(minutes))
    }

    pub fn has_transforms(&self) -> bool {
        !self.transforms.is_empty()
    }

    /// Whether a transform keeps some value from leaving as it is.
    pub fn hides_values(&self) -> bool {
        self.shape("").hides_values()
    }

    /// How long the ledger of each of its feeds is kept.
    pub(crate) fn ledger_life(&self) -> Duration {
        let sweeps = match &self.kind {
            SourceKind::EventLogFile(settings) => vec![settings.sweeps()],
            SourceKind::Objects(settings) => settings.objects().map(|object| object.timing.sweep_after).collect(),
            SourceKind::ApexLog(settings) => vec![settings.timing().sweep_after],
            SourceKind::Http(settings) => vec![settings.timing().sweep_after],
            SourceKind::PubSub(_) | SourceKind::Cosmos(_) => Vec::new(),
        };
        sweeps.into_iter().max_by_key(Sweeps::last).unwrap_or_default().ledger_life()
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

    /// An event type's own settings come first, then those given for `"*"`, then the source's.
    pub(crate) fn shape(&self, event_type: &str) -> Shape {
        let named =
            |name: &str| self.per_type.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, own)| own);
        let layers = || named(event_type).into_iter().chain(named("*")).chain([&self.usual]);
        Shape {
            metadata_fields: layers().find_map(|layer| layer.metadata_fields.clone()).unwrap_or_default(),
            labels: layers().find(|layer| layer.labels.is_some()).map(PerType::label_rules).unwrap_or_default(),
            sample: layers().find_map(|layer| layer.sample),
            ..shared_shape(&self.common.transforms, &self.transforms, self.org().is_some())
        }
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.per_type.iter().map(|(name, _)| name.as_str()).chain([""]).map(|name| self.shape(name))
    }

    pub(super) fn allows_overlap(&self) -> bool {
        self.common.allow_overlap
    }

    /// For a Salesforce source: its `org`, which may be unset.
    pub(super) fn org(&self) -> Option<Option<&str>> {
        match &self.kind {
            SourceKind::EventLogFile(settings) => Some(settings.org.as_deref()),
            SourceKind::Objects(settings) => Some(settings.org.as_deref()),
            SourceKind::ApexLog(settings) => Some(settings.org.as_deref()),
            SourceKind::PubSub(settings) => Some(settings.org.as_deref()),
            SourceKind::Cosmos(_) | SourceKind::Http(_) => None,
        }
    }

    /// `None` for a source that goes by its org's.
    pub(super) fn connection(&self) -> Option<Connection<'_>> {
        match &self.kind {
            SourceKind::Cosmos(settings) => Some(settings.connection()),
            SourceKind::Http(settings) => Some(settings.connection()),
            _ => None,
        }
    }

    /// What its positions belong to. `None` for a source that learns it by logging in.
    pub(crate) fn origin(&self) -> Option<String> {
        match &self.kind {
            SourceKind::Cosmos(settings) => {
                let account = settings.endpoint().origin().ascii_serialization();
                Some(format!("{account}/dbs/{}/colls/{}", settings.database, settings.container))
            }
            SourceKind::Http(settings) => {
                let url = settings.url();
                Some(format!("{} (path {:08x})", url.origin().ascii_serialization(), log_at(url.path())))
            }
            _ => None,
        }
    }

    /// The URLs that the source itself names, by the key of each.
    pub(super) fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        match &self.kind {
            SourceKind::Cosmos(settings) => settings.endpoints(),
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

/// A hash, since a path may hold a key. The API's version makes no other log.
fn log_at(path: &str) -> u32 {
    let is_version = |segment: &str| segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty() && !is_version(segment)).collect();
    xxhash_rust::xxh3::xxh3_64(segments.join("/").as_bytes()) as u32
}
