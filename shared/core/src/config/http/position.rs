//! The `watermark:` and `paging:` blocks of an `http` source.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fields, HttpConfig, ItemOrder};
use crate::config::SourceSettings;
use crate::config::de::UNRESOLVED;
use crate::config::error::{Problem, refuse};
use crate::config::values::Length;
use crate::model::MaxJump;
use crate::model::time::parse_duration;

/// Windows overlap by a few seconds, so a shorter one would hardly move.
const SHORTEST_SPAN: Duration = Duration::from_secs(10);

/// The position of an `http` source.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watermark {
    /// What a position is.
    pub r#type: MarkType,
    /// An item's field; by default `timestamp_field` or `id_field`. For an opaque mark, a field of the body.
    pub from: Option<String>,
    /// The parameter that carries the position. In a body it may be a dotted path.
    pub param: Option<String>,
    /// Text around the value of `param`, with `{}` in its place.
    pub template: Option<String>,
    /// The first position of an integer or an opaque mark. Default 0, or none.
    pub start: Option<String>,
    /// The furthest that a mark may lie from its neighbour: a count or `off` (required) for an integer, a duration for a timestamp.
    max_jump: Option<String>,
    /// How a time is sent. Default `rfc3339`.
    pub format: Option<TimeFormat>,
    /// The parameter that carries the upper bound of a timestamp mark.
    pub until_param: Option<String>,
    /// The longest window that one request may ask for. It needs `until_param`. Default: no limit.
    max_span: Option<Length>,
    /// For an opaque mark: the parameter that carries a time, `lookback` ago, until there is a token.
    pub start_param: Option<String>,
    /// For an opaque mark: true sends the token without `query` and `body`.
    #[serde(default)]
    pub alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MarkType {
    Timestamp,
    Integer,
    Opaque,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    #[default]
    Rfc3339,
    Rfc3339Seconds,
    Seconds,
    Milliseconds,
}

/// How an `http` source asks for the next page.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// `watermark` asks again from the new mark. `none` takes one reply to hold everything.
    pub r#type: PagingType,
    /// For `next_url` and `token`: the body's field that holds it, or a list of which the first that is present counts.
    #[serde(default)]
    pub from: Fields,
    /// For `token`, `offset` and `page`: the parameter. Default `offset` or `page` for those two.
    param: Option<String>,
    /// For `page`: the number of the first. Default 1.
    pub first_page: Option<u64>,
    /// How many items a full page has, if the API keeps to that. After a full page, a shorter one is the last.
    pub page_size: Option<u64>,
    /// A field of the body that is false on the last page.
    pub more_field: Option<String>,
    /// A field of the body that counts the window's items. A poll that gets fewer fails.
    pub total_field: Option<String>,
    /// For `token`: true asks for a later page with its token, and no other parameter but a credential.
    #[serde(default)]
    pub alone: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PagingType {
    #[default]
    Watermark,
    LinkHeader,
    NextUrl,
    Token,
    Offset,
    Page,
    None,
}

impl PagingType {
    pub fn is_by_url(self) -> bool {
        matches!(self, Self::LinkHeader | Self::NextUrl)
    }

    pub fn is_numbered(self) -> bool {
        matches!(self, Self::Offset | Self::Page)
    }
}

/// Fails for the first of these settings that is set.
fn refuse_any(settings: &[(&str, bool)], reason: &str) -> Result<(), Problem> {
    settings
        .iter()
        .try_for_each(|(key, is_set)| refuse(*is_set, key, format!("this has no effect {reason}; remove it")))
}

impl Watermark {
    pub fn max_span(&self) -> Option<Duration> {
        self.max_span.map(|length| length.0)
    }

    pub fn max_jump(&self) -> Option<MaxJump> {
        self.parsed_max_jump().ok().flatten()
    }

    /// Reads a whole number of up to 64 bits, signed or not.
    pub fn integer(text: &str) -> Option<i128> {
        text.trim().parse().ok().filter(|number| (i128::from(i64::MIN)..=u64::MAX.into()).contains(number))
    }

    fn parsed_max_jump(&self) -> Result<Option<MaxJump>, String> {
        let never_or_always =
            || Err("this would hold the feed at every step, or at none; use a real limit or `off`".into());
        match (self.r#type, self.max_jump.as_deref().map(str::trim)) {
            (MarkType::Opaque, Some(_)) => {
                Err("opaque marks cannot be compared, so this could never fire; remove it".into())
            }
            (MarkType::Integer, None) => {
                Err("an integer mark needs this, or one wild value loses records; give a count, or `off`".into())
            }
            (_, None | Some("off" | UNRESOLVED)) => Ok(None),
            (MarkType::Integer, Some(text)) => match text.replace('_', "").parse() {
                Ok(0 | u64::MAX) => never_or_always(),
                Ok(count) => Ok(Some(MaxJump::Count(count))),
                Err(_) => {
                    Err(format!("`{text}` is not a count; an integer mark takes a count or `off`, not a duration"))
                }
            },
            (MarkType::Timestamp, Some(text)) => match parse_duration(text)? {
                length if length.is_zero() => never_or_always(),
                length => Ok(Some(MaxJump::Time(length))),
            },
        }
    }

