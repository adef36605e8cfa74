//! What two files' rows can be compared by. These hashes are stored, so they are made of redacted cells alone.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Shape, Table};
use crate::decode::csv::{CsvParser, Row};

impl Table {
    /// A hash of the header and the transforms, which is never 0. Two files with one spelling give a row one identity.
    pub fn spelling(&self) -> u32 {
        // A salt is never printed, so only what it makes of a made-up row shows that it was changed.
        let columns: Vec<usize> = (0..self.names().len()).collect();
        let made_up: Vec<String> = columns.iter().map(|column| format!("user{column}@example.com")).collect();
        let (mut parser, line) = (CsvParser::new(b','), made_up.join(",") + "\n");
        let row = parser.next_row(&mut line.as_bytes()).ok().flatten();
        let salted = row.map_or(0, |row| self.likeness(&row, &columns));
        (chained(self.names().iter().map(String::as_str), salted ^ self.shape.digest()) as u32).max(1)
    }

    /// A hash of the row's cells in these columns, after the transforms. With no columns it is 0.
    pub fn likeness(&self, row: &Row<'_>, columns: &[usize]) -> u64 {
        if self.shape.transforms.is_empty() {
            return chained(columns.iter().map(|column| row.get(*column).unwrap_or_default()), 0);
        }
        if self.is_unparsed(row) {
            return 0;
        }
        let (cells, _) = self.transformed(row);
        chained(columns.iter().map(|column| cells.get(*column).and_then(Option::as_deref).unwrap_or_default()), 0)
    }
}

fn chained<'a>(texts: impl Iterator<Item = &'a str>, seed: u64) -> u64 {
    texts.fold(seed, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash))
}

impl Shape {
    /// Changes when the transforms are edited, and with the release, which may make another line of the same ones.
    pub(crate) fn digest(&self) -> u64 {
        match &self.transforms[..] {
            [] => 0,
            transforms => xxh3_64(format!("{} {transforms:?}", env!("CARGO_PKG_VERSION")).as_bytes()),
        }
    }
}
