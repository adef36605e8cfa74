//! What can be wrong with a feed. `docs/monitoring.md` says when each is raised.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    NeverRan,
    Stalled,
    Failing,
    Lagging,
    Held,
    PagesSkipped,
    Quarantined,
    CursorReset,
    Gap,
    Paused,
    Orphaned,
    Silent,
    Owed,
    ChainBroken,
    Missing,
}

impl Flag {
    pub const ALL: &[Self] = &[
        Self::NeverRan,
        Self::Stalled,
        Self::Failing,
        Self::Lagging,
        Self::Held,
        Self::PagesSkipped,
        Self::Quarantined,
        Self::CursorReset,
        Self::Gap,
        Self::Paused,
        Self::Orphaned,
        Self::Silent,
        Self::Owed,
        Self::ChainBroken,
        Self::Missing,
    ];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NeverRan => "never_ran",
            Self::Stalled => "stalled",
            Self::Failing => "failing",
            Self::Lagging => "lagging",
            Self::Held => "held",
            Self::PagesSkipped => "pages_skipped",
            Self::Quarantined => "quarantined",
            Self::CursorReset => "cursor_reset",
            Self::Gap => "gap",
            Self::Paused => "paused",
            Self::Orphaned => "orphaned",
            Self::Silent => "silent",
            Self::Owed => "owed",
            Self::ChainBroken => "chain_broken",
            Self::Missing => "missing",
        }
    }
}
