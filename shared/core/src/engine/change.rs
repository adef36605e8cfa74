//! What a step changes in the checkpoint, once its entries are accounted for.

use std::time::Duration;

use super::Position;
use crate::storage::checkpoint::{Hold, PartlyRead};
use crate::storage::ledger::Segment;

pub(super) struct Change {
    pub position: Position,
    /// The cursor before that one, which the source has therefore accepted.
    pub accepted: Position,
    pub partly_read: PartlyRead,
    /// Than any run before, which is progress where the cursor cannot move.
    pub is_further_inside_a_page: bool,
    /// Positions whose bytes are in the quarantine.
    pub skipped: Vec<String>,
    /// Feeds with the cursor that each starts from.
    pub discovered: Vec<(String, String)>,
    pub delivered: u64,
    pub dropped: u64,
    pub sampled_out: u64,
    pub flags: Flags,
    /// Only a later sweep is left, and it is on time.
    pub is_up_to_date: bool,
    /// Not yet in the ledger. A record in the ledger is never met again, so its flags must be stored first.
    pub unwritten: Vec<Segment>,
    /// Notes that speak for the earlier steps too, and so join `unwritten` only once this one is delivered.
    pub in_turn: Vec<Segment>,
    /// How many of its steps have left their records in `unwritten`, for the sake of a flag or of the archive.
    pub flagged_steps: u64,
}

/// What the monitor must come to know.
#[derive(Default, PartialEq)]
pub(super) struct Flags {
    pub quarantined: u64,
    /// Why the first of those was.
    pub cause: Option<String>,
    pub late_rows: u64,
    /// The settle window that would have caught every one of those, for a mark that is a time.
    pub settle_window_needed: Option<Duration>,
    pub gap: Option<String>,
    pub hold: Option<Hold>,
}

impl Flags {
    pub(super) fn note_quarantined(&mut self, records: u64, why: &str) {
        self.quarantined += records;
        self.cause.get_or_insert_with(|| why.to_owned());
    }

    pub(super) fn note_late(&mut self, by_at_most: Option<Duration>) {
        self.late_rows += 1;
        self.settle_window_needed = self.settle_window_needed.max(by_at_most);
    }
}

impl Change {
    pub(super) fn none(position: Position, partly_read: PartlyRead) -> Self {
        let (skipped, discovered, flags, is_up_to_date, unwritten, in_turn) = Default::default();
        Self {
            accepted: position.clone(),
            position,
            partly_read,
            is_further_inside_a_page: false,
            skipped,
            discovered,
            delivered: 0,
            dropped: 0,
            sampled_out: 0,
            flags,
            is_up_to_date,
            unwritten,
            in_turn,
            flagged_steps: 0,
        }
    }

    /// Whether a kill before its commit would cost no more than asking the source again.
    pub(super) fn is_only_a_move(&self) -> bool {
        let counts = [self.delivered, self.dropped, self.sampled_out, self.flagged_steps];
        let has_lists = !self.skipped.is_empty() || !self.discovered.is_empty() || !self.unwritten.is_empty();
        counts == [0; 4] && !has_lists && self.flags == Flags::default()
    }

    /// Leaves one segment for each scope, since each takes a write.
    pub(super) fn join_segments(&mut self) {
        for segment in std::mem::take(&mut self.unwritten).into_iter().filter(|it| !it.entries.is_empty()) {
            Segment::add_to(&mut self.unwritten, &segment.scope, segment.entries);
        }
    }

    pub(super) fn after(mut self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        self.delivered += earlier.delivered;
        self.flagged_steps += earlier.flagged_steps;
        self.dropped += earlier.dropped;
        self.sampled_out += earlier.sampled_out;
        self.skipped.extend(earlier.skipped);
        self.discovered.extend(earlier.discovered);
        self.unwritten.extend(earlier.unwritten);
        let (flags, earlier) = (&mut self.flags, earlier.flags);
        flags.quarantined += earlier.quarantined;
        flags.cause = earlier.cause.or(flags.cause.take());
        flags.late_rows += earlier.late_rows;
        flags.settle_window_needed = flags.settle_window_needed.max(earlier.settle_window_needed);
        flags.gap = flags.gap.take().or(earlier.gap);
        flags.hold = flags.hold.take().or(earlier.hold);
        self
    }
}
