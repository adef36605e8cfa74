//! A query's parameters, and the limits on them.

use std::ops::Range;

use http::Method;
use jiff::Timestamp;

use super::HOUR;
use crate::loki::chunks::Nanos;
use crate::loki::{Refusal, Settings};
use crate::service::request::{form_value, media_type};
use crate::{Request, RequestExt};

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;
const MAX_STEPS: Nanos = 11_000;

pub(super) struct Params {
    pub range: Range<Nanos>,
    pub limit: i64,
    pub forward: bool,
    step: Option<Nanos>,
}

/// A parameter from the form or else the URL. An empty one counts as absent.
pub(super) fn value(request: &Request, name: &str) -> Option<String> {
    let is_form = request.method() == Method::POST && media_type(request) == Some("application/x-www-form-urlencoded");
    let posted = if is_form { form_value(request.body(), name) } else { None };
    posted.or_else(|| request.param(name)).filter(|value| !value.is_empty())
}

fn parsed<T>(request: &Request, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
    let refusal = |text| Refusal::new(400, format!("could not parse '{name}' parameter: {text:?}"));
    value(request, name).map(|text| parse(&text).ok_or_else(|| refusal(text))).transpose()
}

impl Params {
    pub(super) fn read(request: &Request, now: Nanos) -> Result<Self, Refusal> {
        if value(request, "interval").is_some() {
            return Err(Refusal::new(400, "the stand-in refuses 'interval', with which Loki leaves out entries"));
        }
        let end = parsed(request, "end", time)?.unwrap_or(now);
        let start = parsed(request, "start", time)?.unwrap_or(end.min(now) - HOUR);
        let is_forward = |text: &str| match text.to_ascii_lowercase().as_str() {
            "forward" => Some(true),
            "backward" => Some(false),
            _ => None,
        };
        Ok(Self {
            range: start..end,
            limit: parsed(request, "limit", |text| text.parse().ok())?.unwrap_or(100),
            forward: parsed(request, "direction", is_forward)?.unwrap_or(false),
            step: parsed(request, "step", |text| duration(text).filter(|&step| step > 0))?,
        })
    }

    /// Applies the limits, of which the lookback only trims the range.
    pub(super) fn limited(mut self, settings: &Settings, now: Nanos) -> Result<Self, Refusal> {
        let refuse = |message: &str| Err(Refusal::new(400, message));
        let Range { start, end } = self.range;
        let (limit, most) = (self.limit, settings.max_query_entries);
        if limit < 1 {
            return refuse("limit must be a positive value");
        }
        if end < start {
            return refuse("end timestamp must not be before or equal to start time");
        }
        if self.step.is_some_and(|step| (end - start) / step > MAX_STEPS) {
            return refuse(
                "exceeded maximum resolution of 11,000 points per time series. Try increasing the value of the step \
                 parameter",
            );
        }
        if limit as usize > most {
            return refuse(&format!(
                "max entries limit per query exceeded, limit > max_entries_limit_per_query ({limit} > {most})"
            ));
        }
        if let Some(lookback) = settings.max_query_lookback {
            self.range.start = (now - lookback.as_nanos()).clamp(start, end);
        }
        let (length, longest) = (end - self.range.start, settings.max_query_length.as_nanos());
        if length > longest {
            let (length, longest) = (in_hours(length), in_hours(longest));
            return refuse(&format!(
                "the query time range exceeds the limit (query length: {length}, limit: {longest})"
            ));
        }
        Ok(self)
    }
}

fn time(text: &str) -> Option<Nanos> {
    let nanos = if let Ok(integer) = text.parse::<i64>() {
        // By length, not by size: a small count of nanoseconds is taken for seconds.
        Nanos::from(integer) * if text.len() <= 10 { SECOND } else { 1 }
    } else if let Some(seconds) = text.parse::<f64>().ok().filter(|_| text.contains('.')) {
        Nanos::from((seconds * 1000.0).round() as i64) * MILLISECOND
    } else {
        text.parse::<Timestamp>().ok().filter(|_| is_rfc_3339(text.as_bytes()))?.as_nanosecond()
    };
    i64::try_from(nanos).is_ok().then_some(nanos)
}

/// jiff also takes a space for the `T`, and times and offsets that stop short.
fn is_rfc_3339(text: &[u8]) -> bool {
    let has_offset = matches!(text, [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    has_offset && text.get(10) == Some(&b'T') && text.get(16) == Some(&b':')
}

/// Seconds, or whole numbers with units, as in `1h30m`.
fn duration(mut text: &str) -> Option<Nanos> {
    if let Ok(seconds) = text.parse::<f64>() {
        return seconds.is_finite().then_some((seconds * 1e9) as Nanos);
    }
    let units =
        [("ms", MILLISECOND), ("s", SECOND), ("m", 60 * SECOND), ("h", HOUR), ("d", 24 * HOUR), ("w", 168 * HOUR)];
    let mut total = 0;
    while !text.is_empty() {
        let (count, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (rest, unit) = units.iter().find_map(|(name, unit)| Some((rest.strip_prefix(name)?, unit)))?;
        total += Nanos::from(count.parse::<u32>().ok()?) * unit;
        text = rest;
    }
    Some(total)
}

/// As Go prints a long duration.
fn in_hours(length: Nanos) -> String {
    let minute = 60 * SECOND;
    format!("{}h{}m{}s", length / HOUR, length % HOUR / minute, (length % minute) as f64 / 1e9)
}
