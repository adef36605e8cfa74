//! Requests to one API during one poll.

use std::sync::OnceLock;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tidemark_core::config::{HttpConfig, Method, SourceConfig};
use tidemark_core::http::{Http, Page, Tokens, date, request};
use tidemark_core::json::text_of;
use tidemark_core::{Changes, Fault, Opened, Secret};
use url::Url;

/// Takes the place of a secret in a URL that is stored.
const CONFIGURED: &str = "(configured)";
/// In the name of a header or a parameter. A value from a reference is hidden whatever its name.
const SIGNS_OF_A_SECRET: [&str; 7] = ["auth", "token", "key", "secret", "pass", "cookie", "sig"];

/// One request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ask {
    /// The configured request with these parameters.
    With(Vec<(String, Value)>),
    /// These parameters, without `query` and `body`.
    Only(Vec<(String, Value)>),
    /// These parameters, and of the configured ones only the credentials.
    Alone(Vec<(String, Value)>),
    /// A link that the API gave.
    Link(String),
}

pub(crate) struct Api {
    pub name: String,
    pub config: HttpConfig,
    pub http: Http,
    /// Whether an error may quote what a reply with a good status says. That may hold a value which a transform hides.
    pub may_quote: bool,
    /// Known once an item has come back with another content.
    pub changes: OnceLock<Changes>,
    tokens: Tokens,
    /// The reply that gave the clock, which the poll's first request will probably want too.
    opening: Mutex<Option<(Ask, Page)>>,
    /// Those of the last reply, which may ask for a pause before the next request.
    last_headers: Mutex<HeaderMap>,
}

fn names_a_secret(name: &str) -> bool {
    SIGNS_OF_A_SECRET.iter().any(|sign| name.to_ascii_lowercase().contains(sign))
}

/// Every string at any depth, with its path.
fn texts_in(path: String, value: &Value) -> Vec<(String, Secret)> {
    match value {
        Value::String(text) => vec![(path, Secret::new(text))],
        Value::Array(items) => items.iter().flat_map(|item| texts_in(path.clone(), item)).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(name, it)| texts_in(format!("{path}.{name}"), it)).collect()
        }
        _ => Vec::new(),
    }
}

impl Api {
    pub(crate) fn new(source: &SourceConfig, config: HttpConfig, http: Http, tokens: Tokens) -> Self {
        let url = config.url();
        let in_url = url.query_pairs().map(|(name, value)| (name.into_owned(), Secret::new(value)));
        let in_body = config.body().into_iter().flat_map(|(name, value)| texts_in(name, &value));
        for (name, value) in config.headers.clone().into_iter().chain(config.query.clone()).chain(in_url).chain(in_body)
        {
            if names_a_secret(&name) {
                http.hide(&value);
                // A server may echo a credential without its scheme.
                value.expose().split_once(' ').inspect(|(_, credential)| http.hide(&Secret::new(*credential)));
            }
        }
        let (changes, opening, last_headers) = Default::default();
        let (name, may_quote) = (source.name.clone(), !source.has_transforms());
        Self { name, config, http, may_quote, changes, tokens, opening, last_headers }
    }

    /// Reads the API's clock from its reply to `first`. An API that sends no `Date` is taken to agree with ours.
    pub(crate) async fn open(&self, first: Ask) -> Result<Opened, Fault> {
        let reply = self.send(&first).await?;
        // An error may be a proxy's, whose clock is not the API's.
        let now = date(reply.headers()).filter(|_| reply.status().as_u16() < 400).unwrap_or_else(|| self.likely_time());
        *self.opening.lock() = Some((first, reply));
        Ok(Opened::new(now, &self.name))
    }

    pub(crate) fn likely_time(&self) -> Timestamp {
        self.http.signing_time()
    }

    /// The reply, whatever its status, and not yet decompressed.
    pub(crate) async fn send(&self, ask: &Ask) -> Result<Page, Fault> {
        if let Some((_, reply)) = self.opening.lock().take().filter(|(first, _)| first == ask) {
            return Ok(reply);
        }
        let last_headers = self.last_headers.lock().clone();
        self.http.keep_to_rate_limit(&last_headers).await?;
        let (url, body) = (self.url(ask)?, self.body(ask));
        let method = if self.config.method == Method::Post { http::Method::POST } else { http::Method::GET };
        let (credentials, mut refused) = (self.config.client_credentials(), None);
        loop {
            let token = match &credentials {
                Some(credentials) => Some(self.tokens.get(&self.http, credentials, refused.as_ref()).await?),
                None => None,
            };
            let headers = self.headers(token.as_ref())?;
            let reply =
                self.http.fetch_undecoded(|| request(method.clone(), &url, headers.clone(), body.clone())).await?;
            if reply.status() != 401 || token.is_none() || refused.is_some() {
                *self.last_headers.lock() = reply.headers().clone();
                return Ok(reply);
            }
            refused = token;
        }
    }

    /// The fault for a reply that is no success.
    pub(crate) fn refusal(&self, reply: &Page) -> Fault {
        match (self.http.refusal("the API", reply), reply.status().as_u16()) {
            (Fault::Failed(said), 401 | 403) => Fault::Failed(format!("{said}; check the credentials and their scope")),
            (Fault::Failed(said), 300..=399) => {
                Fault::Failed(format!("{said}; redirects are not followed, so correct `url`"))
            }
            (fault, _) => fault,
        }
    }

