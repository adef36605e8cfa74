//! Text as editors and spreadsheets save it, and as servers send it.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use http::HeaderMap;

use crate::http::header_text;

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

/// The `charset` that a reply declares.
pub fn charset(headers: &HeaderMap) -> Option<&'static Encoding> {
    let kind = header_text(headers, http::header::CONTENT_TYPE)?.to_ascii_lowercase();
    let label = kind.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="))?;
    Encoding::for_label_no_replacement(label.trim_matches('"').as_bytes())
}

/// The same, unless [`keeping_every_byte`] reads that one. Servers often put Latin-1's name on UTF-8.
pub(crate) fn declared(headers: &HeaderMap) -> Option<&'static Encoding> {
    charset(headers).filter(|it| ![UTF_8, WINDOWS_1252].contains(it))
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

/// A whole reply's body in UTF-8, with no byte order mark, and with no byte replaced by U+FFFD.
pub fn reply_in_utf8(headers: &HeaderMap, body: Bytes) -> Bytes {
    let (encoding, mark) = Encoding::for_bom(&body).unwrap_or((declared(headers).unwrap_or(UTF_8), 0));
    let body = body.slice(mark..);
    match encoding.decode_without_bom_handling_and_without_replacement(&body) {
        Some(Cow::Borrowed(_)) => body.clone(),
        Some(Cow::Owned(text)) => text.into(),
        None => keeping_every_byte(body.to_vec()).into(),
    }
}

/// Takes the place of a reply that may hold records, in an error.
pub const NOT_SHOWN: &str = "a text that is not shown, since it may hold what the transforms hide";

/// A server's own message, less each word that may be a record's Id, address or number.
pub fn without_values(message: &str) -> String {
    let is_between_words = |character: char| character.is_whitespace() || "\"'`,;=()[]{}<>".contains(character);
    let shown = |piece: &str| {
        let word = piece.trim_end_matches(is_between_words);
        let may_be_a_value = word.len() > 4 && word.contains(|it: char| it.is_ascii_digit() || it == '@');
        if may_be_a_value { format!("…{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    message.split_inclusive(is_between_words).map(shown).collect()
}
