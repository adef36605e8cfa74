//! Marks as they are sent to an API.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tidemark_core::config::{TimeFormat, Watermark};
use tidemark_core::model::Mark;
use tidemark_core::model::time::TimeExt;

pub(crate) fn write_time(time: Timestamp, format: Option<TimeFormat>) -> Value {
    let time = time.max(Timestamp::UNIX_EPOCH);
    match format.unwrap_or_default() {
        TimeFormat::Rfc3339 => time.to_string().into(),
        TimeFormat::Rfc3339Seconds => time.whole_second().to_string().into(),
        TimeFormat::Seconds => time.as_second().into(),
        TimeFormat::Milliseconds => time.as_millisecond().into(),
    }
}

pub(crate) fn write(mark: Mark, config: &Watermark) -> Value {
    match mark {
        Mark::Time(time) => write_time(time, config.format),
        Mark::Integer(number) => {
            serde_json::Number::from_i128(number).map_or_else(|| number.to_string().into(), Value::from)
        }
        _ => Value::Null,
    }
}

/// False if the format would round it.
pub(crate) fn is_written_exactly(mark: Mark, config: &Watermark) -> bool {
    let Mark::Time(time) = mark else { return true };
    match config.format.unwrap_or_default() {
        TimeFormat::Rfc3339 => true,
        TimeFormat::Milliseconds => time.subsec_nanosecond() % 1_000_000 == 0,
        TimeFormat::Rfc3339Seconds | TimeFormat::Seconds => time.subsec_nanosecond() == 0,
    }
}

/// The nearest mark below that the API can tell from this one, or above.
pub(crate) fn neighbour(mark: Mark, config: &Watermark, is_above: bool) -> Mark {
    match mark {
        Mark::Time(time) => {
            let has_milliseconds = match config.format.unwrap_or_default() {
                TimeFormat::Rfc3339 => time.subsec_nanosecond() != 0,
                format => format == TimeFormat::Milliseconds,
            };
            let step = Duration::from_millis(if has_milliseconds { 1 } else { 1000 });
            Mark::Time(if is_above { time.plus(step) } else { time.minus(step) })
        }
        Mark::Integer(number) => Mark::Integer(number.saturating_add(if is_above { 1 } else { -1 })),
        other => other,
    }
}
