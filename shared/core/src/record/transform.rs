//! Redaction, sampling and labels: what the config makes of a record.

use std::borrow::Cow;
use std::fmt::Write;
use std::net::IpAddr;

use regex::Regex;
use serde_json::value::RawValue;
use wildmatch::WildMatch;

use super::KEY_SEPARATOR;
use crate::Secret;
use crate::json::{Record, text_of, write_compact};

/// How one event type's records become entries.
#[derive(Debug, Default)]
pub(crate) struct Shape {
    pub transforms: Vec<Transform>,
    pub metadata_fields: Vec<String>,
    pub labels: Vec<LabelRule>,
    pub sample: Option<f64>,
}

#[derive(Clone, Debug)]
pub(crate) enum Transform {
    Edit(Vec<String>, Edit),
    DropRow(Vec<(String, WildMatch)>),
}

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Hash(Secret),
    Mask,
    Drop,
    Replace(Regex, String),
}

#[derive(Clone, Debug)]
pub(crate) struct LabelRule {
    pub name: String,
    pub field: String,
    pub allowed: Vec<String>,
}

impl LabelRule {
    pub(crate) fn value(&self, found: Option<&str>) -> &str {
        self.allowed.iter().find(|allowed| Some(allowed.as_str()) == found).map_or("other", String::as_str)
    }
}

impl Edit {
    /// `None` removes the value. An empty one stays empty, since it says only that there was none.
    pub(crate) fn apply<'a>(&self, value: Cow<'a, str>) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Drop => return None,
            Self::Hash(_) | Self::Mask if value.is_empty() => value,
            Self::Hash(salt) => pseudonym(salt, &value).into(),
            Self::Mask => masked(&value).into(),
            Self::Replace(pattern, replacement) => match pattern.replace_all(&value, replacement) {
                Cow::Borrowed(_) => value,
                Cow::Owned(replaced) => replaced.into(),
            },
        })
    }

    /// The same for JSON text. An array's elements are edited one by one, and null stays null.
    fn apply_to_json(&self, json: &str) -> Option<String> {
        let each = |value: &str| self.apply_to_json(value);
        match (self, json.as_bytes().first()) {
            (Self::Drop, _) => None,
            (_, Some(b'n')) => Some(json.to_owned()),
            (_, Some(b'[')) => Some(map_elements(json, |_, value| each(value))),
            (Self::Replace(..), Some(b'{')) => Some(map_members(json, |_, value| each(value))),
            _ => {
                let mut compact = Vec::new();
                write_compact(&mut compact, json);
                let compact = String::from_utf8_lossy(&compact);
                let (before, after) = (text_of(&compact), self.apply(text_of(&compact))?);
                Some(if after == before { json.to_owned() } else { serde_json::Value::from(after).to_string() })
            }
        }
    }
}

