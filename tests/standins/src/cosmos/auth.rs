//! Master key signatures and Entra ID tokens.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::rest::{error, parse_date, percent_decoded};
use super::{Account, Settings};
use crate::service::request::{form_value, media_type};
use crate::{Reply, Request, RequestExt};

const LARGEST_SKEW: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(super) struct Tenant {
    /// With the time at which each expires, and its scope.
    issued: Vec<(String, Timestamp, String)>,
}

impl Tenant {
    pub(super) fn issue(&mut self, settings: &Settings, tenant: &str, request: &Request, now: Timestamp) -> Reply {
        let has = |name, value: &str| form_value(request.body(), name).is_some_and(|given| given == value);
        let is_form = request.method() == "POST" && media_type(request) == Some("application/x-www-form-urlencoded");
        let scope = form_value(request.body(), "scope").unwrap_or_default();
        let checks = [
            (is_form, 400, "invalid_request", "AADSTS900561: The endpoint only accepts a form by POST."),
            (tenant == settings.tenant_id, 400, "invalid_request", "AADSTS90002: Tenant not found."),
            (has("grant_type", "client_credentials"), 400, "unsupported_grant_type", "AADSTS70003: Unsupported."),
            (has("client_id", &settings.client_id), 400, "unauthorized_client", "AADSTS700016: No such application."),
            (has("client_secret", &settings.client_secret), 401, "invalid_client", "AADSTS7000215: Invalid secret."),
            (scope.ends_with("/.default"), 400, "invalid_scope", "AADSTS70011: The scope is not valid."),
        ];
        if let Some((_, status, code, description)) = checks.into_iter().find(|(holds, ..)| !holds) {
            return Reply::json(status, &json!({"error": code, "error_description": description}));
        }
        let token = format!("eyJ0eXAiOiJKV1QifQ.stand-in_{:04}.c2lnbmVk", self.issued.len());
        self.issued.push((token.clone(), now + settings.token_life, scope));
        let life = settings.token_life.as_secs();
        Reply::json(200, &json!({"token_type": "Bearer", "expires_in": life, "access_token": token}))
    }

    pub(super) fn expire_all(&mut self) {
        self.issued.iter_mut().for_each(|(_, expires, _)| *expires = Timestamp::MIN);
    }

    pub(super) fn tokens(&self) -> Vec<String> {
        self.issued.iter().map(|(token, ..)| token.clone()).collect()
    }
}

/// The refusal, unless the request may read resources of type `kind` under `link`.
pub(super) fn refusal(account: &Account, request: &Request, kind: &str, link: &str, now: Timestamp) -> Option<Reply> {
    let unauthorized = |message: &str| Some(error(401, 0, message));
    let Some(header) = request.header("authorization").filter(|header| !header.contains(['=', '&', '+', ' '])) else {
        return unauthorized("The authorization header is missing or is not URL-encoded.");
    };
    let Some((date, time)) = request.header("x-ms-date").and_then(|date| Some((date, parse_date(date)?))) else {
        return unauthorized("The x-ms-date header is missing or is not an RFC 1123 date.");
    };
    let header = percent_decoded(header);
    if let Some(token) = header.strip_prefix("type=aad&ver=1.0&sig=") {
        let live = account.tenant.issued.iter().find(|(issued, expires, _)| issued == token && now < *expires);
        let Some((.., scope)) = live else {
            return unauthorized("The provided AAD token is not valid or has expired.");
        };
        if *scope != account.settings.scope {
            let [given, taken] = [scope, &account.settings.scope].map(|scope| scope.trim_end_matches("/.default"));
            let message = format!(
                "Provided AAD token is intended for [{given}]. This database account accepts tokens intended for [{taken}]."
            );
            return Some(error(401, 5008, &message));
        }
        let message = "Request blocked by Auth: the principal does not have the required RBAC permissions.";
        return (!account.settings.has_reader_role).then(|| error(403, 5301, message));
    }
    let expected = signature(&account.settings.key, request.method().as_str(), kind, link, date);
    if header.strip_prefix("type=master&ver=1.0&sig=") != Some(&expected) {
        return unauthorized("The input authorization token can't serve the request. The wrong key is being used.");
    }
    let is_stale = now.duration_since(time).abs() > LARGEST_SKEW;
    is_stale.then(|| error(403, 0, "The authorization token is not valid at the current time."))
}

pub(super) fn signature(key: &str, verb: &str, kind: &str, link: &str, date: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(key).expect("a key in base64"));
    let lines = [&verb.to_lowercase(), kind, link, &date.to_lowercase(), "", ""];
    BASE64_STANDARD.encode(hmac::sign(&key, lines.join("\n").as_bytes()))
}
