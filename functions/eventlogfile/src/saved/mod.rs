//! A CSV of Salesforce's on disk, perhaps after a trip through an editor or a spreadsheet.

mod reader;
mod setup;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::decode::csv::Row;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{BoxedFeed, Declared, Feed, Opened, PositionKind, Range, Reading};

use self::reader::Reader;
pub use self::setup::{DateOrder, Locale};
use self::setup::{Page, Written};
use crate::rows::{Columns, TimeColumns, envelope};

/// The feed of one saved file. `event_type` takes the place of its EVENT_TYPE column.
pub fn saved_file(path: &Path, event_type: Option<&str>, locale: &Locale) -> std::io::Result<BoxedFeed> {
    let mut file = std::fs::File::open(path)?;
    // The file is read twice, which a pipe does not allow.
    let copy = if file.metadata()?.is_file() {
        None
    } else {
        let mut copy = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut file, &mut copy)?;
        Some(copy)
    };
    let path = copy.as_ref().map_or(path, |copy| copy.path()).to_owned();
    Ok(BoxedFeed::new(SavedFile {
        path,
        _copy: copy,
        event_type: event_type.map(str::to_owned),
        locale: locale.clone(),
    }))
}

struct SavedFile {
    path: PathBuf,
    _copy: Option<tempfile::NamedTempFile>,
    event_type: Option<String>,
    locale: Locale,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sent {
    rows: u64,
}

/// What stands in for a row's own time and type, where it has none.
#[derive(Default)]
struct Firsts {
    time: Option<Timestamp>,
    event_type: Option<String>,
}

impl Feed for SavedFile {
    type Cursor = Sent;

    fn declared(&self) -> Declared {
        Declared::new(PositionKind::Own)
    }

    fn cursor_at(&self, _position: &str) -> Result<Sent, String> {
        Err("a saved file is always read from its top".to_owned())
    }

    fn start(&self, _first_run: Timestamp) -> Sent {
        Sent { rows: 0 }
    }

    fn mark(&self, cursor: &Sent) -> Mark {
        Mark::Integer(cursor.rows.into())
    }

    async fn open(&self, _from: Option<&Sent>) -> Result<Opened, Fault> {
        // A file has no clock, and a count of rows needs none.
        Ok(Opened::new(Timestamp::UNIX_EPOCH, self.event_type.as_deref().unwrap_or_default()))
    }

