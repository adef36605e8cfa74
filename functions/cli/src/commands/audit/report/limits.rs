//! What was not checked and why, and what no audit can show.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use maud::{Markup, html};
use tidemark_core::model::audit::{Cell, Note, Verdict};
use tidemark_core::operate::Evidence;

use super::feed::Feed;
use super::words::{amount, figure, foreign, length, sentence};

/// Why a cell is unchecked that has no note to say so.
const NOTHING_TO_COMPARE: &str = "fewer than two places were looked at, so there was nothing to compare";

/// All that one note is about.
#[derive(Default)]
struct Tally<'a> {
    keys: Vec<&'a str>,
    time: SignedDuration,
    records: u64,
}

pub(super) fn section(feeds: &[Feed], evidence: &Evidence) -> Markup {
    let unchecked = notes("Not checked in full", feeds, Verdict::Unchecked);
    let pending = notes("Too early to tell", feeds, Verdict::Pending);
    let remarks = notes("Remarks, which do not change a finding", feeds, Verdict::Complete);
    let is_all_checked = unchecked.is_none() && pending.is_none();
    let tables = Vec::from_iter([unchecked, pending, remarks].into_iter().flatten());
    html! {
        section {
            h2 { "What was not checked, and why" }
            @if feeds.is_empty() {
                p { "Nothing was checked: the audit had no feed to compare." }
            } @else if is_all_checked {
                p { "No feed’s audit reports a time that it could not check." }
            }
            @if !evidence.others.is_empty() {
                p {
                    "These feeds are collected too, but the audit was not asked about them: "
                    @for (index, key) in evidence.others.iter().enumerate() {
                        @if index > 0 { ", " }
                        (foreign(key))
                    }
                    "."
                }
            }
            @if evidence.hours_recalled > 0 {
                p {
                    "In " (amount(evidence.hours_recalled, "hour")) ", the finding of one feed or more is that of an "
                    "earlier audit, because the records are no longer kept, could not be read now, or were shipped "
                    "under other settings. Those findings were stored by Tidemark, and are not signed."
                }
            }
            @if !tables.is_empty() {
                p.lead {
                    "Time is added up over the feeds, and one hour may have several reasons. Records are those that "
                    "the audit knows of, and a dash means that it knows of none. A poll is one round of collecting, "
                    "and the cursor is how far a feed has been read. Words in " code { "this type" }
                    " are Tidemark’s settings and commands."
                }
            }
            @for table in &tables { (table) }
            h3 { "Limits of every audit" }
            ul {
                li {
                    "It speaks of what the source gave when it was asked. It cannot see a record that the source "
                    "never wrote, had already dropped, or shows only later."
                }
                @if evidence.has_loki {
                    li { "It speaks of Loki at the time of each look. What Loki has lost since does not show." }
                }
                li { "It shows that records were kept, and not that what they say is true." }
            }
        }
    }
}

/// The notes of one verdict, if there are any.
pub(super) fn notes(title: &str, feeds: &[Feed], verdict: Verdict) -> Option<Markup> {
    let mut tallies = BTreeMap::<Option<Note>, Tally>::new();
    for feed in feeds {
        for cell in feed.cells() {
            for (note, records) in notes_of(cell) {
                if note.map_or(Verdict::Unchecked, Note::verdict) == verdict {
                    let tally = tallies.entry(note).or_default();
                    tally.keys.extend((tally.keys.last() != Some(&feed.key)).then_some(feed.key));
                    tally.time = tally.time.saturating_add(cell.to.duration_since(cell.from));
                    tally.records = tally.records.saturating_add(records);
                }
            }
        }
    }
    (!tallies.is_empty()).then(|| {
        html! {
            h3 { (title) }
            table.notes {
                thead { tr { th { "Reason" } th { "Feeds" } th.n { "Time" } th.n { "Records" } } }
                tbody {
                    @for (note, Tally { keys, time, records }) in &tallies {
                        tr {
                            td { (sentence(note.map_or(NOTHING_TO_COMPARE, Note::text))) }
                            td {
                                @if keys.len() == feeds.len() && keys.len() > 3 {
                                    "All " (keys.len()) " feeds"
                                } @else {
                                    @for (index, key) in keys.iter().enumerate() {
                                        @if index > 0 { ", " }
                                        (foreign(key))
                                    }
                                }
                            }
                            td.n data-label="Time" { (length(*time)) }
                            td.n data-label="Records" { (figure(Some(*records).filter(|records| *records > 0))) }
                        }
                    }
                }
            }
        }
    })
}

/// Each with the number of records that it is about. `None` is [`NOTHING_TO_COMPARE`].
fn notes_of(Cell { found, .. }: &Cell) -> impl Iterator<Item = (Option<Note>, u64)> {
    let counts = found.counts;
    let is_explained = found.notes.keys().any(|note| note.verdict() == Verdict::Unchecked);
    let unexplained = (found.verdict() == Verdict::Unchecked && !is_explained).then(|| (None, counts.records()));
    let notes = found.notes.iter().map(move |(&note, &records)| match (records, note.verdict()) {
        (0, Verdict::Missing) => (Some(note), counts.missing.saturating_sub(counts.repaired)),
        (0, _) => (Some(note), counts.records()),
        _ => (Some(note), records),
    });
    notes.chain(unexplained)
}
