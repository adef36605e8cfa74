//! `tidemark preview`.

use tidemark_core::model::{Error, counted};
use tidemark_core::net::Aspect;
use tidemark_core::operate::{Asked, FeedPreview, Preview};

use super::{Context, Exit};
use crate::args;
use crate::output::Report;

const OUT: Report = Report::Stdout;
/// Every request has these. `--json` shows them.
const USUAL_HEADERS: [&str; 3] = ["accept", "accept-encoding", "cache-control"];

pub(super) async fn preview(context: &Context, args: args::Preview) -> Result<Exit, Error> {
    let config = context.config().await?;
    let preview = context.app.preview(&config, &args.source, args.feed.as_deref(), args.limit.into()).await?;
    if args.json {
        OUT.json(&preview);
    } else {
        describe(&preview);
    }
    Ok(Exit::trouble_if(preview.feeds.iter().any(|feed| feed.error.is_some())))
}

fn describe(preview: &Preview) {
    preview.feeds.iter().for_each(describe_feed);
    let lists = [("Settings that matched nothing:", &preview.unmatched), ("Not checked:", &preview.unchecked)];
    for (title, settings) in lists.iter().filter(|(_, settings)| !settings.is_empty()) {
        OUT.line(title);
        settings.iter().for_each(|it| OUT.wrapped("  ", &format!("{}: {}", it.setting, it.detail)));
    }
    if lists.iter().all(|(_, settings)| settings.is_empty()) && preview.feeds.iter().any(|feed| feed.records > 0) {
        OUT.line("Every setting matched.");
    }
    if preview.feeds.iter().all(|feed| feed.records == 0 && feed.error.is_none()) {
        OUT.wrapped(
            "",
            "A first run would find no record, so none could be checked. A longer `lookback` may find some.",
        );
    }
    OUT.line("Nothing was sent or stored.");
}

fn describe_feed(feed: &FeedPreview) {
    OUT.line(format_args!("{}{}", feed.key, if feed.is_listing { ", which finds the feeds" } else { "" }));
    (1..).zip(&feed.requests).for_each(|(number, asked)| describe_request(number, asked));
    if !feed.is_listing {
        let left_out = [(feed.dropped, "dropped"), (feed.sampled_out, "sampled out")];
        let left_out = left_out.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!(", {count} {how}"));
        let end = match feed.is_cut_short {
            _ if feed.is_read_to_the_end || feed.error.is_some() => "",
            true => ", and stopped at a rate limit or for lack of time; a poll would go on",
            false => "; a poll would go on",
        };
        OUT.line(format_args!("  Read {}{}{end}.", counted(feed.records, "record"), String::from_iter(left_out)));
    }
    for (reason, count) in &feed.set_aside {
        OUT.wrapped("  ", &format!("{count} would go to the quarantine: {reason}"));
    }
    for entry in &feed.entries {
        let part = |name: &str| entry[name].as_str().map_or_else(|| entry[name].to_string(), str::to_owned);
        OUT.line(format_args!("  Entry at {}", part("timestamp")));
        ["labels", "metadata", "line"].iter().for_each(|name| OUT.line(format_args!("      {name:9}  {}", part(name))));
    }
    feed.error.iter().for_each(|error| OUT.wrapped("  FAILED: ", error));
    OUT.blank();
}

fn describe_request(number: usize, asked: &Asked) {
    let fact = |name: &str, text: &str| OUT.wrapped(&format!("      {name:9}  "), text);
    OUT.line(format_args!("  {:4}{} {}", format!("{number}."), asked.method, asked.url));
    let headers = asked.headers.iter().filter(|(name, _)| !USUAL_HEADERS.contains(&name.as_str()));
    headers.for_each(|(name, value)| fact("header", &format!("{name}: {value}")));
    asked.body.iter().for_each(|body| OUT.line(format_args!("      body       {body}")));
    asked.status.iter().for_each(|status| fact("answer", &status.to_string()));
    asked.error.iter().for_each(|error| fact("no answer", error));
    for (aspect, how) in &asked.found {
        let name = match aspect {
            Aspect::Items => "items",
            Aspect::Id => "id",
            Aspect::Time => "time",
            Aspect::NextPage => "next page",
        };
        fact(name, how);
    }
    if asked.records > 0 {
        let timeless = Some(asked.records_without_time).filter(|count| *count > 0);
        let timeless = timeless.map(|count| format!(", {count} with no time of their own")).unwrap_or_default();
        fact("taken", &(counted(asked.records, "record") + &timeless));
    }
}
