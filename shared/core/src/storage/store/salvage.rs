//! What is left of a checkpoint file that was cut short, or that an editor broke.

use jiff::Timestamp;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::{Value, json};

use super::Item;
use crate::storage::checkpoint::Incident;

/// The attributes before the damage. `gap` is always raised, since what is lost may be a flag.
pub(super) fn item(text: &str, damaged_at: Timestamp) -> Item {
    let mut item = Item::new();
    // It fails where the damage is.
    let _ = serde_json::Deserializer::from_str(text).deserialize_map(Attributes(&mut item));
    let loss = if item.contains_key("cursor") {
        "its cursor was read, but earlier flags and totals may be lost"
    } else {
        item.insert("cursor".to_owned(), json!({"unreadable file": text}));
        "its cursor is lost, so the feed goes on from its bookmark. If it has none, it begins again at its configured \
         start; to read what lies before that, use `tidemark state set`"
    };
    let gap = Incident { at: damaged_at, detail: format!("the checkpoint file was cut short or damaged: {loss}") };
    item.insert("gap".to_owned(), json!(gap));
    item
}

struct Attributes<'a>(&'a mut Item);

impl<'de> Visitor<'de> for Attributes<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a checkpoint")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            self.0.insert(name, value);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_at_any_byte_raises_gap_and_gives_the_whole_cursor_or_none() {
        let text = r#"{"pk": "a", "cursor": "{\"mark\":\"125\"}", "last_good": "124", "quarantined": 3}"#;
        let cursor_end = text.find(r#", "last_good""#).unwrap();
        for length in 0..text.len() {
            let item = item(&text[..length], Timestamp::UNIX_EPOCH);
            assert!(item["gap"]["detail"].is_string(), "{length}");
            assert_eq!(item["cursor"].as_str(), (length >= cursor_end).then_some(r#"{"mark":"125"}"#), "{length}");
        }
    }
}
