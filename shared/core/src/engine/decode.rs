//! The one way from stored text to a cursor, and back.

use serde_json::Value;

use super::Feed;
use crate::model::Fault;

/// Takes the full form, or a bare position with or without quotes.
pub(super) fn decode<F: Feed>(feed: &F, stored: &Value) -> Result<F::Cursor, String> {
    let text = shown(stored);
    let text = text.trim();
    let unquoted = match serde_json::from_str::<String>(text) {
        Ok(inside) => inside,
        Err(_) => text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text).to_owned(),
    };
    let cursor = match unquoted.trim() {
        "" | "null" => return Err("it is empty".to_owned()),
        list if list.starts_with('[') => return Err("it is a list, not a position".to_owned()),
        full if full.starts_with('{') => serde_json::from_str(full).map_err(|error| error.to_string())?,
        _ if stored.is_boolean() || text.starts_with('"') && text == unquoted => {
            return Err("it is not a position".to_owned());
        }
        position => feed.cursor_at(position)?,
    };
    feed.check(cursor)
}

pub(super) fn encode(cursor: &impl serde::Serialize) -> Result<String, Fault> {
    serde_json::to_string(cursor).map_err(|error| Fault::Failed(format!("the cursor cannot be stored: {error}")))
}

/// A stored cursor as a person would have typed it.
pub(crate) fn shown(stored: &Value) -> String {
    stored.as_str().map_or_else(|| stored.to_string(), str::to_owned)
}
