//! A source's `transforms`, and what may differ between its event types.

use std::collections::BTreeMap;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::de::{UNRESOLVED, read};
use super::error::{Problem, refuse};
use super::loki::check_label_name;
use super::yaml::{Node, Yaml};
use crate::model::Secret;
use crate::shape::{Edit, LabelRule, Shape, Transform};

/// Each combination of label values is a stream for every hour.
const MOST_COMBINATIONS: usize = 200;

/// One entry of `transforms`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TransformConfig {
    /// What to do.
    action: Action,
    /// For every action but `drop_row`: the fields, as dotted paths.
    #[serde(default)]
    fields: Vec<String>,
    /// For `hash`: the secret that goes before each value.
    salt: Option<Secret>,
    /// For `hash`: true does without `salt`, to keep pseudonyms that were made so. Anyone can then test a guess.
    #[serde(default)]
    unsalted: bool,
    /// For `drop_row`: a glob for each field, all of which must match.
    #[serde(default)]
    r#match: BTreeMap<String, String>,
    /// For `regex_replace`: a regular expression.
    pattern: Option<String>,
    /// For `regex_replace`: what each match becomes. `$1` or `${1}` is a group.
    replacement: Option<String>,
    /// True takes its field names as written, however close they are to another that a record has.
    #[serde(default)]
    exact: bool,
    /// A note for the reader.
    #[serde(rename = "name")]
    _name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Hash,
    Mask,
    DropField,
    DropRow,
    RegexReplace,
}

