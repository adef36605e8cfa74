//! The further reads of each window, which find the rows that surfaced after the first.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::limits::{Limits, Probe};
use super::schedule::Schedule;
use super::spans::{Span, Spans, Trace};
use crate::storage::ledger::Listed;
use crate::model::time::{TimeExt, show_duration};
use crate::model::Fault;
use crate::engine::{Feed, Steps};

/// The ledger's scope for records that are filed by their place on the cursor.
pub const BY_PLACE: &str = "place";
/// About how many identities are held at once.
const SLICE: u64 = 250_000;
/// How many edits of the cursor a window's ledger outlasts.
const MOST_FORMER_LEDGERS: usize = 8;

/// The part of a cursor that says what is still to be swept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    /// Everything below has had its last sweep, or lies before the feed's start.
    through: Timestamp,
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
    former_ledgers: Vec<(String, Timestamp)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limits: Option<Limits>,
    /// `windows` and `slice` as they were stored while each window had one sweep. See [`Sweep::take_up`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spans: Vec<UnsweptSpan>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    slice_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Slice {
    from: Timestamp,
    /// It has been read below this.
    at: Timestamp,
    until: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    began: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct UnsweptSpan {
    until: Timestamp,
    read: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    witness: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    blind: bool,
}

impl Sweep {
    /// For a feed that starts at `start`.
    pub fn from(start: Timestamp) -> Self {
        Self { through: start, ..Self::default() }
    }

    /// No sweep will meet a row below this.
    pub fn through(&self) -> Timestamp {
        self.slices().map(|slice| slice.at).fold(self.through, Timestamp::min)
    }

    /// Where the stretch that [`Sweep::begin`] gave now starts.
    pub(super) fn position(&self) -> Timestamp {
        self.slice.map_or(self.through, |slice| slice.at)
    }

    /// Whether a stretch has been begun and waits to be finished, beside the one that `is_reading` may stand for.
    pub(super) fn has_unfinished(&self, is_reading: bool) -> bool {
        self.slices().count() > usize::from(is_reading)
    }

    fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.slice.iter().chain(self.parked.iter().map(|parked| &parked.0))
    }

    fn end(&self) -> Timestamp {
        self.windows.0.last().map_or(self.through, |span| span.until.max(self.through))
    }

    /// Refuses times that no run can have written.
    pub fn check(&self) -> Result<(), String> {
        let mut sweep = self.clone();
        sweep.take_up();
        let fits = |slice: &Slice| [Timestamp::UNIX_EPOCH, slice.from, slice.at, slice.until, sweep.end()].is_sorted();
        let ends = sweep.windows.0.iter().map(|span| span.until);
        let is_sound = [Timestamp::UNIX_EPOCH, self.through].into_iter().chain(ends).is_sorted();
        if is_sound && sweep.slices().all(fits) { Ok(()) } else { Err("the times in `sweep` are out of order".into()) }
    }

    /// Moves what was stored in the earlier form to its place.
    fn take_up(&mut self) {
        self.windows.0.extend(self.spans.drain(..).map(|UnsweptSpan { until, read, witness, blind }| {
            Span::new(until, read, if blind { Trace::Blind } else { witness.into() })
        }));
        if let Some(until) = self.slice_until.take() {
            self.slice = Some(Slice { from: self.through, at: self.through, until, began: None });
        }
    }

    /// The sweep of a cursor that a person has set: its `own`, or else that of the one that it `replaced`, which stood at
    /// `mark` and had its records in the ledger `generation`.
    pub fn inherited(own: Option<Self>, replaced: Option<Self>, mark: Timestamp, generation: &str) -> Option<Self> {
        let is_foreign = own.is_some() && own != replaced;
        let mut generations = replaced.as_ref().map(|sweep| sweep.former_ledgers.clone()).unwrap_or_default();
        let mut sweep = own.or(replaced)?;
        sweep.take_up();
        if is_foreign {
            // It may be older than any of these ledgers.
            sweep.windows.0.iter_mut().for_each(|span| span.trace = Trace::Blind);
        }
        if sweep.end() < mark.whole_second() {
            sweep.windows.0.push(Span::new(mark.whole_second(), mark, Trace::Empty));
        }
        generations.push((generation.to_owned(), sweep.end()));
        sweep.former_ledgers = generations.split_off(generations.len().saturating_sub(MOST_FORMER_LEDGERS));
        Some(sweep)
    }

    /// After a person has moved the cursor to `mark`, which also starts a new ledger.
    pub fn after_edit(&mut self, mark: Timestamp) {
        self.take_up();
        let next_tick = mark.plus(Duration::from_nanos(999_999)).as_millisecond();
        let mark_in_ticks = Timestamp::from_millisecond(next_tick).unwrap_or(mark);
        // That is the way past a place at which a sweep is stuck.
        if let Some(slice) = self.slice.filter(|slice| slice.at < mark && mark <= slice.until) {
            self.windows.cut_out(self.through, slice.at..mark_in_ticks).iter_mut().for_each(Span::pass_over);
        }
        (self.through, self.slice, self.parked) = (self.through.min(mark), None, None);
        // A source is asked in whole seconds, so a span that ended inside one would leave a part of it unswept.
        let end = mark.plus(Duration::from_nanos(999_999_999)).whole_second();
        let kept = self.windows.within(&(self.through..end)).end;
        self.windows.0.truncate(kept);
        for span in &mut self.windows.0 {
            span.until = span.until.min(end);
            span.trace = if self.former_ledgers.is_empty() { Trace::Blind } else { span.trace };
        }
        if self.end() < mark {
            self.windows.0.push(Span::passed_over(mark_in_ticks));
        }
        self.former_ledgers.iter_mut().for_each(|(_, until)| *until = end.min(*until));
        self.drop_below(self.through);
    }

    /// Notes that everything below `until` has now been read once.
    pub fn note_read<F: Feed + ?Sized>(&mut self, until: Timestamp, steps: &mut Steps<'_, F>) {
        self.take_up();
        if until > self.end() {
            self.windows.0.push(Span::new(until, steps.now(), steps.take_witness().into()));
            self.windows.merge_where(|earlier, later| earlier.swept == later.swept && earlier.wait_for(later) == 0);
            self.windows.bound();
        }
    }

    /// The next stretch to read again, if one is due, and in `resume` the point in it to go on from. Until
    /// [`Sweep::finish`], `steps` passes what earlier reads delivered and counts the rest as late.
    pub async fn begin<F: Feed + ?Sized>(
        &mut self,
        schedule: &Schedule,
        resume: &mut (impl Serialize + DeserializeOwned + Default),
        steps: &mut Steps<'_, F>,
    ) -> Result<Option<Range<Timestamp>>, Fault> {
        let (schedule, now) = (&schedule.learnt(self.limits.as_ref()), steps.now());
        self.take_up();
        self.tidy(schedule, now);
        let is_first_due = self.windows.0.iter().any(|span| span.swept == 0 && schedule.is_due(span, now));
        self.give_way(is_first_due, resume);

        let left = self.slice.map(|slice| slice.at..slice.until);
        let Some(Range { start, end }) = left.or_else(|| self.due(schedule, now)) else { return Ok(None) };
        let from = start.as_millisecond();
        let mut listed = steps.list_ledger(from).await?;
        for (generation, _) in self.former_ledgers.iter().filter(|(_, until)| start < *until) {
            listed.extend(steps.list_former_ledger(generation, BY_PLACE, from).await?);
        }
        let Slice { until, .. } = *self.slice.get_or_insert_with(|| {
            *resume = Default::default();
            Slice { from: start, at: start, until: slice_end(&listed, start, end), began: Some(now) }
        });
        let is_whole = steps.recall_from(&listed, from..until.plus(Duration::from_millis(1)).as_millisecond()).await?;

        let involved = self.windows.within(&(start..until));
        let spans = &mut self.windows.0[involved];
        for span in spans.iter_mut().filter(|span| span.trace < Trace::Mended) {
            let is_gone = |place: i64| place >= from && !listed.iter().any(|segment| segment.places.contains(&place));
            if !is_whole || matches!(span.trace, Trace::Witness(place) if is_gone(place)) {
                steps.gap(format!(
                    "the ledger up to {} expired or was damaged before its sweep, so late rows were not counted",
                    span.until
                ));
                span.trace = Trace::Blind;
            }
        }
        if spans.iter().all(|span| span.trace != Trace::Blind) {
            steps.count_as_late();
        }
        if !is_first_due && !spans.iter().any(|span| schedule.is_overdue(span, now)) {
            steps.is_up_to_date();
        }
        Ok(Some(start..until))
    }

    /// Drops what is done or out of the source's reach, and merges what may wait.
    fn tidy(&mut self, schedule: &Schedule, now: Timestamp) {
        let done = self.windows.0.iter().take_while(|span| schedule.next_age(span).is_none()).last();
        // A stretch that has been begun keeps its bounds, or its pages would start over in every run.
        let floor = schedule.floor(now).filter(|floor| self.slices().all(|slice| slice.from >= *floor));
        self.drop_below(done.map(|span| span.until).max(floor).unwrap_or(self.through).min(self.end()));
        self.windows.merge_where(|earlier, later| schedule.may_merge(earlier, later));
    }

    fn drop_below(&mut self, time: Timestamp) {
        self.through = self.through.max(time);
        self.windows.0.retain(|span| span.until > self.through);
        self.former_ledgers.retain(|(_, until)| *until > self.through);
    }

    /// Parks an unfinished later sweep while a first one is due, and takes it up again afterwards.
    fn give_way<R: Serialize + DeserializeOwned + Default>(&mut self, is_first_due: bool, resume: &mut R) {
        let is_later = |slice: &mut Slice| {
            self.windows.0[self.windows.within(&(slice.from..slice.until))].iter().any(|span| span.swept > 0)
        };
        if is_first_due && self.parked.is_none() {
            let later = self.slice.take_if(is_later);
            self.parked =
                later.map(|slice| Box::new((slice, serde_json::to_value(std::mem::take(resume)).unwrap_or_default())));
        } else if !is_first_due
            && self.slice.is_none()
            && let Some((slice, point)) = self.parked.take().map(|parked| *parked)
        {
            (self.slice, *resume) = (Some(slice), serde_json::from_value(point).unwrap_or_default());
        }
    }

    /// Neighbours that are due, for whichever sweeps, are one stretch. One that holds a first sweep goes first.
    fn due(&self, schedule: &Schedule, now: Timestamp) -> Option<Range<Timestamp>> {
        let spans = &self.windows.0;
        let is_due = |span: &Span| schedule.is_due(span, now) && (span.swept == 0 || self.parked.is_none());
        let first = spans.iter().position(|span| span.swept == 0 && is_due(span));
        let (before, after) = spans.split_at(first.or_else(|| spans.iter().position(is_due))?);
        let from = before.iter().rfind(|span| !is_due(span)).map_or(self.through, |span| span.until);
        let until = after.iter().take_while(|span| is_due(span)).last()?.until;
        Some(from..schedule.end(from, until))
    }

    /// Notes that the stretch has been swept below `time`.
    pub fn advance(&mut self, time: Timestamp) {
        self.slice.iter_mut().for_each(|slice| slice.at = slice.at.max(time.min(slice.until)));
    }

    /// Notes that the whole stretch has been swept.
    pub fn finish<F: Feed + ?Sized>(&mut self, schedule: &Schedule, steps: &mut Steps<'_, F>) {
        let (schedule, witness) = (schedule.learnt(self.limits.as_ref()), steps.take_witness());
        steps.forget();
        let Some(Slice { from, until, began, .. }) = self.slice.take() else { return };
        for span in self.windows.cut_out(self.through, from..until) {
            span.swept = span.swept.max(schedule.reached(span, began));
            span.trace = match span.trace {
                Trace::Blind => Trace::Mended,
                Trace::Empty => witness.into(),
                trace => trace,
            };
        }
        self.tidy(&schedule, steps.now());
    }

    /// The longest window that the source has turned out to accept.
    pub fn max_span(&self) -> Option<Duration> {
        self.limits.as_ref().and_then(Limits::span)
    }

    /// After the stretch has failed. True if that was for its age or its length, which the next will keep within.
    pub async fn learn_limits(&mut self, source: &impl Probe, now: Timestamp) -> bool {
        let Ok(Some(limits)) = Limits::find(self.limits, source, self.position(), now.whole_second()).await else {
            return false;
        };
        let [age, span] = [limits.age(), limits.span()].map(|limit| limit.map(show_duration));
        tracing::warn!(age, span, "the source refuses older or longer windows, so sweeps keep within these");
        (self.limits, self.slice, self.parked) = (Some(limits), None, None);
        true
    }

    /// Forgets limits that the source has lifted.
    pub async fn review_limits(&mut self, source: &impl Probe, schedule: &Schedule, now: Timestamp) {
        if let Some(limits) = self.limits {
            self.limits = limits.renewed(source, schedule.reach(), now.whole_second()).await;
        }
    }
}

/// A whole second up to which the ledger holds about one slice, so that a backlog is swept in flat memory.
fn slice_end(listed: &[Listed], from: Timestamp, due: Timestamp) -> Timestamp {
    let mut starts: Vec<(i64, u64)> = listed.iter().map(|segment| (*segment.places.start(), segment.entries)).collect();
    starts.sort_unstable();
    let totals = starts.into_iter().scan(0u64, |total, (start, entries)| {
        *total = total.saturating_add(entries);
        Some((*total, Timestamp::from_millisecond(start).ok()?.whole_second()))
    });
    totals
        .filter(|(total, start)| *total > SLICE && *start > from)
        .map(|(_, start)| start)
        .next()
        .map_or(due, |end| end.min(due))
}
