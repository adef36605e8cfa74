//! One org's `sources` block.

use serde_json::{Map, Value, json};
use tidemark_core::model::time::parse_duration;

use super::block::Block;
use super::wildcards::{event_type_of, exclude_as_before, exclusions, names_in, streams_of};
use super::{ONLY_ORG, topics, transforms};

/// An Apex log's line is its text, so its fields reach Loki only as metadata.
const APEX_FIELDS: [&str; 9] = [
    "Id",
    "LogUserId",
    "LogLength",
    "Operation",
    "Request",
    "Application",
    "Status",
    "Location",
    "DurationMilliseconds",
];

/// sf2loki's four sources.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    EventLogFile,
    Objects,
    ApexLog,
    PubSub,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::EventLogFile, Self::Objects, Self::ApexLog, Self::PubSub];

    /// Its block, the start of its keys in the state file, and our `type`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::EventLogFile => "eventlogfile",
            Self::Objects => "eventlog_objects",
            Self::ApexLog => "apexlog",
            Self::PubSub => "pubsub",
        }
    }
}

/// What one org's sources are called in the new config.
pub(crate) struct OrgSources {
    /// `None` without `orgs:`.
    pub(super) name: Option<String>,
    pub(super) enabled: Vec<Kind>,
}

impl OrgSources {
    pub(super) fn new(name: Option<String>) -> Self {
        Self { name, enabled: Vec::new() }
    }

    pub(super) fn org(&self) -> &str {
        self.name.as_deref().unwrap_or(ONLY_ORG)
    }

    pub(super) fn source(&self, kind: Kind) -> String {
        self.name_for(match kind {
            Kind::EventLogFile => "elf",
            Kind::Objects => "objects",
            Kind::ApexLog | Kind::PubSub => kind.name(),
        })
    }

    pub(super) fn name_for(&self, short: &str) -> String {
        self.name.as_ref().map_or_else(|| short.to_owned(), |org| format!("{org}-{short}"))
    }
}

pub(super) fn convert(
    mut old: Block<'_>,
    org: &mut OrgSources,
    metadata_fields: &[Value],
) -> Result<Map<String, Value>, String> {
    let (allows_overlap, salt) = (old.flag("allow_overlap")? == Some(true), old.secret("transform_salt")?);
    let mut sources = Map::new();
    // What each wildcard left to the other sources.
    let (mut taken_files, mut taken_streams) = (Vec::new(), Vec::new());
    for kind in Kind::ALL {
        let mut block = old.block(kind.name())?;
        if !block.flag("enabled")?.unwrap_or(kind == Kind::PubSub) {
            block.leave_out("left out, since it is not enabled");
            continue;
        }
        let mut source = json!({"type": kind.name(), "org": org.org()});
        let mut fields = without_level(metadata_fields.to_vec());
        let named = match kind {
            Kind::EventLogFile => files(&mut block, &mut source, metadata_fields)?,
            Kind::Objects => objects(&mut block, &mut source)?,
            Kind::ApexLog => {
                apex_logs(&mut block, &mut source, &mut fields);
                Vec::new()
            }
            Kind::PubSub => topics::convert(&mut block, &mut source, &taken_streams)?,
        };
        for name in named.iter().filter(|name| !allows_overlap && *name != "*" && !name.contains("${")) {
            let event_type = if kind == Kind::EventLogFile { Some(name.as_str()) } else { event_type_of(name) };
            taken_files.extend(event_type.filter(|_| kind != Kind::EventLogFile).map(str::to_owned));
            taken_streams.extend(event_type.filter(|_| kind != Kind::PubSub).into_iter().flat_map(streams_of));
        }
        if ["topics", "objects"].iter().any(|list| source[list] == json!([])) {
            block.leave_out("left out, since it names nothing to read");
            continue;
        }
        set_list(&mut source, "metadata_fields", fields);
        let converted = block.blocks("transforms")?.into_iter().map(|old| transforms::convert(old, salt.as_ref()));
        set_list(&mut source, "transforms", converted.collect::<Result<Vec<_>, _>>()?.concat());
        if allows_overlap {
            source["allow_overlap"] = json!(true);
        }
        sources.insert(org.source(kind), source);
        org.enabled.push(kind);
    }
    for (kind, list, taken) in
        [(Kind::EventLogFile, "event_types", taken_files), (Kind::PubSub, "topics", taken_streams)]
    {
        if let Some(source) = sources.get_mut(&org.source(kind)) {
            exclude_as_before(&old, source, list, taken);
        }
    }
    Ok(sources)
}

