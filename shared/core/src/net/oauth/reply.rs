//! What a token endpoint answers.

use std::time::Duration;

use serde_json::{Map, Value};

use super::Grant;
use crate::model::time::{TimeExt, read_time};
use crate::model::{Fault, Secret};
use crate::net::{Http, Page, date, header_text, is_html};

/// For a reply that does not say.
const USUAL_LIFE: Duration = Duration::from_hours(1);
const ROTATES: &str = "the token endpoint has replaced the refresh token. Tidemark stores no credentials, so the next \
    run would send the old one and be locked out; use a refresh token that does not rotate, or another grant";

pub(super) struct Granted {
    pub token: Secret,
    pub life: Duration,
    /// Whether each request with it needs a DPoP proof.
    pub is_bound: bool,
}

pub(super) fn granted(http: &Http, grant: &Grant, reply: &Page) -> Result<Granted, Fault> {
    let (fields, name) = (fields_of(reply.body()), grant.token_field.as_deref().unwrap_or("access_token"));
    let text = |name: &str| fields.get(name)?.as_str().map(str::trim).filter(|text| !text.is_empty());
    for token in [name, "access_token", "refresh_token", "id_token"].into_iter().filter_map(text) {
        http.hide(&Secret::new(token));
    }
    let said = match (text(name), text("error")) {
        _ if !reply.status().is_success() || is_html(reply.body()) => match http.refusal("the token endpoint", reply) {
            throttled @ Fault::Throttled(_) => return Err(throttled),
            refusal => refusal.to_string(),
        },
        (Some(token), _) => {
            let sent = grant.refresh_token.as_ref().map(|sent| sent.expose().trim());
            if sent.zip(text("refresh_token")).is_some_and(|(sent, given)| sent != given) {
                return Err(Fault::Failed(ROTATES.to_owned()));
            }
            let seconds = fields.get("expires_in").and_then(Value::as_f64).or_else(|| text("expires_in")?.parse().ok());
            let until_expiry = || Some(read_time(text("expires_at")?)?.elapsed_since(date(reply.headers())?));
            let life = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).or_else(until_expiry);
            // Some say 0 or -1 for a token that never expires. One that does is renewed at its first 401.
            let life = life.filter(|life| !life.is_zero()).unwrap_or(USUAL_LIFE);
            let is_bound = text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
            return Ok(Granted { token: Secret::new(token), life, is_bound });
        }
        (None, Some(error)) => {
            let said = format!("{error} {}", text("error_description").unwrap_or_default());
            format!("the token endpoint sent no access token but an error: {}", http.excerpt(said.as_bytes()))
        }
        // It may hold a token that we could not read, and so cannot hide.
        (None, None) => "the token endpoint sent no access token".to_owned(),
    };
    Err(Fault::Failed(format!("{said}; {}", grant.advice())))
}

/// The nonce that a refusal asks the next DPoP proof to hold.
pub(super) fn wanted_nonce(reply: &Page) -> Option<String> {
    let is_asked_for = fields_of(reply.body()).get("error").is_some_and(|error| error == "use_dpop_nonce");
    header_text(reply.headers(), "dpop-nonce").filter(|_| is_asked_for).map(Into::into)
}

/// From JSON, or from a form, which some servers answer with.
fn fields_of(body: &[u8]) -> Map<String, Value> {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.starts_with(['{', '[', '<']) {
        return serde_json::from_str(text).unwrap_or_default();
    }
    url::form_urlencoded::parse(text.as_bytes()).map(|(name, value)| (name.into_owned(), value.into())).collect()
}
