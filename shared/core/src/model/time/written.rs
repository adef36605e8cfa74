//! Times as sources write them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;

/// Forms that can be read only one way. `01/02/2026` is not among them.
const PATTERNS: [&str; 5] = [
    "%Y/%m/%d %H:%M:%S%.f",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a %b %d %H:%M:%S %z %Y",
    "%Y/%m/%d %H:%M:%S%.f %z",
    "%Y%m%d%H%M%S%.f",
];

/// .NET counts 100 ns from the year 1. As nanoseconds since the epoch, these would lie about 1990.
const TICKS_TO_1970: u64 = 621_355_968_000_000_000;
const TICKS_TO_2100: u64 = 662_380_416_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrittenTime {
    Absolute(Timestamp),
    /// It names no zone.
    Local(DateTime),
}

/// A time in any form that [`WrittenTime::read`] knows. One with no zone is taken as UTC.
pub fn read_time(text: &str) -> Option<Timestamp> {
    WrittenTime::read(text)?.in_zone(&TimeZone::UTC)
}

impl WrittenTime {
    /// Reads ISO 8601, RFC 2822, `/Date(...)/`, a count since the epoch, and a few other plain forms.
    pub fn read(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some(count) = text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")) {
            // An offset after the count only says where it was written.
            let milliseconds = count.split(['+', '-']).next()?.parse().ok()?;
            return Timestamp::from_millisecond(milliseconds).ok().map(Self::Absolute);
        }
        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            return Self::compact(text).or_else(|| since_the_epoch(text).map(Self::Absolute));
        }
        let scientific = || since_the_epoch(&format!("{:.3}", text.parse::<f64>().ok()?));
        Self::iso(text)
            .or_else(|| Self::with_its_zone_apart(text))
            .or_else(|| {
                rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok().map(Self::Absolute)
            })
            .or_else(|| PATTERNS.iter().find_map(|pattern| Self::read_as(pattern, text)))
            .or_else(|| scientific().map(Self::Absolute))
    }

    /// Reads by a strftime pattern. As elsewhere, `%z` may have a colon or be `Z`, and `%Z` is a zone's name.
    pub fn read_as(pattern: &str, text: &str) -> Option<Self> {
        let forms =
            ["%z", "%:z", "Z"].into_iter().map(|offset| (offset, pattern.replace("%z", offset).replace("%Z", "%Q")));
        let (offset, parts) = forms
            .into_iter()
            .find_map(|(offset, pattern)| Some((offset, strtime::parse(pattern, text.trim()).ok()?)))?;
        if parts.timestamp().is_some() || parts.offset().is_some() {
            return parts.to_timestamp().ok().map(Self::Absolute);
        }
        let local = Self::Local(parts.to_datetime().ok()?);
        match parts.iana_time_zone() {
            Some(name) => local.in_zone(&TimeZone::get(name).ok()?).map(Self::Absolute),
            None if offset == "Z" => local.in_zone(&TimeZone::UTC).map(Self::Absolute),
            None => Some(local),
        }
    }

    /// `None` before 1970. Of a time that comes twice as the clocks go back, the first is taken.
    pub fn in_zone(self, zone: &TimeZone) -> Option<Timestamp> {
        let time = match self {
            Self::Absolute(time) => time,
            Self::Local(local) => zone.to_timestamp(local).ok()?,
        };
        Some(time).filter(|time| *time >= Timestamp::UNIX_EPOCH)
    }

    fn iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        match pieces.to_numeric_offset() {
            Some(offset) => offset.to_timestamp(local).ok().map(Self::Absolute),
            None => match pieces.to_time_zone().ok()? {
                Some(zone) => zone.to_timestamp(local).ok().map(Self::Absolute),
                None => Some(Self::Local(local)),
            },
        }
    }

    /// `2026-01-01 00:00:05 UTC`, `… +0100`, and Go's `… +0100 CET`.
    fn with_its_zone_apart(text: &str) -> Option<Self> {
        let (time, zone) = text.rsplit_once(' ').or_else(|| text.split_at_checked(text.len().checked_sub(3)?))?;
        let offset = match zone.strip_prefix("UTC").or(zone.strip_prefix("GMT")).unwrap_or(zone) {
            "" | "Z" => "Z",
            offset if offset.starts_with(['+', '-']) => offset,
            _ => "",
        };
        let after_an_offset = || Self::iso(&time.rsplit_once(' ').map(|(time, offset)| [time, offset].concat())?);
        let is_absolute = |time: &Self| matches!(time, Self::Absolute(_));
        Self::iso(&[time, offset].concat()).filter(is_absolute).or_else(|| after_an_offset().filter(is_absolute))
    }

    /// `20260101`, `20260101000005` or `20260101000005123`. As counts they would lie in 1970, or after 2600.
    fn compact(text: &str) -> Option<Self> {
        match text.find('.').unwrap_or(text.len()) {
            _ if !text.starts_with("20") => None,
            8 | 14 | 17 => {
                let (date, rest) = text.split_at(8);
                let (time, fraction) = rest.split_at_checked(6).unwrap_or(("000000", ""));
                Self::iso(&format!("{date}T{time}.{:0<1}", fraction.replace('.', "")))
            }
            _ => None,
        }
    }
}

