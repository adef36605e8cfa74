//! One feed's part in a run of the scheduled audit.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::auditor::{Auditor, Subject};
use super::books::Finding;
use super::hours::{DAY, HOUR, LONGEST_LOOK, floor};
use super::look::{GivenUp, MOST_ROWS};
use super::mend::Mended;
use super::plan::{Plan, Task};
use super::reply::{FeedAudit, Findings};
use crate::destination::Unread;
use crate::model::Error;
use crate::model::audit::{Cell, Counts, Found, Note, Verdict};
use crate::model::time::{TimeExt, show_duration};
use crate::source::PositionKind;
use crate::storage::audited::Audited;

const BETWEEN_LANDMARKS: Duration = Duration::from_hours(12);
const MOST_LANDMARKS: usize = 24;

pub(super) struct Job<'a> {
    pub auditor: &'a Auditor<'a>,
    subject: Subject,
    /// With what has not been saved yet.
    audited: Audited,
    /// As the checkpoint last had it.
    reached: BTreeMap<String, Timestamp>,
    pub tasks: VecDeque<Task>,
    unpolled: Option<Range<Timestamp>>,
    /// Of the task in hand.
    findings: Findings,
    pub unsaved: Vec<Finding>,
    replies: Vec<FeedAudit>,
}

impl<'a> Job<'a> {
    pub(super) fn new(auditor: &'a Auditor<'a>, subject: Subject, ages: &[Duration]) -> Self {
        let (past, mut audited, now) = (auditor.first_past_of(&subject), auditor.audited(&subject.key), auditor.now());
        let Plan { tasks, unpolled } = auditor.plan((&subject, &past), &audited, ages);
        let is_time = audited.landmarks.last().is_none_or(|(at, _)| now.elapsed_since(*at) >= BETWEEN_LANDMARKS);
        let mark = auditor.integer_mark_of(&subject, &past.live).filter(|_| is_time);
        audited.landmarks.extend(mark.map(|mark| (now.whole_second(), mark)));
        audited.landmarks.drain(..audited.landmarks.len().saturating_sub(MOST_LANDMARKS));
        audited.reached.retain(|name, _| ages.iter().any(|age| show_duration(*age) == *name));
        let why = auditor.loki.and_then(|loki| loki.as_ref().err());
        let is_refusal = |why: &&Unread| matches!(why, Unread::Refused(_));
        audited.refusal = why.filter(is_refusal).map(|why| auditor.presentable(why));
        audited.trouble = why.filter(|why| !is_refusal(why)).map(|why| auditor.presentable(why));
        let ((findings, unsaved, replies), reached) = (Default::default(), audited.reached.clone());
        Self { auditor, subject, audited, reached, tasks: tasks.into(), unpolled, findings, unsaved, replies }
    }

    /// One look, or the end of all tasks.
    pub(super) async fn take_turn(&mut self, repairs: bool) -> Result<(), Error> {
        if let Some((note, why)) = self.hindrance() {
            self.end(note, why);
        }
        let Self { auditor, subject, audited, .. } = &*self;
        let (auditor, started, Some(span)) = (*auditor, auditor.now(), self.next_span()) else { return Ok(()) };
        let hours = (span.end.elapsed_since(span.start).as_secs() / HOUR.as_secs()) as u32;
        let look = auditor.look_in_time((subject, audited), span.clone(), &|_| {}).await;
        let had_its_time = started <= auditor.budget.halfway && auditor.now() >= auditor.budget.stop_fetching;
        let had_the_run = started.elapsed_since(auditor.budget.started) <= auditor.budget.length / 8;
        match look {
            Ok(look) => {
                let (finding, mended) = auditor.act_on((subject, audited), look, repairs).await?;
                self.advance(span, finding, mended);
            }
            Err(GivenUp::Error(error)) => return Err(error),
            Err(GivenUp::TooManyRows) => self.audited.most_hours = Some(hours / 2),
            Err(GivenUp::Interrupted(_)) if had_its_time && had_the_run && hours <= 1 => {
                let finding = Finding::of(&subject.key, started, vec![Cell::noting(span.clone(), Note::TooLarge)]);
                self.audited.trouble = Some(Note::TooLarge.text().to_owned());
                self.advance(span, finding, Mended::default());
            }
            Err(GivenUp::Interrupted(why)) => {
                self.audited.most_hours = if had_its_time { Some(hours / 2) } else { audited.most_hours };
                self.end(Note::Interrupted, why);
            }
        }
        Ok(())
    }

    /// Why what is due must wait for a later run.
    fn hindrance(&self) -> Option<(Note, Option<String>)> {
        let auditor = self.auditor;
        match auditor.loki {
            // With an archive there is still something to compare.
            Some(Err(Unread::Refused(why))) if auditor.archive.is_none() => {
                Some((Note::LokiRefuses, Some(why.clone())))
            }
            Some(Err(Unread::Failed(why))) => Some((Note::LokiFailed, Some(why.clone()))),
            _ => (auditor.app.is_stopping() || auditor.now() >= auditor.budget.stop_fetching)
                .then_some((Note::Interrupted, None)),
        }
    }

