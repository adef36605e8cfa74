//! Asking the source again, through a poll's own code, with nothing kept or sent.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::auditor::{Auditor, Subject};
use super::census::Ahead;
use super::hours::DAY;
use super::past::Past;
use super::table::Table;
use crate::config::split_key;
use crate::destination::Destination;
use crate::engine::{Onlooker, Outcome, Position, Rehearsal};
use crate::model::time::TimeExt;
use crate::model::{Error, Mark, StorageError};
use crate::source::{History, PositionKind, Source};
use crate::storage::audited::Audited;
use crate::storage::blobs::{Blobs, ScratchBlobs};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::ledger;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{MemoryStore, Store};

const MOST_LISTINGS: usize = 8;

/// How a read has ended.
pub(super) enum Ended {
    Whole,
    Failed(String),
    /// For the time, or with why else.
    Interrupted(Option<String>),
}

pub(super) struct Reread {
    pub ended: Ended,
    pub has_gap: bool,
    /// The names that the quarantine would have given what cannot be parsed.
    pub set_aside: Vec<String>,
    /// Those that a wildcard's listing has found.
    pub feeds: BTreeSet<String>,
}

/// Who gets the records.
pub(super) struct Audience<'a> {
    pub onlooker: &'a dyn Onlooker,
    pub destination: Option<&'a dyn Destination>,
    pub stop: &'a CancellationToken,
}

