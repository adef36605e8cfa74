//! `tidemark run --watch`: the polls, the monitor and the audit, each on its schedule, until a signal comes.

mod metrics;
mod monitor;
mod server;

use std::time::Duration;

use tidemark_core::model::Error;
use tidemark_core::model::time::TimeExt;
use tidemark_core::operate::FeedAudit;
use tokio::sync::watch;

use self::monitor::Monitor;
use super::Exit;
use super::run::Polls;

pub(super) async fn watch(polls: &Polls<'_>) -> Result<Exit, Error> {
    let (app, config) = (&polls.context.app, polls.config);
    let listener = futures::future::OptionFuture::from(polls.args.listen.map(server::listen)).await.transpose()?;
    let mut schedules = app.schedules(config).await?;
    schedules.retain(|(name, _)| polls.sources.contains(&name.as_str()));

    let (monitor, first_polls) = (Monitor::new(app, config), watch::Sender::new(Vec::new()));
    let all_first_polls = async || {
        let mut exits = first_polls.subscribe();
        exits.wait_for(|exits| exits.len() == schedules.len()).await.map(|exits| exits.clone()).unwrap_or_default()
    };
    let sources = schedules.iter().map(|(source, every)| keep_polling(polls, source, *every, &monitor, &first_polls));
    let give_up = async {
        // With no source running, it is the config that is wrong, unless AWS may be out of reach.
        let is_hopeless = tokio::select! {
            biased;
            exits = all_first_polls() => exits.iter().all(|exit| *exit == Exit::BadUsage) && !config.has_secrets_in_aws(),
            () = app.stopped() => false,
        };
        is_hopeless.then(|| app.stop()).map_or(Exit::Fine, |()| Exit::BadUsage)
    };
    let monitoring = async {
        // Before them, every new feed would be flagged `never_ran`.
        tokio::select! {
            _ = all_first_polls() => {}
            () = app.rest_until(app.runtime().now().plus(config.monitor_every())) => {}
        }
        tokio::select! {
            biased;
            () = app.stopped() => {}
            () = monitor.keep_running() => {}
        }
    };
    let auditing = async {
        let Some(every) = config.audit_every() else { return };
        // A span is audited only once a poll has caught up after it.
        tokio::select! {
            _ = all_first_polls() => {}
            () = app.rest_until(app.runtime().now().plus(every)) => {}
        }
        Box::pin(keep_auditing(polls, every, &monitor)).await;
    };
    let work = async { futures::join!(give_up, futures::future::join_all(sources), monitoring, auditing).0 };
    Ok(match listener {
        Some(listener) => tokio::select! {
            exit = work => exit,
            never = server::serve(listener, &monitor) => never,
        },
        None => work.await,
    })
}

/// Only what needs attention is logged. The monitor tells of the flag.
async fn keep_auditing(polls: &Polls<'_>, every: Duration, monitor: &Monitor<'_>) {
    let app = &polls.context.app;
    while !app.is_stopping() {
        let now = app.runtime().now();
        match app.audit_as_due(polls.config, &polls.sources, now.plus(polls.args.budget)).await {
            Ok(audit) => {
                for feed in audit.feeds.iter().filter(|it| it.counts.missing > 0 || !it.details.errors.is_empty()) {
                    let (FeedAudit { key, from, to, counts, .. }, reason) = (feed, feed.reason.as_deref());
                    let (missing, repaired, verdict) = (counts.missing, counts.repaired, feed.verdict.as_str());
                    tracing::warn!(missing, repaired, reason, "{key}: the audit of {from} to {to} says {verdict}");
                }
            }
            Err(error) => tracing::error!("the audit failed: {error}"),
        }
        monitor.note_poll();
        tokio::task::yield_now().await;
        app.rest_until(now.plus(every)).await;
    }
}

/// Whatever goes wrong is reported, and tried again at the next turn.
async fn keep_polling(
    polls: &Polls<'_>,
    source: &str,
    every: Duration,
    monitor: &Monitor<'_>,
    first_polls: &watch::Sender<Vec<Exit>>,
) {
    let (app, mut is_first) = (&polls.context.app, true);
    while !app.is_stopping() {
        let next = app.runtime().now().plus(every);
        let exit = polls.poll(source).await;
        monitor.note_poll();
        if std::mem::take(&mut is_first) {
            first_polls.send_modify(|exits| exits.push(exit));
        }
        // A poll that is overdue and never waits would keep the others from their turns.
        tokio::task::yield_now().await;
        app.rest_until(next).await;
    }
}
