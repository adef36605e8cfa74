//! The names and the plain values of JSON text, in one pass however deep they lie.

use std::borrow::Cow;
use std::ops::Range;

use crate::decode::json::text_of;

pub(super) struct Leaf<'a> {
    /// With its quotes.
    pub at: Range<usize>,
    pub text: Cow<'a, str>,
    pub site: Site<'a>,
}

/// Where a text stands in a record.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    /// Under this name, or in an array that is.
    Value(&'a str),
    /// It names a member of the object that starts at this offset.
    Name(usize),
}

pub(super) fn leaves(json: &str) -> impl Iterator<Item = Leaf<'_>> {
    // Each open object or array: its offset, and the latest name.
    let (bytes, mut next, mut open) = (json.as_bytes(), 0, Vec::<(usize, &str)>::new());
    std::iter::from_fn(move || {
        loop {
            let (start, field) = (next, open.last().map_or("", |(_, field)| *field));
            next += 1;
            match *bytes.get(start)? {
                b'{' | b'[' => open.push((start, field)),
                b'}' | b']' => _ = open.pop(),
                0..=b' ' | b',' | b':' => {}
                first => {
                    next = if first == b'"' { end_of_string(bytes, next)? } else { end_of_word(bytes, next) };
                    let is_name = bytes[next..].iter().find(|byte| **byte > b' ') == Some(&b':');
                    let site = match open.last_mut().filter(|_| is_name) {
                        Some((object, field)) => {
                            *field = json[start..next].trim_matches('"');
                            Site::Name(*object)
                        }
                        None => Site::Value(field),
                    };
                    return Some(Leaf { at: start..next, text: text_of(&json[start..next]), site });
                }
            }
        }
    })
}

/// Every value that is neither an object nor an array.
pub(super) fn values(json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    leaves(json).filter(|leaf| matches!(leaf.site, Site::Value(_))).map(|leaf| leaf.text)
}

fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

fn end_of_word(bytes: &[u8], at: usize) -> usize {
    at + bytes[at..].iter().take_while(|byte| !matches!(byte, 0..=b' ' | b',' | b'}' | b']')).count()
}
