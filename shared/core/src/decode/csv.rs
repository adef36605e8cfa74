//! CSV, parsed as it arrives, in the memory of one row.

use csv_core::ReadRecordResult;

use crate::decode::search::first_in_word;
use crate::decode::text::utf8_or_windows;

const LARGEST_ROW: usize = 32 << 20;
/// Salesforce's widest files have about a hundred.
const MOST_CELLS: usize = 1 << 16;

/// Why the rest of a file cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CsvError {
    #[error("the row on line {line} is over the limit of 32 MB or 65,536 cells; is a closing quote missing?")]
    RowTooLarge { line: u64 },
    #[error("it ends inside a quoted value, in the row on line {line}; it was cut short, or a quote is missing")]
    OpenQuote { line: u64 },
}

/// One row. It has at least one cell.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    text: &'a str,
    ends: &'a [usize],
}

impl<'a> Row<'a> {
    pub fn get(&self, column: usize) -> Option<&'a str> {
        let start = column.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        self.text.get(*start..*self.ends.get(column)?)
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        let (text, mut start) = (self.text, 0);
        self.ends.iter().map(move |&end| text.get(std::mem::replace(&mut start, end)..end).unwrap_or_default())
    }

    /// Where each cell ends in [`Row::text`].
    pub(crate) fn ends(&self) -> &'a [usize] {
        self.ends
    }

    /// Whether it holds nothing but separators and spaces.
    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Every cell, with nothing between them.
    pub(crate) fn text(&self) -> &'a str {
        self.text
    }
}

/// Takes a file in pieces of any size. A cell that is not UTF-8 is read as Windows-1252.
pub struct CsvParser {
    reader: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How much of `bytes` and `ends` the unfinished row fills.
    filled: (usize, usize),
    transcoded: String,
    line: u64,
    /// Whether the reader has just ended a row at a line feed, so that the next row may go round it.
    is_between_rows: bool,
    delimiter: u8,
}

impl CsvParser {
    pub fn new(delimiter: u8) -> Self {
        Self {
            reader: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            bytes: vec![0; 4096],
            ends: vec![0; 128],
            filled: (0, 0),
            transcoded: String::new(),
            line: 1,
            is_between_rows: false,
            delimiter,
        }
    }

    /// Takes from `input` up to the end of the next row. `None` means that it is used up.
    pub fn next_row(&mut self, input: &mut &[u8]) -> Result<Option<Row<'_>>, CsvError> {
        let is_whole = self.is_between_rows && self.read_plainly_quoted(input) || self.read(input)?;
        if is_whole { Ok(Some(self.take_row())) } else { Ok(None) }
    }

    /// At the end of the file: the last row, if no line break followed it.
    pub fn finish(&mut self) -> Result<Option<Row<'_>>, CsvError> {
        // A line break ends any row, except inside quotes, where it is kept.
        if self.read(&mut &b"\n"[..])? {
            return Ok(Some(self.take_row()));
        }
        if self.filled == (0, 0) { Ok(None) } else { Err(CsvError::OpenQuote { line: self.line }) }
    }

    /// Takes a row as Salesforce writes nearly all of them: every cell in quotes, and no line break
    /// inside one. It moves a cell at a time where the reader moves a byte. Anything else is left untouched.
    fn read_plainly_quoted(&mut self, input: &mut &[u8]) -> bool {
        let Some(length) = memchr::memchr(b'\n', input).filter(|length| *length <= self.bytes.len()) else {
            return false;
        };
        let Some(mut rest) = input[..length].strip_prefix(b"\"") else { return false };
        let (mut filled, mut cells) = (0, 0);
        while let Some(end) = self.ends.get_mut(cells)
            && let Some(quote) = copy_until_quote(rest, &mut self.bytes[filled..])
        {
            filled += quote;
            *end = filled;
            match &rest[quote + 1..] {
                [] => {
                    (self.filled, *input) = ((filled, cells + 1), &input[length + 1..]);
                    self.reader.set_line(self.reader.line() + 1);
                    return true;
                }
                [separator, b'"', next @ ..] if *separator == self.delimiter => (rest, cells) = (next, cells + 1),
                // A doubled quote, of which the first has been copied.
                [b'"', next @ ..] => (rest, filled) = (next, filled + 1),
                _ => return false,
            }
        }
        false
    }

    fn read(&mut self, input: &mut &[u8]) -> Result<bool, CsvError> {
        while !input.is_empty() {
            let (bytes, ends) = self.filled;
            let (result, taken, more_bytes, more_ends) =
                self.reader.read_record(input, &mut self.bytes[bytes..], &mut self.ends[ends..]);
            self.is_between_rows = result == ReadRecordResult::Record && input[..taken].ends_with(b"\n");
            *input = &input[taken..];
            self.filled = (bytes + more_bytes, ends + more_ends);
            match result {
                ReadRecordResult::Record => return Ok(true),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => break,
                ReadRecordResult::OutputFull if self.bytes.len() <= LARGEST_ROW => {
                    self.bytes.resize((self.bytes.len() * 2).min(LARGEST_ROW + 1), 0);
                }
                ReadRecordResult::OutputEndsFull if self.ends.len() < MOST_CELLS => {
                    self.ends.resize(self.ends.len() * 2, 0);
                }
                _ => return Err(CsvError::RowTooLarge { line: self.line }),
            }
        }
        Ok(false)
    }

    fn take_row(&mut self) -> Row<'_> {
        let (bytes, ends) = std::mem::take(&mut self.filled);
        self.line = self.reader.line();
        let (bytes, ends) = (&self.bytes[..bytes], &mut self.ends[..ends]);
        if let Ok(text) = std::str::from_utf8(bytes)
            && ends.iter().all(|&end| text.is_char_boundary(end))
        {
            return Row { text, ends };
        }
        self.transcoded.clear();
        let mut start = 0;
        for end in ends.iter_mut() {
            self.transcoded.push_str(&utf8_or_windows(&bytes[std::mem::replace(&mut start, *end)..*end]));
            *end = self.transcoded.len();
        }
        Row { text: &self.transcoded, ends }
    }
}

