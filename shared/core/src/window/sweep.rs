//! The second read of each window, which finds the rows that surfaced after the first.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::Listed;
use crate::time::TimeExt;
use crate::{Fault, Feed, Steps};

/// The ledger's scope for records that are filed by their place on the cursor.
pub const BY_PLACE: &str = "place";
/// More are merged, which only puts a sweep off. It also keeps the sweeps' API calls down.
const MOST_SPANS: usize = 12;
/// About how many identities are held at once.
const SLICE: u64 = 250_000;

/// The part of a cursor that says what is still to be swept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    /// Everything below is swept, or lies before the feed's start.
    through: Timestamp,
    /// What has been read once from there on, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spans: Vec<Span>,
    /// The end of the slice that is being swept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    slice_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Span {
    until: Timestamp,
    /// When it was first read, on the source's clock.
    read: Timestamp,
    /// A place at which the ledger must have something, or it has expired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    witness: Option<i64>,
    /// The ledger does not have what the first read delivered, so all is sent again and none counts as late.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    blind: bool,
}

impl Sweep {
    /// For a feed that starts at `start`.
    pub fn from(start: Timestamp) -> Self {
        Self { through: start, spans: Vec::new(), slice_until: None }
    }

    /// Everything below this has been swept.
    pub fn through(&self) -> Timestamp {
        self.through
    }

    /// Refuses times that no run can have written.
    pub fn check(&self) -> Result<(), String> {
        let ends = || [self.through].into_iter().chain(self.spans.iter().map(|span| span.until));
        let slice_fits = self.slice_until.is_none_or(|until| self.through <= until && Some(until) <= ends().last());
        let is_sound = self.through >= Timestamp::UNIX_EPOCH && ends().is_sorted() && slice_fits;
        if is_sound { Ok(()) } else { Err("the times in `sweep` are out of order".to_owned()) }
    }

    /// After a person has moved the cursor to `mark`, which also starts a new ledger.
    pub fn after_edit(&mut self, mark: Timestamp) {
        (self.through, self.slice_until) = (self.through.min(mark), None);
        // A source is asked in whole seconds, so a span that ended inside one would leave a part of it unswept.
        let end = mark.plus(Duration::from_nanos(999_999_999)).whole_second();
        self.spans.iter_mut().for_each(|span| (span.until, span.blind) = (span.until.min(end), true));
        self.drop_swept();
    }

    /// Notes that everything below `until` has now been read once.
    pub fn note_read<F: Feed + ?Sized>(&mut self, until: Timestamp, steps: &mut Steps<'_, F>) {
        if until <= self.spans.last().map_or(self.through, |span| span.until) {
            return;
        }
        let span = Span { until, read: steps.now().whole_second(), witness: steps.take_witness(), blind: false };
        let is_same_poll = self.spans.last().is_some_and(|last| last.read == span.read);
        self.spans.push(span);
        if is_same_poll {
            self.merge(self.spans.len() - 2);
        } else if self.spans.len() > MOST_SPANS {
            // The pair whose earlier half is put off the least. The first may be in the middle of its sweep.
            let wait = |at: &usize| self.spans[at + 1].read.elapsed_since(self.spans[at - 1].read);
            self.merge((1..MOST_SPANS).min_by_key(wait).unwrap_or(1));
        }
    }

    fn merge(&mut self, at: usize) {
        let earlier = self.spans.remove(at);
        let later = &mut self.spans[at];
        (later.witness, later.blind) = (earlier.witness.or(later.witness), earlier.blind || later.blind);
    }

    /// The next stretch to read again, if one is due. Until [`Sweep::finish`], `steps` passes what the first
    /// read delivered and counts the rest as late.
    pub async fn begin<F: Feed + ?Sized>(
        &mut self,
        sweep_after: Duration,
        steps: &mut Steps<'_, F>,
    ) -> Result<Option<Range<Timestamp>>, Fault> {
        let now = steps.now();
        let due = self.spans.iter().take_while(|span| now.elapsed_since(span.read) >= sweep_after).last();
        let Some(due) = self.slice_until.or(due.map(|span| span.until)) else { return Ok(None) };
        let from = self.through.as_millisecond();
        let listed = steps.list_ledger(from).await?;
        let until = *self.slice_until.get_or_insert_with(|| slice_end(&listed, self.through, due));
        let is_whole = steps.recall_from(&listed, from..until.plus(Duration::from_millis(1)).as_millisecond()).await?;

        let involved = self.spans.iter().take_while(|span| span.until < until).count() + 1;
        let mut is_blind = false;
        for span in self.spans.iter_mut().take(involved) {
            let is_gone = |place: i64| place >= from && !listed.iter().any(|segment| segment.places.contains(&place));
            if !span.blind && (!is_whole || span.witness.is_some_and(is_gone)) {
                steps.gap(format!(
                    "the ledger up to {} expired or was damaged before its sweep, so late rows were not counted",
                    span.until
                ));
                span.blind = true;
            }
            is_blind |= span.blind;
        }
        if !is_blind {
            steps.count_as_late();
        }
        Ok(Some(self.through..until))
    }

    /// Notes that the stretch has been swept below `time`.
    pub fn advance(&mut self, time: Timestamp) {
        self.through = self.through.max(time.min(self.slice_until.unwrap_or(time)));
        self.drop_swept();
    }

    /// Notes that the whole stretch has been swept.
    pub fn finish<F: Feed + ?Sized>(&mut self, steps: &mut Steps<'_, F>) {
        self.through = self.slice_until.take().unwrap_or(self.through);
        self.drop_swept();
        steps.forget();
        steps.take_witness();
    }

    fn drop_swept(&mut self) {
        self.spans.retain(|span| span.until > self.through);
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
