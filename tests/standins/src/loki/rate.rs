//! A token bucket on the passed-in clock.

use jiff::Timestamp;

use super::settings::Rate;

/// Counts what has been spent, so that a new bucket is full whatever its limit.
#[derive(Default)]
pub(super) struct Bucket {
    spent: f64,
    as_of: Option<Timestamp>,
}

impl Bucket {
    /// Takes all of `bytes` or none.
    pub(super) fn take(&mut self, bytes: usize, rate: Rate, now: Timestamp) -> bool {
        let elapsed = self.as_of.map_or(0.0, |then| now.duration_since(then).as_secs_f64().max(0.0));
        self.as_of = self.as_of.max(Some(now));
        self.spent = (self.spent - elapsed * rate.bytes_per_second as f64).max(0.0);
        let fits = self.spent + bytes as f64 <= rate.burst_bytes as f64;
        if fits {
            self.spent += bytes as f64;
        }
        fits
    }
}
