//! One feed's run, from taking the lease to releasing it.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::advance::{Limits, advance, is_in_the_future};
use super::archiving::Archiving;
use super::backfilling::UNPROVEN;
use super::covering::Edit;
use super::lease::{Denied, LONGEST_NOTE, Lease, Stop};
use super::pipeline::{Pipeline, Tally};
use super::{FeedReport, Outcome, Position, Run, shown};
use crate::config::split_key;
use crate::destination::archive::Archive;
use crate::model::time::{TimeExt, show_duration};
use crate::model::{Fault, Mark, StorageError};
use crate::source::{BoxedFeed, Cursor, Declared, Opened};
use crate::storage::checkpoint::{Checkpoint, Hold, Shaping};

pub(super) struct Turn {
    pub report: FeedReport,
    /// The feeds that this item lists, if the run got to see and keep them.
    pub feeds: Option<BTreeSet<String>>,
}

pub(super) async fn take(run: &Run<'_>, key: &str, feed: &BoxedFeed) -> Result<Turn, StorageError> {
    let started = run.runtime.now();
    let mut report = FeedReport::idle(key, Outcome::Failed);
    let mut lease = match Lease::take(run, key, Some(feed)).await {
        Ok(Ok(lease)) => lease,
        Err(error) => return failed_at_the_store(report, error),
        Ok(Err(Denied::Busy)) => return Ok(Turn { report: FeedReport::idle(key, Outcome::Busy), feeds: None }),
        Ok(Err(Denied::TooNew(version))) => {
            let advice = "a later release wrote it; upgrade Tidemark";
            report.error = Some(format!("the checkpoint has format version {version} and is left untouched: {advice}"));
            return Ok(Turn { report, feeds: None });
        }
    };
    let declared = feed.0.declared();
    let found = lease.find_bookmark().await;
    if found.is_ok() {
        note_settings(run, &mut lease, &declared);
    }
    let is_behind = run.history.is_some() || !lease.checkpoint.is_keeping_up(started, run.source.stall_after());
    lease.recall_streams(is_behind || run.destinations.iter().any(|it| lease.checkpoint.owed_to(it.name()) > 0));

    let tally = Mutex::new(Tally::default());
    let polling = Polling { run, key, feed, declared, tally: &tally, archiving: None };
    let is_listing = run.source.settings.has_wildcard() && key == run.source.name;
    let polled = match (found, run.archive.filter(|_| !is_listing)) {
        (Err(fault), _) => Err(fault.into()),
        (Ok(()), None) => polling.with_first_usable_cursor(&mut lease).await,
        (Ok(()), Some(archive)) => Box::pin(polling.into_archive(archive, &mut lease, &mut report)).await,
    };
    let tally = tally.into_inner();
    (report.delivered, report.quarantined) = (tally.delivered, report.quarantined + tally.quarantined);
    (report.dropped, report.sampled_out) = (tally.dropped, tally.sampled_out);
    run.report_what_is_owed(&lease.checkpoint, &mut report);
    let polled = match polled {
        Ok(()) if run.history.is_some() && tally.lacks_evidence => Err(Fault::Failed(UNPROVEN.to_owned()).into()),
        polled => polled,
    };
    if polled.is_ok() && lease.checkpoint.held.is_none() {
        lease.end_backfill(&feed.0.declared(), started);
    }
    let released = match polled {
        Ok(()) => conclude(run, &mut lease, &mut report, started, None, &tally).await,
        Err(Stop::Fault(fault)) => conclude(run, &mut lease, &mut report, started, Some(fault), &tally).await,
        Err(stop) => Err(stop),
    };
    match released {
        Err(Stop::Storage(error)) => {
            lease.give_back(&run.runtime.presentable(error.to_string().as_bytes(), LONGEST_NOTE)).await;
            failed_at_the_store(report, error)
        }
        Err(Stop::Fenced(current)) => {
            (report.outcome, report.error) = (Outcome::Failed, Some(lease.step_aside(&current).await?.to_owned()));
            Ok(Turn { report, feeds: None })
        }
        Ok(()) | Err(Stop::Fault(_)) => Ok(Turn { report, feeds: Some(lease.checkpoint.feeds) }),
    }
}