/// The first 16 hex digits of SHA-256 over the salt and then the value.
fn pseudonym(salt: &Secret, value: &str) -> String {
    let mut hash = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    hash.update(salt.expose().as_bytes());
    hash.update(value.as_bytes());
    hash.finish().as_ref()[..8].iter().fold(String::with_capacity(16), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

fn masked(value: &str) -> String {
    let is_domain =
        |domain: &str| domain.contains('.') && domain.chars().all(|c| c.is_alphanumeric() || ".-".contains(c));
    match (value.parse::<IpAddr>().map(|address| address.to_canonical()), value.split_once('@')) {
        (Ok(IpAddr::V4(address)), _) => {
            format!("{}.{}.{}.x", address.octets()[0], address.octets()[1], address.octets()[2])
        }
        (Ok(IpAddr::V6(address)), _) => {
            format!("{:x}:{:x}:{:x}::x", address.segments()[0], address.segments()[1], address.segments()[2])
        }
        (_, Some((_, domain))) if is_domain(domain) => format!("***@{domain}"),
        _ => "***".to_owned(),
    }
}

/// A JSON record after its transforms.
pub(crate) struct Redacted {
    pub json: String,
    pub is_dropped: bool,
    /// Whether two records with different keys may now have the same line.
    pub has_lost_key: bool,
}

impl Shape {
    /// Whether a transform keeps some value from leaving as it is.
    pub(crate) fn hides_values(&self) -> bool {
        self.transforms.iter().any(|transform| matches!(transform, Transform::Edit(..)))
    }

    /// `body` is a text that goes with the record, and answers to that name.
    pub(crate) fn redact(&self, mut json: String, key: Option<&str>, body: &mut Cow<'_, str>) -> Redacted {
        let (mut is_dropped, mut has_lost_key) = (false, false);
        for transform in &self.transforms {
            match transform {
                Transform::DropRow(conditions) => {
                    is_dropped |= conditions.iter().all(|(path, glob)| {
                        let mut is_met = path.eq_ignore_ascii_case(BODY) && !body.is_empty() && glob.matches(body);
                        visit(&json, path, &mut |value| {
                            is_met |= glob.matches(&text_of(if value == "null" { "" } else { value }));
                            Some(value.to_owned())
                        });
                        is_met
                    });
                }
                Transform::Edit(paths, edit) => {
                    for path in paths {
                        if path.eq_ignore_ascii_case(BODY) && !body.is_empty() {
                            *body = edit.apply(std::mem::take(body)).unwrap_or_default();
                        }
                        json = visit(&json, path, &mut |value| {
                            let edited = edit.apply_to_json(value);
                            let is_lossy = !matches!(edit, Edit::Hash(_)) && edited.as_deref() != Some(value);
                            let holds = |key: &str| {
                                text_of(value) == key || value.starts_with(['{', '[']) && value.contains(key)
                            };
                            has_lost_key |= is_lossy && key.is_some_and(|key| key.split(KEY_SEPARATOR).any(holds));
                            edited
                        });
                    }
                }
            }
        }
        Redacted { json, is_dropped, has_lost_key }
    }
}

const BODY: &str = "body";
/// Takes the place of a value that cannot be taken apart, so that nothing slips past unredacted.
const REMOVED: &str = r#""[removed, since it could not be redacted]""#;

/// Puts `change` to every value at a dotted path, in any case, and through arrays on the way.
fn visit(json: &str, path: &str, change: &mut dyn FnMut(&str) -> Option<String>) -> String {
    let mut step = |name: &str, value: &str| {
        let rest =
            path.split_at_checked(name.len()).filter(|(head, _)| head.eq_ignore_ascii_case(name)).map(|(_, rest)| rest);
        match rest {
            Some("") => Some(change(value)),
            Some(rest) => rest.strip_prefix('.').map(|rest| Some(visit(value, rest, change))),
            None => None,
        }
    };
    match json.as_bytes().first() {
        Some(b'{') => map_members(json, |name, value| step(name, value).unwrap_or_else(|| Some(value.to_owned()))),
        Some(b'[') if path.split('.').next().is_some_and(|first| first.parse::<usize>().is_ok()) => {
            map_elements(json, |index, value| step(&index.to_string(), value).unwrap_or_else(|| Some(value.to_owned())))
        }
        Some(b'[') => map_elements(json, |_, value| Some(visit(value, path, change))),
        _ => json.to_owned(),
    }
}

fn map_members(object: &str, mut change: impl FnMut(&str, &str) -> Option<String>) -> String {
    let Ok(record) = serde_json::from_str::<Record<'_>>(object) else { return REMOVED.to_owned() };
    let members = record
        .members()
        .filter_map(|(name, value)| Some(format!("{}:{}", serde_json::Value::from(name), change(name, value)?)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn map_elements(array: &str, mut change: impl FnMut(usize, &str) -> Option<String>) -> String {
    let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(array) else { return REMOVED.to_owned() };
    let elements = elements.iter().enumerate().filter_map(|(index, value)| change(index, value.get()));
    format!("[{}]", elements.collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(edit: Edit, path: &str, json: &str) -> String {
        let shape = Shape { transforms: vec![Transform::Edit(vec![path.into()], edit)], ..Shape::default() };
        shape.redact(json.into(), None, &mut "".into()).json
    }

    #[test]
    fn a_pseudonym_is_the_start_of_sha256_over_salt_and_value() {
        // The digest of "abc" is a published test vector.
        assert_eq!(pseudonym(&Secret::new("a"), "bc"), "ba7816bf8f01cfea");
    }

    #[test]
    fn a_text_answers_to_body_in_any_case() {
        let shape = Shape { transforms: vec![Transform::Edit(vec!["Body".into()], Edit::Mask)], ..Shape::default() };
        let mut body = "a log".into();
        shape.redact("{}".into(), None, &mut body);
        assert_eq!(body, "***");
    }

    #[test]
    fn a_mask_keeps_only_the_domain_or_the_network() {
        for (value, expected) in [
            ("ann@example.com", "***@example.com"),
            ("203.0.113.7", "203.0.113.x"),
            ("2001:db8:1:2::7", "2001:db8:1::x"),
            ("a@b.com, c@d.com", "***"),
            ("Ann", "***"),
        ] {
            assert_eq!(masked(value), expected);
        }
    }

    #[test]
    fn a_path_reaches_through_objects_and_arrays_and_leaves_the_rest() {
        let json = r#"{"n":1.10,"A":[{"b.c":"x"},{"b":{"c":[7,null]}}],"a":{"b":{"c":""}}}"#;
        let masked = r#"{"n":1.10,"A":[{"b.c":"***"},{"b":{"c":["***",null]}}],"a":{"b":{"c":""}}}"#;
        assert_eq!(edited(Edit::Mask, "a.b.c", json), masked);
        assert_eq!(edited(Edit::Drop, "a.1", r#"{"a":[1,2,3]}"#), r#"{"a":[1,3]}"#);
        assert_eq!(edited(Edit::Drop, "a.2fa", r#"{"a":[{"2fa":1}]}"#), r#"{"a":[{}]}"#);
        let digits = Edit::Replace(Regex::new(r"(\d)\d+").unwrap(), "${1}#".into());
        assert_eq!(edited(digits, "a", r#"{"a":{"b":"x123","c":7}}"#), r#"{"a":{"b":"x1#","c":7}}"#);
    }
}
