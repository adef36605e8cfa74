//! A source of type `cosmos`.

use base64::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::connection::{Connection, Proxy, Tls};
use super::de::UNRESOLVED;
use super::error::{Problem, refuse};
use super::values::{Endpoint, is_word};
use crate::Secret;

const LARGEST_PAGE: u32 = 10_000;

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
    /// Where tokens come from. Default `https://login.microsoftonline.com`.
    #[serde(default = "public_cloud")]
    authority: Endpoint,
}

fn public_cloud() -> Endpoint {
    Endpoint(Url::parse("https://login.microsoftonline.com").expect("a constant URL"))
}

impl CosmosConfig {
    pub fn endpoint(&self) -> &Url {
        &self.endpoint.0
    }

    pub fn page_size(&self) -> u32 {
        self.page_size.unwrap_or(1000)
    }

    pub(super) fn connection(&self) -> Connection<'_> {
        Connection { tls: &self.tls, proxy: self.proxy.as_ref(), allow_http: self.allow_http }
    }

    /// The URLs that credentials go to, each with its key.
    pub(super) fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        let authority = self.entra.iter().map(|entra| ("entra", &entra.authority));
        authority.chain([("endpoint", &self.endpoint)]).collect()
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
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
}

impl EntraConfig {
    pub fn token_url(&self) -> Url {
        let mut url = self.authority.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend([self.tenant_id.trim(), "oauth2", "v2.0", "token"]);
        }
        url
    }

    fn validate(&self) -> Result<(), Problem> {
        refuse(!is_word(self.tenant_id.trim(), "-."), "tenant_id", "give the directory's id or its domain")?;
        refuse(self.client_id.trim().is_empty(), "client_id", "this is empty; give the application's id")
    }
}
