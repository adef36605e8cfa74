//! Every incident and every operator's act, in plain words.

use maud::{Markup, html};
use tidemark_core::operate::Happening;

use super::words::{foreign, second};

const INCIDENT: &str = "Incident";
const ACT: &str = "Act";

pub(super) fn section(happenings: &[Happening]) -> Markup {
    html! {
        section {
            h2 { "Incidents and operators’ acts" }
            @if happenings.is_empty() {
                p { "None is on record for this time." }
            } @else {
                p.lead {
                    "An incident is trouble that Tidemark noticed. An act is something that an operator, or Tidemark "
                    "itself, did on purpose. A feed’s position is how far it has been read. The name under “By” is "
                    "the writer’s own word, and no proof. A name that starts with " code { "audit/" } ", "
                    code { "repair/" } " or " code { "backfill/" } " stands for that work on the feed."
                }
                table.history {
                    thead { tr { th { "Time (UTC)" } th { "Feed" } th { "What happened" } th { "By" } } }
                    tbody { @for happening in happenings { (row(happening)) } }
                }
            }
        }
    }
}

fn row(Happening { at, key, what, who, old, new, reason, .. }: &Happening) -> Markup {
    let (old_label, new_label) = match what.as_str() {
        "missing" | "repair" => ("Time", "Records"),
        "ack" => ("Cleared", "After"),
        "backfill" => ("Before", "Time"),
        "omitted" => ("Before", "How many"),
        "replay" | "restore" => ("Before", "Outcome"),
        _ => ("Before", "After"),
    };
    html! {
        tr {
            td { (second(*at)) }
            td { (foreign(key)) }
            td {
                @match meaning(what) {
                    Some((kind, text)) => { b { (kind) ". " } (text) }
                    None => code { (foreign(what)) },
                }
                @for (label, value) in [(old_label, old), (new_label, new), ("Reason", reason)] {
                    @if let Some(value) = value { small { (label) ": " (foreign(value)) } }
                }
            }
            td data-label="By" { (foreign(who)) }
        }
    }
}

fn meaning(what: &str) -> Option<(&'static str, &'static str)> {
    Some(match what {
        "gap" => (INCIDENT, "Some records may not have been collected or passed on."),
        "cursor_reset" => (INCIDENT, "The feed’s saved position was lost or unusable, and was reset."),
        "held" => (INCIDENT, "The feed’s position would have jumped, and was held for an operator to decide."),
        "quarantined" => (INCIDENT, "Records were set aside in the quarantine."),
        "pages_skipped" => (INCIDENT, "A page or file of the source could not be read, and was skipped."),
        "chain_broken" => (INCIDENT, "The archive did not match Tidemark’s own note of what it had written."),
        "edit" => (INCIDENT, "The feed’s saved position was changed directly, and not through Tidemark."),
        "omitted" => (INCIDENT, "Further incidents or acts could not be stored, and were only counted."),
        "missing" => (INCIDENT, "An audit found records missing."),
        "set" => (ACT, "The feed’s position was set by hand."),
        "import" => (ACT, "The feed’s position was taken over from another program."),
        "ack" => (ACT, "The feed’s warnings were acknowledged and cleared."),
        "confirm" => (ACT, "A jump of the feed’s position, or a new address of its source, was accepted."),
        "delete" => (ACT, "The feed’s saved position was deleted."),
        "rename" => (ACT, "The feed was renamed."),
        "recover" => (ACT, "The feed’s saved state was put back after a loss."),
        "backfill" => (ACT, "Collecting the records of an earlier time was begun."),
        "replay" => (ACT, "Records in the quarantine were sent again."),
        "restore" => (ACT, "Records were sent again from the archive."),
        "repair" => (ACT, "Records that an audit had found missing were sent."),
        _ => return None,
    })
}