    async fn read(&self, _range: &Range, mut sent: Sent, reading: &mut Reading<'_, Sent>) -> Result<(), Fault> {
        let (mut reader, may_quote) = (Reader::open(&self.path).await?, reading.may_quote_values());
        let (page, mut header) = (Page::with_columns(reader.header()), reader.header().to_vec());
        let times = match page {
            Some(page) => {
                header = header.iter().map(|name| Page::column(name)).collect();
                let column = header.iter().position(|name| name == page.time_column).unwrap_or_default();
                Times::Local(column, self.locale_of(column, may_quote).await?)
            }
            None => Times::Universal(TimeColumns::among(&header)),
        };
        let Some((first_time, first_type)) = self.firsts(page, &times, may_quote).await? else { return Ok(()) };
        reading.shape_as(page.map_or(&first_type, |page| page.event_type));
        let mut columns = Columns::new(reading.table(header));
        let type_column = columns.table.column("EVENT_TYPE").filter(|_| self.event_type.is_none());
        let mut timeless = 0;
        loop {
            let more = reader.read_piece(|row| {
                let time = times.of(row, sent.rows + 1, may_quote)?;
                timeless += u64::from(time.is_none());
                reading.set_event_type(event_type_in(row, type_column).unwrap_or(&first_type));
                let level = columns.level(row);
                reading.hand_over(envelope(row, &mut columns.table, &mut |_| true, (time, first_time)).level(level));
                sent.rows += 1;
                Ok(())
            });
            let more = more.await;
            let (done, length) = reader.progress();
            reading.read_bytes(done, length);
            reading.advance(sent.clone()).await?;
            if !more? {
                break;
            }
        }
        if timeless > 0 {
            tracing::warn!(rows = timeless, "rows with no usable time were given the file's first, {first_time}");
        }
        Ok(())
    }
}

impl SavedFile {
    async fn each_row(&self, mut each: impl FnMut(&Row<'_>, u64) -> Result<(), Fault> + Send) -> Result<(), Fault> {
        let (mut reader, mut numbers) = (Reader::open(&self.path).await?, 1..);
        while reader.read_piece(|row| each(row, numbers.next().unwrap_or_default())).await? {}
        Ok(())
    }

    /// The options, with the order that the file's own dates show. Fails, before a row is sent, if they leave a doubt.
    async fn locale_of(&self, column: usize, may_quote: bool) -> Result<Locale, Fault> {
        let mut locale = self.locale.clone();
        self.each_row(|row, number| {
            match (row.get(column).and_then(Written::read).and_then(|it| it.order), locale.order) {
                (Some(own), Some(other)) if own != other => Err(Fault::Failed(format!(
                    "row {number} has its day and month in another order than --date-order or the rows before it; if a \
                 spreadsheet has rewritten the dates, ship the file as Salesforce gave it"
                ))),
                (own, other) => {
                    locale.order = own.or(other);
                    Ok(())
                }
            }
        })
        .await?;
        let times = Times::Local(column, locale.clone());
        self.each_row(|row, number| times.of(row, number, may_quote).map(drop)).await.map(|()| locale)
    }

    /// Reads on until it has met a time and an event type. `None` for a file with no rows.
    async fn firsts(
        &self,
        page: Option<Page>,
        times: &Times,
        may_quote: bool,
    ) -> Result<Option<(Timestamp, String)>, Fault> {
        let mut reader = Reader::open(&self.path).await?;
        let type_column = reader.header().iter().position(|name| name == "EVENT_TYPE");
        let event_type = self.event_type.clone().or(page.map(|page| page.event_type.to_owned()));
        let (mut firsts, mut rows) = (Firsts { event_type, time: None }, 0);
        let mut more = true;
        while more && (firsts.time.is_none() || firsts.event_type.is_none()) {
            let read = reader.read_piece(|row| {
                rows += 1;
                firsts.time = firsts.time.or(times.of(row, rows, may_quote)?);
                if firsts.event_type.is_none() {
                    firsts.event_type = event_type_in(row, type_column).map(str::to_owned);
                }
                Ok(())
            });
            more = read.await?;
        }
        match firsts {
            _ if rows == 0 => Ok(None),
            Firsts { time: Some(time), event_type: Some(event_type) } => Ok(Some((time, event_type))),
            Firsts { time: None, .. } => Err(Fault::Failed(
                "no row has a usable TIMESTAMP (20260701093000.123) or TIMESTAMP_DERIVED (2026-07-01T09:30:00.123Z); \
                 ship the file as Salesforce gave it"
                    .to_owned(),
            )),
            Firsts { .. } if type_column.is_some() => Err(Fault::Failed(
                "no cell of the EVENT_TYPE column is a name, of up to 80 letters, digits, `_`, `.` and `-`; name the \
                 type with --event-type"
                    .to_owned(),
            )),
            Firsts { .. } => Err(Fault::Failed("no row has an EVENT_TYPE; name the type with --event-type".to_owned())),
        }
    }
}

/// It becomes a label, so a cell that slipped from another column must not pass for one.
fn event_type_in<'a>(row: &Row<'a>, column: Option<usize>) -> Option<&'a str> {
    let is_name = |cell: &&str| {
        cell.len() <= 80
            && cell.starts_with(|first: char| first.is_ascii_alphabetic())
            && cell.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    row.get(column?).map(str::trim).filter(is_name)
}

/// Where a file's rows have their times.
enum Times {
    Universal(TimeColumns),
    Local(usize, Locale),
}

impl Times {
    fn of(&self, row: &Row<'_>, number: u64, may_quote: bool) -> Result<Option<Timestamp>, Fault> {
        let (cell, locale) = match self {
            Self::Universal(columns) => return own_time(columns, row, number, may_quote),
            Self::Local(column, locale) => (row.get(*column).unwrap_or_default().trim(), locale),
        };
        let unread = "it is no date with a time of day; ship the file as Salesforce gave it";
        Written::read(cell).ok_or(unread).and_then(|written| written.in_locale(locale)).map(Some).map_err(|why| {
            let shown = if may_quote { format!(", `{cell:.40}`") } else { String::new() };
            Fault::Failed(format!("the time of row {number}{shown}: {why}"))
        })
    }
}

/// A time that a spreadsheet has rounded away cannot be guessed, and another row's would be wrong.
fn own_time(times: &TimeColumns, row: &Row<'_>, number: u64, may_quote: bool) -> Result<Option<Timestamp>, Fault> {
    let time = times.read(row);
    let cell = times.timestamp.and_then(|column| row.get(column)).unwrap_or_default().trim();
    if time.is_none() && cell.contains(['E', 'e']) && cell.replace(',', ".").parse::<f64>().is_ok() {
        let cell = if may_quote { format!("the TIMESTAMP {cell}") } else { "a rounded TIMESTAMP".to_owned() };
        return Err(Fault::Failed(format!(
            "row {number} has {cell} and no other time: a spreadsheet has rounded it into scientific \
             notation; ship the file as Salesforce gave it, or import that column as text"
        )));
    }
    Ok(time)
}
