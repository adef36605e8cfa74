//! Reads entries back. A reply that is cut at its limit does not say so, and has no cursor to go on from.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use url::Url;

use super::client::{headers_for, quote};
use crate::config::LokiConfig;
use crate::model::time::TimeExt;
use crate::model::{Fault, Labels, selector};
use crate::net::{Backoff, Http, Page, decoded, is_transient, request, retry_after};

const FIRST_LIMIT: usize = 1000;
/// Loki's default `max_entries_limit_per_query`.
const LARGEST_LIMIT: usize = 5000;
/// Pages grow while they are smaller. Twice this is still under the 4 MiB that Loki's gRPC hop allows.
const SMALL_REPLY: usize = 1536 << 10;
const LARGEST_REPLY: usize = 16 << 20;
const LONGEST_WINDOW: Duration = Duration::from_hours(24);
const SHORTEST_WINDOW: Duration = Duration::from_mins(1);
const TRIES: u32 = 5;
const NEEDS_SCOPE: &str = "reading takes a token with the scope `logs:read`; add that scope, or give another token \
    under `loki.read`";

pub(crate) struct Reader {
    http: Http,
    url: Url,
    headers: HeaderMap,
    /// Lowered once Loki has refused a higher one.
    largest_limit: AtomicUsize,
}

/// Why entries were not read. Each names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unread {
    /// These credentials may not read, or this URL serves no queries.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

enum Answer {
    Page(Page),
    LimitTooHigh,
    TooLarge(String),
    TooLong(String),
}

#[derive(Deserialize)]
struct Reply<'a> {
    status: &'a str,
    #[serde(borrow)]
    data: Data<'a>,
    warnings: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(rename = "resultType")]
    kind: &'a str,
    #[serde(borrow)]
    result: Vec<Stream<'a>>,
}

#[derive(Deserialize)]
struct Stream<'a> {
    #[serde(borrow)]
    stream: Option<&'a RawValue>,
    #[serde(borrow)]
    values: Vec<Shown<'a>>,
}

/// Nanoseconds, the line, and perhaps metadata.
#[derive(Deserialize)]
struct Shown<'a>(&'a str, #[serde(borrow)] Cow<'a, str>, #[serde(borrow, default)] Option<&'a RawValue>);

/// One entry of a reply.
pub(crate) struct Hit<'a> {
    pub nanos: i64,
    pub line: &'a str,
    pub labels: Option<&'a RawValue>,
    /// With its metadata.
    pub beside: Option<&'a RawValue>,
}

impl Reader {
    pub(crate) fn new(config: &LokiConfig, http: Http) -> Result<Self, Fault> {
        let mut headers = headers_for(config, config.login_to_read(), &http)?;
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        // Or each entry with metadata of its own comes with all its labels.
        headers.insert("x-loki-response-encoding-flags", HeaderValue::from_static("categorize-labels"));
        Ok(Self { http, url: config.query_url(), headers, largest_limit: LARGEST_LIMIT.into() })
    }

    /// Tries whether Loki can be read at all.
    pub(crate) async fn probe(&self) -> Result<(), Unread> {
        let (labels, now) = (Labels::from([("source".to_owned(), "doctor".to_owned())]), self.http.runtime.now());
        self.read(&labels, now.minus(SHORTEST_WINDOW)..now, &mut |_, _| {}).await.map(drop)
    }

    /// Gives `each` the nanoseconds and the line of every entry that has these labels, and of some more than once.
    /// False if Loki has warned, and so may have left some out.
    pub(crate) async fn read(
        &self,
        labels: &Labels,
        span: Range<Timestamp>,
        each: &mut (dyn FnMut(i64, &str) + Send),
    ) -> Result<bool, Unread> {
        // A filter would let Loki answer from its cache of empty results.
        self.search(&selector(labels), span, &mut |hit| each(hit.nanos, hit.line)).await
    }

