//! Settings that mix credentials with ordinary values. There, a reference is the sign of a credential.

use std::ops::Range;

use serde_json::Value;

use crate::model::Secret;
use crate::net::Runtime;

/// A shorter piece of a URL or a body is far more likely an ordinary word.
const SHORTEST_PIECE: usize = 6;

/// Hides what references have put at `places` of `text`, the setting at `path`.
pub(super) fn hide(runtime: &Runtime, path: &[String], text: &str, places: &[Range<usize>]) {
    // A source's keys lie under its name.
    let depth = if path.first().is_some_and(|block| block == "otlp") { 1 } else { 2 };
    let path = Vec::from_iter(path.iter().skip(depth).map(String::as_str));
    let path = if let ["streams", _, own @ ..] = &path[..] { own } else { &path[..] };
    let start = if matches!(path[..], ["url"] | ["oauth2", "token_url"]) { end_of_host(text) } else { 0 };
    for place in places {
        let Some(part) = text.get(place.start.max(start)..place.end) else { continue };
        let (is_a_value, pieces) = match path[..] {
            ["url"] | ["oauth2", "token_url"] | ["path"] => (place.start > start, pieces_of_a_url(part)),
            // It is sent in another spelling.
            ["body"] => (true, serde_json::from_str(part).map(texts_in).unwrap_or_default()),
            ["headers" | "query" | "body", ..] | ["oauth2", "fields", ..] | ["hmac", "headers", ..] => {
                (true, Vec::new())
            }
            _ => return,
        };
        if is_a_value {
            runtime.hide(&Secret::new(part));
        }
        for piece in pieces.into_iter().filter(|piece| piece.len() >= SHORTEST_PIECE) {
            runtime.scrubber.suspect(&Secret::new(piece));
        }
    }
}

fn end_of_host(url: &str) -> usize {
    let host = url.find("://").map_or(0, |scheme| scheme + "://".len());
    url[host..].find(['/', '?']).map_or(url.len(), |length| host + length)
}

/// The path, each parameter, and each parameter's value.
fn pieces_of_a_url(part: &str) -> Vec<String> {
    let values = part.split(['?', '&']).filter_map(|pair| Some(pair.split_once('=')?.1));
    part.split(['?', '&']).chain(values).map(str::to_owned).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_a_whole_body_or_url_are_not_shown_but_stay_in_what_is_set_aside() {
        let runtime = Runtime::system();
        let long_number = "123456789012345678901234";
        for (key, text) in
            [("body", r#"{"type": "logout"}"#), ("url", "https://h/events?k=sesame"), ("body", long_number)]
        {
            let path = ["sources", "s", key].map(str::to_owned);
            hide(&runtime, &path, text, std::slice::from_ref(&(0..text.len())));
        }

        let record = format!("logout /events sesame {long_number}");
        assert_eq!(runtime.presentable(record.as_bytes(), 100), "[secret] [secret] [secret] [secret]");
        assert_eq!(&*runtime.scrubber.bytes(record.as_bytes()), b"logout /events sesame [secret]");
    }
}