/// Keeps in the checkpoint what `status` and `state set` must know of the feed and its config.
fn note_settings(run: &Run<'_>, lease: &mut Lease<'_>, declared: &Declared) {
    if let Some(history) = run.history.filter(|_| lease.checkpoint.last_turn.is_none()) {
        lease.checkpoint.note(lease.happening("backfill", run.reason).with_values(None, Some(history.to_string())));
    }
    let checkpoint = &mut lease.checkpoint;
    if declared.can_skip {
        checkpoint.pages_skipped.get_or_insert(0);
    }
    if checkpoint.last_success.is_none() && checkpoint.ledger.is_none() {
        checkpoint.delivered.get_or_insert(0);
    }
    let has_delivered = checkpoint.delivered != Some(0);
    checkpoint.last_delivered = checkpoint.latest_delivery();
    if let Some(digest) =
        run.shaping.clone().filter(|now| checkpoint.shaping.as_ref().is_none_or(|it| it.digest != *now))
    {
        checkpoint.shaping = Some(Shaping { digest, since: Some(run.runtime.now()).filter(|_| has_delivered) });
    }
    let feed = split_key(&checkpoint.pk).1;
    if run.keeps_bookmarks && (checkpoint.cursor.is_none() || checkpoint.lookback.is_none()) {
        checkpoint.lookback = run.source.lookback(feed).map(|length| length.as_secs());
    }
    if let Some(warning) = run.source.idle_lookback(checkpoint)
        && run.warned.lock().insert(warning.clone())
    {
        tracing::warn!("{}: {warning}", run.source.name);
    }
}

/// A store that is out of reach fails the whole invocation. Trouble with one item fails only its feed.
fn failed_at_the_store(report: FeedReport, error: StorageError) -> Result<Turn, StorageError> {
    if !error.concerns_one_item() {
        return Err(error);
    }
    Ok(Turn { report: FeedReport { outcome: Outcome::Failed, error: Some(error.to_string()), ..report }, feeds: None })
}

/// Writes the outcome into the report and the checkpoint, and releases the lease.
async fn conclude(
    run: &Run<'_>,
    lease: &mut Lease<'_>,
    report: &mut FeedReport,
    started: Timestamp,
    fault: Option<Fault>,
    tally: &Tally,
) -> Result<(), Stop> {
    let due = lease.prepare_to_remember().await?;
    let (outcome, error) = match fault {
        None => match &lease.checkpoint.held {
            Some(Hold { detail, .. }) => {
                let key = &report.key;
                (
                    Outcome::Held,
                    Some(format!("{detail}; run `tidemark state confirm {key}` or `tidemark state ack {key}`")),
                )
            }
            None => (Outcome::CaughtUp, None),
        },
        Some(Fault::OutOfTime(_) | Fault::Throttled(_)) if tally.has_progressed => (Outcome::OutOfTime, None),
        Some(Fault::OutOfTime(_)) if started > run.budget.halfway || run.stop.is_cancelled() => {
            // Other feeds used up the time, or the run was stopped. This feed keeps its count, and its place at the head of the queue.
            report.outcome = Outcome::OutOfTime;
            lease.uncount_attempt();
            lease.remember(due).await;
            return lease.release().await;
        }
        Some(Fault::OutOfTime(cause)) => {
            let length = show_duration(run.budget.length);
            let advice = "raise the function's timeout or --budget";
            (Outcome::Failed, Some(format!("ran out of time ({length}) with no progress; {advice}. It was: {cause}")))
        }
        Some(Fault::Paused(why)) => (Outcome::Paused, Some(why)),
        Some(fault) => (Outcome::Failed, Some(fault.to_string())),
    };
    report.outcome = outcome;
    report.error = error.map(|error| run.runtime.presentable(error.as_bytes(), LONGEST_NOTE));

    let (checkpoint, now) = (&mut lease.checkpoint, run.runtime.now());
    checkpoint.last_turn = Some(started);
    checkpoint.last_error = report.error.clone();
    checkpoint.paused = report.error.clone().filter(|_| outcome == Outcome::Paused);
    checkpoint.api_usage = run.http.api_usage.lock().or(checkpoint.api_usage);
    if outcome != Outcome::Failed {
        checkpoint.consecutive_failures = 0;
    }
    if !matches!(outcome, Outcome::Failed | Outcome::Paused) {
        checkpoint.last_success = Some(now);
    }
    match outcome {
        _ if tally.lacks_evidence => {}
        Outcome::CaughtUp => (checkpoint.last_caught_up, checkpoint.last_held) = (Some(now), None),
        Outcome::OutOfTime if tally.is_up_to_date && checkpoint.held.is_none() => checkpoint.last_caught_up = Some(now),
        Outcome::Held => checkpoint.last_held = Some(now),
        _ => {}
    }
    if outcome == Outcome::CaughtUp {
        checkpoint.strikes.clear();
    }
    lease.remember(due).await;
    lease.release().await
}

