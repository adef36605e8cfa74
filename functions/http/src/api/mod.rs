//! Requests to one API during one poll.

mod request;
mod storable;

use std::sync::OnceLock;

use http::HeaderMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tidemark_core::config::HttpConfig;
use tidemark_core::model::Changes;
use tidemark_core::model::{Fault, Mark, Secret};
use tidemark_core::net::{Http, Meaning, Page, Tokens, date};
use tidemark_core::source::{Opened, SourceContext};
use url::Url;

use crate::auth::Login;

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
    /// The set-up call, to this path.
    Setup(String),
}

pub(crate) struct Api {
    source: String,
    /// `None` for the feed under the source's own name.
    pub stream: Option<String>,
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
    pub(crate) fn new(context: &SourceContext<'_>, stream: Option<&str>, config: &HttpConfig) -> Self {
        let http = context.http.naming("`url`").at_pace(config.pace).judging_by(config.error_rules());
        let (secrets, config, tokens) = (config.secrets(), config.clone(), context.kept());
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
        let (source, stream) = (context.config.name.clone(), stream.map(str::to_owned));
        let may_quote = !context.config.hides_values();
        Self { source, stream, config, http, may_quote, changes, secrets, tokens, opening, last_headers }
    }

    /// The same API, for replies of another shape.
    pub(crate) fn reading(&self, config: HttpConfig) -> Self {
        let (changes, opening, last_headers) = Default::default();
        let (source, stream, http) = (self.source.clone(), self.stream.clone(), self.http.clone());
        let (may_quote, secrets, tokens) = (self.may_quote, self.secrets.clone(), self.tokens.clone());
        Self { source, stream, config, http, may_quote, changes, secrets, tokens, opening, last_headers }
    }

    pub(crate) fn unpaced(&self) -> Self {
        Self { http: self.http.clone().at_pace(None), ..self.reading(self.config.clone()) }
    }

    /// That of its checkpoint.
    pub(crate) fn key(&self) -> String {
        self.stream.iter().fold(self.source.clone(), |source, stream| format!("{source}:{stream}"))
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
        Ok(Opened::new(now, self.stream.as_ref().unwrap_or(&self.source)))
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

    /// Whatever an `errors` rule matches is no page.
    pub(crate) fn refuse_an_error_under_success(&self, reply: &Page) -> Result<(), Fault> {
        let is_an_error = reply.status().is_success() && self.http.meaning_of(reply).is_some();
        if is_an_error { Err(self.refusal(reply)) } else { Ok(()) }
    }

    async fn exchange(&self, ask: &Ask) -> Result<Page, Fault> {
        let last_headers = self.last_headers.lock().clone();
        self.http.keep_to_rate_limit(&last_headers).await?;
        let login = Login { config: &self.config, http: &self.http, tokens: &self.tokens };
        let (reply, _) = self.http.fetch_as(&login, |granted| login.authorize(granted, self.request(ask)?)).await?;
        *self.last_headers.lock() = reply.headers().clone();
        match self.http.meaning_of(&reply) {
            // The caller may act on these.
            Some(Meaning::StalePosition | Meaning::NeedsSetup | Meaning::Expired) => Ok(reply),
            _ => self.refuse_an_error_under_success(&reply).map(|()| reply),
        }
    }

    /// As [`Self::send`], but any other reply than a success is a fault.
    pub(crate) async fn success(&self, ask: &Ask) -> Result<Page, Fault> {
        let reply = self.send(ask).await?;
        if reply.status().is_success() { Ok(reply) } else { Err(self.refusal(&reply)) }
    }

    /// Whether this may be the answer to a page's token or link that has expired.
    pub(crate) fn refuses_a_pointer(&self, reply: &Page) -> bool {
        let by_status = matches!(reply.status().as_u16(), 400 | 404 | 410 | 416 | 422);
        by_status || self.http.meaning_of(reply) == Some(Meaning::StalePosition)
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
}

/// A name without its case and punctuation: `next_page` and `NextPage` are one.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}
