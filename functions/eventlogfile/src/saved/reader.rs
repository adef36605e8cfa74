//! Finds the header and the delimiter of a saved file, and yields the rows below it.

use std::cmp::Reverse;
use std::path::Path;

use tidemark_core::decode::csv::{CsvParser, Row};
use tidemark_core::decode::unpack::Unpacker;
use tidemark_core::model::Fault;

use super::setup::Page;
use crate::rows::TELLTALE_COLUMNS;

/// The header is looked for in this much of the file.
const HEAD: usize = 64 << 10;
const LONGEST_TITLE: usize = 100;
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(super) struct Reader {
    input: Unpacker,
    parser: CsvParser,
    /// Read while looking for the header, and not yet parsed.
    head: Vec<u8>,
    header: Vec<String>,
    length: u64,
}

impl Reader {
    pub(super) async fn open(path: &Path) -> Result<Self, Fault> {
        let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let length = file.metadata().await.map_err(unreadable)?.len();
        let mut input = Unpacker::new(tokio::io::BufReader::with_capacity(HEAD, file)).await.map_err(unreadable)?;
        let mut head = Vec::new();
        while head.len() < HEAD
            && let Some(piece) = input.next().await.map_err(unreadable)?
        {
            head.extend_from_slice(piece);
        }
        let found = find_header(&head).filter(|_| !head.trim_ascii_start().starts_with(b"{"));
        let (start, delimiter, header) = found.ok_or_else(|| no_header(&head))?;
        // Blank in place of the title, so that errors still count lines from the top of the file.
        let title = head.drain(..start).filter(|byte| *byte == b'\n').collect::<Vec<_>>();
        let head = [title, head].concat();
        Ok(Self { input, parser: CsvParser::new(delimiter), head, header, length })
    }

    /// In upper case, as Salesforce writes them.
    pub(super) fn header(&self) -> &[String] {
        &self.header
    }

    /// Bytes read, and bytes in all if that is known.
    pub(super) fn progress(&self) -> (u64, u64) {
        (self.input.length(), if self.input.is_checksummed() { 0 } else { self.length })
    }

    /// Gives `each` the next rows. False at the end of the file.
    pub(super) async fn read_piece(
        &mut self,
        mut each: impl FnMut(&Row<'_>) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        // Files that were joined repeat their header.
        let mut offer =
            |row: Row<'_>| if row.is_blank() || is_header(&row, &self.header) { Ok(()) } else { each(&row) };
        let head = std::mem::take(&mut self.head);
        let piece = if head.is_empty() { self.input.next().await.map_err(unreadable)? } else { Some(&*head) };
        let Some(mut piece) = piece else {
            return self.parser.finish().map_err(unreadable)?.map_or(Ok(()), offer).map(|()| false);
        };
        while let Some(row) = self.parser.next_row(&mut piece).map_err(unreadable)? {
            offer(row)?;
        }
        Ok(true)
    }
}

/// The first line that names two telltale columns, since a title may name one; else the first that names
/// one. Returns where it starts, its delimiter and its names.
fn find_header(head: &[u8]) -> Option<(usize, u8, Vec<String>)> {
    let lines = head[..head.len().min(HEAD)].split_inclusive(|byte| matches!(byte, b'\r' | b'\n'));
    let lines = lines.scan(0, |end, line| Some((std::mem::replace(end, *end + line.len()), line)));
    let candidates = lines.filter(|(_, line)| !line.trim_ascii().is_empty()).take(LONGEST_TITLE);
    let readings = candidates.flat_map(|(start, line)| {
        DELIMITERS.into_iter().filter_map(move |delimiter| {
            let mut parser = CsvParser::new(delimiter);
            let row = parser.next_row(&mut &*[line, b"\n"].concat()).ok()??;
            Some((start, delimiter, row.cells().map(column_name).collect::<Vec<_>>()))
        })
    });
    let telltales = |names: &[String]| match Page::with_columns(names) {
        Some(_) => 2,
        None => TELLTALE_COLUMNS.iter().filter(|column| names.iter().any(|name| name == *column)).count(),
    };
    readings
        .filter(|(_, _, names)| telltales(names) > 0)
        .min_by_key(|(start, _, names)| (Reverse(telltales(names).min(2)), *start, Reverse(names.len())))
}

fn column_name(cell: &str) -> String {
    cell.trim_start_matches('\u{feff}').trim().trim_matches('"').replace([' ', '-'], "_").to_uppercase()
}

fn is_header(row: &Row<'_>, header: &[String]) -> bool {
    // A row's time starts with a digit and a column's name does not, which spares most rows the comparison.
    !row.cells().any(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
        && row.cells().map(column_name).eq(header.iter().cloned())
}

fn no_header(head: &[u8]) -> Fault {
    Fault::Failed(match head.trim_ascii_start() {
        [] => "the file is empty".to_owned(),
        [b'P', b'K', 3, 4, ..] => "this is a workbook or a zip archive; save it as CSV, or unpack it".to_owned(),
        [b'[' | b'{', ..] => "this is JSON; name the `http` source that it is of with --source".to_owned(),
        _ => format!(
            "no header row names {}; is this an EventLogFile CSV, or Login History or Setup Audit Trail in English?",
            TELLTALE_COLUMNS.join(" or ")
        ),
    })
}

fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::Failed(format!("cannot read the file: {error}"))
}