/// An empty list is left unsaid.
pub(super) fn set_list(target: &mut Value, key: &str, list: Vec<impl Into<Value>>) {
    if !list.is_empty() {
        target[key] = list.into();
    }
}

/// An entry with nothing but a name is written as that name.
fn shortest(entry: Value) -> Value {
    if entry.as_object().is_some_and(|keys| keys.len() == 1) { entry["name"].clone() } else { entry }
}

/// `level` is always sent, and may not be named.
fn without_level(mut fields: Vec<Value>) -> Vec<Value> {
    fields.retain(|field| field != "level");
    fields
}

/// Gives the names under `event_types`.
fn files(old: &mut Block<'_>, source: &mut Value, usual_fields: &[Value]) -> Result<Vec<String>, String> {
    source["every"] = old.take("poll_interval").unwrap_or("1h".into());
    source["interval"] = old.take("interval").unwrap_or("Hourly".into());
    if source["interval"] == "Hourly" {
        old.note("interval", "is Hourly, as before; remove it to also get the rows that only Daily files have");
    }
    for key in ["lookback", "settle_window"] {
        old.carry(key, source, key);
    }
    let (mut names, mut entries) = (Vec::new(), Vec::new());
    for mut old in old.blocks("event_types")? {
        let mut entry = json!({"name": old.take("name")});
        let has_own_fields = old.has("structured_metadata_fields");
        let mut fields = if has_own_fields { old.list("structured_metadata_fields") } else { usual_fields.to_vec() };
        let labels = old.list("labels");
        if !labels.is_empty() {
            let why = "a label needs a list of its allowed values, so these are metadata for now; \
                write `labels: {COLUMN: [VALUE, ...]}` to have them back";
            old.note("labels", why);
        }
        if has_own_fields || !labels.is_empty() {
            fields.retain(|field| !labels.contains(field));
            entry["metadata_fields"] = without_level([fields, labels].concat()).into();
        }
        old.carry("sample", &mut entry, "sample");
        names.extend(entry["name"].as_str().map(str::to_owned));
        entries.push(shortest(entry));
    }
    if entries.is_empty() {
        old.note("event_types", "there are none, so every type is read");
        entries.push("*".into());
    }
    set_list(source, "event_types", entries);
    let exclude = old.texts("exclude")?;
    set_list(source, "exclude", exclusions(old, exclude, &names)?);
    Ok(names)
}

/// Gives the objects' names.
fn objects(old: &mut Block<'_>, source: &mut Value) -> Result<Vec<String>, String> {
    let (mut schedules, mut entries) = (Vec::new(), Vec::new());
    for mut old in old.blocks("objects")? {
        let timestamp_field = old.take("timestamp_field").unwrap_or("EventDate".into());
        let mut entry = json!({"name": old.take("name"), "timestamp_field": timestamp_field});
        if old.flag("big_object")? == Some(true) {
            entry["big_object"] = json!(true);
        }
        old.carry("lookback", &mut entry, "lookback");
        old.carry("sample", &mut entry, "sample");
        schedules.push(old.take("poll_interval").unwrap_or("5m".into()));
        entries.push(entry);
    }
    let length = |schedule: &Value| schedule.as_str().and_then(|text| parse_duration(text).ok());
    if let Some(every) = schedules.iter().min_by_key(|schedule| length(schedule)) {
        if schedules.iter().any(|other| other != every && (length(every).is_none() || length(other) != length(every))) {
            old.note("objects[].poll_interval", "a source has one schedule, so all objects take the shortest");
        }
        source["every"] = every.clone();
    }
    source["objects"] = entries.into();
    Ok(names_in(&source["objects"]))
}

fn apex_logs(old: &mut Block<'_>, source: &mut Value, metadata_fields: &mut Vec<Value>) {
    metadata_fields.retain(|field| APEX_FIELDS.iter().all(|own| field != own));
    metadata_fields.extend(APEX_FIELDS.map(Value::from));
    old.carry("poll_interval", source, "every");
    old.carry("lookback", source, "lookback");
    set_list(source, "users", old.list("users"));
    source["max_body_bytes"] = old.take("max_body_bytes").unwrap_or(5_242_880.into());
    old.carry("sample", source, "sample");
}
