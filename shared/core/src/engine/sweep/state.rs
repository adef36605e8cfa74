//! What is still to be swept, as a cursor holds it.

use std::mem::discriminant;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::limits::Limits;
use super::schedule::Schedule;
use super::spans::{Span, Spans, Trace};
use crate::model::Mark;
use crate::model::time::{TimeExt, show_duration};
use crate::source::BoxedFeed;
use crate::storage::ledger::Listed;

/// How many edits of the cursor a window's ledger outlasts.
const MOST_FORMER_LEDGERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sweep {
    /// Everything below has had its last sweep, or lies before the feed's start.
    through: Mark,
    /// What has been read from there on.
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    windows: Spans,
    /// What is being read again. The feed's point to resume a sweep at lies in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    slice: Option<Slice>,
    /// A later sweep that has made way for a first one, with its own point to resume at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parked: Option<Box<(Slice, Value)>>,
    /// The ledger's generations from before the cursor was edited, each with the end of what it covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_ledgers: Vec<(String, Mark)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limits: Option<Limits>,
    /// `windows` and `slice` as they were stored while each window had one sweep. See [`Sweep::take_up`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spans: Vec<UnsweptSpan>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    slice_until: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Slice {
    from: Mark,
    /// It has been read below this.
    at: Mark,
    until: Mark,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    began: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct UnsweptSpan {
    until: Mark,
    read: Timestamp,
    #[serde(rename = "witness", default, skip_serializing_if = "Option::is_none")]
    sample: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    blind: bool,
}

impl Sweep {
    /// For a feed that starts at `start`.
    pub(in crate::engine) fn from(start: Mark) -> Self {
        let (windows, slice, parked, former_ledgers, limits, spans, slice_until) = Default::default();
        Self { through: first_after(start), windows, slice, parked, former_ledgers, limits, spans, slice_until }
    }

    /// No sweep will meet a record below this.
    pub(super) fn through(&self) -> Mark {
        self.slices().map(|slice| slice.at).fold(self.through, Mark::min)
    }

    /// How many stretches have been begun and wait to be finished.
    pub(super) fn unfinished(&self) -> usize {
        self.slices().count()
    }

    fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.slice.iter().chain(self.parked.iter().map(|parked| &parked.0))
    }

    fn end(&self) -> Mark {
        self.windows.0.last().map_or(self.through, |span| span.until.max(self.through))
    }

    /// Refuses what no run can have written beside this mark.
    pub(in crate::engine) fn check(&self, mark: Mark) -> Result<(), String> {
        let mut sweep = self.clone();
        sweep.take_up();
        let is_sound =
            |marks: &[Mark]| marks.is_sorted() && marks.iter().all(|it| discriminant(it) == discriminant(&mark));
        let fits = |slice: &Slice| is_sound(&[slice.from, slice.at, slice.until, sweep.end()]);
        let ends = Vec::from_iter([self.through].into_iter().chain(sweep.windows.0.iter().map(|span| span.until)));
        if is_sound(&ends) && sweep.slices().all(fits) {
            Ok(())
        } else {
            Err("the times in `sweep` are out of order".into())
        }
    }

    /// Moves what was stored in the earlier form to its place.
    fn take_up(&mut self) {
        self.windows.0.extend(self.spans.drain(..).map(|UnsweptSpan { until, read, sample, blind }| {
            Span::new(until, read, if blind { Trace::Blind } else { sample.into() })
        }));
        if let Some(until) = self.slice_until.take() {
            self.slice = Some(Slice { from: self.through, at: self.through, until, began: None });
        }
    }

    /// The sweep of a cursor that a person has set: its `own`, or else that of the one that it `replaced`, which stood at
    /// `mark` and had its records in the ledger `generation`.
    pub(in crate::engine) fn inherited(
        own: Option<Self>,
        replaced: Option<Self>,
        mark: Mark,
        generation: &str,
    ) -> Option<Self> {
        let is_foreign = own.is_some() && own != replaced;
        let mut generations = replaced.as_ref().map(|sweep| sweep.former_ledgers.clone()).unwrap_or_default();
        let mut sweep = own.or(replaced)?;
        sweep.take_up();
        if is_foreign {
            // It may be older than any of these ledgers.
            sweep.windows.0.iter_mut().for_each(|span| span.trace = Trace::Blind);
            // And no run is stuck in its stretch, so none of that is to be given up.
            sweep.slice = None;
        }
        let read_below = mark.map_time(TimeExt::whole_second);
        if sweep.end() < read_below {
            sweep.windows.0.push(Span::new(read_below, mark.time().unwrap_or_default(), Trace::Empty));
        }
        generations.push((generation.to_owned(), sweep.end()));
        sweep.former_ledgers = generations.split_off(generations.len().saturating_sub(MOST_FORMER_LEDGERS));
        Some(sweep)
    }

    /// After a person has moved the cursor to `mark`, which also starts a new ledger.
    pub(in crate::engine) fn after_edit(&mut self, mark: Mark) {
        self.take_up();
        let mark = first_after(mark);
        let mark_in_ticks = mark.map_time(|time| {
            Timestamp::from_millisecond(time.plus(Duration::from_nanos(999_999)).as_millisecond()).unwrap_or(time)
        });
        let is_moved_back = mark.time().map_or(mark, |_| mark.next_whole()) < self.end();
        // That is the way past a place at which a sweep is stuck. A cursor that stays where it was is not.
        if let Some(slice) = self.slice.filter(|slice| slice.at < mark && mark <= slice.until && is_moved_back) {
            self.windows.cut_out(self.through, slice.at..mark_in_ticks).iter_mut().for_each(Span::pass_over);
        }
        (self.through, self.slice, self.parked) = (self.through.min(mark), None, None);
        // A source is asked in whole seconds, so a span that ended inside one would leave a part of it unswept.
        let end = mark.map_time(|time| time.plus(Duration::from_nanos(999_999_999)).whole_second());
        let kept = self.windows.within(&(self.through..end)).end;
        self.windows.0.truncate(kept);
        for span in &mut self.windows.0 {
            span.until = span.until.min(end);
            span.trace = if self.former_ledgers.is_empty() { Trace::Blind } else { span.trace };
        }
        if self.end() < mark.map_time(TimeExt::whole_second) {
            self.windows.0.push(Span::passed_over(mark_in_ticks));
        }
        self.former_ledgers.iter_mut().for_each(|(_, until)| *until = end.min(*until));
        self.drop_below(self.through);
    }

    /// Notes that everything below `until` has now been read once. See [`crate::shape::Known::sample`].
    pub(in crate::engine) fn note_read(&mut self, until: Mark, now: Timestamp, sample: &mut Option<i64>) {
        self.take_up();
        if until > self.end() {
            self.windows.0.push(Span::new(until, now, sample.take().into()));
            self.windows.merge_where(|earlier, later| earlier.swept == later.swept && earlier.wait_for(later) == 0);
            self.windows.bound();
        }
    }

    /// The schedule within the limits that the source has shown.
    pub(super) fn learnt(&self, schedule: &Schedule) -> Schedule {
        schedule.learnt(self.limits.as_ref())
    }

    /// What is to be read again next, if anything is due. `resume` becomes the point in it to go on from.
    pub(super) fn next_due(&mut self, schedule: &Schedule, now: Timestamp, resume: &mut Value) -> Option<Range<Mark>> {
        self.take_up();
        self.tidy(schedule, now);
        self.give_way(self.is_first_due(schedule, now), resume);
        self.slice.map(|slice| slice.at..slice.until).or_else(|| self.due(schedule, now))
    }

    fn is_first_due(&self, schedule: &Schedule, now: Timestamp) -> bool {
        self.windows.0.iter().any(|span| span.swept == 0 && schedule.is_due(span, now))
    }

    /// The earlier generations of the ledger that have records from `mark` on.
    pub(super) fn former_ledgers_at(&self, mark: Mark) -> impl Iterator<Item = &str> {
        self.former_ledgers.iter().filter(move |(_, until)| mark < *until).map(|(generation, _)| generation.as_str())
    }

    /// As much of what is `due` as one stretch holds. `listed` is the ledger from its start on.
    pub(super) fn begin(
        &mut self,
        due: Range<Mark>,
        listed: &[Listed],
        schedule: &Schedule,
        now: Timestamp,
        resume: &mut Value,
    ) -> Range<Mark> {
        let slice = self.slice.get_or_insert_with(|| {
            *resume = Value::Null;
            Slice { from: due.start, at: due.start, until: slice_end(listed, &due, schedule.slice()), began: Some(now) }
        });
        due.start..slice.until
    }

    /// Notes the spans of which the ledger has lost some, and gives the end of the last.
    pub(super) fn find_losses(&mut self, stretch: &Range<Mark>, listed: &[Listed], is_whole: bool) -> Option<Mark> {
        let is_gone = |position: i64| {
            position >= stretch.start.position() && !listed.iter().any(|segment| segment.positions.contains(&position))
        };
        let (involved, mut end) = (self.windows.within(stretch), None);
        for span in self.windows.0[involved].iter_mut().filter(|span| span.trace < Trace::Mended) {
            if !is_whole || matches!(span.trace, Trace::Sample(position) if is_gone(position)) {
                (span.trace, end) = (Trace::Blind, Some(span.until));
            }
        }
        end
    }

    /// Whether a record that the ledger lacks has not been delivered.
    pub(super) fn can_tell_late(&self, stretch: &Range<Mark>) -> bool {
        self.windows.0[self.windows.within(stretch)].iter().all(|span| span.trace != Trace::Blind)
    }

    /// Whether only later sweeps are due, and this one is not overdue.
    pub(super) fn is_on_time(&self, stretch: &Range<Mark>, schedule: &Schedule, now: Timestamp) -> bool {
        let spans = &self.windows.0[self.windows.within(stretch)];
        !self.is_first_due(schedule, now) && !spans.iter().any(|span| schedule.is_overdue(span, now))
    }

    /// Drops what is done or out of the source's reach, and merges what may wait.
    fn tidy(&mut self, schedule: &Schedule, now: Timestamp) {
        let done = self.windows.0.iter().take_while(|span| schedule.next_age(span).is_none()).last();
        // A stretch that has been begun keeps its bounds, or its pages would start over in every run.
        let floor = self.through.time().and(schedule.floor(now)).map(Mark::Time);
        let floor = floor.filter(|floor| self.slices().all(|slice| slice.from >= *floor));
        self.drop_below(done.map(|span| span.until).max(floor).unwrap_or(self.through).min(self.end()));
        self.windows.merge_where(|earlier, later| schedule.may_merge(earlier, later));
    }

    fn drop_below(&mut self, mark: Mark) {
        self.through = self.through.max(mark);
        self.windows.0.retain(|span| span.until > self.through);
        self.former_ledgers.retain(|(_, until)| *until > self.through);
    }

    /// Parks an unfinished later sweep while a first one is due, and takes it up again afterwards.
    fn give_way(&mut self, is_first_due: bool, resume: &mut Value) {
        let is_later = |slice: &mut Slice| {
            self.windows.0[self.windows.within(&(slice.from..slice.until))].iter().any(|span| span.swept > 0)
        };
        if is_first_due && self.parked.is_none() {
            let later = self.slice.take_if(is_later);
            self.parked = later.map(|slice| Box::new((slice, resume.take())));
        } else if !is_first_due
            && self.slice.is_none()
            && let Some((slice, point)) = self.parked.take().map(|parked| *parked)
        {
            (self.slice, *resume) = (Some(slice), point);
        }
    }

    /// Neighbours that are due, for whichever sweeps, are one stretch. One that holds a first sweep goes first.
    fn due(&self, schedule: &Schedule, now: Timestamp) -> Option<Range<Mark>> {
        let spans = &self.windows.0;
        let is_due = |span: &Span| schedule.is_due(span, now) && (span.swept == 0 || self.parked.is_none());
        let first = spans.iter().position(|span| span.swept == 0 && is_due(span));
        let (before, after) = spans.split_at(first.or_else(|| spans.iter().position(is_due))?);
        let from = before.iter().rfind(|span| !is_due(span)).map_or(self.through, |span| span.until);
        let until = after.iter().take_while(|span| is_due(span)).last()?.until;
        Some(from..schedule.end(from, until))
    }

    /// Notes that the stretch has been swept below `mark`.
    pub(in crate::engine) fn advance(&mut self, mark: Mark) {
        self.slice.iter_mut().for_each(|slice| slice.at = slice.at.max(mark.min(slice.until)));
    }

    /// Notes that the whole stretch has been swept.
    pub(super) fn finish(&mut self, schedule: &Schedule, sample: Option<i64>, now: Timestamp) {
        let schedule = self.learnt(schedule);
        let Some(Slice { from, until, began, .. }) = self.slice.take() else { return };
        for span in self.windows.cut_out(self.through, from..until) {
            span.swept = span.swept.max(schedule.reached(span, began));
            span.trace = match span.trace {
                Trace::Blind => Trace::Mended,
                Trace::Empty => sample.into(),
                trace => trace,
            };
        }
        self.tidy(&schedule, now);
    }

    /// The longest window that the source has turned out to accept.
    pub(super) fn max_span(&self) -> Option<Duration> {
        self.limits.as_ref().and_then(Limits::span)
    }

    /// After the stretch has failed. True if that was for its age or its length, which the next will keep within.
    pub(super) async fn learn_limits(&mut self, source: &BoxedFeed, now: Timestamp) -> bool {
        let Some(Slice { at, .. }) = self.slice else { return false };
        let Mark::Time(from) = at else { return self.give_up_if_refused(at, source).await };
        let Ok(Some(limits)) = Limits::find(self.limits, source, from, now.whole_second()).await else {
            return false;
        };
        let [age, span] = [limits.age(), limits.span()].map(|limit| limit.map(show_duration));
        tracing::warn!(age, span, "the source refuses older or longer windows, so sweeps keep within these");
        (self.limits, self.slice, self.parked) = (Some(limits), None, None);
        true
    }

    /// An integer has no age to find a limit by. The span at `from` is given up if the source refuses to be asked
    /// from there, and not from the newest.
    async fn give_up_if_refused(&mut self, from: Mark, source: &BoxedFeed) -> bool {
        let accepts = async |from| source.0.accepts(from, Mark::Opaque).await.ok();
        if accepts(self.end()).await != Some(true) || accepts(from).await != Some(false) {
            return false;
        }
        tracing::warn!("the source refuses to be asked from an older mark, so the sweeps pass over it");
        self.windows.0.iter_mut().find(|span| span.until > from).into_iter().for_each(Span::pass_over);
        self.slice = None;
        true
    }

    /// Forgets limits that the source has lifted.
    pub(super) async fn review_limits(&mut self, source: &BoxedFeed, schedule: &Schedule, now: Timestamp) {
        if let Some(limits) = self.limits {
            self.limits = limits.renewed(source, schedule.reach(), now.whole_second()).await;
        }
    }
}

