//! One entry under `sources:`: the keys that every source takes, and those of its type.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{CommonConfig, of_salesforce};
use super::de::{UNRESOLVED, read};
use super::digests::OwnKeys;
use super::error::{Problem, refuse};
use super::keys::split_key;
use super::shape::{PerType, TransformConfig, shared_shape, take_per_type};
use super::timing::{Sweeps, Timing, TimingKeys};
use super::types::{Backfilling, SHIPPED, SourceSettings, TypeRow};
use super::values::{Length, is_word};
use super::yaml::{Node, Yaml};
use crate::model::time::{TimeExt, show_duration};
use crate::model::{ConfigError, did_you_mean};
use crate::shape::{Common, Mapping, Shape, Transform};
use crate::storage::checkpoint::Checkpoint;

/// The keys that every source takes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GeneralKeys {
    /// What the source reads.
    r#type: String,
    /// The schedule. Default 15m for `eventlogfile`; 1m for `apexlog`, `pubsub` and `cosmos`; else 5m.
    every: Option<Length>,
    /// True stops its polls and scheduled audits, and raises `paused` only after 12 hours. It goes on from its cursor afterwards.
    #[serde(default)]
    paused: bool,
    /// How long without a successful poll is a stall. Default three times `every`, at least 10m.
    stall_after: Option<Length>,
    /// How long the source may deliver nothing before it is flagged `silent`. Default: for ever.
    expect_every: Option<Length>,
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
    /// False leaves the common fields out of each entry's metadata.
    common: Option<bool>,
}

/// It may also be a mapping, which is then a key of the type's own.
const COMMON: &str = "common";
const GENERAL_KEYS: [&str; 9] = [
    "type",
    "every",
    "paused",
    "stall_after",
    "expect_every",
    "skip_after_failures",
    "skip_after",
    "transforms",
    "allow_overlap",
];

/// One source.
#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub name: String,
    pub(crate) settings: Arc<dyn SourceSettings>,
    row: TypeRow,
    timing: TimingKeys,
    general: GeneralKeys,
    transforms: Vec<Transform>,
    usual: PerType,
    per_type: Vec<(String, PerType)>,
    pub(super) own_keys: OwnKeys,
    /// False while it is a reference that has not been resolved.
    knows_lookback: bool,
}

pub(super) fn is_known(source: &Node, key: &str) -> bool {
    !matches!(source.get(key), Some(Node { value: Yaml::Reference { resolved: None, .. }, .. }))
}

