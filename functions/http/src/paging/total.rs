//! A pass's items, counted against `paging.total_field` and `paging.max_rows`.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tidemark_core::config::HttpConfig;

use crate::api::Api;
use crate::decode::Items;

/// Pages shift by far fewer items.
const MOST_REMEMBERED: usize = 400_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Count {
    /// The first that the API gave. A later one may count what has arrived since, or only what is left.
    total: Option<u64>,
    received: u64,
    /// With any that came twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rows: Option<u64>,
}

impl Count {
    pub(crate) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// `earlier` has the items of this run's pages. One that comes again, as pages shift, must not stand in for another.
    pub(super) fn add(&mut self, page: &Items<'_>, earlier: &mut HashSet<u64>, api: &Api) {
        let config = &api.config;
        self.rows = config.paging.max_rows.map(|_| self.rows.unwrap_or(0) + page.count());
        if config.paging.total_field.is_some() {
            self.total = self.total.or(page.total(config));
            self.received += page.digests(api).filter(|item| !earlier.contains(item)).count() as u64;
            if earlier.len() > MOST_REMEMBERED {
                earlier.clear();
            }
            earlier.extend(page.digests(api).skip((page.count() as usize).saturating_sub(MOST_REMEMBERED)));
        }
    }

    /// After a page was skipped, whose items nobody can count.
    pub(crate) fn give_up(&mut self) {
        self.total = Some(0);
    }

    /// Whether the query has given all that it may. An `offset` counts the rows of skipped pages too.
    pub(super) fn is_at_the_cap(&self, offset: u64, config: &HttpConfig) -> bool {
        config.paging.max_rows.is_some_and(|most| self.rows.unwrap_or(0).max(offset) >= most)
    }

    pub(super) fn is_reached(&self) -> bool {
        self.total.is_some_and(|total| total > 0 && self.received >= total)
    }

    /// Why the list cannot be at its end.
    pub(super) fn shortfall(&self, config: &HttpConfig) -> Option<String> {
        let (field, received) = (config.paging.total_field.as_ref()?, self.received);
        match self.total {
            Some(total) if received < total => Some(format!(
                "the API counts {total} items in `{field}`, but its pages held {received}; check `paging`, and `paging.total_field`"
            )),
            None if received > 0 => Some(format!("no page has a count in `{field}`; check `paging.total_field`")),
            _ => None,
        }
    }
}
