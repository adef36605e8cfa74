//! Records that cannot be parsed, or that do not fit their source's time or key.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::skip::BadRecord;
use super::{Facts, Feed, Steps};
use crate::decode::csv::Row;
use crate::decode::json::Record;
use crate::shape::{Identity, Redacted, salted};

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Puts bytes that cannot be parsed in the quarantine, once. Their neighbours are not held up.
    pub fn bad_record(&mut self, bytes: &[u8], place: i64, reason: &str) -> bool {
        let plain = Identity::of_content(bytes, place, false).value();
        let is_new = if self.shape.hides_values() {
            let salted = Identity::of_content(&self.secret_digest(bytes).to_be_bytes(), place, false);
            !self.memory.knows(plain) && self.memory.admit(place, salted.value())
        } else {
            self.memory.admit(place, plain)
        };
        if is_new {
            self.keep(bytes, reason, false);
        }
        is_new
    }

    /// Puts a JSON value in the quarantine, after the source's transforms, with any `text` on the lines below it.
    /// It has no place in the ledger, so the source must see to it that this happens once.
    pub fn set_aside(&mut self, json: &str, text: Option<&str>, reason: &str) {
        let mut body = Cow::Borrowed(text.unwrap_or_default());
        let redacted = self.redact_misfit(json, &mut body);
        if redacted.as_ref().is_some_and(|redacted| redacted.is_dropped) {
            self.change.dropped += 1;
            return;
        }
        let json = redacted.as_ref().map_or(json, |redacted| &redacted.json);
        let kept = if text.is_some() { format!("{json}\n{body}") } else { json.to_owned() };
        self.keep(kept.as_bytes(), reason, redacted.is_some());
    }

    /// What a cursor may hold to know a value that was set aside. `name` is its key, or else its text.
    pub fn digest_of_misfit(&mut self, name: &str, json: &str) -> u64 {
        match self.shape.hides_values().then(|| self.redact_misfit(json, &mut "".into())) {
            Some(None) => self.secret_digest(name.as_bytes()),
            Some(Some(redacted)) if !redacted.shows(name) => match self.shape.salt() {
                Some(salt) => salted(salt, name.as_bytes()),
                None => xxh3_64(redacted.json.as_bytes()),
            },
            _ => xxh3_64(name.as_bytes()),
        }
    }

    /// As [`Steps::bad_record`], after the source's transforms. `bytes` makes what is kept of the JSON that they leave.
    pub fn bad_json(&mut self, json: &str, bytes: impl Fn(&str) -> Vec<u8>, place: i64, reason: &str) -> bool {
        let Some(Redacted { json, is_dropped, former_json, .. }) = self.redact_misfit(json, &mut "".into()) else {
            return self.bad_record(&bytes(json), place, reason);
        };
        let identity = |json: &str| Identity::of_content(&bytes(json), place, false).value();
        let is_known = former_json.is_some_and(|former| self.memory.knows(identity(&former)));
        let is_new = !is_dropped && !is_known && self.memory.admit(place, identity(&json));
        if is_new {
            self.keep(&bytes(&json), reason, true);
        }
        is_new
    }

    /// As [`Steps::record`], for a record whose key others have too. The ledger knows it by its content.
    pub fn record_sharing_key(&mut self, record: &Record<'_>, facts: Facts<'_>, place: i64) -> bool {
        self.record(record, Facts { place, is_known_by_content: true, ..facts })
    }

    /// A hash of bytes that no transform has seen, for a cursor or the ledger. Where they may hold a hidden value,
    /// it takes a secret to test a guess against it.
    fn secret_digest(&self, bytes: &[u8]) -> u64 {
        if self.shape.hides_values() { salted(self.salt(), bytes) } else { xxh3_64(bytes) }
    }

    /// With no secret in the config, unparsed bytes fail the poll, and nothing that is hashed with this is stored.
    fn salt(&self) -> &str {
        let key = || self.run.quarantine.key().map(|key| key.expose());
        self.shape.salt().or_else(key).unwrap_or(self.ledger.generation())
    }

    pub(super) fn shifted_row(&mut self, row: &Row<'_>, place: i64, shift: &str) {
        let cells: Vec<String> = row.cells().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).collect();
        self.bad_record(cells.join(",").as_bytes(), place, &format!("{shift}, so the transforms cannot be applied"));
    }

    /// `None` for JSON that has no fields, and so counts as unparsed.
    fn redact_misfit(&mut self, json: &str, body: &mut Cow<'_, str>) -> Option<Redacted> {
        self.refuses(&Record::parse(json).ok()?, !body.is_empty());
        Some(self.shape.redact(json.to_owned(), None, body))
    }

    fn keep(&mut self, bytes: &[u8], reason: &str, is_redacted: bool) {
        let bytes = self.run.runtime.scrubber.bytes(bytes).into_owned();
        self.bad_records.push(BadRecord { reason: reason.to_owned(), bytes, is_redacted });
    }
}
