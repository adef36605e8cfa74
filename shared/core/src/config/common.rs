//! `common`: where a source's records have the common fields.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

use super::de::read;
use super::values::one_or_more;
use super::{LineKind, yaml};
use crate::model::{Glob, Level};
use crate::shape::{Mapping, Outcome};

/// What the name of one of Salesforce's objects or topics ends in, beside the name of its event.
const SUFFIXES: [&str; 6] = ["EventStream", "EventStore", "EventLog", "Event", "History", "__e"];

static SALESFORCE: LazyLock<Vec<OfSalesforce>> =
    LazyLock::new(|| yaml::parse(include_str!("common.yaml")).and_then(|root| read(&root)).unwrap_or_default());

/// The `common:` block.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(extend("type" = ["object", "boolean"]))]
pub struct CommonConfig {
    /// The field with the id of who acted, or a list of which the first that has a value counts.
    user_id: Vec<String>,
    /// The same for their login name or email.
    user_name: Vec<String>,
    /// The same for the client's address.
    source_ip: Vec<String>,
    /// The same for what was done.
    action: Vec<String>,
    /// The `action` of a record that has no such field.
    default_action: Option<String>,
    /// A rule, or a list of which the first that matches counts.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(extend("type" = ["array", "object"]))]
    outcome: Vec<OutcomeRule>,
}

/// One entry of `common.outcome`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OutcomeRule {
    /// A field of the record.
    field: String,
    /// Globs for the values that are a step such as an MFA prompt. They are tried first, and a bare `*` last.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    challenge: Vec<Glob>,
    /// Globs for the values that are a failure.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    failure: Vec<Glob>,
    /// Globs for the values that are a success.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    success: Vec<Glob>,
}

/// One entry of `common.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OfSalesforce {
    lines: LineKind,
    types: Vec<Glob>,
    #[serde(default)]
    least_level: Level,
    common: CommonConfig,
}

impl OutcomeRule {
    fn in_order(&self) -> Vec<(Glob, Outcome)> {
        let lists = [
            (&self.challenge, Outcome::Challenge),
            (&self.failure, Outcome::Failure),
            (&self.success, Outcome::Success),
        ];
        let mut all = Vec::from_iter(lists.iter().flat_map(|(globs, it)| globs.iter().map(|glob| (glob.clone(), *it))));
        all.sort_by_key(|(glob, _)| matches!(glob, Glob::Any));
        all
    }
}

impl CommonConfig {
    pub(super) fn mapping(&self) -> Mapping {
        Mapping {
            fields: [&self.user_id, &self.user_name, &self.source_ip, &self.action].map(Clone::clone),
            default_action: self.default_action.clone(),
            outcomes: self.outcome.iter().map(|rule| (rule.field.clone(), rule.in_order())).collect(),
            least_level: Level::Info,
        }
    }
}

pub(super) fn of_salesforce(lines: LineKind, event_type: &str) -> Option<Mapping> {
    let is_meant = |it: &&OfSalesforce| it.lines == lines && it.types.iter().any(|glob| glob.matches(event_type));
    let (known, mut name) = (SALESFORCE.iter().find(is_meant)?, event_type);
    let without = |suffix: &&str| {
        let (stem, end) = event_type.split_at_checked(event_type.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix).then_some(stem)
    };
    if lines == LineKind::Json {
        name = SUFFIXES.iter().find_map(without).unwrap_or(name);
    }
    let mapping = known.common.mapping();
    let default_action = mapping.default_action.or_else(|| Some(name.to_owned()));
    Some(Mapping { default_action, least_level: known.least_level, ..mapping })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mappings_of_salesforce_are_valid() {
        let all: Vec<OfSalesforce> = read(&yaml::parse(include_str!("common.yaml")).unwrap()).unwrap();
        assert!(all.len() > 10);
    }
}
