//! A reply's text, cut into its items and the envelope around them.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidemark_core::config::{HttpConfig, ReplyFormat};
use tidemark_core::decode::json::{Record, take_array};

use super::Unparsed;
use super::envelope::Envelope;

pub(super) enum Raw<'a> {
    Json(&'a RawValue),
    /// It may be anything.
    Line(&'a str),
}

/// How a reply holds its items.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Layout {
    Json,
    Lines,
}

#[derive(Default)]
pub(super) struct Split<'a> {
    pub raws: Vec<Raw<'a>>,
    pub envelope: Envelope,
    /// `None` for a body with nothing in it.
    pub layout: Option<Layout>,
    /// Whether `items_field` is absent, or is not set for a reply that needs it.
    pub lacks_items: bool,
}

impl<'a> Split<'a> {
    fn json(items: Vec<&'a RawValue>, envelope: Envelope) -> Self {
        let raws = items.into_iter().map(Raw::Json).collect();
        Self { raws, envelope, layout: Some(Layout::Json), lacks_items: false }
    }

    fn without_items(text: &str) -> Self {
        Self { lacks_items: true, ..Self::json(Vec::new(), Envelope::new(text.to_owned())) }
    }
}

/// Whether a record has any of the fields that the config expects of an item.
pub(super) fn is_item(record: &Record<'_>, config: &HttpConfig) -> bool {
    let mut fields = config.mark_fields().iter().chain(&*config.id_field).chain(&*config.timestamp_field);
    fields.any(|field| record.raw(field).is_some())
}

pub(super) fn split<'a>(whole: &'a str, config: &HttpConfig) -> Result<Split<'a>, Unparsed> {
    let text = whole.trim();
    let array = serde_json::from_str::<Vec<&RawValue>>;
    match (&config.items_field, config.format) {
        _ if text == "[]" => Ok(Split::json(Vec::new(), Envelope::default())),
        (Some(_), _) | (_, Some(ReplyFormat::Json)) if text.is_empty() => {
            Err(Unparsed::never_skipped("the reply is empty, where JSON was expected"))
        }
        _ if text.is_empty() => Ok(Split::default()),
        (_, Some(ReplyFormat::Ndjson)) => lines(whole),
        (None, _) if text.starts_with('[') => Ok(Split::json(array(text).map_err(not_json)?, Envelope::default())),
        (None, format) => {
            // One object is a line of NDJSON only if it looks like an item.
            let is_line = |line: &str| format.is_none() && Record::parse(line).is_ok_and(|line| is_item(&line, config));
            match serde_json::from_str::<Record<'_>>(text) {
                Ok(_) if is_line(text) => {
                    Ok(Split { raws: vec![Raw::Line(text)], layout: Some(Layout::Lines), ..Split::default() })
                }
                Ok(_) => Ok(Split::without_items(text)),
                Err(_) if text.lines().any(|line| line.starts_with('{') && is_line(line)) => lines(whole),
                Err(error) => Err(not_json(error)),
            }
        }
        (Some(field), _) => {
            if let Some((items, rest)) = take_array(text, field) {
                return Ok(Split::json(items, Envelope::new(rest)));
            }
            let items = match serde_json::from_str::<Record<'a>>(text).map_err(not_json)?.raw(field) {
                Some("null") => Vec::new(),
                Some(items) => array(items)
                    .map_err(|_| Unparsed::never_skipped(format!("`{field}` is not an array; check `items_field`")))?,
                None => return Ok(Split::without_items(text)),
            };
            Ok(Split::json(items, Envelope::new(text.to_owned())))
        }
    }
}

fn lines(text: &str) -> Result<Split<'_>, Unparsed> {
    let unended = text.rsplit('\n').next().unwrap_or_default().trim();
    if !unended.is_empty() && serde_json::from_str::<IgnoredAny>(unended).is_err() {
        return Err(Unparsed::broken("the reply's NDJSON ends in the middle of a line"));
    }
    let raws = text.lines().map(str::trim).filter(|line| !line.is_empty()).map(Raw::Line).collect();
    Ok(Split { raws, layout: Some(Layout::Lines), ..Split::default() })
}

fn not_json(error: serde_json::Error) -> Unparsed {
    Unparsed::broken(match (error.line(), error.column()) {
        (0, _) => "the reply is not the JSON that was expected, which is an object".to_owned(),
        (line, column) => format!("the reply is not the JSON that was expected, at line {line} column {column}"),
    })
}
