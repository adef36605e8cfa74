//! The commands that mend a flag, each once for all the feeds that have it.

use std::collections::BTreeSet;

use tidemark_core::config::Config;
use tidemark_core::operate::{FeedHealth, Flag, Health};

use crate::output::quoted;

/// What it is for, and the commands without their `tidemark`.
type Remedy = (&'static str, Vec<String>);

pub(super) fn of(flag: Flag, feeds: &[&FeedHealth], health: &Health, config: &Config) -> Vec<Remedy> {
    let (keys, sources) = (keys_of(feeds, health), sources_of(feeds));
    let run = match feeds {
        [] => return Vec::new(),
        [feed] if let Some((_, name)) = feed.key.split_once(':') => {
            format!("run {} --feed {}", feed.source, quoted(name))
        }
        _ => format!("run {}", sources.join(" ")),
    };
    let only = if let [source] = &sources[..] { format!(" {source}") } else { String::new() };
    let one = |purpose, command: &str| (purpose, vec![command.to_owned()]);
    let ack = |purpose| one(purpose, &format!("state ack {keys}"));
    match flag {
        Flag::NeverRan | Flag::Gap if feeds.iter().any(|feed| feed.is_lost) => {
            vec![("To put the cursors back, and go on from them:", vec!["state recover".to_owned(), run])]
        }
        Flag::NeverRan if health.feeds.iter().any(|feed| feed.flags.contains(&Flag::Orphaned)) => {
            vec![one("If it is an orphan's new name, see below first. To run it from here:", &run)]
        }
        Flag::NeverRan => vec![one("Check that its schedule is deployed. To run it from here:", &run)],
        Flag::Stalled | Flag::Failing => {
            vec![one("To find the cause:", &format!("doctor{only}")), one("Once that is mended:", &run)]
        }
        Flag::Lagging => {
            vec![one("Give the function more time or memory. To catch up from here:", &format!("{run} --budget 2h"))]
        }
        Flag::Held => vec![one("If the value is real:", &format!("state confirm {keys}")), ack("If it is wrong:")],
        Flag::PagesSkipped => vec![one("To see what was skipped:", "quarantine list"), ack("To clear the flag:")],
        Flag::Quarantined => vec![
            one("To see why:", "quarantine list"),
            one("Once that is mended:", "quarantine replay"),
            ack("To leave them there, and clear the flag:"),
        ],
        Flag::CursorReset => vec![
            one("The feed went on from an earlier position. To see which:", &format!("state history{only}")),
            ack("To clear the flag:"),
        ],
        Flag::Gap => vec![ack("To clear the flag:")],
        Flag::Paused => vec![one("It resumes by itself. Or change the key that is named above, then:", &run)],
        Flag::Silent => {
            vec![("To see what the source gives:", sources.iter().map(|source| format!("preview {source}")).collect())]
        }
        Flag::Owed => vec![
            one("The records are safe in the archive. To find the cause:", &format!("doctor{only}")),
            one("Later runs forward them once that is mended. To do so from here:", &format!("{run} --budget 2h")),
        ],
        Flag::ChainBroken => vec![
            one("To see what has been changed:", "archive verify"),
            ack("If it cannot be put back, to start a new chain that names the break:"),
        ],
        Flag::Missing => vec![
            one("To see which records, and then to send them with --repair:", &format!("audit{only} --from 7d")),
            ack("If they were removed on purpose, or cannot be had:"),
        ],
        Flag::Orphaned => of_orphans(feeds, config),
    }
}

fn of_orphans(feeds: &[&FeedHealth], config: &Config) -> Vec<Remedy> {
    let configured = config.source_names();
    let is_gone = |feed: &FeedHealth| !configured.contains(&feed.source.as_str());
    let renames = sources_of(&Vec::from_iter(feeds.iter().copied().filter(|feed| is_gone(feed))));
    let renames = Vec::from_iter(renames.iter().map(|old| format!("state rename {old} NEW_NAME")));
    let names = BTreeSet::from_iter(feeds.iter().map(|it| quoted(if is_gone(it) { &it.source } else { &it.key })));
    // A delete would leave these flagged, since they may be the only copy.
    let has_records =
        feeds.iter().any(|feed| feed.flags.iter().any(|it| matches!(it, Flag::Quarantined | Flag::PagesSkipped)));
    let dismiss = format!("state {} {}", if has_records { "ack" } else { "delete" }, Vec::from_iter(names).join(" "));
    let remedies = [("If its source was renamed:", renames), ("If it was removed on purpose:", vec![dismiss])];
    remedies.into_iter().filter(|(_, commands)| !commands.is_empty()).collect()
}

fn sources_of(feeds: &[&FeedHealth]) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(feeds.iter().map(|feed| quoted(&feed.source))))
}

/// As the arguments of a `state` command. A glob stands for several feeds that are all that their source has.
fn keys_of(feeds: &[&FeedHealth], health: &Health) -> String {
    let chosen = BTreeSet::from_iter(feeds.iter().map(|feed| &feed.key));
    let word = |feed: &&FeedHealth| {
        let start = format!("{}:", feed.source);
        let siblings = Vec::from_iter(health.feeds.iter().filter(|other| other.key.starts_with(&start)));
        let are_all = siblings.len() > 1 && siblings.iter().all(|sibling| chosen.contains(&sibling.key));
        quoted(&if are_all && feed.key.starts_with(&start) { start + "*" } else { feed.key.clone() })
    };
    Vec::from_iter(BTreeSet::from_iter(feeds.iter().map(word))).join(" ")
}
