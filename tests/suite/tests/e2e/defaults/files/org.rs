//! Files whose rows and columns a test chooses.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_standins::salesforce::{LogFile, csv_file};
use tidemark_tests::world::{Outcomes, World, hours, mins};
use xxhash_rust::xxh3::xxh3_64;

use crate::elf::ID;

/// The README's source.
pub(super) const EVERY_TYPE: &str = "elf: {type: eventlogfile}";
pub(super) const USUAL: &[&str] = &["TIMESTAMP_DERIVED", ID, "USER_NAME", "URI"];
/// What a Daily file's header may be, beside Hourly files with the usual one.
pub(super) const HEADERS: [&[&str]; 4] = [
    USUAL,
    &["URI", ID, "USER_NAME", "TIMESTAMP_DERIVED"],
    &["TIMESTAMP_DERIVED", ID, "USER_ID_DERIVED", "USER_NAME", "URI"],
    &["USER_ID_DERIVED", "TIMESTAMP_DERIVED", ID, "USER_NAME"],
];

/// The start of the day before the one on which a world begins.
pub(super) fn yesterday() -> Timestamp {
    "2026-06-30T00:00:00Z".parse().unwrap()
}

/// A row is a number, of which the hundreds are its hour of yesterday and the rest its second.
pub(super) fn text(columns: &[&str], rows: impl IntoIterator<Item = u32>) -> String {
    let cell = |row: u32, column: &str| match column {
        "TIMESTAMP_DERIVED" => {
            format!("{:.3}", yesterday() + SignedDuration::from_secs((row / 100 * 3600 + row % 100).into()))
        }
        ID => row.to_string(),
        "USER_NAME" => format!("user{row}@example.com"),
        "URI" => format!("/home/{row}"),
        _ => format!("005{row:015}"),
    };
    csv_file(columns, rows.into_iter().map(|row| columns.iter().map(|column| cell(row, column)).collect::<Vec<_>>()))
}

/// The first `each` rows of each of these hours.
pub(super) fn rows_of(hours: Range<u32>, each: u32) -> impl DoubleEndedIterator<Item = u32> + Clone {
    hours.flat_map(move |hour| hour * 100..hour * 100 + each)
}

pub(super) fn hourly(hour: u32, text: String) -> LogFile {
    LogFile::hourly("Login", yesterday() + hours(hour.into()), text)
}

pub(super) fn daily(text: String) -> LogFile {
    LogFile::daily("Login", yesterday(), text)
}

pub(super) trait Org {
    /// Adds a file of ten rows for each hour, created an hour after that hour's end. Gives their ids.
    fn add_hours(&self, hours: Range<u32>) -> Vec<String>;
    /// Lets new files settle, and polls. Gives how many rows that delivered.
    fn poll(&self) -> u64;
    /// Asserts that Loki shows just these rows, and was sent none twice.
    fn assert_has(&self, rows: impl IntoIterator<Item = u32>);
    fn flags(&self) -> Vec<Value>;
    /// Stores a checkpoint as a run of the first release left it.
    fn left_by_the_release(&self, key: &str, cursor: Value);
}

impl Org for World {
    fn add_hours(&self, span: Range<u32>) -> Vec<String> {
        let add = |hour: u32| {
            let file = hourly(hour, text(USUAL, rows_of(hour..hour + 1, 10)));
            self.salesforce.add_file(file.created(yesterday() + hours(i64::from(hour) + 2)))
        };
        span.map(add).collect()
    }

    #[track_caller]
    fn poll(&self) -> u64 {
        self.advance(mins(15));
        self.run().assert_caught_up().delivered()
    }

    #[track_caller]
    fn assert_has(&self, rows: impl IntoIterator<Item = u32>) {
        self.assert_shown(ID, rows.into_iter().map(|row| row.to_string()));
        self.assert_nothing_sent_twice();
    }

    fn flags(&self) -> Vec<Value> {
        let health = json!(self.call(async |app, config| app.health(config).await.unwrap()));
        health["feeds"].as_array().unwrap().iter().flat_map(|feed| feed["flags"].as_array().unwrap().clone()).collect()
    }

    fn left_by_the_release(&self, key: &str, cursor: Value) {
        let (cursor, now) = (cursor.to_string(), self.now());
        let digest = format!("{:016x}", xxh3_64(cursor.as_bytes()));
        let item = json!({"pk": key, "version": 1, "cursor": cursor, "last_good": cursor, "cursor_digest": digest,
            "ledger": "first", "first_attempt": now, "last_turn": now, "last_success": now, "last_caught_up": now});
        item.as_object().unwrap().iter().for_each(|(name, value)| self.checkpoints.set(key, name, value.clone()));
    }
}
