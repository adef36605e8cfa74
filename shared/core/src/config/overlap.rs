//! One org's events can be had as a stream, an object and a file. Taking two of them counts each event twice.

use super::error::Problem;
use super::settings::Settings;
use super::source::SourceConfig;

const REMEDY: &str = "or set `allow_overlap: true`";

/// What a topic, an object or an event type is about.
fn category(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let bare = ["eventstream", "eventstore", "eventlog", "event"].iter().find_map(|ending| name.strip_suffix(ending));
    if name == "loginhistory" { "login" } else { bare.unwrap_or(&name) }.to_owned()
}

impl Settings {
    /// Refuses an overlap that is not allowed.
    pub(super) fn settle_overlap(&self, is_allowed_everywhere: bool) -> Result<(), Problem> {
        let guarded = self.sources.iter().filter(|source| !is_allowed_everywhere && !source.allows_overlap());
        let guarded: Vec<_> = guarded.filter_map(|source| Some((self.org_of(source)?.0, source))).collect();
        for (index, (org, source)) in guarded.iter().enumerate() {
            for (_, earlier) in guarded[..index].iter().filter(|(other, _)| other == org) {
                check_pair(earlier, source).map_err(|message| Problem::at(&source.name, message).within("sources"))?;
            }
        }
        Ok(())
    }
}

fn names(source: &SourceConfig) -> Vec<String> {
    source.settings.named_feeds().into_iter().flatten().filter(|name| name != super::de::UNRESOLVED).collect()
}

fn check_pair(earlier: &SourceConfig, later: &SourceConfig) -> Result<(), String> {
    let other = &earlier.name;
    if earlier.settings.has_wildcard() && later.settings.has_wildcard() {
        return Err(format!(
            "this and `{other}` both take \"*\" (the default of `event_types`) from one org, so events would be counted twice; name one's feeds, {REMEDY}"
        ));
    }
    if earlier.type_name() == later.type_name() {
        return check_not_bypassed(earlier, later).and_then(|()| check_not_bypassed(later, earlier));
    }
    let theirs = names(earlier);
    for ours in names(later) {
        if let Some(theirs) = theirs.iter().find(|theirs| category(theirs) == category(&ours)) {
            return Err(format!(
                "{ours} has the same events as {theirs} in `{other}`, so they would be counted twice; remove one, {REMEDY}"
            ));
        }
    }
    Ok(())
}

/// A wildcard of the same type would send the very records that `source` redacts.
fn check_not_bypassed(source: &SourceConfig, wildcard: &SourceConfig) -> Result<(), String> {
    let may_bypass = source.has_transforms() && wildcard.settings.has_wildcard();
    match may_bypass.then(|| names(source)).into_iter().flatten().find(|feed| wildcard.settings.discovers(feed)) {
        Some(feed) => Err(format!(
            "\"*\" in `{}` would also send {feed}, without the transforms of `{}`; put it under `exclude` there, {REMEDY}",
            wildcard.name, source.name
        )),
        None => Ok(()),
    }
}
