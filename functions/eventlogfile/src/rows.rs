//! What a row says about itself: its time and its level.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use tidemark_core::decode::csv::Row;
use tidemark_core::model::{Envelope, Level};
use tidemark_core::net::{Aspect, Http};
use tidemark_core::shape::{Body, Table};
use tidemark_salesforce::LevelSignal;

/// Every file has at least one of these.
pub(crate) const TELLTALE_COLUMNS: [&str; 3] = ["EVENT_TYPE", "TIMESTAMP", "TIMESTAMP_DERIVED"];

/// A row with no time of its `own` takes the `borrowed` one.
pub(crate) fn envelope<'a>(
    row: &'a Row<'a>,
    table: &'a mut Table,
    is_wanted: &'a mut dyn FnMut(u128) -> bool,
    (own, borrowed): (Option<Timestamp>, Timestamp),
) -> Envelope<'static, Body<'a>> {
    Envelope::timed(Body::Row { row, table, is_wanted }, own, borrowed)
}

/// One file's header.
pub(crate) struct Columns {
    pub table: Table,
    pub times: TimeColumns,
    signals: Vec<(usize, LevelSignal)>,
}

impl Columns {
    pub(crate) fn new(table: Table) -> Self {
        let signal = |(column, name): (usize, &String)| Some((column, LevelSignal::in_field(name)?));
        let signals = table.names().iter().enumerate().filter_map(signal).collect();
        Self { times: TimeColumns::among(table.names()), signals, table }
    }

    /// For a preview.
    pub(crate) fn account_for(&self, http: &Http) {
        let names = self.table.names();
        http.explain(Aspect::Items, || format!("the rows of a CSV file with {} columns", names.len()));
        http.explain(Aspect::Id, || "none, so each row is known by its content".to_owned());
        http.explain(Aspect::Time, || match self.times.derived.or(self.times.timestamp) {
            Some(column) => format!("`{}`", names[column]),
            None => "no column has one, so each row takes the file's".to_owned(),
        });
        http.explain(Aspect::NextPage, || "the next file of the listing".to_owned());
    }

    pub(crate) fn level(&self, row: &Row<'_>) -> Level {
        let levels = self.signals.iter().filter_map(|(column, signal)| Some(signal.judge(row.get(*column)?)));
        levels.max().unwrap_or_default()
    }
}

pub(crate) struct TimeColumns {
    derived: Option<usize>,
    pub timestamp: Option<usize>,
}

impl TimeColumns {
    pub(crate) fn among(names: &[String]) -> Self {
        let find = |wanted: &str| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
        Self { derived: find("TIMESTAMP_DERIVED"), timestamp: find("TIMESTAMP") }
    }

    /// Those among `columns`, so that a file with one more of them gives its rows the same times. Failing that, any.
    pub(crate) fn within(names: &[String], columns: &[usize]) -> Self {
        let all = Self::among(names);
        match [all.derived, all.timestamp].map(|column| column.filter(|column| columns.contains(column))) {
            [None, None] => all,
            [derived, timestamp] => Self { derived, timestamp },
        }
    }

    /// TIMESTAMP_DERIVED comes first: it has a zone, and a spreadsheet does not take it for a number and round it.
    pub(crate) fn read(&self, row: &Row<'_>) -> Option<Timestamp> {
        let cells = || [self.derived, self.timestamp].into_iter().filter_map(|column| Some(row.get(column?)?.trim()));
        let exact = cells().find_map(|cell| compact(cell).or_else(|| cell.parse().ok()));
        exact.or_else(|| cells().find_map(|cell| without_zone(cell).or_else(|| scientific(cell))))
    }
}

/// `20130715233322.670`, in GMT. The fraction may be missing, or follow a comma.
fn compact(text: &str) -> Option<Timestamp> {
    let (digits, rest) = text.as_bytes().split_at_checked(14)?;
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0')))
    };
    let year = number(&digits[..4])? as i16;
    let two = |start: usize| number(&digits[start..start + 2]).map(|value| value as i8);
    let (month, day, hour, minute, second) = (two(4)?, two(6)?, two(8)?, two(10)?, two(12)?);
    let nanos = match rest {
        [] => 0,
        [b'.' | b',', fraction @ ..] if fraction.len() <= 9 => number(fraction)? * 10i32.pow(9 - fraction.len() as u32),
        _ => return None,
    };
    Offset::UTC.to_timestamp(DateTime::new(year, month, day, hour, minute, second, nanos).ok()?).ok()
}

/// `2.0130715233322670E+13`, but only with every digit down to the millisecond still there.
fn scientific(text: &str) -> Option<Timestamp> {
    let digits = text.to_ascii_uppercase().strip_suffix("E+13")?.replacen(['.', ','], "", 1);
    let (whole, fraction) = digits.split_at_checked(14).filter(|(_, fraction)| fraction.len() >= 3)?;
    compact(&format!("{whole}.{fraction}"))
}

/// `2013-07-15 23:33:22`. Salesforce's times are all in GMT.
fn without_zone(text: &str) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(text.contains(':').then(|| text.parse::<DateTime>().ok())??).ok()
}

#[cfg(test)]
mod tests {
    use tidemark_core::decode::csv::CsvParser;

    use super::*;

    fn time_of(line: &str) -> Option<String> {
        let (mut parser, line) = (CsvParser::new(b';'), format!("{line}\n"));
        let row = parser.next_row(&mut line.as_bytes()).unwrap().unwrap();
        TimeColumns::among(&["Timestamp".into(), "TIMESTAMP_DERIVED".into()]).read(&row).map(|time| time.to_string())
    }

    #[test]
    fn every_form_of_time_is_read() {
        for (line, expected) in [
            ("20130715233322.670;", "2013-07-15T23:33:22.67Z"),
            ("20130715233322", "2013-07-15T23:33:22Z"),
            ("20130715233322,67;", "2013-07-15T23:33:22.67Z"),
            ("2024-08-08T06:08:02.755+0000;", "2024-08-08T06:08:02.755Z"),
            ("2.02E+13;2015-07-27T11:32:59.555Z", "2015-07-27T11:32:59.555Z"),
            ("20150727113259.555;2015-07-27 11:33", "2015-07-27T11:32:59.555Z"),
            ("2.0130715233322670E+13", "2013-07-15T23:33:22.67Z"),
            (";2015-07-27 11:32:59", "2015-07-27T11:32:59Z"),
        ] {
            assert_eq!(time_of(line).as_deref(), Some(expected), "{line}");
        }
        for line in ["2.02E+13;", "20131315233322;", "2013071523332é;x", ";", "20130715;2013-07-15"] {
            assert_eq!(time_of(line), None, "{line}");
        }
    }
}
