//! From a source's records to entries.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Feed, Steps};
use crate::csv::Row;
use crate::json::Record;
use crate::record::{Identity, Level, Table};
use crate::sink::{Draft, Metadata};
use crate::time::TimeExt;

/// What a source knows about a JSON record.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    time: Timestamp,
    level: Level,
    key: Option<(&'a str, &'a str)>,
    place: i64,
}

impl<'a> Facts<'a> {
    /// `time` is the event's own, or else a stable one such as its page's.
    pub fn at(time: Timestamp) -> Self {
        Self { time, level: Level::Info, key: None, place: time.as_millisecond() }
    }

    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Without a key, a record is known by its content and its rank among its twins.
    pub fn key(self, key: &'a str, version: &'a str) -> Self {
        Self { key: Some((key, version)), ..self }
    }

    /// Where the ledger files it, if not by `time`: the cursor's own time in milliseconds, or its integer.
    pub fn place(self, place: i64) -> Self {
        Self { place, ..self }
    }
}

/// Buffers that serve record after record.
#[derive(Default)]
pub(super) struct Scratch {
    line: Vec<u8>,
    bare: Vec<u8>,
    metadata: Metadata,
    twins: HashMap<u128, u32>,
}

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Starts a file of rows that have no key.
    pub fn table(&self, header: impl IntoIterator<Item = String>) -> Table {
        Table::new(header, self.run.source.metadata_fields())
    }

    /// Adds a row.
    pub fn row(&mut self, table: &mut Table, row: &Row<'_>, time: Timestamp, level: Level) {
        let identity = table.encode(row, &mut self.scratch.line);
        if self.memory.is_in_use() && !self.memory.admit(time.as_millisecond(), identity.value()) {
            return;
        }
        let metadata = &mut self.scratch.metadata;
        metadata.clear();
        metadata.add("level", level.as_str());
        for (name, column) in self.run.source.metadata_fields().iter().zip(&table.metadata_columns) {
            metadata.add(name, column.and_then(|column| row.get(column)).unwrap_or_default());
        }
        self.add_entry(identity.stamp(time));
    }

    /// Passes a row that an earlier run delivered. It must still be seen, for the rank of its twins.
    pub fn row_already_sent(&mut self, table: &mut Table, row: &Row<'_>) {
        table.encode(row, &mut self.scratch.line);
    }

    /// Adds a record. False if the ledger has it, so that it was passed.
    pub fn record(&mut self, record: &Record<'_>, facts: Facts<'_>) -> bool {
        let Some(identity) = self.admit(record, facts) else { return false };
        self.describe(record, facts);
        self.add_entry(identity.stamp(facts.time));
        true
    }

    /// Adds a record whose line is `text`, in numbered parts if it is too long for one.
    /// The record's key is sent as metadata, since the line does not have it.
    pub fn text(&mut self, record: &Record<'_>, text: &str, facts: Facts<'_>) {
        let Some(identity) = self.admit(record, facts) else { return };
        let parts = split(text, self.run.sink.longest_line());
        for (index, part) in parts.iter().enumerate() {
            self.describe(record, facts);
            let Scratch { line, metadata, .. } = &mut self.scratch;
            metadata.add("record_id", facts.key.unwrap_or_default().0);
            if parts.len() > 1 {
                metadata.add("part", &(index + 1).to_string());
                metadata.add("parts", &parts.len().to_string());
            }
            line.clear();
            line.extend_from_slice(part.as_bytes());
            self.add_entry(identity.stamp_part(facts.time, index, parts.len()));
        }
    }

    /// Puts a record that cannot become an entry in the quarantine, once. Its neighbours are not held up.
    pub fn bad_record(&mut self, bytes: &[u8], place: i64, reason: &str) -> bool {
        let is_new = self.memory.admit(place, Identity::of_bytes(bytes).value());
        if is_new {
            self.bad_records.push((reason.to_owned(), self.run.runtime.scrubber.bytes(bytes).into_owned()));
        }
        is_new
    }

    /// Whether the ledger, as recalled, has this record.
    pub fn has_delivered(&self, key: &str, version: &str) -> bool {
        self.memory.knows(Identity::of_key(key, version).value())
    }

    /// Starts a new count of twins. Call it where no record without a key can have a twin before it.
    pub fn restart_ranks(&mut self) {
        self.scratch.twins.clear();
    }

    /// Writes the line, and gives the record's identity unless the ledger has it.
    fn admit(&mut self, record: &Record<'_>, facts: Facts<'_>) -> Option<Identity> {
        let Scratch { line, bare, twins, .. } = &mut self.scratch;
        line.clear();
        record.write(line);
        let identity = match facts.key {
            Some((key, version)) => Identity::of_key(key, version),
            None => {
                // A column that is added later comes as null in the old rows, which are still the same rows.
                bare.clear();
                record.write_without_nulls(bare);
                Identity::of_bytes(bare).ranked_among(twins)
            }
        };
        if !self.memory.admit(facts.place, identity.value()) {
            return None;
        }
        if self.memory.is_sweeping {
            let due = Timestamp::from_millisecond(facts.place).unwrap_or(facts.time);
            self.change.flags.note_late(self.now().elapsed_since(due));
        }
        Some(identity)
    }

    fn describe(&mut self, record: &Record<'_>, facts: Facts<'_>) {
        let metadata = &mut self.scratch.metadata;
        metadata.clear();
        metadata.add("level", facts.level.as_str());
        for name in self.run.source.metadata_fields() {
            metadata.add(name, &record.text(name).unwrap_or_default());
        }
    }

    fn add_entry(&mut self, time: Timestamp) {
        self.batcher.add(Draft { time, line: &self.scratch.line, metadata: &self.scratch.metadata });
        self.entries += 1;
        self.progress.records += 1;
    }
}

/// Pieces of at most `longest` bytes that join up to `text`, ending at line breaks where they can.
fn split(mut text: &str, longest: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > longest {
        let room = &text[..text.floor_char_boundary(longest)];
        let (part, rest) =
            text.split_at(room.rfind('\n').filter(|at| *at > longest / 2).map_or(room.len(), |at| at + 1));
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}
