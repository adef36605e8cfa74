//! How many records each place has, and the hours of those that were lost.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use tidemark_core::model::audit::{Counts, Verdict};

use super::chart::Mark;
use super::feed::Feed;
use super::limits;
use super::words::{amount, figure, foreign, period};

/// For each feed and list. The rest are summed in one row, so that a loss in every other hour leaves a page readable.
const MOST_STRETCHES: usize = 24;

/// A time, and a number of its records.
type Stretch = (Range<Timestamp>, u64);

pub(super) fn total(feeds: &[Feed]) -> Counts {
    let mut total = Counts::default();
    feeds.iter().for_each(|feed| total.add(feed.counts));
    total
}

pub(super) fn section(feeds: &[Feed], has_loki: bool) -> Markup {
    let figures = |counts: Counts, repaired: u64| {
        let missing = counts.missing.saturating_sub(counts.repaired);
        html! {
            td.n { (figure(counts.at_source)) }
            td.n { (figure(counts.left_out)) }
            td.n { (figure(counts.in_archive)) }
            @if has_loki { td.n { (figure(counts.in_loki)) } }
            td.n { (figure(counts.in_quarantine)) }
            td.n.bad[missing > 0] { (figure(Some(missing))) }
            td.n { (figure(Some(counts.repaired))) }
            td.n { (figure(Some(repaired))) }
        }
    };
    let repaired = feeds.iter().map(Feed::repaired).fold(0, u64::saturating_add);
    html! {
        section {
            h2 { "The counts" }
            p.lead {
                "These are numbers of records, from the last full look at each hour. A dash is not a zero: that place "
                "was not looked at. Where only a part of the time was checked, a figure counts that part. “Repaired "
                "at any time” counts all that this audit or an earlier one has sent, confirmed or not."
            }
            p.hint { "The table scrolls sideways." }
            div.wide { table.counts {
                thead { tr {
                    th { "Feed" } th { "Finding" }
                    th.n { "At the source" } th.n { "Left out" } th.n { "In the archive" }
                    @if has_loki { th.n { "In Loki" } }
                    th.n { "In quarantine" } th.n { "Still missing" } th.n { "Sent, not confirmed" }
                    th.n { "Repaired at any time" }
                } }
                tbody {
                    @for feed in feeds {
                        tr {
                            th scope="row" { (foreign(feed.key)) }
                            td {
                                (Mark::from(feed.verdict).badge())
                                @if feed.is_partial { small { "in the time covered" } }
                            }
                            (figures(feed.counts, feed.repaired()))
                        }
                    }
                    tr.total { th scope="row" colspan="2" { "Total" } (figures(total(feeds), repaired)) }
                }
            } }
        }
    }
}

/// Nothing, if nothing was ever missing.
pub(super) fn losses(feeds: &[Feed]) -> Markup {
    let of_cells = |count: fn(Counts) -> u64| {
        move |feed: &Feed| joined(feed.cells().map(|cell| (cell.from..cell.to, count(cell.found.counts))))
    };
    let hour = |start: Timestamp| start..start.checked_add(SignedDuration::from_hours(1)).unwrap_or(start);
    let repairs = |feed: &Feed| joined(feed.repairs.iter().map(|&(start, records)| (hour(start), records)));
    let lists = [
        list("Still missing", feeds, of_cells(|counts| counts.missing.saturating_sub(counts.repaired))),
        limits::notes("Why no repair was made", feeds, Verdict::Missing),
        list("Sent, and not yet confirmed by a later look", feeds, of_cells(|counts| counts.repaired)),
        list("Repaired at any time", feeds, repairs),
    ];
    html! {
        @if lists.iter().any(Option::is_some) {
            section {
                h2 { "When records were missing" }
                @for list in lists.iter().flatten() { (list) }
            }
        }
    }
}

/// Those that have records, with neighbours made one.
fn joined(stretches: impl Iterator<Item = Stretch>) -> Vec<Stretch> {
    let mut joined = Vec::<Stretch>::new();
    for (time, records) in stretches.filter(|(_, records)| *records > 0) {
        match joined.last_mut() {
            Some((last, sum)) if last.end == time.start => (last.end, *sum) = (time.end, sum.saturating_add(records)),
            _ => joined.push((time, records)),
        }
    }
    joined
}

fn list(title: &str, feeds: &[Feed], stretches: impl Fn(&Feed) -> Vec<Stretch>) -> Option<Markup> {
    let mut rows = Vec::new();
    for feed in feeds {
        let stretches = stretches(feed);
        let (shown, rest) = stretches.split_at_checked(MOST_STRETCHES).unwrap_or((&stretches, &[]));
        rows.extend(shown.iter().map(|(time, records)| (feed.key, period(time), *records)));
        if let Some(((first, _), (last, _))) = rest.first().zip(rest.last()) {
            let (count, time) = (amount(rest.len() as u64, "more period"), period(&(first.start..last.end)));
            let records = rest.iter().map(|(_, records)| *records).fold(0, u64::saturating_add);
            rows.push((feed.key, format!("{count}, within {time}"), records));
        }
    }
    (!rows.is_empty()).then(|| {
        html! {
            h3 { (title) }
            table.hours {
                thead { tr { th { "Feed" } th { "Time (UTC)" } th.n { "Records" } } }
                tbody {
                    @for (key, time, records) in &rows {
                        tr { td { (foreign(key)) } td { (time) } td.n { (figure(Some(*records))) } }
                    }
                }
            }
        }
    })
}
