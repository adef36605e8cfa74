//! Where a feed with a timestamp or an integer mark stands.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::model::Mark;
use tidemark_core::shape::CarriedRanks;
use tidemark_core::source::PendingMarks;

use super::scan::Doubt;
use crate::api::Api;
use crate::decode::Habits;
use crate::paging::{Count, Pointer, Seam};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cursor {
    /// Everything below has been read. Of the items at the mark itself, some may have been.
    pub mark: Mark,
    #[serde(default)]
    pub at: At,
    /// Where the feed started or was set. Items below it are not wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<Mark>,
    /// The API leaves out the items at the position that it is asked for, so it is asked for the one before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    /// The most items that one reply has had. A reply with fewer was not full.
    #[serde(default)]
    pub largest_page: u64,
    #[serde(default, skip_serializing_if = "Habits::are_unknown")]
    pub habits: Habits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<Pass>,
    /// How far a run has delivered behind a jump, so that the next need not start at the jump again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond: Option<Mark>,
    #[serde(rename = "sweep_page", default, skip_serializing_if = "Option::is_none")]
    pub reread_page: Option<Pointer>,
    #[serde(rename = "sweep_carried", default, skip_serializing_if = "Carried::is_empty")]
    pub reread_carried: Carried,
    /// When a page was last skipped. A reread of what came before would only meet it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped_at: Option<Timestamp>,
    /// See [`crate::handover::stamp`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Timestamp>,
    /// For an integer mark: when the API's ids last showed no sign of having started again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vouched_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
}

/// What the mark stands at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum At {
    /// The configured start, from which the first step is free.
    Start,
    /// An item, which may have ties that are not yet read.
    Item,
    #[default]
    Position,
}

/// A trip through the API's own pages. The mark moves only at its end, so their order does not matter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pass {
    /// The frozen upper bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    pub next: Option<Pointer>,
    #[serde(rename = "trail")]
    pub pending: PendingMarks,
    /// Whether an item at or below the mark has come.
    pub reached: bool,
    /// Whether new items may have taken places on a numbered page after it was read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_holes: bool,
    /// Those of the pass whose holes this one fills.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<PendingMarks>,
    /// Digests of the numbered pages that are in the quarantine, which a repeat need not skip again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<u64>,
    #[serde(default, skip_serializing_if = "Carried::is_empty")]
    pub carried: Carried,
}

/// What the pages of a pass so far mean for the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Carried {
    #[serde(default, skip_serializing_if = "Count::is_unused")]
    pub count: Count,
    #[serde(default, skip_serializing_if = "CarriedRanks::is_empty")]
    pub ranks: CarriedRanks,
    #[serde(default, skip_serializing_if = "Seam::is_empty")]
    pub seam: Seam,
    /// The API keeps to its bound, so an item whose time lies before the window is wanted too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wants_strays: bool,
}

impl Carried {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Cursor {
    pub(crate) fn new(mark: Mark, at: At) -> Self {
        let (habits, pass, beyond, reread_page, reread_carried, skipped_at, stamp) = Default::default();
        Self {
            mark,
            at,
            floor: Some(mark),
            exclusive: false,
            largest_page: 0,
            habits,
            pass,
            beyond,
            reread_page,
            reread_carried,
            skipped_at,
            stamp,
            vouched_at: None,
            doubt: None,
        }
    }

    /// With no secret in its pointers.
    pub(crate) fn cleaned(mut self, api: &Api) -> Self {
        for pointer in self.pass.iter_mut().map(|pass| &mut pass.next).chain([&mut self.reread_page]) {
            *pointer = pointer.take().map(|pointer| api.cleaned(pointer));
        }
        self
    }

    /// Moves the mark through a stretch that is known to hold no unread item.
    pub(crate) fn pass_to(&mut self, time: Timestamp) {
        if self.mark < Mark::Time(time) {
            (self.mark, self.at) = (Mark::Time(time), if self.at == At::Start { At::Start } else { At::Position });
        }
    }

    pub(crate) fn floor(&self) -> Mark {
        self.floor.map_or(self.mark, |floor| floor.min(self.mark))
    }
}
