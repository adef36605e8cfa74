//! `tidemark state`.

use tidemark_core::config::Config;
use tidemark_core::model::{Error, counted};
use tidemark_core::operate::{Acknowledged, Confirmed, Flag, Happening, Moved, Recovered, Renamed, StoredState};

use super::{Context, Exit};
use crate::args::State;
use crate::output::{Report, shortened, table_with_notes};

const OUT: Report = Report::Stdout;
/// Of use to the code alone; `--json` has them.
const INTERNAL: [&str; 13] = [
    "active_streams",
    "bookmark",
    "chains",
    "cursor_digest",
    "last_good",
    "last_turn",
    "ledger",
    "mark_salt",
    "replaced",
    "shaping",
    "unrecorded",
    "version",
    "write_id",
];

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
        State::Set { key, value, .. } => {
            for Moved { key, old, new, effect } in app.state_set(config, &key, &value).await? {
                OUT.line(key);
                OUT.line(format_args!("  old: {}", old.as_deref().unwrap_or("none")));
                OUT.line(format_args!("  new: {new}"));
                OUT.wrapped("  ", &effect);
            }
        }
        State::Delete(chosen) => delete(context, config, &chosen.keys).await?,
        State::Confirm(chosen) => {
            for pattern in &chosen.keys {
                app.state_confirm(config, pattern).await?.into_iter().for_each(tell_confirmed);
            }
        }
        State::Ack(chosen) => {
            for pattern in &chosen.keys {
                let mut all = app.state_ack(config, pattern).await?;
                all.retain(|feed| !feed.cleared.is_empty());
                if all.is_empty() {
                    OUT.line(format_args!("{pattern} has no flag to clear."));
                }
                for Acknowledged { key, cleared } in all {
                    OUT.line(format_args!("{key}: cleared {}.", cleared.join(", ")));
                    if cleared.contains(&Flag::ChainBroken.as_str()) {
                        OUT.line("  If its chain is still broken, its next run starts a new one that names the break.");
                    }
                }
            }
        }
        State::Rename { old, new, .. } => {
            app.state_rename(config, &old, &new).await?.into_iter().for_each(tell_renamed);
            if config.source_names().contains(&old.as_str()) {
                OUT.line(format_args!("Now rename `{old}` to `{new}` in the config, or it will start afresh."));
            }
        }
        State::Recover { sources, .. } => {
            let recovered = app.state_recover(config, &sources).await?;
            if recovered.is_empty() {
                OUT.line("The bucket shows no checkpoint that was lost. Nothing was changed.");
            }
            for Recovered { key, outcome } in &recovered {
                let said =
                    outcome.clone().unwrap_or_else(|why| format!("NOT recovered: {why}; use `tidemark state set`"));
                OUT.wrapped("", &format!("{key}: {said}."));
            }
            return Ok(Exit::trouble_if(recovered.iter().any(|feed| feed.outcome.is_err())));
        }
        State::History { glob, json } => match app.state_history(config, glob.as_deref()).await? {
            history if json => OUT.json(&history),
            history if history.is_empty() => OUT.line("The history has nothing to show."),
            history => table_with_notes(history.into_iter().map(row_of).collect()),
        },
    }
    Ok(Exit::Fine)
}

async fn delete(context: &Context, config: &Config, patterns: &[String]) -> Result<(), Error> {
    let mut is_any_configured = false;
    for pattern in patterns {
        for old in context.app.state_delete(config, pattern).await? {
            OUT.line(format_args!("{} is deleted.", old.key));
            OUT.line(format_args!("  old: {}", old.cursor.as_deref().unwrap_or("none")));
            if old.owed > 0 {
                let how = "A checkpoint of this key forwards them, as does `tidemark archive restore`.";
                OUT.wrapped("  ", &format!("It still owed {} of the archive. {how}", counted(old.owed, "record")));
            }
            is_any_configured |= config.source_names().iter().any(|name| old.key.split(':').next() == Some(name));
        }
    }
    if is_any_configured {
        let effect =
            "Its next run begins at the configured start. What lies before that and was not sent is passed over.";
        OUT.wrapped("", effect);
    }
    Ok(())
}

fn tell_confirmed((key, confirmed): (String, Confirmed)) {
    let effect = match confirmed {
        Confirmed::Jump(mark) => {
            format!("the jump to {mark} is accepted. The next poll delivers what lies before it, and moves there")
        }
        Confirmed::Origin(origin) => format!("its cursor now belongs to {origin}. The next poll goes on from it"),
    };
    OUT.wrapped("", &format!("{key}: {effect}."));
}

fn tell_renamed(Renamed { old, new, objects, replaced }: Renamed) {
    let objects = if objects > 0 {
        format!(", with {} in the quarantine", counted(objects as u64, "object"))
    } else {
        String::new()
    };
    OUT.line(format_args!("{old} is now {new}{objects}."));
    replaced.iter().for_each(|effect| OUT.wrapped("  ", effect));
}

fn row_of(Happening { at, key, what, who, old, new, reason, .. }: Happening) -> ([String; 4], Vec<String>) {
    let notes = [("old", old), ("new", new), ("reason", reason)];
    let notes = notes.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    ([format!("{at:.0}"), shortened(&key, 40), what, who], notes.collect())
}

fn describe(state: &StoredState) {
    OUT.line(&state.key);
    OUT.line(format_args!("  cursor: {}", state.cursor.as_deref().unwrap_or("none")));
    for (name, value) in
        state.attributes.iter().filter(|(name, value)| !INTERNAL.contains(&name.as_str()) && **value != 0)
    {
        OUT.line(format_args!("  {name}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    }
}
