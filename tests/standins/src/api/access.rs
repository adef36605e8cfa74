//! Credentials, and the OAuth2 client credentials grant.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use super::{Auth, Refusal};
use crate::service::request::{form_value, media_type};
use crate::{Reply, Request, RequestExt};

/// The access tokens given out, each with its expiry.
#[derive(Default)]
pub(super) struct Logins(Vec<(String, Timestamp)>);

impl Logins {
    pub(super) fn issued(&self) -> Vec<String> {
        self.0.iter().map(|(token, _)| token.clone()).collect()
    }

    pub(super) fn revoke(&mut self) {
        for (_, expiry) in &mut self.0 {
            *expiry = Timestamp::MIN;
        }
    }

    pub(super) fn grant(&mut self, request: &Request, auth: &Auth, now: Timestamp) -> Result<Reply, Refusal> {
        let Auth::OAuth2 { client_id, client_secret, as_basic_auth, scope, lifetime } = auth else {
            return Err(Refusal(404, "no such path".into()));
        };
        if request.method() != Method::POST || media_type(request) != Some("application/x-www-form-urlencoded") {
            return Err(Refusal::bad_request("invalid_request"));
        }
        let field = |name| form_value(request.body(), name);
        if field("grant_type").as_deref() != Some("client_credentials") {
            return Err(Refusal::bad_request("unsupported_grant_type"));
        }
        // RFC 6749 allows a client only one way to authenticate in a request.
        let client = match (as_basic_auth, basic_auth(request), field("client_secret")) {
            (true, Some((id, secret)), None) => Some((form_decode(&id), form_decode(&secret))),
            (false, None, secret) => field("client_id").zip(secret),
            _ => None,
        };
        if client != Some((client_id.clone(), client_secret.clone())) {
            return Err(Refusal(401, "invalid_client".into()));
        }
        if field("scope") != *scope {
            return Err(Refusal::bad_request("invalid_scope"));
        }
        let token = format!("access-token-{:04}-Zk3vQ9", self.0.len());
        self.0.push((token.clone(), now + *lifetime));
        Ok(Reply::json(200, &json!({"access_token": token, "token_type": "bearer", "expires_in": lifetime.as_secs()})))
    }

    pub(super) fn admit(&self, request: &Request, auth: &Auth, now: Timestamp) -> Result<(), Refusal> {
        let is_known = match auth {
            Auth::None => true,
            Auth::Header(name, value) => request.header(name) == Some(value),
            Auth::Query(name, value) => request.param(name).as_ref() == Some(value),
            Auth::Basic(username, password) => basic_auth(request) == Some((username.clone(), password.clone())),
            Auth::OAuth2 { .. } => {
                let shown = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
                self.0.iter().any(|(token, expiry)| shown == Some(token) && now < *expiry)
            }
        };
        if is_known { Ok(()) } else { Err(Refusal(401, "the credentials are missing, wrong or expired".into())) }
    }
}

fn basic_auth(request: &Request) -> Option<(String, String)> {
    let pair = STANDARD.decode(request.header("authorization")?.strip_prefix("Basic ")?).ok()?;
    let (username, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some((username.to_owned(), password.to_owned()))
}

/// RFC 6749 has the client form-encode its id and secret before it joins them.
fn form_decode(text: &str) -> String {
    form_value(format!("value={text}").as_bytes(), "value").unwrap_or_default()
}