struct Polling<'a> {
    run: &'a Run<'a>,
    key: &'a str,
    feed: &'a BoxedFeed,
    declared: Declared,
    tally: &'a Mutex<Tally>,
    archiving: Option<&'a Archiving<'a>>,
}

impl Polling<'_> {
    /// The destinations get what they are owed meanwhile, even if the source is down.
    async fn into_archive(self, archive: &Archive, lease: &mut Lease<'_>, report: &mut FeedReport) -> Result<(), Stop> {
        lease.restart_unarchived_backfill();
        let follows = |name: &str| !self.run.hindrances.has(name);
        let archiving = &Archiving::open((self.run, archive), self.key, lease, follows).await?;
        let polling = Polling { archiving: Some(archiving), ..self };
        let work = async {
            match polling.with_first_usable_cursor(lease).await {
                polled @ (Ok(()) | Err(Stop::Fault(_))) => archiving.finish(lease).await.and(polled),
                stopped => stopped,
            }
        };
        let polled = archiving.forwarding_during(work).await;
        archiving.add_to(report);
        polled
    }

    /// Tries the stored cursor, then the last that the source accepted, then the configured start. Never "now".
    async fn with_first_usable_cursor(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        lease.begin_backfill().await?;
        // Before any request, which might take one API's token to another.
        self.run.source.settings.origin(split_key(self.key).1).iter().try_for_each(|origin| lease.tie_to(origin))?;
        let checkpoint = &lease.checkpoint;
        let mut candidates = vec![checkpoint.cursor.clone(), checkpoint.last_good.clone().map(Value::from)];
        candidates.dedup();
        let last_good = |lease: &Lease<'_>, tried: Option<&Value>| {
            candidates.last()?.as_ref().filter(|it| Some(*it) != tried).map(|it| lease.position_in_words(it))
        };
        if let [None, Some(_)] = candidates[..] {
            lease.raise_cursor_reset("", "the cursor was removed", last_good(lease, None));
        }
        for stored in candidates.iter().flatten() {
            match self.resume(lease, stored).await {
                // A cursor that the source handed out in this very run is no reason to go back.
                Err(Stop::Fault(Fault::CursorRefused(why))) if !self.tally.lock().has_progressed => {
                    lease.raise_cursor_reset(&shown(stored), &why, last_good(lease, Some(stored)));
                }
                result => return result,
            }
        }
        self.start(lease).await
    }

    async fn resume(&self, lease: &mut Lease<'_>, stored: &Value) -> Result<(), Stop> {
        let mut position = Position::decode(self.feed, stored).map_err(Fault::CursorRefused)?;
        let mark = position.mark();
        // Before the source is asked, since it may refuse a token that old.
        if let (false, Some(retention)) = (matches!(mark, Mark::Time(_)), self.declared.retention) {
            lease.check_time_away(retention);
        }
        let opened = self.open(lease, position.cursor.open()).await?;
        let stands_in = position.cursor.start_time().filter(|_| mark == Mark::Opaque);
        if stands_in.is_some_and(|time| time.lies_in_the_future(self.run.at_the_latest(opened.now))) {
            return Err(Fault::CursorRefused("it lies over five minutes past the source's clock".to_owned()).into());
        }
        if let Err(refusal) = advance(mark, mark, Limits::at(self.run.at_the_latest(opened.now))) {
            // A cursor that a run wrote, and that our own clock has reached, is not what is wrong.
            let is_sound = !lease.checkpoint.was_moved() && !is_in_the_future(mark, self.run.runtime.now());
            let went_back =
                format!("the source says that it is {}, before the cursor; a cache may have answered", opened.now);
            return Err(
                if is_sound { Fault::Failed(went_back) } else { Fault::CursorRefused(refusal.to_string()) }.into()
            );
        }

        // With no digest, `last_good` is from `state set` too, and no run has taken it up.
        let is_the_edit = lease.checkpoint.cursor.as_ref() == Some(stored) || lease.checkpoint.cursor_digest.is_none();
        let is_fallback = lease.checkpoint.cursor.as_ref() != Some(stored);
        let mut edit = None;
        if lease.checkpoint.was_moved() && is_the_edit {
            if lease.checkpoint.cursor_digest.is_some() {
                lease.note_edit(stored);
            }
            lease.checkpoint.note_replaced();
            let replaced = lease.checkpoint.replaced.take().and_then(|(text, generation)| {
                Position::decode(self.feed, &text.into()).ok().map(|replaced| (replaced, generation))
            });
            self.start_afresh(&mut lease.checkpoint, is_fallback);
            edit = Some(Edit { from: replaced.as_ref().map(|(replaced, _)| replaced.mark()) });
            position = position.after_edit(replaced);
        }
        // A quiet feed may keep its first time for ever, so that tells only where a person has set it.
        let time = mark.time().or(stands_in.filter(|_| edit.is_some()));
        lease.note_coverage(self.feed, &opened, &position, edit);
        if let (Some(time), Some(retention)) = (time, self.declared.retention) {
            lease.check_age_of_mark(time, opened.now, retention);
        }
        self.poll(lease, opened, position, is_fallback).await
    }

    async fn start(&self, lease: &mut Lease<'_>) -> Result<(), Stop> {
        let first_run = self.run.first_run(&lease.checkpoint).await?;
        let asked = self.run.runtime.now();
        let opened = self.open(lease, self.feed.open()).await?;
        // The start must not slide forward while the first runs fail.
        let since_first_run = asked.elapsed_since(first_run.unwrap_or(asked));
        let cursor = match self.run.history {
            Some(history) => self.feed.0.start_of(history).map_err(Fault::Failed)?,
            None => self.feed.0.start(opened.now.minus(since_first_run).whole_second()),
        };
        let is_fallback = lease.checkpoint.cursor.is_some();
        let cursor = self.restart(&lease.checkpoint, &cursor).filter(|_| is_fallback).unwrap_or(cursor);
        self.start_afresh(&mut lease.checkpoint, is_fallback);
        lease.checkpoint.replaced = None;
        let position = cursor.into();
        lease.note_coverage(self.feed, &opened, &position, None);
        self.poll(lease, opened, position, is_fallback).await
    }

    /// A later point than the feed's `start` to take in place of a refused token, if the feed allows one.
    fn restart(&self, checkpoint: &Checkpoint, start: &Cursor) -> Option<Cursor> {
        // A poll says nothing of what lies behind a cursor that a person has set since.
        let drained = checkpoint.last_drained().filter(|_| !checkpoint.was_moved() && self.run.history.is_none())?;
        let time = drained.minus(self.declared.restart_before?).whole_second();
        self.feed.0.cursor_at(&time.to_string()).ok().filter(|_| start.start_time() < Some(time))
    }

    /// A token's fallback is taken anew by each run until one gets on. Its first page must still come to be skipped.
    fn start_afresh(&self, checkpoint: &mut Checkpoint, is_fallback: bool) {
        let strikes = std::mem::take(&mut checkpoint.strikes);
        checkpoint.start_afresh();
        if is_fallback && self.declared.is_token() {
            checkpoint.strikes = strikes;
        }
    }

    async fn open(
        &self,
        lease: &mut Lease<'_>,
        opening: BoxFuture<'_, Result<Opened, Fault>>,
    ) -> Result<Opened, Fault> {
        let opened = self.run.while_fetching(opening).await;
        let opened = opened.ok_or_else(|| Fault::OutOfTime("waiting for the source's first answer".to_owned()))??;
        opened.origin.iter().try_for_each(|origin| lease.tie_to(origin))?;
        self.run.onlooker.iter().for_each(|onlooker| onlooker.opened(&opened));
        Ok(opened)
    }

    async fn poll(
        &self,
        lease: &mut Lease<'_>,
        opened: Opened,
        position: Position,
        is_fallback: bool,
    ) -> Result<(), Stop> {
        let text = position.encode()?;
        if !self.declared.is_token() {
            lease.checkpoint.last_good = Some(text.clone());
        }
        // A source that refuses everything for a while must not cost the feed its token.
        if !(is_fallback && self.declared.is_token()) {
            lease.checkpoint.set_cursor(text);
        }
        let generation = lease.checkpoint.ledger.get_or_insert_with(|| self.run.runtime.unique_id()).clone();
        let pipeline = Pipeline::new(self.run, self.key, self.feed, self.tally, self.archiving, &generation);
        pipeline.poll(lease, opened, position).await
    }
}
