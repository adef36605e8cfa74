//! Entries and their labels.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Identity, Metadata};

pub(crate) type Labels = BTreeMap<String, String>;

/// An entry as standard output and the quarantine hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub timestamp: Timestamp,
    pub labels: Labels,
    pub metadata: BTreeMap<String, String>,
    pub line: String,
}

impl Entry {
    /// A line about Tidemark itself.
    pub(crate) fn own(
        timestamp: Timestamp,
        (source, event_type): (&str, &str),
        level: crate::model::Level,
        line: &serde_json::Value,
    ) -> Self {
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let labels = [("source", source), ("event_type", event_type)].map(owned).into();
        Self { timestamp, labels, metadata: [owned(("level", level.as_str()))].into(), line: line.to_string() }
    }
}

/// An entry that borrows the buffers that it was written in.
#[derive(Clone, Copy)]
pub(crate) struct Draft<'a> {
    /// See [`Identity::value`]. Only the archive keeps it.
    pub id: u128,
    pub time: Timestamp,
    /// Without those that a destination adds.
    pub labels: &'a Arc<Labels>,
    /// Valid UTF-8.
    pub line: &'a [u8],
    pub metadata: &'a Metadata,
    /// For a line that is free text, and may be sent in parts: the record and its own time, which give theirs.
    pub text_of: Option<(Identity, Timestamp)>,
}

impl Draft<'_> {
    pub(crate) fn to_entry(self, labels: Labels) -> Entry {
        Entry {
            timestamp: self.time,
            labels,
            metadata: self.metadata.pairs().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            line: String::from_utf8_lossy(self.line).into_owned(),
        }
    }
}

/// Labels as a push names its stream: `{a="b", c="d"}`.
pub(crate) fn selector(labels: &Labels) -> String {
    let pairs = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={}", quoted(value))));
    format!("{{{}}}", pairs.join(", "))
}

/// As a string of LogQL.
pub(crate) fn quoted(value: &str) -> String {
    let mut text = String::from('"');
    for character in value.chars() {
        let _ = match character {
            '"' | '\\' => write!(text, "\\{character}"),
            '\n' => write!(text, "\\n"),
            // Loki's parser takes a literal replacement character for broken UTF-8.
            _ if character.is_control() || character == '\u{fffd}' => write!(text, "\\u{:04x}", character as u32),
            _ => write!(text, "{character}"),
        };
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    #[test]
    fn label_values_are_escaped() {
        let labels = [("a".into(), "x\"}\\\n\0é".into()), ("b".into(), "y".into())].into();
        assert_eq!(super::selector(&labels), r#"{a="x\"}\\\n\u0000é", b="y"}"#);
    }
}
