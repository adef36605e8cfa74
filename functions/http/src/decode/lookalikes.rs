//! The items of a long page that may have a twin on it. Counting all of them would take more memory than the page.

use std::collections::HashSet;

use fastbloom::BloomFilter;
use tidemark_core::decode::json::LISTED;
use xxhash_rust::xxh3::xxh3_64;

use super::list::List;
use super::{Item, key_of};

/// With [`HASHES`], this takes about one item in a thousand for a twin that is none. It is then only counted.
const BITS_PER_ITEM: usize = 16;
const HASHES: u32 = 3;

pub(crate) struct Lookalikes(HashSet<u64>);

impl Lookalikes {
    /// `None` for a page that is short enough to count, or in which many items look alike.
    pub(crate) fn in_long(list: &List<'_>, id_field: &[String]) -> Option<Self> {
        if list.count <= LISTED {
            return None;
        }
        let mut met = BloomFilter::with_num_bits(list.count * BITS_PER_ITEM).seed(&0).hashes(HASHES);
        let mut found = HashSet::new();
        for look in list.iter().filter_map(|item| look_of(&item, id_field)).filter(|look| met.insert_hash(*look)) {
            if found.insert(look) && found.len() > list.count / 8 {
                return None;
            }
        }
        Some(Self(found))
    }

    pub(crate) fn have(&self, item: &Item<'_>, id_field: &[String]) -> bool {
        look_of(item, id_field).is_none_or(|look| self.0.contains(&look))
    }
}

/// The same for twins.
fn look_of(item: &Item<'_>, id_field: &[String]) -> Option<u64> {
    let record = item.record.as_ref().ok()?;
    if let Some(key) = key_of(record, id_field) {
        return Some(xxh3_64(key.as_bytes()));
    }
    let mut line = Vec::with_capacity(item.raw.len());
    record.write_without_nulls(&mut line);
    Some(xxh3_64(&line))
}