    /// The same for any log query.
    pub(crate) async fn search(
        &self,
        query: &str,
        span: Range<Timestamp>,
        each: &mut (dyn FnMut(Hit<'_>) + Send),
    ) -> Result<bool, Unread> {
        let (mut start, mut window, mut is_whole) = (span.start, LONGEST_WINDOW, true);
        let (mut wanted, mut ceiling) = (FIRST_LIMIT, LARGEST_LIMIT);
        while start < span.end {
            let most = ceiling.min(self.largest_limit.load(Relaxed));
            let (end, limit) = (span.end.min(start.plus(window)), wanted.min(most));
            let body = match self.ask(query, start..end, limit).await? {
                Answer::Page(page) => decoded(page.body()).map_err(Unread::Failed)?,
                Answer::LimitTooHigh => {
                    self.largest_limit.fetch_min(limit / 2, Relaxed);
                    continue;
                }
                Answer::TooLarge(_) if limit > 1 => {
                    ceiling = limit / 2;
                    continue;
                }
                Answer::TooLong(_) if end.elapsed_since(start) > SHORTEST_WINDOW => {
                    window = end.elapsed_since(start) / 4;
                    continue;
                }
                Answer::TooLarge(why) | Answer::TooLong(why) => return Err(Unread::Failed(why)),
            };
            let (count, latest) = take(&body, &mut is_whole, each).ok_or_else(|| {
                Unread::Failed("a query's answer is not Loki's, or is cut short; check `loki.read.url`".to_owned())
            })?;
            // Entries of the latest time may be left, in no order, so the next page starts at that very time.
            match latest.filter(|latest| *latest > start) {
                _ if count < limit => start = end,
                Some(latest) => (start, wanted) = (latest, if body.len() < SMALL_REPLY { limit * 2 } else { limit }),
                None if limit < most => wanted = most,
                None => {
                    let remedy = "raise the server's `max_entries_limit_per_query`";
                    return Err(Unread::Failed(format!("Loki has {limit} or more entries at {start}; {remedy}")));
                }
            }
        }
        Ok(is_whole)
    }

    async fn ask(&self, query: &str, span: Range<Timestamp>, limit: usize) -> Result<Answer, Unread> {
        // Ten digits or fewer would be seconds.
        let [start, end] = [span.start, span.end].map(|time| format!("{:019}", time.as_nanosecond()));
        let pairs = [("query", query), ("start", &start), ("end", &end), ("limit", &limit.to_string())];
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(pairs).append_pair("direction", "forward");
        let mut backoff = Backoff::new(&self.http);
        loop {
            let request = request(Method::GET, &url, self.headers.clone(), Default::default());
            let request = request.map_err(|fault| Unread::Failed(fault.to_string()))?;
            let (trouble, asked) = match self.http.fetch_once(request, LARGEST_REPLY).await {
                Err(error) if error.is_lasting() => return Err(Unread::Failed(error.explain("Loki", "`loki.url`"))),
                Err(error) => (error.explain("Loki", "`loki.url`"), None),
                Ok(reply) => {
                    let asked = retry_after(reply.headers(), self.http.runtime.now());
                    match self.settle(reply, limit)? {
                        Ok(answer) => return Ok(answer),
                        Err(trouble) => (trouble, asked),
                    }
                }
            };
            if backoff.pause(TRIES, asked).await.is_err() {
                return Err(Unread::Failed(format!("{trouble} (tried {} times)", backoff.tries)));
            }
        }
    }

    /// An error inside is worth another try.
    fn settle(&self, reply: Page, limit: usize) -> Result<Result<Answer, String>, Unread> {
        if reply.body().len() > LARGEST_REPLY {
            return Ok(Ok(Answer::TooLarge("Loki's answer is over 16 MB".to_owned())));
        }
        if reply.status() == 200 {
            return Ok(Ok(Answer::Page(reply)));
        }
        let (text, quoted) = (String::from_utf8_lossy(reply.body()), quote(&self.http, &reply));
        let says = |words: &[&str]| words.iter().any(|words| text.contains(words));
        Ok(Ok(match reply.status().as_u16() {
            400 if limit > 1 && says(&["max entries limit"]) => Answer::LimitTooHigh,
            413 => Answer::TooLarge(quoted),
            500 if says(&["larger than max", "larger than the max"]) => Answer::TooLarge(quoted),
            400 if says(&["time range exceeds", "too many bytes"]) => Answer::TooLong(quoted),
            504 => Answer::TooLong(quoted),
            401 | 403 => return Err(Unread::Refused(format!("{quoted}; {NEEDS_SCOPE}"))),
            300..400 | 404 | 405 | 501 => {
                let remedy = "if `loki.url` only takes pushes, set `loki.read.url` to where Loki is queried";
                return Err(Unread::Refused(format!("{quoted}, to a query; {remedy}")));
            }
            _ if is_transient(reply.status()) => return Ok(Err(quoted)),
            _ => return Err(Unread::Failed(format!("{quoted}, to a query"))),
        }))
    }
}

/// How many entries a page has, and the time of the latest. `None` if it is no page of entries.
fn take(body: &[u8], is_whole: &mut bool, each: &mut dyn FnMut(Hit<'_>)) -> Option<(usize, Option<Timestamp>)> {
    let reply = serde_json::from_slice::<Reply>(body).ok();
    let Reply { data, warnings, .. } = reply.filter(|it| it.status == "success" && it.data.kind == "streams")?;
    *is_whole &= warnings.is_none_or(|warnings| warnings.is_empty());
    let (mut count, mut latest) = (0, None);
    let all = data.result.iter().flat_map(|it| it.values.iter().map(|value| (it.stream, value)));
    for (labels, Shown(nanos, line, beside)) in all {
        let nanos: i64 = nanos.parse().ok()?;
        each(Hit { nanos, line, labels, beside: *beside });
        (count, latest) = (count + 1, latest.max(Some(nanos)));
    }
    Some((count, latest.and_then(|nanos| Timestamp::from_nanosecond(nanos.into()).ok())))
}
