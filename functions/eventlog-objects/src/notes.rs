//! What an object's cursor keeps beside its position.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_salesforce::Slices;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Notes {
    #[serde(flatten)]
    pub slices: Slices,
    /// The position is a CreatedDate. Without this, a store's is an EventDate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_created_date: bool,
    /// A row that was stored before this may have been delivered under its EventDate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_event_date_until: Option<Timestamp>,
    /// The API version that gave the rows their fields, where their content is their identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<u32>,
    /// The version before it, until what that read has had its last reread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Former>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Former {
    pub api_version: u32,
    pub until: Timestamp,
}

impl Notes {
    /// Keeps how the rows below `mark` were read, for their rereads.
    pub(crate) fn inherit(&mut self, replaced: &Self, mark: Timestamp) {
        (self.api_version, self.by_event_date_until) = (replaced.api_version, replaced.by_event_date_until);
        self.former = replaced.former.map(|former| Former { until: former.until.min(mark), ..former });
    }
}

impl AsMut<Slices> for Notes {
    fn as_mut(&mut self) -> &mut Slices {
        &mut self.slices
    }
}
