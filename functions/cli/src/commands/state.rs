//! `tidemark state`.

use tidemark_core::model::Error;
use tidemark_core::operate::{Confirmed, StoredState};

use super::{Context, Exit};
use crate::args::State;
use crate::output::Report;

const OUT: Report = Report::Stdout;
/// Of use to the code alone; `--json` has them.
const INTERNAL: [&str; 8] =
    ["active_streams", "version", "cursor_digest", "write_id", "ledger", "last_turn", "last_good", "replaced"];

pub(super) async fn state(context: &Context, command: State) -> Result<Exit, Error> {
    let (app, config) = (&context.app, &context.config().await?);
    match command {
        State::Show { glob, json } => match app.state_show(config, glob.as_deref()).await? {
            states if json => OUT.json(&states),
            states if states.is_empty() => match glob {
                Some(glob) => OUT.line(format_args!("No checkpoint matches `{glob}`.")),
                None => OUT.line("There are no checkpoints."),
            },
            states => states.iter().for_each(describe),
        },
        State::Set { key, value } => {
            let moved = app.state_set(config, &key, &value).await?;
            OUT.line(format_args!("{key}\n  old: {}\n  new: {}", moved.old.as_deref().unwrap_or("none"), moved.new));
            OUT.wrapped("", &moved.effect);
        }
        State::Delete { key } => {
            let old = app.state_delete(config, &key).await?;
            OUT.line(format_args!("{key} is deleted.\n  old: {}", old.cursor.as_deref().unwrap_or("none")));
            OUT.wrapped(
                "",
                "Its next run begins at the configured start. What lies before that and was not sent is passed over.",
            );
        }
        State::Confirm { key } => {
            let effect = match app.state_confirm(config, &key).await? {
                Confirmed::Jump(mark) => {
                    format!(
                        "the jump to {mark} is accepted. The next poll delivers what lies before it, and moves there"
                    )
                }
                Confirmed::Origin(origin) => {
                    format!("its cursor now belongs to {origin}. The next poll goes on from it")
                }
            };
            OUT.wrapped("", &format!("{key}: {effect}."));
        }
        State::Ack { key } => match &app.state_ack(config, &key).await?[..] {
            [] => OUT.line(format_args!("{key} has no flag to clear.")),
            cleared => OUT.line(format_args!("{key}: cleared {}.", cleared.join(", "))),
        },
    }
    Ok(Exit::Fine)
}

fn describe(state: &StoredState) {
    OUT.line(format_args!("{}\n  cursor: {}", state.key, state.cursor.as_deref().unwrap_or("none")));
    for (name, value) in
        state.attributes.iter().filter(|(name, value)| !INTERNAL.contains(&name.as_str()) && **value != 0)
    {
        OUT.line(format_args!("  {name}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    }
}
