//! A row of boxes for each feed. However long the span, there are few enough to fit across a sheet of paper.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use tidemark_core::model::audit::Verdict;

use super::feed::Feed;
use super::words::{amount, foreign, period};

const HOUR: i128 = SignedDuration::from_hours(1).as_nanos();
const DAY: i128 = 24 * HOUR;
const MOST_HOURS: i128 = 72;
const MOST_DAYS: i128 = 120;
/// As many as fit on a phone.
const MOST_LABELS: usize = 7;

/// What a box shows, in rising order of gravity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    #[default]
    Complete,
    /// Complete now, after a repair.
    Repaired,
    /// Not all within the feed's own span.
    Outside,
    Unchecked,
    Pending,
    /// Repaired, and not yet seen to be.
    Sent,
    Missing,
}

impl From<Verdict> for Mark {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Complete => Self::Complete,
            Verdict::Unchecked => Self::Unchecked,
            Verdict::Pending => Self::Pending,
            Verdict::Repaired => Self::Sent,
            Verdict::Missing => Self::Missing,
        }
    }
}

impl Mark {
    const LEGEND: [Self; 7] =
        [Self::Complete, Self::Repaired, Self::Sent, Self::Missing, Self::Unchecked, Self::Pending, Self::Outside];

    /// Its class in the style sheet, its name and its meaning.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Complete => ("c", "Complete", "Every record is accounted for."),
            Self::Repaired => ("r", "Repaired", "Was missing, was sent, and a later look found it."),
            Self::Outside => ("o", "Not covered", "Wholly or partly outside this feed’s audit."),
            Self::Unchecked => ("u", "Unchecked", "Not compared in full, so a loss might not show."),
            Self::Pending => ("p", "Pending", "Too early to tell."),
            Self::Sent => ("s", "Repair sent", "Was missing and was sent; not yet confirmed."),
            Self::Missing => ("m", "Missing", "At least one record is not where it should be."),
        }
    }

    pub(super) fn badge(self) -> Markup {
        let (class, name, _) = self.words();
        html! { span.badge { i class=(class) {} (name) } }
    }
}

/// One box.
#[derive(Clone, Copy, Default)]
struct Tile {
    mark: Mark,
    missing: u64,
}

/// Columns of one width, on whole UTC hours or days. The span cuts the first and the last short.
pub(super) struct Grid {
    /// All in nanoseconds.
    span: Range<i128>,
    origin: i128,
    width: i128,
}

impl Grid {
    pub(super) fn over(span: &Range<Timestamp>) -> Self {
        let span = span.start.as_nanosecond()..span.end.as_nanosecond();
        let unit = if span.end - span.start <= MOST_HOURS * HOUR { HOUR } else { DAY };
        let origin = span.start - span.start.rem_euclid(unit);
        let units = (span.end - origin - 1) / (MOST_DAYS * unit) + 1;
        Self { span, origin, width: units * unit }
    }

    /// The columns that a time overlaps.
    fn columns(&self, time: Range<i128>) -> Range<usize> {
        let (start, end) = (time.start.max(self.span.start), time.end.min(self.span.end));
        let column = |at: i128| usize::try_from((at - self.origin) / self.width).unwrap_or(0);
        if start < end { column(start)..column(end - 1) + 1 } else { 0..0 }
    }

    fn times(&self) -> Vec<Range<Timestamp>> {
        let edge = |column: usize| {
            let at = (self.origin + column as i128 * self.width).max(self.span.start).min(self.span.end);
            Timestamp::from_nanosecond(at).unwrap_or(Timestamp::MAX)
        };
        self.columns(self.span.clone()).map(|column| edge(column)..edge(column + 1)).collect()
    }

    fn row(&self, feed: &Feed) -> Vec<Tile> {
        let mut row = vec![Tile::default(); self.columns(self.span.clone()).len()];
        let mut paint = |time: Range<i128>, mark: Mark, missing: u64| {
            for tile in row.get_mut(self.columns(time)).into_iter().flatten() {
                *tile = Tile { mark: tile.mark.max(mark), missing: tile.missing.saturating_add(missing) };
            }
        };
        paint(self.span.start..feed.span.start.as_nanosecond(), Mark::Outside, 0);
        paint(feed.span.end.as_nanosecond()..self.span.end, Mark::Outside, 0);
        for cell in feed.cells() {
            let missing = cell.found.counts.missing.saturating_sub(cell.found.counts.repaired);
            paint(cell.from.as_nanosecond()..cell.to.as_nanosecond(), cell.found.verdict().into(), missing);
        }
        for hour in feed.repairs.iter().map(|(hour, _)| hour.as_nanosecond()) {
            paint(hour..hour + HOUR, Mark::Repaired, 0);
        }
        row
    }

    #[cfg(test)]
    pub(super) fn marks(&self, feed: &Feed) -> Vec<Mark> {
        self.row(feed).iter().map(|tile| tile.mark).collect()
    }

    /// Each label stands at the left edge of its column, and has the room of those that follow.
    fn axis(&self, times: &[Range<Timestamp>]) -> Markup {
        let is_hourly = self.width == HOUR;
        let least = times.len().div_ceil(MOST_LABELS).max(1);
        let round: &[usize] = if is_hourly { &[1, 2, 3, 4, 6, 12] } else { &[1, 2, 7, 14, 21] };
        let step = round.iter().copied().find(|step| *step >= least).unwrap_or(least);
        let (above, below) = if is_hourly { ("%-d %b", "%H:%M") } else { ("%Y", "%-d %b") };
        let mut last = String::new();
        html! {
            div.axis {
                @for group in times.chunks(step) {
                    span style={ "flex:" (group.len()) } {
                        @if let Some(first) = group.first().filter(|_| group.len() * 3 >= step * 2) {
                            @let heading = first.start.strftime(above).to_string();
                            @if std::mem::replace(&mut last, heading.clone()) != heading { b { (heading) } }
                            time { (first.start.strftime(below)) }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn section(span: &Range<Timestamp>, feeds: &[Feed]) -> Markup {
    let grid = Grid::over(span);
    let times = grid.times();
    let titles = Vec::from_iter(times.iter().map(period));
    let rows = Vec::from_iter(feeds.iter().map(|feed| grid.row(feed)));
    let has_outside = rows.iter().flatten().any(|tile| tile.mark == Mark::Outside);
    let unit = match u64::try_from(grid.width / DAY) {
        Ok(days @ 1..) => amount(days, "day"),
        _ => amount(1, "hour"),
    };
    html! {
        section {
            h2 { "At a glance" }
            p.lead { "Each row is a feed. Each box is " (unit) ", and shows the gravest finding in that time." }
            dl.legend {
                @for mark in Mark::LEGEND.into_iter().filter(|mark| has_outside || *mark != Mark::Outside) {
                    div { dt { (mark.badge()) } dd { (mark.words().2) } }
                }
            }
            table.chart.dense[feeds.len() > 24] {
                thead { tr { th scope="col" { "Feed" } td { (grid.axis(&times)) } } }
                tbody {
                    @for (feed, row) in feeds.iter().zip(&rows) {
                        tr {
                            th scope="row" { (foreign(feed.key)) }
                            td { div.strip role="img" aria-label=(Mark::from(feed.verdict).words().1) {
                                @for (tile, time) in row.iter().zip(&titles) {
                                    @let (class, name, _) = tile.mark.words();
                                    i class=(class) title={
                                        (name) @if tile.missing > 0 { " " (amount(tile.missing, "record")) } ": " (time)
                                    } {}
                                }
                            } }
                        }
                    }
                }
            }
        }
    }
}
