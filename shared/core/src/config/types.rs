//! The table of source types. The config, its schema and the command line follow from it.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::common::CommonConfig;
use super::connection::Connection;
use super::yaml::Node;
use super::{Endpoint, Problem, Sweeps, Timing};

/// Calls the macro `$with` with every row: the `type`, its settings in this module, and what serves it.
#[macro_export]
macro_rules! source_types {
    ($with:ident) => {
        $with! {
            "eventlogfile", EventLogFileConfig, tidemark_eventlogfile::EventLogFile;
            "eventlog_objects", ObjectsConfig, tidemark_eventlog_objects::Objects;
            "apexlog", ApexLogConfig, tidemark_apexlog::ApexLog;
            "pubsub", PubSubConfig, tidemark_pubsub::PubSub;
            "limits", LimitsConfig, tidemark_limits::Limits;
            "cosmos", CosmosConfig, tidemark_cosmos::Cosmos;
            "http", HttpSource, tidemark_http::JsonApi;
        }
    };
}

macro_rules! rows {
    ($($name:literal, $settings:ident, $served_by:path;)*) => { &[$(TypeRow::of::<super::$settings>($name)),*] };
}

pub(super) const SHIPPED: &[TypeRow] = source_types!(rows);

pub(crate) fn type_names() -> impl Iterator<Item = &'static str> {
    SHIPPED.iter().map(|row| row.name)
}

/// One `type` of source, as the config knows it.
#[derive(Clone, Copy, Debug)]
pub struct TypeRow {
    pub(super) name: &'static str,
    pub(super) keys: fn() -> SharedKeys,
    pub(super) every: fn() -> Duration,
    pub(super) read: fn(&Node) -> Result<Arc<dyn SourceSettings>, Problem>,
    pub(super) schema: fn() -> Value,
}

impl TypeRow {
    pub const fn of<T: SourceSettings + DeserializeOwned + JsonSchema>(name: &'static str) -> Self {
        Self {
            name,
            keys: T::shared_keys,
            every: T::every,
            read: |node| Ok(Arc::new(T::read(node)?)),
            schema: T::schema,
        }
    }
}

/// The keys that a type takes beside its own, and beside those of every source.
#[derive(Clone, Copy, Default)]
pub struct SharedKeys {
    /// Those of [`super::SourceConfig::timing`].
    pub timing: bool,
    /// The list whose entries may have `labels` and the like of their own, and whether they are only names otherwise.
    pub feeds: Option<(&'static str, bool)>,
}

/// What a record's line is.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Json,
    Row,
    Text,
}

/// What an entry takes the digits below its millisecond from.
pub enum IdentityBasis {
    Line,
    Key(Vec<String>),
    /// The record as the source gave it.
    Original,
}

impl IdentityBasis {
    pub(super) fn key(fields: &[&str]) -> Self {
        Self::Key(fields.iter().map(|field| (*field).to_owned()).collect())
    }
}