    fn next_span(&self) -> Option<Range<Timestamp>> {
        let (span, usual) =
            (&self.tasks.front()?.span, if self.subject.declared.reads_on() { LONGEST_LOOK } else { DAY });
        let length = self.audited.most_hours.map_or(usual, |hours| usual.min(HOUR * hours.max(1)));
        Some(span.start..span.end.min(floor(span.start.plus(length), if length == DAY { DAY } else { HOUR })))
    }

    fn advance(&mut self, span: Range<Timestamp>, finding: Finding, mended: Mended) {
        let (audited, mut all) = (&mut self.audited, Found::default());
        finding.cells.iter().for_each(|cell| all.add(&cell.found));
        finding.enter_in(audited, true, self.auditor.source.ledger_life());
        let is_quick = self.auditor.now().elapsed_since(finding.at) < self.auditor.budget.length / 8;
        if is_quick && all.counts.records() < MOST_ROWS as u64 / 4 {
            audited.most_hours = audited.most_hours.map(|hours| hours.max(1) * 2).filter(|hours| *hours < 24);
        }
        let is_old = self.auditor.now().elapsed_since(span.end) >= DAY;
        if matches!(self.subject.declared.position, PositionKind::Listing(_)) && is_old && all.counts.records() > 0 {
            audited.reads_days = !all.notes.contains_key(&Note::HourlyAlone);
        }
        let trouble = mended.details.errors.first().filter(|_| all.has_failed()).cloned();
        audited.trouble = audited.trouble.take().or(trouble);
        self.findings.add(finding.cells.clone(), mended);
        self.unsaved.push(finding);
        let Some(task) = self.tasks.front_mut() else { return };
        for age in &task.ages {
            let reached = audited.reached.entry(age.clone()).or_insert(span.end);
            *reached = span.end.max(*reached);
        }
        task.span.start = span.end;
        match (task.span.is_empty(), task.ages.is_empty()) {
            (true, _) => self.end_task(Note::Interrupted),
            // The rest would fail too. A younger age must not pass over it.
            (false, false) if all.has_failed() => self.end(Note::Interrupted, None),
            (false, true) if all.has_failed() => self.end_task(Note::Interrupted),
            _ => {}
        }
    }

    /// `note` is for what is left of it.
    fn end_task(&mut self, note: Note) {
        let (Some(Task { span, .. }), mut findings) = (self.tasks.pop_front(), std::mem::take(&mut self.findings))
        else {
            return;
        };
        findings.cells.extend((!span.is_empty()).then(|| Cell::noting(span.clone(), note)));
        let from = findings.cells.first().map_or(span.start, |cell| cell.from);
        self.replies.push(FeedAudit::new(&self.subject.key, from..span.end, findings));
    }

    fn end(&mut self, note: Note, why: Option<String>) {
        self.findings.details.errors.extend(why.map(|why| self.auditor.presentable(why)));
        while !self.tasks.is_empty() {
            self.end_task(note);
        }
    }

    /// Its own attributes are replaced. The open spans are entered anew, since an operator may have changed them.
    pub(super) async fn save(&mut self) -> Result<(), Error> {
        let (auditor, own, memory) = (self.auditor, &self.audited, self.auditor.source.ledger_life());
        if self.unsaved.is_empty() && *own == auditor.audited(&self.subject.key) {
            return Ok(());
        }
        let saved = auditor.edit(&self.subject.key, |checkpoint| {
            // One that has been lost or restored meanwhile lacks the open spans that lie behind our positions.
            if self.reached.iter().any(|(age, time)| checkpoint.audited.reached.get(age) < Some(time)) {
                return checkpoint.audited.absorb(own);
            }
            let Audited { open, dismissed, last_found, .. } = std::mem::take(&mut checkpoint.audited);
            checkpoint.audited = Audited { open, dismissed, last_found, ..own.clone() };
            self.unsaved.iter().for_each(|finding| finding.enter_in(&mut checkpoint.audited, true, memory));
        });
        self.audited = saved.await?;
        self.reached.clone_from(&self.audited.reached);
        self.unsaved.clear();
        Ok(())
    }

    /// With what is flagged and was not looked at, so that the reply is not `complete` while records are missing.
    pub(super) fn into_replies(mut self) -> Vec<FeedAudit> {
        let key = &self.subject.key;
        for open in &self.audited.open {
            let is_told =
                self.replies.iter().any(|it| open.overlaps(&(it.from..it.to)) && it.verdict != Verdict::Complete);
            let Some(lack) = open.lack.as_ref().filter(|_| !is_told) else { continue };
            let counts = Counts { missing: lack.records, repaired: lack.repaired, ..Counts::default() };
            let cell = Cell { from: open.from, to: open.to, found: Found { counts, ..Found::default() } };
            let reply = FeedAudit::new(key, open.from..open.to, Findings::of(cell));
            self.replies.push(FeedAudit {
                reason: Some(format!("found at {:.0}, and not looked at in this run", lack.since)),
                ..reply
            });
        }
        let unpolled = self
            .unpolled
            .map(|span| FeedAudit::new(key, span.clone(), Findings::of(Cell::noting(span, Note::NotPolled))));
        self.replies.extend(unpolled);
        self.replies
    }
}