impl Auditor<'_> {
    /// Reads `span` as a backfill would, from the integer mark `landmark` if there is one.
    pub(super) async fn reread(
        &self,
        (subject, past): (&Subject, &Past),
        (span, landmark): (&Range<Timestamp>, Option<Mark>),
        audience: Audience<'_>,
    ) -> Result<Reread, Error> {
        let history = History { may_scan: true, is_audited: true, ..History::new(span.start, Some(span.end))? };
        let known = past.all().find(|it| it.coverage.is_some()).unwrap_or(&past.live).clone();
        // What keeps it from another origin, and what the entries depend on.
        let Checkpoint { origin, last_success, mark_salt, fields_seen, .. } = known;
        let cursor = landmark.map(|mark| mark.to_string().into());
        let seed = Checkpoint { origin, last_success, mark_salt, fields_seen, cursor, ..Checkpoint::default() };
        self.rehearse(subject, (seed, Arc::new(ScratchBlobs::default())), Some(history), audience).await
    }

    /// The keys of a wildcard's feeds that have files in `span` and since its first run, and that no poll has found.
    pub(super) async fn undiscovered(&self, span: Range<Timestamp>) -> Result<Vec<String>, Error> {
        let (name, stop) = (&self.source.name, &self.app.own_stop());
        let first_run = self.desk.checkpoint(name).first_attempt.filter(|_| self.source.settings.has_wildcard());
        let span = first_run.map(|first| span.start.max(first.whole_second())..span.end).filter(|it| !it.is_empty());
        let Some(span) = span else { return Ok(Vec::new()) };
        let listing = self.subject(name)?;
        if !matches!(listing.declared.position, PositionKind::Listing(_)) {
            return Ok(Vec::new());
        }
        let (past, mut nothing) = (self.first_past_of(&listing), Table::default());
        let onlooker = &Ahead { table: Mutex::new(&mut nothing), sweep_lead: None };
        let read =
            self.reread((&listing, &past), (&span, None), Audience { onlooker, destination: None, stop }).await?;
        Ok(read.feeds.difference(&past.live.feeds).map(|feed| self.source.key(Some(feed))).collect())
    }

    /// Reads what the next poll would deliver.
    pub(super) async fn read_ahead(
        &self,
        subject: &Subject,
        past: &Past,
        audience: Audience<'_>,
    ) -> Result<Ended, Error> {
        let mut seed = past.live.clone();
        seed.release();
        let (under, until) = (self.desk.bucket.blobs.clone(), seed.last_success.unwrap_or(Timestamp::MIN));
        let blobs = Arc::new(OverLedger { own: ScratchBlobs::default(), under, until });
        Ok(self.rehearse(subject, (seed, blobs), None, audience).await?.ended)
    }

    async fn rehearse(
        &self,
        subject: &Subject,
        (seed, blobs): (Checkpoint, Arc<dyn Blobs>),
        history: Option<History>,
        Audience { onlooker, destination, stop }: Audience<'_>,
    ) -> Result<Reread, Error> {
        let (key, store) = (&subject.key, &MemoryStore::default());
        let quarantine = &Quarantine::new(self.app.runtime().clone(), blobs, self.settings.quarantine_key.clone());
        store.write(key, Checkpoint { pk: key.clone(), gap: None, ..seed }.to_item(), &Vec::new()).await?;
        let feed = self.source_over(subject, history)?.feed(split_key(key).1);
        let feed = feed.ok_or_else(|| Error::Usage(format!("there is no feed `{key}`")))?;
        let (source, http, budget) = (&self.source, self.http.clone(), self.budget);
        let stage = Rehearsal { source, store, quarantine, destination, onlooker, http, budget, history, stop };
        // Its log would tell of records being delivered and set aside.
        let report = Box::pin(self.app.rehearse(stage, key, &feed)).with_subscriber(NoSubscriber::new()).await?;
        let ended = match report.outcome {
            // A feed that is held has read all that there is.
            Outcome::CaughtUp | Outcome::Held => Ended::Whole,
            _ if stop.is_cancelled() || self.now() >= budget.stop_fetching => Ended::Interrupted(None),
            Outcome::Failed | Outcome::Busy => Ended::Failed(report.error.unwrap_or_default()),
            Outcome::Paused | Outcome::OutOfTime => {
                Ended::Interrupted(report.error.or(Some("the source asks for a pause".to_owned())))
            }
        };
        let after = Checkpoint::from_item(&store.read(std::slice::from_ref(key)).await?.pop().unwrap_or_default());
        let set_aside = if history.is_some() { quarantine.names_of(key).await? } else { Vec::new() };
        Ok(Reread { ended, has_gap: after.gap.is_some(), set_aside, feeds: after.feeds })
    }

    fn source_over(&self, subject: &Subject, history: Option<History>) -> Result<Arc<dyn Source>, Error> {
        let shared = history.filter(|_| matches!(subject.declared.position, PositionKind::Listing(_)));
        let mut listings = self.listings.lock();
        if let Some((_, source)) = listings.iter().find(|(range, _)| Some(*range) == shared) {
            return Ok(source.clone());
        }
        let source: Arc<dyn Source> = self.app.source(&self.settings, &self.source, self.http.clone(), history)?.into();
        listings.splice(..0, shared.map(|history| (history, source.clone())));
        listings.truncate(MOST_LISTINGS);
        Ok(source)
    }

    pub(super) fn integer_mark_of(&self, subject: &Subject, live: &Checkpoint) -> Option<Mark> {
        let is_integer = matches!(subject.declared.position, PositionKind::Integer(_));
        let cursor = live.last_good.clone().filter(|_| is_integer)?;
        Position::decode(&self.desk.feed(&subject.key)?, &cursor.into()).ok().map(|position| position.mark())
    }

    /// An integer mark below which no record of `span` lies that a poll has read.
    pub(super) fn landmark(
        &self,
        (subject, past): (&Subject, &Past),
        audited: &Audited,
        from: Timestamp,
    ) -> Option<Mark> {
        let present = self.integer_mark_of(subject, &past.live)?;
        let holds = |(at, mark): &&(Timestamp, Mark)| {
            (past.live.first_attempt..=Some(from.minus(DAY))).contains(&Some(*at)) && *mark <= present
        };
        let start = past.live.coverage.as_ref()?.start.filter(|start| self.is_scheduled && start.time().is_none());
        audited.landmarks.iter().filter(holds).map(|(_, mark)| *mark).max().max(start)
    }
}

/// Shows a live ledger, and keeps what is written to itself.
struct OverLedger {
    own: ScratchBlobs,
    under: Arc<dyn Blobs>,
    /// Later segments are left out. Their records may be in Loki, and the checkpoint not yet say so.
    until: Timestamp,
}

#[async_trait]
impl Blobs for OverLedger {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        self.own.add(name, content).await
    }

    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        self.own.replace(name, content).await
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        match self.own.get(name).await? {
            None => self.under.get(name).await,
            own => Ok(own),
        }
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        let mut names = self.under.list(folder, after).await?;
        names.retain(|name| ledger::time_written(name).is_some_and(|written| written <= self.until));
        names.extend(self.own.list(folder, after).await?);
        names.sort();
        names.dedup();
        Ok(names)
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        self.own.delete(name).await
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
