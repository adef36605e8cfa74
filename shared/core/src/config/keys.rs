//! The keys of a source's checkpoints: its own name, and `NAME:FEED`.

use std::collections::BTreeSet;

use super::SourceConfig;

/// The part of a key that stands for the source, and the feed's name.
pub(crate) fn split_key(key: &str) -> (&str, Option<&str>) {
    key.split_once(':').map_or((key, None), |(head, feed)| (head, Some(feed)))
}

impl SourceConfig {
    pub fn key(&self, feed: Option<&str>) -> String {
        feed.map_or_else(|| self.name.clone(), |feed| format!("{}:{feed}", self.name))
    }

    /// Those of all its feeds, given the ones that its wildcard has `found`. The wildcard's own comes first.
    pub(crate) fn keys(&self, found: &BTreeSet<String>) -> Vec<String> {
        let own = self.settings.has_wildcard().then(|| self.key(None));
        let found = found.iter().filter(|feed| own.is_some() && self.settings.discovers(feed)).cloned().map(Some);
        let feeds = self.settings.named_feeds().into_iter().chain(found).map(|feed| self.key(feed.as_deref()));
        own.clone().into_iter().chain(feeds).collect()
    }

    /// A feed answers to its name or its key.
    pub fn is_called(&self, key: &str, wanted: &str) -> bool {
        let name = split_key(key).1.unwrap_or_else(|| self.settings.entry_of(key));
        [key, name, &self.key(Some(name))].iter().any(|it| it.eq_ignore_ascii_case(wanted))
    }

    /// Whether this is `NAME:STREAM` for the stream that has the source's own key.
    pub(crate) fn names_its_main_stream(&self, key: &str) -> bool {
        let main = Some(self.settings.entry_of(&self.name)).filter(|main| *main != self.name);
        main.is_some_and(|main| self.key(Some(main)).eq_ignore_ascii_case(key))
    }
}
