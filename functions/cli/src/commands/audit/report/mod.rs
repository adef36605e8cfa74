//! The audit as one HTML page, for a reader who has never heard of Tidemark.
//!
//! The page loads nothing and runs nothing. It never reads a feed's `reason` or `details`, which may quote records.

mod archive;
mod chart;
mod counts;
mod feed;
mod history;
mod limits;
#[cfg(test)]
mod tests;
mod words;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tidemark_core::model::audit::{Counts, Verdict};
use tidemark_core::operate::Evidence;

use self::feed::Feed;
use self::words::{amount, period, second};

pub(super) use self::archive::doubt;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

pub fn page(evidence: &Evidence) -> String {
    let feeds = &Feed::all(evidence);
    let span = period(&evidence.span);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Log audit, " (span) " UTC" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p.kicker { "Audit of log collection" }
                    (verdict(evidence, feeds))
                    dl.dates {
                        div { dt { "Time audited" } dd { (span) " UTC" } }
                        div { dt { "Report made" } dd { (second(evidence.made)) " UTC" } }
                    }
                    (method(evidence))
                }
                main {
                    @if !feeds.is_empty() {
                        (chart::section(&evidence.span, feeds))
                        (counts::section(feeds, evidence.has_loki))
                        (counts::losses(feeds))
                    }
                    (archive::section(evidence.archive.as_ref()))
                    (history::section(&evidence.happenings))
                    (limits::section(feeds, evidence))
                }
                footer { "Made by Tidemark " (env!("CARGO_PKG_VERSION")) ". All times are UTC." }
            }
        }
    };
    page.into_string()
}

/// Is read before any word has been defined, so it uses none of ours.
fn verdict(evidence: &Evidence, feeds: &[Feed]) -> Markup {
    let floor = if evidence.audit.complete && !feeds.is_empty() { Verdict::Complete } else { Verdict::Unchecked };
    let verdict = feeds.iter().map(|feed| feed.verdict).fold(floor, Verdict::max);
    let counts = counts::total(feeds);
    let Counts { missing, repaired: sent, .. } = counts;
    let lacking = missing.saturating_sub(sent);
    let repaired = feeds.iter().map(Feed::repaired).fold(0, u64::saturating_add);
    let has = |verdict| feeds.iter().any(|feed| feed.cells().any(|cell| cell.found.verdict() == verdict));
    let is_partial = feeds.iter().any(|feed| feed.is_partial);
    let complete = feeds.iter().filter(|feed| feed.verdict == Verdict::Complete && !feed.is_partial).count();
    let doubt = archive::doubt(evidence.archive.as_ref());
    let headline = match verdict {
        _ if feeds.is_empty() => "Nothing was audited".to_owned(),
        Verdict::Complete if doubt.is_some() => "No record is missing, but the archive is in doubt".to_owned(),
        Verdict::Complete if is_partial => "No record is missing in the time that was covered".to_owned(),
        Verdict::Complete => "Complete: no record is missing".to_owned(),
        Verdict::Unchecked => "Not proven: some of it was not checked".to_owned(),
        Verdict::Pending => "Not proven yet: it is too early to tell".to_owned(),
        Verdict::Repaired => "Missing records were sent, and await confirmation".to_owned(),
        Verdict::Missing if lacking == 1 => "Incomplete: 1 record is missing".to_owned(),
        Verdict::Missing => format!("Incomplete: {} are missing", amount(lacking, "record")),
    };
    let is_qualified = verdict == Verdict::Complete && (doubt.is_some() || is_partial);
    let tone = if is_qualified { Verdict::Unchecked } else { verdict };
    html! {
        div class={ "verdict is-" (tone.as_str()) } {
            h1 { (headline) }
            p {
                @if feeds.is_empty() {
                    "No log was compared, so this report does not show that any is complete. "
                } @else if verdict == Verdict::Complete {
                    "The audit compared " (amount(counts.records(), "record")) " in "
                    (amount(feeds.len() as u64, "log")) ". "
                } @else {
                    "The audit shows " (complete) " of " (amount(feeds.len() as u64, "log")) " to be complete. "
                }
                @if sent > 0 {
                    "Tidemark has sent " (amount(sent, "missing record")) " whose arrival is not yet confirmed. "
                }
                @if verdict == Verdict::Complete && repaired > 0 {
                    "Earlier, " (amount(repaired, "record")) " had been missing; a later look confirmed the repair. "
                }
                @if let Some(set_aside @ 1..) = counts.in_quarantine {
                    "Tidemark has set aside " (amount(set_aside, "record")) " that it could not read or deliver. "
                }
                @if has(Verdict::Unchecked) { "Where the check was not made in full, a loss might not show. " }
                @if has(Verdict::Pending) { "Some of the time cannot be judged yet. " }
                @if !evidence.others.is_empty() {
                    "It was not asked about " (amount(evidence.others.len() as u64, "other log")) ". "
                }
                @if evidence.hours_recalled > 0 {
                    "For " (amount(evidence.hours_recalled, "hour")) " it relies on what earlier audits found. "
                }
                @if is_partial { "Some logs were audited for only a part of the time. " }
                @if let Some(doubt) = doubt { strong { (doubt) } " " }
                @if !evidence.happenings.is_empty() {
                    "Incidents or acts of operators are on record, and are listed below."
                }
            }
        }
    }
}

fn method(evidence: &Evidence) -> Markup {
    let has_archive = evidence.archive.is_some();
    let places = match (evidence.has_loki, has_archive) {
        (true, true) => "in the log store and in the archive",
        (true, false) => "in the log store",
        (false, true) => "in the archive",
        (false, false) => "wherever they can be read back",
    };
    html! {
        p {
            "Tidemark is a program that copies logs, such as who signed in and what they changed, from the systems "
            "that make them to where they are kept. The audit does not take its word that the copying worked. It "
            "reads the records again from the system that made them, and looks for them one by one " (places) ". "
            "The last section says where it could not, or used a stored copy in that system’s place."
        }
        dl.terms {
            div { dt { "Record" } dd { "One entry of a log, such as one sign-in." } }
            div { dt { "Source" } dd { "The system that made the records." } }
            div { dt { "Feed" } dd { "One log of one source, collected on its own." } }
            @if evidence.has_loki {
                div { dt { "Loki" } dd { "The log store, in which people search the records." } }
            }
            div { dt { "Archive" } dd {
                "A long-term copy in files, kept so that changes show." @if !has_archive { " None is set up." }
            } }
            div { dt { "Quarantine" } dd { "Where records that could not be read or delivered are set aside." } }
            div { dt { "Left out" } dd { "Not copied on purpose: by a filter, a sample or the feed’s start." } }
            div { dt { "Repair" } dd { "Sending the records that an audit found missing." } }
        }
    }
}
