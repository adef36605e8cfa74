//! A source of type `eventlogfile`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::error::{Problem, refuse};
use super::timing::Sweeps;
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

    pub fn settle_window(&self) -> Duration {
        let minutes = if self.interval == Some(Interval::Daily) { 0 } else { 5 };
        Length::or(self.settle_window, Duration::from_mins(minutes))
    }

    pub(super) fn sweeps(&self) -> Sweeps {
        self.sweep_after.clone().unwrap_or_default()
    }

    pub fn sweep_after(&self) -> Duration {
        self.sweep_after.as_ref().map_or(Duration::from_hours(3 * 24), Sweeps::last)
    }

    pub fn retention(&self) -> Duration {
        Length::or(self.retention, Duration::from_hours(30 * 24))
    }

    /// The types that are listed by name, each of them safe inside SOQL.
    pub fn named_types(&self) -> impl Iterator<Item = &str> {
        self.event_types.iter().map(String::as_str).filter(|name| *name != "*")
    }

    pub fn has_wildcard(&self) -> bool {
        self.event_types.iter().any(|name| name == "*")
    }

    /// Whether `"*"` brings in this type.
    pub fn discovers(&self, event_type: &str) -> bool {
        let is_named = self.named_types().any(|name| name.eq_ignore_ascii_case(event_type));
        self.has_wildcard() && !is_named && !self.excludes(event_type)
    }

    fn excludes(&self, event_type: &str) -> bool {
        self.exclude.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(event_type))
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        refuse(self.event_types.is_empty(), "event_types", "this is empty; name some types, or \"*\" for all")?;
        for (index, name) in self.event_types.iter().enumerate().filter(|(_, name)| *name != "*") {
            let check = || {
                ApiName::parse(name).map_err(|message| Problem::at(index, message))?;
                let repeats = self.event_types[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(name));
                refuse(
                    repeats && name != super::de::UNRESOLVED,
                    index,
                    format!("`{name}` is listed twice; remove one"),
                )?;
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
}
