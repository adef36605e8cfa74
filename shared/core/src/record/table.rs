//! CSV rows as JSON lines, with the keys prepared once for each file.

use std::collections::HashSet;

use super::{Identity, Ranks, write_json_string};
use crate::csv::Row;

/// The columns of one file, and the count of its identical rows.
pub struct Table {
    names: Vec<String>,
    taken: HashSet<String>,
    /// The columns up to the last that the header names.
    named: usize,
    /// For each column, what stands before its value: `{"NAME":` or `,"NAME":`.
    keys: Vec<Vec<u8>>,
    /// The column of each of the source's `metadata_fields`.
    pub(crate) metadata_columns: Vec<Option<usize>>,
    ranks: Ranks,
    digest: u64,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = String>, metadata_fields: &[String]) -> Self {
        let mut table = Self {
            names: Vec::new(),
            taken: HashSet::new(),
            named: 1,
            keys: Vec::new(),
            metadata_columns: Vec::new(),
            ranks: Ranks::default(),
            digest: 0,
        };
        for name in header {
            if !name.is_empty() {
                table.named = table.names.len() + 1;
            }
            table.add_column(name);
        }
        table.metadata_columns = metadata_fields.iter().map(|field| table.column(field)).collect();
        table
    }

    /// Finds a column, in any case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|column| column.eq_ignore_ascii_case(name))
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// A hash of the rows so far, in their order.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// A missing or repeated name gets the column's number, since JSON would drop one of two equal keys.
    fn add_column(&mut self, name: String) {
        let number = self.names.len() + 1;
        let mut name = if name.is_empty() { format!("COLUMN_{number}") } else { name };
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        let mut key = vec![if self.keys.is_empty() { b'{' } else { b',' }];
        write_json_string(&mut key, &name);
        key.push(b':');
        self.keys.push(key);
        self.names.push(name);
    }

    /// Writes `row` into `line`. Cells past the header get columns of their own.
    pub(crate) fn encode(&mut self, row: &Row<'_>, line: &mut Vec<u8>) -> Identity {
        // A separator at the end of each line is no column.
        let mut width = row.len();
        while width > self.named && row.get(width - 1) == Some("") {
            width -= 1;
        }
        while self.keys.len() < width {
            self.add_column(String::new());
        }
        line.clear();
        let is_plain = !needs_escape(row.text().as_bytes());
        for (key, cell) in self.keys[..width].iter().zip(row.cells()) {
            line.extend_from_slice(key);
            if is_plain || !needs_escape(cell.as_bytes()) {
                line.push(b'"');
                line.extend_from_slice(cell.as_bytes());
                line.push(b'"');
            } else {
                write_json_string(line, cell);
            }
        }
        line.push(b'}');
        let identity = Identity::of_content(line, &mut self.ranks);
        self.digest = identity.chained(self.digest);
        identity
    }
}

/// Has no early exit, so that it compiles to vector instructions.
fn needs_escape(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, &byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'))
}
