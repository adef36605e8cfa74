//! A source of type `cosmos`.

use base64::Engine;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::common::CommonConfig;
use super::connection::{Connection, Proxy, Tls};
use super::de::UNRESOLVED;
use super::error::{Problem, refuse};
use super::source::SourceConfig;
use super::types::{FirstRead, IdentityBasis, SharedKeys, SourceSettings};
use super::values::{Endpoint, is_word};
use crate::model::Secret;
use crate::shape::{Edit, Transform};

const LARGEST_PAGE: u32 = 10_000;

/// One of Azure's clouds. A token of one is refused by the others.
struct Cloud {
    /// Of its accounts, and of its authorities.
    domains: &'static [&'static str],
    authority: &'static str,
    scope: &'static str,
}

/// The public cloud comes first.
static CLOUDS: [Cloud; 3] = [
    Cloud {
        domains: &["azure.com", "microsoftonline.com"],
        authority: "https://login.microsoftonline.com",
        scope: "https://cosmos.azure.com/.default",
    },
    Cloud {
        domains: &["azure.us", "microsoftonline.us", "usgovcloudapi.net"],
        authority: "https://login.microsoftonline.us",
        scope: "https://cosmos.azure.us/.default",
    },
    Cloud {
        domains: &["azure.cn", "microsoftonline.cn", "chinacloudapi.cn"],
        authority: "https://login.chinacloudapi.cn",
        scope: "https://cosmos.azure.cn/.default",
    },
];

impl Cloud {
    fn of(url: &Url) -> Option<&'static Self> {
        let host = url.domain()?.trim_end_matches('.');
        let is_under = |domain: &&str| host.strip_suffix(*domain).is_some_and(|name| name.ends_with('.'));
        CLOUDS.iter().find(|cloud| cloud.domains.iter().any(is_under))
    }
}

/// The change feed of one Cosmos DB container.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CosmosConfig {
    /// The account's URI, such as `https://NAME.documents.azure.com`.
    endpoint: Endpoint,
    /// One of the account's keys. A read-only key is enough.
    pub key: Option<Secret>,
    /// An Entra ID application, in place of `key`.
    pub entra: Option<EntraConfig>,
    /// The database's name.
    pub database: String,
    /// The container's name, which is also the `event_type` label.
    pub container: String,
    /// Where a feed with no cursor starts: `beginning`, or `now` for the time of its first run. Default `beginning`.
    #[serde(default)]
    pub start: CosmosStart,
    /// A dotted path to the entry's time, in RFC 3339 or since the epoch. Default, and where that is unusable: `_ts`.
    pub timestamp_field: Option<String>,
    /// Where a document has the common fields. False leaves them out.
    #[serde(default)]
    common: CommonConfig,
    /// How many documents to ask for in one request, up to 10000. Default 1000.
    page_size: Option<u32>,
    /// A private CA and a client certificate, for the account and for Entra ID.
    #[serde(default)]
    tls: Tls,
    /// The proxy to go through, such as `http://proxy.example.com:3128`. Default: HTTPS_PROXY or HTTP_PROXY.
    proxy: Option<Proxy>,
    /// True lets a credential go to an `http://` URL that is not loopback.
    #[serde(default)]
    allow_http: bool,
}

/// Where a change feed starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CosmosStart {
    #[default]
    Beginning,
    Now,
}

/// An application with the role Cosmos DB Built-in Data Reader.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EntraConfig {
    /// The directory's id or domain.
    tenant_id: String,
    /// The application's id.
    pub client_id: String,
    /// The value of one of the application's secrets.
    pub client_secret: Secret,
    /// Where tokens come from. Default: that of the cloud of `endpoint`, such as `https://login.microsoftonline.com`.
    authority: Option<Endpoint>,
    /// What a token is asked for. Default: that of the cloud of `endpoint`, such as `https://cosmos.azure.com/.default`.
    scope: Option<String>,
}

impl CosmosConfig {
    pub fn endpoint(&self) -> &Url {
        &self.endpoint.0
    }

    pub fn page_size(&self) -> u32 {
        self.page_size.unwrap_or(1000)
    }
}

impl SourceSettings for CosmosConfig {
    fn shared_keys() -> SharedKeys {
        SharedKeys { timing: false, feeds: None }
    }

    fn common(&self, _event_type: &str) -> Option<&CommonConfig> {
        Some(&self.common)
    }

    fn event_types(&self, _source: &str) -> Option<Vec<String>> {
        Some(vec![self.container.clone()])
    }

    fn every() -> Duration {
        Duration::from_mins(1)
    }

    fn first_read(&self, _feed: Option<&str>) -> FirstRead {
        if self.start == CosmosStart::Beginning { FirstRead::Beginning } else { FirstRead::Other }
    }

    fn origin(&self, _feed: Option<&str>) -> Option<String> {
        let account = self.endpoint().origin().ascii_serialization();
        Some(format!("{account}/dbs/{}/colls/{}", self.database, self.container))
    }

    fn identity_basis(&self, _event_type: &str, _has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        IdentityBasis::key(&["_rid", "_etag"])
    }