/// How a range of time is found in a source.
#[derive(Clone, Copy, PartialEq)]
pub enum Backfilling {
    ByTime,
    /// By reading it from its first record.
    ByScan,
    /// With why not, and what would mend that.
    Never(&'static str),
    /// With why not. Nothing would mend it.
    Impossible(&'static str),
}

impl Backfilling {
    pub(crate) fn is_possible(self) -> bool {
        matches!(self, Self::ByTime | Self::ByScan)
    }
}

/// How far back a feed with no cursor reads.
#[derive(Clone, Copy, PartialEq)]
pub enum FirstRead {
    Lookback,
    /// All that the source has, which is of this long.
    AllKept(Duration),
    /// All that the source has, however old.
    Beginning,
    /// From the present, or from a position whose age is not known.
    Other,
}

/// The keys of one type of source. Every method has a default that suits a source with one feed and no credential.
pub trait SourceSettings: Any + Debug + Send + Sync {
    fn shared_keys() -> SharedKeys
    where
        Self: Sized,
    {
        SharedKeys { timing: true, feeds: None }
    }

    fn read(node: &Node) -> Result<Self, Problem>
    where
        Self: Sized + DeserializeOwned,
    {
        super::de::read(node)
    }

    fn schema() -> Value
    where
        Self: Sized + JsonSchema,
    {
        super::schema::of::<Self>()
    }

    fn validate(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// The default of `every`.
    fn every() -> Duration
    where
        Self: Sized,
    {
        Duration::from_mins(5)
    }

    /// Those of its feeds, unless it takes the shared keys for them.
    fn sweeps(&self) -> Vec<Sweeps> {
        Vec::new()
    }

    /// `None` for a feed that does not start by `lookback`. `shared` is what the shared keys say.
    fn lookback_of(&self, _feed: Option<&str>, shared: &Timing) -> Option<Duration> {
        Some(shared.lookback)
    }

    fn first_read(&self, _feed: Option<&str>) -> FirstRead {
        FirstRead::Lookback
    }

    fn backfilling(&self, _feed: Option<&str>) -> Backfilling {
        Backfilling::ByTime
    }

    /// The feeds that the config names. `None` is the one feed of a source that has no others.
    fn named_feeds(&self) -> Vec<Option<String>> {
        vec![None]
    }

    /// The `event_type` labels of its named feeds. `None` if they are not known.
    fn event_types(&self, source: &str) -> Option<Vec<String>> {
        let of_feed = |feed: Option<String>| feed.as_deref().unwrap_or(source).rsplit('/').next().map(str::to_owned);
        self.named_feeds().into_iter().map(of_feed).collect()
    }

    /// The name that the list of feeds has for the one with this event type.
    fn entry_of<'a>(&'a self, event_type: &'a str) -> &'a str {
        event_type
    }

    /// Whether the item under the source's own name lists further feeds.
    fn has_wildcard(&self) -> bool {
        false
    }

    /// Whether the wildcard brings in this feed.
    fn discovers(&self, _feed: &str) -> bool {
        false
    }

    /// For a Salesforce source: its `org`, which may be unset.
    fn org(&self) -> Option<Option<&str>> {
        None
    }

    /// `None` for a source that goes by its org's, or by the defaults.
    fn connection(&self) -> Option<Connection<'_>> {
        None
    }

    /// The URLs that it names, by the key of each.
    fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        Vec::new()
    }

    /// Whether its requests carry a credential. `written` is its block.
    fn sends_a_credential(&self, _written: Option<&Node>) -> bool {
        true
    }

    /// What its positions belong to. `None` for a source that learns it by logging in.
    fn origin(&self, _feed: Option<&str>) -> Option<String> {
        let (_, Endpoint(url)) = self.endpoints().into_iter().next().filter(|_| self.org().is_none())?;
        Some(origin_of(url))
    }

    /// Whether its own keys name fields or feeds, which only a preview can show to be there.
    fn names_fields(&self) -> bool {
        false
    }

    /// The fields of a record that its mark comes from, if a message may show that.
    fn mark_fields(&self) -> &[String] {
        &[]
    }

    /// The fields of a record that a cursor may hold.
    fn keys_in_cursor(&self) -> &[&str] {
        &[]
    }

    fn line_kind(&self) -> LineKind {
        LineKind::Json
    }

    /// Where the records of an event type have the common fields, if its own keys say that.
    fn common(&self, _event_type: &str) -> Option<&CommonConfig> {
        None
    }

    /// For a stored record of this event type, which `has` some fields.
    fn identity_basis(&self, _event_type: &str, _has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        IdentityBasis::Original
    }
}

/// Where an origin goes on to say whose log it is.
pub(crate) const OF_ACCOUNT: &str = " (account ";

/// With a hash of the path, since that may hold a key. The API's version makes no other log.
pub(super) fn origin_of(url: &url::Url) -> String {
    let is_version = |segment: &str| segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let segments = Vec::from_iter(url.path().split('/').filter(|segment| !segment.is_empty() && !is_version(segment)));
    let path = xxhash_rust::xxh3::xxh3_64(segments.join("/").as_bytes()) as u32;
    format!("{} (path {path:08x})", url.origin().ascii_serialization())
}
