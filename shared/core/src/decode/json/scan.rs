//! Checks JSON and finds an object's members in one pass, where serde would take one for each.
//! It accepts exactly what serde does.

use std::ops::Range;

use serde::de::IgnoredAny;

use crate::decode::search::end_of_plain_text;

/// Counting a record itself.
pub(super) const DEEPEST: usize = 128;

/// Offsets in the object's text. The name is without its quotes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    name: [u32; 2],
    value: [u32; 2],
}

impl Member {
    pub(super) fn name(self) -> Range<usize> {
        self.name[0] as usize..self.name[1] as usize
    }

    pub(super) fn value(self) -> Range<usize> {
        self.value[0] as usize..self.value[1] as usize
    }

    /// From the name's first quote to the end of the value.
    pub(super) fn whole(self) -> Range<usize> {
        self.name().start - 1..self.value().end
    }
}

#[derive(Clone, Debug)]
pub(super) struct Outline {
    pub members: Vec<Member>,
    /// The [`bit_of`] each name, by which most names that it lacks are known without a search.
    pub names: u64,
    pub is_too_deep: bool,
    /// Whether there is white space between any two tokens.
    pub has_space: bool,
    pub has_escaped_name: bool,
}

#[inline(always)]
pub(super) fn bit_of(name: &[u8]) -> u64 {
    1 << ((name.len() * 7 + usize::from(name.last().copied().unwrap_or(0))) % 64)
}

/// Each method takes one piece of JSON, and gives `None` if something else stands there.
pub(super) struct Scan<'a> {
    text: &'a str,
    at: usize,
    has_space: bool,
    is_too_deep: bool,
    /// Those of the last object, since the next is likely to have as many.
    members: usize,
}

impl<'a> Scan<'a> {
    /// `None` unless `read` takes all of `text`.
    pub(super) fn whole<T>(text: &'a str, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut scan = Self::of(text);
        read(&mut scan).filter(|_| scan.rest().is_empty())
    }

    pub(super) fn of(text: &'a str) -> Self {
        Self { text, at: 0, has_space: false, is_too_deep: false, members: 32.min(text.len() / 8) }
    }

    /// From the next token on.
    pub(super) fn rest(&mut self) -> &'a str {
        self.peek();
        self.text.get(self.at..).unwrap_or_default()
    }

    /// What `read` has taken, and what it gives.
    pub(super) fn spanned<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<(&'a str, T)> {
        self.peek()?;
        let (start, found) = (self.at, read(self)?);
        Some((self.text.get(start..self.at)?, found))
    }

    /// Any value, with its outline if it is an object.
    pub(super) fn outlined(&mut self) -> Option<Option<Outline>> {
        if self.peek()? != b'{' {
            return self.value(0).map(|()| None);
        }
        (self.has_space, self.is_too_deep) = (false, false);
        let (origin, mut members, mut has_escaped_name) = (self.at, Vec::with_capacity(self.members), false);
        let mut names = 0;
        self.list(*b"{}", |scan| {
            let (name, has_escape) = scan.name()?;
            names |= bit_of(&scan.text.as_bytes()[name.start + 1..name.end - 1]);
            scan.peek()?;
            let start = scan.at;
            scan.value(1)?;
            let offsets = |start: usize, end: usize| [(start - origin) as u32, (end - origin) as u32];
            members.push(Member { name: offsets(name.start + 1, name.end - 1), value: offsets(start, scan.at) });
            has_escaped_name |= has_escape;
            Some(())
        })?;
        self.members = members.len();
        let outline =
            Outline { members, names, is_too_deep: self.is_too_deep, has_space: self.has_space, has_escaped_name };
        Some(u32::try_from(self.at - origin).is_ok().then_some(outline))
    }

    /// An array or an object, of which `each` takes the elements or the members.
    #[inline(always)]
    pub(super) fn list(&mut self, [open, close]: [u8; 2], mut each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if !self.takes(open) {
            return None;
        }
        if self.takes(close) {
            return Some(());
        }
        loop {
            each(self)?;
            if !self.takes(b',') {
                return self.takes(close).then_some(());
            }
        }
    }

    /// A name and its colon.
    pub(super) fn unescaped_name(&mut self) -> Option<String> {
        serde_json::from_str(&self.text[self.name()?.0]).ok()
    }

    /// A value inside `depth` others.
    #[inline(always)]
    pub(super) fn value(&mut self, depth: usize) -> Option<()> {
        let bytes = self.text.as_bytes();
        self.at = match self.peek()? {
            b'"' => past_string(bytes, self.at)?.0,
            b'{' | b'[' => return self.nested(depth + 1),
            b'n' => past_word(bytes, self.at, b"null")?,
            b't' => past_word(bytes, self.at, b"true")?,
            b'f' => past_word(bytes, self.at, b"false")?,
            _ => past_number(bytes, self.at)?,
        };
        Some(())
    }

    fn nested(&mut self, depth: usize) -> Option<()> {
        if depth > DEEPEST {
            // Serde needs no stack for this.
            let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter::<IgnoredAny>();
            values.next()?.ok()?;
            (self.at, self.is_too_deep, self.has_space) = (self.at + values.byte_offset(), true, true);
            return Some(());
        }
        match self.peek()? {
            b'{' => self.list(*b"{}", |scan| scan.name().and_then(|_| scan.value(depth))),
            _ => self.list(*b"[]", |scan| scan.value(depth)),
        }
    }

    /// A name and its colon. Says where the name is with its quotes, and whether it has an escape.
    #[inline(always)]
    fn name(&mut self) -> Option<(Range<usize>, bool)> {
        self.peek().filter(|first| *first == b'"')?;
        let (start, (end, has_escape)) = (self.at, past_string(self.text.as_bytes(), self.at)?);
        self.at = end;
        self.takes(b':').then_some((start..end, has_escape))
    }

    #[inline(always)]
    fn takes(&mut self, token: u8) -> bool {
        let is_next = self.text.as_bytes().get(self.at) == Some(&token) || self.peek() == Some(token);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// Passes white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return Some(byte);
            }
            (self.at, self.has_space) = (self.at + 1, true);
        }
    }
}

