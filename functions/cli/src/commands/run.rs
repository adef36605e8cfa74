//! `tidemark run`.

use std::time::Duration;

use tidemark_core::config::Config;
use tidemark_core::engine::Event;
use tidemark_core::model::Error;
use tidemark_core::model::time::TimeExt;

use super::{Context, Exit};
use crate::args::Run;

pub(super) async fn run(context: &Context, args: Run) -> Result<Exit, Error> {
    let config = context.app.load_config_by(&context.origin(), context.app.runtime().now().plus(args.budget)).await?;
    let sources = chosen_sources(&config, &args)?;
    if args.watch {
        let schedules =
            context.app.schedules(&config).await?.into_iter().filter(|(name, _)| sources.contains(&name.as_str()));
        let watches = schedules.map(async |(source, every)| watch(context, &config, &source, every, &args).await);
        return Ok(futures::future::join_all(watches).await.into_iter().max().unwrap_or(Exit::Fine));
    }
    let mut exit = Exit::Fine;
    for source in sources.into_iter().take_while(|_| !context.app.is_stopping()) {
        // One source's missing secret does not stop the others.
        exit = exit.max(poll(context, &config, source, &args).await.unwrap_or_else(Exit::after));
    }
    Ok(exit)
}

/// Polls until a signal comes. A failed poll is tried again; a bad config would only fail again.
async fn watch(context: &Context, config: &Config, source: &str, every: Duration, args: &Run) -> Exit {
    while !context.app.is_stopping() {
        let next = context.app.runtime().now().plus(every);
        if poll(context, config, source, args).await.unwrap_or_else(Exit::after) == Exit::BadUsage {
            return Exit::BadUsage;
        }
        context.app.rest_until(next).await;
    }
    Exit::Fine
}

fn chosen_sources<'a>(config: &'a Config, args: &'a Run) -> Result<Vec<&'a str>, Error> {
    config.require_some_source()?;
    let known = config.source_names();
    if let Some(unknown) = args.sources.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(config.no_such_source(unknown));
    }
    let chosen = if args.sources.is_empty() { known } else { args.sources.iter().map(String::as_str).collect() };
    if args.feed.is_some() && chosen.len() > 1 {
        return Err(Error::Usage("--feed belongs to one source; name it: tidemark run SOURCE --feed FEED".to_owned()));
    }
    Ok(chosen)
}

async fn poll(context: &Context, config: &Config, source: &str, args: &Run) -> Result<Exit, Error> {
    let report = context.report_beside(config);
    let deadline = context.app.runtime().now().plus(args.budget);
    let reply = context.app.run(config, &Event::new(source, args.feed.as_deref()), deadline).await?;
    if args.json {
        report.json(&reply);
    } else if reply.feeds.is_empty() {
        report.line(format_args!("{source}: no feeds have been found yet"));
    } else {
        report.feeds(&reply.feeds);
    }
    Ok(Exit::trouble_if(reply.feeds.iter().any(|feed| feed.outcome.needs_attention())))
}
