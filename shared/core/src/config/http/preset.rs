//! The settings of known APIs, under the user's own.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::HttpConfig;
use crate::config::de::read;
use crate::config::error::Problem;
use crate::config::types::SourceSettings;
use crate::config::values::Length;
use crate::config::yaml::{self, Node};

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Preset {
    Okta,
    GithubAudit,
    SlackAudit,
    #[serde(rename = "1password")]
    OnePassword,
    Cloudflare,
}

/// Items that an API keeps for less long than the rest, and the values of the parameter that ask for them.
#[derive(Deserialize)]
struct ShortLived {
    param: String,
    values: Vec<String>,
    retention: Length,
}

impl Preset {
    fn name(self) -> &'static str {
        match self {
            Self::Okta => "okta",
            Self::GithubAudit => "github_audit",
            Self::SlackAudit => "slack_audit",
            Self::OnePassword => "1password",
            Self::Cloudflare => "cloudflare",
        }
    }

    pub(super) fn under(self, own: &Node) -> Result<HttpConfig, Problem> {
        let presets = yaml::parse(include_str!("presets.yaml"))?;
        let mut config: HttpConfig =
            read(&presets.get(self.name()).map_or_else(|| own.clone(), |it| own.laid_over(it)))?;
        let is_own = |block: &str, key: &str| own.get(block).and_then(|block| block.get(key)).is_some();
        let in_url: BTreeMap<_, _> = config.url.0.query_pairs().into_owned().collect();
        config.query.retain(|name, _| is_own("query", name) || !in_url.contains_key(name));
        config.has_presets_format = !is_own("watermark", "format");

        let short_lived = presets.get("short_lived").and_then(|all| all.get(self.name()));
        if let Some(short_lived) = short_lived.filter(|_| own.get("retention").is_none()) {
            let ShortLived { param, values, retention } = read(short_lived)?;
            let is_asked_for = config.parameters().iter().any(|(name, value)| *name == param && values.contains(value));
            config.shortest_retention = is_asked_for.then_some(retention);
        }
        let is_presets = |path: &[String]| {
            own.at(path).is_none() && presets.get(self.name()).is_some_and(|preset| preset.at(path).is_some())
        };
        match config.validate() {
            Err(problem) if is_presets(&problem.path) => {
                let (key, why) = (problem.path.join("."), problem.message.split(';').next().unwrap_or_default());
                let advice = "change those, or write the source without a preset";
                Err(Problem::at(
                    "preset",
                    format!("it sets `{key}`, which does not fit the keys beside it ({why}); {advice}"),
                ))
            }
            _ => Ok(config),
        }
    }
}
