//! One virtual time for Tidemark and the stand-ins.

use std::future;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use tidemark_core::model::time::{Clock, TimeExt};
use tokio::sync::watch;

/// Moves only when it is told to, or when Tidemark pauses. Clones share it.
#[derive(Clone)]
pub(crate) struct VirtualClock(watch::Sender<Timestamp>);

impl VirtualClock {
    pub(crate) fn at(start: Timestamp) -> Self {
        Self(watch::Sender::new(start))
    }

    pub(crate) fn advance(&self, length: Duration) {
        self.0.send_modify(|now| *now = now.plus(length));
    }

    pub(crate) fn for_standins(&self) -> tidemark_standins::Clock {
        let clock = self.clone();
        Arc::new(move || clock.now())
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Timestamp {
        *self.0.borrow()
    }

    fn alarm(&self, at: Timestamp) -> BoxFuture<'static, ()> {
        let mut time = self.0.subscribe();
        Box::pin(async move { drop(time.wait_for(|now| *now >= at).await) })
    }

    fn sleep(&self, length: Duration) -> BoxFuture<'static, ()> {
        self.advance(length);
        Box::pin(future::ready(()))
    }
}
