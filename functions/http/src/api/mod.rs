//! Requests to one API during one poll.

mod storable;

use std::sync::OnceLock;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tidemark_core::config::{HttpConfig, Method, SourceConfig};
use tidemark_core::decode::json::text_of;
use tidemark_core::model::Changes;
use tidemark_core::model::{Fault, Mark, Secret};
use tidemark_core::net::{Http, Page, Tokens, date, request};
use tidemark_core::source::Opened;
use url::Url;

use crate::auth::{Credential, Login};

/// One request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ask {
    /// The configured request with these parameters.
    With(Vec<(String, Value)>),
    /// These parameters, without `body`, and of `query` only the credentials.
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
    /// Whether an error may quote what a reply says. That may hold a value which a transform hides.
    pub may_quote: bool,
    /// Known once an item has come back with another content.
    pub changes: OnceLock<Changes>,
    /// Each with its name in the config.
    pub secrets: Vec<(String, Secret)>,
    tokens: Tokens,
    /// The reply that gave the clock, which the poll's first request will probably want too.
    opening: Mutex<Option<(Ask, Page)>>,
    /// Those of the last reply, which may ask for a pause before the next request.
    last_headers: Mutex<HeaderMap>,
}

impl Api {
    pub(crate) fn new(source: &SourceConfig, config: HttpConfig, http: Http, tokens: Tokens) -> Self {
        let (secrets, http) = (config.secrets(), http.naming("`url`"));
        for (_, secret) in &secrets {
            http.hide(secret);
            // A server may echo a credential without its scheme.
            if let Some((scheme, rest)) = secret.expose().split_once(' ')
                && scheme.bytes().all(|byte| byte.is_ascii_alphabetic())
            {
                http.hide(&Secret::new(rest));
            }
        }
        let (changes, opening, last_headers) = Default::default();
        let (name, may_quote) = (source.name.clone(), !source.hides_values());
        Self { name, config, http, may_quote, changes, secrets, tokens, opening, last_headers }
    }

    /// A mark, for a message. An integer may be an id that a transform hides; a time shows in its entry anyway.
    pub(crate) fn shown(&self, mark: Mark) -> String {
        match mark {
            Mark::Integer(_) if !self.may_quote => "the mark".to_owned(),
            _ => mark.to_string(),
        }
    }

    /// Reads the API's clock from its reply to `first`. An API that sends no `Date` is taken to agree with ours.
    pub(crate) async fn open(&self, first: Ask) -> Result<Opened, Fault> {
        let reply = self.send(&first).await?;
        // An error may be a proxy's, whose clock is not the API's.
        let now = date(reply.headers()).filter(|_| reply.status().as_u16() < 400).unwrap_or_else(|| self.likely_time());
        self.http.explain(tidemark_core::net::Aspect::Time, || "this reply gives the API's clock".to_owned());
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
        // Boxed, since every caller's future would hold a copy of it.
        Box::pin(self.exchange(ask)).await
    }

    async fn exchange(&self, ask: &Ask) -> Result<Page, Fault> {
        let last_headers = self.last_headers.lock().clone();
        self.http.keep_to_rate_limit(&last_headers).await?;
        let (url, body) = (self.url(ask)?, self.body(ask));
        let method = if self.config.method == Method::Post { http::Method::POST } else { http::Method::GET };
        let login = Login { config: &self.config, http: &self.http, tokens: &self.tokens };
        let signed = |credential: &Credential| request(method.clone(), &url, self.headers(credential), body.clone());
        let (reply, _) = self.http.fetch_as(&login, signed).await?;
        *self.last_headers.lock() = reply.headers().clone();
        Ok(reply)
    }

    /// The fault for a reply that is no success.
    pub(crate) fn refusal(&self, reply: &Page) -> Fault {
        let refusal = if self.may_quote { Http::refusal } else { Http::unquoted_refusal };
        match (refusal(&self.http, "the API", reply), reply.status().as_u16()) {
            (Fault::Failed(said), 401 | 403) => Fault::Failed(format!("{said}; check the credentials and their scope")),
            (Fault::Failed(said), 300..=399) => {
                Fault::Failed(format!("{said}; redirects are not followed, so correct `url`"))
            }
            (fault, _) => fault,
        }
    }

    /// The reply to a request that is only made to learn about the API. Only its rate limit fails the poll.
    pub(crate) async fn glance(&self, ask: &Ask) -> Result<Page, Fault> {
        let reply = self.send(ask).await?;
        match (!reply.status().is_success()).then(|| self.refusal(&reply)) {
            Some(throttled @ Fault::Throttled(_)) => Err(throttled),
            _ => Ok(reply),
        }
    }

    /// A link in the reply to `ask`, made absolute and fit to be stored.
    pub(crate) fn link(&self, ask: &Ask, link: &str) -> Result<String, Fault> {
        self.own(self.url(ask)?.join(link).ok()).map(|url| self.storable_link(url))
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

    /// The URL's own parameters, and those under `query`.
    pub(crate) fn configured_pairs(&self) -> Vec<(String, String)> {
        let query = self.config.query.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        self.config.url().query_pairs().into_owned().chain(query).collect()
    }

    pub(crate) fn url(&self, ask: &Ask) -> Result<Url, Fault> {
        let (mut url, mut pairs) = (self.config.url(), self.configured_pairs());
        let params = match ask {
            Ask::With(params) => params,
            Ask::Only(params) => {
                let in_url = |name: &str| url.query_pairs().any(|pair| pair.0 == name);
                pairs.retain(|(name, value)| in_url(name) || HttpConfig::is_credential(name, value));
                params
            }
            Ask::Alone(params) => {
                pairs.retain(|(name, value)| HttpConfig::may_be_credential(name, value));
                params
            }
            Ask::Link(link) => return self.restored_link(link),
        };
        for (name, value) in params.iter().filter(|_| !self.config.sends_params_in_body()) {
            pairs.retain(|pair| pair.0 != *name);
            pairs.push((name.clone(), self.restored_token(&text_of(&value.to_string()))));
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
                let mut body = self.config.body();
                body.retain(|name, value| HttpConfig::may_be_credential(name, &text_of(&value.to_string())));
                (body, &params[..])
            }
            Ask::Link(_) => (self.config.body(), &[][..]),
        };
        for (path, value) in params.iter().filter(|_| self.config.sends_params_in_body()) {
            insert(&mut body, path, value.as_str().map_or_else(|| value.clone(), |it| self.restored_token(it).into()));
        }
        Value::from(body).to_string().into()
    }

    fn headers(&self, credential: &Credential) -> HeaderMap {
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
        headers.extend(credential.authorization.clone().map(|value| (AUTHORIZATION, value)));
        headers
    }

    /// The watermark's parameter, through its template.
    pub(crate) fn position_param(&self, value: Value) -> Option<(String, Value)> {
        let mark = &self.config.watermark;
        let filled = mark.template.as_ref().map(|template| template.replace("{}", &text_of(&value.to_string())).into());
        Some((mark.param.clone()?, filled.unwrap_or(value)))
    }
}

/// A name without its case and punctuation: `next_page` and `NextPage` are one.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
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
