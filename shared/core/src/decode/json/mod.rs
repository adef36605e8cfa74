//! JSON objects read one level deep, so that values keep their exact text.

mod array;
mod fingerprint;
mod scan;

use std::borrow::Cow;

use serde::de::{Deserialize, Deserializer, Error};
use serde_json::value::RawValue;

pub use self::array::{Elements, LISTED, find_array, next_element, split_page};
use self::scan::{DEEPEST, Member, Outline, Scan, bit_of};

const NO_OBJECT: &str = "it is not a JSON object";

/// Any JSON value, which has been split into its members if it is an object.
#[derive(Clone, Debug)]
pub struct Element<'a> {
    text: &'a str,
    outline: Option<Outline>,
}

impl<'a> Element<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        Scan::whole(text, Self::read)
    }

    fn read(scan: &mut Scan<'a>) -> Option<Self> {
        scan.spanned(Scan::outlined).map(|(text, outline)| Self { text, outline })
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// See [`Record::parse`].
    pub fn into_record(self) -> Result<Record<'a>, String> {
        match self.into_record_of_any_depth().ok_or(NO_OBJECT)? {
            record if record.outline.is_too_deep => Err(format!("it is nested deeper than the limit of {DEEPEST}")),
            record => Ok(record),
        }
    }

    fn into_record_of_any_depth(self) -> Option<Record<'a>> {
        let (text, outline) = (self.text, self.outline?);
        let unescape = |member: &Member| serde_json::from_str(&text[member.whole().start..=member.name().end]).ok();
        let unescaped_names = match outline.has_escaped_name {
            true => outline.members.iter().map(unescape).collect::<Option<_>>()?,
            false => Vec::new(),
        };
        Some(Record { text, outline, unescaped_names })
    }
}

/// One JSON object: its members in order, each value still as text. Numbers keep their digits.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    text: &'a str,
    outline: Outline,
    /// Every name, if any had an escape. Otherwise they are read from the text.
    unescaped_names: Vec<String>,
}

impl<'a> Record<'a> {
    /// Fails, with the reason, for anything but an object nested at most 128 deep.
    pub fn parse(object: &'a str) -> Result<Self, String> {
        Element::parse(object).ok_or(NO_OBJECT)?.into_record()
    }

    /// For an object that is only looked into, such as a page.
    pub fn at_any_depth(object: &'a str) -> Option<Self> {
        Element::parse(object)?.into_record_of_any_depth()
    }

    /// Each name, with its value as JSON text.
    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.outline.members.iter().enumerate().map(|(index, member)| {
            let name = self.unescaped_names.get(index).map_or_else(|| &self.text[member.name()], String::as_str);
            (name, &self.text[member.value()])
        })
    }

    /// The JSON text at a dotted path, in which a number picks from an array. A name that itself holds dots is tried first.
    pub fn raw(&self, path: &str) -> Option<&'a str> {
        if let Some(index) = self.position(path) {
            return Some(&self.text[self.outline.members[index].value()]);
        }
        let is_a_name = |(dot, byte): (usize, u8)| byte == b'.' && self.position(&path[..dot]).is_some();
        if !path.bytes().enumerate().any(is_a_name) {
            return None;
        }
        let mut leading = self.members().filter(|(name, _)| path.as_bytes().get(name.len()) == Some(&b'.'));
        leading.find_map(|(name, value)| Self::raw_inside(value, path.strip_prefix(name)?.get(1..)?))
    }

    fn raw_inside(value: &'a str, path: &str) -> Option<&'a str> {
        if !value.starts_with('[') {
            return Self::at_any_depth(value)?.raw(path);
        }
        let (index, rest) = path.split_once('.').map_or((path, None), |(index, rest)| (index, Some(rest)));
        let index: usize = index.parse().ok()?;
        let element = serde_json::from_str::<Vec<&'a RawValue>>(value).ok()?.get(index)?.get();
        rest.map_or(Some(element), |rest| Self::raw_inside(element, rest))
    }

    /// A string's content, or another value's JSON text. `None` for null.
    pub fn text(&self, path: &str) -> Option<Cow<'a, str>> {
        self.raw(path).filter(|value| *value != "null").map(text_of)
    }

    pub fn remove(&mut self, name: &str) {
        while let Some(index) = self.position(name) {
            self.outline.members.remove(index);
            if self.outline.has_escaped_name {
                self.unescaped_names.remove(index);
            }
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        if self.outline.has_escaped_name {
            return self.unescaped_names.iter().position(|other| other == name);
        }
        let (text, name) = (self.text.as_bytes(), name.as_bytes());
        if self.outline.names & bit_of(name) == 0 {
            return None;
        }
        // The last byte first, which spares most calls to `memcmp`.
        let is_called = |member: &Member| {
            member.name().end == member.name().start + name.len()
                && text[member.name()].last() == name.last()
                && text[member.name()] == *name
        };
        self.outline.members.iter().position(is_called)
    }

    /// The object on one line.
    pub fn to_json(&self) -> String {
        let mut line = Vec::new();
        self.write(&mut line);
        String::from_utf8_lossy(&line).into_owned()
    }

    /// Appends the object on one line, with no space between its tokens.
    pub(crate) fn write(&self, line: &mut Vec<u8>) {
        self.write_where(|_| true, line);
    }

    pub fn write_without_nulls(&self, line: &mut Vec<u8>) {
        self.write_where(|value| value != b"null", line);
    }

    fn write_where(&self, is_kept: impl Fn(&[u8]) -> bool, line: &mut Vec<u8>) {
        line.push(b'{');
        if self.outline.has_space || self.outline.has_escaped_name {
            for (name, value) in self.members().filter(|(_, value)| is_kept(value.as_bytes())) {
                write_json_string(line, name);
                line.push(b':');
                write_compact(line, value);
                line.push(b',');
            }
        } else {
            // Neighbours are copied in one piece.
            let text = self.text.as_bytes();
            let kept = self.outline.members.iter().filter(|member| is_kept(&text[member.value()]));
            let mut pieces = kept.map(|member| member.whole()).peekable();
            while let Some(mut piece) = pieces.next() {
                while let Some(next) = pieces.next_if(|next| next.start == piece.end + 1) {
                    piece.end = next.end;
                }
                line.extend_from_slice(&text[piece]);
                line.push(b',');
            }
        }
        line.pop_if(|last| *last == b',');
        line.push(b'}');
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Element<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(<&RawValue>::deserialize(deserializer)?.get()).ok_or_else(|| D::Error::custom("it is not JSON"))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Record<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Element::deserialize(deserializer)?.into_record_of_any_depth().ok_or_else(|| D::Error::custom(NO_OBJECT))
    }
}