/// From a string's first quote. Also says whether it has an escape.
#[inline(always)]
fn past_string(bytes: &[u8], quote: usize) -> Option<(usize, bool)> {
    let (mut at, mut has_escape) = (quote + 1, false);
    loop {
        at += end_of_plain_text(bytes.get(at..)?)?;
        at += match &bytes[at..] {
            [b'"', ..] => return Some((at + 1, has_escape)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', digits @ ..] if digits.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        has_escape = true;
    }
}

#[inline(always)]
fn past_word<const N: usize>(bytes: &[u8], start: usize, word: &[u8; N]) -> Option<usize> {
    (bytes.get(start..)?.first_chunk() == Some(word)).then_some(start + N)
}

#[inline(always)]
fn past_number(bytes: &[u8], start: usize) -> Option<usize> {
    let past_any = |at: usize, these: &[u8]| at + usize::from(bytes.get(at).is_some_and(|byte| these.contains(byte)));
    let past_digits = |at: usize| {
        Some(at + bytes.get(at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|end| *end > at)
    };
    let first = past_any(start, b"-");
    let mut at = past_digits(first).filter(|end| bytes[first] != b'0' || *end == first + 1)?;
    if bytes.get(at) == Some(&b'.') {
        at = past_digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = past_digits(past_any(at + 1, b"+-"))?;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PIECES: [&str; 36] = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"",
        "\"a\"",
        "\"a\":",
        "\"a long enough é text\"",
        "\\",
        "\\n",
        "\\u",
        "00e9",
        "d800",
        "0",
        "1",
        "-",
        "+",
        ".",
        "e",
        "E",
        "null",
        "true",
        "false",
        "nul",
        " ",
        "\n",
        "\t",
        "\u{c}",
        "\0",
        "\u{1f}",
        "\u{7f}",
        "é",
        "[]",
        "{}",
    ];

    fn agrees_with_serde(text: &str) -> bool {
        Scan::whole(text, Scan::outlined).is_some() == serde_json::from_str::<IgnoredAny>(text).is_ok()
    }

    #[test]
    fn any_three_pieces_are_json_only_if_serde_says_so() {
        for inside in PIECES
            .iter()
            .flat_map(|one| PIECES.iter().flat_map(move |two| PIECES.map(|three| [*one, *two, three].concat())))
        {
            for text in [
                format!("[{inside}]"),
                format!("{{\"a\":{inside}}}"),
                format!("{{{inside}}}"),
                format!("\"{inside}\""),
                inside,
            ] {
                assert!(agrees_with_serde(&text), "{text}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn the_same_holds_at_any_depth(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..3), depth in 120usize..140) {
            let text = ["{\"a\":[".repeat(depth / 2), pieces.concat(), "]}".repeat(depth / 2)].concat();
            prop_assert!(agrees_with_serde(&text), "{text}");
        }
    }
}
