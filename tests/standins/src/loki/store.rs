//! What Loki holds, for tests to read.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::labels::Labels;
use super::settings::Keep;
use super::validate::Stream;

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

#[derive(Default)]
pub(super) struct Store {
    identities: HashSet<u128>,
    entries: Vec<Entry>,
    count: u64,
}

impl Store {
    /// Stores what is new, and gives that back if `report` is set.
    ///
    /// Identity is stream, nanosecond and line. It leaves out metadata, as Loki did before 3.7, which is the harder
    /// case for a client.
    pub(super) fn add(&mut self, tenant: &str, streams: Vec<Stream>, keep: Keep, report: bool) -> Vec<Entry> {
        let tenant: Arc<str> = tenant.into();
        let mut fresh = Vec::new();
        for Stream { labels, name, entries } in streams {
            let stream_hash = xxh3_64(format!("{tenant} {name}").as_bytes());
            let labels = Arc::new(labels);
            for entry in entries {
                // Within a stream, equal lines have equal hashes and so differ exactly when their times do.
                let identity = || {
                    xxh3_128_with_seed(entry.line.as_bytes(), stream_hash) ^ entry.timestamp().as_nanosecond() as u128
                };
                if keep != Keep::Counts && !self.identities.insert(identity()) {
                    continue;
                }
                self.count += 1;
                if report || keep == Keep::Entries {
                    fresh.push(Entry {
                        tenant: tenant.clone(),
                        labels: labels.clone(),
                        timestamp: entry.timestamp(),
                        line: entry.line,
                        metadata: entry.metadata.into_iter().map(|pair| (pair.name, pair.value)).collect(),
                    });
                }
            }
        }
        match keep {
            Keep::Entries if report => self.entries.extend_from_slice(&fresh),
            Keep::Entries => self.entries.append(&mut fresh),
            Keep::Hashes | Keep::Counts => {}
        }
        fresh
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// Sorted in full, so that the order in which concurrent pushes arrived does not show.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let mut entries = self.entries.clone();
        entries.sort_by(|a, b| {
            (a.timestamp, &a.tenant, &a.labels, &a.line).cmp(&(b.timestamp, &b.tenant, &b.labels, &b.line))
        });
        entries
    }
}
