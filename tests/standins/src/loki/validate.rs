//! The checks that depend on nothing but the push and the time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::Refusal;
use super::labels::{self, Labels};
use super::settings::Settings;
use super::wire::{WireEntry, WireStream};

pub(super) struct Stream {
    pub labels: Labels,
    /// The labels as text: the stream's key, and its name in errors.
    pub name: String,
    pub entries: Vec<WireEntry>,
}

/// What passed, and the 400 for what did not.
pub(super) struct Validated {
    pub streams: Vec<Stream>,
    pub refusal: Option<Refusal>,
}

/// An error means that nothing of the push is stored.
pub(super) fn validate(pushed: Vec<WireStream>, settings: &Settings, now: Timestamp) -> Result<Validated, Refusal> {
    if pushed.is_empty() {
        return Err(Refusal::new(422, "error at least one valid stream is required for ingestion"));
    }
    let mut streams = Vec::new();
    let mut errors = Vec::new();
    for WireStream { labels, mut entries } in pushed {
        let labels = labels::parse(&labels)
            .map_err(|error| Refusal::new(400, format!("couldn't parse labels: parse error: {error}")))?;
        if entries.is_empty() {
            continue;
        }
        let name = labels::format(&labels);
        if let Some(error) = label_error(&labels, &name, settings) {
            errors.push(error);
            continue;
        }
        entries.retain(|entry| entry_error(entry, &name, settings, now).map(|error| errors.push(error)).is_none());
        for pair in entries.iter_mut().flat_map(|entry| &mut entry.metadata).filter(|_| settings.normalises_metadata) {
            pair.name = normalise(&pair.name)?;
        }
        if !entries.is_empty() {
            streams.push(Stream { labels, name, entries });
        }
    }
    Ok(Validated { streams, refusal: (!errors.is_empty()).then(|| Refusal::new(400, grouped(&errors))) })
}

/// RFC 3339 cut to the second, which is all that errors reveal.
pub(super) fn in_seconds(at: Timestamp) -> String {
    at.strftime("%FT%TZ").to_string()
}

fn label_error(labels: &Labels, stream: &str, settings: &Settings) -> Option<String> {
    let count = labels.keys().filter(|name| *name != labels::SERVICE_NAME).count();
    if count > settings.max_labels {
        return Some(format!("entry for stream '{stream}' has {count} label names; limit {}", settings.max_labels));
    }
    labels.iter().find_map(|(name, value)| {
        if name.len() > settings.max_label_name_bytes {
            Some(format!("stream '{stream}' has label name too long: '{name}'"))
        } else if value.len() > settings.max_label_value_bytes {
            Some(format!("stream '{stream}' has label value too long: '{value}'"))
        } else {
            None
        }
    })
}

fn entry_error(entry: &WireEntry, stream: &str, settings: &Settings, now: Timestamp) -> Option<String> {
    const ADVICE: &str = "Please see `limits_config` or contact your Loki administrator";
    let Settings { max_line_bytes, max_metadata_bytes, max_metadata_pairs, .. } = *settings;
    let at = entry.timestamp();
    let (line_bytes, metadata_bytes, pairs) = (entry.line.len(), entry.metadata_bytes(), entry.metadata.len());
    Some(if now.duration_since(at) > settings.max_age {
        let (at, oldest) = (in_seconds(at), in_seconds(now - settings.max_age));
        format!("entry for stream '{stream}' has timestamp too old: {at}, oldest acceptable timestamp is: {oldest}")
    } else if at.duration_since(now) > settings.max_future {
        format!("entry for stream '{stream}' has timestamp too new: {}", in_seconds(at))
    } else if line_bytes > max_line_bytes {
        format!(
            "max entry size '{max_line_bytes}' bytes exceeded for stream '{stream}' while adding an entry with length \
             '{line_bytes}' bytes"
        )
    } else if pairs > 0 && !settings.allow_metadata {
        format!("stream '{stream}' includes structured metadata, but this feature is disallowed. {ADVICE}")
    } else if metadata_bytes > max_metadata_bytes {
        format!(
            "stream '{stream}' has structured metadata too large: '{metadata_bytes}' bytes, limit: \
             '{max_metadata_bytes}' bytes. {ADVICE}"
        )
    } else if pairs > max_metadata_pairs {
        format!(
            "stream '{stream}' has too many structured metadata labels: '{pairs}', limit: '{max_metadata_pairs}'. \
             {ADVICE}"
        )
    } else {
        return None;
    })
}

fn normalise(name: &str) -> Result<String, Refusal> {
    let mut normal = String::with_capacity(name.len());
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        normal.push_str("key_");
    }
    for character in name.chars() {
        if character.is_ascii_alphanumeric() {
            normal.push(character);
        } else if !normal.ends_with('_') {
            normal.push('_');
        }
    }
    match normal.as_str() {
        "" => Err(Refusal::new(500, "label name is empty")),
        "_" => Err(Refusal::new(500, format!("normalization for label name {name:?} resulted in invalid name \"_\""))),
        _ => Ok(normal),
    }
}

fn grouped(errors: &[String]) -> String {
    if let [only] = errors {
        return only.clone();
    }
    // Loki's order is random. Ordering by hash is as useless to a client, and repeatable.
    let mut counts = BTreeMap::new();
    for error in errors {
        *counts.entry((xxh3_64(error.as_bytes()), error)).or_insert(0) += 1;
    }
    counts.iter().map(|((_, error), count)| format!("{count} errors like: {error}")).collect::<Vec<_>>().join("; ")
}
