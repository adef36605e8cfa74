//! One item of a page: its mark, its time and its key.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tidemark_core::config::{HttpConfig, MarkType, Watermark};
use tidemark_core::decode::json::Record;
use tidemark_core::model::time::WrittenTime;
use tidemark_core::model::{Changes, KEY_SEPARATOR, Mark};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::split::Raw;
use super::text::Text;
use crate::api::Api;

#[derive(Clone)]
pub(crate) struct Item<'a> {
    pub raw: &'a str,
    /// Or why it is none.
    pub record: Result<Record<'a>, String>,
    pub has_stray_bytes: bool,
    pub mark: Option<Mark>,
    /// Whether the mark is a time that names no zone.
    pub is_mark_local: bool,
    /// Whether the first of the mark's fields is absent.
    pub lacks_main_mark: bool,
    pub time: OwnTime,
    /// For an item with no id: whether the page before had this very item, or else how many identical ones came earlier.
    pub is_repeat: bool,
    pub twins_before: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OwnTime {
    Read(Timestamp),
    Unreadable,
    Absent,
}

/// The first of these fields that has a value, and its place among them.
fn first_present<'a>(record: &Record<'a>, fields: &[String]) -> Option<(usize, Cow<'a, str>)> {
    let present = |(index, field): (usize, &String)| Some((index, record.text(field).filter(|text| !text.is_empty())?));
    fields.iter().enumerate().find_map(present)
}

impl<'a> Item<'a> {
    pub(super) fn read(raw: Raw<'a>, text: &Text, config: &HttpConfig) -> Self {
        let item = Self::of(raw, config);
        Self { has_stray_bytes: text.has_stray_bytes(item.raw), ..item }
    }

    pub(crate) fn of_json(json: &'a str, config: &HttpConfig) -> Self {
        Self::of(Raw::Line(json), config)
    }

    fn of(raw: Raw<'a>, config: &HttpConfig) -> Self {
        let (raw, record) = match raw {
            Raw::Json(json) => (json.text(), json.into_record()),
            Raw::Line(line) => (line, Record::parse(line)),
        };
        let field = |fields| first_present(record.as_ref().ok()?, fields);
        let in_zone = |written: WrittenTime| written.in_zone(config.timezone().unwrap_or(&TimeZone::UTC));
        let own_time = |time: Option<Timestamp>| time.map_or(OwnTime::Unreadable, OwnTime::Read);

        let (position, is_timed) = (field(config.mark_fields()), config.watermark.r#type == MarkType::Timestamp);
        let written = position.as_ref().filter(|_| is_timed).map(|(_, text)| config.read_time(text));
        let mark_time = written.map(|written| written.and_then(in_zone));
        let mark = match mark_time {
            Some(time) => time.map(Mark::Time),
            None => position.as_ref().and_then(|(_, text)| Watermark::integer(text)).map(Mark::Integer),
        };
        let time = match mark_time {
            Some(time) if config.timestamp_field.is_empty() || *config.timestamp_field == *config.mark_fields() => {
                Some(time)
            }
            _ => field(&config.timestamp_field).map(|(_, text)| config.read_time(&text).and_then(in_zone)),
        };
        let (is_mark_local, lacks_main_mark) = (
            matches!(written, Some(Some(WrittenTime::Local(_)))),
            mark.is_none() || position.is_some_and(|it| it.0 > 0),
        );
        let (has_stray_bytes, time) = (false, time.map_or(OwnTime::Absent, own_time));
        Self {
            raw,
            record,
            has_stray_bytes,
            mark,
            is_mark_local,
            lacks_main_mark,
            time,
            is_repeat: false,
            twins_before: 0,
        }
    }

    pub(crate) fn is_record(&self) -> bool {
        self.record.is_ok()
    }

    /// Its own, or else its mark's.
    pub(crate) fn time(&self) -> Option<Timestamp> {
        match (self.time, self.mark) {
            (OwnTime::Read(time), _) | (_, Some(Mark::Time(time))) => Some(time),
            _ => None,
        }
    }

    pub(crate) fn position(&self) -> i64 {
        self.mark.map_or(Mark::NO_POSITION, Mark::position)
    }

    /// What a list may be sorted by. Items that are alike have the same.
    pub(crate) fn order(&self) -> Option<Mark> {
        self.mark.or(self.time().map(Mark::Time))
    }

    /// The same for the same item. Where changes are noise, that is its key and its mark.
    pub(crate) fn digest(&self, api: &Api, changes: Changes) -> u64 {
        let key = self.record.as_ref().ok().filter(|_| changes == Changes::AreNoise);
        match key.and_then(|record| key_of(record, &api.config.id_field)) {
            Some(key) => xxh3_64(format!("{key} {:?}", self.mark).as_bytes()),
            None => xxh3_64_with_seed(self.raw.as_bytes(), self.twins_before.into()),
        }
    }

    /// Digests of its key with its mark, and of its content. `None` if it lacks either.
    pub(crate) fn name_and_content(&self, api: &Api) -> Option<(u64, u64)> {
        let record = self.record.as_ref().ok().filter(|_| self.mark.is_some() && !self.has_stray_bytes)?;
        key_of(record, &api.config.id_field)?;
        Some((self.digest(api, Changes::AreNoise), self.digest(api, Changes::AreRecords)))
    }

    pub(crate) fn says_the_same_as(&self, other: &Item<'_>) -> bool {
        matches!((&self.record, &other.record), (Ok(own), Ok(other)) if own.fingerprint() == other.fingerprint())
    }
}

/// `None` if the record has no part of it.
pub(crate) fn key_of<'a>(record: &Record<'a>, fields: &[String]) -> Option<Cow<'a, str>> {
    if let [field] = fields {
        return record.text(field);
    }
    let parts: Vec<_> = fields.iter().map(|field| record.text(field)).collect();
    let joined =
        || parts.iter().map(|part| part.as_deref().unwrap_or_default()).collect::<Vec<_>>().join(KEY_SEPARATOR);
    parts.iter().any(Option::is_some).then(|| joined().into())
}