impl SourceConfig {
    pub(super) fn read(name: &str, node: &Node, types: &[TypeRow]) -> Result<Self, Problem> {
        Self::check_name(name)?;
        node.refuse_a_slip_for("type")?;
        let mut own = node.clone();
        let switch = own.get(COMMON).filter(|it| !matches!(it.value, Yaml::Map(_))).map(|_| COMMON);
        let general: GeneralKeys = read(&take_keys(&mut own, &[&GENERAL_KEYS, switch.as_slice()].concat()))?;
        let row = row_of(&general.r#type, node, types)?;
        let compiled = general.transforms.iter().enumerate().map(|(index, transform)| {
            transform.compile().map_err(|problem| problem.within(index).within("transforms"))
        });
        let transforms = compiled.collect::<Result<_, _>>()?;
        let usual = PerType::take_from(&mut own)?;
        let shared = (row.keys)();
        let per_type = shared.feeds.map(|(list, are_names)| take_per_type(&mut own, list, are_names));
        let per_type = per_type.transpose()?.unwrap_or_default();
        let timing_keys: &[&str] = if shared.timing { &TimingKeys::NAMES } else { &[] };
        let timing = read(&take_keys(&mut own, timing_keys))?;
        let settings = (row.read)(&own).map_err(|mut problem| {
            match (&mut problem.unknown, problem.path.as_slice()) {
                (Some((key, _)), []) if key == COMMON => {
                    return Problem::at(COMMON, "this type brings its own mapping; remove this, or write `false`");
                }
                (Some((_, known)), []) => {
                    let switch = (!known.contains(&COMMON)).then_some(COMMON);
                    known.extend(timing_keys.iter().copied().chain(GENERAL_KEYS).chain(PerType::KEYS).chain(switch))
                }
                (Some((_, known)), [list, _]) if shared.feeds.is_some_and(|(key, _)| key == list) => {
                    known.extend(PerType::KEYS)
                }
                _ => {}
            }
            problem
        })?;
        let (name, knows_lookback) = (name.to_owned(), is_known(node, "lookback"));
        let own_keys = OwnKeys::of(&own, shared.feeds.map(|(list, _)| list));
        let source =
            Self { name, settings, row, timing, general, transforms, usual, per_type, own_keys, knows_lookback };
        source.validate(node).map(|()| source)
    }

    /// A source of this type with every setting at its default.
    pub(crate) fn with_defaults(type_name: &str) -> Result<Self, ConfigError> {
        let node = super::yaml::parse(&format!("type: {type_name}"));
        node.and_then(|node| Self::read(type_name, &node, SHIPPED)).map_err(|problem| ConfigError(problem.to_string()))
    }

    fn validate(&self, written: &Node) -> Result<(), Problem> {
        refuse(self.every().is_zero(), "every", "0 is no schedule; use a duration such as 5m")?;
        refuse(written.get("paused").is_some_and(Node::has_reference), "paused", "write true or false itself")?;
        let advice = "this is shorter than `every`, so a healthy feed would be flagged; raise it";
        let is_known = |key| is_known(written, key);
        for (key, length) in [("stall_after", Some(self.stall_after())), ("expect_every", self.expect_every())] {
            refuse(length.is_some_and(|it| it < self.every()) && is_known(key) && is_known("every"), key, advice)?;
        }
        refuse(self.skip_after_failures() == 0, "skip_after_failures", "a skip needs a failure; use 1 or more")?;
        refuse(
            self.allows_overlap() && self.settings.org().is_none(),
            "allow_overlap",
            "this has no effect outside Salesforce; remove it",
        )?;
        self.settings.validate()
    }

    /// `None` for a source of another type.
    pub fn settings<T: SourceSettings>(&self) -> Option<&T> {
        (&*self.settings as &dyn Any).downcast_ref()
    }

    /// The `type`, as the config and the `source` label spell it.
    pub fn type_name(&self) -> &'static str {
        self.row.name
    }

    pub fn every(&self) -> Duration {
        Length::or(self.general.every, (self.row.every)())
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.general.paused
    }

    /// For a type that takes the shared keys.
    pub fn timing(&self) -> Timing {
        self.timing.timing()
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
        let all = self.settings.sweeps().into_iter().chain([self.timing().sweep_after]);
        all.max_by_key(Sweeps::last).unwrap_or_default().ledger_life()
    }

    pub(crate) fn stall_after(&self) -> Duration {
        Length::or(self.general.stall_after, (self.every() * 3).max(Duration::from_mins(10)))
    }

    pub(crate) fn expect_every(&self) -> Option<Duration> {
        self.general.expect_every.map(|length| length.0)
    }

    /// For a feed that starts that long before its first run.
    pub(crate) fn lookback(&self, feed: Option<&str>) -> Option<Duration> {
        self.settings.lookback_of(feed, &self.timing()).filter(|_| self.knows_lookback)
    }

    /// What to say if `lookback` is now longer than the one that the feed started by.
    pub(crate) fn idle_lookback(&self, checkpoint: &Checkpoint) -> Option<String> {
        let (key, started_by) = (&checkpoint.pk, checkpoint.lookback);
        let (now, then) =
            self.lookback(split_key(key).1).zip(started_by).filter(|(now, then)| now.as_secs() > *then)?;
        // Counted from today, it would lie ahead of a feed that is behind.
        let start = checkpoint.first_attempt?.minus(now);
        let (name, [now, then]) = (&self.name, [now, Duration::from_secs(then)].map(show_duration));
        let is_young =
            checkpoint.last_turn <= checkpoint.first_attempt.map(|first| first.plus(Duration::from_hours(1)));
        let remedy = match self.settings.backfilling(split_key(key).1) {
            Backfilling::ByTime if is_young => format!("run `tidemark backfill {name} --from {now}`"),
            Backfilling::ByTime => format!("run `tidemark backfill {name} --from {start:.0}`"),
            _ => format!("run `tidemark state set {key} {start:.0}`, since `backfill` does not take this source"),
        };
        Some(format!(
            "`lookback` went from {then} to {now} after the first run, which has no effect. To read that time, {remedy}"
        ))
    }

