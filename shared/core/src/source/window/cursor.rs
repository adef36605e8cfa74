//! Where a feed that reads by windows stands.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::time::TimeExt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[serde(bound(
    serialize = "Resume: Serialize, Notes: Serialize + Default + PartialEq",
    deserialize = "Resume: Deserialize<'de>, Notes: Deserialize<'de> + Default"
))]
pub struct TimeCursor<Resume, Notes> {
    /// Everything below has been read.
    pub(super) last_ts: Timestamp,
    /// The frozen end of a newest-first window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) resume: Option<Resume>,
    #[serde(rename = "sweep_resume", default, skip_serializing_if = "Option::is_none")]
    pub(super) reread_resume: Option<Resume>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) notes: Notes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shipped: Option<Shipped>,
    /// Hashes of the latest rows that went to the quarantine for want of a time, by which the ledger would file them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) set_aside: Vec<u64>,
}

/// Rows at or past the mark that another program delivered before the feed took over. The ledger lacks them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Shipped {
    /// Inclusive. A row that comes back with a later time is another record.
    pub through: Timestamp,
    pub ids: BTreeSet<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<Resume, Notes> TimeCursor<Resume, Notes> {
    pub(super) fn at(last_ts: Timestamp, notes: Notes) -> Self {
        let (until, resume, reread_resume, shipped, set_aside) = Default::default();
        Self { last_ts, until, resume, reread_resume, notes, shipped, set_aside }
    }

    pub(super) fn checked(self) -> Result<Self, String> {
        if self.last_ts < Timestamp::UNIX_EPOCH {
            return Err("`last_ts` is before 1970".to_owned());
        }
        Ok(self)
    }

    /// Takes over what the cursor that this one was set in place of knew to be shipped, for the rereads.
    pub(super) fn inherit_shipped(&mut self, shipped: Option<Shipped>) {
        // From the new mark on, all is to be sent.
        let below = self.last_ts.minus(Duration::from_nanos(1));
        let shipped = shipped.map(|shipped| Shipped { through: shipped.through.min(below), ..shipped });
        self.shipped = self.shipped.take().or(shipped);
    }

    /// A point inside a window means nothing once a person has changed the window.
    pub(super) fn after_edit(self) -> Self {
        Self { until: None, resume: None, reread_resume: None, set_aside: Vec::new(), ..self }
    }
}
