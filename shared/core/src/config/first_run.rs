//! What a feed's first run would read that is too old for Loki.

use std::time::Duration;

use super::error::Problem;
use super::source::is_known;
use super::types::FirstRead;
use super::yaml::Node;
use super::{LOKI, Settings, SourceConfig};
use crate::model::time::show_duration;

impl Settings {
    /// One warning for each start that reaches beyond `loki.max_age`. `root` is what these settings were read from.
    pub(super) fn starts_beyond_loki(&self, root: &Node) -> Vec<Problem> {
        let knows_max_age = root.get(LOKI).is_some_and(|loki| is_known(loki, "max_age"));
        let Some(loki) = self.loki.as_ref().filter(|_| knows_max_age && self.archive.is_none()) else {
            return Vec::new();
        };
        let of_source = |source: &SourceConfig| {
            let warnings = source.starts_beyond(loki.max_age()).into_iter();
            Vec::from_iter(warnings.map(|problem| problem.within(&source.name).within("sources")))
        };
        self.sources.iter().flat_map(of_source).collect()
    }
}

impl SourceConfig {
    pub(crate) fn starts_beyond(&self, max_age: Duration) -> Vec<Problem> {
        let mut feeds = self.settings.named_feeds();
        feeds.extend(self.settings.has_wildcard().then_some(None));
        let read_of = |feed: &Option<String>| match self.settings.first_read(feed.as_deref()) {
            FirstRead::Lookback => self.lookback(feed.as_deref()),
            FirstRead::AllKept(length) => Some(length),
            FirstRead::Beginning => Some(Duration::MAX),
            FirstRead::Other => None,
        };
        let mut lengths = Vec::from_iter(feeds.iter().filter_map(read_of).filter(|length| *length > max_age));
        lengths.sort_unstable();
        lengths.dedup();
        let warning = |length: Duration| {
            let named = Vec::from_iter(feeds.iter().filter(|feed| read_of(feed) == Some(length)).flatten().cloned());
            let is_of_all = feeds.iter().all(|feed| read_of(feed) == Some(length));
            let run = if is_of_all { "a first run".to_owned() } else { format!("a first run of {}", named.join(", ")) };
            let first_read = self.settings.first_read(named.first().map(String::as_str));
            too_old_in_words((&run, first_read), length, max_age)
        };
        lengths.into_iter().map(warning).collect()
    }
}

fn too_old_in_words((run, first_read): (&str, FirstRead), length: Duration, max_age: Duration) -> Problem {
    let (limit, remedy) = (show_duration(max_age), "add an `archive`, which keeps them");
    if first_read == FirstRead::Beginning {
        let message = format!(
            "{run} reads from the beginning, so all records older than `loki.max_age` ({limit}) go to the \
                 quarantine; {remedy}, or set `start: now`"
        );
        return Problem::at("start", message);
    }
    let [length, excess] = [length, length.saturating_sub(max_age)].map(show_duration);
    let message = format!(
        "{run} reads {length} back and `loki.max_age` is {limit}, so the records of the oldest {excess} go to the \
             quarantine; {remedy}"
    );
    match first_read {
        FirstRead::Lookback => Problem::at("lookback", format!("{message}, or lower `lookback`")),
        _ => Problem::new(message),
    }
}
