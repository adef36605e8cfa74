//! How long to wait before another try, and when to stop trying.

use std::time::Duration;

use http::StatusCode;

use super::Http;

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
        if !self.http.can_wait(pause) {
            return Err(GaveUp::Time);
        }
        runtime.clock.sleep(pause).await;
        Ok(())
    }
}

pub(crate) fn is_transient(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::REQUEST_TIMEOUT || status.is_server_error()
}
