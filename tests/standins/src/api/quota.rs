//! Rate limits, and the headers that announce them.

use jiff::{SignedDuration, Timestamp};

use super::Refusal;
use crate::Reply;

/// So many calls in a window, which opens with its first call.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub calls: u64,
    pub window: SignedDuration,
    /// What a call over the limit gets.
    pub status: u16,
    pub headers: QuotaHeaders,
}

/// How a caller learns when to come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaHeaders {
    /// `Retry-After` in seconds, on a refusal only.
    RetryAfter,
    /// `Retry-After` as a date, on a refusal only.
    RetryAfterDate,
    /// `X-Rate-Limit-Limit`, `-Remaining`, and `-Reset` in epoch seconds.
    Okta,
    /// `X-RateLimit-Limit`, `-Remaining`, and `-Reset` in epoch seconds.
    GitHub,
    /// `Ratelimit` and `Ratelimit-Policy`, and `Retry-After` on a refusal, which starts the window anew.
    Cloudflare,
}

#[derive(Default)]
pub(super) struct Meter {
    used: u64,
    reset_second: i64,
}

impl Meter {
    pub(super) fn charge(&mut self, quota: Option<Quota>, now: Timestamp, serve: impl FnOnce() -> Reply) -> Reply {
        let Some(quota) = quota else { return serve() };
        let window_end = (now + quota.window).as_second();
        if now.as_second() >= self.reset_second {
            *self = Self { used: 0, reset_second: window_end };
        }
        self.used += 1;
        if quota.headers == QuotaHeaders::Cloudflare && self.used == quota.calls + 1 {
            self.reset_second = window_end;
        }
        let is_refused = self.used > quota.calls;
        let reply = if is_refused { Refusal(quota.status, "API rate limit exceeded".into()).into() } else { serve() };
        let [limit, left] = [quota.calls, quota.calls.saturating_sub(self.used)].map(|count| count.to_string());
        let [reset, wait] = [self.reset_second, self.reset_second - now.as_second()].map(|count| count.to_string());
        let headers = match quota.headers {
            QuotaHeaders::RetryAfter => vec![("retry-after", wait)],
            QuotaHeaders::RetryAfterDate => {
                let reset = Timestamp::from_second(self.reset_second).expect("a time near now");
                vec![("retry-after", reset.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string())]
            }
            QuotaHeaders::Okta => {
                vec![("x-rate-limit-limit", limit), ("x-rate-limit-remaining", left), ("x-rate-limit-reset", reset)]
            }
            QuotaHeaders::GitHub => {
                vec![("x-ratelimit-limit", limit), ("x-ratelimit-remaining", left), ("x-ratelimit-reset", reset)]
            }
            QuotaHeaders::Cloudflare => vec![
                ("ratelimit", format!(r#""default";r={left};t={wait}"#)),
                ("ratelimit-policy", format!(r#""default";q={limit};w={}"#, quota.window.as_secs())),
                ("retry-after", wait),
            ],
        };
        let headers = headers.into_iter().filter(|(name, _)| is_refused || *name != "retry-after");
        headers.fold(reply, |reply, (name, value)| reply.with_header(name, &value))
    }
}
