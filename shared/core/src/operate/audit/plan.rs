//! Which spans of a feed the scheduled audit is due to look at.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::auditor::{Auditor, Subject, Witness};
use super::books::MOST_LOOKS;
use super::hours::{DAY, HOUR, floor, next_hour};
use super::past::Past;
use crate::model::Mark;
use crate::model::time::{TimeExt, show_duration};
use crate::source::PositionKind;
use crate::storage::audited::{Audited, Open};

/// How far back the first look at an age goes, at the most.
const FIRST_REACH: Duration = Duration::from_hours(7 * 24);
/// Each run looks again at an open span this often, and after that ever more rarely.
const PROMPT_LOOKS: u32 = 4;

pub(super) struct Task {
    pub span: Range<Timestamp>,
    /// The ages that it serves, as the checkpoint names them. With none, it is a further look at an open span.
    pub ages: Vec<String>,
}

#[derive(Default)]
pub(super) struct Plan {
    pub tasks: Vec<Task>,
    /// What would be due if a poll had caught up.
    pub unpolled: Option<Range<Timestamp>>,
}

impl Open {
    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        let wait = self.looks.checked_sub(PROMPT_LOOKS).map_or(Duration::ZERO, |it| DAY.min(HOUR * (2 << it.min(8))));
        self.looks < MOST_LOOKS && now.elapsed_since(self.last_look) >= wait
    }
}

impl Auditor<'_> {
    /// `ages` has the youngest first.
    pub(super) fn plan(&self, (subject, past): (&Subject, &Past), audited: &Audited, ages: &[Duration]) -> Plan {
        let (now, mut plan) = (self.now(), Plan::default());
        for open in audited.open.iter().filter(|open| open.is_due(now)) {
            let span = floor(open.from, HOUR)..next_hour(open.to);
            match plan.tasks.last_mut().filter(|last| span.start <= last.span.end || subject.declared.reads_on()) {
                Some(last) => last.span.end = span.end,
                None => plan.tasks.push(Task { span, ages: Vec::new() }),
            }
        }
        let Some(youngest) = ages.first() else { return plan };
        let Some(start) = self.start_of(subject, past, ages) else {
            let due = floor(now.minus(*youngest), HOUR);
            return Plan { unpolled: Some(due.minus(HOUR)..due), ..plan };
        };
        let is_kept =
            |age: &&Duration| *age == youngest || subject.retention().is_none_or(|kept| **age + HOUR * 2 <= kept);
        let ages = Vec::from_iter(ages.iter().filter(is_kept).copied());
        // A look at an old span serves the younger ages too.
        let mut done = self.settings.loki.as_ref().map_or(Timestamp::MIN, |it| next_hour(now.minus(it.retention())));
        for (place, age) in ages.iter().enumerate().rev() {
            let reached = audited.reached.get(&show_duration(*age)).copied();
            let from = done.max(reached.unwrap_or(floor(start.max(now.minus(*age + FIRST_REACH)), HOUR)));
            let (due, step) = (floor(now.minus(*age), HOUR), step_of(subject, *age));
            let to = due.min(floor(past.polled_until, HOUR));
            let to = if audited.reads_days && *age >= DAY { floor(to, DAY) } else { to };
            let is_worth_it = to > from && (reached.is_none() || to.elapsed_since(from) >= step);
            done = if is_worth_it { to } else { from };
            let served = ages[..=place].iter().copied().map(show_duration).collect();
            plan.tasks.extend(is_worth_it.then_some(Task { span: from..to, ages: served }));
            plan.unpolled = Some(done.max(floor(past.polled_until, HOUR))..due).filter(|span| !span.is_empty());
        }
        plan
    }

    /// The time of the feed's first record, as far as the schedule is concerned.
    fn start_of(&self, subject: &Subject, past: &Past, ages: &[Duration]) -> Option<Timestamp> {
        let (first_run, coverage) = (past.live.first_attempt?, past.live.coverage.as_ref());
        let start = coverage.and_then(|it| it.start).and_then(Mark::time).unwrap_or(first_run.minus(FIRST_REACH));
        // A file is made after the time that it covers, by as much as the last age allows for.
        let last_age = ages.last().copied().unwrap_or_default();
        let is_listed = matches!(subject.declared.position, PositionKind::Listing(_));
        let start = if is_listed { floor(start.minus(last_age.max(DAY)), DAY) } else { start };
        // An upgrade does not bring a week's reading with it.
        let upgraded = coverage.and_then(|it| it.noted_from).map(|at| at.minus(last_age));
        Some(start.max(upgraded.unwrap_or(Timestamp::UNIX_EPOCH)))
    }
}

/// The least time that is worth a look.
fn step_of(subject: &Subject, age: Duration) -> Duration {
    match subject.witness {
        _ if !subject.declared.reads_on() => HOUR,
        _ if age >= DAY => DAY,
        Witness::Source => age.min(HOUR * 6),
        Witness::Archive | Witness::None => HOUR,
    }
}
