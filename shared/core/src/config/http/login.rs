//! How an `http` source proves who it is.

use std::collections::BTreeMap;
use std::time::Duration;

use rustls::InconsistentKeys::KeyMismatch;
use rustls::sign::CertifiedKey;
use schemars::JsonSchema;
use serde::Deserialize;

use super::HttpConfig;
use crate::config::de::UNRESOLVED;
use crate::config::error::{Problem, refuse};
use crate::config::values::{Endpoint, Length};
use crate::model::Secret;
use crate::net::{Assertion, Grant, Hmac, JwtKey, SentAs, pem};

/// The `oauth2:` block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct OAuth2 {
    /// The token endpoint.
    pub token_url: Endpoint,
    /// The client's id.
    client_id: Option<String>,
    /// The client's secret.
    client_secret: Option<Secret>,
    /// For the refresh grant. One that the endpoint replaces with each use is refused.
    refresh_token: Option<Secret>,
    /// A signed JWT, in place of a secret.
    jwt: Option<Jwt>,
    /// Default `client_credentials`, or the one that goes with `refresh_token` or `jwt`.
    grant_type: Option<String>,
    /// Sent if set.
    scope: Option<String>,
    /// Sent if set.
    audience: Option<String>,
    /// Further fields of the request.
    #[serde(default)]
    pub fields: BTreeMap<String, Secret>,
    /// True sends the id and the secret as basic authentication, not in the body.
    #[serde(default)]
    basic_auth: bool,
    /// True sends the request as JSON, not as a form.
    #[serde(default)]
    json: bool,
    /// True offers a DPoP proof, and sends one with each request if the token is bound to it.
    #[serde(default)]
    dpop: bool,
    /// The reply's field that holds the token. Default `access_token`.
    token_field: Option<String>,
}

/// The `oauth2.jwt:` block.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Jwt {
    /// RSA or ECDSA, as PEM text or a JWK.
    private_key: Secret,
    /// `bearer` exchanges it for a token with no grant. Default `client_assertion`.
    #[serde(default)]
    sent_as: SentAs,
    /// Sent as `kid`.
    key_id: Option<String>,
    /// In PEM form. Its thumbprints are sent as `x5t` and `x5t#S256`.
    certificate: Option<String>,
    /// Beside `iat` and `exp`. `aud` is the token URL unless it is a bearer; a client assertion has `iss`, `sub`, `nbf` and `jti` too.
    #[serde(default)]
    claims: BTreeMap<String, String>,
    /// From `iat`, which is a minute ago, to `exp`. Default 9m.
    lifetime: Option<Length>,
}

impl Jwt {
    fn certificate(&self) -> Result<Option<Vec<u8>>, String> {
        let chain =
            self.certificate.as_deref().filter(|text| *text != UNRESOLVED).map(pem::certificates).transpose()?;
        Ok(chain.and_then(|chain| Some(chain.first()?.to_vec())))
    }

    fn lifetime(&self) -> Duration {
        Length::or(self.lifetime, Duration::from_mins(9))
    }

    fn validate(&self) -> Result<(), Problem> {
        if self.private_key.expose() != UNRESOLVED {
            JwtKey::parse(self.private_key.expose()).map_err(|why| Problem::at("private_key", why))?;
        }
        let certificate = self.certificate().map_err(|why| Problem::at("certificate", why))?;
        let pair = certificate.zip(pem::private_key(self.private_key.expose()).ok());
        let pair = pair.map(|(certificate, key)| CertifiedKey::new(vec![certificate.into()], key));
        let is_anothers = pair.is_some_and(|pair| pair.keys_match() == Err(KeyMismatch.into()));
        refuse(is_anothers, "certificate", "this is of another key; give the pair that was made together")?;
        refuse(self.lifetime() < Duration::from_mins(2), "lifetime", "use 2m or more")
    }
}

impl OAuth2 {
    fn grant(&self) -> Grant {
        let usual = [("scope", &self.scope), ("audience", &self.audience)].into_iter();
        let usual = usual.filter_map(|(name, value)| Some((name.to_owned(), Secret::new(value.as_ref()?))));
        let assertion = |jwt: &Jwt| Assertion {
            sent_as: jwt.sent_as,
            private_key: jwt.private_key.clone(),
            key_id: jwt.key_id.clone(),
            certificate: jwt.certificate().unwrap_or_default(),
            claims: jwt.claims.clone(),
            lifetime: jwt.lifetime(),
        };
        Grant {
            token_url: self.token_url.0.clone(),
            grant_type: self.grant_type.clone(),
            client_id: self.client_id.clone(),
            client_secret: self.client_secret.clone(),
            refresh_token: self.refresh_token.clone(),
            assertion: self.jwt.as_ref().map(assertion),
            fields: usual.chain(self.fields.clone()).collect(),
            as_basic_auth: self.basic_auth,
            as_json: self.json,
            uses_dpop: self.dpop,
            token_field: self.token_field.clone(),
        }
    }

