//! Marks as they are sent to an API.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;
use tidemark_core::config::{HttpConfig, SentTime, TimeFormat, UNTIL};
use tidemark_core::decode::json::text_of;
use tidemark_core::model::Mark;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::RangeLimits;

/// More than clocks differ or bounds are rounded, and less than zones differ.
pub(crate) const SLACK: Duration = Duration::from_mins(10);
const FIRST_WINDOW_AT_THE_EDGE: Duration = Duration::from_hours(1);

pub(crate) fn write_in(unit: TimeFormat, time: Timestamp) -> Value {
    SentTime::Named(unit).write(time, &TimeZone::UTC)
}

/// The parameters that bound a request.
pub(crate) fn bounds(since: Mark, until: Option<Timestamp>, config: &HttpConfig) -> Vec<(String, Value)> {
    let margin = config.watermark.margin();
    let since = match since {
        Mark::Time(time) => config.write_time(time.minus(margin)),
        Mark::Integer(number) => {
            serde_json::Number::from_i128(number).map_or_else(|| number.to_string().into(), Value::from)
        }
        _ => Value::Null,
    };
    params(since, until.map(|until| config.write_time(until.plus(margin))), config)
}

/// The watermark's parameters, through its template.
pub(crate) fn params(position: Value, until: Option<Value>, config: &HttpConfig) -> Vec<(String, Value)> {
    let (mark, text) = (&config.watermark, |value: &Value| text_of(&value.to_string()).into_owned());
    let fill = |template: &String| {
        let bounded = until.as_ref().map_or(template.clone(), |until| template.replace(UNTIL, &text(until)));
        Value::from(bounded.replace("{}", &text(&position)))
    };
    let position = mark.template.as_ref().map_or(position.clone(), fill);
    mark.param.clone().map(|name| (name, position)).into_iter().chain(mark.until_param.clone().zip(until)).collect()
}

/// False if the format would round it.
pub(crate) fn is_written_exactly(mark: Mark, config: &HttpConfig) -> bool {
    mark.time().is_none_or(|time| config.write_time(time) != config.write_time(time.minus(Duration::from_nanos(1))))
}

/// The nearest mark below that the API can tell from this one, or above. A coarser format leaves that to `margin`.
pub(crate) fn neighbour(mark: Mark, config: &HttpConfig, is_above: bool) -> Mark {
    match mark {
        Mark::Time(time) => {
            let has_milliseconds = match config.watermark.format() {
                SentTime::Named(TimeFormat::Rfc3339) => time.subsec_nanosecond() != 0,
                SentTime::Named(format) => *format == TimeFormat::Milliseconds,
                SentTime::Pattern(_, step) => step.as_secs() == 0,
            };
            let step = Duration::from_millis(if has_milliseconds { 1 } else { 1000 });
            Mark::Time(if is_above { time.plus(step) } else { time.minus(step) })
        }
        Mark::Integer(number) => Mark::Integer(number.saturating_add(if is_above { 1 } else { -1 })),
        other => other,
    }
}

/// Whether an item's mark lies well before the position that the API was asked from.
pub(crate) fn is_stray(mark: Mark, asked: Mark, config: &HttpConfig) -> bool {
    // The API's days may be those of another zone.
    let slack = SLACK + config.watermark.widening() * 2;
    matches!((mark, asked), (Mark::Time(own), Mark::Time(asked)) if own < asked.minus(slack))
}

/// The earliest time that may be asked for, if there is one.
pub(crate) fn edge(now: Timestamp, config: &HttpConfig) -> Option<Timestamp> {
    config.reach().map(|reach| now.minus(reach).whole_second())
}

/// A window whose start falls out of reach cannot be resumed, so those near the edge are short.
pub(crate) fn clear_of_the_edge(window: std::ops::Range<Timestamp>, now: Timestamp, config: &HttpConfig) -> Timestamp {
    let longest = |edge| (window.start.elapsed_since(edge) * 8).max(FIRST_WINDOW_AT_THE_EDGE);
    edge(now, config).map_or(window.end, |edge| window.end.min(window.start.plus(longest(edge)).whole_second()))
}

pub(crate) fn limits(config: &HttpConfig) -> RangeLimits {
    RangeLimits {
        age: config.reach().or(config.retention()),
        is_age_strict: config.reach().is_some(),
        length: config.watermark.max_span(),
        ..RangeLimits::default()
    }
}
