//! sf2loki's `"*"` leaves out the events that another source names. Ours leaves out only what `exclude` names.

use serde_json::Value;
use tidemark_core::config::PubSubConfig;

use super::block::Block;
use super::globs::is_literal;
use super::sources::set_list;

/// The event type of the files that have the same events as this object or topic, by sf2loki's rule.
pub(super) fn event_type_of(name: &str) -> Option<&str> {
    let name = name.strip_prefix("/event/").unwrap_or(name);
    let bare = ["EventStream", "EventStore", "Event"].iter().find_map(|ending| name.strip_suffix(ending));
    if name == "LoginHistory" { Some("Login") } else { bare.filter(|bare| !bare.contains(['/', '$'])) }
}

/// The names that an event type's stream may have.
pub(super) fn streams_of(event_type: &str) -> [String; 2] {
    ["EventStream", "Event"].map(|ending| format!("{event_type}{ending}"))
}

/// The names in one of a converted source's lists.
pub(super) fn names_in(list: &Value) -> Vec<String> {
    let entries = list.as_array().into_iter().flatten();
    entries.filter_map(|entry| entry.get("name").unwrap_or(entry).as_str().map(str::to_owned)).collect()
}

/// Adds to the `exclude` of a converted source whose `list` has a wildcard. What it names stays.
pub(super) fn exclude_as_before(sources: &Block<'_>, source: &mut Value, list: &str, taken: Vec<String>) {
    let (mut names, mut exclude) = (names_in(&source[list]), names_in(source.get("exclude").unwrap_or(&Value::Null)));
    if names.extract_if(.., |name| name == "*").count() == 0 {
        return;
    }
    let written = exclude.len();
    for name in taken {
        let is_named = names.iter().any(|named| PubSubConfig::glob_matches(&name, named));
        if !is_named && !exclude.iter().any(|glob| PubSubConfig::glob_matches(glob, &name)) {
            exclude.push(name);
        }
    }
    if exclude.len() > written {
        let added = exclude[written..].join(", ");
        let why = format!("gains {added}, which \"*\" left to another source; remove them to read those too");
        sources.note(&format!("{}.exclude", source["type"].as_str().unwrap_or_default()), &why);
        set_list(source, "exclude", exclude);
    }
}

/// Those of `globs` that the wildcard among `names` can use. None may match a name.
pub(super) fn exclusions(old: &Block<'_>, globs: Vec<String>, names: &[String]) -> Result<Vec<String>, String> {
    if !names.is_empty() && !names.iter().any(|name| name == "*") {
        if !globs.is_empty() {
            old.note("exclude", "left out, since there is no \"*\" for it to narrow");
        }
        return Ok(Vec::new());
    }
    let mut kept = Vec::new();
    for glob in globs {
        match names.iter().find(|name| *name != "*" && PubSubConfig::glob_matches(&glob, name)) {
            None => kept.push(glob),
            Some(name) if is_literal(&glob) => {
                old.note("exclude", &format!("`{glob}` is left out, since {name} is named"));
            }
            Some(name) => {
                let why = format!("`{glob}` also matches {name}, which is named; list the types to leave out");
                return Err(old.error("exclude", &why));
            }
        }
    }
    Ok(kept)
}
