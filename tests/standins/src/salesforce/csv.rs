//! Log file content: explicit rows, or any number of made-up ones.

use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::id::record_id;
use crate::Body;

/// A file as Salesforce writes it: every field quoted, quotes doubled, and LF after each row.
pub fn csv_file<R>(columns: &[&str], rows: impl IntoIterator<Item = R>) -> String
where
    R: IntoIterator<Item: AsRef<str>>,
{
    iter::once(quoted(columns)).chain(rows.into_iter().map(quoted)).map(|line| line + "\n").collect()
}

fn quoted(fields: impl IntoIterator<Item: AsRef<str>>) -> String {
    let fields: Vec<_> =
        fields.into_iter().map(|field| format!("\"{}\"", field.as_ref().replace('"', "\"\""))).collect();
    fields.join(",")
}

/// Rows take the columns between REQUEST_ID and TIMESTAMP_DERIVED from a pool of this many, which makes them cheap
/// to generate and their total size known. The pool is far larger than gzip's and snappy's windows.
const DETAIL_POOL: u64 = 1021;
const ROWS_PER_CHUNK: u64 = 128;

/// A realistic file of made-up rows, generated as it is read. Rows are numbered from 0.
///
/// A row depends only on its number and on the arguments of [`Self::new`] and [`Self::seed`], so a shuffled or
/// extended copy of a fixture repeats its rows byte for byte.
#[derive(Clone, Debug)]
pub struct CsvFixture {
    event_type: String,
    start: Timestamp,
    span: SignedDuration,
    rows: u64,
    late_rows: u64,
    seed: u64,
    shuffled: bool,
}

impl CsvFixture {
    /// The header. Rows average about 430 bytes.
    pub const COLUMNS: [&str; 30] = [
        "EVENT_TYPE",
        "TIMESTAMP",
        "REQUEST_ID",
        "ORGANIZATION_ID",
        "USER_ID",
        "RUN_TIME",
        "CPU_TIME",
        "URI",
        "SESSION_KEY",
        "LOGIN_KEY",
        "USER_TYPE",
        "REQUEST_STATUS",
        "DB_TOTAL_TIME",
        "METHOD",
        "MEDIA_TYPE",
        "STATUS_CODE",
        "USER_AGENT",
        "ROWS_PROCESSED",
        "NUMBER_FIELDS",
        "DB_BLOCKS",
        "DB_CPU_TIME",
        "REQUEST_SIZE",
        "RESPONSE_SIZE",
        "ENTITY_NAME",
        "CLIENT_NAME",
        "EXCEPTION_MESSAGE",
        "USER_ID_DERIVED",
        "CLIENT_IP",
        "URI_ID_DERIVED",
        "TIMESTAMP_DERIVED",
    ];

    /// `rows` rows in time order, spread evenly over `span` from `start`.
    pub fn new(event_type: &str, start: Timestamp, span: SignedDuration, rows: u64) -> Self {
        Self { event_type: event_type.to_owned(), start, span, rows, late_rows: 0, seed: 0, shuffled: false }
    }

    /// Gives other rows, with other request ids, for the same times.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Writes the same rows with neighbours far apart in time.
    pub fn shuffled(self) -> Self {
        Self { shuffled: true, ..self }
    }

    /// Adds rows within the same span and keeps the rest, as the replacement of a Daily file does.
    pub fn with_late_rows(self, count: u64) -> Self {
        Self { late_rows: self.late_rows + count, ..self }
    }

    /// The number of rows, late ones included.
    pub fn row_count(&self) -> u64 {
        self.rows + self.late_rows
    }

    /// A row's REQUEST_ID: a tag for the type, start and seed, a dash, and the row's number in nine digits.
    pub fn request_id(&self, row: u64) -> String {
        format!("{}{row:09}", self.request_id_prefix())
    }

    /// Every REQUEST_ID, in sorted order.
    pub fn request_ids(&self) -> Vec<String> {
        (0..self.row_count()).map(|row| self.request_id(row)).collect()
    }

    /// A row's time, a whole number of milliseconds.
    pub fn time_of(&self, row: u64) -> Timestamp {
        Timestamp::from_millisecond(self.millisecond_of(row)).expect("a time within the span")
    }

    /// The file.
    pub fn body(&self) -> Body {
        let generator = Arc::new(Generator::new(self.clone()));
        Body::generated(Some(generator.length()), move || {
            let generator = generator.clone();
            let starts = (0..generator.fixture.row_count()).step_by(ROWS_PER_CHUNK as usize);
            iter::once(header().into()).chain(starts.map(move |start| generator.chunk(start)))
        })
    }

    fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(format!("{} {}", self.event_type, self.start).as_bytes(), self.seed)
    }

    fn request_id_prefix(&self) -> String {
        format!("{:012x}-", self.fingerprint() >> 16)
    }

    fn millisecond_of(&self, row: u64) -> i64 {
        let span = self.span.as_millis();
        let offset = if row < self.rows {
            span * i128::from(row) / i128::from(self.rows)
        } else {
            i128::from(xxh3_64_with_seed(&row.to_le_bytes(), self.seed)) % span.max(1)
        };
        self.start.as_millisecond() + offset as i64
    }
}

impl From<CsvFixture> for Body {
    fn from(fixture: CsvFixture) -> Self {
        fixture.body()
    }
}

impl From<&CsvFixture> for Body {
    fn from(fixture: &CsvFixture) -> Self {
        fixture.body()
    }
}

fn header() -> String {
    quoted(CsvFixture::COLUMNS) + "\n"
}

struct Generator {
    fixture: CsvFixture,
    event_type: String,
    request_id_prefix: String,
    details: Vec<String>,
    /// Stepping by this, modulo the row count, visits every row once: a shuffle that needs no memory.
    stride: u64,
}

impl Generator {
    fn new(fixture: CsvFixture) -> Self {
        let count = fixture.row_count();
        let mut random = Rng::with_seed(fixture.fingerprint());
        let mut stride = if fixture.shuffled { count * 618 / 1000 + 1 } else { 1 };
        while count > 0 && greatest_common_divisor(stride, count) != 1 {
            stride += 1;
        }
        Self {
            event_type: quoted([&fixture.event_type]),
            request_id_prefix: fixture.request_id_prefix(),
            details: (0..count.min(DETAIL_POOL)).map(|_| made_up_details(&mut random)).collect(),
            stride,
            fixture,
        }
    }

    fn length(&self) -> u64 {
        let count = self.fixture.row_count();
        let rows = (0..count.min(DETAIL_POOL)).map(|row| {
            let mut text = String::new();
            self.write_row(row, &mut text);
            text.len() as u64 * (count - row).div_ceil(DETAIL_POOL)
        });
        header().len() as u64 + rows.sum::<u64>()
    }

    fn chunk(&self, start: u64) -> Bytes {
        let count = self.fixture.row_count();
        let mut text = String::with_capacity(64 * 1024);
        for position in start..count.min(start + ROWS_PER_CHUNK) {
            self.write_row(position * self.stride % count, &mut text);
        }
        text.into()
    }

    fn write_row(&self, row: u64, text: &mut String) {
        let iso = format!("{:.3}", self.fixture.time_of(row));
        let compact = [&iso[..4], &iso[5..7], &iso[8..10], &iso[11..13], &iso[14..16], &iso[17..23]].concat();
        let Self { event_type, request_id_prefix, details, .. } = self;
        let details = &details[(row % DETAIL_POOL) as usize];
        text.push_str(&format!("{event_type},\"{compact}\",\"{request_id_prefix}{row:09}\",{details},\"{iso}\"\n"));
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn made_up_details(random: &mut Rng) -> String {
    let user = random.u64(1..=200);
    let user_id = record_id("005", user * 7_919_000_003);
    let failed = random.u32(..100) < 3;
    let entity = ["Account", "Contact", "Opportunity", "Case", "Invoice__c"][random.usize(..5)];
    let record = record_id("001", random.u64(..1 << 48));
    let client = ["billing-sync/4.2", "warehouse-loader", "Mobile, \"Field\" edition"][random.usize(..3)];
    let session_key: String = iter::repeat_with(|| random.alphanumeric()).take(16).collect();
    let mut number = |below: u32| random.u32(..below).to_string();
    quoted([
        &record_id("00D", 1)[..15],
        &user_id[..15],
        &number(2000),
        &number(400),
        &format!("/services/data/v66.0/sobjects/{entity}/{record}"),
        &session_key,
        &format!("{:016x}", xxh3_64_with_seed(b"login", user)),
        "Standard",
        if failed { "F" } else { "S" },
        &number(900_000_000),
        if user.is_multiple_of(4) { "PATCH" } else { "GET" },
        "application/json;charset=UTF-8",
        if failed { "500" } else { "200" },
        "9999",
        &number(2000),
        &number(60),
        &number(9000),
        &number(200),
        &number(4000),
        &number(90_000),
        entity,
        client,
        if failed { "unable to obtain exclusive access to this record" } else { "" },
        &user_id,
        &format!("198.51.100.{user}"),
        &record,
    ])
}
