//! A source of type `apexlog`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::{Problem, refuse};
use super::types::{IdentityBasis, LineKind, SourceSettings};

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
}

const LARGEST_BODY: u32 = 32 << 20;

impl ApexLogConfig {
    pub fn max_body_bytes(&self) -> usize {
        self.max_body_bytes.unwrap_or(LARGEST_BODY) as usize
    }
}

impl SourceSettings for ApexLogConfig {
    fn every() -> Duration {
        Duration::from_mins(1)
    }

    fn org(&self) -> Option<Option<&str>> {
        Some(self.org.as_deref())
    }

    fn keys_in_cursor(&self) -> &[&str] {
        &["Id"]
    }

    fn event_types(&self, _source: &str) -> Option<Vec<String>> {
        Some(vec!["apexlog".to_owned()])
    }

    fn line_kind(&self) -> LineKind {
        LineKind::Text
    }

    fn identity_basis(&self, _event_type: &str, _has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        IdentityBasis::key(&["Id"])
    }

    fn validate(&self) -> Result<(), Problem> {
        let is_outside = self.max_body_bytes.is_some_and(|bytes| !(1..=LARGEST_BODY).contains(&bytes));
        refuse(is_outside, "max_body_bytes", format!("use 1 to {LARGEST_BODY}, or leave it out"))?;
        refuse(self.users.iter().any(|user| user.trim().is_empty()), "users", "an entry is empty; remove it")?;
        refuse(self.users.len() > 100, "users", "a query has room for 100; split them over two sources")
    }
}
