//! Sends pushes to Loki, and accounts for every entry in them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::pace::Pace;
use super::refusal;
use super::streams::idle_by;
use super::window::Window;
use super::wire::Push;
use crate::config::{Login, LokiConfig};
use crate::destination::{Receipt, Refused};
use crate::model::Fault;
use crate::net::{Backoff, GaveUp, Http, Page, has_framing, is_html, is_transient, request, retry_after};

/// Before compression. Well under the 4 MiB that Loki's own gRPC hop allows.
const LARGEST_PUSH: usize = 1 << 20;
/// Validation errors are all listed, so a reply can be larger than its push.
const LARGEST_REPLY: usize = 4 << 20;
const TRIES: u32 = 5;
/// Throttling is Loki at work, so it gets about two minutes.
const TRIES_WHEN_THROTTLED: u32 = 30;
pub(super) const METADATA_DISABLED: &str = "includes structured metadata, but this feature is disallowed";
const TOO_MANY_STREAMS: &str = "the tenant has too many active streams, and `loki.slots` gives each hour of each feed \
    its own. Loki frees one 30 minutes after its last write, so try again then. Lower `loki.max_catch_up_streams`, \
    use fewer `labels` or smaller pages, or raise the server's `max_global_streams_per_user`";

pub(super) struct Client {
    http: Http,
    url: Url,
    headers: HeaderMap,
    window: Window,
    pace: Pace,
    /// Lowered once a push has proved too large.
    largest_push: AtomicUsize,
}

enum Answer {
    Stored,
    TooLarge(String),
    PartlyRefused(Refused),
}

impl Client {
    pub(super) fn new(config: &LokiConfig, http: Http) -> Result<Self, Fault> {
        let mut headers = headers_for(config, config.login(), &http)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        // Without slots all hours share a stream, and a push that overtakes another could put it out of Loki's window.
        let window = Window::new(config.slots() == 0);
        let pace = Pace::new(config.max_bytes_per_second, config.max_stream_bytes_per_second);
        // No push is worth more than a second of the rate.
        let largest_push = LARGEST_PUSH.min(pace.slowest().unwrap_or(usize::MAX)).into();
        Ok(Self { http, url: config.push_url(), headers, window, pace, largest_push })
    }

    pub(super) fn now(&self) -> jiff::Timestamp {
        self.http.runtime.now()
    }

    pub(super) fn rate(&self) -> Option<usize> {
        self.pace.slowest()
    }

    pub(super) fn largest_push(&self) -> usize {
        self.largest_push.load(Relaxed)
    }

    pub(super) async fn deliver(&self, push: Push) -> Result<Receipt, Fault> {
        let place = self.window.enter().await;
        let (mut waiting, mut receipt, mut was_throttled) = (vec![push], Receipt::default(), false);
        while let Some(push) = waiting.pop() {
            match self.send(&push, &mut was_throttled).await? {
                Answer::Stored => receipt.delivered += push.entries as u64,
                Answer::TooLarge(_) if push.entries > 1 => {
                    self.largest_push.fetch_min((push.size / 2).max(16 << 10), Relaxed);
                    waiting.extend(push.halves()?.into_iter().rev());
                }
                Answer::TooLarge(reason) => receipt.refused.push(Refused { reason, entries: push.to_entries()? }),
                Answer::PartlyRefused(refused) => {
                    receipt.delivered += (push.entries - refused.entries.len()) as u64;
                    receipt.refused.push(refused);
                }
            }
        }
        self.window.leave(place, was_throttled);
        Ok(receipt)
    }

    /// Sends the same bytes until Loki gives an answer that another try would not change.
    async fn send(&self, push: &Push, was_throttled: &mut bool) -> Result<Answer, Fault> {
        let mut backoff = Backoff::new(&self.http);
        loop {
            self.pace.wait(push, &*self.http.runtime.clock).await;
            let request = request(Method::POST, &self.url, self.headers.clone(), push.body.clone())?;
            let (trouble, asked, throttled) = match self.http.fetch_once(request, LARGEST_REPLY).await {
                Err(error) if error.is_lasting() => return Err(Fault::Failed(error.explain("Loki", "`loki.url`"))),
                Err(error) => (error.explain("Loki", "`loki.url`"), None, false),
                Ok(reply) => match self.settle(push, &reply, backoff.tries)? {
                    Some(answer) => return Ok(answer),
                    None => (
                        self.quote(&reply),
                        retry_after(reply.headers(), self.http.runtime.now()),
                        reply.status() == 429,
                    ),
                },
            };
            *was_throttled |= throttled;
            match backoff.pause(if throttled { TRIES_WHEN_THROTTLED } else { TRIES }, asked).await {
                Ok(()) => tracing::debug!(trouble, "pushing again"),
                Err(GaveUp::Time) if throttled => return Err(Fault::Throttled(trouble)),
                Err(_) => return Err(Fault::Failed(format!("{trouble} (tried {} times)", backoff.tries))),
            }
        }
    }

