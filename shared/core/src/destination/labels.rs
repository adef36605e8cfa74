//! The labels that the `loki:` block gives every entry. Standard output shows them too, as a trial of Loki.

use jiff::Timestamp;

use crate::config::{DEFAULT_SLOTS, LokiConfig};
use crate::model::Labels;

const DEFAULTS: [(&str, &str); 2] = [("job", "tidemark"), ("service_name", "tidemark")];

pub(crate) struct OwnLabels {
    /// `job`, `service_name` and `loki.labels`.
    fixed: Labels,
    slots: u32,
}

impl OwnLabels {
    pub(crate) fn new(config: Option<&LokiConfig>) -> Self {
        let mut fixed = Labels::from(DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())));
        fixed.extend(config.iter().flat_map(|config| config.labels.clone()));
        Self { fixed, slots: config.map_or(DEFAULT_SLOTS, LokiConfig::slots) }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.fixed.keys().cloned().collect()
    }

    pub(super) fn is_default(name: &str, value: &str) -> bool {
        DEFAULTS.contains(&(name, value))
    }

    pub(crate) fn without_slot(&self, labels: &Labels) -> Labels {
        self.fixed.clone().into_iter().chain(labels.clone()).collect()
    }

    /// All the labels of an entry that has these, and this time.
    pub(crate) fn beside(&self, labels: &Labels, time: Timestamp) -> Labels {
        let mut all = self.without_slot(labels);
        if self.slots > 0 {
            all.insert("slot".to_owned(), hour(time).rem_euclid(self.slots.into()).to_string());
        }
        all
    }
}

pub(super) fn hour(time: Timestamp) -> i64 {
    time.as_second().div_euclid(3600)
}