    pub(super) fn validate(&self, source: &HttpConfig) -> Result<(), Problem> {
        self.parsed_max_jump().map_err(|message| Problem::at("max_jump", message))?;
        let lacks_place = self.template.as_ref().is_some_and(|text| !text.contains("{}") && text != UNRESOLVED);
        refuse(lacks_place, "template", "this needs `{}` where the position goes")?;
        refuse_any(&[("template", self.template.is_some() && self.param.is_none())], "without `param`")?;
        let (start, format, until) = (self.start.is_some(), self.format.is_some(), self.until_param.is_some());
        let advice = "a window's end is sent in `until_param`; add that, or remove this";
        refuse(self.max_span.is_some() && !until, "max_span", advice)?;
        refuse(self.max_span().is_some_and(|span| span < SHORTEST_SPAN), "max_span", "use 10s or more")?;
        let for_opaque = [("start_param", self.start_param.is_some()), ("alone", self.alone)];
        if self.r#type != MarkType::Opaque {
            refuse_any(&for_opaque, "unless the mark is opaque")?;
            refuse(source.mark_fields().is_empty(), "from", "name the item's field that holds the position")?;
        }
        match self.r#type {
            MarkType::Timestamp => refuse(start, "start", "a timestamp mark starts from `lookback`; remove this"),
            MarkType::Integer => {
                let is_junk =
                    self.start.as_ref().is_some_and(|text| Self::integer(text).is_none() && text != UNRESOLVED);
                refuse(is_junk, "start", "this must be a whole number of up to 64 bits")?;
                refuse_any(&[("format", format), ("until_param", until)], "on an integer mark")
            }
            MarkType::Opaque => {
                let format = format && self.start_param.is_none();
                refuse_any(&[("format", format), ("until_param", until)], "on an opaque mark")?;
                refuse_any(&[("start_param", start && self.start_param.is_some())], "beside `start`")?;
                let is_url = source.paging.r#type.is_by_url() && self.from.is_none();
                let advice = "name the body's field that holds the token, or page by `link_header` or `next_url`";
                refuse(!is_url && self.from.is_none(), "from", advice)?;
                refuse(!is_url && self.param.is_none(), "param", "name the parameter that carries the token")?;
                refuse_any(&[("param", is_url && self.param.is_some())], "when the position is the next URL")
            }
        }
    }
}

impl Paging {
    pub fn param(&self) -> &str {
        self.param.as_deref().unwrap_or(if self.r#type == PagingType::Offset { "offset" } else { "page" })
    }

    pub(super) fn validate(&self, source: &HttpConfig) -> Result<(), Problem> {
        use PagingType::{NextUrl, Offset, Page, Token, Watermark};
        let (reads_body, has_param) =
            (matches!(self.r#type, NextUrl | Token), matches!(self.r#type, Token | Offset | Page));
        refuse(reads_body && self.from.is_empty(), "from", "name the body's field that leads to the next page")?;
        refuse(self.r#type == Token && self.param.is_none(), "param", "name the parameter that carries the token")?;
        refuse(self.page_size == Some(0), "page_size", "use 1 or more")?;
        let idle = [
            ("from", !self.from.is_empty() && !reads_body),
            ("alone", self.alone && self.r#type != Token),
            ("param", self.param.is_some() && !has_param),
            ("first_page", self.first_page.is_some() && self.r#type != Page),
            ("page_size", self.page_size.is_some() && !matches!(self.r#type, Watermark | Offset | Page)),
            ("more_field", self.more_field.is_some() && self.r#type == PagingType::None),
        ];
        refuse_any(&idle, "with this type of paging")?;
        let mark = &source.watermark;
        refuse_any(
            &[("total_field", self.total_field.is_some() && mark.r#type == MarkType::Opaque)],
            "with an opaque mark",
        )?;
        let is_token = mark.r#type == MarkType::Opaque && mark.from.is_some();
        let advice = "an opaque token is itself the way to the next page; use `type: watermark`";
        refuse(is_token && !matches!(self.r#type, Watermark | PagingType::None), "type", advice)?;
        if self.r#type == Watermark && mark.r#type != MarkType::Opaque {
            let advice = "asking again from the new mark would pass the older pages of a newest-first API; set `paging` to its own type";
            refuse(source.order == Some(ItemOrder::NewestFirst), "type", advice)
                .map_err(|problem| problem.caused_by(&["order"]))?;
            refuse(
                mark.param.is_none(),
                "type",
                "asking again from the new mark needs `watermark.param`; add it, or set `paging: {type: none}`",
            )
            .map_err(|problem| problem.caused_by(&["watermark"]))?;
        }
        Ok(())
    }
}
