//! Searches for bytes in short values, for the parsers. They take eight bytes at a time: values are too short for
//! `memchr` to repay a call.

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// Where the first quote, backslash or control character stands.
#[inline(always)]
pub(crate) fn end_of_plain_text(bytes: &[u8]) -> Option<usize> {
    let (words, tail) = bytes.as_chunks::<8>();
    let in_word = |word: u64| first(equal(word, b'"') | equal(word, b'\\') | below(word, b' '));
    let in_words =
        words.iter().enumerate().find_map(|(index, word)| Some(index * 8 + in_word(u64::from_le_bytes(*word))?));
    in_words.or_else(|| Some(words.len() * 8 + tail.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?))
}

#[inline(always)]
pub(crate) fn first_in_word(wanted: u8, word: [u8; 8]) -> Option<usize> {
    first(equal(u64::from_le_bytes(word), wanted))
}

/// Sets the top bit of the first such byte, and of none before it.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7)
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

#[inline(always)]
fn first(top_bits: u64) -> Option<usize> {
    (top_bits != 0).then(|| top_bits.trailing_zeros() as usize / 8)
}
