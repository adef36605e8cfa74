//! Dotted paths into JSON text.

use serde_json::value::RawValue;

use crate::decode::json::Record;

/// Takes the place of a value that cannot be taken apart, so that nothing slips past unredacted.
const REMOVED: &str = r#""[removed, since it could not be redacted]""#;

/// Puts `change` to every value at a dotted path, in any case, and through arrays on the way.
pub(super) fn visit(json: &str, path: &str, change: &mut dyn FnMut(&str) -> Option<String>) -> String {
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

pub(super) fn map_members(object: &str, mut change: impl FnMut(&str, &str) -> Option<String>) -> String {
    let Some(record) = Record::at_any_depth(object) else { return REMOVED.to_owned() };
    let members = record
        .members()
        .filter_map(|(name, value)| Some(format!("{}:{}", serde_json::Value::from(name), change(name, value)?)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

pub(super) fn map_elements(array: &str, mut change: impl FnMut(usize, &str) -> Option<String>) -> String {
    let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(array) else { return REMOVED.to_owned() };
    let elements = elements.iter().enumerate().filter_map(|(index, value)| change(index, value.get()));
    format!("[{}]", elements.collect::<Vec<_>>().join(","))
}
