//! What a poll makes of hearing nothing. A quiet topic and a dead subscription sound alike until a keepalive
//! comes, which takes minutes. Times here are on our own clock, as the monitor's are.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::QuietTopics;
use tidemark_core::model::time::TimeExt;
use tidemark_core::net::Http;

/// Salesforce promises a keepalive within 270 s.
pub(crate) const KEEPALIVE_PATIENCE: Duration = Duration::from_secs(285);
/// One fewer than the feeds that a run polls at once, so that quiet topics never crowd out busy ones.
const LONG_WAITS_IN_A_RUN: usize = 3;
/// How long a topic may go unheard because others took those waits.
const LONGEST_IN_LINE: Duration = Duration::from_hours(12);

/// When a topic last sent an event or a keepalive.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Heard {
    At(Timestamp),
    NeverSince(Timestamp),
}

impl Heard {
    pub(crate) fn time(self) -> Timestamp {
        let (Self::At(time) | Self::NeverSince(time)) = self;
        time
    }
}

pub(crate) enum Verdict {
    Quiet,
    /// The poll ends without evidence.
    InDoubt,
    AwaitKeepalive(Duration),
}

/// Shared by the feeds of one run.
pub(crate) struct Silence {
    http: Http,
    rules: QuietTopics,
    long_waits: AtomicUsize,
}

impl Silence {
    pub(crate) fn new(http: Http, rules: QuietTopics) -> Self {
        Self { http, rules, long_waits: AtomicUsize::new(0) }
    }

    pub(crate) fn judge(&self, heard: Heard, needs_new_id: bool) -> Verdict {
        let QuietTopics { stall_after, trusted_for } = self.rules;
        let (length, time_left) = (self.http.signing_time().elapsed_since(heard.time()), self.http.time_left());
        match heard {
            _ if needs_new_id => {}
            Heard::At(_) if length < trusted_for => return Verdict::Quiet,
            // A first poll is brief. The wait comes early enough to end before the feed is flagged.
            Heard::NeverSince(_) if length < stall_after / 5 => return Verdict::InDoubt,
            _ => {}
        }
        // A keepalive that comes after `stall_after` is too late to be of use, except for its id.
        let patience = match needs_new_id && time_left > KEEPALIVE_PATIENCE {
            true => KEEPALIVE_PATIENCE,
            false => KEEPALIVE_PATIENCE.min(stall_after),
        };
        let is_long = patience == KEEPALIVE_PATIENCE;
        if is_long && self.long_waits.load(Relaxed) >= LONG_WAITS_IN_A_RUN {
            let is_in_line = !trusted_for.is_zero() && length < LONGEST_IN_LINE;
            return if is_in_line { Verdict::Quiet } else { Verdict::InDoubt };
        }
        if time_left <= patience {
            return Verdict::InDoubt;
        }
        self.long_waits.fetch_add(is_long.into(), Relaxed);
        Verdict::AwaitKeepalive(patience)
    }
}
