//! `level`: which items are warnings or errors.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fields, HttpConfig};
use crate::decode::json::Record;
use crate::model::{Glob, Level};

/// One entry of `level`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LevelRule {
    /// A field of the item.
    field: String,
    /// Globs for the values that are `info`, whatever the other two say.
    #[serde(default)]
    #[schemars(with = "Option<Fields>")]
    info: Vec<Glob>,
    /// Globs for the values that are `warn`.
    #[serde(default)]
    #[schemars(with = "Option<Fields>")]
    warn: Vec<Glob>,
    /// Globs for the values that are `error`.
    #[serde(default)]
    #[schemars(with = "Option<Fields>")]
    error: Vec<Glob>,
}

impl LevelRule {
    fn judge(&self, record: &Record<'_>) -> Option<Level> {
        let value = record.text(&self.field)?;
        let lists = [(&self.info, Level::Info), (&self.error, Level::Error), (&self.warn, Level::Warn)];
        lists.into_iter().find(|(globs, _)| globs.iter().any(|glob| glob.matches(&value))).map(|(_, level)| level)
    }
}

impl HttpConfig {
    pub fn level_of(&self, record: &Record<'_>) -> Level {
        self.level.iter().filter_map(|rule| rule.judge(record)).max().unwrap_or_default()
    }
}
