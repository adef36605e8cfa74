//! From sf2loki's state file to cursors.
//!
//! A cursor starts at sf2loki's own time, inclusive, and lists what was shipped from there on. So a record
//! that shares that time is neither lost nor repeated.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tidemark_core::model::time::{TimeExt, read_time};

use super::sources::{Kind, OrgSources};

/// No transaction runs this long, so every log that sf2loki shipped was written within it of its newest StartTime.
const LONGEST_TRANSACTION: Duration = Duration::from_hours(24);
/// An event type with no position was never shipped, so starting it early repeats nothing.
const NEW_TYPES_LOOKBACK: Duration = Duration::from_hours(24);

/// A cursor to be stored.
pub(crate) struct Seed {
    pub key: String,
    pub cursor: String,
    /// The key in the state file. `None` for the item that finds the types behind `"*"`.
    pub origin: Option<String>,
}

/// The cursors, and a note for each key that gives none.
pub(crate) fn seeds(bytes: &[u8], orgs: &[OrgSources]) -> Result<(Vec<Seed>, Vec<String>), String> {
    let file: Map<String, Value> = serde_json::from_slice(bytes)
        .map_err(|error| format!("it is not a JSON object (line {}); is it sf2loki's state file?", error.line()))?;
    let (mut seeds, mut notes, mut newest_files) = (Vec::new(), Vec::new(), BTreeMap::<String, Timestamp>::new());
    for (origin, value) in &file {
        let (org, kind, feed) = match place(origin, orgs, &file) {
            Ok(place) => place,
            Err(why) => {
                notes.push(format!("{origin}: not loaded, since {why}"));
                continue;
            }
        };
        let (source, text) = (org.source(kind), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let unusable = |why: String| format!("the value of {origin} cannot be used: {why}; mend or remove it");
        let cursor = match kind {
            Kind::EventLogFile => {
                let (time, cursor) = files(&text).map_err(unusable)?;
                newest_files.entry(source.clone()).and_modify(|newest| *newest = time.max(*newest)).or_insert(time);
                cursor
            }
            Kind::Objects => rows(&text, Duration::ZERO).map_err(unusable)?,
            // Our cursor follows when a log was written, which is never before its StartTime.
            Kind::ApexLog => rows(&text, LONGEST_TRANSACTION).map_err(unusable)?,
            Kind::PubSub => text,
        };
        let key = feed.map_or_else(|| source.clone(), |feed| format!("{source}:{feed}"));
        seeds.push(Seed { key, cursor, origin: Some(origin.clone()) });
    }
    seeds.extend(newest_files.into_iter().map(|(key, newest)| {
        let start = newest.minus(NEW_TYPES_LOOKBACK).max(Timestamp::UNIX_EPOCH);
        Seed { key, cursor: start.to_string(), origin: None }
    }));
    Ok((seeds, notes))
}

/// The org, the source and the feed that a key is the position of.
fn place<'a>(
    key: &'a str,
    orgs: &'a [OrgSources],
    file: &Map<String, Value>,
) -> Result<(&'a OrgSources, Kind, Option<&'a str>), &'static str> {
    let (org, rest) = match key.strip_prefix("org=").and_then(|rest| rest.split_once(':')) {
        Some((name, rest)) => (orgs.iter().find(|org| org.name.as_deref() == Some(name)), rest),
        None => (orgs.first(), key),
    };
    let (name, feed) = rest.split_once(':').map_or((rest, None), |(name, feed)| (name, Some(feed)));
    let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name && feed.is_none() == (*kind == Kind::ApexLog));
    let (kind, org) = (kind.ok_or("it is not a position")?, org.ok_or("the config has no such org")?);
    if rest == key && org.name.as_ref().is_some_and(|name| file.contains_key(&format!("org={name}:{key}"))) {
        return Err("the same key with its org's name has replaced it");
    }
    if org.enabled.contains(&kind) { Ok((org, kind, feed)) } else { Err("its source is not enabled") }
}

#[derive(Deserialize)]
struct Position<Id> {
    #[serde(alias = "last_created")]
    last_ts: String,
    #[serde(default = "Vec::new")]
    ids: Vec<Id>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FileId {
    Bare(String),
    Dated(String, String),
}

/// The full form, or a bare time.
fn position<Id: serde::de::DeserializeOwned>(text: &str) -> Result<(Timestamp, Vec<Id>), String> {
    if !text.trim_start().starts_with('{') {
        return Ok((time(text)?, Vec::new()));
    }
    let Position { last_ts, ids } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    Ok((time(&last_ts)?, ids))
}

fn time(text: &str) -> Result<Timestamp, String> {
    read_time(text.trim()).filter(|_| text.contains('T')).ok_or_else(|| format!("`{text:.40}` is not a time"))
}

fn files(text: &str) -> Result<(Timestamp, String), String> {
    let (last_created, ids) = position::<FileId>(text)?;
    let mut shipped = Vec::new();
    for id in ids {
        // An Id that comes back with a later time has been replaced, and must be read.
        let (created, id) = match id {
            FileId::Bare(id) => (last_created, id),
            FileId::Dated(id, created) => (time(&created)?, id),
        };
        if created >= last_created {
            shipped.push((created, id));
        }
    }
    Ok((last_created, json!({"last_created": last_created, "shipped": shipped}).to_string()))
}

/// `reach` is how far past the stored time a shipped row may lie on our cursor.
fn rows(text: &str, reach: Duration) -> Result<String, String> {
    let (last_ts, ids) = position::<String>(text)?;
    Ok(json!({"last_ts": last_ts, "shipped": {"through": last_ts.plus(reach), "ids": ids}}).to_string())
}
