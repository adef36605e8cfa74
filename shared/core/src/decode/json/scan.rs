//! Finds the members of an object that serde has already validated, which is quicker than asking serde for each.

use std::ops::Range;

use crate::decode::search::first_of;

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
    /// Counting the object itself.
    pub depth: usize,
    /// Whether there is white space between any two tokens.
    pub has_space: bool,
    pub has_escaped_name: bool,
}

/// `None` unless `json` is an object.
pub(super) fn outline(json: &str) -> Option<Outline> {
    u32::try_from(json.len()).ok()?;
    let mut scan = Scan { bytes: json.as_bytes(), at: 0, depth: 1, has_space: false };
    let (mut members, mut has_escaped_name) = (Vec::with_capacity(32.min(json.len() / 8)), false);
    let mut before = scan.token().filter(|first| *first == b'{')?;
    while before != b'}' && scan.token()? == b'"' {
        let start = scan.at;
        has_escaped_name |= scan.pass_string()?;
        let name = [start as u32, scan.at as u32 - 1];
        let (_colon, first) = (scan.token()?, scan.token()?);
        let start = scan.at - 1;
        scan.pass_value(first)?;
        members.push(Member { name, value: [start as u32, scan.at as u32] });
        before = scan.token()?;
    }
    Some(Outline { members, depth: scan.depth, has_space: scan.has_space, has_escaped_name })
}

struct Scan<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
    has_space: bool,
}

impl Scan<'_> {
    /// Takes the next byte that is not white space.
    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        loop {
            let byte = *self.bytes.get(self.at)?;
            self.at += 1;
            if byte > b' ' {
                return Some(byte);
            }
            self.has_space = true;
        }
    }

    /// From inside a string to past its end. Says whether it had an escape.
    #[inline(always)]
    fn pass_string(&mut self) -> Option<bool> {
        let mut has_escape = false;
        loop {
            self.at += first_of([b'"', b'\\'], self.bytes.get(self.at..)?)? + 1;
            if self.bytes[self.at - 1] == b'"' {
                return Some(has_escape);
            }
            (self.at, has_escape) = (self.at + 1, true);
        }
    }

    /// From past a value's `first` byte to past its end.
    #[inline(always)]
    fn pass_value(&mut self, first: u8) -> Option<()> {
        match first {
            b'"' => _ = self.pass_string()?,
            b'{' | b'[' => {
                let mut level = 2;
                while level > 1 {
                    self.depth = self.depth.max(level);
                    match self.token()? {
                        b'"' => _ = self.pass_string()?,
                        b'{' | b'[' => level += 1,
                        b'}' | b']' => level -= 1,
                        _ => {}
                    }
                }
            }
            _ => self.at += self.bytes[self.at..].iter().position(|byte| matches!(byte, 0..=b' ' | b',' | b'}'))?,
        }
        Some(())
    }
}
