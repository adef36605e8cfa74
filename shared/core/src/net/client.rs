//! HTTP inside a run's time: limits, retries and decompression, the same for every source.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::meaning::LONGEST_ERROR;
use super::pace::Turns;
use super::reply::{self, decoded, is_html};
use super::retry::{Backoff, is_transient};
use super::throttle::{Throttle, penalty, retry_after, until_rate_limit_resets};
use super::{Body, ErrorRule, Meaning, Pace, Request, Response, Route, Runtime, Transcript};
use crate::model::time::{TimeExt, show_duration, until};
use crate::model::{Fault, Secret, TransportError};

/// The most that one page may hold after decompression.
pub const PAGE_LIMIT: usize = 64 << 20;
const TRIES: u32 = 3;
/// When the server says how long to wait.
const TRIES_WHEN_THROTTLED: u32 = 10;
/// When each wait is twice the one before.
const TRIES_WHEN_SLOWING: u32 = 6;
const EXCERPT_BYTES: usize = 300;
/// A person is waiting.
const LONGEST_WAIT_IN_A_PREVIEW: Duration = Duration::from_secs(15);

/// A reply that was read to its end.
pub type Page = http::Response<Bytes>;

/// The source's own count of calls against its daily quota.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ApiUsage {
    pub used: u64,
    pub max: u64,
    pub at: Timestamp,
}

/// Sends requests for one run.
#[derive(Clone)]
pub struct Http {
    pub(crate) runtime: Runtime,
    pub(super) route: Arc<Route>,
    /// When a penalty that this run gave up on will be over.
    barred_until: Arc<Mutex<Option<Timestamp>>>,
    /// No pause reaches past this.
    stop: Timestamp,
    /// The longest silence that one request may keep.
    patience: Duration,
    budget: Duration,
    pub(crate) api_usage: Arc<Mutex<Option<ApiUsage>>>,
    pub(super) transcript: Option<Arc<Transcript>>,
    /// Where the config has the address that is asked.
    url_key: &'static str,
    pub(super) pace: Option<Pace>,
    /// How many processes keep to the pace together.
    among: u32,
    pub(super) turns: Arc<Turns>,
    rules: Arc<[ErrorRule]>,
}

impl Http {
    pub(crate) fn new(runtime: Runtime, stop: Timestamp, patience: Duration) -> Self {
        let (route, barred_until, api_usage, transcript, pace, turns, rules) = Default::default();
        let (budget, url_key) = (stop.elapsed_since(runtime.now()), "its URL in the config,");
        Self {
            budget,
            runtime,
            route,
            barred_until,
            stop,
            patience,
            api_usage,
            transcript,
            url_key,
            pace,
            among: 1,
            turns,
            rules,
        }
    }

    /// All clones that have a pace keep to it together.
    pub fn at_pace(self, pace: Option<Pace>) -> Self {
        Self { pace: pace.map(|pace| pace.share(self.among)), ..self }
    }

    /// Takes only its share of any pace.
    pub(crate) fn one_of(self, among: u32) -> Self {
        Self { among, ..self }
    }

    pub fn judging_by(self, rules: Vec<ErrorRule>) -> Self {
        Self { rules: rules.into(), ..self }
    }

    /// By the first of the rules that matches.
    pub fn meaning_of(&self, reply: &Page) -> Option<Meaning> {
        self.rule_for(reply).map(|rule| rule.meaning)
    }

    /// For requests to the address under this key, which an error then names.
    pub fn naming(&self, url_key: &'static str) -> Self {
        Self { url_key, ..self.clone() }
    }

    pub(crate) fn noting_in(self, transcript: Arc<Transcript>) -> Self {
        Self { transcript: Some(transcript), ..self }
    }

    pub(crate) fn via(self, route: Route) -> Self {
        Self { route: route.into(), ..self }
    }

    /// Reads a whole reply, and tries again after a broken connection, a 429 or a 5xx.
    /// The last reply is returned whatever its status.
    pub async fn fetch(&self, request: impl Fn() -> Result<Request, Fault> + Sync) -> Result<Page, Fault> {
        let (head, body) = self.fetch_undecoded(request).await?.into_parts();
        Ok(Page::from_parts(head, decoded(&body).map_err(Fault::Failed)?))
    }

    /// Like [`Http::fetch`], but leaves the body for [`decoded`], so that a bad one still comes with its headers.
    pub async fn fetch_undecoded(&self, request: impl Fn() -> Result<Request, Fault> + Sync) -> Result<Page, Fault> {
        let fetch = |request| async {
            let page = self.fetch_once(request, PAGE_LIMIT).await?;
            let cut = || TransportError::Broken("the connection ended before its gzip stream did".to_owned());
            if reply::is_cut_unseen(&page) { Err(cut()) } else { Ok(page) }
        };
        self.retrying(&request, true, fetch).await
    }

