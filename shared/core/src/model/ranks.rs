//! Counts the identical rows of one file or window, in about nine bytes a row.

use std::collections::HashMap;

use super::Hashes;

/// A shard's latest hashes wait until they are this many, and an eighth of the others.
const LEAST_MERGE: usize = 56;

/// Two rows of a shard that share 64 bits of their hash are taken for twins, which only raises a rank.
#[derive(Default)]
pub(crate) struct Ranks {
    shards: Vec<Shard>,
    repeats: HashMap<u128, u32>,
}

#[derive(Default)]
struct Shard {
    /// A table would take twice the memory.
    sorted: Vec<u64>,
    latest: Hashes,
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
        if self.latest.len() >= LEAST_MERGE.max(self.sorted.len() / 8) {
            self.merge();
        }
        self.sorted.binary_search(&hash).is_err() && self.latest.insert(hash)
    }

    /// From the top down, so that it needs no second copy.
    fn merge(&mut self) {
        let mut latest = Vec::from_iter(self.latest.drain());
        latest.sort_unstable();
        let mut end = self.sorted.len();
        self.sorted.reserve_exact(latest.len());
        self.sorted.resize(end + latest.len(), 0);
        for (below, hash) in latest.into_iter().enumerate().rev() {
            while end > 0 && self.sorted[end - 1] > hash {
                self.sorted[end + below] = self.sorted[end - 1];
                end -= 1;
            }
            self.sorted[end + below] = hash;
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