    /// `None` if the push is worth another try.
    fn settle(&self, push: &Push, reply: &Page, earlier_tries: u32) -> Result<Option<Answer>, Fault> {
        let text = String::from_utf8_lossy(reply.body());
        let remedy = match reply.status().as_u16() {
            204 => return Ok(Some(Answer::Stored)),
            260 => "ingestion is blocked for this tenant; ask Loki's operator",
            200..300 => {
                "only 204 means that Loki has the entries, so something else answered; check `loki.url` and any proxy"
            }
            413 => return Ok(Some(Answer::TooLarge(self.quote(reply)))),
            500 if text.contains("message larger than max") => return Ok(Some(Answer::TooLarge(self.quote(reply)))),
            429 if earlier_tries >= 2 && push.entries > 1 && refusal::outweighs_rate(&text) => {
                return Ok(Some(Answer::TooLarge(self.quote(reply))));
            }
            // Streams stay active for half an hour, so this is not worth the tries of a rate limit.
            429 if earlier_tries >= 2 && refusal::is_for_too_many_streams(&text) => TOO_MANY_STREAMS,
            _ if is_transient(reply.status()) => return Ok(None),
            400 if text.contains(METADATA_DISABLED) => "set `loki.structured_metadata: false`",
            400 if !is_html(reply.body()) => match self.refused(push, reply, &text)? {
                Some(refused) => return Ok(Some(Answer::PartlyRefused(refused))),
                None => "check `loki.labels` and the server's limits",
            },
            401 | 403 => {
                "check the credentials (`loki.bearer_token`, or `username` and `password`), and any `loki.tenant`"
            }
            _ => "check that `loki.url` is the push endpoint itself; redirects are not followed",
        };
        Err(Fault::Failed(format!("{}; {remedy}", self.quote(reply))))
    }

    fn refused(&self, push: &Push, reply: &Page, text: &str) -> Result<Option<Refused>, Fault> {
        let mut entries = push.to_entries()?;
        let Some(marks) = refusal::refused(text, &entries) else { return Ok(None) };
        // A reply that may be cut may name only some.
        if reply.body().len() <= LARGEST_REPLY && has_framing(reply) {
            let mut marks = marks.into_iter();
            entries.retain(|_| marks.next().unwrap_or(true));
        }
        let mut reason = self.quote(reply);
        if refusal::is_for_order(text) {
            reason += &format!(
                "; their stream holds newer entries, as after a change of `loki.slots`. Loki forgets a stream 30 minutes \
                 after its last write, so try `tidemark quarantine replay` again after {}. If they are refused then too, \
                 live entries share the stream: raise `loki.slots` above their age in hours",
                idle_by(self.http.runtime.now())
            );
        }
        Ok(Some(Refused { reason, entries }))
    }

    fn quote(&self, reply: &Page) -> String {
        quote(&self.http, reply)
    }
}

/// Those that say who asks.
pub(super) fn headers_for(config: &LokiConfig, login: Login<'_>, http: &Http) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::new();
    if let Some(tenant) = config.tenant.as_ref().and_then(|tenant| tenant.parse().ok()) {
        headers.insert("x-scope-orgid", tenant);
    }
    if let Some((username, password)) = login.username.zip(login.password) {
        headers.insert(AUTHORIZATION, http.basic_auth(username, password)?);
    } else if let Some(token) = login.bearer_token {
        headers.insert(AUTHORIZATION, http.secret_header("Bearer ", token)?);
    }
    Ok(headers)
}

pub(super) fn quote(http: &Http, reply: &Page) -> String {
    let (status, text) = (reply.status().as_u16(), http.excerpt(reply.body()));
    if text.is_empty() {
        format!("Loki answered {status} with no text")
    } else {
        format!("Loki answered {status}: {text}")
    }
}
