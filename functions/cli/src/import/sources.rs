//! One org's `sources` block.

use serde_json::{Map, Value, json};
use tidemark_core::config::PubSubConfig;
use tidemark_core::time::parse_duration;

use super::block::Block;
use super::{ONLY_ORG, topics, transforms};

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
        let short = match kind {
            Kind::EventLogFile => "elf",
            Kind::Objects => "objects",
            Kind::ApexLog | Kind::PubSub => kind.name(),
        };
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
    for kind in Kind::ALL {
        let mut block = old.block(kind.name())?;
        if !block.flag("enabled")?.unwrap_or(kind == Kind::PubSub) {
            block.leave_out("left out, since it is not enabled");
            continue;
        }
        let mut source = json!({"type": kind.name(), "org": org.org()});
        match kind {
            Kind::EventLogFile => files(&mut block, &mut source, metadata_fields)?,
            Kind::Objects => objects(&mut block, &mut source)?,
            Kind::ApexLog => apex_logs(&mut block, &mut source),
            Kind::PubSub => topics::convert(&mut block, &mut source)?,
        }
        if ["topics", "objects"].iter().any(|list| source[list] == json!([])) {
            block.leave_out("left out, since it names nothing to read");
            continue;
        }
        set_list(&mut source, "metadata_fields", without_level(metadata_fields.to_vec()));
        let converted = block.blocks("transforms")?.into_iter().map(|old| transforms::convert(old, salt.as_ref()));
        set_list(&mut source, "transforms", converted.collect::<Result<Vec<_>, _>>()?);
        if allows_overlap {
            source["allow_overlap"] = json!(true);
        }
        sources.insert(org.source(kind), source);
        org.enabled.push(kind);
    }
    let names = |list: &'static str| sources.values().filter_map(move |source| source[list].as_array()).flatten();
    let has_wildcard = names("event_types").chain(names("topics")).any(|entry| entry == "*" || entry["name"] == "*");
    let is_event_log = |object: &Value| object["name"].as_str().is_some_and(|name| name.ends_with("EventLog"));
    if has_wildcard && !allows_overlap && names("objects").any(is_event_log) {
        old.note("allow_overlap", "without it, \"*\" now leaves out the events that an Event Log Object gives too");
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

fn files(old: &mut Block<'_>, source: &mut Value, usual_fields: &[Value]) -> Result<(), String> {
    source["every"] = old.take("poll_interval").unwrap_or("1h".into());
    for key in ["interval", "lookback", "settle_window"] {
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
    set_list(source, "event_types", entries);
    let exclude = old.texts("exclude")?;
    set_list(source, "exclude", exclusions(old, exclude, &names));
    Ok(())
}

/// Those of `globs` that the wildcard among `names` can use. None may match a name.
pub(super) fn exclusions(old: &Block<'_>, mut globs: Vec<String>, names: &[String]) -> Vec<String> {
    if !names.is_empty() && !names.iter().any(|name| name == "*") {
        if !globs.is_empty() {
            old.note("exclude", "left out, since there is no \"*\" for it to narrow");
        }
        return Vec::new();
    }
    globs.retain(|glob| {
        let named = names.iter().find(|name| *name != "*" && PubSubConfig::glob_matches(glob, name));
        named.inspect(|name| old.note("exclude", &format!("`{glob}` is left out, since {name} is named"))).is_none()
    });
    globs
}

fn objects(old: &mut Block<'_>, source: &mut Value) -> Result<(), String> {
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
    Ok(())
}

fn apex_logs(old: &mut Block<'_>, source: &mut Value) {
    old.carry("poll_interval", source, "every");
    old.carry("lookback", source, "lookback");
    set_list(source, "users", old.list("users"));
    source["max_body_bytes"] = old.take("max_body_bytes").unwrap_or(5_242_880.into());
    old.carry("sample", source, "sample");
}
