//! Settings that mix credentials with ordinary values. There, a reference is the sign of a credential.

use std::ops::Range;

use serde_json::Value;

/// What must be hidden of the setting at `path`, whose `text` came from references at `places`.
pub(super) fn secrets_in(path: &[String], text: &str, places: &[Range<usize>]) -> Vec<String> {
    let from = |start: usize| places.iter().filter_map(move |place| text.get(place.start.max(start)..place.end));
    let in_a_url = |start: usize| {
        let pieces = from(start).flat_map(|part| part.split(['?', '&']).chain([part]));
        pieces.map(str::to_owned).collect()
    };
    match Vec::from_iter(path.iter().skip(2).map(String::as_str))[..] {
        ["url"] | ["oauth2", "token_url"] => in_a_url(end_of_host(text)),
        ["path"] => in_a_url(0),
        // It is sent in another spelling.
        ["body"] => from(0).flat_map(|part| texts_in(serde_json::from_str(part).unwrap_or(part.into()))).collect(),
        ["headers" | "query" | "body", ..] => from(0).map(str::to_owned).collect(),
        _ => Vec::new(),
    }
}

fn end_of_host(url: &str) -> usize {
    let host = url.find("://").map_or(0, |scheme| scheme + "://".len());
    url[host..].find(['/', '?']).map_or(url.len(), |length| host + length)
}

fn texts_in(value: Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.into_iter().flat_map(texts_in).collect(),
        Value::Object(members) => members.into_values().flat_map(texts_in).collect(),
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}
