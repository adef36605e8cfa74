//! What an API means by a reply, where its status alone does not say.

use std::time::Duration;

use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::decode::json::Record;

/// A longer body is a page of records, which need not be searched.
pub(super) const LONGEST_ERROR: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    Throttled,
    Transient,
    Failed,
    StalePosition,
    NeedsSetup,
    Expired,
}

/// One entry of `errors`. All that it sets must match.
#[derive(Clone, Debug)]
pub struct ErrorRule {
    /// With none, a rule that has no `field` is for every status but a success.
    pub(crate) statuses: Vec<u32>,
    pub(crate) field: Option<String>,
    /// For the field's value, or else for the whole body.
    pub(crate) globs: Vec<WildMatch>,
    pub(crate) meaning: Meaning,
    pub(crate) wait: Option<Duration>,
}

impl ErrorRule {
    pub(super) fn matches(&self, status: StatusCode, body: &str) -> bool {
        let has_the_status = match &self.statuses[..] {
            [] => self.field.is_some() || !status.is_success(),
            statuses => statuses.contains(&status.as_u16().into()),
        };
        let says_so = |text: &str| self.globs.is_empty() || self.globs.iter().any(|glob| glob.matches(text));
        has_the_status
            && match &self.field {
                Some(field) => Record::parse(body).is_ok_and(|body| body.text(field).is_some_and(|it| says_so(&it))),
                None => says_so(body),
            }
    }
}
