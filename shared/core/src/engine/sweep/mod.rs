//! The sweep: further reads of each stretch, which find the records that surfaced after the first.

mod limits;
mod schedule;
mod spans;
mod state;

use serde_json::Value;

pub(super) use self::limits::Limits;
use self::schedule::Schedule;
pub(super) use self::state::Sweep;
use super::poll::Poll;
use crate::model::Fault;
use crate::shape::Recall;
use crate::source::{Consumer, Range};
use crate::storage::ledger::BY_POSITION;

impl Poll<'_> {
    /// Before the first read. `None` for a feed that is not swept.
    pub(super) fn prepare_sweep(&mut self) -> Option<Schedule> {
        // History has had its time to settle.
        let schedule = Schedule::of(&self.pipeline.declared).filter(|_| self.pipeline.run.history.is_none());
        if schedule.is_none() {
            self.position.sweep = None;
            self.swap_point(Value::Null);
            return None;
        }
        let sweep = self.position.sweep.get_or_insert_with(|| Sweep::from(self.range.from));
        let (done_below, has_more_after) = (sweep.through().min(self.range.from), sweep.unfinished() > 0);
        self.range = Range { will_be_reread: true, done_below, has_more_after, ..self.range };
        schedule
    }

    /// Reads again each stretch that is due.
    pub(super) async fn sweep(&mut self, schedule: &Schedule) -> Result<(), Fault> {
        let (feed, now) = (self.pipeline.feed, self.now);
        if let Some(sweep) = &mut self.position.sweep {
            sweep.review_limits(feed, schedule, now).await;
        }
        while self.begin_stretch(schedule).await? {
            self.save().await?;
            let read = self.read().await;
            let Some(sweep) = &mut self.position.sweep else { break };
            match read {
                Ok(true) => sweep.finish(schedule, self.steps.shaper.known.sample.take(), now),
                Ok(false) => return Ok(()),
                Err(fault) => {
                    if !matches!(fault, Fault::Failed(_)) || !sweep.learn_limits(feed, now).await {
                        return Err(fault);
                    }
                }
            }
            self.swap_point(Value::Null);
            self.save().await?;
        }
        if let Some(sweep) = &self.position.sweep {
            self.position.cursor = self.position.cursor.forget_below(sweep.through().min(self.position.mark()));
        }
        self.save().await
    }

    /// Makes the next stretch that is due the range in hand. From then on, what earlier reads delivered of it is
    /// passed, and the rest counts as late. False if none is due.
    async fn begin_stretch(&mut self, schedule: &Schedule) -> Result<bool, Fault> {
        self.steps.shaper.known.forget();
        let Some(mut sweep) = self.position.sweep.clone() else { return Ok(false) };
        let (schedule, now, mut point) = (&sweep.learnt(schedule), self.now, self.swap_point(Value::Null));
        let due = sweep.next_due(schedule, now, &mut point);
        if let Some(due) = due.clone() {
            let (ledger, our_time) = self.ledger(BY_POSITION).await?;
            let mut listed = ledger.list(BY_POSITION, due.start.position()).await?;
            for generation in sweep.former_ledgers_at(due.start) {
                listed.extend(ledger.of_generation(generation).list(BY_POSITION, due.start.position()).await?);
            }
            let stretch = sweep.begin(due, &listed, schedule, now, &mut point);
            let positions = stretch.start.position()..stretch.end.position().saturating_add(1);
            let (recalled, is_whole) = ledger.read(&listed, positions, our_time).await?;
            self.steps.shaper.known.recall(Recall::Stretch, recalled);

            if let Some(end) = sweep.find_losses(&stretch, &listed, is_whole) {
                let end = self.pipeline.run.source.show_mark(end);
                self.steps.change.flags.gap = Some(format!(
                    "the ledger up to {end} expired or was damaged before its sweep, so late rows were not counted"
                ));
            }
            self.is_late = sweep.can_tell_late(&stretch);
            // If a later sweep that is on time outlasts the run, the feed is not lagging.
            self.steps.change.is_up_to_date |= sweep.is_on_time(&stretch, schedule, now);
            let (has_more_after, longest) = (sweep.unfinished() > 1, sweep.max_span());
            let (from, until, done_below) = (stretch.start, stretch.end, sweep.through());
            self.range = Range { from, until, is_reread: true, has_more_after, done_below, longest, ..self.range };
        }
        self.position.sweep = Some(sweep);
        self.swap_point(point);
        Ok(due.is_some())
    }

    fn swap_point(&mut self, point: Value) -> Value {
        let former;
        (self.position.cursor, former) = self.position.cursor.swap_reread_point(point);
        former
    }
}