/// Copies eight bytes at a time through the first quote, and says where that is. `to` is at least as long as `from`.
/// Cells are too short for `memchr` and `memcpy` to repay their calls.
fn copy_until_quote(from: &[u8], to: &mut [u8]) -> Option<usize> {
    let (words, tail) = from.as_chunks::<8>();
    for (index, (word, copy)) in words.iter().zip(to.as_chunks_mut::<8>().0).enumerate() {
        *copy = *word;
        if let Some(quote) = first_in_word(b'"', *word) {
            return Some(index * 8 + quote);
        }
    }
    let start = from.len() - tail.len();
    to.get_mut(start..from.len())?.copy_from_slice(tail);
    tail.iter().position(|byte| *byte == b'"').map(|quote| start + quote)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(file: &[u8], piece: usize) -> Result<Vec<Vec<String>>, CsvError> {
        let (mut parser, mut rows) = (CsvParser::new(b','), Vec::new());
        let owned = |row: Row<'_>| row.cells().map(str::to_owned).collect();
        for mut input in file.chunks(piece) {
            while let Some(row) = parser.next_row(&mut input)? {
                rows.push(owned(row));
            }
        }
        rows.extend(parser.finish()?.map(owned));
        Ok(rows)
    }

    #[test]
    fn a_file_that_ends_inside_quotes_is_not_whole() {
        assert_eq!(parse(b"a,b\n\"1\",\"2", 3), Err(CsvError::OpenQuote { line: 2 }));
        assert_eq!(parse(b"a,b\n\"", 3), Err(CsvError::OpenQuote { line: 2 }));
        assert_eq!(parse(b"a,b\r\n\"1\",\"2\"", 3).unwrap(), [["a", "b"], ["1", "2"]]);
    }

    #[test]
    fn each_cell_falls_back_to_windows_1252_by_itself() {
        assert_eq!(parse(b"caf\xe9,\xc3\xa9\n\xc3,\xa9\n", 1).unwrap(), [["café", "é"], ["Ã", "©"]]);
    }

    #[test]
    fn a_row_over_the_limit_is_refused() {
        let file = [b"a\n\"".as_slice(), &vec![b'x'; LARGEST_ROW + 2]].concat();
        assert_eq!(parse(&file, 1 << 20), Err(CsvError::RowTooLarge { line: 2 }));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_bytes_read_the_same_whole_as_one_at_a_time(
            pieces in prop::collection::vec(prop::sample::select(vec!["\"", "\",\"", "\"\n\"", "\n", "\r", ",", "a", "long enough é"]), 0..40),
        ) {
            // A byte at a time, no row is ever there whole for the quick way.
            let file = pieces.concat();
            prop_assert_eq!(parse(file.as_bytes(), usize::MAX), parse(file.as_bytes(), 1));
        }

        #[test]
        fn quoted_cells_survive_any_split(
            rows in prop::collection::vec(prop::collection::vec("[a\",\r\n\0é ]{0,8}", 1..5), 0..6),
            piece in 1usize..40,
        ) {
            let quote = |cell: &String| format!("\"{}\"", cell.replace('"', "\"\""));
            let file: String = rows.iter().map(|row| row.iter().map(quote).collect::<Vec<_>>().join(",") + "\n").collect();
            prop_assert_eq!(parse(file.as_bytes(), piece).unwrap(), rows);
        }
    }
}
