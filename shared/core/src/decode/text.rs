//! Text as editors and spreadsheets save it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// The encoding that the first bytes give away, and the length of its byte order mark.
pub(crate) fn sniff(head: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(head).unwrap_or(match head {
        [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    })
}

/// UTF-8 if it is that, else Windows-1252, which has a character for every byte and so loses none.
pub(crate) fn utf8_or_windows(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed)
}

/// A whole small file.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (encoding, mark) = sniff(bytes);
    let bytes = &bytes[mark..];
    if encoding == UTF_8 { utf8_or_windows(bytes) } else { encoding.decode_without_bom_handling(bytes).0 }
}

/// UTF-8, in which each byte that is not a part of a character is read as Windows-1252.
pub fn keeping_every_byte(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let chunks = error.as_bytes().utf8_chunks();
        chunks
            .flat_map(|chunk| [chunk.valid().into(), WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0])
            .collect()
    })
}