impl TransformConfig {
    pub(super) fn compile(&self) -> Result<Transform, Problem> {
        let (is_row, is_regex) = (self.action == Action::DropRow, self.action == Action::RegexReplace);
        refuse(self.unsalted && self.salt.is_some(), "unsalted", "with this, `salt` has no effect; remove one")?;
        for (key, is_needed, is_set) in [
            ("fields", !is_row, !self.fields.is_empty()),
            ("match", is_row, !self.r#match.is_empty()),
            ("unsalted", self.action == Action::Hash && self.unsalted, self.unsalted),
            ("salt", self.action == Action::Hash && !self.unsalted, self.salt.is_some()),
            ("pattern", is_regex, self.pattern.is_some()),
            ("replacement", is_regex, self.replacement.is_some()),
        ] {
            refuse(is_needed && !is_set, key, "this action needs it; add it")?;
            refuse(is_set && !is_needed, key, "this has no effect with this action; remove it")?;
        }
        refuse(self.fields.iter().any(|field| field.trim().is_empty()), "fields", "an entry is empty; remove it")?;
        let edit = match self.action {
            Action::DropRow => {
                return Ok(Transform::DropRow(
                    self.r#match.iter().map(|(f, glob)| (f.clone(), WildMatch::new(glob))).collect(),
                ));
            }
            Action::Hash => Edit::Hash(self.salt.clone().unwrap_or_else(|| Secret::new(""))),
            Action::Mask => Edit::Mask,
            Action::DropField => Edit::Drop,
            Action::RegexReplace => {
                let pattern = Regex::new(self.pattern.as_deref().unwrap_or_default()).map_err(|error| {
                    let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                    Problem::at("pattern", format!("this is not a regular expression of Rust's `regex` crate: {cause}"))
                })?;
                Edit::Replace(pattern, self.replacement.clone().unwrap_or_default())
            }
        };
        Ok(Transform::Edit(self.fields.clone(), edit))
    }
}

/// The part of a shape that all event types of a source share.
pub(super) fn shared_shape(written: &[TransformConfig], compiled: &[Transform], is_salesforce: bool) -> Shape {
    let exact = written.iter().filter(|transform| transform.exact);
    let exact_fields = exact.flat_map(|transform| transform.fields.iter().chain(transform.r#match.keys()));
    Shape {
        transforms: compiled.to_vec(),
        exact_fields: exact_fields.cloned().collect(),
        is_salesforce,
        ..Shape::default()
    }
}

/// What an entry of `event_types`, `objects` or `topics` may set for itself, in place of the source's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PerType {
    /// Fields that are copied into structured metadata.
    pub metadata_fields: Option<Vec<String>>,
    /// Fields that become labels, each with its allowed values. Any other value becomes `other`.
    pub labels: Option<BTreeMap<String, Vec<String>>>,
    /// The share of records to keep, above 0 and at most 1. The same records are kept every time.
    pub sample: Option<f64>,
    /// The keys that lead to it from the source's block.
    #[serde(skip)]
    pub place: Vec<String>,
}

impl PerType {
    pub(super) const KEYS: [&str; 3] = ["metadata_fields", "labels", "sample"];

    /// Takes these keys out of a mapping.
    pub(super) fn take_from(node: &mut Node) -> Result<Self, Problem> {
        let Yaml::Map(entries) = &mut node.value else { return Ok(Self::default()) };
        let own = entries.extract_if(.., |(key, _)| Self::KEYS.contains(&&*key.name)).collect();
        let own = Node { line: node.line, value: Yaml::Map(own) };
        for (field, values) in own.get("labels").map_or(&[][..], Node::entries) {
            let advice = "this takes a field of the records and a list of its allowed values, in `[...]`. For a label \
                          with one fixed value, use `loki.labels`";
            let is_fixed = !matches!(values.value, Yaml::List(_) | Yaml::Null);
            refuse(is_fixed, &field.name, advice).map_err(|problem| problem.within("labels"))?;
        }
        let settings: Self = read(&own)?;
        settings.validate().map(|()| settings)
    }

    pub(super) fn label_rules(&self) -> Vec<LabelRule> {
        let rule = |(field, allowed): (&String, &Vec<String>)| LabelRule {
            name: label_name(field),
            field: field.clone(),
            allowed: allowed.clone(),
        };
        self.labels.iter().flatten().map(rule).collect()
    }

    fn validate(&self) -> Result<(), Problem> {
        let is_no_share = self.sample.is_some_and(|share| !(share > 0.0 && share <= 1.0));
        refuse(is_no_share, "sample", "this is the share to keep; use more than 0 and at most 1, such as 0.1")?;
        let fields = self.metadata_fields.as_deref().unwrap_or_default();
        refuse(fields.len() > 120, "metadata_fields", "there is room for 120 of these; remove some")?;
        for (index, field) in fields.iter().enumerate() {
            let is_refused = !field.contains(|c: char| c.is_ascii_alphanumeric()) || field.len() > 256;
            let check = || {
                refuse(is_refused, index, "Loki needs a name of up to 256 bytes with a letter or digit in it")?;
                refuse(field == "level", index, "`level` is always sent; remove it")
            };
            check().map_err(|problem| problem.within("metadata_fields"))?;
        }
        let rules = self.label_rules();
        for LabelRule { name, field, allowed } in &rules {
            let check = || {
                check_label_name(name).map_err(|problem| match name == field {
                    true => problem,
                    false => Problem::at(field, format!("this becomes the label `{name}`: {}", problem.message)),
                })?;
                let is_taken = matches!(&**name, "job" | "service_name")
                    || rules.iter().filter(|rule| rule.name == *name).count() > 1;
                refuse(is_taken, field, format!("the label `{name}` is already in use"))?;
                let is_bad = allowed.is_empty() || allowed.iter().any(|value| value.is_empty() || value.len() > 2048);
                refuse(is_bad, field, "list the allowed values, each of 1 to 2048 bytes")
            };
            check().map_err(|problem| problem.within("labels"))?;
        }
        let combinations = rules.iter().fold(1usize, |product, rule| product.saturating_mul(rule.allowed.len() + 1));
        let advice = format!(
            "these make {combinations} streams for every hour; keep it to {MOST_COMBINATIONS}, or use `metadata_fields`"
        );
        refuse(combinations > MOST_COMBINATIONS, "labels", advice)
    }
}

fn label_name(field: &str) -> String {
    field.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Takes each entry's own settings out of the list under `key`, by the event type that the entry names.
/// With `is_list_of_names`, what is left of an entry must be its name.
pub(super) fn take_per_type(
    source: &mut Node,
    key: &str,
    is_list_of_names: bool,
) -> Result<Vec<(String, PerType)>, Problem> {
    let Yaml::Map(entries) = &mut source.value else { return Ok(Vec::new()) };
    let Some((_, Node { value: Yaml::List(list), .. })) = entries.iter_mut().find(|(name, _)| name.name == key) else {
        return Ok(Vec::new());
    };
    let mut all = Vec::new();
    for (index, entry) in list.iter_mut().enumerate().filter(|(_, entry)| matches!(entry.value, Yaml::Map(_))) {
        let mut take = || {
            let settings = PerType { place: vec![key.to_owned(), index.to_string()], ..PerType::take_from(entry)? };
            entry.refuse_a_slip_for("name")?;
            let name = entry.get("name").cloned().ok_or_else(|| Problem::new("`name` is missing; add it"))?;
            let text: String = read(&name).map_err(|problem| problem.within("name"))?;
            if is_list_of_names {
                if let Some((other, _)) = entry.entries().iter().find(|(key, _)| key.name != "name") {
                    let known = ["name"].into_iter().chain(PerType::KEYS).collect();
                    return Err(
                        Problem { unknown: Some((other.name.clone(), known)), ..Problem::new("") }.on_line(other.line)
                    );
                }
                *entry = name;
            }
            Ok((text.rsplit('/').next().unwrap_or(UNRESOLVED).to_owned(), settings))
        };
        all.push(take().map_err(|problem| problem.within(index).within(key))?);
    }
    Ok(all)
}
