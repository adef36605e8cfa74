//! The CSVs that Salesforce's Setup pages export. Their times are in the locale and the zone of who downloaded them.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use regex::Regex;

/// The abbreviations that nearly always stand for one offset, in minutes. CST, IST and AST stand for several.
const ZONES: [(&[&str], i32); 18] = [
    (&["HST"], -600),
    (&["AKST"], -540),
    (&["PST", "AKDT"], -480),
    (&["MST", "PDT"], -420),
    (&["MDT"], -360),
    (&["EST", "CDT"], -300),
    (&["EDT"], -240),
    (&["GMT", "UTC", "Z", "WET"], 0),
    (&["BST", "CET", "MEZ", "WEST"], 60),
    (&["CEST", "MESZ", "EET", "SAST"], 120),
    (&["EEST"], 180),
    (&["SGT", "HKT", "AWST"], 480),
    (&["JST", "KST"], 540),
    (&["ACST"], 570),
    (&["AEST"], 600),
    (&["AEDT"], 660),
    (&["NZST"], 720),
    (&["NZDT"], 780),
];

static WRITTEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let date = r"([0-9]{1,4})([./-])\s?([0-9]{1,2})[./-]\s?([0-9]{1,4})\.?";
    let time = r"([0-9]{1,2})[:.]([0-9]{2})(?:[:.]([0-9]{2}))?\s*(?:([ap])\.?\s?m\b\.?)?";
    Regex::new(&format!(r"(?i)^{date}[,T\s]+{time}\s*(?:(?:GMT|UTC)?([+-])([0-9]{{1,2}}):?([0-9]{{2}})?|(\pL*))$")).ok()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// What decides a time that could be read in several ways.
#[derive(Clone, Default)]
pub struct Locale {
    pub order: Option<DateOrder>,
    pub zone: Option<TimeZone>,
}

/// One of the Setup pages.
#[derive(Clone, Copy)]
pub(super) struct Page {
    pub event_type: &'static str,
    pub time_column: &'static str,
    /// Its file has these too.
    others: [&'static str; 2],
}

const PAGES: [Page; 2] = [
    Page { event_type: "LoginHistory", time_column: "LOGIN_TIME", others: ["USERNAME", "STATUS"] },
    Page { event_type: "SetupAuditTrail", time_column: "DATE", others: ["USER", "ACTION"] },
];

impl Page {
    pub(super) fn with_columns(names: &[String]) -> Option<Self> {
        let has = |wanted: &&str| names.iter().any(|name| without_zone(name) == *wanted);
        PAGES.into_iter().find(|page| page.others.iter().chain([&page.time_column]).all(has))
    }

