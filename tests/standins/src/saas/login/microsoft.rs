//! Microsoft's identity platform, which serves Entra and Microsoft 365.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde_json::json;

use super::grant::{Grant, Secret};
use super::jwt::{Jwt, ensure, thumbprint};
use crate::saas::account::{CERTIFICATE, CLIENT_ID, TENANT_ID};
use crate::saas::call::Call;
use crate::saas::refusal::{Answer, Refusal, ok};

pub(in crate::saas) fn token_path() -> String {
    format!("/{TENANT_ID}/oauth2/v2.0/token")
}

/// It takes `resource` in place of `scope`.
pub(in crate::saas) fn older_token_path() -> String {
    format!("/{TENANT_ID}/oauth2/token")
}

pub(in crate::saas) fn log_in(call: &mut Call, resources: &[&str]) -> Answer {
    let mut grant = Grant::form(call)?;
    if grant.get("client_assertion").is_some() {
        grant.expect("client_id", &[CLIENT_ID])?;
        let assertion = grant.client_assertion(call, &["RS256", "PS256"], 600)?;
        check_assertion(&assertion).map_err(|why| Refusal::oauth("invalid_client", why))?;
    } else {
        grant.client_credentials(call, Secret::InBody)?;
    }
    let is_older = call.path() == older_token_path();
    if is_older {
        grant.expect("resource", resources)?;
    } else {
        let scopes: Vec<_> = resources.iter().map(|resource| format!("{resource}/.default")).collect();
        grant.expect("scope", &scopes.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    grant.finish()?;
    let mut reply = call.issue(3599);
    if is_older {
        reply["expires_in"] = json!(reply["expires_in"].to_string());
    }
    ok(reply)
}

fn check_assertion(jwt: &Jwt) -> Result<(), String> {
    jwt.text("jti")?;
    jwt.seconds("nbf")?;
    let matches: Vec<_> = [("x5t", &SHA1_FOR_LEGACY_USE_ONLY), ("x5t#S256", &SHA256)]
        .into_iter()
        .filter_map(|(name, digest)| Some(*jwt.header.get(name)? == thumbprint(digest, CERTIFICATE.der())))
        .collect();
    ensure(!matches.is_empty() && !matches.contains(&false), "`x5t` or `x5t#S256` must name the certificate")
}
