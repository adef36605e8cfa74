//! The URL, the headers and the body of a request.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use tidemark_core::config::{HttpConfig, MarkType, Method, TokenAs};
use tidemark_core::decode::json::text_of;
use tidemark_core::model::Fault;
use tidemark_core::net::{Request, request};
use url::Url;

use super::{Api, Ask};

impl Api {
    /// Without its credential.
    pub(super) fn request(&self, ask: &Ask) -> Result<Request, Fault> {
        let (method, body) = match (ask, self.config.method) {
            (Ask::Setup(_), _) => (http::Method::POST, Bytes::new()),
            (_, Method::Get) => (http::Method::GET, Bytes::new()),
            (_, Method::Post) => (http::Method::POST, self.body(ask)),
        };
        let headers = self.headers(&method, &body);
        request(method, &self.url(ask)?, headers, body)
    }

    /// The URL's own parameters, and those under `query`.
    pub(super) fn configured_pairs(&self) -> Vec<(String, String)> {
        let query = self.config.query.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        self.config.url().query_pairs().into_owned().chain(query).collect()
    }

    pub(crate) fn url(&self, ask: &Ask) -> Result<Url, Fault> {
        let (mut url, mut pairs) = (self.config.url(), self.configured_pairs());
        let params = match ask {
            Ask::With(params) => &params[..],
            Ask::Only(params) => {
                let in_url = |name: &str| url.query_pairs().any(|pair| pair.0 == name);
                pairs.retain(|(name, value)| in_url(name) || HttpConfig::is_credential(name, value));
                params
            }
            Ask::Alone(params) => {
                pairs.retain(|(name, value)| HttpConfig::may_be_credential(name, value));
                params
            }
            Ask::Link(link) => return self.restored_link(link).map(|url| self.completed(url)),
            Ask::Setup(path) => {
                url.set_path(path);
                &[]
            }
        };
        if let Some(path) = self.config.paging.path.as_ref().filter(|_| params.iter().any(|it| self.is_token(&it.0))) {
            url.set_path(path);
        }
        if !self.config.sends_params_in_body() {
            pairs.retain(|pair| params.iter().all(|(name, _)| pair.0 != *name));
            let as_text = |value: Value| text_of(&value.to_string()).into_owned();
            pairs.extend(params.iter().map(|(name, value)| (name.clone(), as_text(self.sent(name, value)))));
        }
        url.set_query(None);
        if !pairs.is_empty() {
            url.query_pairs_mut().extend_pairs(pairs);
        }
        Ok(url)
    }

    /// With what it lacks of `query_in_links`.
    fn completed(&self, mut link: Url) -> Url {
        for (name, value) in self.configured_pairs().iter().filter(|it| self.config.query_in_links.contains(&it.0)) {
            if !link.query_pairs().any(|pair| pair.0.eq_ignore_ascii_case(name)) {
                link.query_pairs_mut().append_pair(name, value);
            }
        }
        link
    }

    fn is_token(&self, param: &str) -> bool {
        match self.config.watermark.r#type {
            MarkType::Opaque => self.config.watermark.param.as_deref() == Some(param),
            MarkType::Integer | MarkType::Timestamp => self.config.paging.param() == param,
        }
    }

    /// A parameter's value as the API wants it.
    fn sent(&self, name: &str, value: &Value) -> Value {
        let Some(text) = value.as_str().map(|text| self.restored_token(text)) else { return value.clone() };
        let joined = |parts: Vec<&serde_json::value::RawValue>| {
            Vec::from_iter(parts.iter().map(|part| text_of(part.get()))).join(",").into()
        };
        let converted = match self.config.paging.token_as {
            TokenAs::Json if self.is_token(name) && self.config.sends_params_in_body() => {
                serde_json::from_str(&text).ok()
            }
            TokenAs::List if self.is_token(name) => serde_json::from_str(&text).ok().map(joined),
            _ => None,
        };
        converted.unwrap_or(text.into())
    }

    fn body(&self, ask: &Ask) -> Bytes {
        let (mut body, params) = match ask {
            Ask::With(params) => (self.config.body(), &params[..]),
            Ask::Only(params) => (Map::new(), &params[..]),
            Ask::Alone(params) => {
                let mut body = self.config.body();
                body.retain(|name, value| HttpConfig::may_be_credential(name, &text_of(&value.to_string())));
                (body, &params[..])
            }
            Ask::Link(_) | Ask::Setup(_) => (self.config.body(), &[][..]),
        };
        for same in params.chunk_by(|one, next| one.0 == next.0).filter(|_| self.config.sends_params_in_body()) {
            let (path, mut values) = (&same[0].0, same.iter().map(|(path, value)| self.sent(path, value)));
            insert(&mut body, path, if same.len() > 1 { values.collect() } else { values.next().unwrap_or_default() });
        }
        Value::from(body).to_string().into()
    }

    fn headers(&self, method: &http::Method, body: &Bytes) -> HeaderMap {
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json, application/x-ndjson;q=0.9, */*;q=0.1")),
            (ACCEPT_ENCODING, HeaderValue::from_static("gzip")),
        ]);
        if method == http::Method::POST {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            // Some servers answer 411 to an empty POST without it.
            headers.extend(body.is_empty().then(|| (http::header::CONTENT_LENGTH, HeaderValue::from(0))));
        }
        for (name, value) in &self.config.headers {
            // Both were checked with the config.
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.expose())) {
                headers.insert(name, value);
            }
        }
        headers
    }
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
