//! Hand-made requests to each stand-in.

mod logins;
mod paging;
mod quirks;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::account::*;
use super::{Event, Product, Saas};
use crate::{ManualClock, Reply, Service};

const ORIGIN: &str = "http://api-test.example.com";
/// 2026-01-01T00:05:00Z.
const NOW: Timestamp = Timestamp::constant(1_767_225_900, 0);
const DUO_DATE: &str = "Thu, 01 Jan 2026 00:05:00 -0000";

type Pairs = Vec<(&'static str, String)>;

fn pairs(pairs: &[(&'static str, &str)]) -> Pairs {
    pairs.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}

fn encode(fields: &[(&str, impl AsRef<str>)]) -> String {
    Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

fn body(reply: &Reply) -> Value {
    serde_json::from_str(&reply.body_text()).unwrap_or_default()
}

fn header(reply: &Reply, name: &str) -> Option<String> {
    reply.headers.get(name).map(|value| value.to_str().unwrap().to_owned())
}

fn probes(reply: &Reply) -> Vec<u64> {
    reply.body_text().split("probe-").skip(1).filter_map(|rest| rest.split_once("-end")?.0.parse().ok()).collect()
}

fn sign(header: &Value, claims: &Value) -> String {
    let key = RsaKeyPair::from_der(pem::parse(pkcs1_private_key_pem()).unwrap().contents()).unwrap();
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}

fn hash(algorithm: &'static digest::Algorithm, bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(digest::digest(algorithm, bytes))
}

/// The fields of a right login with a secret, and whether that goes in Basic.
fn secret_login(product: Product) -> Option<(Pairs, bool)> {
    let client = ("grant_type", "client_credentials");
    let fields: &[_] = match product {
        Product::Auth0 => &[client, ("audience", "https://api-test.example.com/api/v2/")],
        Product::Bitwarden => &[client, ("scope", "api.organization")],
        Product::Box => &[client, ("box_subject_type", "enterprise"), ("box_subject_id", ENTERPRISE_ID)],
        Product::Dropbox | Product::Workday => &[("grant_type", "refresh_token"), ("refresh_token", REFRESH_TOKEN)],
        Product::Entra => &[client, ("scope", "https://graph.microsoft.com/.default")],
        Product::JumpCloud => &[client, ("scope", "api")],
        Product::Microsoft365 => &[client, ("scope", "https://manage.office.com/.default")],
        Product::PagerDuty => &[client, ("scope", "as_account-us.example audit_records.read")],
        Product::Snyk | Product::Tailscale => &[client],
        Product::Zendesk => &[client, ("scope", "read")],
        Product::Zoom => &[("grant_type", "account_credentials"), ("account_id", ACCOUNT_ID)],
        _ => return None,
    };
    let as_basic = matches!(product, Product::JumpCloud | Product::Zoom);
    let secret = pairs(if as_basic { &[] } else { &[("client_id", CLIENT_ID), ("client_secret", CLIENT_SECRET)] });
    Some(([pairs(fields), secret].concat(), as_basic))
}

fn google_claims() -> Value {
    let (now, scope) = (NOW.as_second(), "https://www.googleapis.com/auth/admin.reports.audit.readonly");
    let aud = "https://oauth2.googleapis.com/token";
    json!({"iss": SERVICE_ACCOUNT, "sub": EMAIL, "aud": aud, "scope": scope, "iat": now, "exp": now + 3600})
}

struct Client {
    saas: Saas,
    clock: ManualClock,
    headers: Pairs,
}

impl Client {
    fn anonymous(product: Product) -> Self {
        let clock = ManualClock::at(NOW);
        Self { saas: Saas::new(clock.clock(), product), clock, headers: pairs(&[("user-agent", "test")]) }
    }

    /// Logged in, with no rate limit to speak of.
    fn new(product: Product) -> Self {
        let mut client = Self::anonymous(product);
        client.saas.limit_calls(1_000_000, SignedDuration::from_secs(1));
        let bearer = |reply: Reply| format!("Bearer {}", body(&reply)["access_token"].as_str().unwrap());
        let authorization = match (secret_login(product), product) {
            (Some((fields, as_basic)), _) => bearer(client.log_in_with_secret(&fields, as_basic)),
            (_, Product::GoogleWorkspace) => bearer(client.assert(&sign(&json!({"alg": "RS256"}), &google_claims()))),
            (_, Product::Jira | Product::Confluence) => basic(EMAIL, TOKEN),
            (_, Product::Okta) => format!("SSWS {TOKEN}"),
            _ => format!("Bearer {TOKEN}"),
        };
        client.headers.extend(pairs(&[
            ("authorization", &authorization),
            ("x-org-id", ORG_ID),
            ("accept", "application/vnd.pagerduty+json;version=2"),
        ]));
        client
    }

    /// Events 0 to `count`, three to a second, from half an hour ago.
    fn fill(&self, stream: &str, count: u64) {
        let time = |number: u64| NOW + SignedDuration::from_secs(number as i64 / 3 - 1800);
        self.saas.add(stream, (0..count).map(|number| Event::new(number, time(number))));
    }

    fn send(&self, method: &str, url: &str, headers: &[(&'static str, &str)], body: String) -> Reply {
        let url = if url.starts_with('/') { format!("{ORIGIN}{url}") } else { url.to_owned() };
        let mut request = http::Request::builder().method(method).uri(url).body(body.into()).unwrap();
        for (name, value) in self.headers.iter().cloned().chain(pairs(headers)) {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        self.saas.handle(request)
    }

    fn get(&self, url: &str) -> Reply {
        if self.saas.product() != Product::Duo {
            return self.send("GET", url, &[], String::new());
        }
        let (path, query) = url.split_once('?').unwrap();
        let mut query: Vec<_> = query.split('&').collect();
        query.sort_unstable();
        let text = format!("{DUO_DATE}\nGET\napi-test.example.com\n{path}\n{}", query.join("&"));
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, SECRET_KEY.as_bytes()), text.as_bytes());
        let authorization = basic(INTEGRATION_KEY, &hex::encode(signature));
        self.send("GET", url, &[("date", DUO_DATE), ("authorization", &authorization)], String::new())
    }

    fn post(&self, url: &str, body: &Value) -> Reply {
        self.send("POST", url, &[("content-type", "application/json")], body.to_string())
    }

    fn log_in(&self, fields: &Pairs, headers: &[(&'static str, &str)]) -> Reply {
        let headers = [headers, &[("content-type", "application/x-www-form-urlencoded")]].concat();
        self.send("POST", &self.saas.product().token_path().unwrap(), &headers, encode(fields))
    }

    fn log_in_with_secret(&self, fields: &Pairs, as_basic: bool) -> Reply {
        let authorization = basic(CLIENT_ID, CLIENT_SECRET);
        self.log_in(fields, Vec::from_iter(as_basic.then_some(("authorization", authorization.as_str()))).as_slice())
    }

    /// Shows a JWT in the way that the product takes one.
    fn assert(&self, jwt: &str) -> Reply {
        self.assert_with(jwt, &[])
    }

    fn assert_with(&self, jwt: &str, headers: &[(&'static str, &str)]) -> Reply {
        let client = |scope| {
            pairs(&[
                ("grant_type", "client_credentials"),
                ("client_id", CLIENT_ID),
                ("scope", scope),
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", jwt),
            ])
        };
        let fields = match self.saas.product() {
            Product::Entra => client("https://graph.microsoft.com/.default"),
            Product::Okta => client("okta.logs.read"),
            Product::GitHub => return self.log_in(&Vec::new(), &[("authorization", &format!("Bearer {jwt}"))]),
            _ => pairs(&[("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", jwt)]),
        };
        self.log_in(&fields, headers)
    }
}
