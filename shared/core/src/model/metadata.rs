//! Structured metadata, in one buffer that serves row after row.

use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

/// Protobuf's tags for a pair in an entry of Loki's push, and for its name and its value.
const PAIR: u8 = 3 << 3 | 2;
const NAME: u8 = 1 << 3 | 2;
const VALUE: u8 = 2 << 3 | 2;

#[derive(Clone, Default)]
pub(crate) struct Metadata {
    encoded: Vec<u8>,
    size: usize,
}

impl Metadata {
    pub(crate) fn clear(&mut self) {
        self.encoded.clear();
        self.size = 0;
    }

    /// Loki treats an empty value as none.
    #[inline]
    pub(crate) fn add(&mut self, name: &str, value: &str) {
        if value.is_empty() {
            return;
        }
        let (name, value) = (name.as_bytes(), value.as_bytes());
        self.size += name.len() + value.len();
        // Nearly every pair is so short that each length is one byte.
        if let Ok(whole @ ..0x80) = u8::try_from(name.len() + value.len() + 4) {
            self.encoded.extend_from_slice(&[PAIR, whole, NAME, name.len() as u8]);
            self.encoded.extend_from_slice(name);
            self.encoded.extend_from_slice(&[VALUE, value.len() as u8]);
            self.encoded.extend_from_slice(value);
        } else {
            self.add_long(name, value);
        }
    }

    fn add_long(&mut self, name: &[u8], value: &[u8]) {
        let field_size = |text: &[u8]| 1 + encoded_len_varint(text.len() as u64) + text.len();
        let fields = [
            (PAIR, field_size(name) + field_size(value), &[][..]),
            (NAME, name.len(), name),
            (VALUE, value.len(), value),
        ];
        for (tag, length, text) in fields {
            self.encoded.push(tag);
            encode_varint(length as u64, &mut self.encoded);
            self.encoded.extend_from_slice(text);
        }
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &self.encoded[..];
        std::iter::from_fn(move || Some((next_text(&mut rest)?, next_text(&mut rest)?)))
    }

    /// Names and values together, as Loki counts them.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// As the last fields of an entry in Loki's push, which takes them in one copy.
    pub(crate) fn encoded(&self) -> &[u8] {
        &self.encoded
    }
}

/// The next name or value.
fn next_text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let tag = *rest.split_off_first()?;
    let length = decode_varint(rest).ok()?;
    if tag == PAIR { next_text(rest) } else { str::from_utf8(rest.split_off(..length as usize)?).ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_of_any_length_come_back_in_their_order() {
        let values = [1, 121, 122, 123, 127, 128, 20_000].map(|length| "x".repeat(length));
        let mut metadata = Metadata::default();
        values.iter().for_each(|value| metadata.add("é", value));
        metadata.add("empty", "");

        assert_eq!(Vec::from_iter(metadata.pairs()), Vec::from_iter(values.iter().map(|value| ("é", value.as_str()))));
        assert_eq!(metadata.size(), values.iter().map(|value| 2 + value.len()).sum::<usize>());
    }
}
