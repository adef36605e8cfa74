//! The clock that is passed in, and arithmetic on times that cannot panic.

mod written;

use std::time::Duration;

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};

pub use self::written::{WrittenTime, read_time};

/// Why [`parse_time`] refuses a text.
pub(crate) const NO_TIME: &str = "it is not an RFC 3339 time such as 2026-07-01T00:00:00Z";

/// By how much another clock may differ from ours: a source's, Loki's or another run's.
pub(crate) const SKEW: Duration = Duration::from_mins(5);

/// Where the time comes from.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// Completes once it is `at`. Used for limits on other work.
    fn alarm(&self, at: Timestamp) -> BoxFuture<'static, ()>;

    /// Pauses with nothing else to wait for, so a test's clock may jump ahead instead.
    fn sleep(&self, length: Duration) -> BoxFuture<'static, ()> {
        self.alarm(self.now().plus(length))
    }
}

pub(crate) struct SystemClock;

#[expect(clippy::disallowed_methods, reason = "the one place that reads the real clock")]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn alarm(&self, at: Timestamp) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(at.elapsed_since(self.now())))
    }
}

/// Runs `work` until `at`, and drops it then.
pub(crate) async fn until<T>(clock: &dyn Clock, at: Timestamp, work: impl Future<Output = T>) -> Option<T> {
    // A timer only fires between polls, so work that is always ready would never see it.
    let mut work = std::pin::pin!(work);
    let mut alarm = clock.alarm(at);
    std::future::poll_fn(|context| {
        if clock.now() >= at || alarm.as_mut().poll(context).is_ready() {
            return std::task::Poll::Ready(None);
        }
        work.as_mut().poll(context).map(Some)
    })
    .await
}

/// Saturating arithmetic, since times come from outside.
pub trait TimeExt {
    fn plus(self, length: Duration) -> Timestamp;
    fn minus(self, length: Duration) -> Timestamp;
    /// Zero if `earlier` is later.
    fn elapsed_since(self, earlier: Timestamp) -> Duration;
    fn whole_second(self) -> Timestamp;
    /// Whether this lies further past `now` than two clocks may differ.
    fn lies_in_the_future(self, now: Timestamp) -> bool;
}

impl TimeExt for Timestamp {
    fn plus(self, length: Duration) -> Timestamp {
        self.checked_add(length).unwrap_or(Timestamp::MAX)
    }

    fn minus(self, length: Duration) -> Timestamp {
        self.checked_sub(length).unwrap_or(Timestamp::MIN)
    }

    fn elapsed_since(self, earlier: Timestamp) -> Duration {
        self.duration_since(earlier).max(SignedDuration::ZERO).unsigned_abs()
    }

    fn whole_second(self) -> Timestamp {
        Timestamp::from_second(self.as_second()).unwrap_or(self)
    }

    fn lies_in_the_future(self, now: Timestamp) -> bool {
        self > now.plus(Duration::from_mins(5))
    }
}

/// Reads a position that a person may have typed: RFC 3339, from 1970 on.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    match text.parse::<Timestamp>() {
        Ok(time) if time >= Timestamp::UNIX_EPOCH => Ok(time),
        _ => Err(NO_TIME.to_owned()),
    }
}

/// Reads a time as every command takes it: RFC 3339, a date in UTC, or a duration before `now`.
pub fn parse_moment(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    // A bare number could as well be a year or an epoch time.
    let ago = || parse_duration(text).ok().filter(|_| text.parse::<f64>().is_err() && !text.contains(':'));
    parse_time(text)
        .or_else(|_| parse_time(&format!("{text}T00:00:00Z")))
        .ok()
        .or_else(|| Some(now.minus(ago()?).whole_second().max(Timestamp::UNIX_EPOCH)))
        .ok_or_else(|| "write a time such as 2026-07-01T09:30:00Z, a date, or how long ago, such as 2d".to_owned())
}

/// Reads `90s`, `1h30m`, `2d`, `PT5M` or plain seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let seconds = text.parse::<f64>().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let spelled = || {
        let length = text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        Duration::try_from(length).ok()
    };
    const THOUSAND_YEARS: Duration = Duration::from_hours(1000 * 365 * 24);
    seconds
        .or_else(spelled)
        .filter(|length| *length <= THOUSAND_YEARS)
        .ok_or_else(|| format!("`{text}` is not a duration; write 90s, 5m, 1h30m, 2d, PT5M or plain seconds"))
}

/// Writes a duration as the config would, rounded up to a second unless it is shorter.
pub fn show_duration(length: Duration) -> String {
    if length < Duration::from_secs(1) {
        return if length.is_zero() { "0s".to_owned() } else { format!("{}ms", length.as_millis()) };
    }
    let seconds = length.as_secs() + u64::from(length.subsec_nanos() > 0);
    [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')]
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_every_documented_form() {
        for (text, seconds) in [("90s", 90), ("1h30m", 5400), ("2d", 172_800), ("PT5M", 300), ("45", 45), ("0", 0)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "-5m", "-1", "soon", "1 month", "NaN", "inf", "1e300"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_shown_duration_reads_back() {
        assert_eq!(show_duration(Duration::from_secs(90_061)), "1d1h1m1s");
        assert_eq!(parse_duration("1d1h1m1s"), Ok(Duration::from_secs(90_061)));
    }
}
