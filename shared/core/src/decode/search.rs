//! A search for bytes in short values, for the parsers.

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