    /// A link in the reply to `ask`, made absolute and fit to be stored.
    pub(crate) fn link(&self, ask: &Ask, link: &str) -> Result<String, Fault> {
        let mut url = self.own(self.url(ask)?.join(link).ok())?;
        let configured = self.url(&Ask::With(Vec::new()))?;
        let is_ours = |name: &str, value: &str| {
            self.http.holds_secret(value) && configured.query_pairs().any(|pair| pair.0 == name && pair.1 == value)
        };
        if url.query_pairs().any(|(name, value)| is_ours(&name, &value)) {
            replace_values(&mut url, |name, value| is_ours(name, value).then(|| CONFIGURED.to_owned()));
        }
        if url.path() == configured.path() && self.http.holds_secret(url.path()) {
            url.set_path(CONFIGURED);
        }
        Ok(url.into())
    }

    /// Fails for a link to another origin, which must never get the credentials.
    pub(crate) fn own(&self, url: Option<Url>) -> Result<Url, Fault> {
        let url = url.ok_or_else(|| Fault::Failed("the link to the next page is not a URL".to_owned()))?;
        if url.origin() == self.config.url().origin() {
            return Ok(url);
        }
        let origin = url.origin().ascii_serialization();
        Err(Fault::Failed(format!(
            "the next page is at another origin, {origin}, which gets no credentials; check `url`"
        )))
    }

    pub(crate) fn url(&self, ask: &Ask) -> Result<Url, Fault> {
        let mut url = self.config.url();
        let fixed = self.config.query.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let mut pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        let params = match ask {
            Ask::With(params) => {
                pairs.extend(fixed);
                params
            }
            Ask::Only(params) => params,
            Ask::Alone(params) => {
                pairs.extend(fixed);
                pairs.retain(|(name, _)| names_a_secret(name));
                params
            }
            Ask::Link(link) => {
                let configured = url;
                let mut url = self.own(link.parse().ok())?;
                if url.path().trim_start_matches('/') == CONFIGURED {
                    url.set_path(configured.path());
                }
                pairs.extend(fixed);
                if url.query_pairs().any(|(_, value)| value == CONFIGURED) {
                    let configured = |name: &str| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone());
                    replace_values(&mut url, |name, value| configured(name).filter(|_| value == CONFIGURED));
                }
                return Ok(url);
            }
        };
        for (name, value) in params.iter().filter(|_| !self.config.sends_params_in_body()) {
            pairs.retain(|pair| pair.0 != *name);
            pairs.push((name.clone(), text_of(&value.to_string()).into_owned()));
        }
        url.set_query(None);
        if !pairs.is_empty() {
            url.query_pairs_mut().extend_pairs(pairs);
        }
        Ok(url)
    }

    fn body(&self, ask: &Ask) -> Bytes {
        let (mut body, params) = match ask {
            _ if self.config.method == Method::Get => return Bytes::new(),
            Ask::With(params) => (self.config.body(), &params[..]),
            Ask::Only(params) => (Map::new(), &params[..]),
            Ask::Alone(params) => {
                (self.config.body().into_iter().filter(|(name, _)| names_a_secret(name)).collect(), &params[..])
            }
            Ask::Link(_) => (self.config.body(), &[][..]),
        };
        for (path, value) in params.iter().filter(|_| self.config.sends_params_in_body()) {
            insert(&mut body, path, value.clone());
        }
        Value::from(body).to_string().into()
    }

    fn headers(&self, oauth_token: Option<&Secret>) -> Result<HeaderMap, Fault> {
        let config = &self.config;
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json, application/x-ndjson;q=0.9, */*;q=0.1")),
            (ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
        ]);
        if config.method == Method::Post {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        for (name, value) in &config.headers {
            // Both were checked with the config.
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.expose())) {
                headers.insert(name, value);
            }
        }
        let authorization = match (oauth_token, &config.token, &config.username, &config.password) {
            (Some(token), ..) => self.http.secret_header("Bearer ", token)?,
            (_, Some(token), ..) => self.http.secret_header(&format!("{} ", config.token_scheme()), token)?,
            (.., Some(username), Some(password)) => self.http.basic_auth(username, password)?,
            _ => return Ok(headers),
        };
        headers.insert(AUTHORIZATION, authorization);
        Ok(headers)
    }

    /// The watermark's parameter, through its template.
    pub(crate) fn position_param(&self, value: Value) -> Option<(String, Value)> {
        let mark = &self.config.watermark;
        let filled = mark.template.as_ref().map(|template| template.replace("{}", &text_of(&value.to_string())).into());
        Some((mark.param.clone()?, filled.unwrap_or(value)))
    }
}

fn replace_values(url: &mut Url, replacement: impl Fn(&str, &str) -> Option<String>) {
    let pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    let pairs = pairs.into_iter().map(|(name, value)| (replacement(&name, &value).unwrap_or(value), name));
    url.query_pairs_mut().clear().extend_pairs(pairs.map(|(value, name)| (name, value)));
}

fn insert(object: &mut Map<String, Value>, path: &str, value: Value) {
    match path.split_once('.') {
        Some((first, rest)) => {
            let mut inner = object.get(first).and_then(Value::as_object).cloned().unwrap_or_default();
            insert(&mut inner, rest, value);
            object.insert(first.to_owned(), inner.into())
        }
        None => object.insert(path.to_owned(), value),
    };
}
