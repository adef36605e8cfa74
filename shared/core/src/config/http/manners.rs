//! `pace` and `errors`: how fast an API may be asked, and what its refusals mean.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use super::HttpConfig;
use crate::config::error::{Problem, refuse};
use crate::config::values::{Length, parsed};
use crate::model::time::parse_duration;
use crate::net::{ErrorRule, Meaning, Pace};

impl<'de> Deserialize<'de> for Pace {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:1/1s", |text| {
            let read = |(requests, within): (&str, &str)| {
                let requests = requests.trim().replace('_', "").parse().ok().filter(|requests| *requests > 0)?;
                let within = parse_duration(within).or_else(|_| parse_duration(&format!("1{}", within.trim())));
                Some(Self { requests, within: within.ok().filter(|within| !within.is_zero())? })
            };
            let advice = || format!("`{text}` is not a pace; write requests and a time, such as 100/1m");
            text.split_once('/').and_then(read).ok_or_else(advice)
        })
    }
}

/// One entry of `errors`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownError {
    /// One status or a list. Default: any with `field`, and else any but a success.
    #[serde(default)]
    #[schemars(with = "Option<super::Fields>")]
    status: Vec<u32>,
    /// A field that the body has.
    field: Option<String>,
    /// Globs, one of which that field must match, or else the whole body.
    #[serde(default)]
    #[schemars(with = "Option<super::Fields>")]
    is: Vec<String>,
    /// What such a reply is taken for.
    means: Meaning,
    /// For `throttled` and `transient`: the first pause, unless the reply names one.
    wait: Option<Length>,
}

impl KnownError {
    fn validate(&self, source: &HttpConfig) -> Result<(), Problem> {
        let is_for_all = self.status.is_empty() && self.field.is_none() && self.is.is_empty();
        refuse(is_for_all, "means", "say which replies mean this, by `status`, `field` or `is`")?;
        refuse(self.status.iter().any(|status| !(200..600).contains(status)), "status", "use 200 to 599")?;
        let is_idle = self.wait.is_some() && !matches!(self.means, Meaning::Throttled | Meaning::Transient);
        refuse(is_idle, "wait", "this has no effect, since such a reply is not tried again; remove it")?;
        let lacks_setup =
            self.means == Meaning::NeedsSetup && source.fetch.as_ref().is_none_or(|it| it.setup.is_none());
        refuse(lacks_setup, "means", "this has no effect without `fetch.setup`; add that, or remove this entry")?;
        let lacks_fetch = self.means == Meaning::Expired && source.fetch.is_none();
        refuse(lacks_fetch, "means", "this has no effect without `fetch`; add that, or remove this entry")
    }
}

impl HttpConfig {
    pub fn error_rules(&self) -> Vec<ErrorRule> {
        let rule = |known: &KnownError| ErrorRule {
            statuses: known.status.clone(),
            field: known.field.clone(),
            globs: known.is.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect(),
            meaning: known.means,
            wait: known.wait.map(|wait| wait.0),
        };
        self.errors.iter().map(rule).collect()
    }

    pub(super) fn validate_errors(&self) -> Result<(), Problem> {
        let validate = |(index, known): (usize, &KnownError)| known.validate(self).map_err(|it| it.within(index));
        self.errors.iter().enumerate().try_for_each(validate).map_err(|problem| problem.within("errors"))?;
        let is_never_called = self.fetch.as_ref().is_some_and(|fetch| fetch.setup.is_some())
            && !self.errors.iter().any(|known| known.means == Meaning::NeedsSetup);
        let advice = "nothing calls this; add an entry to `errors` that `means: needs_setup`";
        refuse(is_never_called, "setup", advice).map_err(|problem| problem.within("fetch"))
    }
}
