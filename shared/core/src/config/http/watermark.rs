//! The `watermark:` block of an `http` source.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{HttpConfig, SentTime, TimeFormat};
use crate::config::de::UNRESOLVED;
use crate::config::error::{Problem, refuse};
use crate::config::values::Length;
use crate::model::MaxJump;
use crate::model::time::{parse_duration, show_duration};

/// Stands for the upper bound in `template`.
pub const UNTIL: &str = "{until}";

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
    /// Text around the value of `param`, with `{}` in its place. `{until}` stands for the upper bound.
    pub template: Option<String>,
    /// The first position of an integer or an opaque mark. Default 0, or none.
    pub start: Option<String>,
    /// The furthest that a mark may lie from its neighbour: a count or `off` (required) for an integer, a duration for a timestamp.
    pub(super) max_jump: Option<String>,
    /// How a time is sent: by a strftime pattern, in `timezone`, or in a named form. Default `rfc3339`.
    pub(super) format: Option<SentTime>,
    /// How much each bound is moved outwards. Default: one unit of a `format` in whole minutes, hours or days, else 0.
    pub(super) margin: Option<Length>,
    /// The parameter that carries the upper bound of a timestamp mark. It may be `param` again.
    pub until_param: Option<String>,
    /// The longest window that one request may ask for. It needs an upper bound. Default: no limit.
    pub(super) max_span: Option<Length>,
    /// True never asks from further back than `retention`, less five minutes.
    #[serde(default)]
    pub within_retention: bool,
    /// For an opaque mark: the parameter that carries a time, `lookback` ago, until there is a token.
    pub start_param: Option<String>,
    /// With `start_param`: if the token is refused, start again this long before the last complete poll. Default: where the feed started.
    pub(super) restart_before: Option<Length>,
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

/// Fails for the first of these settings that is set.
pub(super) fn refuse_any(settings: &[(&str, bool)], reason: &str) -> Result<(), Problem> {
    settings
        .iter()
        .try_for_each(|(key, is_set)| refuse(*is_set, key, format!("this has no effect {reason}; remove it")))
}

impl Watermark {
    /// Before a window is widened.
    pub fn max_span(&self) -> Option<Duration> {
        self.max_span.map(|length| length.0.saturating_sub(self.margin() + self.widening()))
    }

    pub fn format(&self) -> &SentTime {
        self.format.as_ref().unwrap_or(&SentTime::Named(TimeFormat::Rfc3339))
    }

    /// `None` for a pattern, or if `format` is not set.
    pub fn unit(&self) -> Option<TimeFormat> {
        if let Some(SentTime::Named(unit)) = self.format { Some(unit) } else { None }
    }

    pub fn margin(&self) -> Duration {
        Length::or(self.margin, self.format().coarse_step().unwrap_or_default())
    }

    /// How much earlier than its position a window may start, by `margin` and by rounding.
    pub fn widening(&self) -> Duration {
        self.margin() + self.format().coarse_step().unwrap_or_default()
    }

    pub fn has_upper_bound(&self) -> bool {
        self.until_param.is_some() || self.template.as_ref().is_some_and(|text| text.contains(UNTIL))
    }

    pub fn restart_before(&self) -> Option<Duration> {
        self.restart_before.map(|length| length.0)
    }

    /// Whether the first token stands for all that the API keeps.
    pub fn starts_at_the_oldest(&self) -> bool {
        self.r#type == MarkType::Opaque && self.start.as_deref() == Some("0")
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
        let is_timed = self.r#type == MarkType::Timestamp;
        let has_no_bound = !is_timed && self.template.as_ref().is_some_and(|text| text.contains(UNTIL));
        refuse(has_no_bound, "template", "only a timestamp mark has an upper bound; remove `{until}`")?;
        refuse_any(&[("margin", self.margin.is_some() && !is_timed)], "without a timestamp mark")?;
        let is_idle = self.restart_before.is_some() && self.start_param.is_none();
        refuse_any(&[("restart_before", is_idle)], "without `start_param`")?;
        let can_clamp = source.retention().is_some() && (is_timed || self.start_param.is_some());
        refuse_any(
            &[("within_retention", self.within_retention && !can_clamp)],
            "without `retention` and a time to send",
        )?;
        let advice = "a window's end is sent in `until_param`; add that, or remove this";
        let may_be_bounded = self.has_upper_bound() || self.template.as_deref() == Some(UNRESOLVED);
        refuse(self.max_span.is_some() && !may_be_bounded, "max_span", advice)?;
        let advice = format!("use {} or more", show_duration(SHORTEST_SPAN + self.margin() + self.widening()));
        refuse(self.max_span().is_some_and(|span| span < SHORTEST_SPAN), "max_span", advice)?;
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
