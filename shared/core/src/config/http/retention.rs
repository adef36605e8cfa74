//! How long an API keeps its items, and how far back it may be asked.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fields, HttpConfig};
use crate::config::values::Length;

/// A start that is exactly as old as the limit would pass it on the way.
const TIME_IN_FLIGHT: Duration = Duration::from_mins(5);

/// The `short_lived:` block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ShortLived {
    /// How long those are kept.
    retention: Length,
    /// The parameter that asks for them. Default: they are always asked for.
    param: Option<String>,
    /// Its values that do.
    #[serde(default)]
    values: Fields,
}

impl HttpConfig {
    /// After this long, all items are gone.
    pub fn retention(&self) -> Option<Duration> {
        self.retention.map(|length| length.0)
    }

    /// After this long, some of those that are asked for are gone, or out of reach.
    pub fn shortest_retention(&self) -> Option<Duration> {
        let is_asked_for = |it: &&ShortLived| {
            let asks = |(name, value): &(String, String)| Some(name) == it.param.as_ref() && it.values.contains(value);
            it.param.is_none() || self.parameters().iter().any(asks)
        };
        let short = self.short_lived.iter().filter(is_asked_for).map(|it| it.retention.0);
        short.chain(self.retention()).chain(self.reach()).min()
    }

    /// How far back a window may start, if the API takes an older start badly.
    pub fn reach(&self) -> Option<Duration> {
        let kept = self.retention().filter(|_| self.watermark.within_retention)?;
        Some(kept - (TIME_IN_FLIGHT + self.watermark.widening()).min(kept / 2))
    }
}
