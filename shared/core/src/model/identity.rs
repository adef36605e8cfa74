//! What makes a record the same record, whatever its order or batch.
//!
//! These hashes reach stored data and timestamps in Loki, so they must never change.

use std::collections::HashSet;
use std::hash::{BuildHasherDefault, Hasher};

use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128, xxh3_128_with_seed};

use super::Ranks;

/// Stands between the parts of a key that is made of several fields.
pub const KEY_SEPARATOR: &str = "\u{1f}";
const NANOS_PER_MILLI: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    hash: u128,
    /// How many identical rows came before this one.
    rank: u32,
}

impl Identity {
    /// For a record with no key. Its position tells it from one that redaction has left with the same content.
    /// One that is dropped takes no rank from those that are kept.
    pub(crate) fn of_content(content: &[u8], position: i64, is_dropped: bool) -> Self {
        const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        let salt = u128::from(position as u64) << 1 | u128::from(is_dropped);
        Self { hash: xxh3_128(content).wrapping_add(salt.wrapping_mul(ODD)), rank: 0 }
    }

    /// Counts this one in, among the rows of a file.
    pub(crate) fn ranked_in(self, ranks: &mut Ranks, position: i64) -> Self {
        // Rows come roughly in order, so the shard of about their minute is in the processor's cache.
        Self { rank: ranks.next((position >> 16) as u8, self.hash), ..self }
    }

    /// Whether this record is among the `share` that a sample keeps.
    pub(crate) fn is_in_sample(self, share: Option<f64>) -> bool {
        share.is_none_or(|share| ((self.value() >> 75) as u64 as f64) < share * (1u64 << 53) as f64)
    }

    pub(crate) fn of_key(key: &str, version: &str) -> Self {
        Self {
            hash: xxh3_128_with_seed(version.as_bytes(), xxh3_64(key.as_bytes())) ^ xxh3_128(key.as_bytes()),
            rank: 0,
        }
    }

    /// Tells apart the records that share a key.
    pub(crate) fn with_content(self, fingerprint: u64, is_dropped: bool) -> Self {
        Self { hash: xxh3_128_with_seed(&self.hash.to_le_bytes(), !fingerprint ^ u64::from(is_dropped)), ..self }
    }

    pub(crate) fn rank(self) -> u32 {
        self.rank
    }

    pub(crate) fn with_rank(self, rank: u32) -> Self {
        Self { rank, ..self }
    }

    /// As the ledger holds it.
    pub(crate) fn value(self) -> u128 {
        if self.rank == 0 { self.hash } else { xxh3_128_with_seed(&self.hash.to_le_bytes(), self.rank.into()) }
    }

    /// The time of one of a record's `parts`. They count upwards without wrapping round, so they show in order.
    pub(crate) fn stamp_part(self, time: Timestamp, part: usize, parts: usize) -> Timestamp {
        let room = NANOS_PER_MILLI.saturating_sub(parts as u64).max(1);
        Self { hash: u128::from(self.value() as u64 % room), rank: part as u32 }.stamp(time)
    }

    /// What [`Self::stamp_part`] takes, from a record's `value` and the time that it has as one part.
    pub(crate) fn of_whole_text(value: u128, stamped: Timestamp) -> (Self, Timestamp) {
        let identity = Self { hash: value, rank: 0 };
        let coarse = Timestamp::from_millisecond(stamped.as_millisecond()).unwrap_or(stamped);
        (identity, if identity.stamp_part(coarse, 0, 1) == stamped { coarse } else { stamped })
    }

    /// Extends a hash of the records before this one.
    pub(crate) fn chained(self, digest: u64) -> u64 {
        xxh3_64_with_seed(&self.hash.to_le_bytes(), digest)
    }

    /// Fills the six digits below the millisecond, where the source left them empty, so that Loki does not
    /// take two records for one. Identical rows count upwards, so they cannot meet even by chance.
    pub(crate) fn stamp(self, time: Timestamp) -> Timestamp {
        let rank = u64::from(self.rank);
        let is_coarse = u64::from(time.subsec_nanosecond().unsigned_abs()) % NANOS_PER_MILLI == 0;
        let nanos = if is_coarse {
            let base = self.hash as u64 % NANOS_PER_MILLI;
            (base + rank) % NANOS_PER_MILLI + rank / NANOS_PER_MILLI * NANOS_PER_MILLI
        } else {
            rank
        };
        time.checked_add(jiff::SignedDuration::from_nanos(nanos as i64)).unwrap_or(time)
    }
}

/// A set of halves of identities, which need no more hashing.
pub(crate) type Hashes = HashSet<u64, AsHashed>;
pub(crate) type AsHashed = BuildHasherDefault<AlreadyHashed>;

#[derive(Default)]
pub(crate) struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64(bytes);
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn write_u128(&mut self, hash: u128) {
        self.0 = hash as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamps(rows: &[&str]) -> Vec<Timestamp> {
        let (mut ranks, time) = (Ranks::default(), "2026-07-01T00:00:00.123Z".parse().unwrap());
        let mut stamps: Vec<_> = rows
            .iter()
            .map(|r| Identity::of_content(r.as_bytes(), 0, false).ranked_in(&mut ranks, 0).stamp(time))
            .collect();
        stamps.sort();
        stamps
    }

    #[test]
    fn identical_rows_get_their_own_nanosecond_in_any_order() {
        assert_eq!(stamps(&["a", "b", "a", "a"]), stamps(&["a", "a", "a", "b"]));
        let mut many = stamps(&["a"; 5000]);
        assert!(many.iter().all(|time| time.subsec_millisecond() == 123));
        many.dedup();
        assert_eq!(many.len(), 5000);
    }

    #[test]
    fn a_time_finer_than_a_millisecond_is_kept() {
        let time = "2026-07-01T00:00:00.123456Z".parse().unwrap();
        assert_eq!(Identity::of_content(b"a", 0, false).stamp(time), time);
    }
}