    fn validate(&self) -> Result<(), Problem> {
        let missing = |key: &str| Err(Problem::new(format!("`{key}` is missing; add it")));
        let is_asserted = self.jwt.as_ref().is_some_and(|jwt| jwt.sent_as == SentAs::ClientAssertion);
        let is_plain = self.jwt.is_none() && self.refresh_token.is_none() && self.grant_type.is_none();
        if self.client_id.is_none() && (is_plain || is_asserted || self.client_secret.is_some()) {
            return missing("client_id");
        }
        if self.client_secret.is_none() && (is_plain || self.basic_auth) {
            return missing("client_secret");
        }
        refuse(
            is_asserted && self.client_secret.is_some(),
            "client_secret",
            "`jwt` takes its place; keep one of them",
        )?;
        for key in ["grant_type", "scope", "audience"] {
            refuse(self.fields.contains_key(key), key, "this has a key of its own; move it up to `oauth2`")
                .map_err(|problem| problem.within("fields"))?;
        }
        self.jwt.iter().try_for_each(Jwt::validate).map_err(|problem| problem.within("jwt"))
    }
}

fn validate_hmac(hmac: &Hmac) -> Result<(), Problem> {
    let unknown = |part: &str| format!("`{{{part}}}` stands for nothing; `tidemark schema` lists the parts");
    hmac.unknown_part(&hmac.message).map_or(Ok(()), |part| Err(Problem::at("message", unknown(part))))?;
    for (name, template) in &hmac.headers {
        refuse(http::HeaderName::try_from(name).is_err(), name, "this is not the name of a header")
            .map_err(|problem| problem.within("headers"))?;
        let template = template.replace("{signature}", "");
        hmac.unknown_part(&template).map_or(Ok(()), |part| Err(Problem::at(name, unknown(part)).within("headers")))?;
    }
    let is_sent =
        hmac.username.is_some() || hmac.headers.values().any(|it| it.contains("{signature}") || it == UNRESOLVED);
    refuse(!is_sent, "headers", "the signature would not be sent; put `{signature}` in a header, or set `username`")
}

impl HttpConfig {
    pub fn grant(&self) -> Option<Grant> {
        self.oauth2.as_ref().map(OAuth2::grant)
    }

    /// The header that carries `token`, and what stands before it there.
    pub fn token_place(&self) -> (&str, String) {
        let usual = if self.token_header.is_some() { "" } else { "Bearer" };
        let scheme = self.token_scheme.as_deref().unwrap_or(usual);
        let space = if scheme.is_empty() || scheme.ends_with('=') { "" } else { " " };
        (self.token_header.as_deref().unwrap_or("authorization"), format!("{scheme}{space}"))
    }

    pub(super) fn validate_login(&self) -> Result<(), Problem> {
        refuse(self.username.is_some() != self.password.is_some(), "username", "`username` and `password` go together")
            .map_err(|problem| problem.caused_by(&["password"]))?;
        let is_bad = self.token_header.as_ref().is_some_and(|name| http::HeaderName::try_from(name).is_err());
        refuse(is_bad, "token_header", "this is not the name of a header")?;
        let is_authorization = |name: &String| name.eq_ignore_ascii_case("authorization");
        let has_header = self.headers.keys().any(is_authorization);
        let is_signed =
            self.hmac.as_ref().is_some_and(|hmac| hmac.username.is_some() || hmac.headers.keys().any(is_authorization));
        let ways = [has_header, self.token.is_some(), self.username.is_some(), self.oauth2.is_some(), is_signed];
        let advice = "keep only one of `token`, `username`, `oauth2`, `hmac.username` and an Authorization header";
        refuse(ways.iter().filter(|way| **way).count() > 1, "token", advice)
            .map_err(|problem| problem.caused_by(&["oauth2", "username", "hmac", "with"]))?;
        for (key, is_set) in
            [("token_scheme", self.token_scheme.is_some()), ("token_header", self.token_header.is_some())]
        {
            let is_idle = is_set && self.preset.is_none() && self.token.is_none();
            refuse(is_idle, key, "this has no effect without `token`; remove it")?;
        }
        self.oauth2.iter().try_for_each(OAuth2::validate).map_err(|problem| problem.within("oauth2"))?;
        self.hmac.iter().try_for_each(validate_hmac).map_err(|problem| problem.within("hmac"))
    }
}