/// Where the sweeps of a cursor at `mark` begin. An API may leave out the integer that it is asked from, and that
/// item would then pass for a late one.
fn first_after(mark: Mark) -> Mark {
    if let Mark::Integer(_) = mark { mark.next_whole() } else { mark }
}

/// A whole second, or an integer, up to which the ledger holds about `most` identities, so that a backlog is swept in
/// flat memory.
fn slice_end(listed: &[Listed], due: &Range<Mark>, most: u64) -> Mark {
    let mut starts: Vec<(i64, u64)> =
        listed.iter().map(|segment| (*segment.positions.start(), segment.entries)).collect();
    starts.sort_unstable();
    let mut totals = starts.into_iter().scan(0u64, |total, (start, entries)| {
        *total = total.saturating_add(entries);
        Some((*total, due.start.at_position(start)?.map_time(TimeExt::whole_second)))
    });
    totals.find(|(total, start)| *total > most && *start > due.start).map_or(due.end, |(_, end)| end.min(due.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Mark {
        Mark::Time(format!("2026-07-01T{time}Z").parse().unwrap())
    }

    /// Has read up to `end`, and is in the middle of its sweep.
    fn edited(end: &str, mark: &str) -> Sweep {
        let mut sweep = Sweep::from(at("10:00:00"));
        sweep.note_read(at(end), Timestamp::UNIX_EPOCH, &mut None);
        sweep.slice = Some(Slice { from: at("10:00:00"), at: at("11:00:00"), until: at(end), began: None });
        sweep.after_edit(at(mark));
        sweep
    }

    fn passes_over_some(sweep: &Sweep) -> bool {
        sweep.windows.0.iter().any(|span| span.swept > 0)
    }

    #[test]
    fn only_an_edit_that_moves_the_cursor_gives_up_a_part_of_a_sweep() {
        for (end, mark) in [("12:00:01", "12:00:00.147"), ("12:00:01", "12:00:00"), ("12:00:00", "12:00:00.438")] {
            assert!(!passes_over_some(&edited(end, mark)), "{end} {mark}");
        }
        assert!(passes_over_some(&edited("12:00:00", "11:30:00")) && passes_over_some(&edited("12:00:00", "12:30:00")));
    }
}
