//! OAuth2 client credentials, with tokens kept while the process is warm.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use serde_json::{Map, Value};
use url::Url;

use super::{Http, Page, is_html, request};
use crate::model::time::TimeExt;
use crate::model::{Fault, Secret};

/// For a reply that does not say.
const USUAL_LIFE: Duration = Duration::from_hours(1);

/// What a token is asked for with.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientCredentials {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: Secret,
    /// Further form fields, such as `scope`.
    pub fields: Vec<(&'static str, String)>,
    /// Sends the id and the secret as basic authentication, not in the form.
    pub as_basic_auth: bool,
}

impl ClientCredentials {
    pub fn new(token_url: Url, client_id: &str, client_secret: Secret) -> Self {
        Self { token_url, client_id: client_id.to_owned(), client_secret, fields: Vec::new(), as_basic_auth: false }
    }

    pub fn field(mut self, name: &'static str, value: Option<&str>) -> Self {
        self.fields.extend(value.map(|value| (name, value.to_owned())));
        self
    }
}

/// Clones share their tokens.
#[derive(Clone, Default)]
pub struct Tokens(Arc<tokio::sync::Mutex<Vec<Kept>>>);

struct Kept {
    credentials: ClientCredentials,
    token: Secret,
    renew_at: Timestamp,
}

impl Tokens {
    /// A token other than `refused`. Callers that were refused the same one share one new token.
    pub async fn get(
        &self,
        http: &Http,
        credentials: &ClientCredentials,
        refused: Option<&Secret>,
    ) -> Result<Secret, Fault> {
        let mut kept = self.0.lock().await;
        let now = http.runtime.now();
        kept.retain(|kept| now < kept.renew_at && Some(&kept.token) != refused);
        if let Some(kept) = kept.iter().find(|kept| kept.credentials == *credentials) {
            return Ok(kept.token.clone());
        }
        let (token, life) = ask(http, credentials).await?;
        kept.push(Kept {
            credentials: credentials.clone(),
            token: token.clone(),
            renew_at: now.plus(life - life / 10),
        });
        Ok(token)
    }
}

async fn ask(http: &Http, credentials: &ClientCredentials) -> Result<(Secret, Duration), Fault> {
    let ClientCredentials { token_url, client_id, client_secret, fields, as_basic_auth } = credentials;
    http.hide(client_secret);
    let mut headers = HeaderMap::from_iter([
        (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
        (ACCEPT, HeaderValue::from_static("application/json")),
    ]);
    let mut pairs = vec![("grant_type", "client_credentials")];
    pairs.extend(fields.iter().map(|(name, value)| (*name, value.as_str())));
    if *as_basic_auth {
        // RFC 6749, section 2.3.1.
        let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let secret = Secret::new(encode(client_secret.expose()));
        headers.insert(AUTHORIZATION, http.basic_auth(&encode(client_id), &secret)?);
    } else {
        pairs.extend([("client_id", client_id.as_str()), ("client_secret", client_secret.expose())]);
    }
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let reply = http.fetch(|| request(Method::POST, token_url, headers.clone(), form.clone().into())).await?;
    granted(http, &reply)
}

/// The token in a reply, and how long it lives.
fn granted(http: &Http, reply: &Page) -> Result<(Secret, Duration), Fault> {
    let fields = fields_of(reply.body());
    let text = |name: &str| fields.get(name)?.as_str().map(str::trim).filter(|text| !text.is_empty());
    for token in ["access_token", "refresh_token", "id_token"].into_iter().filter_map(text) {
        http.hide(&Secret::new(token));
    }
    let said = match (text("access_token"), text("error")) {
        _ if !reply.status().is_success() || is_html(reply.body()) => match http.refusal("the token endpoint", reply) {
            throttled @ Fault::Throttled(_) => return Err(throttled),
            refusal => refusal.to_string(),
        },
        (Some(token), _) => {
            let seconds = fields.get("expires_in").and_then(Value::as_f64).or_else(|| text("expires_in")?.parse().ok());
            // Some say 0 or -1 for a token that never expires. One that does is renewed at its first 401.
            let life = seconds.filter(|seconds| *seconds > 0.0).and_then(|it| Duration::try_from_secs_f64(it).ok());
            return Ok((Secret::new(token), life.unwrap_or(USUAL_LIFE)));
        }
        (None, Some(error)) => {
            let said = format!("{error} {}", text("error_description").unwrap_or_default());
            format!("the token endpoint sent no access token but an error: {}", http.excerpt(said.as_bytes()))
        }
        // It may hold a token that we could not read, and so cannot hide.
        (None, None) => "the token endpoint sent no access token".to_owned(),
    };
    Err(Fault::Failed(format!("{said}; check the token URL, the client's id and secret, and the scope")))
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
