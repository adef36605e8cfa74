//! `watermark.format`: how a time is sent.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::config::values::parsed;
use crate::model::did_you_mean;
use crate::model::time::TimeExt;

const NAMED: [(&str, TimeFormat); 4] = [
    ("rfc3339", TimeFormat::Rfc3339),
    ("rfc3339_seconds", TimeFormat::Rfc3339Seconds),
    ("seconds", TimeFormat::Seconds),
    ("milliseconds", TimeFormat::Milliseconds),
];
const STEPS: [Duration; 5] = [
    Duration::from_millis(1),
    Duration::from_secs(1),
    Duration::from_mins(1),
    Duration::from_hours(1),
    Duration::from_hours(24),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    Rfc3339,
    Rfc3339Seconds,
    Seconds,
    Milliseconds,
}

#[derive(Clone, Debug)]
pub enum SentTime {
    Named(TimeFormat),
    /// With the least difference that it shows, from a millisecond up.
    Pattern(String, Duration),
}

impl SentTime {
    /// Only a pattern is written in `zone`.
    pub fn write(&self, time: Timestamp, zone: &TimeZone) -> Value {
        let time = time.max(Timestamp::UNIX_EPOCH);
        match self {
            Self::Named(TimeFormat::Rfc3339) => time.to_string().into(),
            Self::Named(TimeFormat::Rfc3339Seconds) => time.whole_second().to_string().into(),
            Self::Named(TimeFormat::Seconds) => time.as_second().into(),
            Self::Named(TimeFormat::Milliseconds) => time.as_millisecond().into(),
            Self::Pattern(pattern, _) => strtime::format(pattern, &time.to_zoned_datetime(zone.clone())).ok().into(),
        }
    }

    /// For a format in whole minutes, hours or days: that unit.
    pub fn coarse_step(&self) -> Option<Duration> {
        let Self::Pattern(_, step) = self else { return None };
        Some(*step).filter(|step| *step > Duration::from_secs(1))
    }

    fn of_pattern(pattern: &str) -> Option<Self> {
        let midnight = Timestamp::constant(1_767_225_600, 0);
        let write = |later| strtime::format(pattern, &midnight.plus(later).to_zoned_datetime(TimeZone::UTC)).ok();
        let first = write(Duration::ZERO)?;
        let shows = |later: Duration| write(later).is_some_and(|written| written != first);
        let has_a_date = [1, 31, 365].into_iter().all(|days| shows(Duration::from_hours(24 * days)));
        let step = STEPS.into_iter().find(|step| shows(*step)).filter(|_| has_a_date)?;
        Some(Self::Pattern(pattern.to_owned(), step))
    }
}

impl<'de> Deserialize<'de> for SentTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:rfc3339", |text| {
            let named = NAMED.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            named.map(|(_, format)| Self::Named(format)).or_else(|| Self::of_pattern(text)).ok_or_else(|| {
                let names = NAMED.map(|(name, _)| name);
                let (hint, names) = (did_you_mean(text, names), names.join(", "));
                format!("`{text}` is not known{hint}; use one of: {names}; or a strftime pattern with a whole date, such as %Y-%m-%d")
            })
        })
    }
}
