//! From a source's records to entries.

use std::borrow::Cow;

use jiff::Timestamp;

use super::{Feed, SharedKey, Steps, Taken};
use crate::decode::csv::Row;
use crate::decode::json::Record;
use crate::storage::ledger::Segment;
use crate::shape::{Encoded, Identity, Table, Twins};
use crate::model::{Level, Draft, Metadata};
use crate::destination::parts;
use crate::model::time::TimeExt;

/// What a source knows about a JSON record.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    pub(super) time: Timestamp,
    pub(super) level: Level,
    pub(super) key: Option<(&'a str, &'a str)>,
    pub(super) shared: Option<SharedKey<'a>>,
    pub(super) place: i64,
    pub(super) twins_before: u32,
    pub(super) is_only_compared: bool,
    /// The ledger knows it by its content, though it has a key.
    pub(super) is_known_by_content: bool,
    pub(super) is_time_borrowed: bool,
}

impl<'a> Facts<'a> {
    /// `time` is the event's own, or else a stable one such as its page's.
    pub fn at(time: Timestamp) -> Self {
        Self {
            time,
            level: Level::Info,
            key: None,
            shared: None,
            place: time.as_millisecond(),
            is_known_by_content: false,
            twins_before: 0,
            is_only_compared: false,
            is_time_borrowed: false,
        }
    }

    /// Says in the entry's metadata that the record has no time of its own.
    pub fn with_borrowed_time(self) -> Self {
        Self { is_time_borrowed: true, ..self }
    }

    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Without a key, a record is known by its content and its rank among its twins.
    pub fn key(self, key: &'a str, version: &'a str) -> Self {
        Self { key: Some((key, version)), ..self }
    }

    /// Says that nothing keeps two records from having the same key and version, so their content counts too.
    pub fn key_may_be_shared(self, shared: SharedKey<'a>) -> Self {
        Self { shared: Some(shared), ..self }
    }

    /// For a record with no key: how many identical ones stood on earlier pages.
    pub fn after_twins(self, twins_before: u32) -> Self {
        Self { twins_before, ..self }
    }

    /// For a record whose key may be shared: only asks what the ledger knows of it. Nothing is sent or noted.
    pub fn only_compared(self) -> Self {
        Self { is_only_compared: true, ..self }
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
    pub bare: Vec<u8>,
    metadata: Metadata,
    pub twins: Twins,
    /// Counts the lines that releases which edited only the named fields made.
    pub former_twins: Twins,
    /// What the ranks in the next cursor rest on.
    pub twin_logs: Vec<Segment>,
    /// Whether a key has held a hidden value in this poll.
    pub has_hidden_a_key: bool,
    /// The feed reads each record once, in an order of its own, and carries its ranks.
    pub is_one_way: bool,
}

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Starts a file of rows that have no key.
    pub fn table(&self, header: impl IntoIterator<Item = String>) -> Table {
        Table::new(header, self.shape.clone())
    }

    /// Adds a row if `is_wanted` says so of its identity. Otherwise it only takes its rank among its twins.
    pub fn row_if(&mut self, table: &mut Table, row: &Row<'_>, facts: Facts<'_>, is_wanted: impl FnOnce(u128) -> bool) {
        let Facts { time, level, place, .. } = facts;
        let encoded = table.encode(row, place, &mut self.scratch.line);
        let identity = self.rank_row(table, &encoded);
        let is_wanted = is_wanted(identity.unwrap_or(encoded.content).value());
        let Some(identity) = identity.filter(|_| is_wanted) else { return };
        if let Some(shift) = &encoded.shift {
            return self.shifted_row(row, place, shift);
        }
        let is_new = !self.memory.is_in_use() || self.memory.admit(place, identity.value());
        if !is_new || self.is_left_out(identity, encoded.is_dropped, table.shape.sample) {
            return;
        }
        let cell = |column: &Option<usize>| match &encoded.cells {
            Some(cells) => cells.get((*column)?)?.as_deref(),
            None => row.get((*column)?),
        };
        let metadata = &mut self.scratch.metadata;
        metadata.clear();
        metadata.add("level", level.as_str());
        if facts.is_time_borrowed {
            metadata.add("timestamp_missing", "true");
        }
        for (name, column) in table.shape.metadata_fields.iter().zip(&table.metadata_columns) {
            metadata.add(name, cell(column).unwrap_or_default());
        }
        for (rule, column) in table.shape.labels.iter().zip(&table.label_columns) {
            self.batcher.set_label(&rule.name, rule.value(cell(column)));
        }
        self.add_entry(identity.stamp(time));
    }

    /// `None` for a row that is refused, or that an old ledger has. Neither takes a rank from its twins.
    #[inline]
    fn rank_row(&mut self, table: &mut Table, encoded: &Encoded<'_>) -> Option<Identity> {
        if let Some(why) = &table.near_miss {
            self.refusal.get_or_insert_with(|| why.clone());
            return None;
        }
        let is_known = encoded.former.is_some_and(|former| self.memory.knows(former.value()));
        (!is_known).then(|| table.ranked(encoded.content))
    }

    /// Adds a record. False if the ledger has it, so that it was passed.
    pub fn record(&mut self, record: &Record<'_>, facts: Facts<'_>) -> bool {
        self.offer(record, facts) == Taken::New
    }

