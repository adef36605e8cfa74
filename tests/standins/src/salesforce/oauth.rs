//! The token endpoint and the sessions that it opens.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::id::record_id;
use super::org::{Org, Recent};
use super::settings::Settings;
use crate::service::request::{form_value, media_type};
use crate::{Reply, Request, RequestExt};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const SHARED_LOGIN_HOSTS: [&str; 2] = ["https://login.salesforce.com", "https://test.salesforce.com"];
const ASSERTION_LIFETIME_SECONDS: i64 = 180;

// Made at run time, so that the repository holds no private key.
static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).expect("generating an RSA key"));

/// The PKCS#8 key whose assertions every org in this process trusts.
pub fn private_key_pem() -> String {
    let encoded = STANDARD.encode(KEY.as_der().expect("encoding an RSA key").as_ref());
    let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"))
}

#[derive(Default)]
pub(super) struct Sessions {
    expiry_by_token: BTreeMap<String, Timestamp>,
    used_assertion_ids: BTreeSet<String>,
    recent_logins: Recent,
}

impl Sessions {
    pub(super) fn admits(&self, request: &Request, now: Timestamp) -> bool {
        let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        token.is_some_and(|token| self.is_live(token, now))
    }

    pub(super) fn is_live(&self, token: &str, now: Timestamp) -> bool {
        self.expiry_by_token.get(token).is_some_and(|&expiry| now < expiry)
    }

    pub(super) fn expire_all(&mut self) {
        self.expiry_by_token.values_mut().for_each(|expiry| *expiry = Timestamp::MIN);
    }

    pub(super) fn tokens(&self) -> Vec<String> {
        self.expiry_by_token.keys().cloned().collect()
    }
}

/// `error` and `error_description`.
type Refusal = (&'static str, &'static str);

const UNKNOWN_CLIENT: Refusal = ("invalid_client_id", "client identifier invalid");
const INVALID_ASSERTION: Refusal = ("invalid_grant", "invalid assertion");

pub(super) fn log_in(org: &mut Org, request: &Request, now: Timestamp) -> Reply {
    let origin = origin(request);
    if let Err((error, description)) = check_grant(org, request, &origin, now) {
        return Reply::json(400, &json!({ "error": error, "error_description": description }));
    }
    let Org { settings, sessions, usage, .. } = org;
    let secret = xxh3_128(format!("{}/{}", settings.org_id, sessions.expiry_by_token.len()).as_bytes());
    let token = format!("{:.15}!AQ.{secret:032x}", settings.org_id);
    sessions.expiry_by_token.insert(token.clone(), now + settings.session_timeout);
    sessions.recent_logins.record(now);
    usage.logins += 1;
    let mut grant = json!({
        "access_token": token,
        "scope": "api",
        "instance_url": settings.instance_url.as_ref().unwrap_or(&origin),
        "id": format!("{origin}/id/{}/{}", settings.org_id, record_id("005", 1)),
        "token_type": "Bearer",
    });
    // Clients cannot count on `issued_at`, so only one of the flows gives it.
    if form_value(request.body(), "assertion").is_none() {
        grant["issued_at"] = json!(now.as_millisecond().to_string());
    }
    Reply::json(200, &grant)
}

/// A request that came over no socket may name its host only in the URI.
fn origin(request: &Request) -> String {
    let host = request.header("host").or(request.uri().authority().map(|authority| authority.as_str()));
    format!("{}://{}", request.uri().scheme_str().unwrap_or("http"), host.unwrap_or("127.0.0.1"))
}

fn check_grant(org: &mut Org, request: &Request, origin: &str, now: Timestamp) -> Result<(), Refusal> {
    if request.method() != Method::POST {
        return Err(("invalid_request", "must use HTTP POST"));
    }
    let Org { settings, sessions, .. } = org;
    if sessions.recent_logins.count(SignedDuration::from_hours(1), now) >= settings.hourly_login_limit {
        return Err(("invalid_grant", "login rate exceeded"));
    }
    let is_form = media_type(request) == Some("application/x-www-form-urlencoded");
    let field = |name| form_value(request.body(), name).filter(|_| is_form).unwrap_or_default();
    match field("grant_type").as_str() {
        JWT_BEARER => {
            let claims = verified_claims(&field("assertion")).ok_or(INVALID_ASSERTION)?;
            check_claims(&claims, settings, origin, now)?;
            let replayed = claims.jti.is_some_and(|id| !sessions.used_assertion_ids.insert(id));
            if replayed { Err(("invalid_grant", "jti has already been used")) } else { Ok(()) }
        }
        "client_credentials" if SHARED_LOGIN_HOSTS.contains(&origin) => {
            Err(("invalid_grant", "request not supported on this domain"))
        }
        "client_credentials" if field("client_id") != settings.client_id => Err(UNKNOWN_CLIENT),
        "client_credentials" if field("client_secret") != settings.client_secret => {
            Err(("invalid_client", "invalid client credentials"))
        }
        "client_credentials" => Ok(()),
        _ => Err(("unsupported_grant_type", "grant type not supported")),
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    sub: String,
    aud: String,
    exp: i64,
    jti: Option<String>,
}

fn verified_claims(assertion: &str) -> Option<Claims> {
    let (signed, signature) = assertion.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    decode_part::<Header>(header).filter(|header| header.alg == "RS256")?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref());
    key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    decode_part(claims)
}

fn decode_part<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

fn check_claims(claims: &Claims, settings: &Settings, origin: &str, now: Timestamp) -> Result<(), Refusal> {
    let leeway = settings.assertion_leeway.as_secs();
    let seconds_left = claims.exp.saturating_sub(now.as_second());
    let is_usual = claims.aud == origin || SHARED_LOGIN_HOSTS.contains(&claims.aud.as_str());
    if claims.iss != settings.client_id {
        Err(UNKNOWN_CLIENT)
    } else if claims.sub != settings.username {
        Err(("invalid_grant", "user hasn't approved this consumer"))
    } else if !settings.audience.as_ref().map_or(is_usual, |only| claims.aud == *only) {
        Err(("invalid_grant", "audience is invalid"))
    } else if seconds_left < -leeway {
        Err(("invalid_grant", "expired authorization code"))
    } else if seconds_left > ASSERTION_LIFETIME_SECONDS + leeway {
        Err(INVALID_ASSERTION)
    } else {
        Ok(())
    }
}
