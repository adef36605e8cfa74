//! Text as editors and spreadsheets save it, and a search for short stretches of it.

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

/// Where any of `wanted` first stands. It takes eight bytes at a time: values are too short for `memchr` to repay a call.
#[inline(always)]
pub(crate) fn first_of<const N: usize>(wanted: [u8; N], bytes: &[u8]) -> Option<usize> {
    let (words, tail) = bytes.as_chunks::<8>();
    let in_words = words.iter().enumerate().find_map(|(index, word)| Some(index * 8 + first_in_word(wanted, *word)?));
    in_words.or_else(|| Some(words.len() * 8 + tail.iter().position(|byte| wanted.contains(byte))?))
}

#[inline(always)]
pub(crate) fn first_in_word<const N: usize>(wanted: [u8; N], word: [u8; 8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let matches = wanted.iter().fold(0, |matches, byte| {
        let zero_where_equal = u64::from_le_bytes(word) ^ (ONES * u64::from(*byte));
        matches | zero_where_equal.wrapping_sub(ONES) & !zero_where_equal & (ONES << 7)
    });
    (matches != 0).then(|| matches.trailing_zeros() as usize / 8)
}
