//! The `audit:` block.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::de::read;
use super::error::{Problem, refuse};
use super::values::Length;
use super::yaml::{Node, Yaml};

const MOST_AGES: usize = 8;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("type" = ["object", "boolean"]))]
pub(crate) struct AuditConfig {
    /// Its schedule, under `run --watch` and in the Terraform module. Default 1h.
    every: Option<Length>,
    /// The ages at which each span of time is audited: one length or a list. Default [6h, 2d].
    #[schemars(with = "Option<super::Sweeps>")]
    after: Option<Vec<Length>>,
    /// False only raises `missing`, and sends nothing. Default true.
    repair: Option<bool>,
}

impl AuditConfig {
    /// `None` if it is turned off.
    pub(super) fn read(block: Option<&Node>) -> Result<Option<Self>, Problem> {
        let Some(block) = block else { return Ok(Some(Self::default())) };
        if block.has_reference() {
            return Err(Problem::new("the deployment reads this block too, so it takes no references"));
        }
        if matches!(block.value, Yaml::Plain(_) | Yaml::Text(_)) {
            return read(block).map(|is_on: bool| is_on.then(Self::default));
        }
        let config: Self = read(block)?;
        let (ages, off) = (config.after(), "use a duration such as 6h, or `audit: false` to turn it off");
        refuse(config.every().is_zero(), "every", format!("0 is no schedule; {off}"))?;
        refuse(ages.first().is_none_or(Duration::is_zero), "after", format!("this needs ages above 0; {off}"))?;
        refuse(ages.len() > MOST_AGES, "after", format!("there is room for {MOST_AGES} ages; name fewer"))?;
        Ok(Some(config))
    }

    pub(crate) fn every(&self) -> Duration {
        Length::or(self.every, Duration::from_hours(1))
    }

    /// The youngest first.
    pub(crate) fn after(&self) -> Vec<Duration> {
        let Some(lengths) = &self.after else { return vec![Duration::from_hours(6), Duration::from_hours(48)] };
        Vec::from_iter(std::collections::BTreeSet::from_iter(lengths.iter().map(|length| length.0)))
    }

    pub(crate) fn repairs(&self) -> bool {
        self.repair.unwrap_or(true)
    }
}