    /// The fault for a reply that is no success. `who` is the sentence's subject.
    pub fn refusal(&self, who: &str, reply: &Page) -> Fault {
        let body = decoded(reply.body()).unwrap_or_default();
        self.refused(format!("{who} answered {}: {}", reply.status().as_u16(), self.excerpt(&body)), reply)
    }

    /// The same, where the reply's text may hold a value that must not be shown.
    pub fn unquoted_refusal(&self, who: &str, reply: &Page) -> Fault {
        let status = reply.status();
        self.refused(format!("{who} answered {status} (its text is withheld, since `transforms` hide values)"), reply)
    }

    fn refused(&self, said: String, reply: &Page) -> Fault {
        if self.throttle(reply).is_some() {
            Fault::Throttled(format!("{said}; that is its rate limit, so a later run must go on"))
        } else {
            Fault::Failed(said)
        }
    }

    /// Waits if the last reply's rate-limit headers say that the next request would be refused.
    pub async fn keep_to_rate_limit(&self, last: &HeaderMap) -> Result<(), Fault> {
        let Some(wait) = until_rate_limit_resets(last, self.runtime.now()) else { return Ok(()) };
        self.wait_for_rate_limit(wait).await
    }

    pub(super) fn can_wait(&self, wait: Duration) -> bool {
        self.runtime.now().plus(wait) < self.stop && (!self.is_previewed() || wait <= LONGEST_WAIT_IN_A_PREVIEW)
    }

