//! Whose transforms apply to an object's entries.

use crate::config::{Settings, SourceConfig};
use crate::model::Entry;
use crate::source::Side;
use crate::storage::quarantine::Origin;

/// The type of the files that `tidemark ship` takes.
const SHIPPED: &str = "eventlogfile";

/// `None` if no source's do. The error says why the entries must stay. `is_named` is whether the operator gave the id.
pub(super) fn owner_of<'a>(
    origin: &Origin,
    entries: &[Entry],
    settings: &'a Settings,
    is_named: bool,
) -> Result<Option<&'a SourceConfig>, String> {
    let Some(type_name) = entries.first().and_then(|entry| entry.labels.get("source")) else { return Ok(None) };
    let of_type: Vec<_> = settings.sources.iter().filter(|source| source.type_name() == type_name).collect();
    let head = origin.feed.split(':').next().unwrap_or_default();
    let name = Side::source_in(origin.source.as_deref().unwrap_or(head));
    if let Some(source) = of_type.iter().find(|source| source.name == name) {
        return Ok(Some(source));
    }
    // A file's key is its name, and one that was shipped under no source is noted under its type.
    let was_shipped =
        type_name == SHIPPED && origin.source.as_ref().map_or(head == origin.feed, |source| source == SHIPPED);
    let has_transforms = of_type.iter().any(|source| source.has_transforms());
    match &of_type[..] {
        [only] if was_shipped => Ok(Some(only)),
        _ if !has_transforms && (was_shipped || is_named) => Ok(None),
        _ if was_shipped => Err(format!(
            "it is from a shipped file, and several sources' transforms could apply; replay it with a config that has \
             one source of type {SHIPPED}"
        )),
        _ => {
            let or_as_stored = if has_transforms { "" } else { ", or give this object's id to send it as it is" };
            Err(format!(
                "the config has no {type_name} source `{name}`, so its transforms are unknown; replay with a config \
                 that has it{or_as_stored}"
            ))
        }
    }
}
