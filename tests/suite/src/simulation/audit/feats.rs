//! Counts that show that the audit had something to do.

use std::fmt;

/// What the audit met and did, in one seed or in many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Feats {
    /// Entries that Loki answered for, and did not store.
    pub dropped: u64,
    /// Records that Loki had dropped, and first stored from a repair.
    pub dropped_and_repaired: u64,
    /// Records that surfaced after every sweep, and that Loki first stored from a repair.
    pub overdue_and_repaired: u64,
    /// Records that an operator's `audit --repair` sent.
    pub repaired_by_hand: u64,
    /// Verdicts of `complete` on an hour with records.
    pub complete: u64,
    /// Verdicts on an hour that counted records as missing.
    pub missing: u64,
}

impl Feats {
    /// Each count with its meaning.
    pub fn each(&self) -> [(u64, &'static str); 6] {
        [
            (self.dropped, "entries dropped"),
            (self.dropped_and_repaired, "dropped records repaired"),
            (self.overdue_and_repaired, "overdue records repaired"),
            (self.repaired_by_hand, "repaired by hand"),
            (self.complete, "hours found complete"),
            (self.missing, "hours found lacking"),
        ]
    }

    pub(in crate::simulation) fn add(&mut self, more: Self) {
        self.dropped += more.dropped;
        self.dropped_and_repaired += more.dropped_and_repaired;
        self.overdue_and_repaired += more.overdue_and_repaired;
        self.repaired_by_hand += more.repaired_by_hand;
        self.complete += more.complete;
        self.missing += more.missing;
    }
}

impl fmt::Display for Feats {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.each().map(|(count, what)| format!("{count} {what}")).join(", "))
    }
}
