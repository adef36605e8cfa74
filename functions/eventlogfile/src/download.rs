//! Streams one file's rows, and makes sure that its end is really its end.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use tidemark_core::config::Interval;
use tidemark_core::csv::{CsvError, CsvParser, Row};
use tidemark_core::http::has_framing;
use tidemark_core::unpack::{UnpackError, Unpacker};
use tidemark_core::{Blame, Fault, Steps};
use tidemark_salesforce::{ApiError, Client};

use crate::cursor::{Cursor, OpenFile};
use crate::feed::TypeFeed;
use crate::listing::Org;
use crate::rows::{Columns, TELLTALE_COLUMNS};

/// Downloads of one file in one run.
const MOST_PASSES: usize = 4;

pub(crate) enum Failure {
    /// Ends the poll.
    Poll(Fault),
    /// Ends only this file.
    File(Trouble),
}

pub(crate) enum Trouble {
    Refused(ApiError),
    Stream(UnpackError),
    Csv(CsvError),
    NotCsv,
    Unsteady,
    /// It ended cleanly as far as HTTP can tell, but not where the file does.
    Short {
        length: u64,
        is_framed: bool,
    },
}

impl Trouble {
    pub(crate) fn is_gone(&self) -> bool {
        matches!(self, Self::Refused(error) if error.is_gone())
    }

    pub(crate) fn blame(&self, neighbours_served: bool) -> Blame {
        match self {
            Self::Refused(error) => error.blame(neighbours_served),
            Self::Stream(UnpackError::Damaged(_)) | Self::Csv(_) => Blame::Item,
            Self::Stream(UnpackError::Truncated)
            | Self::NotCsv
            | Self::Unsteady
            | Self::Short { is_framed: true, .. } => Blame::Server { neighbours_served },
            Self::Stream(_) | Self::Short { .. } => Blame::Circumstances,
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => Fault::from(error.clone()).fmt(formatter),
            Self::Stream(error) => error.fmt(formatter),
            Self::Csv(error) => error.fmt(formatter),
            Self::NotCsv => {
                formatter.write_str("Salesforce sent something that is not an EventLogFile, such as an HTML page")
            }
            Self::Unsteady => formatter.write_str("each download of it differs from the last"),
            Self::Short { length, .. } => write!(formatter, "the download was cut after {length} bytes"),
        }
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Refused(ApiError::OrgUnusable(fault)) => Self::Poll(fault),
            trouble => Self::File(trouble),
        }
    }
}

/// Reads one feed's files, one after another.
pub(crate) struct Download<'a> {
    org: &'a Org,
    finished_bytes: u64,
    expected_bytes: u64,
}

impl<'a> Download<'a> {
    pub(crate) fn new(org: &'a Org, expected_bytes: u64) -> Self {
        Self { org, finished_bytes: 0, expected_bytes }
    }

    /// Hands over the rows after `file.rows`, and raises that count as it goes.
    pub(crate) async fn read(
        &mut self,
        file: &mut OpenFile,
        cursor: &mut Cursor,
        steps: &mut Steps<'_, TypeFeed>,
    ) -> Result<(), Failure> {
        let mut doubt = None;
        for _ in 0..MOST_PASSES {
            match self.read_once(file, cursor, steps).await? {
                End::Whole => {
                    self.finish(file);
                    return Ok(());
                }
                End::OtherRows => (file.rows, file.digest) = (0, 0),
                End::Doubtful(length) if doubt.replace(length) != Some(length) => {}
                End::Doubtful(length) => {
                    let (position, listed) = (file.position(), file.length);
                    if length < listed {
                        steps.gap(format!("{position} was listed with {listed} bytes, but twice came with {length}"));
                    }
                    self.finish(file);
                    return Ok(());
                }
            }
        }
        Err(Trouble::Unsteady.into())
    }

    fn finish(&mut self, file: &OpenFile) {
        self.finished_bytes = self.finished_bytes.saturating_add(file.length);
        self.org.has_served_a_file.store(true, Relaxed);
    }

