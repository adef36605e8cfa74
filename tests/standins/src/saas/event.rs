//! An event as a test describes it.

use jiff::Timestamp;

/// One event. Each vendor writes it in its own way, with `probe-<number>-end` in one field that is not the id.
///
/// Each event that is added gets an id of its own. At a vendor with no ids, events of the same number and time are
/// twins, byte for byte.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub(super) number: u64,
    pub(super) time: Timestamp,
    pub(super) visible_from: Option<Timestamp>,
    pub(super) is_failed: bool,
}

impl Event {
    /// An event that shows as soon as it is added.
    ///
    /// If its time is past, it counts as stored then, though never before the last call to the API: no vendor stores
    /// an event behind a cursor that it has given out.
    pub fn new(number: u64, time: Timestamp) -> Self {
        Self { number, time, visible_from: None, is_failed: false }
    }

    /// Makes it late: it is stored, processed or put in a blob only then.
    pub fn visible_from(self, time: Timestamp) -> Self {
        Self { visible_from: Some(time), ..self }
    }

    /// Makes it a failed login or action, if the vendor has such a thing. See [`super::Product::shows_failure`].
    pub fn failed(self) -> Self {
        Self { is_failed: true, ..self }
    }
}
