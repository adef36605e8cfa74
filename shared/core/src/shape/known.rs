//! The records that a poll knows to be delivered, and the identities that it adds to the ledger.

use std::collections::HashMap;

use crate::model::Hashes;
use crate::storage::ledger::{Recalled, Segment};

/// More than two pages overlap by, at two for each record.
const RECENT: usize = 200_000;

/// The parts of the ledger that are in memory at once.
#[derive(Clone, Copy)]
pub(crate) enum Recall {
    /// The stretch that is being swept.
    Stretch,
    /// Where the source expects repeats.
    Main,
    Extra,
}

#[derive(Default)]
pub(crate) struct Known {
    /// Where identities are being noted.
    pub scope: Option<String>,
    /// Since the last step was sent.
    pub noted: Vec<Segment>,
    /// The position of an identity that was noted, by which a sweep can tell that the ledger is still there.
    pub sample: Option<i64>,
    /// If set, it gets each identity that is admitted, with its position.
    pub admitted: Option<Vec<(i64, u128)>>,
    recalled: [Recalled; 3],
    /// For each key that the ledger has without a content: the record that it is taken to stand for.
    claimed: HashMap<u128, u128>,
    /// This poll's latest identities, in two generations so that they stay few.
    recent: Option<[Hashes; 2]>,
}

impl Known {
    /// Passes a record that this poll has just had.
    pub(crate) fn pass_recent(&mut self) {
        self.recent.get_or_insert_default();
    }

    pub(crate) fn recall(&mut self, part: Recall, recalled: Recalled) {
        self.recalled[part as usize] = recalled;
    }

    pub(crate) fn forget(&mut self) {
        self.recalled = Default::default();
    }

    pub(super) fn has(&self, identity: u128) -> bool {
        self.recalled.iter().any(|recalled| recalled.contains(identity))
    }

    /// Whether the ledger has it, or this poll has just had it.
    pub(super) fn has_met(&self, identity: u128) -> bool {
        self.has(identity) || self.recent.iter().flatten().any(|recent| recent.contains(&(identity as u64)))
    }

    /// Whether the ledger has the record `exact` by its `key` alone. That stands for one record, the first that comes.
    pub(super) fn is_listed_as(&mut self, key: u128, exact: u128) -> bool {
        self.has(key) && !self.has(exact) && *self.claimed.entry(key).or_insert(exact) == exact
    }

    /// Whether the record is new. It is then noted.
    pub(super) fn admit(&mut self, position: i64, identity: u128) -> bool {
        if let Some([latest, before]) = &mut self.recent {
            if latest.len() >= RECENT {
                std::mem::swap(before, latest);
                latest.clear();
            }
            if !latest.insert(identity as u64) || before.contains(&(identity as u64)) {
                return false;
            }
        }
        self.admitted.iter_mut().for_each(|admitted| admitted.push((position, identity)));
        let is_new = !self.has(identity);
        let will_forget = || self.recalled.iter().all(|recalled| recalled.will_soon_forget(identity));
        if let Some(scope) = self.scope.as_ref().filter(|_| is_new || will_forget()) {
            // A record with no time would stretch its segment back to 1970, and every later recall would read that.
            let fits = |segment: &&mut Segment| {
                segment.scope == *scope
                    && segment.entries.first().is_some_and(|first| (first.0 == 0) == (position == 0))
            };
            match self.noted.iter_mut().rfind(fits) {
                Some(segment) => segment.entries.push((position, identity)),
                None => self.noted.push(Segment { scope: scope.clone(), entries: vec![(position, identity)] }),
            }
            self.sample.get_or_insert(position);
        }
        is_new
    }
}
