//! Whether the archive is as it was written.

use indicatif::HumanBytes;
use maud::{Markup, html};
use tidemark_core::operate::Verification;

use super::words::{amount, figure, foreign, second};

/// A lost folder is a fault for each of its files.
const MOST_FAULTS: usize = 100;

type Outcome<'a> = Option<&'a Result<Verification, String>>;

/// What the top of the page must not leave unsaid.
pub(in crate::commands) fn doubt(outcome: Outcome) -> Option<&'static str> {
    match outcome? {
        Err(_) => Some("The archive, which is the long-term copy, could not be verified."),
        Ok(found) if !found.ok => Some("The archive, which is the long-term copy, failed its verification."),
        Ok(_) => None,
    }
}

pub(super) fn section(outcome: Outcome) -> Markup {
    html! {
        section {
            h2 { "The archive" }
            @match outcome {
                None => p { "No archive is set up, so there is none to verify." },
                Some(Err(why)) => {
                    p { strong.bad { "The archive could not be verified." } " Whether it is intact is not known." }
                    p { "The cause: " (foreign(why)) }
                }
                Some(Ok(found)) => (verification(found)),
            }
        }
    }
}

fn verification(found: &Verification) -> Markup {
    let exceptions = [
        (found.expired, "Files that are gone, and are older than the archive is set to keep"),
        (found.abandoned, "Files that an interrupted run left behind, and that are listed as such"),
        (found.in_flight, "Files that were being written, and are in no manifest yet"),
        (
            if found.signatures_checked { found.unsigned } else { 0 },
            "Manifests that only a later, signed one vouches for",
        ),
        (found.without_checkpoint, "Chains whose end is not on record elsewhere, so that a cut-off end might not show"),
    ];
    html! {
        p.lead {
            "The archive’s files are listed with their fingerprints in manifests. Each manifest names the one before "
            "it, and so they form a chain, in which a file that was changed, removed or added shows. This is of all "
            "that was archived of any feed from the start of the audited time until the report was made."
        }
        p {
            @if !found.ok {
                strong.bad { "Verification found " (amount(found.faults.len() as u64, "fault")) "." }
            } @else if found.manifests == 0 {
                strong { "The archive has no manifest, so there was nothing to verify." }
            } @else if found.breaks.is_empty() {
                strong { "Verification found no fault." }
            } @else {
                @let breaks = amount(found.breaks.len() as u64, "accepted break");
                strong { "Verification found no fault, apart from " (breaks) "." }
            }
            @if found.signatures_checked {
                " The manifests’ digital signatures were checked."
            } @else {
                " Signatures were not checked, for want of a key: someone who could rewrite both the files and their "
                "manifests might go unnoticed."
            }
        }
        dl.figures {
            div { dt { "Files intact" } dd { (figure(Some(found.objects))) } }
            div { dt { "Records in them" } dd { (figure(Some(found.records))) } }
            div { dt { "Size" } dd { (HumanBytes(found.bytes)) } }
            div { dt { "Manifests" } dd { (figure(Some(found.manifests))) } }
            div { dt { "Chains" } dd { (figure(Some(found.chains))) } }
        }
        @if exceptions.iter().any(|(count, _)| *count > 0) {
            ul { @for (count, what) in exceptions { @if count > 0 { li { (what) ": " (figure(Some(count))) "." } } } }
        }
        @if !found.faults.is_empty() {
            h3 { "Faults" }
            table.faults {
                thead { tr { th { "File" } th { "What is wrong" } } }
                tbody {
                    @for fault in found.faults.iter().take(MOST_FAULTS) {
                        tr { td { (foreign(&fault.name)) } td { (foreign(&fault.problem)) } }
                    }
                }
            }
            @if found.faults.len() > MOST_FAULTS {
                p { "These are the first " (MOST_FAULTS) ". " code { "tidemark archive verify" } " lists them all." }
            }
        }
        @if !found.breaks.is_empty() {
            h3 { "Accepted breaks" }
            p.lead { "A chain was broken, and an operator started it anew. It cannot vouch for what the break hides." }
            table.history {
                thead { tr { th { "Time (UTC)" } th { "Manifest" } th { "The break" } th { "Accepted by" } } }
                tbody {
                    @for accepted in &found.breaks {
                        tr {
                            td { (second(accepted.at)) }
                            td { (foreign(&accepted.name)) }
                            td {
                                (foreign(&accepted.detail))
                                @if let Some(reason) = &accepted.reason { small { "Reason: " (foreign(reason)) } }
                            }
                            td data-label="Accepted by" { (foreign(&accepted.who)) }
                        }
                    }
                }
            }
        }
    }
}
