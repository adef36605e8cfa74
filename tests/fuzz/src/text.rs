//! The checks of what reads text, and needs no handler.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::Value;
use tidemark_core::config::Config;
use tidemark_core::decode::json::{Element, Record, split_page};
use tidemark_core::model::time::{WrittenTime, parse_duration, parse_moment, read_time, show_duration};

/// A config is accepted, or refused with its file's name.
pub fn config(input: &[u8]) {
    if let Err(error) = Config::parse("t.yaml", input) {
        assert!(error.to_string().starts_with("t.yaml:"), "{error}");
    }
}

/// The same for the keys of a JSON API: its preset, inputs and streams.
pub fn preset(input: &[u8]) {
    let keys = String::from_iter(String::from_utf8_lossy(input).lines().map(|line| format!("    {line}\n")));
    config(format!("sources:\n  api:\n    type: http\n{keys}").as_bytes());
}

/// The scanner takes for JSON what serde does, and finds the same values in it.
pub fn json(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let read = |text: &str| serde_json::from_str::<Value>(text).ok();
    assert_eq!(Element::parse(&text).is_some(), serde_json::from_str::<IgnoredAny>(&text).is_ok());
    let Some(whole @ Value::Object(_)) = read(&text) else { return };
    assert_eq!(read(&Record::parse(&text).unwrap().to_json()).as_ref(), Some(&whole));
    if let Some((items, surround)) = split_page(text.as_bytes(), "data.items") {
        let items = Value::from_iter(items.iter().map(|item| read(item.text()).unwrap()));
        // A name may come twice, or hold the dot itself.
        let is_there = |it: &Value| it.get("items").is_none_or(|own| *own == items);
        assert!(is_there(&whole["data"]) && read(&surround).is_some());
    }
}

/// A time or a duration is refused, or is written in a form that reads back the same. A first line is a pattern.
pub fn time(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let by_pattern = text.split_once('\n').and_then(|(pattern, text)| WrittenTime::read_as(pattern, text));
    let by_pattern = by_pattern.and_then(|written| written.in_zone(&jiff::tz::TimeZone::UTC));
    let now = Timestamp::constant(1_782_907_200, 0);
    for time in [read_time(&text), parse_moment(&text, now).ok(), by_pattern].into_iter().flatten() {
        assert!(time >= Timestamp::UNIX_EPOCH);
        assert_eq!(read_time(&time.to_string()), Some(time));
    }
    if let Some(length) = parse_duration(&text).ok().filter(|length| length.subsec_nanos() == 0) {
        assert_eq!(parse_duration(&show_duration(length)), Ok(length));
    }
}