    /// As EventLogFile names the same thing, so that a transform which hides it there hides it here.
    pub(super) fn column(name: &str) -> String {
        match without_zone(name) {
            "USERNAME" | "USER" => "USER_NAME",
            "DELEGATE_USER" => "DELEGATED_USER_NAME",
            other => other,
        }
        .to_owned()
    }
}

/// `Login Time (Pacific Daylight Time)` names the zone at the time of the download, which need not be a row's.
fn without_zone(name: &str) -> &str {
    name.split_once("_(").filter(|(name, _)| PAGES.iter().any(|it| it.time_column == *name)).map_or(name, |it| it.0)
}

/// A time as it stands in a cell.
pub(super) struct Written {
    year: i16,
    /// In the order in which they are written.
    day_and_month: [i8; 2],
    /// If the cell shows it.
    pub order: Option<DateOrder>,
    clock: [i8; 3],
    offset: Option<Offset>,
    abbreviation: String,
}

impl Written {
    pub(super) fn read(cell: &str) -> Option<Self> {
        let parts = WRITTEN.as_ref()?.captures(cell.trim())?;
        let text = |group| parts.get(group).map_or("", |part| part.as_str());
        let number = |group| if text(group).is_empty() { Some(0) } else { text(group).parse::<i8>().ok() };
        let is_year_first = text(1).len() == 4;
        let (year, pair) = if is_year_first { (1, [3, 4]) } else { (4, [1, 3]) };
        let (year, day_and_month) = (text(year).parse::<i16>().ok()?, [number(pair[0])?, number(pair[1])?]);
        let order = match day_and_month {
            _ if is_year_first => Some(DateOrder::MonthFirst),
            [_, 13..=i8::MAX] => Some(DateOrder::MonthFirst),
            [13..=i8::MAX, _] => Some(DateOrder::DayFirst),
            _ => (text(2) == ".").then_some(DateOrder::DayFirst),
        };
        let hour = match (number(5)?, &*text(8).to_ascii_lowercase()) {
            (hour, "") => hour,
            (hour, half) => hour % 12 + if half == "p" { 12 } else { 0 },
        };
        let named = ZONES.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(text(12))));
        let minutes = match text(9) {
            "" => named.map(|(_, minutes)| *minutes),
            sign => Some((i32::from(number(10)?) * 60 + i32::from(number(11)?)) * if sign == "-" { -1 } else { 1 }),
        };
        let offset = minutes.map(|minutes| Offset::from_seconds(minutes * 60)).transpose().ok()?;
        let year = if year < 100 { year + 2000 } else { year };
        Some(Self {
            year,
            day_and_month,
            order,
            clock: [hour, number(6)?, number(7)?],
            offset,
            abbreviation: text(12).to_owned(),
        })
    }

    /// An error says what the cell lacks, and the option that gives it.
    pub(super) fn in_locale(&self, locale: &Locale) -> Result<Timestamp, &'static str> {
        let ([first, second], [hour, minute, seconds]) = (self.day_and_month, self.clock);
        let (month, day) = match self.order.or(locale.order) {
            Some(DateOrder::DayFirst) => (second, first),
            None if first != second => {
                return Err("no date in the file shows whether the day or the month comes first; \
                            add --date-order dmy or --date-order mdy");
            }
            _ => (first, second),
        };
        let impossible = |_| "there is no such date or time; mend the row";
        let time = DateTime::new(self.year, month, day, hour, minute, seconds, 0).map_err(impossible)?;
        // The hour that comes twice as the clocks go back, and Manila's PST.
        let by_name = locale.zone.as_ref().and_then(|zone| {
            let both = [zone.to_ambiguous_timestamp(time).earlier(), zone.to_ambiguous_timestamp(time).later()];
            both.into_iter().flatten().find(|it| zone.to_offset_info(*it).abbreviation() == self.abbreviation)
        });
        let zone = self.offset.map(TimeZone::fixed).or_else(|| locale.zone.clone()).ok_or(
            "it names no zone, or one that stands for several; add --timezone with the zone of the user who \
             downloaded the file, such as America/Chicago",
        )?;
        by_name.map_or_else(|| zone.to_timestamp(time), Ok).map_err(impossible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_times_of_many_locales_are_read() {
        let locale = Locale { order: Some(DateOrder::MonthFirst), zone: TimeZone::get("America/Chicago").ok() };
        for cell in [
            "7/1/2026, 9:30:15 AM PDT",
            "7/1/2026, 12:30:15\u{202f}PM EDT",
            "7/1/26 11:30:15",
            "7/1/2026 11:30:15 a.m. CST",
            "01.07.2026, 18:30:15 MESZ",
            "2026/07/02 1:30:15 JST",
            "2026-07-01T16:30:15Z",
            "2026-07-01 22:00:15 GMT+05:30",
            "1. 7. 2026 18.30.15 GMT+2",
        ] {
            assert_eq!(
                Written::read(cell).unwrap().in_locale(&locale),
                Ok("2026-07-01T16:30:15Z".parse().unwrap()),
                "{cell}"
            );
        }
        assert!(["46204.396", "7/1/2026", "", "999/1/2026 1:00"].iter().all(|cell| Written::read(cell).is_none()));
    }

    #[test]
    fn an_abbreviation_is_first_read_as_the_given_zones() {
        for (zone, cell, time) in [
            ("America/Chicago", "2026-11-01 1:30 CDT", "2026-11-01T06:30:00Z"),
            ("America/Chicago", "2026-11-01 1:30 CST", "2026-11-01T07:30:00Z"),
            ("Asia/Manila", "2026-07-01 9:30 PST", "2026-07-01T01:30:00Z"),
        ] {
            let locale = Locale { order: None, zone: TimeZone::get(zone).ok() };
            assert_eq!(Written::read(cell).unwrap().in_locale(&locale), Ok(time.parse().unwrap()));
        }
    }
}
