//! How long to wait before another try, and when to stop trying.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::{Http, date};
use crate::time::TimeExt;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Why there will be no further try.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum GaveUp {
    Tries,
    Time,
}

/// The pauses between the tries of one request.
pub(crate) struct Backoff<'a> {
    http: &'a Http,
    pub(crate) tries: u32,
}

impl<'a> Backoff<'a> {
    pub(crate) fn new(http: &'a Http) -> Self {
        Self { http, tries: 0 }
    }

    /// Waits after a failed try, for at least as long as the server asked.
    pub(crate) async fn pause(&mut self, most_tries: u32, asked: Option<Duration>) -> Result<(), GaveUp> {
        self.tries += 1;
        if self.tries >= most_tries {
            return Err(GaveUp::Tries);
        }
        let runtime = &self.http.runtime;
        let ceiling = FIRST_PAUSE.saturating_mul(1 << (self.tries - 1).min(16)).min(LONGEST_PAUSE);
        let pause = ceiling.mul_f64(0.5 + runtime.random_fraction() / 2.0).max(asked.unwrap_or_default());
        if runtime.now().plus(pause) >= self.http.stop {
            return Err(GaveUp::Time);
        }
        runtime.clock.sleep(pause).await;
        Ok(())
    }
}

pub(crate) fn is_transient(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::REQUEST_TIMEOUT || status.is_server_error()
}

/// Whether a reply says to slow down. Some APIs say so with a 403.
pub(crate) fn is_throttled<B>(reply: &http::Response<B>, now: Timestamp) -> bool {
    reply.status() == StatusCode::TOO_MANY_REQUESTS
        || reply.status() == StatusCode::FORBIDDEN && retry_after(reply.headers(), now).is_some()
}

/// The wait that a reply asks for. A date is read against the server's clock, not ours.
pub(crate) fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let milliseconds =
        number(headers, &["x-ms-retry-after-ms"]).and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
    let Some(text) = headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::trim) else {
        return milliseconds.or_else(|| until_rate_limit_resets(headers, now));
    };
    match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(super::parse_date(text)?.elapsed_since(date(headers).unwrap_or(now))),
    }
}

/// How long until the next request is allowed, if the rate-limit headers say that none is left.
pub(crate) fn until_rate_limit_resets(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    // `RateLimit: "default";r=0;t=30`
    let combined = |key: &str| {
        let mut params = headers.get("ratelimit")?.to_str().ok()?.split([';', ',']);
        params.find_map(|param| param.trim().strip_prefix(key)?.parse::<f64>().ok())
    };
    let left = number(headers, &["x-ratelimit-remaining", "x-rate-limit-remaining", "ratelimit-remaining"]);
    let reset = number(headers, &["x-ratelimit-reset", "x-rate-limit-reset", "ratelimit-reset"]);
    let reset = reset.or_else(|| combined("t=")).filter(|_| left.or_else(|| combined("r=")) == Some(0.0))?;
    // Some give the seconds to wait, some an epoch time in seconds, some one in milliseconds.
    let now = date(headers).unwrap_or(now).as_second() as f64;
    let seconds = if reset > 1e11 {
        reset / 1e3 - now
    } else if reset > 1e9 {
        reset - now
    } else {
        reset
    };
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}

fn number(headers: &HeaderMap, names: &[&str]) -> Option<f64> {
    names.iter().find_map(|name| headers.get(*name)?.to_str().ok()?.trim().parse().ok())
}
