//! Records that parse, but do not fit their source's time or key.

use std::borrow::Cow;

use super::{Facts, Feed, Steps};
use crate::json::Record;
use crate::record::{Identity, Redacted};

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Puts a JSON value in the quarantine, after the source's transforms, with any `text` on the lines below it.
    /// It has no place in the ledger, so the source must see to it that this happens once.
    pub fn set_aside(&mut self, json: &str, text: Option<&str>, reason: &str) {
        let mut body = Cow::Borrowed(text.unwrap_or_default());
        let Redacted { json, is_dropped, .. } = self.shape.redact(json.to_owned(), None, &mut body);
        if is_dropped {
            self.change.dropped += 1;
            return;
        }
        let kept = if text.is_some() { format!("{json}\n{body}") } else { json };
        self.without_ledger(|steps| steps.bad_record(kept.as_bytes(), 0, reason));
    }

    /// What a cursor may hold to know a value that was set aside. `name` is its key, or else its text.
    pub fn digest_of_misfit(&mut self, name: &str, _json: &str) -> u64 {
        xxhash_rust::xxh3::xxh3_64(name.as_bytes())
    }

    /// As [`Steps::bad_record`], after the source's transforms. `bytes` makes what is kept of the JSON that they leave.
    pub fn bad_json(&mut self, json: &str, bytes: impl Fn(&str) -> Vec<u8>, place: i64, reason: &str) -> bool {
        let Redacted { json, is_dropped, .. } = self.shape.redact(json.to_owned(), None, &mut Cow::Borrowed(""));
        !is_dropped && self.bad_record(&bytes(&json), place, reason)
    }

    /// As [`Steps::record`], for a record whose key others have too. The ledger knows it by its content.
    pub fn record_sharing_key(&mut self, record: &Record<'_>, facts: Facts<'_>, place: i64) -> bool {
        let mut content = Vec::new();
        record.write_without_nulls(&mut content);
        self.memory.admit(place, Identity::of_content(&content, place, false).value())
            && self.without_ledger(|steps| steps.record(record, facts))
    }

    fn without_ledger<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let memory = std::mem::take(&mut self.memory);
        self.memory.is_sweeping = memory.is_sweeping;
        let result = work(self);
        self.memory = memory;
        result
    }
}
