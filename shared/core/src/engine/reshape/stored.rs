//! A record, put together again from its entries.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use serde_json::value::RawValue;

use crate::decode::json::{Record, text_of};
use crate::model::Entry;
use crate::shape::{COMMON_FIELDS, Layout, USER_ID};

/// The metadata that is no field of the record.
pub(super) const OWN_METADATA: [&str; 5] = ["level", "timestamp_missing", "record_id", "part", "parts"];
pub(super) const OWN_LABELS: [&str; 6] = ["source", "event_type", "org", "sf_org_id", "environment", "slot"];
const BODY: &str = "body";

pub(super) struct Stored {
    /// Its line or, for an Apex log, the fields that its metadata and labels kept.
    pub(super) json: String,
    /// An Apex log's text.
    pub(super) body: Option<String>,
    /// One, or every part of a log.
    pub(super) entries: Vec<Entry>,
    /// With every value as text. Null if the line is no JSON object.
    pub(super) parsed: Value,
}

impl Stored {
    pub(super) fn lines(entries: &[Entry]) -> Vec<Self> {
        let line = |entry: &Entry| {
            let parsed = if Record::parse(&entry.line).is_ok() { with_text_leaves(&entry.line) } else { Value::Null };
            Self { json: entry.line.clone(), body: None, entries: vec![entry.clone()], parsed }
        };
        entries.iter().map(line).collect()
    }

    /// A log's parts are joined if they are all here, since a value may lie across two.
    pub(super) fn logs(entries: &[Entry]) -> Vec<Self> {
        let has_all = |parts: &[Entry]| number(&parts[0], "parts") == parts.len();
        let follows = |a: &Entry, b: &Entry| {
            a.metadata.get("record_id") == b.metadata.get("record_id") && number(a, "part") + 1 == number(b, "part")
        };
        let logs =
            entries.chunk_by(follows).flat_map(|parts| parts.chunks(if has_all(parts) { parts.len() } else { 1 }));
        logs.map(Self::log).collect()
    }

    fn log(parts: &[Entry]) -> Self {
        let Entry { labels, metadata, .. } = &parts[0];
        let labels = labels.iter().filter(|(name, _)| !OWN_LABELS.contains(&name.as_str()));
        let mut fields: BTreeMap<&str, &String> = labels.map(|(name, value)| (name.as_str(), value)).collect();
        fields.extend(metadata.iter().map(|(name, value)| (name.as_str(), value)));
        fields.extend(metadata.get("record_id").map(|id| ("Id", id)));
        if let Some(user) = metadata.get(USER_ID) {
            fields.entry("LogUserId").or_insert(user);
        }
        fields.retain(|name, _| !OWN_METADATA.contains(name) && !COMMON_FIELDS.contains(name));
        let (parsed, body) = (serde_json::json!(fields), parts.iter().map(|part| part.line.as_str()).collect());
        Self { json: parsed.to_string(), body: Some(body), entries: parts.to_vec(), parsed }
    }

    /// What a transform would find at a dotted path, apart from null and empty values.
    pub(super) fn values(&self, path: &str) -> Vec<String> {
        let mut found = Vec::from_iter(self.body.clone().filter(|_| path.eq_ignore_ascii_case(BODY)));
        collect(&self.parsed, path, &mut found);
        found.retain(|value| !value.is_empty());
        found
    }

    /// Its members' names, in order.
    pub(super) fn names(&self) -> Vec<String> {
        let names = |record: Record<'_>| record.members().map(|(name, _)| name.to_owned()).collect();
        Record::parse(&self.json).map(names).unwrap_or_default()
    }

    /// Whether a CSV row had more cells than its header, or fewer than its neighbours, whose names are `headers`.
    /// An empty cell too many was not stored, and shows only in where the time stands.
    pub(super) fn is_ragged(&self, headers: &BTreeSet<Vec<String>>) -> bool {
        let names = self.names();
        let cell = |column: usize| self.parsed.get(names.get(column)?)?.as_str();
        has_spare_cell(&names)
            || Layout::of(&names).has_time_out_of_place(cell)
            || headers.iter().any(|it| it.len() > names.len() && it.starts_with(&names))
    }
}

pub(super) fn has_spare_cell(names: &[String]) -> bool {
    names.last().is_some_and(|name| name.strip_prefix("COLUMN_").is_some_and(|rest| rest.parse::<usize>().is_ok()))
}

/// `part` or `parts`, which a log of one part leaves out.
pub(super) fn number(entry: &Entry, name: &str) -> usize {
    entry.metadata.get(name).and_then(|text| text.parse::<u32>().ok()).map_or(1, |number| number as usize)
}

/// Serde alone would refuse a number such as `1e999`.
fn with_text_leaves(json: &str) -> Value {
    if let Ok(record) = Record::parse(json) {
        return record.members().map(|(name, value)| (name, with_text_leaves(value))).collect();
    }
    match serde_json::from_str::<Vec<&RawValue>>(json) {
        Ok(items) => items.iter().map(|item| with_text_leaves(item.get())).collect(),
        Err(_) if json == "null" => Value::Null,
        Err(_) => text_of(json).into(),
    }
}

fn collect(value: &Value, path: &str, found: &mut Vec<String>) {
    let mut enter = |name: &str, inner: &Value| {
        let rest = path.split_at_checked(name.len()).filter(|(head, _)| head.eq_ignore_ascii_case(name));
        if let Some(rest) = rest.and_then(|(_, rest)| rest.strip_prefix('.').or(rest.is_empty().then_some(""))) {
            collect(inner, rest, found);
        }
    };
    let is_by_number = path.split('.').next().is_some_and(|first| first.parse::<usize>().is_ok());
    match value {
        Value::Array(items) if is_by_number => items.iter().enumerate().for_each(|(n, it)| enter(&n.to_string(), it)),
        Value::Array(items) => items.iter().for_each(|item| collect(item, path, found)),
        Value::Object(members) if !path.is_empty() => members.iter().for_each(|(name, inner)| enter(name, inner)),
        Value::Null => {}
        Value::String(text) if path.is_empty() => found.push(text.clone()),
        other if path.is_empty() => found.push(other.to_string()),
        _ => {}
    }
}
