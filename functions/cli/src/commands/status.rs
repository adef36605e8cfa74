//! `tidemark status`.

use std::time::Duration;

use tidemark_core::model::Error;
use tidemark_core::model::time::show_duration;
use tidemark_core::operate::{FeedHealth, Flag, Health};

use super::{Context, Exit};
use crate::output::{Report, quoted, shortened, table};

const OUT: Report = Report::Stdout;

pub(super) async fn status(context: &Context, json: bool) -> Result<Exit, Error> {
    let config = context.config().await?;
    config.require_some_source()?;
    let health = context.app.health(&config).await?;
    if json {
        OUT.json(&health)
    } else {
        describe(&health)
    }
    Ok(Exit::trouble_if(!health.healthy))
}

fn describe(health: &Health) {
    let header = ["FEED", "STALE", "LAG", "FAILS", "SKIPPED", "QUARANTINED", "LATE", "FLAGS"].map(String::from);
    let rows = health.feeds.iter().map(|feed| {
        [
            shortened(&feed.key, 32),
            roughly(feed.staleness_seconds),
            roughly(feed.lag_seconds),
            feed.consecutive_failures.to_string(),
            feed.pages_skipped.map_or_else(|| "-".to_owned(), |count| count.to_string()),
            feed.quarantined.to_string(),
            feed.late_rows.to_string(),
            condition(feed),
        ]
    });
    table([header].into_iter().chain(rows).collect());
    for org in &health.orgs {
        OUT.line(format_args!("\norg {}: {} of {} daily API calls used", org.org, org.api_used, org.api_max));
    }
    for feed in &health.feeds {
        for (flag, cause) in &feed.causes {
            OUT.line(format_args!("\n{}: {}", feed.key, flag.as_str()));
            OUT.wrapped("  ", cause);
            for (command, purpose) in remedies(*flag, feed) {
                OUT.wrapped("  ", purpose);
                OUT.line(format_args!("    tidemark {command}"));
            }
        }
        if feed.consecutive_failures > 0 && !feed.flags.iter().any(|flag| matches!(flag, Flag::Failing | Flag::Stalled))
        {
            OUT.line(format_args!("\n{}: its last run failed", feed.key));
            feed.last_error.iter().for_each(|error| OUT.wrapped("  ", error));
        }
        if let Some(seconds) = feed.settle_window_needed_seconds {
            let needed = show_duration(Duration::from_secs(seconds));
            OUT.line("");
            OUT.wrapped(
                "",
                &format!(
                    "{}: {} rows came late; a settle_window of {needed} would have caught them",
                    feed.key, feed.late_rows
                ),
            );
        }
    }
}

/// Its flags or, with none, how its last run ended.
fn condition(feed: &FeedHealth) -> String {
    match &feed.flags[..] {
        [] if feed.consecutive_failures > 0 => "failed".to_owned(),
        [] if feed.awaits_first_success => "starting".to_owned(),
        [] if feed.delivered == Some(0) && feed.quarantined == 0 => "no records yet".to_owned(),
        [] => "ok".to_owned(),
        flags => flags.iter().map(|flag| flag.as_str()).collect::<Vec<_>>().join(" "),
    }
}

/// In the largest unit that leaves two digits or so.
fn roughly(seconds: Option<u64>) -> String {
    match seconds {
        None => "-".to_owned(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}

fn remedies(flag: Flag, feed: &FeedHealth) -> Vec<(String, &'static str)> {
    let key = quoted(&feed.key);
    let only = feed.key.split_once(':').map_or_else(String::new, |(_, name)| format!(" --feed {}", quoted(name)));
    let run = format!("run {}{only}", feed.source);
    let ack = (format!("state ack {key}"), "To clear the flag:");
    match flag {
        Flag::NeverRan => vec![(run, "Check that its schedule is deployed. To run it from here:")],
        Flag::Stalled | Flag::Failing => {
            vec![("doctor".to_owned(), "To find the cause:"), (run, "Once that is mended:")]
        }
        Flag::Lagging => {
            vec![(format!("{run} --budget 2h"), "Give the function more time or memory. To catch up from here:")]
        }
        Flag::Held => vec![(format!("state confirm {key}"), "If the value is real:"), (ack.0, "If it is wrong:")],
        Flag::PagesSkipped => vec![("quarantine list".to_owned(), "To see what was skipped:"), ack],
        Flag::Quarantined => vec![
            ("quarantine list".to_owned(), "To see why:"),
            ("quarantine replay".to_owned(), "Once that is mended:"),
            (ack.0, "To leave them there, and clear the flag:"),
        ],
        Flag::CursorReset => {
            vec![(format!("state show {key}"), "The feed went on from an earlier position. To see it:"), ack]
        }
        Flag::Paused => vec![(run, "It resumes by itself. Or change the key that is named above, then:")],
        _ => vec![ack],
    }
}