    /// The same, for a record whose key may be shared.
    pub fn offer(&mut self, record: &Record<'_>, facts: Facts<'_>) -> Taken {
        self.add(record, None, facts)
    }

    /// Adds a record whose line is `text`, in numbered parts if it is too long for one. Transforms know
    /// the text as `body`. The record's `Id` is sent as metadata, since the line does not have it.
    pub fn text(&mut self, record: &Record<'_>, text: &str, facts: Facts<'_>) {
        self.add(record, Some(text), facts);
    }

    fn add(&mut self, record: &Record<'_>, text: Option<&str>, facts: Facts<'_>) -> Taken {
        if self.shape.transforms.is_empty() {
            return match self.identity_if_new(record, facts) {
                Ok(identity) if self.is_left_out(identity, false, self.shape.sample) => Taken::New,
                Ok(identity) => self.add_new(record, text, facts, identity, false),
                Err(taken) => taken,
            };
        }
        if self.refuses(record, text.is_some()) {
            return Taken::New;
        }
        let mut body = Cow::Borrowed(text.unwrap_or_default());
        let redacted = self.shape.redact(record.to_json(), facts.key.map(|(key, _)| key), &mut body);
        let result = match Record::parse(&redacted.json) {
            Ok(result) => result,
            Err(why) => {
                let reason = format!("a record cannot be used: {why}");
                return Taken::new_if(self.bad_record(redacted.json.as_bytes(), facts.place, &reason));
            }
        };
        match self.redacted_identity_if_new(record, (&result, &body), &redacted, facts) {
            Ok(identity) if self.is_left_out(identity, redacted.is_dropped, self.shape.sample) => Taken::New,
            Ok(identity) => self.add_new(&result, text.map(|_| &*body), facts, identity, redacted.has_lost_key),
            Err(taken) => taken,
        }
    }

    /// Stops the poll if a transform would miss a field of this record by a slip.
    pub(super) fn refuses(&mut self, record: &Record<'_>, has_body: bool) -> bool {
        // Also after a refusal: a later record may show that the name is right, and the next run then goes on.
        let miss = self.shape.near_miss_in_feed(record, has_body, &mut self.tally.lock().fields_seen);
        self.refusal = self.refusal.take().or(miss);
        self.refusal.is_some()
    }

    fn add_new(
        &mut self,
        record: &Record<'_>,
        text: Option<&str>,
        facts: Facts<'_>,
        identity: Identity,
        has_lost_key: bool,
    ) -> Taken {
        if self.memory.is_sweeping {
            let due = Timestamp::from_millisecond(facts.place).unwrap_or(facts.time);
            self.change.flags.note_late(self.now().elapsed_since(due));
        }
        match text {
            Some(text) => self.add_parts(record, text, facts, identity),
            None => {
                self.scratch.line.clear();
                record.write(&mut self.scratch.line);
                if has_lost_key {
                    name_in_line(identity, &mut self.scratch.line);
                }
                self.describe(record, facts);
                self.add_entry(identity.stamp(facts.time));
            }
        }
        Taken::New
    }

    fn add_parts(&mut self, record: &Record<'_>, text: &str, facts: Facts<'_>, identity: Identity) {
        let parts = parts(text, self.run.sink.longest_line());
        for (index, part) in parts.iter().enumerate() {
            self.describe(record, facts);
            let Scratch { line, metadata, .. } = &mut self.scratch;
            metadata.add("record_id", &record.text("Id").unwrap_or_default());
            if parts.len() > 1 {
                metadata.add("part", &(index + 1).to_string());
                metadata.add("parts", &parts.len().to_string());
            }
            line.clear();
            line.extend_from_slice(part.as_bytes());
            self.add_entry(identity.stamp_part(facts.time, index, parts.len()));
        }
    }

    /// Counts a record that the config leaves out.
    fn is_left_out(&mut self, identity: Identity, is_dropped: bool, sample: Option<f64>) -> bool {
        let is_sampled_out = !is_dropped && !identity.is_in_sample(sample);
        self.change.dropped += u64::from(is_dropped);
        self.change.sampled_out += u64::from(is_sampled_out);
        is_dropped || is_sampled_out
    }

    fn describe(&mut self, record: &Record<'_>, facts: Facts<'_>) {
        let metadata = &mut self.scratch.metadata;
        metadata.clear();
        metadata.add("level", facts.level.as_str());
        if facts.is_time_borrowed {
            metadata.add("timestamp_missing", "true");
        }
        for name in &self.shape.metadata_fields {
            metadata.add(name, &record.text(name).unwrap_or_default());
        }
        for rule in &self.shape.labels {
            self.batcher.set_label(&rule.name, rule.value(record.text(&rule.field).as_deref()));
        }
    }

    fn add_entry(&mut self, time: Timestamp) {
        self.batcher.add(Draft { time, line: &self.scratch.line, metadata: &self.scratch.metadata });
        self.entries += 1;
        self.progress.records += 1;
    }
}

/// Six digits of a timestamp cannot keep a thousand equal lines of one millisecond apart, so a line
/// that has lost its key gets a member in its place.
fn name_in_line(identity: Identity, line: &mut Vec<u8>) {
    line.pop();
    let comma = if line.len() > 1 { "," } else { "" };
    line.extend_from_slice(format!(r#"{comma}"_record":"{:08x}"}}"#, (identity.value() >> 96) as u32).as_bytes());
}
