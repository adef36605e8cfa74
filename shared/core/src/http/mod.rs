//! HTTP inside a run's time: limits, retries and decompression, the same for every source.

mod oauth;
mod retry;
mod transport;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;

pub use self::oauth::{ClientCredentials, Tokens};
pub(crate) use self::retry::{Backoff, GaveUp, is_transient, retry_after};
use self::retry::{is_throttled, until_rate_limit_resets};
pub use self::transport::{Body, Request, Response, Transport, TransportError};
pub(crate) use self::transport::{Network, is_loopback};
use crate::checkpoint::ApiUsage;
use crate::time::{TimeExt, show_duration, until};
use crate::{Fault, Runtime, Secret};

/// The most that one page may hold after decompression.
pub const PAGE_LIMIT: usize = 64 << 20;
const TRIES: u32 = 3;
/// When the server says how long to wait.
const TRIES_WHEN_THROTTLED: u32 = 10;
const EXCERPT_BYTES: usize = 300;
pub(crate) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A reply that was read to its end.
pub type Page = http::Response<Bytes>;

/// Sends requests for one run.
#[derive(Clone)]
pub struct Http {
    pub(crate) runtime: Runtime,
    /// No pause reaches past this.
    stop: Timestamp,
    /// The longest silence that one request may keep.
    patience: Duration,
    budget: Duration,
    pub(crate) api_usage: Arc<Mutex<Option<ApiUsage>>>,
}

impl Http {
    pub(crate) fn new(runtime: Runtime, stop: Timestamp, patience: Duration) -> Self {
        Self { budget: stop.elapsed_since(runtime.now()), runtime, stop, patience, api_usage: Arc::default() }
    }

    /// Reads a whole reply, and tries again after a broken connection, a 429 or a 5xx.
    /// The last reply is returned whatever its status.
    pub async fn fetch(&self, request: impl Fn() -> Result<Request, Fault> + Sync) -> Result<Page, Fault> {
        let (head, body) = self.fetch_undecoded(request).await?.into_parts();
        Ok(Page::from_parts(head, decoded(&body).map_err(Fault::Failed)?))
    }

    /// Like [`Http::fetch`], but leaves the body for [`decoded`], so that a bad one still comes with its headers.
    pub async fn fetch_undecoded(&self, request: impl Fn() -> Result<Request, Fault> + Sync) -> Result<Page, Fault> {
        self.retrying(&request, true, |request| self.fetch_once(request, PAGE_LIMIT)).await
    }

    /// The fault for a reply that is no success. `who` is the sentence's subject.
    pub fn refusal(&self, who: &str, reply: &Page) -> Fault {
        let body = decoded(reply.body()).unwrap_or_default();
        let said = format!("{who} answered {}: {}", reply.status().as_u16(), self.excerpt(&body));
        if is_throttled(reply, self.runtime.now()) { Fault::Throttled(said) } else { Fault::Failed(said) }
    }

    /// Waits if the last reply's rate-limit headers say that the next request would be refused.
    pub async fn keep_to_rate_limit(&self, last: &HeaderMap) -> Result<(), Fault> {
        let Some(wait) = until_rate_limit_resets(last, self.runtime.now()) else { return Ok(()) };
        if self.runtime.now().plus(wait) >= self.stop {
            return Err(Fault::Throttled(format!("the API's rate limit is used up for {}", show_duration(wait))));
        }
        self.runtime.clock.sleep(wait).await;
        Ok(())
    }

    /// Keeps the source's count of calls against its daily quota, for the monitor.
    pub fn note_api_usage(&self, used: u64, max: u64) {
        *self.api_usage.lock() = Some(ApiUsage { used, max, at: self.runtime.now() });
    }

    /// Pauses after a reply that only the source knows to be passing. False if the run has no time for that.
    pub async fn back_off(&self, earlier_tries: u32) -> bool {
        let mut backoff = Backoff::new(self);
        backoff.tries = earlier_tries;
        backoff.pause(u32::MAX, None).await.is_ok()
    }

