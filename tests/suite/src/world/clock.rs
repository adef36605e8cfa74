//! One clock for Tidemark and the stand-ins, so that no test waits for time to pass.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use tidemark_standins::ManualClock;
use tokio::sync::watch;

pub const fn secs(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

pub const fn mins(count: i64) -> SignedDuration {
    secs(count * 60)
}

pub const fn hours(count: i64) -> SignedDuration {
    mins(count * 60)
}

pub const fn days(count: i64) -> SignedDuration {
    hours(count * 24)
}

/// Stands still until a test or a hook moves it, or Tidemark sleeps. Clones share one time.
#[derive(Clone)]
pub struct TestClock {
    time: ManualClock,
    moved: Arc<watch::Sender<()>>,
}

impl TestClock {
    pub fn at(now: Timestamp) -> Self {
        Self { time: ManualClock::at(now), moved: Arc::new(watch::Sender::new(())) }
    }

    pub fn now(&self) -> Timestamp {
        self.time.now()
    }

    /// Moves on, and rings the alarms that it passes.
    pub fn advance(&self, step: SignedDuration) {
        self.time.advance(step);
        self.moved.send_replace(());
    }

    pub(super) fn for_standins(&self) -> tidemark_standins::Clock {
        self.time.clock()
    }
}

impl tidemark_core::model::time::Clock for TestClock {
    fn now(&self) -> Timestamp {
        self.time.now()
    }

    fn alarm(&self, at: Timestamp) -> BoxFuture<'static, ()> {
        let (clock, mut moved) = (self.clone(), self.moved.subscribe());
        Box::pin(async move {
            while clock.time.now() < at {
                moved.changed().await.expect("the clock outlives its alarms");
            }
        })
    }

    fn sleep(&self, length: Duration) -> BoxFuture<'static, ()> {
        self.advance(length.try_into().expect("a pause of a sane length"));
        Box::pin(tokio::task::yield_now())
    }
}
