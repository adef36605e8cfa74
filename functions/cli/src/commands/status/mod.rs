//! `tidemark status` and `tidemark monitor`.

mod remedies;

use std::collections::BTreeMap;
use std::time::Duration;

use tidemark_core::config::Config;
use tidemark_core::model::time::show_duration;
use tidemark_core::model::{Error, counted};
use tidemark_core::operate::{Contents, FeedHealth, Flag, Health};

use super::{Context, Exit};
use crate::output::{self, Report, shortened, table};

const OUT: Report = Report::Stdout;

pub(super) async fn status(context: &Context, source: Option<&str>, json: bool) -> Result<Exit, Error> {
    let config = context.config().await?;
    config.require_some_source()?;
    let mut health = context.app.health(&config).await?;
    if let Some(source) = source {
        health = health.of_source(source);
        if health.feeds.is_empty() {
            return Err(config.no_such_source(source));
        }
    }
    show(context, &config, &health, json).await;
    Ok(Exit::trouble_if(!health.healthy))
}

pub(super) async fn monitor(context: &Context, json: bool) -> Result<Exit, Error> {
    let config = context.config().await?;
    config.require_some_source()?;
    let health = context.app.health(&config).await?;
    let pushed = context.app.push_health(&config, &health, jiff::Timestamp::MAX).await;
    show(context, &config, &health, json).await;
    if let Err(fault) = &pushed {
        output::error(format_args!("the health lines did not reach {}: {fault}", config.health_destination()));
    }
    Ok(Exit::trouble_if(!health.healthy || pushed.is_err()))
}

async fn show(context: &Context, config: &Config, health: &Health, json: bool) {
    if json {
        return OUT.json(health);
    }
    let has_objects = health.feeds.iter().any(|feed| feed.quarantine_objects > Some(0));
    let contents = if has_objects { context.app.quarantine_contents(config).await.ok() } else { None };
    overview(health, &contents.unwrap_or_default());
    for org in &health.orgs {
        OUT.blank();
        OUT.line(format_args!("org {}: {} of {} daily API calls used", org.org, org.api_used, org.api_max));
    }
    for flag in Flag::ALL {
        let flagged = Vec::from_iter(health.feeds.iter().filter(|feed| feed.flags.contains(flag)));
        // Feeds that stopped together differ by seconds.
        let likeness = |feed: &FeedHealth, cause: &str| match flag {
            Flag::Stalled => format!("{} {:?}", roughly(feed.staleness_seconds), feed.last_error),
            Flag::Lagging => roughly(feed.lag_seconds),
            Flag::Owed => cause.replace(char::is_numeric, ""),
            _ => cause.to_owned(),
        };
        let causes = flagged.iter().filter_map(|feed| Some((*feed, feed.causes.get(flag)?.clone())));
        explain(flag.as_str(), causes, likeness);
        for (purpose, commands) in remedies::of(*flag, &flagged, health, config) {
            OUT.wrapped("  ", purpose);
            commands.iter().for_each(|command| OUT.command(command));
        }
    }
    notes(health);
}

fn overview(health: &Health, contents: &BTreeMap<String, Contents>) {
    let header = ["FEED", "STALE", "LAG", "FAILS", "SKIPPED", "QUARANTINED", "LATE", "FLAGS"].map(String::from);
    let rows = health.feeds.iter().map(|feed| {
        let in_quarantine = match (contents.get(&feed.key), feed.quarantine_objects) {
            (Some(Contents { records, unread: 0 }), _) => records.to_string(),
            (Some(Contents { records, .. }), _) => format!("{records}+"),
            (None, Some(0)) => "0".to_owned(),
            (None, _) => "?".to_owned(),
        };
        [
            shortened(&feed.key, 32),
            roughly(feed.staleness_seconds),
            roughly(feed.lag_seconds),
            feed.consecutive_failures.to_string(),
            feed.pages_skipped.map_or_else(|| "-".to_owned(), |count| count.to_string()),
            in_quarantine,
            feed.late_rows.to_string(),
            condition(feed),
        ]
    });
    table([header].into_iter().chain(rows).collect());
}

/// What is no flag, and still worth knowing.
fn notes(health: &Health) {
    let (feeds, as_it_is) = (|| health.feeds.iter(), |_: &FeedHealth, text: &str| text.to_owned());
    let is_unexplained = |feed: &&FeedHealth| {
        feed.consecutive_failures > 0 && !feed.flags.iter().any(|flag| matches!(flag, Flag::Failing | Flag::Stalled))
    };
    let errors = feeds().filter(is_unexplained).map(|feed| (feed, feed.last_error.clone().unwrap_or_default()));
    explain("its last run failed", errors, as_it_is);

    let late = feeds().filter_map(|feed| {
        let needed = show_duration(Duration::from_secs(feed.settle_window_needed_seconds?));
        Some((feed, format!("{} rows came late; a settle_window of {needed} would have caught them", feed.late_rows)))
    });
    let unmatched = feeds().flat_map(|feed| {
        let note = |field| format!("a transform names `{field}`, which no record has had; check its spelling");
        feed.unmatched_fields.iter().map(move |field| (feed, note(field)))
    });
    let others = feeds().flat_map(|feed| feed.notes.iter().map(move |note| (feed, note.clone())));
    let owed = feeds().filter(|feed| !feed.flags.contains(&Flag::Owed)).filter_map(|feed| {
        let count = feed.owed.filter(|count| *count > 0)?;
        Some((feed, format!("{} of the archive will be forwarded by a later run", counted(count, "record"))))
    });
    explain("note", late.chain(unmatched).chain(owed).chain(others), as_it_is);
    if let Some(why) = &health.loki_unaudited {
        OUT.blank();
        OUT.wrapped("", &format!("Loki is not being audited: {why}"));
    }
    if let Some(error) = &health.bucket_error {
        OUT.blank();
        OUT.wrapped("", &format!("The quarantine could not be listed, so orphans may be missed: {error}"));
    }
}

/// Prints each text once, under all the feeds that have one like it.
fn explain<'a>(
    heading: &str,
    texts: impl Iterator<Item = (&'a FeedHealth, String)>,
    likeness: impl Fn(&FeedHealth, &str) -> String,
) {
    let (mut groups, mut places) = (Vec::<(Vec<&str>, String)>::new(), BTreeMap::new());
    for (feed, text) in texts {
        let place = *places.entry(likeness(feed, &text)).or_insert(groups.len());
        if place == groups.len() {
            groups.push((Vec::new(), text));
        }
        groups[place].0.push(&feed.key);
    }
    for (keys, text) in groups {
        OUT.blank();
        OUT.wrapped("", &format!("{}: {heading}", keys.join(", ")));
        OUT.wrapped("  ", &text);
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
