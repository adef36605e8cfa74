//! The two OAuth flows.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use tidemark_core::config::{OrgConfig, OrgLogin};
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Secret};
use tidemark_core::net::{Http, JwtKey, Page, date, request};
use url::Url;

const ASSERTION_LIFE: Duration = Duration::from_mins(3);
const PRODUCTION: &str = "https://login.salesforce.com";
const SANDBOXES: &str = "https://test.salesforce.com";

pub(crate) struct Session {
    pub token: Secret,
    pub instance_url: Url,
    pub org_id: String,
    /// Salesforce's clock less ours, at the login.
    pub skew: SignedDuration,
    /// How much more it may be, since the login took time.
    pub skew_slack: Duration,
    /// On Salesforce's clock.
    pub started: Option<Timestamp>,
}

pub(crate) async fn log_in(http: &Http, org: &OrgConfig) -> Result<Session, Fault> {
    let (asked, mut audiences) = (http.signing_time(), audiences(org).into_iter());
    let audience = audiences.next().unwrap_or_default();
    let mut reply = ask(http, org, &audience, SignedDuration::ZERO).await?;
    let skew = date(reply.headers()).map_or(SignedDuration::ZERO, |theirs| theirs.duration_since(http.signing_time()));
    let skew_slack = http.signing_time().elapsed_since(asked);
    // An assertion is judged by Salesforce's clock.
    let is_signed = matches!(org.login(), Some(OrgLogin::JwtBearer { .. }));
    if reply.status() == 400 && is_signed && skew.unsigned_abs() > Duration::from_secs(30) {
        reply = ask(http, org, &audience, skew).await?;
    }
    while is_signed
        && reason_in(&reply).is_some_and(|reason| reason.contains("audience"))
        && let Some(audience) = audiences.next()
    {
        reply = ask(http, org, &audience, skew).await?;
    }

    #[derive(Deserialize)]
    struct Granted {
        access_token: Secret,
        instance_url: String,
        id: String,
    }
    let granted = serde_json::from_slice::<Granted>(reply.body()).ok().filter(|_| reply.status() == 200);
    let granted = granted.ok_or_else(|| refusal(http, &reply))?;
    let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == org.login_url().scheme();
    let instance_url = Url::parse(&granted.instance_url).ok().filter(is_safe);
    let org_id = granted.id.trim_end_matches('/').rsplit('/').nth(1).filter(|id| !id.is_empty());
    match (instance_url, org_id) {
        (Some(instance_url), Some(id)) => Ok(Session {
            token: granted.access_token,
            instance_url,
            org_id: id.into(),
            skew,
            skew_slack,
            started: date(reply.headers()),
        }),
        _ => Err(Fault::Failed("the login's reply has no usable `instance_url` or `id`; check `login_url`".into())),
    }
}

/// What to put in an assertion's `aud`, the likeliest first. Some orgs take only My Domain, and some only a shared host.
fn audiences(org: &OrgConfig) -> Vec<String> {
    let own = org.login_url().origin().ascii_serialization();
    match org.audience() {
        Some(audience) => vec![audience.to_owned()],
        None if own == PRODUCTION || own == SANDBOXES => vec![own],
        None => vec![own, PRODUCTION.to_owned(), SANDBOXES.to_owned()],
    }
}

async fn ask(http: &Http, org: &OrgConfig, audience: &str, skew: SignedDuration) -> Result<Page, Fault> {
    let mut url = org.login_url().clone();
    let base = url.path().trim_end_matches('/').trim_end_matches("/services/oauth2/token").to_owned();
    url.set_path(&format!("{base}/services/oauth2/token"));
    let headers = HeaderMap::from_iter([
        (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
        (ACCEPT, HeaderValue::from_static("application/json")),
    ]);
    http.naming("`login_url`")
        .fetch(|| {
            let now = http.signing_time();
            request(
                Method::POST,
                &url,
                headers.clone(),
                form(http, org, audience, now.checked_add(skew).unwrap_or(now))?.into(),
            )
        })
        .await
}

fn form(http: &Http, org: &OrgConfig, audience: &str, now: Timestamp) -> Result<String, Fault> {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    match org.login() {
        Some(OrgLogin::ClientCredentials { client_secret }) => {
            http.hide(client_secret);
            form.append_pair("grant_type", "client_credentials");
            form.append_pair("client_id", org.client_id()).append_pair("client_secret", client_secret.expose());
        }
        Some(OrgLogin::JwtBearer { username, private_key }) => {
            let assertion = assertion(org, username, private_key, audience, now)?;
            http.hide(&assertion);
            form.append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
            form.append_pair("assertion", assertion.expose());
        }
        None => return Err(Fault::Failed("the org has no credentials".into())),
    }
    Ok(form.finish())
}

fn assertion(
    org: &OrgConfig,
    username: &str,
    private_key: &Secret,
    audience: &str,
    now: Timestamp,
) -> Result<Secret, Fault> {
    let claims = json!({
        "iss": org.client_id(),
        "sub": username,
        "aud": audience,
        "exp": now.plus(ASSERTION_LIFE).as_second(),
    });
    let key = JwtKey::parse(private_key.expose()).map_err(|why| Fault::Failed(format!("`private_key`: {why}")))?;
    key.sign(json!({"typ": "JWT"}), &claims)
}

/// `error: error_description`.
fn reason_in(reply: &Page) -> Option<String> {
    let body: Value = serde_json::from_slice(reply.body()).ok()?;
    Some(format!("{}: {}", body["error"].as_str()?, body["error_description"].as_str().unwrap_or_default()))
}

fn remedy_for(reason: &str) -> &'static str {
    if reason.starts_with("app_not_found") {
        "set `login_url` to the org's My Domain URL, which a sandbox needs, as does `audience` if that is set; \
         and check that `client_id` is of an app in this org, since a refreshed sandbox needs its own"
    } else if reason.contains("audience") {
        "set `audience` to the URL that the org expects, and `login_url` to its My Domain URL"
    } else {
        "check the org's credentials, and that the app allows this flow and this user"
    }
}

fn refusal(http: &Http, reply: &Page) -> Fault {
    let (said, remedy) = match reason_in(reply) {
        Some(reason) => (http.excerpt(reason.as_bytes()), remedy_for(&reason)),
        // It may hold a token that we could not read, and so cannot hide.
        None if String::from_utf8_lossy(reply.body()).contains("access_token") => {
            ("a token reply that cannot be read".to_owned(), "check `login_url`")
        }
        None => (http.excerpt(reply.body()), "if it goes on, check `login_url`"),
    };
    Fault::Failed(format!("the Salesforce login answered {} with {said}; {remedy}", reply.status().as_u16()))
}
