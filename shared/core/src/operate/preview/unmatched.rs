//! The settings that matched nothing in what a preview read.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::FeedPreview;
use crate::config::SourceConfig;
use crate::model::Draft;
use crate::shape::{Body, COMMON_FIELDS, Edit, LabelRule, Shape, Transform};

/// A reply that is sound need not have this.
const ERROR_FIELD: &str = "error_field";

/// A setting that has had no effect.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unmatched {
    /// Its key in the source's block.
    pub setting: String,
    pub detail: String,
}

/// What the records and entries of a source have shown so far.
#[derive(Default)]
pub(super) struct Matches {
    fields_seen: BTreeSet<String>,
    fields_missed: BTreeSet<String>,
    /// For each transform, whether it has changed or dropped a record. Empty before the first.
    effects: Vec<bool>,
    /// Those of the record in hand.
    wanted: (Vec<String>, Vec<LabelRule>),
    /// By field, whether an entry has had a value from it.
    metadata: BTreeMap<String, bool>,
    labels: BTreeMap<String, bool>,
    /// The common fields that no entry has had. `None` before the first.
    lacked: Option<Vec<&'static str>>,
}

impl Matches {
    pub(super) fn note_record(&mut self, shape: &Shape, body: &Body<'_>) {
        self.wanted = (shape.metadata_fields.clone(), shape.labels.clone());
        self.effects.resize(shape.transforms.len(), false);
        if self
            .effects
            .iter()
            .zip(&shape.transforms)
            .any(|(has_effect, it)| !has_effect && key_of_pattern(it).is_some())
        {
            let (json, text) = body.as_read();
            self.effects.iter_mut().zip(shape.effects(json, text)).for_each(|(any, this)| *any |= this);
        }
    }

    pub(super) fn note_entry(&mut self, entry: Draft<'_>) {
        let (metadata_fields, rules) = &self.wanted;
        for field in metadata_fields {
            *self.metadata.entry(field.clone()).or_default() |= entry.metadata.pairs().any(|(name, _)| name == field);
        }
        let lacked = self.lacked.get_or_insert_with(|| COMMON_FIELDS.to_vec());
        lacked.retain(|common| entry.metadata.pairs().all(|(name, _)| name != *common));
        for rule in rules {
            let is_allowed = entry.labels.get(&rule.name).is_some_and(|value| rule.allowed.contains(value));
            *self.labels.entry(rule.field.clone()).or_default() |= is_allowed;
        }
    }

    pub(super) fn note_fields(&mut self, seen: BTreeSet<String>, missed: BTreeSet<String>) {
        self.fields_seen.extend(seen);
        self.fields_missed.extend(missed);
    }

    /// The settings that the records which were read give no occasion to use.
    pub(super) fn unchecked(
        &self,
        feeds: &[FeedPreview],
        own: &BTreeMap<(String, String), bool>,
        is_written: impl Fn(&str) -> bool,
    ) -> Vec<Unmatched> {
        let mut all = Vec::new();
        let mut add = |setting: &str, detail: String| all.push(Unmatched { setting: setting.to_owned(), detail });
        for ((key, field), _) in own.iter().filter(|((key, _), is_matched)| !**is_matched && key == ERROR_FIELD) {
            add(key, format!("no reply has `{field}`. If the API's errors have another field, they go unnoticed"));
        }
        let most_pages = feeds.iter().map(|feed| feed.requests.iter().filter(|asked| asked.records > 0).count()).max();
        if most_pages == Some(1) && is_written("paging") {
            add("paging", "only one page had records; try a longer `lookback` or a smaller page".to_owned());
        }
        let (fields, rules) = &self.wanted;
        let lacks_entries = self.metadata.is_empty() && self.labels.is_empty();
        for (setting, is_set) in [("metadata_fields", !fields.is_empty()), ("labels", !rules.is_empty())] {
            if is_set && lacks_entries {
                add(setting, "no record became an entry".to_owned());
            }
        }
        all
    }

    /// `own` are those that the type of source has looked for.
    pub(super) fn unmatched(
        self,
        source: &SourceConfig,
        own: &BTreeMap<(String, String), bool>,
        is_written: impl Fn(&str) -> bool,
    ) -> Vec<Unmatched> {
        let mut all = Vec::new();
        let mut add = |setting: &str, detail: String| all.push(Unmatched { setting: setting.to_owned(), detail });
        for ((key, written), _) in own.iter().filter(|((key, _), is_matched)| !**is_matched && key != ERROR_FIELD) {
            add(key, format!("nothing that was read has `{written}`"));
        }
        let missed = &self.fields_missed - &self.fields_seen;
        for (index, transform) in source.shape("").transforms.iter().enumerate() {
            let named = Shape { transforms: vec![transform.clone()], ..Shape::default() }.named_fields();
            let key = if matches!(transform, Transform::DropRow(_)) { "match" } else { "fields" };
            for field in named.intersection(&missed) {
                add(&format!("transforms.{index}.{key}"), format!("no record has `{field}`"));
            }
            if let Some(key) = key_of_pattern(transform)
                && self.effects.get(index) == Some(&false)
                && !named.is_subset(&missed)
            {
                let fields = Vec::from_iter(named).join("`, `");
                add(&format!("transforms.{index}.{key}"), format!("it matches no record's `{fields}`"));
            }
        }
        for (field, _) in self.metadata.iter().filter(|(_, is_matched)| !**is_matched) {
            add("metadata_fields", format!("no entry has a value in `{field}`"));
        }
        for setting in self.lacked.iter().flatten().map(|name| format!("common.{name}")).filter(|it| is_written(it)) {
            add(&setting, "no entry has a value from it".to_owned());
        }
        for (field, _) in self.labels.iter().filter(|(_, is_matched)| !**is_matched) {
            add(&format!("labels.{field}"), format!("no entry has an allowed value in `{field}`, so all get `other`"));
        }
        all
    }
}

/// For a transform that applies only to some values.
fn key_of_pattern(transform: &Transform) -> Option<&'static str> {
    match transform {
        Transform::DropRow(_) => Some("match"),
        Transform::Edit(_, Edit::Replace(..)) => Some("pattern"),
        Transform::Edit(..) => None,
    }
}
