//! Whether a reply says to slow down, and for how long.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::reply::{age, date, header_text, parse_date, text_of};
use crate::model::time::{TimeExt, parse_duration, read_time};

/// What GitHub asks for where it names no wait. Asking again sooner risks a ban.
const UNNAMED_WAIT: Duration = Duration::from_mins(1);
/// In the body of a 403 or a 429, in lower case.
const SIGNS_OF_A_PENALTY: [&str; 2] = ["secondary rate limit", "abuse detection"];
/// In the body of a 403 that is a 429 in all but name.
const SIGNS_OF_A_LIMIT: [&str; 4] = ["rate limit exceeded", "ratelimitexceeded", "too many requests", "af429"];
const REMAINING: [&str; 4] =
    ["x-ratelimit-remaining", "x-rate-limit-remaining", "ratelimit-remaining", "x-ratelimit-remaining-requests"];
const RESET: [&str; 4] = ["x-ratelimit-reset", "x-rate-limit-reset", "ratelimit-reset", "x-ratelimit-reset-requests"];

/// How a reply says to slow down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Throttle {
    /// Its headers name the wait.
    For(Duration),
    /// Only its body tells of a limit, and such limits last.
    Penalty,
    /// The config knows it for a limit, and names the first wait.
    Known(Duration),
    /// A 429 that says no more.
    Bare,
}

impl Throttle {
    pub(super) fn of(status: StatusCode, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Option<Self> {
        let is_429 = status == StatusCode::TOO_MANY_REQUESTS;
        if !is_429 && status != StatusCode::FORBIDDEN {
            return None;
        }
        let text = String::from_utf8_lossy(&body[..body.len().min(64 << 10)]).to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        // A 429 is its own word that no call is left.
        let reset = || first_of(headers, &RESET).filter(|_| is_429 && remaining(headers).is_none());
        match retry_after(headers, now).or_else(|| wait_for(&reset()?, headers, now)) {
            Some(wait) => Some(Self::For(wait)),
            None if says(&SIGNS_OF_A_PENALTY) || !is_429 && says(&SIGNS_OF_A_LIMIT) => Some(Self::Penalty),
            None => is_429.then_some(Self::Bare),
        }
    }
}

/// The wait after a [`Throttle::Penalty`], which grows by half with each try.
pub(super) fn penalty(earlier_tries: u32) -> Duration {
    (0..earlier_tries.min(10)).fold(UNNAMED_WAIT, |wait, _| wait + wait / 2)
}

/// The wait that a reply asks for.
pub(crate) fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let in_milliseconds = || {
        let count = first_of(headers, &["x-ms-retry-after-ms", "retry-after-ms"])?.parse::<f64>().ok()?;
        Duration::try_from_secs_f64(count / 1e3).ok()
    };
    let named = header_text(headers, RETRY_AFTER).and_then(|text| wait_for(&text, headers, now));
    named.or_else(in_milliseconds).or_else(|| until_rate_limit_resets(headers, now))
}

/// How long until the next request is allowed, if the rate-limit headers say that none is left.
pub(super) fn until_rate_limit_resets(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let separate = first_of(headers, &RESET).filter(|_| remaining(headers) == Some(0.0));
    separate.into_iter().chain(used_up_policies(headers)).filter_map(|reset| wait_for(&reset, headers, now)).max()
}

/// The resets in `RateLimit: "a";r=5;t=1, "b";r=0;t=30` or `RateLimit: limit=9, remaining=0, reset=30`.
fn used_up_policies(headers: &HeaderMap) -> Vec<String> {
    let all = headers.get_all("ratelimit").iter().map(text_of).collect::<Vec<_>>().join(",");
    let policies = if all.contains("remaining=") { vec![all.as_str()] } else { all.split(',').collect() };
    let reset_of = |policy: &str| {
        let params = || policy.split([';', ',']).filter_map(|param| param.trim().split_once('='));
        let value = |names: [&str; 2]| params().find(|(name, _)| names.contains(name)).map(|(_, value)| value);
        value(["t", "reset"]).filter(|_| value(["r", "remaining"]) == Some("0")).map(str::to_owned)
    };
    policies.into_iter().filter_map(reset_of).collect()
}

