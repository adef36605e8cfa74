//! Where a feed that reads by windows stands.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Sweep;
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sweep: Option<Sweep>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sweep_resume: Option<Resume>,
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
        let (until, resume, sweep, sweep_resume, shipped, set_aside) = Default::default();
        Self { last_ts, until, resume, sweep, sweep_resume, notes, shipped, set_aside }
    }

    /// Neither a first read nor a sweep will meet a row below this.
    pub(super) fn done_below(&self) -> Timestamp {
        self.sweep.as_ref().map_or(self.last_ts, Sweep::through).min(self.last_ts)
    }

    /// Drops `shipped` once neither a first read nor a sweep can meet its rows.
    pub(super) fn forget_shipped(&mut self) {
        let done = self.done_below();
        self.shipped.take_if(|shipped| shipped.through < done);
    }

    pub(super) fn checked(self) -> Result<Self, String> {
        if self.last_ts < Timestamp::UNIX_EPOCH {
            return Err("`last_ts` is before 1970".to_owned());
        }
        self.sweep.as_ref().map_or(Ok(()), Sweep::check).map(|()| self)
    }

    /// Takes over what the cursor that this one was set in place of knew to be shipped, for the sweeps.
    pub(super) fn inherit_shipped(&mut self, shipped: Option<Shipped>) {
        // From the new mark on, all is to be sent.
        let below = self.last_ts.minus(Duration::from_nanos(1));
        let shipped = shipped.map(|shipped| Shipped { through: shipped.through.min(below), ..shipped });
        self.shipped = self.shipped.take().or(shipped);
    }

    /// A point inside a window means nothing once a person has changed the window.
    pub(super) fn after_edit(mut self) -> Self {
        self.sweep.iter_mut().for_each(|sweep| sweep.after_edit(self.last_ts));
        Self { until: None, resume: None, sweep_resume: None, set_aside: Vec::new(), ..self }
    }
}
