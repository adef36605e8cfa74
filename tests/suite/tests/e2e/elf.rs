//! What the tests that poll EventLogFile share.

use jiff::Timestamp;
use tidemark_standins::salesforce::{CsvFixture, LogFile, csv_file};
use tidemark_standins::{Request, RequestExt};
use tidemark_tests::world::{World, days, hours};

pub(crate) const FUNCTION: &str = "tidemark-eventlogfile";
/// The key of the feed that [`logins`] polls.
pub(crate) const LOGIN: &str = "elf:Login";
/// The column that tells the tests' rows apart.
pub(crate) const ID: &str = "REQUEST_ID";

/// The source `elf`, with `settings` in YAML's flow style.
pub(crate) fn source(settings: &str) -> String {
    format!("elf: {{type: eventlogfile, {settings}}}")
}

/// The source `elf`, for Login files alone.
pub(crate) fn logins(settings: &str) -> String {
    source(&format!("event_types: [Login], {settings}"))
}

/// A file of these (id, time, message) rows.
pub(crate) fn csv(rows: &[(&str, Timestamp, &str)]) -> String {
    let rows = rows.iter().map(|(id, time, message)| [(*id).to_owned(), format!("{time:.3}"), (*message).to_owned()]);
    csv_file(&[ID, "TIMESTAMP_DERIVED", "MESSAGE"], rows)
}

pub(crate) fn is_download_of(id: &str) -> impl Fn(&Request) -> bool + Send + Sync + use<> {
    let end = format!("/{id}/LogFile");
    move |request| request.path().ends_with(&end)
}

/// A file that the org has.
pub(crate) struct File {
    pub id: String,
    pub rows: CsvFixture,
}

pub(crate) trait Files {
    /// The start of an hour, counting back from the present one.
    fn hour(&self, hours_ago: i64) -> Timestamp;
    /// The start of a day, counting back from today.
    fn day(&self, days_ago: i64) -> Timestamp;
    /// An Hourly file that was created as its hour ended.
    fn add_hourly(&self, event_type: &str, hours_ago: i64, rows: u64) -> File;
    /// An Hourly file that is created now, unless `adjust` says otherwise.
    fn add_hourly_with(&self, event_type: &str, hours_ago: i64, rows: u64, adjust: impl Fn(LogFile) -> LogFile)
    -> File;
    /// An Hourly file that is created now, and so has yet to settle.
    fn add_fresh(&self, event_type: &str, hours_ago: i64, rows: u64) -> File;
    /// Yesterday's Daily Login file, created an hour ago.
    fn add_daily(&self, rows: u64) -> File;
    /// An Hourly Login file that was created as its hour ended. Gives its id.
    fn add_text(&self, hours_ago: i64, content: impl Into<String>) -> String;
    /// Asserts that a log query shows each row of these files, and no other.
    fn assert_shows(&self, files: &[&File]);
    /// As [`Self::assert_shows`], and that no row was sent twice.
    fn assert_delivered_once(&self, files: &[&File]);
}

impl Files for World {
    fn hour(&self, hours_ago: i64) -> Timestamp {
        Timestamp::from_second(self.now().as_second() / 3600 * 3600).unwrap() - hours(hours_ago)
    }

    fn day(&self, days_ago: i64) -> Timestamp {
        Timestamp::from_second(self.now().as_second() / 86_400 * 86_400).unwrap() - days(days_ago)
    }

    fn add_hourly(&self, event_type: &str, hours_ago: i64, rows: u64) -> File {
        self.add_hourly_with(event_type, hours_ago, rows, |file| file.created(self.hour(hours_ago - 1)))
    }

    fn add_hourly_with(
        &self,
        event_type: &str,
        hours_ago: i64,
        rows: u64,
        adjust: impl Fn(LogFile) -> LogFile,
    ) -> File {
        let start = self.hour(hours_ago);
        let rows = CsvFixture::new(event_type, start, hours(1), rows);
        File { id: self.salesforce.add_file(adjust(LogFile::hourly(event_type, start, &rows))), rows }
    }

    fn add_fresh(&self, event_type: &str, hours_ago: i64, rows: u64) -> File {
        self.add_hourly_with(event_type, hours_ago, rows, |file| file)
    }

    fn add_daily(&self, rows: u64) -> File {
        let start = self.day(1);
        let rows = CsvFixture::new("Login", start, days(1), rows);
        File {
            id: self.salesforce.add_file(LogFile::daily("Login", start, &rows).created(self.now() - hours(1))),
            rows,
        }
    }

    fn add_text(&self, hours_ago: i64, content: impl Into<String>) -> String {
        let start = self.hour(hours_ago);
        self.salesforce.add_file(LogFile::hourly("Login", start, content.into()).created(start + hours(1)))
    }

    #[track_caller]
    fn assert_shows(&self, files: &[&File]) {
        self.assert_shown(ID, files.iter().flat_map(|file| file.rows.request_ids()));
    }

    #[track_caller]
    fn assert_delivered_once(&self, files: &[&File]) {
        self.assert_shows(files);
        self.assert_nothing_sent_twice();
    }
}
