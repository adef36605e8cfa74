//! Rate limits.

use jiff::{SignedDuration, Timestamp};

pub(super) type Headers = Vec<(&'static str, String)>;

/// So many calls in a window, which opens with its first call.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub calls: u64,
    pub window: SignedDuration,
    /// Whether the first call too many starts a whole window of refusals.
    pub blocks: bool,
}

impl Limit {
    pub(super) const fn per_seconds(calls: u64, seconds: i64) -> Option<Self> {
        Some(Self { calls, window: SignedDuration::from_secs(seconds), blocks: false })
    }
}

/// Where a caller stands after a call.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub limit: Limit,
    pub left: u64,
    pub is_over: bool,
    pub reset: Timestamp,
    pub wait: SignedDuration,
}

// Every figure is rounded up, so that a caller who obeys it is let in.
impl Usage {
    pub(super) fn wait_seconds(&self) -> i64 {
        self.wait.as_secs() + i64::from(self.wait.subsec_nanos() > 0)
    }

    pub(super) fn fractional_wait(&self) -> String {
        let milliseconds = self.wait.as_nanos().unsigned_abs().div_ceil(1_000_000);
        format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000)
    }

    pub(super) fn reset_second(&self) -> i64 {
        self.reset.as_second() + i64::from(self.reset.subsec_nanosecond() > 0)
    }

    pub(super) fn reset_time(&self) -> String {
        Timestamp::from_second(self.reset_second()).expect("a time near now").to_string()
    }

    /// Like `2026-01-01T00:01Z`.
    pub(super) fn reset_minute(&self) -> String {
        let time = Timestamp::from_second(self.reset_second() + 59).expect("a time near now");
        time.strftime("%Y-%m-%dT%H:%MZ").to_string()
    }

    /// `Retry-After` in seconds, on a refusal only.
    pub(super) fn retry_after(&self) -> Headers {
        Vec::from_iter(self.is_over.then(|| ("retry-after", self.wait_seconds().to_string())))
    }

    /// The limit, what is left and the reset, under these names.
    pub(super) fn announce(&self, [limit, left, reset]: [&'static str; 3], when: impl ToString) -> Headers {
        vec![(limit, self.limit.calls.to_string()), (left, self.left.to_string()), (reset, when.to_string())]
    }
}

pub(super) const X_RATELIMIT: [&str; 3] = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
pub(super) const X_RATE_LIMIT: [&str; 3] = ["x-rate-limit-limit", "x-rate-limit-remaining", "x-rate-limit-reset"];
pub(super) const RATELIMIT: [&str; 3] = ["ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"];

#[derive(Default)]
pub(super) struct Meter {
    limit: Option<Limit>,
    used: u64,
    reset: Timestamp,
}

impl Meter {
    pub(super) fn new(limit: Option<Limit>) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn charge(&mut self, now: Timestamp) -> Option<Usage> {
        let limit = self.limit?;
        if now >= self.reset {
            (self.used, self.reset) = (0, now + limit.window);
        }
        if limit.blocks && self.used == limit.calls {
            self.reset = now + limit.window;
        }
        self.used += 1;
        let (left, is_over) = (limit.calls.saturating_sub(self.used), self.used > limit.calls);
        Some(Usage { limit, left, is_over, reset: self.reset, wait: self.reset.duration_since(now) })
    }
}
