//! Counts the identical rows of one file or window, in about eight bytes a row.

use std::collections::HashMap;

use super::Hashes;

/// A shard's latest hashes wait until they are this many, and a 24th of the others.
const LEAST_MERGE: usize = 56;

/// Two rows of a shard that share 56 bits of their hash are taken for twins, which only raises a rank.
#[derive(Default)]
pub(crate) struct Ranks {
    shards: Vec<Shard>,
    repeats: HashMap<u128, u32>,
}

#[derive(Default)]
struct Shard {
    /// A table would take twice the memory.
    sorted: Vec<Short>,
    latest: Hashes,
}

/// The upper bytes of a hash.
#[derive(Clone, Copy, Default)]
struct Short([u8; 7]);

impl Short {
    fn of(hash: u64) -> Self {
        let [_, upper @ ..] = hash.to_le_bytes();
        Self(upper)
    }

    fn value(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.0);
        u64::from_le_bytes(bytes)
    }
}

impl Ranks {
    /// Counts one in, and gives how many came before it. Twins must be given the same `shard`.
    pub(crate) fn next(&mut self, shard: u8, hash: u128) -> u32 {
        if self.shard(shard).insert(hash as u64) {
            return 0;
        }
        let repeats = self.repeats.entry(hash).or_default();
        *repeats = repeats.saturating_add(1);
        *repeats
    }

    /// Undoes the last [`Ranks::next`].
    pub(crate) fn take_back(&mut self, shard: u8, hash: u128) {
        match self.repeats.get_mut(&hash).filter(|repeats| **repeats > 0) {
            Some(repeats) => *repeats -= 1,
            None => _ = self.shard(shard).latest.remove(&(hash as u64)),
        }
    }

    fn shard(&mut self, number: u8) -> &mut Shard {
        self.shards.resize_with(self.shards.len().max(usize::from(number) + 1), Shard::default);
        &mut self.shards[usize::from(number)]
    }
}

impl Shard {
    fn insert(&mut self, hash: u64) -> bool {
        if self.latest.len() >= LEAST_MERGE.max(self.sorted.len() / 24) {
            self.merge();
        }
        self.sorted.binary_search_by_key(&Short::of(hash).value(), |it| it.value()).is_err() && self.latest.insert(hash)
    }

    /// From the top down, so that it needs no second copy.
    fn merge(&mut self) {
        let mut latest = Vec::from_iter(self.latest.drain());
        latest.sort_unstable();
        let mut end = self.sorted.len();
        self.sorted.reserve_exact(latest.len());
        self.sorted.resize(end + latest.len(), Short::default());
        for (below, hash) in latest.into_iter().map(Short::of).enumerate().rev() {
            let place = self.sorted[..end].partition_point(|other| other.value() < hash.value());
            self.sorted.copy_within(place..end, place + below + 1);
            (self.sorted[place + below], end) = (hash, place);
        }
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_128;

    use super::*;

    #[test]
    fn it_counts_as_a_plain_map_does() {
        let (mut ranks, mut counts, mut random) = (Ranks::default(), HashMap::new(), fastrand::Rng::with_seed(1));
        for _ in 0..50_000 {
            let row = random.u32(..20_000);
            let (shard, hash, count) = (row as u8 % 3, xxh3_128(&row.to_le_bytes()), counts.entry(row).or_insert(0));
            assert_eq!(ranks.next(shard, hash), *count);
            if random.u8(..5) == 0 { ranks.take_back(shard, hash) } else { *count += 1 }
        }
    }
}
