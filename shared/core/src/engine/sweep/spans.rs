//! The stretches that have been read, each with how far its sweeps have got.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Mark;
use crate::model::time::TimeExt;

/// The `swept` of a span that a person has passed over.
const NEVER_AGAIN: u64 = u64::MAX;
/// More gather only while no sweep can finish.
const MOST_SPANS: usize = 48;

/// It starts where the one before it ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    pub until: Mark,
    /// When the last of its windows was first read, on the source's clock.
    read: Timestamp,
    /// How many seconds before that the first of them was.
    spread: u64,
    pub windows: u64,
    /// The age in seconds of the last sweep that it has had.
    pub swept: u64,
    pub trace: Trace,
}

/// What the ledger should have of a span. Of two, the greater holds for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Trace {
    Empty,
    /// Something at this position, or it has expired.
    #[serde(rename = "witness")]
    Sample(i64),
    /// What a sweep has noted again after a loss, which is not reported twice.
    Mended,
    /// It lacks what was delivered, so all is sent again and none counts as late.
    Blind,
}

impl From<Option<i64>> for Trace {
    fn from(sample: Option<i64>) -> Self {
        sample.map_or(Self::Empty, Self::Sample)
    }
}

impl Span {
    pub(super) fn new(until: Mark, read: Timestamp, trace: Trace) -> Self {
        Self { until, read: read.whole_second(), spread: 0, windows: 1, swept: 0, trace }
    }

    pub(super) fn passed_over(until: Mark) -> Self {
        Self { swept: NEVER_AGAIN, ..Self::new(until, until.time().unwrap_or_default(), Trace::Empty) }
    }

    pub(super) fn pass_over(&mut self) {
        self.swept = NEVER_AGAIN;
    }

    /// In seconds.
    pub(super) fn age(&self, now: Timestamp) -> u64 {
        now.elapsed_since(self.read).as_secs()
    }

    /// By how many seconds the first window of the two would be put off, if they were one.
    pub(super) fn wait_for(&self, later: &Self) -> u64 {
        let first_read = |span: &Self| span.read.minus(Duration::from_secs(span.spread));
        self.read.max(later.read).elapsed_since(first_read(self).min(first_read(later))).as_secs()
    }

    fn joined(&self, later: &Self) -> Self {
        let more = if self.read == later.read { 0 } else { later.windows };
        let trace = match (self.trace, later.trace) {
            // The older is the first to expire.
            (Trace::Sample(_), Trace::Sample(_)) => self.trace,
            (earlier, later) => earlier.max(later),
        };
        let (read, windows) = (self.read.max(later.read), self.windows.saturating_add(more));
        Self { read, spread: self.wait_for(later), windows, trace, ..*later }
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<Packed>", try_from = "Vec<Packed>")]
pub(super) struct Spans(pub Vec<Span>);

impl Spans {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The indices of those that overlap a stretch.
    pub(super) fn within(&self, stretch: &Range<Mark>) -> Range<usize> {
        let below_end = self.0.partition_point(|span| span.until < stretch.end);
        let end = self.0.len().min(below_end + 1);
        self.0.partition_point(|span| span.until <= stretch.start).min(end)..end
    }

    /// Cuts them at both ends of a stretch, and gives those inside it. The first starts at `start`.
    pub(super) fn cut_out(&mut self, start: Mark, stretch: Range<Mark>) -> &mut [Span] {
        if stretch.is_empty() || stretch.end <= start {
            return &mut [];
        }
        for mark in [stretch.start, stretch.end] {
            let at = self.0.partition_point(|span| span.until < mark);
            if let Some(span) = self.0.get(at).copied().filter(|span| start < mark && mark < span.until) {
                self.0.insert(at, Span { until: mark, ..span });
            }
        }
        let inside = self.within(&stretch);
        &mut self.0[inside]
    }

    pub(super) fn merge_where(&mut self, may_merge: impl Fn(&Span, &Span) -> bool) {
        self.0.dedup_by(|later, earlier| {
            let merges = may_merge(earlier, later);
            if merges {
                *earlier = earlier.joined(later);
            }
            merges
        });
    }

    /// Keeps the checkpoint small, by joining the closest neighbours that have had the same sweeps.
    pub(super) fn bound(&mut self) {
        while self.0.len() > MOST_SPANS
            && let Some(at) = (1..self.0.len())
                .filter(|at| self.0[at - 1].swept == self.0[*at].swept)
                .min_by_key(|at| self.0[at - 1].wait_for(&self.0[*at]))
        {
            let later = self.0.remove(at);
            self.0[at - 1] = self.0[at - 1].joined(&later);
        }
    }
}

/// A span in a third of the bytes that names and dates would take: its length in milliseconds (the first counts from
/// 1970), the seconds from its end to `read`, then `spread`, `windows`, `swept` and its trace.
#[derive(Serialize, Deserialize)]
struct Packed(PackedEnd, i64, u64, u64, u64, PackedTrace);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum PackedEnd {
    Length(i64),
    /// An integer is written out, and `read` counts from 1970.
    Mark(Mark),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum PackedTrace {
    Empty,
    /// How far the sample lies before the span's end.
    Sample(i64),
    Other(Trace),
}

impl From<Spans> for Vec<Packed> {
    fn from(spans: Spans) -> Self {
        let mut start = 0;
        let pack = |Span { until, read, spread, windows, swept, trace }| {
            let end = until.position();
            let trace = match trace {
                Trace::Empty => PackedTrace::Empty,
                Trace::Sample(position) => PackedTrace::Sample(end.wrapping_sub(position)),
                other => PackedTrace::Other(other),
            };
            let length = end.wrapping_sub(std::mem::replace(&mut start, end));
            let packed = until.time().map_or(PackedEnd::Mark(until), |_| PackedEnd::Length(length));
            Packed(
                packed,
                read.as_second() - until.time().unwrap_or_default().as_second(),
                spread,
                windows,
                swept,
                trace,
            )
        };
        spans.0.into_iter().map(pack).collect()
    }
}

impl TryFrom<Vec<Packed>> for Spans {
    type Error = jiff::Error;

    fn try_from(packed: Vec<Packed>) -> Result<Self, jiff::Error> {
        let mut end = 0i64;
        let unpack = |Packed(packed, lag, spread, windows, swept, trace)| {
            let until = match packed {
                PackedEnd::Length(length) => Mark::Time(Timestamp::from_millisecond(end.saturating_add(length))?),
                PackedEnd::Mark(mark) => mark,
            };
            end = until.position();
            let read = Timestamp::from_second(until.time().unwrap_or_default().as_second().saturating_add(lag))?;
            let trace = match trace {
                PackedTrace::Empty => Trace::Empty,
                PackedTrace::Sample(distance) => Trace::Sample(end.wrapping_sub(distance)),
                PackedTrace::Other(other) => other,
            };
            Ok(Span { until, read, spread, windows, swept, trace })
        };
        packed.into_iter().map(unpack).collect::<Result<_, _>>().map(Self)
    }
}
