//! What Loki holds, for tests and queries to read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::chunks::{Chunks, Nanos};
use super::labels::{self, Labels};
use super::settings::{Keep, Settings};
use super::shards::in_shard;
use super::validate::Stream;
use super::wire::{Pair, WireEntry};

/// A stored entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Whose it is: `fake`, unless a tenant header is required.
    pub tenant: Arc<str>,
    /// The stream's labels, with the `service_name` that Loki adds.
    pub labels: Arc<Labels>,
    /// Its time, to the nanosecond.
    pub timestamp: Timestamp,
    /// The log line.
    pub line: String,
    /// The structured metadata, under normalised names.
    pub metadata: Labels,
}

impl Entry {
    /// One of the stream's labels.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// The line, parsed.
    ///
    /// # Panics
    /// If it is not JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.line).unwrap_or_else(|error| panic!("{error} in the line {:.200}", self.line))
    }

    pub(super) fn pushed(tenant: &Arc<str>, labels: &Arc<Labels>, entry: &WireEntry) -> Self {
        let (line, metadata) = (entry.line.clone(), to_labels(&entry.metadata));
        Self { tenant: tenant.clone(), labels: labels.clone(), timestamp: entry.timestamp(), line, metadata }
    }
}

/// One push, as far as Loki got with it.
#[derive(Clone, Debug, Default)]
pub struct Push {
    /// The tenant, or nothing if authentication failed.
    pub tenant: String,
    /// The labels of each stream, as sent.
    pub streams: Vec<String>,
    /// How many entries it held.
    pub entries: u64,
    /// How many of them passed every limit, resends included.
    pub accepted: u64,
    /// The body's size with all compression undone.
    pub uncompressed_bytes: usize,
    /// The status that Loki gave, before any hook altered the reply.
    pub status: u16,
    /// The text that went with a status other than 204.
    pub message: String,
}

/// An entry within its stream.
pub(super) struct Row {
    pub line: String,
    /// In name order, with no name twice.
    pub metadata: Vec<Pair>,
    /// The chunk that took the first copy, or nothing if it was planted.
    pub chunk: Option<usize>,
}

/// Time and the line's hash, which within a stream are an entry's identity.
///
/// That leaves out metadata, as Loki did before 3.7, which is the harder case for a client.
type Key = (Nanos, u64);

pub(super) struct StoredStream {
    /// A hash of the tenant and the labels.
    pub id: u64,
    pub tenant: Arc<str>,
    pub labels: Arc<Labels>,
    pub rows: BTreeMap<Key, Row>,
    pub chunks: Chunks,
}

#[derive(Default)]
pub(super) struct Store {
    streams: BTreeMap<u64, StoredStream>,
    /// All that [`Keep::Hashes`] remembers.
    identities: HashSet<u128>,
    count: u64,
}

impl Store {
    /// Stores what is new, and gives that back if `report` is set.
    pub(super) fn add(
        &mut self,
        tenant: &str,
        streams: Vec<Stream>,
        settings: &Settings,
        now: Timestamp,
        report: bool,
    ) -> Vec<Entry> {
        let (tenant, now) = (Arc::from(tenant), now.as_nanosecond());
        let mut fresh = Vec::new();
        for Stream { labels, name, entries } in streams {
            let stream = stream_in(&mut self.streams, &tenant, labels, &name);
            for entry in entries {
                let (at, bytes) = (entry.timestamp().as_nanosecond(), entry.billed_bytes());
                let reported = report.then(|| Entry::pushed(&stream.tenant, &stream.labels, &entry));
                let is_new = match settings.keep {
                    Keep::Entries => {
                        // A resend is a write too, and puts off the flush.
                        let chunk = Some(stream.chunks.write(at, bytes, settings, now));
                        stream.insert(at, Row { line: entry.line, metadata: by_name(entry.metadata), chunk })
                    }
                    // Within a stream, equal lines have equal hashes and so differ exactly when their times do.
                    Keep::Hashes => {
                        self.identities.insert(xxh3_128_with_seed(entry.line.as_bytes(), stream.id) ^ at as u128)
                    }
                    Keep::Counts => true,
                };
                if is_new {
                    self.count += 1;
                    fresh.extend(reported);
                }
            }
        }
        fresh
    }

