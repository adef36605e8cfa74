//! `tidemark backfill`.

mod dry_run;
mod remote;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, FeedReport, Outcome};
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Error, counted};
use tidemark_core::source::{History, Words};

use super::{Context, Exit};
use crate::args::Backfill;
use crate::output::Report;

/// Each round takes its leases anew, so a killed backfill blocks the next for no longer than this.
const ROUND: Duration = Duration::from_mins(14);

pub(super) async fn backfill(context: &Context, args: Backfill) -> Result<Exit, Error> {
    let (app, config) = (&context.app, &context.config().await?);
    let words = Words::read(&args.from, args.to.as_deref(), app.runtime().now())?;
    let event = &Event::new(&args.source, args.feed.as_deref());
    let unfinished =
        if args.dry_run || args.remote.is_asked { None } else { app.unfinished_backfill(config, event, words).await? };
    let mut history = unfinished.map_or_else(|| words.history(), Ok)?;
    history.may_scan = args.scan;
    let mut notes = app.expired_parts(config, event, history).await?;
    if args.dry_run {
        return dry_run::dry_run(app, config, &args.source, history, &notes).await;
    }
    if args.remote.is_asked {
        return Box::pin(remote::backfill(app, config, &args, (words, history), notes)).await;
    }
    let (report, expects_gaps) = (context.report_beside(config), !notes.is_empty());
    if !args.json {
        unfinished.iter().for_each(|range| report.line(format_args!("Resuming the unfinished backfill: {range}.")));
        notes.drain(..).for_each(|note| report.wrapped("", &note));
    }

    let feeds = in_rounds(app, config, event, history, args.budget).await?;
    let progress = app.backfill_progress(config, event, history).await?;
    let is_complete = progress.is_complete && have_caught_up(&feeds);
    let has_lost = !progress.gaps.is_empty() && !expects_gaps;
    notes.extend(progress.gaps);
    if args.json {
        let (source, from, to) = (args.source, history.from, history.to);
        report.json(
            &json!({"source": source, "feeds": feeds, "from": from, "to": to, "complete": is_complete, "notes": notes}),
        );
    } else {
        report.feeds(&feeds, 0);
        notes.iter().for_each(|note| report.wrapped("", note));
        conclude(report, &args.source, &feeds, is_complete);
    }
    Ok(Exit::trouble_if(has_lost || feeds.iter().any(|feed| feed.outcome.needs_attention() || feed.quarantined > 0)))
}

/// Gives each feed's counts over all rounds, and its last outcome.
async fn in_rounds(
    app: &App,
    config: &Config,
    event: &Event,
    history: History,
    budget: Option<Duration>,
) -> Result<Vec<FeedReport>, Error> {
    let mut totals: BTreeMap<String, FeedReport> = BTreeMap::new();
    loop {
        let deadline = app.runtime().now().plus(budget.unwrap_or(ROUND));
        let feeds = app.backfill(config, event, history, deadline).await?.feeds;
        let has_more = feeds.iter().any(|feed| feed.outcome == Outcome::OutOfTime);
        // A wildcard's listing is reported only while it is unfinished, so it must not be carried over.
        let mut earlier = std::mem::take(&mut totals);
        for mut feed in feeds {
            if let Some(before) = earlier.remove(&feed.key) {
                let later = feed.clone();
                feed = FeedReport { outcome: feed.outcome, error: feed.error, ..before };
                feed.add(later);
            }
            totals.insert(feed.key.clone(), feed);
        }
        if !has_more || budget.is_some() || app.is_stopping() {
            return Ok(totals.into_values().collect());
        }
    }
}

fn have_caught_up(feeds: &[FeedReport]) -> bool {
    feeds.iter().all(|feed| feed.outcome == Outcome::CaughtUp)
}

fn say_what_is_owed(report: Report, source: &str, owed: u64) {
    if owed > 0 {
        let (records, who) = (counted(owed, "record"), format!("The scheduled run of `{source}`"));
        report.wrapped("", &format!("In the archive and still owed: {records}. {who} forwards the rest."));
    }
}

fn conclude(report: Report, source: &str, feeds: &[FeedReport], is_complete: bool) {
    let total = |figure: fn(&FeedReport) -> u64| Some(feeds.iter().map(figure).sum()).filter(|count| *count > 0);
    if let Some(records) = total(|feed| feed.too_old).map(|count| counted(count, "record")) {
        report.line(format_args!("Too old for Loki, and in the archive alone: {records}."));
    }
    say_what_is_owed(report, source, feeds.iter().map(|feed| feed.owed).sum());
    report.line(match (is_complete, have_caught_up(feeds)) {
        (true, _) => "The backfill is complete.",
        (false, true) => "The end of the range is too recent to have been read. The same command reads it later.",
        (false, false) => "The same command goes on from here.",
    });
}
