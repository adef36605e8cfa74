//! A reply's items, from JSON or NDJSON.

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::value::RawValue;
use tidemark_core::config::{HttpConfig, ReplyFormat};
use tidemark_core::http::{Page, decoded, is_html};
use tidemark_core::json::{Record, take_array};
use tidemark_core::{Blame, Facts, Feed, Mark, Steps};

use crate::marks;

/// Stands for the body of a reply whose status says that there is nothing.
const NO_CONTENT: &str = "[]";

/// Why a reply with a good status has no items to give.
#[derive(Clone)]
pub(crate) struct Unparsed {
    pub reason: String,
    pub blame: Blame,
}

fn unparsed(reason: impl Into<String>) -> Unparsed {
    Unparsed { reason: reason.into(), blame: Blame::Item }
}

/// A reply as text. A byte that is not UTF-8 is replaced, so that it costs one character and not the page.
pub(crate) fn text_of_reply(reply: &Page) -> Result<String, Unparsed> {
    if matches!(reply.status().as_u16(), 204 | 304) {
        return Ok(NO_CONTENT.to_owned());
    }
    let bytes = decoded(reply.body()).map_err(unparsed)?;
    if is_html(&bytes) {
        let reason = "the API answered with an HTML page; if that goes on, check `url`".to_owned();
        return Err(Unparsed { reason, blame: Blame::Circumstances });
    }
    Ok(String::from_utf8(bytes.into()).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

pub(crate) struct Item<'a> {
    raw: &'a str,
    /// Or why it is none.
    record: Result<Record<'a>, String>,
    pub mark: Option<Mark>,
    time: Option<Timestamp>,
}

impl Item<'_> {
    pub(crate) fn is_record(&self) -> bool {
        self.record.is_ok()
    }
}

pub(crate) struct Items<'a> {
    pub items: Vec<Item<'a>>,
    /// The rest of the body, if the items are a field of it.
    envelope: Option<String>,
    /// For the items that have none of their own.
    first_time: Option<Timestamp>,
}

impl<'a> Items<'a> {
    pub(crate) fn parse(text: &'a str, config: &HttpConfig) -> Result<Self, Unparsed> {
        let (raws, envelope) = split(text.trim_start_matches('\u{feff}').trim(), config)?;
        let item = |raw: Raw<'a>| {
            let (raw, record) = match raw {
                Raw::Json(json) => (json.get(), Record::from_raw(json)),
                Raw::Line(line) => (line, Record::parse(line)),
            };
            let field = |name: Option<&str>| record.as_ref().ok()?.text(name?);
            let mark = field(config.mark_field()).and_then(|text| marks::read(&text, &config.watermark));
            let mark_time = if let Some(Mark::Time(time)) = mark { Some(time) } else { None };
            let time_field = config
                .timestamp_field
                .as_deref()
                .filter(|name| mark_time.is_none() || Some(*name) != config.mark_field());
            let time = field(time_field).and_then(|text| marks::read_time(&text)).or(mark_time);
            Item { raw, record, mark, time }
        };
        let items: Vec<Item<'a>> = raws.into_iter().map(item).collect();
        Ok(Self { first_time: items.iter().find_map(|item| item.time), items, envelope })
    }

    /// A field of the body, unless it is null or empty.
    pub(crate) fn field(&self, path: Option<&str>) -> Option<Cow<'_, str>> {
        let path = path?;
        self.envelope()?.text(path).filter(|text| !text.is_empty())
    }

    fn envelope(&self) -> Option<Record<'_>> {
        serde_json::from_str(self.envelope.as_ref()?).ok()
    }

    pub(crate) fn has_field(&self, path: Option<&str>) -> bool {
        path.and_then(|path| self.envelope()?.raw(path)).is_some()
    }

    /// What `paging.more_field` says.
    pub(crate) fn has_more(&self, config: &HttpConfig) -> Option<bool> {
        self.field(config.paging.more_field.as_deref())?.parse().ok()
    }

    pub(crate) fn marks(&self) -> impl DoubleEndedIterator<Item = Mark> + Clone {
        self.items.iter().filter_map(|item| item.mark)
    }

    /// The same for the same items.
    pub(crate) fn digest(&self) -> u64 {
        let ends = [self.items.first(), self.items.last()].into_iter().flatten();
        ends.fold(self.items.len() as u64, |sum, item| xxhash_rust::xxh3::xxh3_64_with_seed(item.raw.as_bytes(), sum))
    }

    /// Hands over the items that are `wanted`. `stamp` is the time of last resort.
    pub(crate) fn hand_over<F: Feed>(
        &self,
        wanted: &[bool],
        (config, stamp): (&HttpConfig, Timestamp),
        steps: &mut Steps<'_, F>,
        mut was_new: impl FnMut(&Item<'_>),
    ) {
        steps.restart_ranks();
        for (item, _) in self.items.iter().zip(wanted).filter(|(_, wanted)| **wanted) {
            let place = item.mark.map_or(marks::NO_PLACE, marks::place);
            let is_new = match &item.record {
                Err(why) => steps.bad_record(item.raw.as_bytes(), place, &format!("an item cannot be used: {why}")),
                Ok(record) => {
                    let facts = Facts::at(item.time.or(self.first_time).unwrap_or(stamp)).place(place);
                    // An item that comes back with another mark has changed. With no mark, its content tells.
                    let version = match item.mark {
                        Some(Mark::Integer(number)) => number,
                        Some(Mark::Time(time)) => time.as_nanosecond(),
                        _ => xxhash_rust::xxh3::xxh3_64(item.raw.as_bytes()).into(),
                    };
                    match config.id_field.as_deref().and_then(|field| record.text(field)) {
                        Some(id) => steps.record(record, facts.key(&id, &version.to_string())),
                        None => steps.record(record, facts),
                    }
                }
            };
            if is_new {
                was_new(item);
            }
        }
    }
}

