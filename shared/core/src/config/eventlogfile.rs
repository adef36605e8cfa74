//! A source of type `eventlogfile`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::error::{Problem, refuse};
use super::timing::{Sweeps, Timing};
use super::types::{IdentityBasis, LineKind, SharedKeys, SourceSettings};
use super::values::{ApiName, Length, is_word};

/// Salesforce's EventLogFile.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventLogFileConfig {
    /// The entry under `orgs:`. May be left out when there is one.
    pub(super) org: Option<String>,
    /// Only Hourly, or only Daily files. By default both are read, and a Daily file adds the rows that the Hourly ones lacked.
    pub interval: Option<Interval>,
    /// Names, entries with a `name` and settings of their own, or `"*"` for every type that the org has. Default `["*"]`.
    #[serde(default = "every_type")]
    event_types: Vec<String>,
    /// Types that `"*"` leaves out. `*` and `?` work in these.
    #[serde(default)]
    exclude: Vec<String>,
    /// How far back, by the files' CreatedDate, a feed with no cursor starts. Default 24h.
    lookback: Option<Length>,
    /// How far behind Salesforce's clock a poll stops. Default 5m, or 0 with `interval: Daily`.
    settle_window: Option<Length>,
    /// How far the listing reaches back for files that surface late; 0 is off. Of a list, the longest counts. Default 3d.
    sweep_after: Option<Sweeps>,
    /// How long the org keeps its files. A cursor older than this raises `gap`, as does a listing that shows a shorter time. Default 30d.
    retention: Option<Length>,
}

/// The period that one file covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Interval {
    Hourly,
    Daily,
}

fn every_type() -> Vec<String> {
    vec!["*".to_owned()]
}

impl EventLogFileConfig {
    pub fn lookback(&self) -> Duration {
        Length::or(self.lookback, Duration::from_hours(24))
    }

    pub fn timing(&self) -> Timing {
        let minutes = if self.interval == Some(Interval::Daily) { 0 } else { 5 };
        Timing::settling(minutes).with([Some(Length(self.lookback())), self.settle_window], &self.sweep_after)
    }

    /// How far behind its cursor a feed's listing starts.
    pub fn reach(&self) -> Duration {
        self.sweep_after.as_ref().map_or(Duration::from_hours(3 * 24), Sweeps::last)
    }

    /// How much of that lies after the feed's start, however new its cursor is.
    pub fn reach_after_start(&self) -> Duration {
        self.lookback().saturating_sub(self.timing().settle_window).min(self.reach())
    }

    pub fn retention(&self) -> Duration {
        Length::or(self.retention, Duration::from_hours(30 * 24))
    }

    /// The types that are listed by name, each of them safe inside SOQL.
    pub fn named_types(&self) -> impl Iterator<Item = &str> {
        self.event_types.iter().map(String::as_str).filter(|name| *name != "*")
    }

    fn excludes(&self, event_type: &str) -> bool {
        self.exclusions(event_type).any(|(_, is_met)| is_met)
    }

    /// Each pattern of `exclude`, and whether it matches.
    pub fn exclusions(&self, event_type: &str) -> impl Iterator<Item = (&str, bool)> {
        self.exclude.iter().map(|glob| (glob.as_str(), WildMatch::new_case_insensitive(glob).matches(event_type)))
    }
}

impl SourceSettings for EventLogFileConfig {
    fn shared_keys() -> SharedKeys {
        SharedKeys { timing: false, feeds: Some(("event_types", true)) }
    }

    fn every() -> Duration {
        Duration::from_mins(15)
    }

    fn org(&self) -> Option<Option<&str>> {
        Some(self.org.as_deref())
    }

    fn lookback_of(&self, _feed: Option<&str>, _shared: &Timing) -> Option<Duration> {
        Some(self.lookback())
    }

    fn sweeps(&self) -> Vec<Sweeps> {
        vec![self.timing().sweep_after]
    }

    fn named_feeds(&self) -> Vec<Option<String>> {
        self.named_types().map(|name| Some(name.to_owned())).collect()
    }

    fn line_kind(&self) -> LineKind {
        LineKind::Row
    }

    fn identity_basis(&self, _event_type: &str, _has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        IdentityBasis::Line
    }

    fn validate(&self) -> Result<(), Problem> {
        refuse(self.event_types.is_empty(), "event_types", "this is empty; name some types, or \"*\" for all")?;
        let is_known = |name: &str| name != "*" && name != super::de::UNRESOLVED;
        for (index, name) in self.event_types.iter().enumerate().filter(|(_, name)| is_known(name)) {
            let check = || {
                ApiName::parse(name).map_err(|message| Problem::at(index, message))?;
                let repeats = self.event_types[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(name));
                refuse(repeats, index, format!("`{name}` is listed twice; remove one"))?;
                refuse(self.excludes(name), index, format!("`{name}` is also under `exclude`; remove one"))
            };
            check().map_err(|problem| problem.within("event_types"))?;
        }
        if let Some(index) = self.exclude.iter().position(|pattern| !is_word(pattern, "_*?")) {
            return Err(Problem::at(index, "give one type for each list entry").within("exclude"));
        }
        let is_idle = !self.exclude.is_empty() && !self.has_wildcard();
        refuse(is_idle, "exclude", "this has no effect without \"*\" in `event_types`; remove it")?;
        refuse(self.retention().is_zero(), "retention", "0 would raise `gap` on every poll; use the org's setting")
    }

    fn names_fields(&self) -> bool {
        !self.exclude.is_empty()
    }

    fn has_wildcard(&self) -> bool {
        self.event_types.iter().any(|name| name == "*")
    }

    fn discovers(&self, event_type: &str) -> bool {
        let is_named = self.named_types().any(|name| name.eq_ignore_ascii_case(event_type));
        self.has_wildcard() && !is_named && !self.excludes(event_type)
    }
}
