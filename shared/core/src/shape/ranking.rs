//! The count of JSON records that are alike, which keeps their entries apart.

use super::{CarriedRanks, Twins};
use crate::storage::ledger::{Recalled, Segment};

/// The ranks that one poll has given out.
#[derive(Default)]
pub struct Ranking {
    pub(super) twins: Twins,
    /// Counts the lines that releases which edited only the named fields made.
    pub(super) former_twins: Twins,
    /// What the ranks in the next cursor rest on.
    pub(crate) logs: Vec<Segment>,
    /// Whether a key has held a hidden value.
    pub(crate) has_hidden_a_key: bool,
    /// The feed reads each record once, in an order of its own, and carries its ranks.
    pub(super) is_one_way: bool,
    /// A buffer.
    pub(super) bare: Vec<u8>,
}

impl Ranking {
    /// Starts a new count of twins. Call it where no record can have a twin before it, even without its key.
    pub fn restart(&mut self) {
        (self.twins, self.former_twins) = Default::default();
    }

    /// Starts a page that may repeat records of the pages before. Records that only redaction makes alike go on
    /// being counted.
    pub fn turn_page(&mut self) {
        self.twins.turn_page();
        self.former_twins.turn_page();
    }

    /// What a later run needs to go on counting at the next page.
    pub fn carried(&mut self) -> CarriedRanks {
        let (carried, log) = self.twins.carried();
        if let Some(mut log) = log {
            match self.logs.last_mut().filter(|last| last.scope == log.scope) {
                Some(last) => last.entries.append(&mut log.entries),
                None => self.logs.push(log),
            }
            // Only the cursor of this page, or of the one before, can still be committed.
            self.logs.drain(..self.logs.len().saturating_sub(2));
        }
        carried
    }

    /// `log` is the one that `carried` names.
    pub(crate) fn resume(&mut self, carried: &CarriedRanks, log: Recalled, is_one_way: bool) {
        self.twins = Twins::resumed(carried, log);
        (self.former_twins, self.is_one_way) = (Twins::resumed(carried, Recalled::default()), is_one_way);
    }
}
