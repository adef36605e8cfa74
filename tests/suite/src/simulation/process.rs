//! One copy of Tidemark: its own clock, and the steps at which it can be killed or frozen.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use tidemark_core::model::time::{Clock, TimeExt};
use tokio::sync::Notify;

use super::stage::{Stage, Target};

/// How far a function's clock may be off, in milliseconds.
pub(super) const LARGEST_SKEW: u64 = 90_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Function,
    /// The audit function, or `tidemark audit`.
    Auditor,
    Operator,
    /// Meets no faults, so that `status` can be checked at any time.
    Monitor,
}

pub(super) struct Process {
    pub stage: Arc<Stage>,
    pub role: Role,
    pub name: String,
    skew: SignedDuration,
    steps_left: AtomicU64,
    interruption: Notify,
}

impl Process {
    pub(super) fn new(stage: &Arc<Stage>, role: Role, name: String, skew: SignedDuration) -> Self {
        Self { stage: stage.clone(), role, name, skew, steps_left: AtomicU64::new(0), interruption: Notify::new() }
    }

    /// Makes [`Self::interrupted`] complete at this step from now, counting from 1. With 0 it never does.
    pub(super) fn interrupt_at(&self, step: u64) {
        self.steps_left.store(step, Relaxed);
    }

    pub(super) async fn interrupted(&self) {
        self.interruption.notified().await;
    }

    /// There is one before and one after each call takes effect, and one before each piece of a body.
    pub(super) async fn step(&self) {
        if self.steps_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1) {
            self.interruption.notify_one();
            self.stage.pause(1..=1).await;
        }
    }

    pub(super) fn meets_a_fault(&self, target: Target) -> bool {
        self.role != Role::Monitor && self.stage.spoils_a_call_to(target)
    }

    pub(super) fn note(&self, line: impl FnOnce() -> String) {
        if self.role != Role::Monitor {
            self.stage.note(|| format!("{} {}", self.name, line()));
        }
    }
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        self.stage.now() + self.skew
    }

    fn alarm(&self, at: Timestamp) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(at.elapsed_since(self.now())))
    }
}
