//! What an export cannot find, wherever it looks.

use std::collections::BTreeSet;

use super::{Export, usual_types_of};
use crate::config::SourceConfig;
use crate::model::Error;
use crate::model::time::TimeExt;
use crate::operate::health::keys_of;
use crate::operate::state::Desk;
use crate::shape::{Edit, SOURCE_IP, USER_ID, USER_NAME};
use crate::storage::checkpoint::Checkpoint;

pub(super) fn of_feeds(
    desk: Result<&Desk<'_>, &Error>,
    sources: &[SourceConfig],
    asked: &Export<'_>,
) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for source in sources {
        let sought = [(asked.user, "a user", &[USER_ID, USER_NAME][..]), (asked.address, "an address", &[SOURCE_IP])];
        for (_, what, names) in sought.into_iter().filter(|(value, ..)| value.is_some()) {
            all.extend(by_the_config(source, what, names));
        }
        let Ok(desk) = desk else { continue };
        for key in desk.settings.source(&source.name).iter().flat_map(|source| keys_of(source, &desk.items)) {
            let spots = by_the_checkpoint(source, &desk.checkpoint(&key), asked);
            all.extend(spots.into_iter().flatten().map(|spot| format!("{key}: {spot}.")));
        }
    }
    all.extend(desk.err().map(|error| format!("How far the feeds have read is not known: {error}.")));
    all
}

fn by_the_config(source: &SourceConfig, what: &str, names: &[&str]) -> BTreeSet<String> {
    let (shape, name, mut all) = (source.shape(""), &source.name, BTreeSet::new());
    for event_type in usual_types_of(source) {
        let common = source.common_fields_of(&event_type);
        let fields = Vec::from_iter(names.iter().flat_map(|name| common.fields_for(name)));
        if fields.is_empty() {
            all.insert(format!("{name}: no field of {event_type} is known to hold {what}."));
        }
        if fields.iter().any(|field| shape.edits_reaching(field).any(|edit| matches!(edit, Edit::Hash(_)))) {
            let limit = "only under today's salt, and only in the case and spelling that were tried";
            all.insert(format!("{name}: {what} is hashed, and so is found {limit}."));
        }
        let is_lost = |field: &&str| shape.edits_reaching(field).any(|edit| !matches!(edit, Edit::Hash(_)));
        let say =
            |field| format!("{name}: a transform masks, drops or rewrites `{field}`, so {what} is not found by it.");
        all.extend(fields.into_iter().filter(is_lost).map(say));
    }
    all
}

fn by_the_checkpoint(source: &SourceConfig, checkpoint: &Checkpoint, asked: &Export<'_>) -> [Option<String>; 4] {
    let behind = match checkpoint.last_drained() {
        None => Some("it has never caught up".to_owned()),
        Some(time) if time.plus(source.stall_after()) < asked.span.end => {
            Some(format!("it last caught up at {time:.0}"))
        }
        Some(_) => None,
    };
    let set_aside = checkpoint.quarantined + checkpoint.pages_skipped.unwrap_or(0);
    let left_out = checkpoint.dropped + checkpoint.sampled_out;
    [
        behind,
        (set_aside > 0).then(|| "what it has put in the quarantine was not searched".to_owned()),
        (left_out > 0).then(|| format!("`drop_row` and `sample` have left {left_out} records out")),
        checkpoint.gap.as_ref().map(|gap| format!("it has a gap: {}", gap.detail)),
    ]
}