    fn validate(&self) -> Result<(), Problem> {
        refuse(self.key.is_none() && self.entra.is_none(), "key", "give the account's `key`, or `entra`")?;
        refuse(self.key.is_some() && self.entra.is_some(), "entra", "this takes the place of `key`; remove one")?;
        let is_key = |key: &str| key == UNRESOLVED || base64::prelude::BASE64_STANDARD.decode(key).is_ok();
        let advice = "this is not base64; copy the key alone from the account's Keys page, not a connection string";
        refuse(self.key.as_ref().is_some_and(|key| !is_key(key.expose().trim())), "key", advice)?;
        for (key, name) in [("database", &self.database), ("container", &self.container)] {
            let is_refused = name.trim_matches(['.', ' ']).is_empty() || name.contains(['/', '\\', '?', '#']);
            refuse(is_refused, key, "give the name alone, which cannot be empty or hold `/`, `\\`, `?` or `#`")?;
        }
        let is_empty = self.timestamp_field.as_ref().is_some_and(|field| field.trim().is_empty());
        refuse(is_empty, "timestamp_field", "this is empty; name a field or remove it")?;
        let advice = format!("use 1 to {LARGEST_PAGE}, or leave it out");
        refuse(!(1..=LARGEST_PAGE).contains(&self.page_size()), "page_size", advice)?;
        self.entra.iter().try_for_each(|entra| entra.validate().map_err(|problem| problem.within("entra")))
    }

    fn connection(&self) -> Option<Connection<'_>> {
        Some(Connection { tls: &self.tls, proxy: self.proxy.as_ref(), allow_http: self.allow_http })
    }

    fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        let authority = self.entra.iter().flat_map(|entra| &entra.authority).map(|url| ("entra.authority", url));
        authority.chain([("endpoint", &self.endpoint)]).collect()
    }
}

impl EntraConfig {
    /// For the account at `endpoint`.
    pub fn token_url(&self, endpoint: &Url) -> Url {
        let usual = || Url::parse(Cloud::of(endpoint).unwrap_or(&CLOUDS[0]).authority).expect("a constant URL");
        let mut url = self.authority.as_ref().map_or_else(usual, |authority| authority.0.clone());
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend([self.tenant_id.trim(), "oauth2", "v2.0", "token"]);
        }
        url
    }

    /// For the account at `endpoint`. In a cloud that is not known here, that is the account's own address.
    pub fn scope(&self, endpoint: &Url) -> String {
        let cloud = Cloud::of(endpoint).or_else(|| Cloud::of(&self.authority.as_ref()?.0));
        match (&self.scope, cloud, endpoint.domain()) {
            (Some(scope), ..) => scope.trim().to_owned(),
            (None, None, Some(host)) if host.contains(".documents.") => format!("https://{host}/.default"),
            (None, cloud, _) => cloud.unwrap_or(&CLOUDS[0]).scope.to_owned(),
        }
    }

    fn validate(&self) -> Result<(), Problem> {
        let is_empty = self.scope.as_ref().is_some_and(|scope| scope.trim().is_empty());
        refuse(is_empty, "scope", "this is empty; give one such as https://cosmos.azure.us/.default, or remove it")?;
        refuse(!is_word(self.tenant_id.trim(), "-."), "tenant_id", "give the directory's id or its domain")?;
        refuse(self.client_id.trim().is_empty(), "client_id", "this is empty; give the application's id")
    }
}

impl SourceConfig {
    /// Whether the transforms drop or mask this field of every record.
    pub fn erases(&self, field: &str) -> bool {
        self.shape("").transforms.iter().any(|transform| match transform {
            Transform::Edit(paths, Edit::Drop | Edit::Mask) => {
                paths.iter().any(|path| path.eq_ignore_ascii_case(field))
            }
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_authority_and_the_scope_follow_the_accounts_cloud() {
        for (endpoint, authority, login, audience) in [
            ("a.documents.azure.com", None, "login.microsoftonline.com", "cosmos.azure.com"),
            ("a.documents.azure.us:443", None, "login.microsoftonline.us", "cosmos.azure.us"),
            ("a.sql.cosmos.azure.cn", None, "login.chinacloudapi.cn", "cosmos.azure.cn"),
            ("a.documents.azure.us", Some("login.example.com"), "login.example.com", "cosmos.azure.us"),
            ("db.example.com", Some("login.microsoftonline.us"), "login.microsoftonline.us", "cosmos.azure.us"),
            ("db.notazure.us", None, "login.microsoftonline.com", "cosmos.azure.com"),
            ("a.documents.example.net:443", Some("login.example.net"), "login.example.net", "a.documents.example.net"),
        ] {
            let url = |host: &str| Url::parse(&format!("https://{host}")).unwrap();
            let (tenant_id, client_id, client_secret) = ("t".to_owned(), "c".to_owned(), Secret::new("s"));
            let authority = authority.map(|host| Endpoint(url(host)));
            let entra = EntraConfig { tenant_id, client_id, client_secret, authority, scope: None };
            assert_eq!(entra.token_url(&url(endpoint)).as_str(), format!("https://{login}/t/oauth2/v2.0/token"));
            assert_eq!(entra.scope(&url(endpoint)), format!("https://{audience}/.default"));
        }
    }
}
