//! Text without the escapes of URLs, JSON and HTML, so that one search finds a secret under any mix of them.

const ENTITIES: [(&str, char); 5] = [("&amp;", '&'), ("&quot;", '"'), ("&apos;", '\''), ("&lt;", '<'), ("&gt;", '>')];

/// It is only for comparing: backslashes are gone, and `+` is a space.
pub(super) struct Unescaped {
    pub text: Vec<u8>,
    /// Places in `text` and in the original, from which the two run side by side.
    anchors: Vec<(usize, usize)>,
}

impl Unescaped {
    pub(super) fn of(original: &[u8]) -> Self {
        let (mut text, mut anchors, mut read) = (Vec::with_capacity(original.len()), Vec::new(), 0);
        while let Some(plain) = memchr::memchr3(b'%', b'\\', b'&', &original[read..]) {
            text.extend_from_slice(&original[read..read + plain]);
            read += plain;
            read += unescape(&original[read..], &mut text);
            anchors.push((text.len(), read));
        }
        text.extend_from_slice(&original[read..]);
        text.iter_mut().filter(|byte| **byte == b'+').for_each(|byte| *byte = b' ');
        Self { text, anchors }
    }

    /// The place in the original of a place in the text. Backslashes belong to what follows them.
    pub(super) fn origin(&self, place: usize) -> usize {
        let before = self.anchors.partition_point(|(at, _)| *at < place);
        let follows_an_escape = self.anchors.get(before).filter(|(at, _)| *at == place);
        let (at, origin) = before.checked_sub(1).map_or((0, 0), |last| self.anchors[last]);
        follows_an_escape.map_or(origin + (place - at), |(_, origin)| *origin)
    }
}

/// Appends what the escape at the start of `rest` stands for, and gives its length.
fn unescape(rest: &[u8], text: &mut Vec<u8>) -> usize {
    let number = |digits: &[u8], radix| {
        digits
            .iter()
            .try_fold(0u32, |sum, digit| sum.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?))
    };
    let hex = |at: usize, length: usize| number(rest.get(at..at + length)?, 16);
    let (character, length) = match rest[0] {
        b'%' => {
            // Each further layer has turned the `%` into `%25`.
            let at = 1 + 2 * rest[1..].chunks(2).take_while(|pair| *pair == b"25").count();
            let (byte, length) = hex(at, 2).map_or((b'%', at), |byte| (byte as u8, at + 2));
            text.extend((byte != b'\\').then_some(byte));
            return length;
        }
        b'\\' => {
            let at = rest.iter().take_while(|byte| **byte == b'\\').count();
            match (rest.get(at), hex(at + 1, 4).and_then(char::from_u32)) {
                (Some(b'u'), Some(character)) => (character, at + 5),
                (Some(b'%' | b'&') | None, _) => return at,
                (Some(byte), _) => {
                    text.push(*byte);
                    return at + 1;
                }
            }
        }
        _ => {
            let named = ENTITIES.iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
            let numbered = || {
                let digits = rest.strip_prefix(b"&#")?;
                let digits = &digits[..digits.iter().take(8).position(|byte| *byte == b';')?];
                let code = digits.strip_prefix(b"x").map_or_else(|| number(digits, 10), |digits| number(digits, 16));
                Some((char::from_u32(code?)?, digits.len() + 3))
            };
            named.map(|(name, character)| (*character, name.len())).or_else(numbered).unwrap_or(('&', 1))
        }
    };
    text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    length
}