/// A count whose unit shows in its size: seconds stay below 10^11 until the year 5138, and milliseconds have been
/// above it since 1973.
fn since_the_epoch(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let count = whole.parse::<u64>().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
    if (TICKS_TO_1970..TICKS_TO_2100).contains(&count) {
        return Timestamp::from_nanosecond(i128::from(count - TICKS_TO_1970) * 100).ok();
    }
    let digits_below =
        [(11, 9), (14, 6), (17, 3)].into_iter().find(|(size, _)| count < 10u64.pow(*size)).map_or(0, |unit| unit.1);
    let below = fraction.bytes().chain(std::iter::repeat(b'0')).take(digits_below);
    Timestamp::from_nanosecond(below.fold(i128::from(count), |sum, digit| sum * 10 + i128::from(digit - b'0'))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_its_own_time() {
        let with_a_fraction = [
            "2026-01-01T00:00:05.25Z",
            "2026-01-01T02:00:05.250+02:00",
            "2026-01-01T00:00:05.250+0000",
            "2026-01-01 00:00:05.25",
            "2026-01-01 01:00:05.25 +0100 CET",
            "2026-01-01 00:00:05.25 +0000 UTC",
            "2026/01/01 00:00:05.25",
            "1767225605.25",
            "1767225605250",
            "1767225605250000",
            "1767225605250000000",
            "1.76722560525E9",
            "639028224052500000",
            "/Date(1767225605250)/",
            "/Date(1767225605250-0800)/",
            "20260101000005.250",
            "20260101000005250",
        ];
        let whole = [
            "2026-01-01T00:00:05 UTC",
            "2026-01-01T00:00:05UTC",
            "2026-01-01 00:00:05 GMT",
            "2026-01-01 00:00:05 +0000",
            "2025-12-31 16:00:05 -08:00",
            "2026-01-01 01:00:05 GMT+0100",
            "2026-01-01T01:00:05[Europe/Berlin]",
            "Thu, 01 Jan 2026 00:00:05 GMT",
            "Wed, 31 Dec 2025 16:00:05 -0800",
            "01/Jan/2026:01:00:05 +0100",
            "Thu Jan 01 00:00:05 +0000 2026",
            "20260101000005",
        ];
        for (texts, expected) in [(&with_a_fraction[..], "2026-01-01T00:00:05.25Z"), (&whole, "2026-01-01T00:00:05Z")] {
            for text in texts {
                assert_eq!(read_time(text).map(|time| time.to_string()).as_deref(), Some(expected), "{text}");
            }
        }
    }

    #[test]
    fn what_could_mean_two_times_or_none_is_not_read() {
        let unclear = ["01/02/2026 00:00:05", "2026-01-01 00:00:05 IST", "2026-01-01T00:00:05 CET"];
        for text in unclear.into_iter().chain(["", "é", "soon", "-5", "1.x", "inf", "99999999999999999999999"]) {
            assert_eq!(read_time(text), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_gives_a_local_time_unless_it_has_a_zone() {
        let absolute = Some(WrittenTime::Absolute("2026-02-01T00:00:05Z".parse().unwrap()));
        for (zone, text) in
            [("%z", "01:00:05 +0100"), ("%z", "01:00:05 +01:00"), ("%z", "00:00:05 Z"), ("%Z", "00:00:05 UTC")]
        {
            assert_eq!(
                WrittenTime::read_as(&format!("%d/%m/%Y %H:%M:%S {zone}"), &format!("01/02/2026 {text}")),
                absolute
            );
        }
        let local = WrittenTime::Local("2026-01-02T13:00".parse().unwrap());
        assert_eq!(WrittenTime::read_as("%m/%d/%Y %I:%M %p", "01/02/2026 01:00 PM"), Some(local));
    }
}
