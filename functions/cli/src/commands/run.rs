//! `tidemark run`.

use tidemark_core::config::Config;
use tidemark_core::engine::Event;
use tidemark_core::model::Error;
use tidemark_core::model::time::TimeExt;

use super::{Context, Exit};
use crate::args::Run;
use crate::output::width_of;

/// Room for the names that a wildcard may find, such as Salesforce's longer event types.
const WIDTH_OF_A_FOUND_FEED: usize = 32;

/// The sources that one `run` polls.
pub(super) struct Polls<'a> {
    pub context: &'a Context,
    pub config: &'a Config,
    pub args: &'a Run,
    pub sources: Vec<&'a str>,
    /// Of the longest key, so that the rows of all sources line up.
    width: usize,
}

pub(super) async fn run(context: &Context, args: Run) -> Result<Exit, Error> {
    let deadline = context.app.runtime().now().plus(args.budget);
    let config = context.app.load_config_by(&context.origin_to_read()?, deadline).await?;
    let sources = super::chosen_sources(&config, &args.sources)?;
    if args.feed.is_some() && sources.len() > 1 {
        return Err(Error::Usage("--feed belongs to one source; name it: tidemark run SOURCE --feed FEED".to_owned()));
    }
    let width_of_keys = |source: &&str| {
        let (keys, has_wildcard) = config.named_keys(source);
        let found = (has_wildcard && (sources.len() > 1 || args.watch)).then(|| source.len() + WIDTH_OF_A_FOUND_FEED);
        keys.iter().map(|key| width_of(key)).chain(found).max()
    };
    let width = sources.iter().filter_map(width_of_keys).max().unwrap_or(0);
    let polls = Polls { context, config: &config, args: &args, sources, width };
    if args.watch {
        return super::watch::watch(&polls).await;
    }
    let mut exit = Exit::Fine;
    for source in polls.sources.iter().take_while(|_| !context.app.is_stopping()) {
        exit = exit.max(polls.poll(source).await);
    }
    Ok(exit)
}

impl Polls<'_> {
    /// Reports any error itself, since one source's missing secret does not stop the others.
    pub(super) async fn poll(&self, source: &str) -> Exit {
        let Self { context, config, args, .. } = self;
        let (report, deadline) = (context.report_beside(config), context.app.runtime().now().plus(args.budget));
        let reply = match context.app.run(config, &Event::new(source, args.feed.as_deref()), deadline).await {
            Ok(reply) => reply,
            Err(error) => return Exit::after(error),
        };
        if args.json {
            report.json(&reply);
        } else if reply.feeds.is_empty() {
            report.line(format_args!("{source}: no feeds have been found yet"));
        } else {
            report.feeds(&reply.feeds, self.width);
        }
        Exit::trouble_if(reply.feeds.iter().any(|feed| feed.outcome.needs_attention()))
    }
}
