//! The counts of twins at the end of the pages so far, which a later run needs to go on counting.
//!
//! A cursor holds a few. More go to a log in the ledger, of which the cursor holds the name and the length.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::storage::ledger::{Recalled, Segment};

const MOST_IN_A_CURSOR: usize = 48;

/// How many records of each kind stood at the end of the pages so far, for the run that reads the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CarriedRanks(Option<Carried>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Carried {
    /// As earlier releases wrote it.
    Undated(Vec<(u64, u32)>),
    Counts {
        at: Timestamp,
        counts: Vec<(u64, u32)>,
    },
    Logged {
        at: Timestamp,
        log: Log,
    },
}

/// It has one entry for each rank that was given out, whose place is its number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Log {
    name: u64,
    pub length: i64,
}

impl Log {
    pub(crate) fn scope(self) -> String {
        format!("twins-{:x}", self.name)
    }
}

impl CarriedRanks {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn log(&self) -> Option<Log> {
        if let Some(Carried::Logged { log, .. }) = &self.0 { Some(*log) } else { None }
    }

    pub(super) fn counts(&self) -> &[(u64, u32)] {
        if let Some(Carried::Undated(counts) | Carried::Counts { counts, .. }) = &self.0 { counts } else { &[] }
    }
}

/// The kinds of record that share the latest one's time.
#[derive(Default)]
pub(super) struct Edge {
    pub time: Option<Timestamp>,
    /// Those whose count the log lacks.
    kinds: BTreeSet<u64>,
    log: Option<Log>,
    /// The counts that this run has logged.
    logged: BTreeMap<u64, u32>,
    /// The log that this run took up.
    recalled: Recalled,
}

impl Edge {
    pub(super) fn resumed(carried: &CarriedRanks, recalled: Recalled) -> Self {
        let time = match &carried.0 {
            Some(Carried::Counts { at, .. } | Carried::Logged { at, .. }) => Some(*at),
            _ => None,
        };
        let kinds = carried.counts().iter().map(|(kind, _)| *kind).collect();
        Self { time, kinds, log: carried.log(), logged: BTreeMap::new(), recalled }
    }

    pub(super) fn add(&mut self, kind: u64, time: Timestamp) {
        if self.time.replace(time).is_some_and(|before| before != time) {
            (self.kinds, self.log, self.logged) = Default::default();
        }
        self.kinds.insert(kind);
    }

    /// How many of this kind the log of earlier runs has.
    pub(super) fn recalled_count(&self, kind: u64) -> u32 {
        (0..u32::MAX).take_while(|rank| self.recalled.contains(entry(kind, *rank))).count() as u32
    }

    /// Also gives what the ledger must have before a cursor holds this.
    pub(super) fn carried(&mut self, count_of: impl Fn(u64) -> u32) -> (CarriedRanks, Option<Segment>) {
        if self.log.is_none() && self.kinds.len() <= MOST_IN_A_CURSOR {
            let counts: Vec<_> = self.kinds.iter().map(|kind| (*kind, count_of(*kind))).collect();
            let carried = match self.time {
                _ if counts.is_empty() => None,
                Some(at) => Some(Carried::Counts { at, counts }),
                None => Some(Carried::Undated(counts)),
            };
            return (CarriedRanks(carried), None);
        }
        let (is_begun, mut entries) = (self.log.is_some(), Vec::new());
        let name = || self.kinds.iter().fold(0, |name, kind| xxh3_64_with_seed(&kind.to_le_bytes(), name));
        let mut log = self.log.unwrap_or_else(|| Log { name: name(), length: 0 });
        for kind in std::mem::take(&mut self.kinds) {
            let (count, recalled) = (count_of(kind), if is_begun { self.recalled_count(kind) } else { 0 });
            for rank in self.logged.insert(kind, count).unwrap_or(recalled)..count {
                entries.push((log.length, entry(kind, rank)));
                log.length = log.length.saturating_add(1);
            }
        }
        self.log = Some(log);
        let carried = Carried::Logged { at: self.time.unwrap_or_default(), log };
        (CarriedRanks(Some(carried)), Some(Segment { scope: log.scope(), entries }))
    }
}

fn entry(kind: u64, rank: u32) -> u128 {
    xxh3_128_with_seed(&kind.to_le_bytes(), rank.into())
}
