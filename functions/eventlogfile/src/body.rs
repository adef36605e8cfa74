//! One download of a file: streams its rows, and makes sure that its end is really its end.

use std::ops::ControlFlow;

use tidemark_core::decode::csv::{CsvParser, Row};
use tidemark_core::decode::unpack::Unpacker;
use tidemark_core::net::has_framing;
use tidemark_salesforce::Client;

use crate::cursor::OpenFile;
use crate::rows::TELLTALE_COLUMNS;
use crate::trouble::Trouble;

pub(crate) fn path(client: &Client, file: &OpenFile) -> String {
    client.body_path("sobjects/EventLogFile", &file.file.1, "LogFile")
}

pub(crate) struct Body {
    input: Unpacker,
    parser: CsvParser,
    is_framed: bool,
    /// LogFileLength.
    listed: u64,
    lines: Lines,
    /// Salesforce quotes even an empty cell, so one is still to come.
    ends_in_a_comma: bool,
}

/// Where a download stands after one piece of it.
pub(crate) enum Piece<Stop> {
    More,
    Stopped(Stop),
    Whole,
    /// Shorter than LogFileLength, or longer and not framed, and otherwise whole.
    Doubtful,
}

impl Body {
    pub(crate) async fn open(client: &Client, file: &OpenFile) -> Result<Self, Trouble> {
        let response = Box::pin(client.download(&path(client, file), true)).await.map_err(Trouble::Refused)?;
        let is_framed = has_framing(&response);
        let input = tidemark_core::net::stream_in_utf8(response).await.map_err(Trouble::Stream)?;
        let (parser, lines) = (CsvParser::new(b','), Lines::default());
        Ok(Self { input, parser, is_framed, listed: file.length, lines, ends_in_a_comma: false })
    }

    /// The bytes so far.
    pub(crate) fn length(&self) -> u64 {
        self.input.length()
    }

    pub(crate) fn cut(&self) -> Trouble {
        Trouble::Short { length: self.length(), is_framed: self.is_framed }
    }

    /// Gives `each` the next rows, of which the first is the header.
    pub(crate) async fn read_piece<Stop>(
        &mut self,
        mut each: impl FnMut(&Row<'_>) -> ControlFlow<Stop>,
    ) -> Result<Piece<Stop>, Trouble> {
        let Some(mut piece) = self.input.next().await.map_err(Trouble::Stream)? else { return self.finish(each) };
        self.ends_in_a_comma = piece.last().map_or(self.ends_in_a_comma, |last| *last == b',');
        while let Some(row) = self.parser.next_row(&mut piece).map_err(Trouble::Csv)? {
            if let ControlFlow::Break(stop) = self.lines.offer(&row, &mut each)? {
                return Ok(Piece::Stopped(stop));
            }
        }
        Ok(Piece::More)
    }

    fn finish<Stop>(&mut self, mut each: impl FnMut(&Row<'_>) -> ControlFlow<Stop>) -> Result<Piece<Stop>, Trouble> {
        let (length, listed, is_framed, cut) = (self.length(), self.listed, self.is_framed, self.cut());
        let is_certain = self.input.is_checksummed();
        let is_doubtful = !is_certain && (length < listed || !is_framed && length > listed);
        if is_doubtful && !is_framed && length < listed {
            return Err(cut);
        }
        match self.parser.finish() {
            Err(error) if is_certain || is_framed && !is_doubtful => return Err(Trouble::Csv(error)),
            Err(_) => return Err(cut),
            // With no line break after it, the last row itself must show that it is whole.
            Ok(Some(row)) if !is_certain && length != listed && !self.lines.is_complete(&row) => return Err(cut),
            Ok(Some(_)) if is_doubtful && self.ends_in_a_comma => return Err(cut),
            Ok(Some(row)) => {
                if let ControlFlow::Break(stop) = self.lines.offer(&row, &mut each)? {
                    return Ok(Piece::Stopped(stop));
                }
            }
            Ok(None) => {}
        }
        if !self.lines.has_rows && length < listed {
            return Err(cut);
        }
        Ok(if is_doubtful { Piece::Doubtful } else { Piece::Whole })
    }
}

#[derive(Default)]
struct Lines {
    /// Of the header.
    width: Option<usize>,
    has_rows: bool,
}

impl Lines {
    fn offer<Stop>(
        &mut self,
        row: &Row<'_>,
        each: &mut impl FnMut(&Row<'_>) -> ControlFlow<Stop>,
    ) -> Result<ControlFlow<Stop>, Trouble> {
        if row.is_blank() {
            return Ok(ControlFlow::Continue(()));
        }
        let is_telltale = |name: &str| TELLTALE_COLUMNS.iter().any(|telltale| telltale.eq_ignore_ascii_case(name));
        match self.width {
            Some(_) => self.has_rows = true,
            None if row.cells().any(is_telltale) => self.width = Some(row.cells().len()),
            None => return Err(Trouble::NotCsv),
        }
        Ok(each(row))
    }

    fn is_complete(&self, row: &Row<'_>) -> bool {
        self.width.is_none_or(|width| row.cells().len() >= width)
    }
}
