//! Salesforce's name for a place in a topic.

use std::fmt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};

/// They are 10 bytes in practice.
const LONGEST_ID: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ReplayId(Vec<u8>);

impl ReplayId {
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        (1..=LONGEST_ID).contains(&bytes.len()).then(|| Self(bytes.to_vec()))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Ids are opaque, so this is a reason to read again and never to pass an event.
    pub(crate) fn seems_to_precede(&self, other: &Self) -> bool {
        self.count().zip(other.count()).is_some_and(|(ours, theirs)| ours < theirs)
    }

    /// The number in an id of the usual form.
    fn count(&self) -> Option<u64> {
        let (count, rest) = self.0.split_first_chunk()?;
        Some(u64::from_be_bytes(*count)).filter(|count| rest.len() == 2 && (1..1 << 48).contains(count))
    }
}

impl fmt::Display for ReplayId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl From<ReplayId> for String {
    fn from(id: ReplayId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ReplayId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).unwrap_or_default();
        Self::new(&bytes).ok_or("it is neither a replay id in base64 nor `earliest`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_of_the_usual_form_have_an_order() {
        let id = |count: [u8; 8], rest: &[u8]| ReplayId([&count, rest].concat());
        let (low, high) = (255u64, 256u64);
        assert!(id(low.to_be_bytes(), &[0, 0]).seems_to_precede(&id(high.to_be_bytes(), &[0, 0])));
        assert!(!id(low.to_be_bytes(), &[]).seems_to_precede(&id(high.to_be_bytes(), &[])));
        assert!(!id(high.to_le_bytes(), &[0, 0]).seems_to_precede(&id(low.to_le_bytes(), &[0, 0])));
    }
}
