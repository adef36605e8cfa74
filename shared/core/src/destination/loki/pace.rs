//! `loki.max_bytes_per_second` and `loki.max_stream_bytes_per_second`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::wire::Push;
use crate::model::Labels;
use crate::model::time::{Clock, TimeExt};

pub(super) struct Pace {
    overall: Option<u64>,
    per_stream: Option<u64>,
    /// When each stream may next be pushed to, and under `None`, when any may.
    free_at: Mutex<BTreeMap<Option<Labels>, Timestamp>>,
}

impl Pace {
    pub(super) fn new(overall: Option<u64>, per_stream: Option<u64>) -> Self {
        Self { overall, per_stream, free_at: Mutex::default() }
    }

    /// The lower of the two rates.
    pub(super) fn slowest(&self) -> Option<usize> {
        self.overall.into_iter().chain(self.per_stream).min().map(|rate| usize::try_from(rate).unwrap_or(usize::MAX))
    }

    /// Waits for the push's turn in its stream, and then among all.
    pub(super) async fn wait(&self, push: &Push, clock: &dyn Clock) {
        for (rate, stream) in [(self.per_stream, Some(&*push.labels)), (self.overall, None)] {
            let Some(rate) = rate else { continue };
            let turn = {
                let mut free_at = self.free_at.lock();
                let free_at = free_at.entry(stream.cloned()).or_insert(Timestamp::MIN);
                let turn = clock.now().max(*free_at);
                *free_at = turn.plus(Duration::from_secs_f64(push.size as f64 / rate as f64));
                turn
            };
            if turn > clock.now() {
                clock.sleep(turn.elapsed_since(clock.now())).await;
            }
        }
    }
}
