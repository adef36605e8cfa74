//! The settings of a source with a time cursor.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::values::Length;
use crate::model::time::TimeExt;

const HOUR: Duration = Duration::from_hours(1);
const MOST_SWEEPS: usize = 8;
const SHORTEST_LEDGER_LIFE: Duration = Duration::from_hours(14 * 24);

/// The ages at which a window is read again, the youngest first. With none, there is no sweep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sweeps(Vec<Duration>);

impl Sweeps {
    pub(crate) fn ages(&self) -> &[Duration] {
        &self.0
    }

    pub(crate) fn is_off(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn first(&self) -> Duration {
        self.0.first().copied().unwrap_or_default()
    }

    pub(crate) fn last(&self) -> Duration {
        self.0.last().copied().unwrap_or_default()
    }

    /// How long the ledger is kept, so that it outlives the last sweep.
    pub(crate) fn ledger_life(&self) -> Duration {
        self.last().saturating_mul(2).max(SHORTEST_LEDGER_LIFE)
    }
}

impl Default for Sweeps {
    fn default() -> Self {
        Self(vec![HOUR, HOUR * 6, HOUR * 48])
    }
}

impl<'de> Deserialize<'de> for Sweeps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let lengths = Vec::<Length>::deserialize(deserializer)?;
        if lengths.is_empty() {
            return Err(serde::de::Error::custom("this is empty; give it durations, or 0 for no sweep"));
        }
        let mut ages: Vec<_> = lengths.into_iter().map(|length| length.0).filter(|age| !age.is_zero()).collect();
        ages.sort_unstable();
        ages.dedup();
        if ages.len() > MOST_SWEEPS {
            return Err(serde::de::Error::custom(format!(
                "a checkpoint has room for {MOST_SWEEPS} sweeps; name fewer"
            )));
        }
        Ok(Self(ages))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub(super) struct TimingKeys {
    /// Where a feed with no cursor starts. Default 1h.
    lookback: Option<Length>,
    /// How far behind Salesforce's clock a poll stops. Default 5m.
    settle_window: Option<Length>,
    /// How long after its first read a window is read again: one length or a list; 0 is off. Default [1h, 6h, 2d].
    sweep_after: Option<Sweeps>,
}

impl TimingKeys {
    pub(super) const NAMES: [&str; 3] = ["lookback", "settle_window", "sweep_after"];

    pub(super) fn timing(&self) -> Timing {
        Timing::settling(5).with([self.lookback, self.settle_window], &self.sweep_after)
    }
}

/// A source declares it to the engine, and cannot look inside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    pub(super) lookback: Duration,
    pub(crate) settle_window: Duration,
    pub(crate) sweep_after: Sweeps,
}

impl Timing {
    pub(super) fn settling(minutes: u64) -> Self {
        Self { lookback: HOUR, settle_window: Duration::from_mins(minutes), sweep_after: Sweeps::default() }
    }

    /// With whichever of these are set.
    pub(super) fn with(self, [lookback, settle_window]: [Option<Length>; 2], sweep_after: &Option<Sweeps>) -> Self {
        Self {
            lookback: Length::or(lookback, self.lookback),
            settle_window: Length::or(settle_window, self.settle_window),
            sweep_after: sweep_after.clone().unwrap_or(self.sweep_after),
        }
    }

    /// Where a feed starts that first ran at `first_run`.
    pub fn start(&self, first_run: Timestamp) -> Timestamp {
        first_run.minus(self.lookback).max(Timestamp::UNIX_EPOCH)
    }
}
