//! Text with one layer of a URL's or of JSON's escapes undone.

pub(super) struct Unescaped {
    pub text: String,
    /// The end of each escape: here, and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// `None` if there is no escape.
    pub(super) fn of(original: &str) -> Option<Self> {
        let (mut text, mut ends, mut copied) = (String::new(), Vec::new(), 0);
        for at in memchr::memchr2_iter(b'%', b'\\', original.as_bytes()) {
            if at >= copied
                && let Some((character, length)) = escape(&original[at..])
            {
                text.push_str(&original[copied..at]);
                text.push(character);
                copied = at + length;
                ends.push((text.len(), copied));
            }
        }
        (copied > 0).then(|| Self { text: text + &original[copied..], ends })
    }

    pub(super) fn offset_in_original(&self, offset: usize) -> usize {
        let before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= offset)];
        before.last().map_or(offset, |(end, original)| original + (offset - end))
    }
}

/// The character that `text` starts with, and how long its escape is.
fn escape(text: &str) -> Option<(char, usize)> {
    let only = |decoded: &str| decoded.parse::<char>().ok();
    let in_url = |length| only(&percent_encoding::percent_decode_str(text.get(..length)?).decode_utf8().ok()?);
    let in_json = |length| only(&serde_json::from_str::<String>(&format!("\"{}\"", text.get(..length)?)).ok()?);
    match text.starts_with('%') {
        true => [3, 6, 9, 12].into_iter().find_map(|length| Some((in_url(length)?, length))),
        false => [2, 6, 12].into_iter().find_map(|length| Some((in_json(length)?, length))),
    }
}