    /// Stores `entry` in its stream, or else in the first shard of that which has no copy.
    pub(super) fn plant(&mut self, entry: &Entry) {
        let shards = (0..).map(|shard| in_shard(&entry.labels, shard));
        for labels in std::iter::once(Labels::clone(&entry.labels)).chain(shards) {
            let name = labels::format(&labels);
            let metadata = entry.metadata.clone().into_iter().map(|(name, value)| Pair { name, value }).collect();
            let row = Row { line: entry.line.clone(), metadata, chunk: None };
            if stream_in(&mut self.streams, &entry.tenant, labels, &name).insert(entry.timestamp.as_nanosecond(), row) {
                break;
            }
        }
        self.count += 1;
    }

    pub(super) fn erase(&mut self, mut matches: impl FnMut(&Entry) -> bool) -> usize {
        let mut erased = 0;
        for StoredStream { tenant, labels, rows, .. } in self.streams.values_mut() {
            erased += rows.extract_if(.., |&(at, _), row| matches(&row.to_entry(tenant, labels, at))).count();
        }
        self.count -= erased as u64;
        erased
    }

    pub(super) fn expire(&mut self, before: Nanos) {
        for stream in self.streams.values_mut() {
            self.count -= stream.rows.extract_if(..(before, 0), |_, _| true).count() as u64;
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = &StoredStream> {
        self.streams.values()
    }

    /// Sorted in full, so that the order in which concurrent pushes arrived does not show.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for StoredStream { tenant, labels, rows, .. } in self.streams() {
            entries.extend(rows.iter().map(|(&(at, _), row)| row.to_entry(tenant, labels, at)));
        }
        entries.sort_by(|a, b| {
            (a.timestamp, &a.tenant, &a.labels, &a.line).cmp(&(b.timestamp, &b.tenant, &b.labels, &b.line))
        });
        entries
    }
}

impl StoredStream {
    /// Whether the row is new. The first copy stays.
    fn insert(&mut self, at: Nanos, row: Row) -> bool {
        let before = self.rows.len();
        self.rows.entry((at, xxh3_64(row.line.as_bytes()))).or_insert(row);
        self.rows.len() > before
    }
}

impl Row {
    fn to_entry(&self, tenant: &Arc<str>, labels: &Arc<Labels>, at: Nanos) -> Entry {
        let (line, metadata) = (self.line.clone(), to_labels(&self.metadata));
        Entry { tenant: tenant.clone(), labels: labels.clone(), timestamp: timestamp(at), line, metadata }
    }
}

fn stream_in<'a>(
    streams: &'a mut BTreeMap<u64, StoredStream>,
    tenant: &Arc<str>,
    labels: Labels,
    name: &str,
) -> &'a mut StoredStream {
    let id = xxh3_64(format!("{tenant} {name}").as_bytes());
    streams.entry(id).or_insert_with(|| StoredStream {
        id,
        tenant: tenant.clone(),
        labels: Arc::new(labels),
        rows: BTreeMap::new(),
        chunks: Chunks::default(),
    })
}

/// Of two pairs with one name, the later wins.
fn by_name(mut pairs: Vec<Pair>) -> Vec<Pair> {
    pairs.reverse();
    pairs.sort_by(|a, b| a.name.cmp(&b.name));
    pairs.dedup_by(|a, b| a.name == b.name);
    pairs
}

fn to_labels(pairs: &[Pair]) -> Labels {
    pairs.iter().map(|pair| (pair.name.clone(), pair.value.clone())).collect()
}

pub(super) fn timestamp(at: Nanos) -> Timestamp {
    Timestamp::from_nanosecond(at).expect("checked when it was read")
}
