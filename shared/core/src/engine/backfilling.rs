//! What the checkpoints of a backfill say of it: how it was asked for, and which feeds have been read to its end.

use jiff::Timestamp;

use super::lease::{Lease, Stop};
use super::{FeedReport, Outcome, Run};
use crate::config::split_key;
use crate::model::StorageError;
use crate::source::{Declared, History, Side, Source};
use crate::storage::checkpoint::{Checkpoint, Request};

/// A poll may end without proof, since another follows it. A backfill may not.
pub(super) const UNPROVEN: &str = "the source did not show that it has nothing more in this range, so records may be \
    unread; run the same command again. If this stays, `tidemark preview` shows the source's replies";

impl Lease<'_> {
    /// Before the source is asked, so that the same words find the range even if this run is killed.
    pub(super) async fn begin_backfill(&mut self) -> Result<(), Stop> {
        let Some(history) = self.run.history else { return Ok(()) };
        self.checkpoint.is_backfilled = false;
        let feed = self.run.only_feed.map(str::to_owned);
        let request = history.words.map(|words| Request { words: words.to_string(), feed });
        match request.is_some_and(|request| self.checkpoint.requests.insert(request)) {
            true => self.write().await,
            false => Ok(()),
        }
    }

    /// What a backfill has read before there was an archive is not in it.
    pub(super) fn restart_unarchived_backfill(&mut self) {
        let checkpoint = &mut self.checkpoint;
        let has_read = checkpoint.delivered.unwrap_or(0) > 0 || checkpoint.quarantined > 0;
        if self.run.history.is_some() && checkpoint.chains.is_empty() && has_read {
            (checkpoint.cursor, checkpoint.last_good, checkpoint.ledger, checkpoint.partly_read) = Default::default();
            (checkpoint.cursor_digest, checkpoint.is_backfilled) = Default::default();
        }
    }

    /// After a turn that began at `started` has found nothing more. What had not settled by then is still unread.
    pub(super) fn end_backfill(&mut self, declared: &Declared, started: Timestamp) {
        let has_settled = |history: History| history.to.is_none_or(|to| to <= declared.horizon(started).time);
        self.checkpoint.is_backfilled = self.run.history.is_some_and(has_settled);
    }
}

impl Run<'_> {
    /// Takes the topics that are done out of `names`, while others are not. Proof of a topic's end takes minutes, so
    /// a run that asked all of them again might never get through.
    pub(super) async fn pass_over_backfilled(
        &self,
        source: &dyn Source,
        names: &mut Vec<Option<String>>,
    ) -> Result<Vec<FeedReport>, StorageError> {
        let is_token =
            |name: &Option<String>| source.feed(name.as_deref()).is_some_and(|it| it.0.declared().is_token());
        if self.history.is_none() || names.len() < 2 || !names.iter().all(is_token) {
            return Ok(Vec::new());
        }
        let mut done = self.read(&Vec::from_iter(names.iter().map(|name| self.source.key(name.as_deref())))).await?;
        done.retain(|checkpoint| checkpoint.is_backfilled);
        if done.len() == names.len() {
            return Ok(Vec::new());
        }
        names.retain(|name| !done.iter().any(|checkpoint| split_key(&checkpoint.pk).1 == name.as_deref()));
        let reports = done.iter().map(|checkpoint| {
            let mut report = FeedReport::idle(&checkpoint.pk, Outcome::CaughtUp);
            self.recall_streams_of_another(checkpoint);
            self.report_what_is_owed(checkpoint, &mut report);
            report
        });
        Ok(reports.collect())
    }

    /// That of the live feed, if this is a backfill or a repair of it.
    pub(super) async fn live_checkpoint(&self, key: &str) -> Result<Option<Checkpoint>, StorageError> {
        if Side::of(&self.source.name).is_none() {
            return Ok(None);
        }
        let (head, feed) = split_key(key);
        let live = self.source.renamed(Side::source_in(head).to_owned()).key(feed);
        Ok(self.read(&[live]).await?.pop())
    }
}
