//! The spellings of time that vendors accept. They are checked here first, because `jiff` takes many more.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.(\d{1,9}))?(Z|[+-]\d\d:?\d\d)?$").expect("a valid pattern")
});

/// A date and a time of day, and how they were written.
pub(super) struct Spelling<'a> {
    /// Taken as UTC if no zone was named.
    pub time: Timestamp,
    pub fraction_digits: usize,
    /// `Z`, `+01:00`, `+0100` or empty.
    pub zone: &'a str,
}

pub(super) fn spelling(text: &str) -> Option<Spelling<'_>> {
    let parts = SHAPE.captures(text)?;
    let [fraction, zone] = [1, 2].map(|index| parts.get(index).map_or("", |part| part.as_str()));
    let time = if zone.is_empty() { format!("{text}Z").parse() } else { text.parse() };
    Some(Spelling { time: time.ok()?, fraction_digits: fraction.len(), zone })
}

pub(super) fn rfc3339(text: &str) -> Option<Timestamp> {
    spelling(text).filter(|it| it.zone == "Z" || it.zone.contains(':')).map(|it| it.time)
}

/// `YYYY-MM-DDTHH:MM:SSZ` and nothing else.
pub(super) fn utc_seconds(text: &str) -> Option<Timestamp> {
    spelling(text).filter(|it| it.zone == "Z" && it.fraction_digits == 0).map(|it| it.time)
}

pub(super) fn epoch_seconds(text: &str) -> Option<Timestamp> {
    Timestamp::from_second(text.parse().ok()?).ok()
}

pub(super) fn epoch_milliseconds(text: &str) -> Option<Timestamp> {
    Timestamp::from_millisecond(text.parse().ok()?).ok()
}

pub(super) const fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(count * 24)
}

/// Keeps so many digits of a second.
pub(super) fn truncate(time: Timestamp, digits: u32) -> Timestamp {
    time - SignedDuration::from_nanos((time.subsec_nanosecond() % 10_i32.pow(9 - digits)).into())
}

/// `YYYY-MM-DDTHH:MM:SS` in UTC.
pub(super) fn zoneless(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// RFC 3339 in UTC, with exactly so many digits of a second.
pub(super) fn written(time: Timestamp, digits: usize) -> String {
    format!("{time:.digits$}")
}

/// The start of that day in UTC.
pub(super) fn midnight(time: Timestamp) -> Timestamp {
    truncate(time, 0) - SignedDuration::from_secs(time.as_second() % 86_400)
}
