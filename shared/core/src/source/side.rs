//! The checkpoints that a source has beside those of its polls. Their keys start with a word and a `/`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// `backfill/SOURCE/FROM-TO:FEED`
    Backfill,
    /// `audit/SOURCE:FEED`
    Audit,
    /// `repair/SOURCE:FEED`
    Repair,
}

impl Side {
    fn prefix(self) -> &'static str {
        match self {
            Self::Backfill => "backfill/",
            Self::Audit => "audit/",
            Self::Repair => "repair/",
        }
    }

    /// For a source's name, or a feed's key.
    pub(crate) fn name_for(self, live: &str) -> String {
        format!("{}{live}", self.prefix())
    }

    /// `None` for the key of a poll.
    pub(crate) fn of(key: &str) -> Option<Self> {
        [Self::Backfill, Self::Audit, Self::Repair].into_iter().find(|side| key.starts_with(side.prefix()))
    }

    /// The source in the first part of a key, live or not.
    pub(crate) fn source_in(head: &str) -> &str {
        Self::of(head).and_then(|_| head.split('/').nth(1)).unwrap_or(head)
    }
}
