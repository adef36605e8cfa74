//! Stopping inside a page. Records that have no position are noted under the page's name as they come, and the notes
//! are dropped again if the page goes out in one step.

use crate::shape::Known;
use crate::storage::checkpoint::PartlyRead;

/// More are left only by pages that the cursor has moved past in another way.
const MOST_PARTLY_READ: usize = 16;
/// A smaller page goes out whole, with its cursor, until a run has failed.
const WORTH_STOPPING_IN: usize = 512 << 10;

pub(super) struct Pages {
    pub partly_read: PartlyRead,
    /// Handed over since the last cursor.
    pub records: u64,
    /// Whether a step has ended among those.
    pub was_cut: bool,
    /// The page in hand, and whether its notes are kept.
    open: Option<(String, bool)>,
    has_failed_before: bool,
}

impl Pages {
    pub(super) fn new(partly_read: PartlyRead, has_failed_before: bool) -> Self {
        Self { partly_read, records: 0, was_cut: false, open: None, has_failed_before }
    }

    /// True if the ledger may have some of its records.
    pub(super) fn begin(&mut self, name: &str, comes_again: bool, known: &mut Known) -> bool {
        self.end(known);
        let is_kept = comes_again || self.partly_read.pages.iter().any(|other| other == name);
        (self.open, known.scope) = (Some((name.to_owned(), is_kept)), Some(name.to_owned()));
        is_kept
    }

    pub(super) fn end(&mut self, known: &mut Known) {
        let Some((name, is_kept)) = self.open.take() else { return };
        known.noted.retain(|segment| is_kept || segment.scope != name);
        self.partly_read.pages.retain(|other| *other != name);
        known.scope = None;
        known.forget();
    }

    /// How many bytes a step must have of the page in hand to be sent before its end.
    pub(super) fn least_step(&self) -> usize {
        if self.has_failed_before { 0 } else { WORTH_STOPPING_IN }
    }

    /// Before a step is sent that ends inside the page in hand. False unless no run has got as far: one whose records
    /// differ in each reply is never gone on with.
    pub(super) fn stop_inside(&mut self) -> bool {
        self.was_cut = true;
        let PartlyRead { records, pages } = &mut self.partly_read;
        if let Some((name, is_kept)) = &mut self.open {
            *is_kept = true;
            if !pages.contains(name) {
                pages.drain(..pages.len().saturating_sub(MOST_PARTLY_READ - 1));
                pages.push(name.clone());
            }
        }
        std::mem::replace(records, self.records.max(*records)) < self.records
    }
}
