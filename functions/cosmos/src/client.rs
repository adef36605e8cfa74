//! Signed requests to one container.

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use tidemark_core::config::CosmosConfig;
use tidemark_core::model::{Fault, NOT_SHOWN, without_values};
use tidemark_core::net::{Http, Page, Tokens, decoded, is_html, request};

use crate::auth::{Credentials, Proof};
use crate::cursor::Etag;

const LONGEST_ERROR: usize = 16 << 10;
const API_VERSION: &str = "2020-07-15";
/// Merged ranges (1), and a start time within them (2).
const CAPABILITIES: &str = "3";

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    Container,
    Ranges,
    Documents,
}

pub(crate) struct Client {
    pub http: Http,
    pub config: CosmosConfig,
    /// The container's path as it is signed, with no escapes.
    pub link: String,
    credentials: Credentials,
    /// Whether errors must quote no value of a document.
    hides_values: bool,
}

impl Client {
    pub(crate) fn new(http: Http, config: &CosmosConfig, tokens: Tokens, hides_values: bool) -> Self {
        let link = format!("dbs/{}/colls/{}", config.database, config.container);
        Self { credentials: Credentials::new(&http, config, tokens), http, config: config.clone(), link, hides_values }
    }

    /// The reply, whatever its status, with its body as it was sent.
    pub(crate) async fn get(&self, resource: Resource, headers: &[(&'static str, String)]) -> Result<Page, Fault> {
        let (kind, suffix) = match resource {
            Resource::Container => ("colls", None),
            Resource::Ranges => ("pkranges", Some("pkranges")),
            Resource::Documents => ("docs", Some("docs")),
        };
        let mut url = self.config.endpoint().clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(self.link.split('/').chain(suffix));
        }
        let mut all = HeaderMap::new();
        all.insert(ACCEPT, HeaderValue::from_static("application/json"));
        all.insert("x-ms-version", HeaderValue::from_static(API_VERSION));
        all.insert("x-ms-cosmos-sdk-supportedcapabilities", HeaderValue::from_static(CAPABILITIES));
        for (name, value) in headers {
            all.insert(*name, header_value(name, value)?);
        }

        let signed = |proof: &Proof| {
            let (mut all, mut authorization) = (all.clone(), header_value("authorization", &proof.header())?);
            authorization.set_sensitive(true);
            all.insert(AUTHORIZATION, authorization);
            all.insert("x-ms-date", header_value("x-ms-date", &proof.date)?);
            request(Method::GET, &url, all, Bytes::new())
        };
        let (reply, proof) = self.http.fetch_as(&self.credentials.signer(&self.http, kind, &self.link), signed).await?;
        if reply.status().is_success() || reply.status() == StatusCode::NOT_MODIFIED {
            // An error may come with a 200 too. It is short, and is not worth a search through every page.
            let is_text = |body: &Bytes| body.len() < LONGEST_ERROR && str::from_utf8(body).is_ok();
            return Ok(reply.map(|body| if is_text(&body) { proof.removed_from(&body).into() } else { body }));
        }
        Ok(reply.map(|body| proof.removed_from(&decoded(&body).unwrap_or_default()).into()))
    }

    /// Reads a reply about the container or its ranges.
    pub(crate) fn metadata<T: DeserializeOwned>(&self, reply: &Page) -> Result<T, Fault> {
        if reply.status() != StatusCode::OK {
            return Err(self.refusal(reply));
        }
        let body = decoded(reply.body()).map_err(Fault::Failed)?;
        serde_json::from_slice(&body).map_err(|_| {
            let said = self.http.excerpt(&self.quotable(&body));
            Fault::Failed(format!("Cosmos DB did not describe {}; check `endpoint`. It sent: {said}", self.link))
        })
    }

    /// A message of the server's, which may name a document.
    pub(crate) fn quote(&self, message: &str) -> String {
        if self.hides_values { without_values(message) } else { message.to_owned() }
    }

    /// Where values are hidden, no more of a body than the message of an error.
    fn quotable(&self, body: &Bytes) -> Bytes {
        if !self.hides_values || is_html(body) || body.is_empty() {
            return body.clone();
        }
        let error: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        error["message"].as_str().map_or_else(|| NOT_SHOWN.into(), |message| self.quote(message).into())
    }

    /// The fault for a reply that is no success, with the remedy if one is known.
    pub(crate) fn refusal(&self, reply: &Page) -> Fault {
        let advice = match (reply.status().as_u16(), substatus(reply)) {
            (401 | 403, _) => Some(self.credentials.advice()),
            (404, None | Some(0 | 1003)) => Some("check `database` and `container`, in which case matters"),
            _ => None,
        };
        match (self.http.refusal("Cosmos DB", &reply.clone().map(|body| self.quotable(&body))), advice) {
            (Fault::Throttled(said), _) => Fault::Throttled(format!("{said}; raise the container's throughput")),
            (fault, Some(advice)) => Fault::Failed(format!("{fault}; {advice}")),
            (fault, None) => fault,
        }
    }
}

pub(crate) fn header<'a>(reply: &'a Page, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

pub(crate) fn etag(reply: &Page) -> Option<Etag> {
    header(reply, "etag").and_then(Etag::from_header)
}

pub(crate) fn substatus(reply: &Page) -> Option<u32> {
    header(reply, "x-ms-substatus")?.parse().ok()
}

fn header_value(name: &str, value: &str) -> Result<HeaderValue, Fault> {
    HeaderValue::from_str(value).map_err(|_| Fault::Failed(format!("the value for `{name}` holds a control character")))
}
