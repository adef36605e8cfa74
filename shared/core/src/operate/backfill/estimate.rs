//! A backfill's dry run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Need, Settings, SourceConfig, split_key};
use crate::engine::{App, Budget, Observer, Onlooker, Outcome, Progress, Rehearsal};
use crate::model::time::TimeExt;
use crate::model::{Cover, Draft, Error, Fault};
use crate::source::{Estimate, History};
use crate::storage::blobs::ScratchBlobs;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::MemoryStore;

/// Of a source that can be counted only by reading it, a dry run reads no more than this.
const MOST_PAGES: u64 = 20;
const LONGEST_READ: Duration = Duration::from_mins(1);

/// Counts the entries of a rehearsal, and ends it early.
#[derive(Default)]
struct Count {
    oldest: Timestamp,
    rows: AtomicU64,
    too_old: AtomicU64,
    pages: AtomicU64,
    has_enough: CancellationToken,
}

impl Observer for Count {
    fn progressed(&self, _key: &str, _progress: Progress) {
        if self.pages.fetch_add(1, Relaxed) + 1 >= MOST_PAGES {
            self.has_enough.cancel();
        }
    }

    fn finished(&self, _key: &str) {}
}

impl Onlooker for Count {
    fn shaped(&self, cover: Cover<'_>, entry: Option<Draft<'_>>) {
        self.rows.fetch_add(entry.is_some().into(), Relaxed);
        self.too_old.fetch_add((entry.is_some() && cover.time < self.oldest).into(), Relaxed);
    }
}

impl App {
    /// Sends and stores nothing. Also gives the oldest time that Loki takes, if the config has a Loki.
    pub async fn estimate(
        &self,
        config: &Config,
        name: &str,
        history: History,
    ) -> Result<(Result<Vec<Estimate>, Fault>, Option<Timestamp>), Error> {
        self.check_history(config, name, history).await?;
        let needs = [Need::Loki, Need::Source(name), Need::OrgOf(name)];
        // Only a record that cannot be parsed needs the key.
        let settings = match self.resolve_at_leisure(config, &[&needs[..], &[Need::QuarantineKey]].concat()).await {
            Ok(settings) => settings,
            Err(_) => self.resolve_at_leisure(config, &needs).await?,
        };
        let own = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let oldest = settings.loki.as_ref().map(|loki| self.runtime().now().minus(loki.max_age()).whole_second());
        let source = self.source(&settings, own, self.leisurely_http(), Some(history))?;
        let estimates = match source.estimate(history, oldest.unwrap_or_default()).await {
            Ok(none) if none.is_empty() => {
                Box::pin(self.count_by_reading(&settings, own, history, oldest.unwrap_or_default())).await?
            }
            estimates => estimates,
        };
        Ok((estimates, oldest))
    }

    async fn count_by_reading(
        &self,
        settings: &Settings,
        config: &SourceConfig,
        history: History,
        oldest: Timestamp,
    ) -> Result<Result<Vec<Estimate>, Fault>, Error> {
        let (runtime, http) = (self.runtime(), self.leisurely_http());
        let (source, store) = (self.source(settings, config, http.clone(), Some(history))?, MemoryStore::default());
        let blobs = Arc::new(ScratchBlobs::default());
        let quarantine = Quarantine::new(runtime.clone(), blobs, settings.quarantine_key.clone());
        let mut estimates = Vec::new();
        for key in config.keys(&BTreeSet::new()) {
            let Some(feed) = source.feed(split_key(&key).1) else { continue };
            let count = Count { oldest, ..Count::default() };
            let stage = Rehearsal {
                source: config,
                store: &store,
                quarantine: &quarantine,
                destination: None,
                onlooker: &count,
                http: http.clone(),
                budget: Budget::new(runtime.now(), runtime.now().plus(LONGEST_READ)),
                history: Some(history),
                stop: &count.has_enough,
            };
            let report = self.rehearse(stage, &key, &feed).await?;
            if let Some(error) = report.error.filter(|_| report.outcome == Outcome::Failed) {
                return Ok(Err(Fault::Failed(error)));
            }
            let uncounted = (report.outcome != Outcome::CaughtUp)
                .then_some("the source can be counted only by reading it, and a dry run reads just its first pages");
            let (rows, too_old) = (Some(count.rows.into_inner()), Some(count.too_old.into_inner()));
            estimates.push(Estimate { feed: key, rows, too_old, uncounted, ..Estimate::default() });
        }
        Ok(Ok(estimates))
    }
}
