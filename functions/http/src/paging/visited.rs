//! Notices an API that goes round in circles.

use std::collections::HashSet;

use tidemark_core::model::Fault;
use xxhash_rust::xxh3::xxh3_64;

use super::Pointer;

/// In one run. The next goes on from there.
const MOST_EMPTY_PAGES: usize = 1000;
pub(super) const LOOP: &str = "the API's pages go round in a loop; check `paging` and the names of its parameters";

#[derive(Default)]
pub(super) struct Visited {
    pointers: HashSet<u64>,
    pages: HashSet<u64>,
    pub empty_in_a_row: usize,
}

impl Visited {
    /// Call it before following `next`, with the digest of the page if that had items.
    pub(super) fn is_new(&mut self, page: Option<u64>, next: &Pointer) -> bool {
        self.empty_in_a_row = if page.is_some() { 0 } else { self.empty_in_a_row + 1 };
        page.is_none_or(|page| self.pages.insert(page)) && self.pointers.insert(xxh3_64(format!("{next:?}").as_bytes()))
    }

    pub(super) fn check_patience(&self) -> Result<(), Fault> {
        if self.empty_in_a_row < MOST_EMPTY_PAGES {
            return Ok(());
        }
        Err(Fault::Failed(format!(
            "{MOST_EMPTY_PAGES} pages in a row had no items, as in a loop; the next run goes on from there, and if they never end, set `paging.more_field`"
        )))
    }
}
