//! `tidemark quarantine`.

use std::io::Write;

use tidemark_core::model::Error;
use tidemark_core::operate::{Flag, ObjectSummary};

use super::{Context, Exit};
use crate::args::Quarantine;
use crate::output::{self, Report};

const OUT: Report = Report::Stdout;

pub(super) async fn quarantine(context: &Context, command: Quarantine) -> Result<Exit, Error> {
    let (app, config) = (&context.app, &context.config().await?);
    match command {
        Quarantine::List { json } => match app.quarantine_list(config).await? {
            objects if json => OUT.json(&objects),
            objects if objects.is_empty() => OUT.line("The quarantine is empty."),
            objects => objects.iter().for_each(describe),
        },
        Quarantine::Show { id, raw } => {
            let bytes = app.quarantine_show(config, &id, raw).await?;
            match serde_json::from_slice::<serde_json::Value>(&bytes) {
                Ok(object) if !raw => OUT.line(format_args!("{object:#}")),
                Err(_) if !raw => {
                    let _ = std::io::stdout().write_all(&bytes);
                    output::error(format_args!(
                        "{id} is cut short or damaged; `tidemark quarantine list` says what to do"
                    ));
                    return Ok(Exit::Trouble);
                }
                _ => _ = std::io::stdout().write_all(&bytes),
            }
        }
        Quarantine::Replay { ids } => {
            let results = app.quarantine_replay(config, &ids).await?;
            for result in &results {
                let (id, feed, delivered) = (short(&result.id), &result.feed, result.delivered);
                let dropped = if result.dropped > 0 { format!(", {} dropped", result.dropped) } else { String::new() };
                OUT.line(format_args!("{id}  {feed}  {delivered} delivered{dropped}"));
                result.kept.iter().for_each(|why| OUT.wrapped("  ", &format!("kept: {why}")));
            }
            if results.is_empty() {
                OUT.line("The quarantine is empty.");
                for feed in app.health(config).await?.feeds.iter().filter(|it| it.flags.contains(&Flag::Quarantined)) {
                    let advice = "check `quarantine`, or dismiss them with `tidemark state ack`";
                    OUT.wrapped("", &format!("{} has set records aside that are not there; {advice}.", feed.key));
                }
            }
            return Ok(Exit::trouble_if(results.iter().any(|result| result.kept.is_some())));
        }
    }
    Ok(Exit::Fine)
}

fn describe(object: &ObjectSummary) {
    let at = object.at.map(|at| format!("{at:.0}")).unwrap_or_default();
    let what = if object.kind == "entries" { format!("{} entries", object.records) } else { object.kind.to_owned() };
    let encrypted = if object.encrypted { ", encrypted" } else { "" };
    OUT.line(format_args!("{}  {at}  {}  {what}{encrypted}", short(&object.id), object.feed));
    OUT.wrapped("  ", &format!("{}: {}", object.position, object.reason));
}

/// Any unique start of an id names it.
fn short(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}
