//! The time that a stand-in lives by.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A stand-in's only source of time.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// The wall clock, for tests that run the product in another process.
pub fn system_clock() -> Clock {
    Arc::new(Timestamp::now)
}

/// A clock that moves only when told to. Clones share one time.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Timestamp>>);

impl ManualClock {
    /// A clock stopped at `now`.
    pub fn at(now: Timestamp) -> Self {
        Self(Arc::new(Mutex::new(now)))
    }

    /// The current reading.
    pub fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    /// Jumps to `now`.
    pub fn set(&self, now: Timestamp) {
        *self.0.lock() = now;
    }

    /// Moves by `step`, which may be negative.
    pub fn advance(&self, step: SignedDuration) {
        *self.0.lock() += step;
    }

    /// This clock, in the form that stand-ins take.
    pub fn clock(&self) -> Clock {
        let shared = self.clone();
        Arc::new(move || shared.now())
    }
}
