//! A source of type `limits`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::timing::Timing;
use super::types::{Backfilling, FirstRead, IdentityBasis, SharedKeys, SourceSettings};

/// An org's limits, and how much is left of each.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitsConfig {
    /// The entry under `orgs:`. May be left out when there is one.
    org: Option<String>,
}

impl LimitsConfig {
    pub const EVENT_TYPE: &str = "limits";
}

impl SourceSettings for LimitsConfig {
    fn shared_keys() -> SharedKeys {
        SharedKeys::default()
    }

    fn org(&self) -> Option<Option<&str>> {
        Some(self.org.as_deref())
    }

    fn lookback_of(&self, _feed: Option<&str>, _shared: &Timing) -> Option<Duration> {
        None
    }

    fn first_read(&self, _feed: Option<&str>) -> FirstRead {
        FirstRead::Other
    }

    fn backfilling(&self, _feed: Option<&str>) -> Backfilling {
        Backfilling::Impossible("Salesforce keeps no past limits")
    }

    fn event_types(&self, _source: &str) -> Option<Vec<String>> {
        Some(vec![Self::EVENT_TYPE.to_owned()])
    }

    fn identity_basis(&self, _event_type: &str, _has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        IdentityBasis::Line
    }
}
