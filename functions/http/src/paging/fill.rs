//! Whether a page's size shows that the API had no more to put on it.

use tidemark_core::config::HttpConfig;

use crate::api::plain;

/// A reply that holds a multiple of this is far more often cut than whole.
pub(crate) const USUAL_CAP: u64 = 100;
/// Parameters that ask for a size of page.
const LIMITS: [&str; 12] = [
    "limit",
    "perpage",
    "pagesize",
    "pagelimit",
    "size",
    "count",
    "max",
    "maxresults",
    "maxitems",
    "top",
    "take",
    "rows",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fill {
    Short,
    Unknown,
    /// As many as APIs often stop at, and no page has had more.
    Round,
    /// Exactly as many as were asked for.
    Full,
}

impl Fill {
    /// `largest` is the most items that any earlier page has had.
    pub(crate) fn of(count: u64, largest: u64, config: &HttpConfig) -> Self {
        let asked = || {
            let mut parameters = config.parameters().into_iter();
            parameters.find_map(|(name, value)| value.parse().ok().filter(|_| LIMITS.contains(&&*plain(&name))))
        };
        let is_round = matches!(count, 10 | 20 | 25) || count.is_multiple_of(50);
        match config.paging.page_size.or_else(asked) {
            _ if count == 0 => Self::Short,
            Some(limit) if count == limit => Self::Full,
            _ if is_round && count >= largest => Self::Round,
            // An API may lower its cap, and may keep to one below the limit that it is given.
            _ if is_round => Self::Unknown,
            _ if count < largest => Self::Short,
            Some(limit) if count < limit && !count.is_multiple_of(5) => Self::Short,
            _ => Self::Unknown,
        }
    }

    pub(crate) fn looks_full(self) -> bool {
        matches!(self, Self::Round | Self::Full)
    }
}
