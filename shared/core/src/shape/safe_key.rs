//! What may be hashed of a record's key, version and position, so that no guess at a hidden value can be tested.

use super::Redacted;
use super::edit::{Veil, pseudonym, salted};
use super::leaves::values;
use crate::decode::json::{Record, text_of};
use crate::model::KEY_SEPARATOR;

/// A version of this length that a server wrote into the record, such as an ETag, is as good as a salt.
const UNGUESSABLE: usize = 32;
const NANOS_PER_MILLI: i128 = 1_000_000;

/// Stands in for a key or a version that gives a hidden value away.
pub(crate) struct SafeKey {
    pub key: String,
    pub version: String,
    /// It no longer tells records apart, so their content and their rank must.
    pub is_lost: bool,
    /// That is so of the key itself, and not only of its version.
    pub is_nameless: bool,
}

/// Where a record stands: its position in the ledger, and its time, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub position: i64,
    pub time: i64,
}

impl Standing {
    fn has_time(self, text: &str) -> bool {
        // Behind a link, a record has the link's position and its own time.
        let in_nanos = |number: i128| [self.position, self.time].map(i128::from).contains(&(number / NANOS_PER_MILLI));
        let is_one = |number: i128| number == self.time.into() || in_nanos(number);
        text.parse().is_ok_and(|number| is_one(number) && !self.has_mark(text))
    }

    /// The ledger files an integer mark by its half.
    fn has_mark(self, text: &str) -> bool {
        self.position != self.time && text.parse::<i128>().is_ok_and(|mark| mark / 2 == self.position.into())
    }
}

impl Redacted {
    /// `None` if the key and the version are safe as they are. `record` is this one, parsed.
    pub(crate) fn safe_key(
        &self,
        record: &Record<'_>,
        (key, version): (&str, &str),
        standing: Standing,
        salt: &str,
    ) -> Option<SafeKey> {
        let thickest = self.hidden.thickest_veil().filter(|veil| *veil != Veil::Unsalted)?;
        let is_public = version.is_empty() || standing.has_time(version);
        let is_salted_by_version = version.len() >= UNGUESSABLE && self.veil_over(version) == Some(Veil::Lossy);
        let mut is_lost = false;
        let mut stand_in = |part: &str| match self.veil_over(part) {
            None | Some(Veil::Unsalted) => part.to_owned(),
            Some(Veil::Lossy) if is_salted_by_version => part.to_owned(),
            // Ranks cannot be counted on from one mark to the next, and the cursor shows the mark anyway.
            Some(Veil::Lossy) if !standing.has_mark(part) => {
                is_lost = true;
                String::new()
            }
            Some(_) => pseudonym(salt, part),
        };
        let safe_key = key.split(KEY_SEPARATOR).map(&mut stand_in).collect::<Vec<_>>().join(KEY_SEPARATOR);
        let is_nameless = key.split(KEY_SEPARATOR).any(|part| self.veil_over(part) == Some(Veil::Lossy));
        let safe_version = if is_public {
            version.to_owned()
        } else if self.hidden.veil_over(&text_of(version)).is_some() || self.shows(version) {
            stand_in(version)
        } else if standing.has_mark(version) {
            if self.hides_mark(standing) { pseudonym(salt, version) } else { version.to_owned() }
        } else {
            // It is nowhere in the record, so it is a hash of the original.
            is_lost |= thickest == Veil::Lossy;
            format!("{:x}", record.fingerprint())
        };
        (safe_key != key || safe_version != version).then_some(SafeKey {
            key: safe_key,
            version: safe_version,
            is_lost,
            is_nameless,
        })
    }

    /// Whether another record, with other values, may have come out the same.
    pub(crate) fn is_lossy(&self) -> bool {
        self.hidden.thickest_veil() == Some(Veil::Lossy)
    }

    /// What may be hashed in place of the record's position.
    pub(crate) fn safe_position(&self, standing: Standing, salt: &str) -> i64 {
        if self.hides_mark(standing) {
            salted(salt, &standing.position.to_be_bytes()) as i64
        } else {
            standing.position
        }
    }

    fn hides_mark(&self, standing: Standing) -> bool {
        self.hidden.guarded().any(|value| standing.has_mark(value))
            && !values(&self.json).any(|value| standing.has_mark(&value))
    }

    /// A short key may be equal to a hidden value by chance, and is then still there. `part` may be JSON text.
    fn veil_over(&self, part: &str) -> Option<Veil> {
        self.hidden.veil_over(&text_of(part)).filter(|_| !self.shows(part))
    }

    pub(crate) fn shows(&self, part: &str) -> bool {
        let part = text_of(part);
        values(&self.json).any(|value| value == part)
    }
}
