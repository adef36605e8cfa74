//! One row of the listing. No field but its Id and CreatedDate is needed, so no other can spoil it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::Interval;
use tidemark_core::decode::json::Record;
use tidemark_salesforce::misfit::time_in;

pub(crate) const HOUR: Duration = Duration::from_hours(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);

/// A file as (CreatedDate, Id). A replaced file may keep its Id, but not its time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct FileKey(pub Timestamp, pub String);

/// The start of the day in UTC, as a Daily file's LogDate gives it.
pub(crate) fn day_of(time: Timestamp) -> Timestamp {
    let second = time.as_second();
    Timestamp::from_second(second - second.rem_euclid(DAY.as_secs() as i64)).unwrap_or(time)
}

/// From 0 to 23.
pub(crate) fn hour_of(time: Timestamp) -> u8 {
    time.duration_since(day_of(time)).as_hours() as u8
}

/// Which files are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kinds {
    Hourly,
    Daily,
    Both,
}

impl From<Option<Interval>> for Kinds {
    fn from(interval: Option<Interval>) -> Self {
        match interval {
            Some(Interval::Hourly) => Self::Hourly,
            Some(Interval::Daily) => Self::Daily,
            None => Self::Both,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LogFile {
    pub id: String,
    pub is_daily: bool,
    event_type: Option<String>,
    pub created_date: Timestamp,
    log_date: Option<Timestamp>,
    length: Option<u64>,
}

/// A row that lacks what the cursor or the feeds go by.
#[derive(Clone, Debug)]
pub(crate) struct Misfit {
    pub row: String,
    pub reason: &'static str,
    /// As much as the row gives. Its CreatedDate is 1970, which is behind every cursor.
    pub file: LogFile,
}

impl LogFile {
    /// `kinds` were asked for. `needs_type` if only named types were, so that no feed would take a file without one.
    pub(crate) fn read(row: &str, kinds: Kinds, needs_type: bool) -> Result<Self, Box<Misfit>> {
        let record = Record::parse(row).ok();
        let text = |name| Some(record.as_ref()?.text(name)?.into_owned()).filter(|text| !text.is_empty());
        let time = |name| time_in(record.as_ref()?, name).ok();
        let length =
            text("LogFileLength").and_then(|length| length.parse::<f64>().ok()).filter(|length| *length >= 0.0);
        let is_daily = match (kinds, text("Interval")) {
            (Kinds::Both, Some(interval)) => interval.eq_ignore_ascii_case("Daily"),
            (Kinds::Both, None) => time("LogDate").is_some_and(|start| start == day_of(start)),
            (only, _) => only == Kinds::Daily,
        };
        let file = Self {
            id: text("Id").unwrap_or_default(),
            is_daily,
            event_type: text("EventType"),
            created_date: Timestamp::UNIX_EPOCH,
            log_date: time("LogDate").or(time("CreatedDate")),
            length: length.map(|length| length as u64),
        };
        let reason = match time("CreatedDate") {
            _ if file.id.is_empty() => "a listed file has no Id, so it cannot be read",
            _ if needs_type && !file.has_type() => "a listed file has no EventType, so no feed reads it",
            None => "a listed file has no CreatedDate; it is read once, and a replacement would not be noticed",
            Some(created_date) => return Ok(Self { created_date, ..file }),
        };
        Err(Box::new(Misfit { row: row.to_owned(), reason, file }))
    }

    pub(crate) fn has_type(&self) -> bool {
        self.event_type.is_some()
    }

    pub(crate) fn event_type(&self) -> &str {
        self.event_type.as_deref().unwrap_or("Unknown")
    }

    pub(crate) fn is_of(&self, event_type: &str) -> bool {
        self.event_type().eq_ignore_ascii_case(event_type)
    }

    pub(crate) fn key(&self) -> FileKey {
        FileKey(self.created_date, self.id.clone())
    }

    pub(crate) fn log_date(&self) -> Timestamp {
        self.log_date.unwrap_or(self.created_date)
    }

    /// A file of unknown length is still not empty.
    pub(crate) fn length(&self) -> u64 {
        self.length.unwrap_or(1)
    }
}
