//! A source of type `apexlog`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{Problem, refuse};
use super::timing::{Sweeps, Timing};
use super::values::Length;

/// Apex debug logs, from the Tooling API.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApexLogConfig {
    /// The entry under `orgs:`. May be left out when there is one.
    pub(super) org: Option<String>,
    /// Only the logs of these usernames or user Ids. Default: everyone's.
    #[serde(default)]
    pub users: Vec<String>,
    /// A longer body is cut here and marked. Default 32 MB, which is more than Salesforce writes.
    max_body_bytes: Option<u32>,
    /// Where a feed with no cursor starts. Default 1h.
    lookback: Option<Length>,
    /// How far behind Salesforce's clock a poll stops. Default 5m.
    settle_window: Option<Length>,
    /// How long after its first read a window is read again: one length or a list; 0 is off. Default [1h, 6h, 2d].
    sweep_after: Option<Sweeps>,
}

const LARGEST_BODY: u32 = 32 << 20;

impl ApexLogConfig {
    pub fn timing(&self) -> Timing {
        Timing::settling(5).with([self.lookback, self.settle_window], &self.sweep_after)
    }

    pub fn max_body_bytes(&self) -> usize {
        self.max_body_bytes.unwrap_or(LARGEST_BODY) as usize
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        let is_outside = self.max_body_bytes.is_some_and(|bytes| !(1..=LARGEST_BODY).contains(&bytes));
        refuse(is_outside, "max_body_bytes", format!("use 1 to {LARGEST_BODY}, or leave it out"))?;
        refuse(self.users.iter().any(|user| user.trim().is_empty()), "users", "an entry is empty; remove it")?;
        refuse(self.users.len() > 100, "users", "a query has room for 100; split them over two sources")
    }
}
