//! Records that cannot be parsed, or that do not fit their source's time or key.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::{Redacted, Shaper, salted};
use crate::decode::csv::Row;
use crate::decode::json::Record;
use crate::model::{Identity, Taken};

/// One record that cannot become an entry.
pub(crate) struct BadRecord {
    pub reason: String,
    pub bytes: Vec<u8>,
    /// Whether the source's transforms were applied to it.
    pub is_redacted: bool,
}

/// Puts single records in the quarantine. Their neighbours are not held up.
pub struct Misfits<'a>(pub(super) &'a mut Shaper);

impl Misfits<'_> {
    /// Bytes that cannot be parsed, once.
    pub fn bytes(&mut self, bytes: &[u8], position: i64, reason: &str) -> Taken {
        let plain = Identity::of_content(bytes, position, false).value();
        let is_new = if self.0.shape.hides_values() {
            let salted = Identity::of_content(&self.secret_digest(bytes).to_be_bytes(), position, false);
            !self.0.known.has(plain) && self.0.known.admit(position, salted.value())
        } else {
            self.0.known.admit(position, plain)
        };
        if is_new {
            self.keep(bytes.to_vec(), reason, None);
        }
        Taken::new_if(is_new)
    }

    /// A JSON value, once, after the source's transforms. `bytes` makes what is kept of the JSON that they leave.
    pub fn json(&mut self, json: &str, bytes: impl Fn(&str) -> Vec<u8>, position: i64, reason: &str) -> Taken {
        let Some(redacted) = self.redact(json, &mut "".into()) else {
            return self.bytes(&bytes(json), position, reason);
        };
        let identity = |json: &str| Identity::of_content(&bytes(json), position, redacted.is_dropped).value();
        let is_known = redacted.former_json.as_ref().is_some_and(|former| self.0.known.has(identity(former)));
        let is_new = !is_known && self.0.known.admit(position, identity(&redacted.json));
        if is_new {
            self.keep(bytes(&redacted.json), reason, Some(&redacted));
        }
        Taken::new_if(is_new)
    }

    /// The same, with any `text` on the lines below it. It has no position, so the source must see to it that this
    /// happens once.
    pub fn unplaced(&mut self, json: &str, text: Option<&str>, reason: &str) {
        let mut body = Cow::Borrowed(text.unwrap_or_default());
        let redacted = self.redact(json, &mut body);
        let json = redacted.as_ref().map_or(json, |redacted| &redacted.json);
        let kept = if text.is_some() { format!("{json}\n{body}") } else { json.to_owned() };
        self.keep(kept.into_bytes(), reason, redacted.as_ref());
    }

    /// What a cursor may hold to know such a value. `name` is its key, or else its text.
    pub(crate) fn digest(&mut self, name: &str, json: &str) -> u64 {
        match self.0.shape.hides_values().then(|| self.redact(json, &mut "".into())) {
            Some(None) => self.secret_digest(name.as_bytes()),
            Some(Some(redacted)) if !redacted.shows(name) => match self.0.shape.salt() {
                Some(salt) => salted(salt, name.as_bytes()),
                None => xxh3_64(redacted.json.as_bytes()),
            },
            _ => xxh3_64(name.as_bytes()),
        }
    }

    pub(super) fn shifted_row(&mut self, row: &Row<'_>, position: i64, shift: &str) -> Taken {
        let cells: Vec<String> = row.cells().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).collect();
        self.bytes(cells.join(",").as_bytes(), position, &format!("{shift}, so the transforms cannot be applied"))
    }

    /// A hash of bytes that no transform has seen, for a cursor or the ledger. Where they may hold a hidden value,
    /// it takes a secret to test a guess against it.
    fn secret_digest(&self, bytes: &[u8]) -> u64 {
        let Shaper { shape, salts, .. } = &*self.0;
        if shape.hides_values() { salted(shape.salt().unwrap_or(&salts.of_unparsed), bytes) } else { xxh3_64(bytes) }
    }

    /// `None` for JSON that has no fields, and so counts as unparsed.
    fn redact(&mut self, json: &str, body: &mut Cow<'_, str>) -> Option<Redacted> {
        self.0.refuses(&Record::parse(json).ok()?, !body.is_empty());
        Some(self.0.shape.redact(json.to_owned(), None, body))
    }

    fn keep(&mut self, bytes: Vec<u8>, reason: &str, redacted: Option<&Redacted>) {
        let left_out = &mut self.0.left_out;
        if redacted.is_some_and(|redacted| redacted.is_dropped) {
            left_out.dropped += 1;
        } else {
            left_out.bad_records.push(BadRecord { reason: reason.to_owned(), bytes, is_redacted: redacted.is_some() });
        }
    }
}
