//! Rows that went to the quarantine for want of a time. Each reread meets them again, and must not count them again.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::Fault;
use crate::source::Records;
use crate::storage::ledger::Recalled;

/// The cursor holds this many, so that a feed with few need not read the ledger for them.
const MOST_IN_CURSOR: usize = 100;
/// The ledger's scope for the rest. Each is filed by when it left the cursor, which is after its own time.
const SCOPE: &str = "aside";

/// Those that the cursor has no room for, as one poll knows them.
#[derive(Default)]
pub(super) struct Overflow {
    recalled: Recalled,
    of_this_poll: BTreeSet<u64>,
}

impl Overflow {
    /// Before a window is read `from` this time.
    pub(super) async fn recall(
        &mut self,
        in_cursor: &[u64],
        from: Timestamp,
        reading: &mut Records<'_>,
    ) -> Result<(), Fault> {
        if in_cursor.len() >= MOST_IN_CURSOR {
            self.recalled = reading.repeats().recall(SCOPE, from.as_millisecond()..i64::MAX).await?;
        }
        Ok(())
    }

    pub(super) fn knows(&self, in_cursor: &[u64], hash: u64) -> bool {
        in_cursor.contains(&hash) || self.of_this_poll.contains(&hash) || self.recalled.contains(hash.into())
    }

    pub(super) fn add(&mut self, in_cursor: &mut Vec<u64>, hash: u64, reading: &mut Records<'_>) {
        in_cursor.push(hash);
        for hash in in_cursor.drain(..in_cursor.len().saturating_sub(MOST_IN_CURSOR)) {
            self.of_this_poll.insert(hash);
            let now = reading.now().as_millisecond();
            reading.notes().add(SCOPE, [(now, hash.into())]);
        }
    }
}
