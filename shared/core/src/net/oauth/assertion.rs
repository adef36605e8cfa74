//! The JWT that a client proves itself with at a token endpoint.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Grant;
use crate::model::time::TimeExt;
use crate::model::{Fault, Secret};
use crate::net::Http;
use crate::net::jwt::{JwtKey, encode};

/// So that a server whose clock is behind ours does not find the JWT to be from the future.
const BACKDATED: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assertion {
    pub sent_as: SentAs,
    pub private_key: Secret,
    pub key_id: Option<String>,
    /// In DER.
    pub certificate: Option<Vec<u8>>,
    pub claims: BTreeMap<String, String>,
    pub lifetime: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SentAs {
    #[default]
    ClientAssertion,
    Grant,
    Bearer,
}

impl Assertion {
    /// A new one for each try, since a server may take each only once.
    pub(super) fn signed(&self, http: &Http, grant: &Grant) -> Result<Secret, Fault> {
        let issued = http.signing_time().minus(BACKDATED);
        let mut claims = json!({"iat": issued.as_second(), "exp": issued.plus(self.lifetime).as_second()});
        if self.sent_as != SentAs::Bearer {
            claims["aud"] = grant.token_url.as_str().into();
        }
        if self.sent_as == SentAs::ClientAssertion {
            let client = json!(grant.client_id);
            (claims["iss"], claims["sub"]) = (client.clone(), client);
            (claims["nbf"], claims["jti"]) = (issued.as_second().into(), http.single_use_id().into());
        }
        self.claims.iter().for_each(|(name, value)| claims[name] = value.as_str().into());

        let mut header = json!({"typ": "JWT"});
        self.key_id.iter().for_each(|id| header["kid"] = id.as_str().into());
        if let Some(certificate) = &self.certificate {
            header["x5t"] = encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, certificate)).into();
            header["x5t#S256"] = encode(digest(&SHA256, certificate)).into();
        }
        let signed = JwtKey::parse(self.private_key.expose()).map_err(Fault::Failed)?.sign(header, &claims)?;
        http.hide(&signed);
        Ok(signed)
    }
}
