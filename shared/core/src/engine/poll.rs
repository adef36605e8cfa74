//! One poll: the reads that a feed is asked for, and the guards on all that it hands over.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::advance::Refusal;
use super::jump::JumpGuard;
use super::pages::Pages;
use super::pipeline::Pipeline;
use super::sieve::Sieve;
use super::steps::Steps;
use super::{Position, Progress};
use crate::model::time::TimeExt;
use crate::model::{Cover, Fault, Mark, Taken};
use crate::shape::{Body, Shaper};
use crate::source::{Consumer, Cursor, PendingMarks, Range, Report, Unreadable};
use crate::storage::ledger::{BY_POSITION, Ledger, Segment};

/// The ledger's scope for a feed that goes on from a token.
const EVENTS: &str = "events";

pub(super) struct Poll<'a> {
    pub pipeline: &'a Pipeline<'a>,
    /// The source's clock.
    pub now: Timestamp,
    pub steps: Steps<'a>,
    /// With what has changed since a step was last given it.
    pub position: Position,
    /// That of the read in hand.
    pub range: Range,
    /// Whether a record that the ledger lacks was missed by an earlier read.
    pub is_late: bool,
    /// Whether the run before found that the source refuses a start as old as the cursor.
    pub was_too_old: bool,
    /// See [`crate::source::Records::passed`].
    passed: Option<Mark>,
    jumps: JumpGuard,
    pages: Pages,
    progress: Progress,
    sieve: Option<Sieve>,
    /// Whether a backfill has cut its feed's read short, since the rest lies past its range.
    has_left_the_range: bool,
}

impl<'a> Poll<'a> {
    pub(super) fn new(
        pipeline: &'a Pipeline<'a>,
        now: Timestamp,
        steps: Steps<'a>,
        jumps: JumpGuard,
        pages: Pages,
    ) -> Self {
        let position = steps.change.position.clone();
        pipeline.run.onlooker.inspect(|onlooker| onlooker.has_settled_until(pipeline.declared.horizon(now).time));
        let unsettled = pipeline.run.onlooker.filter(|onlooker| onlooker.takes_the_unsettled());
        let lead = unsettled.map_or(Duration::ZERO, |_| pipeline.declared.settle_window());
        let range = pipeline.declared.range_ahead(position.mark(), now.plus(lead), pipeline.run.history);
        Self {
            pipeline,
            now,
            steps,
            position,
            range,
            is_late: false,
            was_too_old: false,
            passed: None,
            jumps,
            pages,
            progress: Progress::default(),
            sieve: range.history.and_then(|history| Sieve::new(history, &pipeline.declared)),
            has_left_the_range: false,
        }
    }

    /// Reads what lies ahead of the cursor, and then the stretches behind it that are due.
    pub(super) async fn run(&mut self) -> Result<(), Fault> {
        let (declared, schedule) = (&self.pipeline.declared, self.prepare_sweep());
        let known = &mut self.steps.shaper.known;
        if schedule.is_some() || declared.gives_again {
            known.scope = Some(if declared.is_token() { EVENTS } else { BY_POSITION }.to_owned());
        }
        if declared.pages_overlap {
            known.pass_recent();
        }
        let has_evidence = self.read_what_is_kept().await?;
        let lead = self.pipeline.run.onlooker.map_or(Some(Duration::ZERO), |onlooker| onlooker.sweep_lead());
        match schedule.filter(|_| has_evidence).zip(lead) {
            Some((schedule, lead)) => {
                self.now = self.now.plus(lead);
                self.sweep(&schedule).await
            }
            None => Ok(()),
        }
    }

    /// Has the feed read `self.range`. False if it lacks evidence of the end.
    pub(super) async fn read(&mut self) -> Result<bool, Fault> {
        let (cursor, range) = (self.position.cursor.clone(), self.range);
        let read = cursor.read(&range, self).await;
        let read = if self.has_left_the_range { Ok(()) } else { read };
        self.passed = None;
        read.map(|()| !self.pipeline.tally.lock().lacks_evidence)
    }

    /// Lets the position be committed as it now is.
    pub(super) async fn save(&mut self) -> Result<(), Fault> {
        self.advance(self.position.cursor.clone()).await
    }

    fn move_to(&mut self, cursor: Cursor) -> Result<(), Fault> {
        self.steps.check_refusal()?;
        let (run, from, to) = (self.pipeline.run, self.position.mark(), cursor.mark());
        let checked = self.jumps.check(from, to, self.range.horizon.time, run.at_the_latest(self.now));
        checked.map_err(|refusal| Fault::Failed(run.source.describe(refusal, from, to)))?;
        match (&mut self.position.sweep, self.passed.take()) {
            (Some(sweep), passed) if !self.range.is_reread => {
                let below = to.map_time(TimeExt::whole_second);
                sweep.note_read(
                    passed.map_or(below, |it| it.max(below)),
                    self.now,
                    &mut self.steps.shaper.known.sample,
                );
            }
            (Some(sweep), Some(passed)) => sweep.advance(passed),
            _ => {}
        }
        self.position.cursor = cursor;
        self.pages.records = 0;
        if self.pages.partly_read.records > 0 && self.position != self.steps.change.position {
            self.pages.partly_read.records = 0;
        }
        self.cover(Some(self.position.clone()));
        Ok(())
    }

