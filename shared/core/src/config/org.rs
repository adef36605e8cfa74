//! One entry under `orgs:`.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::connection::{Connection, Proxy, Tls};
use super::error::{Problem, refuse};
use super::values::{Endpoint, parsed};
use crate::model::Secret;

/// A connection to Salesforce.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OrgConfig {
    /// The org's My Domain URL. The JWT bearer flow also takes the login or test host.
    pub(super) login_url: Endpoint,
    /// The app's consumer key.
    client_id: String,
    /// The app's consumer secret, for the client credentials flow.
    client_secret: Option<Secret>,
    /// The user to act as, for the JWT bearer flow.
    username: Option<String>,
    /// The RSA key in PEM form, for the JWT bearer flow.
    private_key: Option<Secret>,
    /// The assertion's `aud`, for the JWT bearer flow. Default: `login_url`'s origin, then the login and test hosts.
    audience: Option<String>,
    /// The REST API's version. Default 65.0, or the newest of an org that lacks it.
    #[schemars(with = "Option<String>")]
    api_version: Option<ApiVersion>,
    /// Polling pauses while no more than this is left of the daily API quota: a count of calls, or a share such as `20%`.
    #[schemars(with = "Option<String>")]
    api_reserve: Option<Reserve>,
    /// The `environment` label of this org's streams, where orgs differ in it. Default: none.
    pub environment: Option<String>,
    /// A private CA and a client certificate, for the login, the REST API and Pub/Sub.
    #[serde(default)]
    tls: Tls,
    /// The proxy to go through, such as `http://proxy.example.com:3128`. Default: HTTPS_PROXY or HTTP_PROXY.
    proxy: Option<Proxy>,
    /// True lets a credential go to an `http://` URL that is not loopback.
    #[serde(default)]
    allow_http: bool,
}

/// How to log in.
#[derive(Debug)]
pub enum OrgLogin<'a> {
    ClientCredentials { client_secret: &'a Secret },
    JwtBearer { username: &'a str, private_key: &'a Secret },
}

impl OrgConfig {
    pub fn login_url(&self) -> &Url {
        &self.login_url.0
    }

    pub fn client_id(&self) -> &str {
        self.client_id.trim()
    }

    /// `None` only for a config that has not been validated.
    pub fn login(&self) -> Option<OrgLogin<'_>> {
        match (&self.client_secret, &self.username, &self.private_key) {
            (Some(client_secret), None, None) => Some(OrgLogin::ClientCredentials { client_secret }),
            (None, Some(username), Some(private_key)) => Some(OrgLogin::JwtBearer { username, private_key }),
            _ => None,
        }
    }

    pub fn api_version(&self) -> u32 {
        self.chosen_api_version().unwrap_or(65)
    }

    /// `None` where the default applies.
    pub fn chosen_api_version(&self) -> Option<u32> {
        self.api_version.as_ref().map(|version| version.0)
    }

    pub fn audience(&self) -> Option<&str> {
        self.audience.as_deref().map(str::trim)
    }

    /// How many of the org's `max` daily calls are left to others.
    pub fn api_reserve(&self, max: u64) -> Option<u64> {
        self.api_reserve.as_ref().map(|reserve| match *reserve {
            Reserve::Calls(calls) => calls,
            Reserve::Share(share) => (max as f64 * share) as u64,
        })
    }

    pub(super) fn connection(&self) -> Connection<'_> {
        Connection { tls: &self.tls, proxy: self.proxy.as_ref(), allow_http: self.allow_http }
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        refuse(self.client_id().is_empty(), "client_id", "this is empty; give the app's consumer key")?;
        let is_no_label = self.environment.as_ref().is_some_and(|value| value.is_empty() || value.len() > 2048);
        refuse(is_no_label, "environment", "a label's value takes 1 to 2048 bytes")?;
        let advice = "give either `client_secret`, or `username` and `private_key` for the JWT bearer flow";
        refuse(self.login().is_none(), "client_secret", advice)
            .map_err(|problem| problem.caused_by(&["username", "private_key"]))?;
        refuse(self.audience() == Some(""), "audience", "this is empty; give a URL, or leave it out")?;
        let is_idle = self.audience.is_some() && self.client_secret.is_some();
        refuse(is_idle, "audience", "only the JWT bearer flow has one; remove it")?;
        let is_shared_host =
            matches!(self.login_url().host_str(), Some("login.salesforce.com" | "test.salesforce.com"));
        let advice = "the client credentials flow needs the org's My Domain URL, https://NAME.my.salesforce.com";
        refuse(is_shared_host && self.client_secret.is_some(), "login_url", advice)
    }
}

#[derive(Clone, Debug, PartialEq)]
struct ApiVersion(u32);

impl<'de> Deserialize<'de> for ApiVersion {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:65.0", |text| {
            let major = text.trim_start_matches('v').trim_end_matches(".0").parse().ok().filter(|major| *major >= 37);
            major.map(Self).ok_or_else(|| format!("`{text}` is not an API version from 37.0 on; write it as 65.0"))
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Reserve {
    Calls(u64),
    Share(f64),
}

impl<'de> Deserialize<'de> for Reserve {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:20%", |text| {
            let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
            let share = percent
                .map(|percent| percent / 100.0)
                .or(text.parse().ok())
                .filter(|share| *share > 0.0 && *share < 1.0);
            let calls = text.parse().ok().filter(|calls| *calls > 0).map(Self::Calls);
            calls
                .or(share.map(Self::Share))
                .ok_or_else(|| format!("`{text}` is neither a count of calls nor a share below 100%"))
        })
    }
}
