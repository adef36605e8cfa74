//! Whether a JSON record has been delivered before.

use super::records::{Facts, Redaction};
use super::{Feed, Steps};
use crate::json::Record;
use crate::record::{CarriedRanks, Identity, Twins};

/// What became of a record that was handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    New,
    Repeat,
    /// Its key was delivered with another content, and the source has not said what that means. It was left alone.
    Changed,
}

impl Taken {
    pub fn new_if(is_new: bool) -> Self {
        if is_new { Self::New } else { Self::Repeat }
    }
}

/// What it means when a key comes back with another content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    AreRecords,
    /// The source writes a record differently each time, as with a signed URL.
    AreNoise,
}

/// For a key that two records may have.
#[derive(Clone, Copy, Debug)]
pub struct SharedKey<'a> {
    /// A ledger may have the record by its key and this version alone.
    pub listed_version: &'a str,
    pub changes: Option<Changes>,
}

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Whether the ledger, as recalled, has this record.
    pub fn has_delivered(&self, key: &str, version: &str) -> bool {
        self.memory.knows(Identity::of_key(key, version).value())
    }

    /// Whether the key in this field is hidden.
    pub fn hides_key(&self, _field: &str) -> bool {
        false
    }

    /// Goes on counting from [`Steps::carried_ranks`] of an earlier run.
    pub async fn recall_ranks(&mut self, carried: &CarriedRanks) -> Result<(), crate::Fault> {
        self.resume_ranks(carried);
        Ok(())
    }

    /// Starts a new count of twins. Call it where no record without a key can have a twin before it.
    pub fn restart_ranks(&mut self) {
        self.scratch.twins = Twins::default();
    }

    /// Starts a page that may repeat records of the pages before. Records that only redaction makes alike go on
    /// being counted.
    pub fn turn_page(&mut self) {
        self.scratch.twins.turn_page();
    }

    /// What a later run needs to go on counting at the next page.
    pub fn carried_ranks(&self) -> CarriedRanks {
        self.scratch.twins.carried()
    }

    pub fn resume_ranks(&mut self, carried: &CarriedRanks) {
        self.scratch.twins = Twins::resumed(carried);
    }

    /// Notes a record that the ledger lacks, and gives the identity that its entry is stamped and sampled by.
    pub(super) fn identity_if_new(
        &mut self,
        record: &Record<'_>,
        facts: Facts<'_>,
        redaction: Redaction,
    ) -> Result<Identity, Taken> {
        let (bare, twins, memory) = (&mut self.scratch.bare, &mut self.scratch.twins, &mut self.memory);
        let Some((key, version)) = facts.key else {
            // A column that is added later comes as null in the old rows, which are still the same rows.
            bare.clear();
            record.write_without_nulls(bare);
            let content = Identity::of_content(bare, facts.place, redaction.is_dropped);
            let identity = twins.rank_keyless(content, redaction.original, facts.twins_before);
            return memory.admit(facts.place, identity.value()).then_some(identity).ok_or(Taken::Repeat);
        };
        let by_key = Identity::of_key(key, version);
        let Some(SharedKey { listed_version, changes }) = facts.shared else {
            return memory.admit(facts.place, by_key.value()).then_some(by_key).ok_or(Taken::Repeat);
        };

        // The ledger gets two marks: what the record says, and that it was the first, or the nth, with its key.
        let content = by_key.with_content(record.fingerprint(), redaction.is_dropped);
        let rank = twins.rank_keyed(content, redaction.original);
        let (exact, nth) = (content.with_rank(rank).value(), twins.nth_on_page(by_key).value());
        let listed = if listed_version == version { by_key } else { Identity::of_key(key, listed_version) };
        if memory.is_listed_as(listed.value(), exact) {
            return Err(Taken::Repeat);
        }
        let has_changed = memory.has_met(nth) && !memory.has_met(exact);
        if facts.is_only_compared {
            return Err(if has_changed { Taken::Changed } else { Taken::new_if(!memory.has_met(exact)) });
        }
        if has_changed && changes.is_none() {
            return Err(Taken::Changed);
        }
        memory.admit(facts.place, nth);
        let is_noise = has_changed && changes == Some(Changes::AreNoise);
        (!is_noise && memory.admit(facts.place, exact)).then_some(by_key.with_rank(rank)).ok_or(Taken::Repeat)
    }
}