fn remaining(headers: &HeaderMap) -> Option<f64> {
    Some(leading_number(&first_of(headers, &REMAINING)?)?.max(0.0))
}

/// Reads seconds, a count since the epoch, an HTTP or ISO 8601 date, or `1m30s`. A time is on the server's clock.
fn wait_for(text: &str, headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let now = date(headers).map_or(now, |made| made.plus(age(headers)));
    let at = match leading_number(text) {
        Some(seconds) if seconds <= 1e9 => return Duration::try_from_secs_f64(seconds).ok(),
        Some(count) => read_time(&count.to_string())?,
        None => match parse_date(text).or_else(|| read_time(text)) {
            // A time with its seconds cut off may lie anywhere in its minute.
            Some(at) if at <= now && lacks_seconds(text) => at.plus(Duration::from_mins(1)),
            Some(at) => at,
            None => return parse_duration(text).ok(),
        },
    };
    Some(at.elapsed_since(now))
}

fn lacks_seconds(time: &str) -> bool {
    time.split_once(':').is_some_and(|(_, rest)| rest.as_bytes().get(2) != Some(&b':'))
}

/// A header may be a list, or have parameters.
fn leading_number(text: &str) -> Option<f64> {
    text.split([',', ';']).next()?.trim().parse().ok()
}

fn first_of(headers: &HeaderMap, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| header_text(headers, *name)).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The server's clock says noon, and ours is a day behind.
    fn throttle(status: u16, headers: &[(&'static str, &str)], body: &str) -> Option<Throttle> {
        let all = [("date", "Wed, 01 Jul 2026 12:00:10 GMT")].iter().chain(headers);
        let all = all
            .map(|(name, value)| (name.parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap()))
            .collect();
        Throttle::of(status.try_into().unwrap(), &all, body.as_bytes(), "2026-06-30T12:00:00Z".parse().unwrap())
    }

    #[test]
    fn a_wait_is_read_in_every_form_and_under_every_name() {
        for (text, milliseconds) in [
            ("30", 30_000),
            ("2.5", 2500),
            ("30, 30", 30_000),
            ("1m30s", 90_000),
            ("1782907240", 30_000),
            ("1782907240.5", 30_500),
            ("1782907240000", 30_000),
            ("Wed, 01 Jul 2026 12:00:40 GMT", 30_000),
            ("2026-07-01T12:00:40Z", 30_000),
            ("2026-07-01T12:00:40", 30_000),
            ("2026-07-01T14:00:40.5000000+02:00", 30_500),
            ("2026-07-01T12:00:40.000+0000", 30_000),
            ("2026-07-01T12:01Z", 50_000),
            ("2026-07-01T12:00Z", 50_000),
            ("2026-07-01T12:00:00Z", 0),
        ] {
            let expected = Some(Throttle::For(Duration::from_millis(milliseconds)));
            for name in RESET.into_iter().chain(["retry-after"]) {
                assert_eq!(throttle(429, &[(name, text)], ""), expected, "{name}: {text}");
                assert_eq!(throttle(403, &[(name, text), (REMAINING[0], "0")], ""), expected, "{name}: {text}");
            }
        }
    }

    #[test]
    fn the_policy_that_is_used_up_sets_the_wait() {
        for text in [r#""a";r=5;t=1, "Zürich";r=0;t=30"#, "limit=9, remaining=0, reset=30"] {
            assert_eq!(throttle(429, &[("ratelimit", text)], ""), Some(Throttle::For(Duration::from_secs(30))));
        }
    }

    #[test]
    fn a_body_can_tell_of_a_limit_that_the_headers_do_not() {
        let plenty = [(REMAINING[0], "1749"), (RESET[0], "1782910800")];
        for status in [403, 429] {
            assert_eq!(throttle(status, &plenty, "You have exceeded a secondary rate limit."), Some(Throttle::Penalty));
        }
        assert_eq!(throttle(403, &[], r#"{"error":{"code":"AF429"}}"#), Some(Throttle::Penalty));
        assert_eq!(throttle(429, &plenty, "slow down"), Some(Throttle::Bare));
        assert_eq!(throttle(403, &plenty, "missing scope"), None);
        assert_eq!(throttle(403, &[], "REQUEST_LIMIT_EXCEEDED: TotalRequests Limit exceeded."), None);
    }
}
