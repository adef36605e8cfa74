//! The rule for when a position that cannot be read has failed for long enough.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Run;
use crate::model::time::TimeExt;
use crate::source::{Blame, Unreadable};
use crate::storage::checkpoint::Strike;

/// With `LONGEST_KEY` that is 70 KB, which fits in DynamoDB's 400 KB beside two copies of the largest cursor.
pub(super) const MOST_POSITIONS: usize = 300;
const LONGEST_KEY: usize = 120;
/// A position that has not failed for this long, or for `stall_after` if that is longer, is no longer being read.
const LEFT_BEHIND_AFTER: Duration = Duration::from_hours(24);

/// One feed's failing positions, during one run.
#[derive(Default)]
pub(super) struct Strikes {
    by_key: BTreeMap<String, Strike>,
    /// A run counts once, however often it meets a position.
    counted: BTreeSet<String>,
    /// The first item of this run that could be neither read nor skipped.
    pub trouble: Option<String>,
}

impl Strikes {
    pub(super) fn load(&mut self, stored: &BTreeMap<String, Strike>) {
        let mut stored: Vec<_> = stored.iter().collect();
        stored.sort_by_key(|(_, strike)| Reverse(strike.failures));
        stored.truncate(MOST_POSITIONS);
        self.by_key = stored.into_iter().map(|(position, strike)| (key_of(position), strike.clone())).collect();
    }

    pub(super) fn to_store(&self) -> BTreeMap<String, Strike> {
        self.by_key.clone()
    }

    pub(super) fn forget(&mut self, position: &str) {
        self.by_key.remove(&key_of(position));
    }

    /// Counts the failure if it is the item's, and says whether the item has now failed for long enough.
    pub(super) fn is_due<C>(&mut self, run: &Run<'_>, item: &Unreadable<'_, C>) -> bool {
        let key = key_of(&item.position);
        let is_known = self.by_key.contains_key(&key);
        let counts = match item.blame {
            Blame::Item => true,
            Blame::Server { neighbours_served } => neighbours_served || is_known,
            Blame::Circumstances => false,
        };
        if !counts || !(is_known || self.make_room(run)) {
            return false;
        }
        let now = run.runtime.now();
        let strike = self.by_key.entry(key.clone()).or_insert(Strike { failures: 0, since: now, last: None });
        if self.counted.insert(key) {
            strike.failures = strike.failures.saturating_add(1);
            strike.last = is_known.then_some(now);
        }
        has_failed_enough(run, strike)
    }

    /// A further position waits its turn. Only one that will never be skipped gives way, so every count that can end does.
    fn make_room(&mut self, run: &Run<'_>) -> bool {
        if self.by_key.len() >= MOST_POSITIONS {
            let (now, counted) = (run.runtime.now(), &self.counted);
            let too_long = LEFT_BEHIND_AFTER.max(run.source.stall_after());
            self.by_key.retain(|key, strike| {
                let has_had_its_chance = counted.contains(key) && has_failed_enough(run, strike);
                !has_had_its_chance && now.elapsed_since(strike.last.unwrap_or(strike.since)) <= too_long
            });
        }
        self.by_key.len() < MOST_POSITIONS
    }
}

fn has_failed_enough(run: &Run<'_>, strike: &Strike) -> bool {
    strike.failures >= run.source.skip_after_failures()
        && run.runtime.now().elapsed_since(strike.since) >= run.source.skip_after()
}

/// A long position is stored as its start and a hash.
fn key_of(position: &str) -> String {
    if position.len() <= LONGEST_KEY {
        return position.to_owned();
    }
    let hash = format!("…{:016x}", xxhash_rust::xxh3::xxh3_64(position.as_bytes()));
    format!("{}{hash}", &position[..position.floor_char_boundary(LONGEST_KEY - hash.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_positions_get_short_keys_that_differ_and_read_back() {
        let [one, other] = ["1", "2"].map(|end| key_of(&("é".repeat(5000) + end)));
        assert!(one.len() <= LONGEST_KEY && one != other);
        assert_eq!(key_of(&one), one);
    }
}
