//! Rows that cannot be placed. They go to the quarantine, and their neighbours flow.

use std::borrow::Cow;

use jiff::Timestamp;
use tidemark_core::decode::json::{Element, Record};
use tidemark_core::source::window::{Window, WindowReader};

/// The `Id` of every row of an object whose rows have none of their own.
pub(crate) const DUMMY_ID: &str = "000000000000000AAA";

/// A row's fields and its time, or why it has none.
pub fn timed<'a>(row: Element<'a>, time_field: &str) -> Result<(Record<'a>, Timestamp), String> {
    let mut record = row.into_record().map_err(|why| format!("a row cannot be used: {why}"))?;
    record.remove("attributes");
    time_in(&record, time_field).map(|time| (record, time))
}

pub fn time_in(record: &Record<'_>, field: &str) -> Result<Timestamp, String> {
    let time = record.text(field).and_then(|text| text.parse().ok());
    time.ok_or_else(|| format!("a row has no time in {field}; if many have none, check `timestamp_field`"))
}

/// The row's Id, if that is its own.
pub fn id_of(row: &str) -> Option<Cow<'_, str>> {
    Record::parse(row).ok()?.text("Id").filter(|id| !id.is_empty() && id != DUMMY_ID)
}

/// Once, however many queries give the row.
pub fn set_aside<R: WindowReader>(row: &str, reason: &str, window: &mut Window<'_, '_, R>) {
    window.set_aside(id_of(row).as_deref().unwrap_or(row), &fields_of(row), None, reason);
}

/// A row without its `attributes`, whose URL repeats an Id that a transform may hide.
pub fn fields_of(row: &str) -> String {
    Record::parse(row).map_or_else(|_| row.to_owned(), |record| without_attributes(&record))
}

/// Each related record has `attributes` of its own.
pub fn without_attributes(record: &Record<'_>) -> String {
    let member = |(name, value): (&str, &str)| {
        let related = value.starts_with('{').then(|| Record::parse(value).ok()).flatten();
        let related = related.filter(|it| it.raw("attributes").is_some()).map(|it| without_attributes(&it));
        format!("{}:{}", serde_json::Value::from(name), related.as_deref().unwrap_or(value))
    };
    let members = Vec::from_iter(record.members().filter(|(name, _)| *name != "attributes").map(member));
    let json = format!("{{{}}}", members.join(","));
    Record::parse(&json).map(|record| record.to_json()).unwrap_or(json)
}
