//! The bridge to the five vendors whose listing is in [`crate::api`].

use jiff::Timestamp;

use super::State;
use super::call::Call;
use super::log::Row;
use super::refusal::{Answer, Refusal};
use super::time::days;
use super::vendors::Vendor;
use crate::api::{BareListing, Item, Settings};

/// Writes a row as the listing will serve it, at the time that it is added.
pub(super) type WriteItem = fn(&Row, &State, Timestamp) -> Item;

pub(super) fn add(vendor: &Vendor, state: &mut State, row: Row, now: Timestamp) {
    let Some(write) = vendor.borrowed else { return };
    if vendor.days_kept.is_none_or(|kept| row.time >= now - days(kept)) {
        let item = write(&row, state, now);
        state.log.borrowed.entry(row.stream).or_default().add(item, row.stored);
    }
}

pub(super) fn item(row: &Row, text: &serde_json::Value) -> Item {
    Item::new(row.id, row.time).text(text.to_string())
}

pub(super) fn list(call: &Call, stream: usize, settings: Settings) -> Answer {
    let settings = Settings { link_origin: Some(call.origin()), ..settings };
    let empty = BareListing::default();
    let listing = call.state.log.borrowed.get(&stream).unwrap_or(&empty);
    // Streams never share a generation, so that each refuses the cursors of the others.
    let list_in = |generation: u64| {
        listing.list(call.request, &settings, generation * call.vendor.streams.len() as u64 + stream as u64, call.now)
    };
    list_in(call.state.generation).map_err(|(status, why)| {
        let was_once_right = (0..call.state.generation).any(|earlier| list_in(earlier).is_ok());
        if was_once_right { Refusal::expected(status, why) } else { Refusal::wrong(status, why) }
    })
}
