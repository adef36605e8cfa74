//! A reply's text, cut into its items and what surrounds them.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tidemark_core::config::{HttpConfig, ReplyFormat};
use tidemark_core::decode::json::{Element, Elements, LISTED, Record, find_array, next_element};

use super::Unparsed;
use super::surround::Surround;

pub(super) enum Raw<'a> {
    Json(Element<'a>),
    /// It may be anything.
    Line(&'a str),
}

impl<'a> Raw<'a> {
    pub(super) fn text(self) -> &'a str {
        match self {
            Self::Json(json) => json.text(),
            Self::Line(line) => line,
        }
    }
}

/// The items of a long page that are not listed, found again on each pass.
#[derive(Clone, Copy, Default)]
pub(super) struct Others<'a> {
    text: &'a str,
    are_lines: bool,
}

impl<'a> Iterator for Others<'a> {
    type Item = Raw<'a>;

    fn next(&mut self) -> Option<Raw<'a>> {
        self.text = Some(self.text.trim_start()).filter(|text| !text.is_empty())?;
        if !self.are_lines {
            return next_element(&mut self.text).map(Raw::Json);
        }
        let line;
        (line, self.text) = self.text.split_once('\n').unwrap_or((self.text, ""));
        Some(Raw::Line(line.trim_end()))
    }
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
    pub others: Others<'a>,
    pub surround: Surround,
    /// `None` for a body with nothing in it.
    pub layout: Option<Layout>,
    /// Whether `items_field` is absent, or is not set for a reply that needs it.
    pub lacks_items: bool,
}

impl<'a> Split<'a> {
    fn json(items: Elements<'a>, surround: Surround) -> Self {
        let others = Others { text: items.others, are_lines: false };
        Self {
            raws: items.first.into_iter().map(Raw::Json).collect(),
            others,
            surround,
            layout: Some(Layout::Json),
            lacks_items: false,
        }
    }

    fn without_items(text: &str) -> Self {
        Self { lacks_items: true, ..Self::json(Elements::default(), Surround::new(text.to_owned())) }
    }
}

/// Whether a record has any of the fields that the config expects of an item.
pub(crate) fn is_item(record: &Record<'_>, config: &HttpConfig) -> bool {
    let mut fields = config.mark_fields().iter().chain(&*config.id_field).chain(&*config.timestamp_field);
    fields.any(|field| record.raw(field).is_some())
}

pub(super) fn split<'a>(whole: &'a str, config: &HttpConfig) -> Result<Split<'a>, Unparsed> {
    let text = whole.trim();
    match (&config.items_field, config.format) {
        _ if text == "[]" => Ok(Split::json(Elements::default(), Surround::default())),
        (Some(_), _) | (_, Some(ReplyFormat::Json)) if text.is_empty() => {
            Err(Unparsed::never_skipped("the reply is empty, where JSON was expected"))
        }
        _ if text.is_empty() => Ok(Split::default()),
        (_, Some(ReplyFormat::Ndjson)) => lines(whole),
        (None, _) if text.starts_with('[') => {
            Ok(Split::json(Elements::parse(text).ok_or_else(|| not_json(text))?, Surround::default()))
        }
        (None, format) => {
            // One object is a line of NDJSON only if it looks like an item.
            let is_line = |line: &str| format.is_none() && Record::parse(line).is_ok_and(|line| is_item(&line, config));
            match Record::at_any_depth(text) {
                Some(_) if is_line(text) => {
                    Ok(Split { raws: vec![Raw::Line(text)], layout: Some(Layout::Lines), ..Split::default() })
                }
                Some(_) => Ok(Split::without_items(text)),
                None if text.lines().any(|line| line.starts_with('{') && is_line(line)) => lines(whole),
                None => Err(not_json(text)),
            }
        }
        (Some(field), _) => {
            if let Some(items) = find_array(text, field) {
                let surround = Surround::new(items.cut_from(text));
                return Ok(Split::json(items, surround));
            }
            let items = match Record::at_any_depth(text).ok_or_else(|| not_json(text))?.raw(field) {
                Some("null") => Elements::default(),
                Some(items) => Elements::parse(items).ok_or_else(|| {
                    Unparsed::never_skipped(format!("`{field}` is not an array; check `items_field`"))
                })?,
                None => return Ok(Split::without_items(text)),
            };
            let surround = Surround::new(items.cut_from(text));
            Ok(Split::json(items, surround))
        }
    }
}

fn lines(text: &str) -> Result<Split<'_>, Unparsed> {
    let unended = text.rsplit('\n').next().unwrap_or_default().trim();
    if !unended.is_empty() && serde_json::from_str::<IgnoredAny>(unended).is_err() {
        return Err(Unparsed::broken("the reply's NDJSON ends in the middle of a line"));
    }
    let mut others = Others { text, are_lines: true };
    Ok(Split { raws: others.by_ref().take(LISTED).collect(), others, layout: Some(Layout::Lines), ..Split::default() })
}

fn not_json(text: &str) -> Unparsed {
    Unparsed::broken(match serde_json::from_str::<IgnoredAny>(text).map_err(|error| (error.line(), error.column())) {
        Ok(_) => "the reply is not the JSON that was expected, which is an object".to_owned(),
        Err((line, column)) => format!("the reply is not the JSON that was expected, at line {line} column {column}"),
    })
}
