//! One org's events can be had as a stream, an object and a file. Taking two of them counts each event twice.

use super::error::Problem;
use super::settings::Settings;
use super::source::SourceConfig;

/// What a topic, an object or an event type is about.
pub(super) fn category(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let bare = ["eventstream", "eventstore", "eventlog", "event"].iter().find_map(|ending| name.strip_suffix(ending));
    if name == "loginhistory" { "login" } else { bare.unwrap_or(&name) }.to_owned()
}

impl Settings {
    /// Refuses an overlap that is not allowed, and tells each wildcard what to leave out.
    pub(super) fn settle_overlap(&mut self, is_allowed_everywhere: bool) -> Result<(), Problem> {
        if is_allowed_everywhere {
            return Ok(());
        }
        let mut taken: Vec<Vec<String>> = Vec::new();
        for (place, source) in self.sources.iter().enumerate() {
            let org = |source: &SourceConfig| self.org_of(source).map(|(name, _)| name);
            let rivals = || {
                let is_rival = move |other: &&SourceConfig| {
                    other.name != source.name && org(other).is_some() && org(other) == org(source)
                };
                self.sources.iter().filter(is_rival).filter(|other| !other.allows_overlap() && !source.allows_overlap())
            };
            for earlier in
                rivals().filter(|other| self.sources[..place].iter().any(|earlier| earlier.name == other.name))
            {
                check_pair(earlier, source).map_err(|message| Problem::at(&source.name, message).within("sources"))?;
            }
            taken.push(rivals().flat_map(names).map(|name| category(&name)).collect());
        }
        self.sources.iter_mut().zip(taken).for_each(|(source, taken)| source.leave_out(taken));
        Ok(())
    }
}

fn names(source: &SourceConfig) -> Vec<String> {
    source.named_feeds().into_iter().flatten().filter(|name| name != super::de::UNRESOLVED).collect()
}

fn check_pair(earlier: &SourceConfig, later: &SourceConfig) -> Result<(), String> {
    let (other, remedy) = (&earlier.name, "or set `allow_overlap: true`");
    if earlier.has_wildcard() && later.has_wildcard() {
        return Err(format!(
            "this and `{other}` both take \"*\" from one org, so events would be counted twice; name one's feeds, {remedy}"
        ));
    }
    let theirs = if earlier.type_name() == later.type_name() { Vec::new() } else { names(earlier) };
    for ours in names(later) {
        if let Some(theirs) = theirs.iter().find(|theirs| category(theirs) == category(&ours)) {
            return Err(format!(
                "{ours} has the same events as {theirs} in `{other}`, so they would be counted twice; remove one, {remedy}"
            ));
        }
    }
    Ok(())
}
