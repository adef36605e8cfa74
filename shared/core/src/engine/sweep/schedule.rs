//! When a window is due to be read again, and which windows may be read as one.

use std::time::Duration;

use jiff::Timestamp;

use super::limits::Limits;
use super::spans::Span;
use crate::model::Mark;
use crate::model::time::TimeExt;
use crate::source::Declared;

const HOUR: u64 = 3600;
/// Where polls are rare, the second sweep waits for this many windows, the third for twice as many, and so on.
const WINDOWS_WORTH_A_READ: u64 = 4;
/// It waits no longer than this for them.
const LONGEST_WAIT_FOR_WINDOWS: u64 = 6 * HOUR;

/// A feed's sweeps. Lengths are in seconds.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Schedule {
    ages: Vec<u64>,
    settle_window: u64,
    /// Each read then pays for all that is newer, so they are fewer and longer.
    reads_to_the_present: bool,
    retention: Option<u64>,
    max_span: Option<u64>,
}

impl Schedule {
    /// `None` for a feed that cannot be read again, or whose sweep is off.
    pub(super) fn of(declared: &Declared) -> Option<Self> {
        let timing = declared.reread_timing().filter(|timing| !timing.sweep_after.is_off())?;
        let seconds = |age: &Duration| age.as_secs() + u64::from(age.subsec_nanos() > 0);
        let schedule = Self {
            ages: timing.sweep_after.ages().iter().map(seconds).collect(),
            settle_window: timing.settle_window.as_secs(),
            reads_to_the_present: declared.limits.reads_to_the_present,
            retention: None,
            max_span: None,
        };
        Some(schedule.within(declared.limits.age, declared.limits.length))
    }

    /// About how many identities are held at once.
    pub(super) fn slice(&self) -> u64 {
        if self.reads_to_the_present { 6_000_000 } else { 250_000 }
    }

    /// For a source that may refuse a request from before its `retention`, or for more than `max_span`.
    fn within(mut self, retention: Option<Duration>, max_span: Option<Duration>) -> Self {
        let least = |old: Option<u64>, new: Option<Duration>| old.into_iter().chain(new.map(|it| it.as_secs())).min();
        (self.retention, self.max_span) = (least(self.retention, retention), least(self.max_span, max_span));
        if let Some(life) = self.life() {
            self.ages.iter_mut().for_each(|age| *age = (life * 3 / 4).clamp(1, *age));
            self.ages.dedup();
        }
        self
    }

    pub(super) fn learnt(&self, limits: Option<&Limits>) -> Self {
        self.clone().within(limits.and_then(Limits::age), limits.and_then(Limits::span))
    }

    /// How long the source keeps a window after its first read.
    fn life(&self) -> Option<u64> {
        self.retention.map(|kept| kept.saturating_sub(self.settle_window.max(HOUR)).max(kept / 3))
    }

    /// The earliest time to ask for, with room for the run's own length.
    pub(super) fn floor(&self, now: Timestamp) -> Option<Timestamp> {
        self.retention.map(|kept| now.minus(Duration::from_secs(kept - (kept / 8).min(HOUR / 4))).whole_second())
    }

    /// How far back the last sweep may reach.
    pub(super) fn reach(&self) -> Duration {
        let last = self.ages.last().copied().unwrap_or_default();
        Duration::from_secs(last + last / 4 + self.settle_window.max(HOUR))
    }

    /// `until`, or as far towards it as one request reaches. That may ask from a second before.
    pub(super) fn end(&self, from: Mark, until: Mark) -> Mark {
        let Some((from, span)) = from.time().zip(self.max_span) else { return until };
        until.min(Mark::Time(from.plus(Duration::from_secs(span.max(2) - 1)).whole_second()))
    }

    /// The age at which a span is read next. `None` once it is done.
    pub(super) fn next_age(&self, span: &Span) -> Option<u64> {
        self.ages.iter().copied().find(|age| *age > span.swept)
    }

    pub(super) fn is_due(&self, span: &Span, now: Timestamp) -> bool {
        self.next_age(span).is_some_and(|age| span.age(now) >= age)
    }

    pub(super) fn is_overdue(&self, span: &Span, now: Timestamp) -> bool {
        self.next_age(span).is_some_and(|age| span.age(now) > age + age / 4)
    }

    /// The last sweep that a read which `began` then stands for. With no time, it is the first.
    pub(super) fn reached(&self, span: &Span, began: Option<Timestamp>) -> u64 {
        let mut ages = self.ages.iter().copied();
        began.map_or(self.ages.first().copied(), |began| ages.rfind(|age| *age <= span.age(began))).unwrap_or(0)
    }

    /// Whether a span may wait for the next, so that one read serves both.
    pub(super) fn may_merge(&self, earlier: &Span, later: &Span) -> bool {
        let Some(age) = self.next_age(later).filter(|_| earlier.swept == later.swept) else { return false };
        let (wait, sweeps_done) = (earlier.wait_for(later), self.ages.partition_point(|other| *other < age) as u64);
        if sweeps_done == 0 {
            // Rows that have sat out a long settle window are in no hurry.
            return wait == 0 || wait < (age / 12).max(self.settle_window.min(age) / 2);
        }
        let longest = age.min(LONGEST_WAIT_FOR_WINDOWS);
        let usual = if self.reads_to_the_present { (age / 3).min(12 * HOUR) } else { 0 }.max(age / 8);
        let are_few = earlier.windows.saturating_add(later.windows) <= WINDOWS_WORTH_A_READ * sweeps_done;
        (wait < usual || are_few && wait <= longest) && self.life().is_none_or(|life| age + wait <= life * 7 / 8)
    }
}