    async fn read_once(
        &self,
        file: &mut OpenFile,
        cursor: &mut Cursor,
        steps: &mut Steps<'_, TypeFeed>,
    ) -> Result<End, Failure> {
        let client = &self.org.client;
        if self.org.config.interval == Interval::Daily {
            // A replacement holds the day's old rows as well, under whatever Id and in whatever order.
            steps.remember(&file.log_date.strftime("day-%Y%m%d").to_string());
            steps.recall(i64::MIN..i64::MAX).await.map_err(Failure::Poll)?;
        }
        let response = client.download(&path(client, file), true).await.map_err(Trouble::Refused)?;
        let is_framed = has_framing(&response);
        let mut body = Unpacker::from_reply(response).await.map_err(Trouble::Stream)?;
        let (mut parser, mut rows) = (CsvParser::new(b','), Rows { columns: None, passed: 0 });

        while let Some(mut piece) = body.next().await.map_err(Trouble::Stream)? {
            let before = file.rows;
            while let Some(row) = parser.next_row(&mut piece).map_err(Trouble::Csv)? {
                rows.take(&row, file, steps)?;
                if rows.differ_from(file) {
                    return Ok(End::OtherRows);
                }
            }
            steps.read_bytes(self.finished_bytes.saturating_add(body.length()), self.expected_bytes);
            if file.rows > before {
                file.failed = false;
                cursor.keep_open(file);
                steps.readable(&file.position());
                steps.advance(cursor.clone()).await.map_err(Failure::Poll)?;
            }
        }

        let (length, is_certain) = (body.length(), body.is_checksummed());
        let is_doubtful = !is_certain && (length < file.length || !is_framed && length > file.length);
        let cut = Trouble::Short { length, is_framed };
        if is_doubtful && !is_framed && length < file.length {
            return Err(cut.into());
        }
        match parser.finish() {
            Err(error) if is_certain || is_framed && !is_doubtful => return Err(Trouble::Csv(error).into()),
            Err(_) => return Err(cut.into()),
            // With no line break after it, the last row itself must show that it is whole.
            Ok(Some(row)) if !is_certain && length != file.length && !rows.is_complete(&row) => return Err(cut.into()),
            Ok(Some(row)) => rows.take(&row, file, steps)?,
            Ok(None) => {}
        }
        if rows.passed == 0 && length < file.length {
            return Err(cut.into());
        }
        Ok(match is_doubtful {
            _ if rows.differ_from(file) => End::OtherRows,
            true if rows.passed < file.rows => return Err(cut.into()),
            false if rows.passed < file.rows => End::OtherRows,
            true => End::Doubtful(length),
            false => End::Whole,
        })
    }
}

/// How one download ended.
enum End {
    Whole,
    /// Shorter than LogFileLength, or longer and not framed, and otherwise whole. That the two should agree is not
    /// documented, so it is believed once a second download ends at the same byte. A shorter one is flagged.
    Doubtful(u64),
    /// The rows that an earlier download gave are not this one's, so their count means nothing.
    OtherRows,
}

/// One pass over a file.
struct Rows {
    columns: Option<Columns>,
    passed: u64,
}

impl Rows {
    fn take(&mut self, row: &Row<'_>, file: &mut OpenFile, steps: &mut Steps<'_, TypeFeed>) -> Result<(), Trouble> {
        if row.is_blank() {
            return Ok(());
        }
        let Some(columns) = &mut self.columns else {
            if !row.cells().any(|name| TELLTALE_COLUMNS.iter().any(|telltale| telltale.eq_ignore_ascii_case(name))) {
                return Err(Trouble::NotCsv);
            }
            self.columns = Some(Columns::new(steps.table(row.cells().map(str::to_owned))));
            return Ok(());
        };
        self.passed += 1;
        let time = columns.times.read(row).unwrap_or(file.log_date);
        if self.passed <= file.rows {
            steps.row_already_sent(&mut columns.table, row, time);
        } else {
            let level = columns.level(row);
            steps.row(&mut columns.table, row, time, level);
            (file.rows, file.digest) = (self.passed, columns.table.digest());
        }
        Ok(())
    }

    fn differ_from(&self, file: &OpenFile) -> bool {
        self.passed == file.rows && self.columns.as_ref().is_some_and(|columns| columns.table.digest() != file.digest)
    }

    fn is_complete(&self, row: &Row<'_>) -> bool {
        self.columns.as_ref().is_none_or(|columns| row.cells().len() >= columns.width)
    }
}

pub(crate) fn path(client: &Client, file: &OpenFile) -> String {
    client.body_path("sobjects/EventLogFile", &file.file.1, "LogFile")
}