/// A string's content, or any other value's JSON text.
pub fn text_of(value: &str) -> Cow<'_, str> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if !inside.contains('\\') => Cow::Borrowed(inside),
        Some(inside) => serde_json::from_str(value).map_or(Cow::Borrowed(inside), Cow::Owned),
        None => Cow::Borrowed(value),
    }
}

/// Appends `text` as a JSON string.
pub(crate) fn write_json_string(line: &mut Vec<u8>, text: &str) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(line, text);
}

fn is_nested(value: &str) -> bool {
    value.starts_with(['{', '['])
}

/// Each byte of valid JSON, and whether it stands outside every string.
fn with_context(value: &str) -> impl Iterator<Item = (u8, bool)> {
    let (mut in_string, mut escaped) = (false, false);
    value.bytes().map(move |byte| {
        let is_outside = !in_string;
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        (byte, is_outside)
    })
}

pub(crate) fn write_compact(line: &mut Vec<u8>, value: &str) {
    let has_space = || value.bytes().fold(false, |found, byte| found | (byte <= b' '));
    if is_nested(value) && has_space() {
        let kept = with_context(value).filter(|(byte, is_outside)| !(*is_outside && byte.is_ascii_whitespace()));
        line.extend(kept.map(|(byte, _)| byte));
    } else {
        line.extend_from_slice(value.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Map, Value};

    use super::*;

    #[test]
    fn a_record_keeps_its_digits_and_loses_only_spacing() {
        let text =
            "{ \"n\": 1698100138468892700.10,\n \"a\\n\": { \"b.c\": [ 1, \"x \\\" \\\\\" , 2 ] }, \"z\": null }";
        let record = Record::parse(text).unwrap();
        let mut line = Vec::new();
        record.write(&mut line);
        assert_eq!(line, br#"{"n":1698100138468892700.10,"a\n":{"b.c":[1,"x \" \\",2]},"z":null}"#);
        assert!(record.raw("a\n.b.c").unwrap().starts_with("[ 1"));
        assert_eq!((record.text("z"), record.text("n.x")), (None, None));
    }

    fn objects() -> impl Strategy<Value = Map<String, Value>> {
        let text = || prop_oneof!["[a,:{}\\[\\] é]{0,12}", "[a\"\\\\\n]{0,12}"];
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
        let value = leaf.prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
            ]
        });
        prop::collection::vec((text(), value), 0..5).prop_map(Map::from_iter)
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_record_is_what_serde_reads(mut object in objects(), is_pretty: bool, removed in 0usize..8) {
            let text = if is_pretty { serde_json::to_string_pretty(&object) } else { serde_json::to_string(&object) }.unwrap();
            let mut record = Record::parse(&text).unwrap();
            if let Some(name) = object.keys().nth(removed).cloned() {
                object.shift_remove(&name);
                record.remove(&name);
            }
            for (name, value) in &object {
                prop_assert_eq!(&serde_json::from_str::<Value>(record.raw(name).unwrap()).unwrap(), value);
            }
            let (mut line, mut bare) = (Vec::new(), Vec::new());
            record.write(&mut line);
            record.write_without_nulls(&mut bare);
            prop_assert_eq!(line, serde_json::to_vec(&object).unwrap());
            object.retain(|_, value| !value.is_null());
            prop_assert_eq!(bare, serde_json::to_vec(&object).unwrap());
        }
    }

    #[test]
    fn only_an_object_with_names_that_are_text_is_a_record() {
        for text in ["", "1", "[{}]", r#""{}""#, "{", r#"{"a":1}x"#, r#"{"a":}"#, r#"{"\ud800":1}"#] {
            assert_eq!(Record::parse(text).unwrap_err(), NO_OBJECT, "{text}");
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |levels: usize| format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1));
        assert!(Record::parse(&nested(128)).is_ok());
        assert!(Record::parse(&nested(129)).unwrap_err().contains("128"));
        assert!(Record::parse(&nested(100_000)).is_err());
    }
}