    async fn wait_for_rate_limit(&self, wait: Duration) -> Result<(), Fault> {
        if !self.can_wait(wait) {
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
        let body = collect(&head.headers, body, 64 << 10).await.unwrap_or_default();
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

    /// For what is good for one request, and must not push a lasting secret out of memory.
    pub fn hide_briefly(&self, secret: &Secret) {
        self.runtime.scrubber.learn_briefly(secret);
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

    /// For a signature that a server must not have seen before.
    pub(super) fn single_use_id(&self) -> String {
        format!("{:016x}{}", self.runtime.now().as_millisecond(), self.runtime.unique_id())
    }

    /// One try. The body stops growing once it is over `limit`.
    pub(crate) async fn fetch_once(&self, request: Request, limit: usize) -> Result<Page, TransportError> {
        let (head, body) = self.send(request, self.patience).await?.into_parts();
        let body = collect(&head.headers, body, limit).await?;
        Ok(Page::from_parts(head, body))
    }

    async fn send(&self, request: Request, patience: Duration) -> Result<Response, TransportError> {
        let (clock, number) = (self.runtime.clock.clone(), self.note_request(|| request.clone()));
        let exchange = match &self.runtime.transport {
            Some(transport) => transport.send(request),
            None => Box::pin(self.runtime.network.send(&self.runtime, &self.route, request)),
        };
        let sent = until(&*clock, clock.now().plus(patience), exchange).await;
        let sent = sent.unwrap_or(Err(TransportError::TimedOut(patience)));
        self.note_answer(number, || sent.as_ref().map(|it| it.status().as_u16()).map_err(ToString::to_string));
        let mut response = sent?;
        reply::undo_restamping(response.headers_mut(), clock.now());
        Ok(response.map(|body| {
            futures::stream::try_unfold((body, clock), move |(mut body, clock)| async move {
                let chunk = until(&*clock, clock.now().plus(patience), body.try_next()).await;
                Ok(chunk.ok_or(TransportError::TimedOut(patience))??.map(|chunk| (chunk, (body, clock))))
            })
            .fuse()
            .boxed()
        }))
    }

    async fn retrying<B: Content, F: Future<Output = Result<http::Response<B>, TransportError>>>(
        &self,
        request: &(impl Fn() -> Result<Request, Fault> + Sync),
        after_timeouts: bool,
        send: impl Fn(Request) -> F,
    ) -> Result<http::Response<B>, Fault> {
        let now = self.runtime.now();
        let barred_until = self.barred_until.lock().filter(|end| *end > now);
        if let Some(end) = barred_until {
            self.wait_for_rate_limit(end.elapsed_since(now)).await?;
        }
        let mut backoff = Backoff::new(self);
        loop {
            let turn = self.take_turn().await?;
            let mut request = request()?;
            // A cache's copy says nothing of what the source has had since.
            request.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
            let host = request.uri().host().unwrap_or_default().to_owned();
            let result = send(request).await;
            if let Some(turn) = turn {
                self.end_turn(turn, result.as_ref().is_ok_and(|reply| self.throttle(reply).is_some()));
            }
            let next_try = match &result {
                Ok(reply) => self.next_try(reply, backoff.tries),
                Err(TransportError::TimedOut(_)) if !after_timeouts => None,
                Err(error) => (!error.is_lasting()).then_some((TRIES, None)),
            };
            if let Some((most_tries, asked)) = next_try
                && backoff.pause(most_tries, asked).await.is_ok()
            {
                continue;
            }
            let mut reply = result.map_err(|error| Fault::Failed(error.explain(&host, self.url_key)))?;
            if self.throttle(&reply) == Some(Throttle::Penalty) {
                *self.barred_until.lock() = Some(self.runtime.now().plus(penalty(backoff.tries.saturating_sub(1))));
            }
            if reply.status().is_success() {
                let usable = reply::require_whole(&reply).and_then(|()| B::make_readable(&mut reply));
                usable.map_err(|what| Fault::Failed(format!("{host} sent {what}")))?;
            }
            return Ok(reply);
        }
    }

    /// If a reply is worth another try: how many there may be in all, and the wait that it asks for.
    fn next_try(&self, reply: &http::Response<impl Content>, earlier_tries: u32) -> Option<(u32, Option<Duration>)> {
        match self.throttle(reply) {
            Some(Throttle::For(wait)) => Some((TRIES_WHEN_THROTTLED, Some(wait))),
            Some(Throttle::Penalty) => Some((TRIES, Some(penalty(earlier_tries)))),
            Some(Throttle::Known(wait)) => {
                Some((TRIES_WHEN_SLOWING, Some(wait.saturating_mul(1 << earlier_tries.min(8)))))
            }
            Some(Throttle::Bare) => Some((if self.pace.is_some() { TRIES_WHEN_SLOWING } else { TRIES }, None)),
            None => {
                let rule = self.rule_for(reply);
                let asked = retry_after(reply.headers(), self.runtime.now()).or(rule.and_then(|rule| rule.wait));
                rule.map_or(is_transient(reply.status()), |rule| rule.meaning == Meaning::Transient)
                    .then_some((TRIES, asked))
            }
        }
    }

    fn rule_for(&self, reply: &http::Response<impl Content>) -> Option<&ErrorRule> {
        let body = (!self.rules.is_empty()).then(|| reply.body().if_short())??;
        self.rules.iter().find(|rule| rule.matches(reply.status(), &String::from_utf8_lossy(&body)))
    }

    fn throttle(&self, reply: &http::Response<impl Content>) -> Option<Throttle> {
        if let Some(rule) = self.rule_for(reply) {
            let throttle = match Throttle::of(StatusCode::TOO_MANY_REQUESTS, reply.headers(), b"", self.runtime.now()) {
                Some(named @ Throttle::For(_)) => named,
                _ => rule.wait.map_or(Throttle::Bare, Throttle::Known),
            };
            return (rule.meaning == Meaning::Throttled).then_some(throttle);
        }
        let text = reply.status().is_client_error().then(|| reply.body().at_hand())?;
        Throttle::of(reply.status(), reply.headers(), &text, self.runtime.now())
    }
}

/// A body that has been read, or one that is still to be streamed.
trait Content: Sized {
    fn at_hand(&self) -> Bytes;

    /// `None` if it is too long to be an error.
    fn if_short(&self) -> Option<Bytes>;

    /// Leaves it plain or in gzip, or says what it is instead.
    fn make_readable(reply: &mut http::Response<Self>) -> Result<(), String>;
}

impl Content for Bytes {
    fn at_hand(&self) -> Bytes {
        decoded(self).unwrap_or_default()
    }

    fn if_short(&self) -> Option<Bytes> {
        (self.len() <= LONGEST_ERROR).then(|| self.at_hand()).filter(|body| body.len() <= LONGEST_ERROR)
    }

    fn make_readable(reply: &mut Page) -> Result<(), String> {
        reply::undo_other_compressions(reply)
    }
}

impl Content for Body {
    fn at_hand(&self) -> Bytes {
        Bytes::new()
    }

    fn if_short(&self) -> Option<Bytes> {
        Some(Bytes::new())
    }

    fn make_readable(reply: &mut Response) -> Result<(), String> {
        reply::require_gzip_at_most(reply.headers())
    }
}

/// Builds a request.
pub fn request(method: http::Method, url: &url::Url, headers: HeaderMap, body: Bytes) -> Result<Request, Fault> {
    let uri = url.as_str().parse().map_err(|error| Fault::Failed(format!("a URL cannot be requested: {error}")))?;
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
    Ok(request)
}

async fn collect(headers: &HeaderMap, mut body: Body, limit: usize) -> Result<Bytes, TransportError> {
    let announced = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let mut bytes = Vec::with_capacity(PAGE_LIMIT.min(limit).min(announced.unwrap_or(0)));
    while bytes.len() <= limit
        && let Some(chunk) = body.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};

    use super::*;

    #[test]
    fn a_length_that_no_memory_could_hold_is_not_reserved() {
        let headers = HeaderMap::from_iter([(CONTENT_LENGTH, HeaderValue::from(1_u64 << 62))]);
        let body = stream::iter([Ok(Bytes::from_static(b"all"))]).boxed();

        let bytes = collect(&headers, body, usize::MAX).now_or_never().unwrap().unwrap();

        assert_eq!(bytes, "all");
    }
}
