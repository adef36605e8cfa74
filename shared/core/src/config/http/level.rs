//! `level`: which items are warnings or errors.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use super::{Fields, HttpConfig};
use crate::decode::json::Record;
use crate::model::Level;

/// One entry of `level`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LevelRule {
    /// A field of the item.
    field: String,
    /// Globs for the values that are `info`, whatever the other two say.
    #[serde(default)]
    #[schemars(with = "Option<Fields>")]
    info: Globs,
    /// Globs for the values that are `warn`.
    #[serde(default)]
    #[schemars(with = "Option<Fields>")]
    warn: Globs,
    /// Globs for the values that are `error`.
    #[serde(default)]
    #[schemars(with = "Option<Fields>")]
    error: Globs,
}

#[derive(Clone, Debug, Default)]
struct Globs(Vec<WildMatch>);

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let globs = Vec::<String>::deserialize(deserializer)?;
        Ok(Self(globs.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect()))
    }
}

impl LevelRule {
    fn judge(&self, record: &Record<'_>) -> Option<Level> {
        let value = record.text(&self.field)?;
        let lists = [(&self.info, Level::Info), (&self.error, Level::Error), (&self.warn, Level::Warn)];
        lists.into_iter().find(|(globs, _)| globs.0.iter().any(|glob| glob.matches(&value))).map(|(_, level)| level)
    }
}

impl HttpConfig {
    pub fn level_of(&self, record: &Record<'_>) -> Level {
        self.level.iter().filter_map(|rule| rule.judge(record)).max().unwrap_or_default()
    }
}
