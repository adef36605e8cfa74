//! Opaque paging tokens.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::call::{Call, invalid};
use super::log::{Place, Window};
use super::refusal::{Checked, Refusal, require};

/// It holds `+`, `/` and `=`, so a client must encode it.
const PREFIX: &str = "t+/=";

#[derive(Serialize, Deserialize)]
pub(super) struct Cursor<Query> {
    /// The last row given out, or none at the start.
    pub after: Option<Place>,
    /// What the vendor remembers of the first request.
    pub query: Query,
    generation: u64,
    /// Only where tokens age, so that elsewhere the same position gives the same token.
    issued: Option<Timestamp>,
}

impl Call<'_> {
    pub(super) fn cursor(&self, after: Option<Place>, query: impl Serialize) -> String {
        let issued = self.vendor.cursor_lifetime.map(|_| self.now);
        let cursor = Cursor { after, query, generation: self.state.generation, issued };
        format!("{PREFIX}{}", STANDARD.encode(serde_json::to_vec(&cursor).expect("plain data")))
    }

    pub(super) fn is_stale<Query>(&self, cursor: &Cursor<Query>) -> bool {
        let expiry = cursor.issued.zip(self.vendor.cursor_lifetime).map(|(issued, lifetime)| issued + lifetime);
        cursor.generation != self.state.generation || expiry.is_some_and(|expiry| expiry <= self.now)
    }

    /// The token in this parameter, which must be fresh.
    pub(super) fn fresh_cursor<Query: DeserializeOwned>(&self, name: &str) -> Checked<Option<Cursor<Query>>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let cursor = decode(text).ok_or_else(|| invalid(name))?;
        if self.is_stale(&cursor) {
            return Err(Refusal::expected(400, format!("`{name}` is invalid or has expired")));
        }
        Ok(Some(cursor))
    }

    /// A token for the next page of a window of this path.
    pub(super) fn page_token(&self, after: Option<Place>, window: Window) -> String {
        self.cursor(after, (self.path(), window))
    }

    /// Where the [`Self::page_token`] in this parameter left off. The request must repeat the window.
    pub(super) fn resume(&self, name: &str, window: Window) -> Checked<Option<Place>> {
        let Some(cursor) = self.fresh_cursor::<(String, Window)>(name)? else { return Ok(None) };
        require(cursor.query == (self.path().to_owned(), window), &format!("`{name}` belongs to another query"))?;
        Ok(cursor.after)
    }
}

pub(super) fn decode<Query: DeserializeOwned>(text: &str) -> Option<Cursor<Query>> {
    serde_json::from_slice(&STANDARD.decode(text.strip_prefix(PREFIX)?).ok()?).ok()
}
