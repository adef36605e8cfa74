//! Keeps a source's requests within its `pace`, for the length of one run.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Http;
use crate::model::Fault;
use crate::model::time::{TimeExt, show_duration};

/// After so many replies in a row that did not say to slow down, the pace doubles again.
const CALM_REPLIES: u32 = 3;

/// So many requests may go in a burst, and no more in that time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub(crate) requests: u32,
    pub(crate) within: Duration,
}

impl Pace {
    pub(super) fn share(self, among: u32) -> Self {
        let among = among.max(1);
        Self { requests: (self.requests / among).max(1), within: self.within * among.div_ceil(self.requests.max(1)) }
    }
}

/// What the feeds of a source share.
#[derive(Default)]
pub(super) struct Turns {
    /// It is fair, so no feed starves.
    queue: tokio::sync::Mutex<()>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// For each recent request, when it was answered, or else sent. The server has counted it in between.
    times: VecDeque<Timestamp>,
    halvings: u32,
    calm_replies: u32,
}

/// The leave to send one request.
pub(super) struct Turn {
    sent: Timestamp,
    halvings: u32,
}

impl Log {
    fn next_turn(&self, pace: Pace) -> Option<Timestamp> {
        let allowed = (pace.requests >> self.halvings).max(1);
        match self.halvings {
            0 => self.times.iter().rev().nth(allowed as usize - 1).map(|time| time.plus(pace.within)),
            // No more bursts.
            _ => self.times.back().map(|time| time.plus(pace.within / allowed)),
        }
    }

    fn add(&mut self, now: Timestamp, pace: Pace) {
        self.times.drain(..self.times.partition_point(|time| time.plus(pace.within) <= now));
        self.times.push_back(now);
    }
}

impl Http {
    /// `None` if there is no pace.
    pub(super) async fn take_turn(&self) -> Result<Option<Turn>, Fault> {
        let Some(pace) = self.pace else { return Ok(None) };
        let _first_in_line = self.turns.queue.lock().await;
        loop {
            let now = self.runtime.now();
            let (wait, halvings) = {
                let mut log = self.turns.log.lock();
                let wait = log.next_turn(pace).map_or(Duration::ZERO, |turn| turn.elapsed_since(now));
                if wait.is_zero() {
                    log.add(now, pace);
                    return Ok(Some(Turn { sent: now, halvings: log.halvings }));
                }
                (wait, log.halvings)
            };
            if !self.can_wait(wait) {
                let wait = show_duration(wait);
                return Err(match halvings {
                    0 => Fault::OutOfTime(format!("waiting {wait} for its turn under `pace`")),
                    _ => Fault::Throttled(format!("the API's rate limit has slowed `pace` to a request in {wait}")),
                });
            }
            self.runtime.clock.sleep(wait).await;
        }
    }

    pub(super) fn end_turn(&self, turn: Turn, was_throttled: bool) {
        let (Some(pace), mut log) = (self.pace, self.turns.log.lock()) else { return };
        log.times.iter().rposition(|time| *time == turn.sent).map(|place| log.times.remove(place));
        log.add(self.runtime.now(), pace);
        log.calm_replies = if was_throttled { 0 } else { log.calm_replies + 1 };
        if was_throttled {
            // Requests that went side by side halve it once.
            log.halvings = log.halvings.max(turn.halvings + 1).min(pace.requests.ilog2().max(1));
        } else if log.calm_replies >= CALM_REPLIES {
            (log.halvings, log.calm_replies) = (log.halvings.saturating_sub(1), 0);
        }
    }
}