    pub(crate) fn skip_after_failures(&self) -> u32 {
        self.general.skip_after_failures.unwrap_or(36)
    }

    pub(crate) fn skip_after(&self) -> Duration {
        Length::or(self.general.skip_after, Duration::from_mins(6))
    }

    /// An event type's own settings come first, then those given for `"*"`, then the source's.
    pub(crate) fn shape(&self, event_type: &str) -> Shape {
        let named =
            |name: &str| self.per_type.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, own)| own);
        let layers = || named(self.settings.entry_of(event_type)).into_iter().chain(named("*")).chain([&self.usual]);
        let shape = Shape {
            metadata_fields: layers().find_map(|layer| layer.metadata_fields.clone()).unwrap_or_default(),
            labels: layers().find(|layer| layer.labels.is_some()).map(PerType::label_rules).unwrap_or_default(),
            sample: layers().find_map(|layer| layer.sample),
            ..shared_shape(&self.general.transforms, &self.transforms, self.settings.org().is_some())
        };
        Shape { common: Common::new(self.mapping(event_type), &shape, self.general.common != Some(false)), ..shape }
    }

    /// All of them, whether or not they are sent.
    pub(crate) fn common_fields_of(&self, event_type: &str) -> Common {
        let shape = Shape { metadata_fields: Vec::new(), labels: Vec::new(), ..self.shape("") };
        Common::new(self.mapping(event_type), &shape, true)
    }

    fn mapping(&self, event_type: &str) -> Mapping {
        let mapping = match self.settings.org() {
            _ if event_type.is_empty() => None,
            Some(_) => of_salesforce(self.settings.line_kind(), event_type),
            None => self.settings.common(event_type).map(CommonConfig::mapping),
        };
        mapping.unwrap_or_default()
    }

    pub(crate) fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.per_type.iter().map(|(name, _)| name.as_str()).chain([""]).map(|name| self.shape(name))
    }

    /// The source's own `labels` and the like, and those of each entry that has some.
    pub(super) fn layers(&self) -> impl Iterator<Item = &PerType> {
        self.per_type.iter().map(|(_, own)| own).chain([&self.usual])
    }

    pub(super) fn allows_overlap(&self) -> bool {
        self.general.allow_overlap
    }

    /// The same source, with its checkpoints under another name.
    pub(crate) fn renamed(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    pub(crate) fn check_name(name: &str) -> Result<(), Problem> {
        match is_word(name, "_-.") && name.len() <= 40 {
            true => Ok(()),
            false => Err(Problem::new("a source's name is made of up to 40 letters, digits, `_`, `-` and `.`")),
        }
    }
}

/// Moves the entries with these keys to a mapping of their own.
fn take_keys(node: &mut Node, keys: &[&str]) -> Node {
    let (taken, left) = node.entries().iter().cloned().partition(|(key, _)| keys.contains(&&*key.name));
    node.value = Yaml::Map(left);
    Node { line: node.line, value: Yaml::Map(taken) }
}

fn row_of(name: &str, block: &Node, types: &[TypeRow]) -> Result<TypeRow, Problem> {
    let is_meant = |row: &&TypeRow| name == UNRESOLVED || row.name.eq_ignore_ascii_case(name.trim());
    types.iter().find(is_meant).copied().ok_or_else(|| {
        let names = Vec::from_iter(types.iter().map(|row| row.name));
        let name = match block.get("type").map(|node| &node.value) {
            Some(Yaml::Reference { written, .. }) => written,
            _ => name.trim(),
        };
        let hint = did_you_mean(name, names.iter().copied());
        Problem::at("type", format!("`{name}` is not known{hint}; use one of: {}", names.join(", ")))
    })
}