    /// Waits for `work`, but no longer than `patience`.
    pub async fn within<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        until(&*self.runtime.clock, self.runtime.now().plus(patience), work).await
    }

    /// How long this run may go on reading.
    pub fn time_left(&self) -> Duration {
        self.stop.elapsed_since(self.runtime.now())
    }

    /// Whether `text` must be kept out of a checkpoint.
    pub fn holds_secret(&self, text: &str) -> bool {
        *self.runtime.scrubber.bytes(text.as_bytes()) != *text.as_bytes()
    }

    /// Like [`Http::fetch`], but leaves the body to be streamed. A silent download is given up
    /// after a third of the run, so that it cannot hold up the ones behind it.
    pub async fn download(&self, request: impl Fn() -> Result<Request, Fault> + Sync) -> Result<Response, Fault> {
        let patience = self.patience.min(self.budget / 3);
        self.retrying(&request, false, |request| self.send(request, patience)).await
    }

    /// Reads the start of a streamed reply, for an error message.
    pub async fn head_of(&self, response: Response) -> Page {
        let (head, body) = response.into_parts();
        let body = collect(body, 64 << 10).await.unwrap_or_default();
        Page::from_parts(head, decoded(&body).unwrap_or(body))
    }

    /// What a server said, fit for an error message.
    pub fn excerpt(&self, body: &[u8]) -> String {
        if is_html(body) {
            return "an HTML page (a maintenance page, a proxy or a wrong URL)".to_owned();
        }
        self.runtime.presentable(body, EXCERPT_BYTES)
    }

    /// Keeps a credential out of every log, error and stored object from now on.
    pub fn hide(&self, secret: &Secret) {
        self.runtime.hide(secret);
    }

    /// A header that carries `secret` after `prefix`.
    pub fn secret_header(&self, prefix: &str, secret: &Secret) -> Result<HeaderValue, Fault> {
        self.hide(secret);
        let mut value = HeaderValue::try_from(format!("{prefix}{}", secret.expose())).map_err(|_| {
            Fault::Failed("a credential holds a line break or a control character; check where it is stored".into())
        })?;
        value.set_sensitive(true);
        Ok(value)
    }

    /// An `Authorization` header for basic authentication.
    pub fn basic_auth(&self, username: &str, password: &Secret) -> Result<HeaderValue, Fault> {
        use base64::Engine;
        self.hide(password);
        let pair = base64::prelude::BASE64_STANDARD.encode(format!("{username}:{}", password.expose()));
        self.secret_header("Basic ", &Secret::new(pair))
    }

    /// Our own clock, for signing requests. Positions come from the source's.
    pub fn signing_time(&self) -> Timestamp {
        self.runtime.now()
    }

    /// One try. The body stops growing once it is over `limit`.
    pub(crate) async fn fetch_once(&self, request: Request, limit: usize) -> Result<Page, TransportError> {
        let (head, body) = self.send(request, self.patience).await?.into_parts();
        Ok(Page::from_parts(head, collect(body, limit).await?))
    }

    async fn send(&self, request: Request, patience: Duration) -> Result<Response, TransportError> {
        let clock = self.runtime.clock.clone();
        let sent = until(&*clock, clock.now().plus(patience), self.runtime.transport.send(request)).await;
        let response = sent.ok_or(TransportError::TimedOut(patience))??;
        Ok(response.map(|body| {
            futures::stream::try_unfold((body, clock), move |(mut body, clock)| async move {
                let chunk = until(&*clock, clock.now().plus(patience), body.try_next()).await;
                Ok(chunk.ok_or(TransportError::TimedOut(patience))??.map(|chunk| (chunk, (body, clock))))
            })
            .fuse()
            .boxed()
        }))
    }

    async fn retrying<B, F: Future<Output = Result<http::Response<B>, TransportError>>>(
        &self,
        request: &(impl Fn() -> Result<Request, Fault> + Sync),
        after_timeouts: bool,
        send: impl Fn(Request) -> F,
    ) -> Result<http::Response<B>, Fault> {
        let mut backoff = Backoff::new(self);
        loop {
            let request = request()?;
            let host = request.uri().host().unwrap_or_default().to_owned();
            let result = send(request).await;
            let again = match &result {
                Ok(reply) if !is_transient(reply.status()) && !is_throttled(reply, self.runtime.now()) => false,
                Ok(reply) => {
                    let asked = retry_after(reply.headers(), self.runtime.now());
                    let is_paced = asked.is_some() && is_throttled(reply, self.runtime.now());
                    backoff.pause(if is_paced { TRIES_WHEN_THROTTLED } else { TRIES }, asked).await.is_ok()
                }
                Err(TransportError::TimedOut(_)) if !after_timeouts => false,
                Err(error) if error.is_lasting() => false,
                Err(_) => backoff.pause(TRIES, None).await.is_ok(),
            };
            if !again {
                return result.map_err(|error| Fault::Failed(error.explain(&host, "its URL in the config,")));
            }
        }
    }
}

/// Builds a request.
pub fn request(method: http::Method, url: &url::Url, headers: HeaderMap, body: Bytes) -> Result<Request, Fault> {
    let uri = url.as_str().parse().map_err(|error| Fault::Failed(format!("a URL cannot be requested: {error}")))?;
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
    Ok(request)
}

/// Whether a cut in this reply would show. Without a length or chunks, it looks like the end.
pub fn has_framing<B>(response: &http::Response<B>) -> bool {
    let has = |name| response.headers().contains_key(name);
    has(http::header::CONTENT_LENGTH)
        || has(http::header::TRANSFER_ENCODING)
        || response.version() > http::Version::HTTP_11
}

/// The server's clock when it answered.
pub fn date(headers: &HeaderMap) -> Option<Timestamp> {
    parse_date(headers.get(http::header::DATE)?.to_str().ok()?)
}

fn parse_date(text: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()
}

/// Whether a body is a web page, as a proxy or a maintenance screen sends.
pub fn is_html(body: &[u8]) -> bool {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start().starts_with(b"<")
}

async fn collect(mut body: Body, limit: usize) -> Result<Bytes, TransportError> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Some(chunk) = body.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

/// A body, out of gzip if it is in it, or why it cannot be used.
pub fn decoded(body: &Bytes) -> Result<Bytes, String> {
    let mut plain = body.clone();
    if body.starts_with(&GZIP_MAGIC) {
        let mut unpacked = Vec::new();
        let read =
            flate2::bufread::MultiGzDecoder::new(&body[..]).take(PAGE_LIMIT as u64 + 1).read_to_end(&mut unpacked);
        plain = read.map(|_| unpacked.into()).map_err(|error| format!("a reply is not valid gzip: {error}"))?;
    }
    if plain.len() > PAGE_LIMIT {
        return Err("a reply is over the limit of 64 MB for one page; ask for smaller pages".to_owned());
    }
    Ok(plain)
}
