//! JSON objects read one level deep, so that values keep their exact text.

use std::borrow::Cow;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::record::write_json_string;

const DEEPEST: usize = 128;

/// One JSON object: its members in order, each value still as text. Numbers keep their digits.
#[derive(Clone, Debug)]
pub struct Record<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Record<'a> {
    /// Fails, with the reason, for anything but an object nested at most 128 deep.
    pub fn parse(object: &'a str) -> Result<Self, String> {
        // Not serde's message, which would quote the value.
        let record: Self = serde_json::from_str(object).map_err(|_| "it is not a JSON object")?;
        record.check_depth().map(|()| record)
    }

    /// For a record that was deserialised as part of a page.
    pub fn check_depth(&self) -> Result<(), String> {
        let is_too_deep =
            self.0.iter().any(|(_, value)| value.len() >= DEEPEST && is_nested(value) && depth(value) >= DEEPEST);
        if is_too_deep { Err(format!("it is nested deeper than the limit of {DEEPEST}")) } else { Ok(()) }
    }

    /// Each name, with its value as JSON text.
    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }

    /// The JSON text at a dotted path. A name that itself holds dots is tried first.
    pub fn raw(&self, path: &str) -> Option<&'a str> {
        self.members().find(|(name, _)| *name == path).map(|(_, value)| value).or_else(|| {
            self.members().find_map(|(name, value)| {
                let rest = path.strip_prefix(name)?.strip_prefix('.')?;
                serde_json::from_str::<Self>(value).ok()?.raw(rest)
            })
        })
    }

    /// A string's content, or another value's JSON text. `None` for null.
    pub fn text(&self, path: &str) -> Option<Cow<'a, str>> {
        self.raw(path).filter(|value| *value != "null").map(text_of)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(member, _)| member != name);
    }

    /// Appends the object on one line, with no space between its tokens.
    pub(crate) fn write(&self, line: &mut Vec<u8>) {
        Self::write_members(self.0.iter(), line);
    }

    pub(crate) fn write_without_nulls(&self, line: &mut Vec<u8>) {
        Self::write_members(self.0.iter().filter(|(_, value)| *value != "null"), line);
    }

    fn write_members<'m>(members: impl Iterator<Item = &'m (Cow<'m, str>, &'m str)>, line: &mut Vec<u8>) {
        line.push(b'{');
        for (index, (name, value)) in members.enumerate() {
            if index > 0 {
                line.push(b',');
            }
            match name {
                // It was borrowed because it needed no unescaping.
                Cow::Borrowed(name) => {
                    line.push(b'"');
                    line.extend_from_slice(name.as_bytes());
                    line.push(b'"');
                }
                Cow::Owned(name) => write_json_string(line, name),
            }
            line.push(b':');
            write_compact(line, value);
        }
        line.push(b'}');
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Record<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Object;
        impl<'de> Visitor<'de> for Object {
            type Value = Record<'de>;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(32);
                while let Some((name, value)) = map.next_entry::<Name<'de>, &'de RawValue>()? {
                    members.push((name.0, value.get()));
                }
                Ok(Record(members))
            }
        }
        deserializer.deserialize_map(Object)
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

fn depth(value: &str) -> usize {
    let levels = with_context(value).filter(|(_, is_outside)| *is_outside).scan(0usize, |level, (byte, _)| {
        *level = (*level + usize::from(matches!(byte, b'{' | b'[')))
            .saturating_sub(usize::from(matches!(byte, b'}' | b']')));
        Some(*level)
    });
    levels.max().unwrap_or(0)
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

    #[test]
    fn nesting_is_limited() {
        let nested = |levels: usize| format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1));
        assert!(Record::parse(&nested(128)).is_ok());
        assert!(Record::parse(&nested(129)).unwrap_err().contains("128"));
        assert!(Record::parse(&nested(100_000)).is_err());
    }
}
