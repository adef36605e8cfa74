//! Sorts one feed's entries into pushes, and holds back those that Loki would refuse.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::loki::wire::{Compressor, OpenPush, Push};
use super::names::Renames;
use super::streams::Streams;
use super::{Limits, SetAside, Sink, cut};
use crate::model::Metadata;
use crate::model::Entry;
use crate::model::Draft;
use crate::model::Labels;
use crate::model::Fault;
use crate::model::time::TimeExt;

/// Loki's default `creation_grace_period`.
const FUTURE_GRACE: Duration = Duration::from_mins(10);
/// A request costs a round trip however small it is, so it counts as this many bytes more.
const WEIGHT_OF_A_PUSH: usize = 16 << 10;

const TOO_OLD: &str = "older than `loki.max_age`; raise it and the server's limit, then replay";
const TOO_NEW: &str = "more than 10 minutes in the future; replay once that time has come";
const TOO_LONG: &str = "longer than `loki.max_line_bytes`; Loki has a shortened copy, and this is the whole line";

/// What is to be sent and set aside before a cursor may be committed.
#[derive(Default)]
pub(crate) struct Batch {
    pub(super) pushes: Vec<Push>,
    pub(super) printed: Vec<u8>,
    pub(super) printed_entries: u64,
    pub(super) set_aside: Vec<SetAside>,
}

impl Batch {
    pub(crate) fn streams(&self) -> Streams {
        self.pushes.iter().map(|push| push.labels.clone()).collect()
    }
}

pub(crate) struct Batcher<'a> {
    sink: &'a Sink,
    /// The sets of labels that this feed has used, without `slot`.
    streams: Vec<Labels>,
    stream: usize,
    renames: Renames,
    /// By hour and stream. An hour is as far as Loki lets one stream's entries be out of order.
    open: BTreeMap<(i64, usize), OpenPush>,
    batch: Batch,
    weight: usize,
    /// The times that Loki takes.
    timely: std::ops::RangeInclusive<Timestamp>,
    compressor: Compressor,
    spare: Vec<u8>,
    failure: Option<Fault>,
}

impl<'a> Batcher<'a> {
    pub(crate) fn new(sink: &'a Sink, labels: Labels, now: Timestamp) -> Self {
        let mut batcher = Self {
            sink,
            streams: vec![sink.labels.clone().into_iter().chain(labels).collect()],
            stream: 0,
            renames: Renames::default(),
            open: BTreeMap::new(),
            batch: Batch::default(),
            weight: 0,
            timely: Timestamp::MIN..=Timestamp::MAX,
            compressor: Compressor::default(),
            spare: Vec::new(),
            failure: None,
        };
        batcher.set_time(now);
        batcher
    }

    pub(crate) fn set_time(&mut self, now: Timestamp) {
        if let Some(limits) = self.sink.limits {
            self.timely = now.minus(limits.max_age).max(Timestamp::UNIX_EPOCH)..=now.plus(FUTURE_GRACE);
        }
    }

    /// Says which names the metadata of the entries that follow may have, beside our own.
    pub(crate) fn set_metadata_names<'n>(&mut self, names: impl IntoIterator<Item = &'n String>) {
        if self.sink.loki.is_some() {
            self.renames = Renames::among(names);
        }
    }

    /// Changes a label for the entries that follow.
    pub(crate) fn set_label(&mut self, name: &str, value: &str) {
        if self.streams[self.stream].get(name).is_some_and(|current| current == value) {
            return;
        }
        let mut labels = self.streams[self.stream].clone();
        labels.insert(name.to_owned(), value.to_owned());
        self.set_labels(labels);
    }

    pub(super) fn set_labels(&mut self, labels: Labels) {
        self.stream = self.streams.iter().position(|known| *known == labels).unwrap_or_else(|| {
            self.streams.push(labels);
            self.streams.len() - 1
        });
    }

    /// About how many bytes are waiting.
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn add(&mut self, entry: Draft<'_>) {
        let renamed = self.renames.apply(entry.metadata);
        let entry = Draft { metadata: renamed.as_ref().unwrap_or(entry.metadata), ..entry };
        self.weight += entry.line.len() + entry.metadata.size() + 32;
        match self.sink.limits {
            None => self.print(entry),
            Some(_) if entry.time < *self.timely.start() => self.set_aside(TOO_OLD, entry),
            Some(_) if entry.time > *self.timely.end() => self.set_aside(TOO_NEW, entry),
            Some(limits) => self.push_within(limits, entry),
        }
    }

    /// Everything since the last batch.
    pub(crate) fn take(&mut self) -> Result<Batch, Fault> {
        std::mem::take(&mut self.open).into_values().for_each(|push| self.seal(push));
        self.weight = 0;
        self.failure.clone().map_or_else(|| Ok(std::mem::take(&mut self.batch)), Err)
    }

    fn push_within(&mut self, limits: Limits, entry: Draft<'_>) {
        let (line, metadata);
        let mut entry = entry;
        if entry.line.len() > limits.max_line_bytes {
            self.set_aside(TOO_LONG, entry);
            line = cut::line(entry.line, limits.max_line_bytes);
            entry = Draft { line: &line, ..entry };
        }
        if !limits.structured_metadata || entry.metadata.size() > cut::METADATA_LIMIT {
            metadata = if limits.structured_metadata { cut::metadata(entry.metadata) } else { Metadata::default() };
            entry = Draft { metadata: &metadata, ..entry };
        }
        let key = (hour(entry.time), self.stream);
        let limit = self.sink.loki.as_ref().map_or(usize::MAX, super::Loki::largest_push);
        if self.open.get_mut(&key).is_some_and(|push| push.add(entry, limit)) {
            return;
        }
        if let Some(full) = self.open.remove(&key) {
            self.seal(full);
        }
        let mut push = OpenPush::new(Arc::new(self.labels_at(entry.time)), std::mem::take(&mut self.spare));
        push.add(entry, limit);
        self.open.insert(key, push);
        self.weight += WEIGHT_OF_A_PUSH;
    }

    fn seal(&mut self, push: OpenPush) {
        let (sealed, buffer) = push.seal(&mut self.compressor);
        self.spare = buffer;
        match sealed {
            Ok(push) => self.batch.pushes.push(push),
            Err(fault) => self.failure = Some(fault),
        }
    }

    fn print(&mut self, entry: Draft<'_>) {
        let entry = entry.to_entry(self.labels_at(entry.time));
        if let Err(error) = serde_json::to_writer(&mut self.batch.printed, &entry) {
            self.failure = Some(Fault::Failed(format!("cannot print an entry: {error}")));
        }
        self.batch.printed.push(b'\n');
        self.batch.printed_entries += 1;
    }

    fn set_aside(&mut self, reason: &str, entry: Draft<'_>) {
        // An owned entry, with its labels, takes far more memory than an encoded one.
        self.weight += 2048;
        let entry: Entry = entry.to_entry(self.labels_at(entry.time));
        match self.batch.set_aside.iter_mut().find(|group| group.reason == reason) {
            Some(group) => group.entries.push(entry),
            None => self.batch.set_aside.push(SetAside { reason: reason.to_owned(), entries: vec![entry] }),
        }
    }

    fn labels_at(&self, time: Timestamp) -> Labels {
        let mut labels = self.streams[self.stream].clone();
        if self.sink.slots > 0 {
            labels.insert("slot".to_owned(), hour(time).rem_euclid(self.sink.slots.into()).to_string());
        }
        labels
    }
}

fn hour(time: Timestamp) -> i64 {
    time.as_second().div_euclid(3600)
}