    fn cover(&mut self, position: Option<Position>) {
        self.steps.cover(position);
        self.steps.change.partly_read.clone_from(&self.pages.partly_read);
        if let Some(observer) = self.pipeline.run.observer {
            observer.progressed(self.pipeline.key, self.progress);
        }
    }
}

#[async_trait]
impl Consumer for Poll<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn shaper(&self) -> &Shaper {
        &self.steps.shaper
    }

    fn shaper_mut(&mut self) -> &mut Shaper {
        &mut self.steps.shaper
    }

    fn hand_over(&mut self, body: Body<'_>, cover: Cover<'_>) -> Taken {
        if let Some(onlooker) = self.pipeline.run.onlooker {
            onlooker.record(self.steps.shaper.rules(), &body, cover);
        }
        self.pages.records += 1;
        if self.sieve.as_mut().is_some_and(|sieve| !sieve.keeps(cover, self.now)) {
            return self.steps.shaper.pass_over(body, cover);
        }
        let (taken, is_entry) = self.steps.add(body, cover);
        self.progress.records += u64::from(is_entry);
        if is_entry && self.is_late {
            let due = self.range.from.time().map(|_| Timestamp::from_millisecond(cover.position).unwrap_or(cover.time));
            self.steps.change.flags.note_late(due.map(|due| self.now.elapsed_since(due)));
        }
        taken
    }

    fn report(&mut self, report: Report<'_>) {
        let (Pipeline { run, key, tally, strikes, .. }, change) = (self.pipeline, &mut self.steps.change);
        match report {
            Report::Gap(detail) => change.flags.gap = Some(detail),
            Report::NoEvidence => tally.lock().lacks_evidence = true,
            Report::ListedUnder(time) => run.onlooker.iter().for_each(|onlooker| onlooker.listed_under(time)),
            Report::Remark(note) => run.onlooker.iter().for_each(|onlooker| onlooker.remark(note)),
            Report::Readable(position) => strikes.lock().forget(position),
            Report::Passed(mark) => self.passed = Some(mark),
            Report::Backwards { from, to } => {
                tracing::warn!(key, "{}", run.source.describe(Refusal::Backwards, from, to))
            }
            Report::Discovered { feed, start } => change.discovered.push((feed.to_owned(), start)),
            Report::ShapeAs(event_type) => self.steps.shape_as(event_type),
            Report::NoteInTurn { scope, entry } => Segment::add_to(&mut change.in_turn, scope, [entry]),
            Report::Bytes { done, expected } => self.progress.bytes = Some((done, expected)),
            Report::TimeLeft(left) => {
                let whole = run.history.map(|history| self.range.horizon.time.elapsed_since(history.from));
                self.progress.seconds = whole.map(|whole| (whole.saturating_sub(left).as_secs(), whole.as_secs()));
            }
        }
    }

    async fn advance(&mut self, cursor: Cursor) -> Result<(), Fault> {
        self.move_to(cursor)?;
        if self.sieve.as_mut().is_some_and(Sieve::has_seen_the_end) {
            self.has_left_the_range = true;
            return Err(Fault::OutOfTime("reading past the range".to_owned()));
        }
        // The rest of a page that was cut does not wait for company, since its cursor is overdue.
        if std::mem::take(&mut self.pages.was_cut) { self.steps.send().await } else { self.steps.send_if_due().await }
    }

    async fn unreadable(&mut self, mut item: Unreadable<'_, Cursor>) -> Result<bool, Fault> {
        self.steps.check_refusal()?;
        if item.is_waited_out {
            self.pipeline.run.keep_unreadable(self.pipeline.key, &mut item).await?;
            self.steps.change.skipped.push(item.position);
            return Ok(true);
        }
        item.beyond.take_if(|beyond| **beyond == *self.position.cursor);
        let Some(beyond) = self.pipeline.skip_if_due(&mut item).await else { return Ok(false) };
        self.move_to(beyond)?;
        self.steps.change.skipped.push(item.position);
        self.steps.send().await.map(|()| true)
    }

    fn is_full(&self) -> bool {
        self.steps.is_full_of_one_page(self.pages.least_step())
    }

    async fn make_room(&mut self) -> Result<(), Fault> {
        self.steps.check_refusal()?;
        // Without notes, the next run would send the same part again and take that for progress.
        if self.steps.shaper.known.scope.is_none() {
            return Ok(());
        }
        self.steps.change.is_further_inside_a_page |= self.pages.stop_inside();
        self.cover(None);
        self.steps.send_if_due().await
    }

    fn begin_page(&mut self, name: &str, comes_again: bool) -> bool {
        self.pages.begin(name, comes_again, &mut self.steps.shaper.known)
    }

    fn end_page(&mut self) {
        self.pages.end(&mut self.steps.shaper.known);
    }

    async fn ledger(&mut self, scope: &str) -> Result<(&Ledger<'_>, Timestamp), Fault> {
        if self.steps.deliver_scope(scope).await? {
            self.pipeline.complete_ledger().await;
        }
        Ok((&self.pipeline.ledger, self.pipeline.run.runtime.now()))
    }

    fn add_marks(&self, pending: &mut PendingMarks, marks: &mut dyn Iterator<Item = Mark>) {
        self.jumps.add(pending, marks);
    }

    fn follow_marks(&mut self, pending: &mut PendingMarks, from: Mark, is_start: bool) -> Mark {
        let (mark, hold) = self.jumps.follow(pending, from, is_start, self.pipeline.run.source);
        self.steps.change.flags.hold = hold.or(self.steps.change.flags.hold.take());
        mark
    }
}