enum Raw<'a> {
    Json(&'a RawValue),
    /// It may be anything.
    Line(&'a str),
}

type Split<'a> = (Vec<Raw<'a>>, Option<String>);

fn split<'a>(text: &'a str, config: &HttpConfig) -> Result<Split<'a>, Unparsed> {
    let lines = || Ok((text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Raw::Line).collect(), None));
    let not_json = |error: serde_json::Error| match (error.line(), error.column()) {
        (0, _) => unparsed("the reply is not the JSON that was expected, which is an object"),
        (line, column) => {
            unparsed(format!("the reply is not the JSON that was expected, at line {line} column {column}"))
        }
    };
    let array = |text: &'a str| {
        serde_json::from_str::<Vec<&RawValue>>(text).map(|all| all.into_iter().map(Raw::Json).collect())
    };
    let misread = |reason: String| Unparsed { reason, blame: Blame::Circumstances };
    let names = |body: &Record<'_>| body.members().map(|(name, _)| name).take(20).collect::<Vec<_>>().join(", ");
    match (&config.items_field, config.format) {
        _ if text == NO_CONTENT => Ok((Vec::new(), None)),
        (Some(_), _) | (_, Some(ReplyFormat::Json)) if text.is_empty() => {
            Err(misread("the reply is empty, where JSON was expected".to_owned()))
        }
        _ if text.is_empty() => Ok((Vec::new(), None)),
        (_, Some(ReplyFormat::Ndjson)) => lines(),
        (None, _) if text.starts_with('[') => Ok((array(text).map_err(not_json)?, None)),
        (None, format) => {
            // One object is a line of NDJSON only if it looks like an item.
            let fields = [config.mark_field(), config.id_field.as_deref(), config.timestamp_field.as_deref()];
            let is_item = |line: &str| {
                Record::parse(line).is_ok_and(|line| fields.iter().flatten().any(|f| line.raw(f).is_some()))
            };
            match serde_json::from_str::<Record<'_>>(text) {
                Ok(_) if format.is_none() && is_item(text) => Ok((vec![Raw::Line(text)], None)),
                Ok(body) => {
                    Err(misread(format!("the reply is not an array; set `items_field` to one of: {}", names(&body))))
                }
                Err(_) if format.is_none() && text.lines().any(|line| line.starts_with('{') && is_item(line)) => {
                    lines()
                }
                Err(error) => Err(not_json(error)),
            }
        }
        (Some(field), _) => {
            if let Some((items, rest)) = take_array(text, field) {
                return Ok((items.into_iter().map(Raw::Json).collect(), Some(rest)));
            }
            let body: Record<'a> = serde_json::from_str(text).map_err(not_json)?;
            let items = match body.raw(field) {
                Some("null") => Vec::new(),
                Some(items) => {
                    array(items).map_err(|_| misread(format!("`{field}` is not an array; check `items_field`")))?
                }
                None => {
                    return Err(misread(format!(
                        "the reply has no `{field}`, only: {}; check `items_field`",
                        names(&body)
                    )));
                }
            };
            Ok((items, Some(text.to_owned())))
        }
    }
}
