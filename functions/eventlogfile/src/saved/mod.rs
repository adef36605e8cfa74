//! An EventLogFile CSV on disk, perhaps after a trip through an editor or a spreadsheet.

mod reader;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::decode::csv::Row;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{BoxedFeed, Declared, Feed, Opened, PositionKind, Range, Reading};

use self::reader::Reader;
use crate::rows::{Columns, TimeColumns, envelope};

/// The feed of one saved file. `event_type` takes the place of its EVENT_TYPE column.
pub fn saved_file(path: &Path, event_type: Option<&str>) -> std::io::Result<BoxedFeed> {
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
    Ok(BoxedFeed::new(SavedFile { path, _copy: copy, event_type: event_type.map(str::to_owned) }))
}

struct SavedFile {
    path: PathBuf,
    _copy: Option<tempfile::NamedTempFile>,
    event_type: Option<String>,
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
        let Some((first_time, first_type)) = self.firsts(reading.may_quote_values()).await? else { return Ok(()) };
        let mut reader = Reader::open(&self.path).await?;
        reading.shape_as(&first_type);
        let mut columns = Columns::new(reading.table(reader.header().to_vec()));
        let type_column = columns.table.column("EVENT_TYPE").filter(|_| self.event_type.is_none());
        let (may_quote, mut timeless) = (reading.may_quote_values(), 0);
        loop {
            let more = reader.read_piece(|row| {
                let time = own_time(&columns.times, row, sent.rows + 1, may_quote)?;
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
    /// Reads on until it has met a time and an event type. `None` for a file with no rows.
    async fn firsts(&self, may_quote: bool) -> Result<Option<(Timestamp, String)>, Fault> {
        let mut reader = Reader::open(&self.path).await?;
        let times = TimeColumns::among(reader.header());
        let type_column = reader.header().iter().position(|name| name == "EVENT_TYPE");
        let (mut firsts, mut rows) = (Firsts { event_type: self.event_type.clone(), time: None }, 0);
        let mut more = true;
        while more && (firsts.time.is_none() || firsts.event_type.is_none()) {
            let read = reader.read_piece(|row| {
                rows += 1;
                firsts.time = firsts.time.or(own_time(&times, row, rows, may_quote)?);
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
            Firsts { .. } => Err(Fault::Failed("no row has an EVENT_TYPE; name the type with --event-type".to_owned())),
        }
    }
}

/// It becomes a label, so a cell that slipped from another column must not pass for one.
fn event_type_in<'a>(row: &Row<'a>, column: Option<usize>) -> Option<&'a str> {
    let is_name = |cell: &&str| {
        cell.len() <= 80
            && cell.starts_with(|first: char| first.is_ascii_alphabetic())
            && cell.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    row.get(column?).map(str::trim).filter(is_name)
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
