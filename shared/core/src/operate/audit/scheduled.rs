//! One run of the scheduled audit: a look at each feed in turn, until nothing is due or the time is up.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::auditor::Office;
use super::job::Job;
use super::reply::{Audit, FeedAudit, Findings};
use crate::config::{AuditConfig, Config};
use crate::engine::{App, Budget};
use crate::model::audit::{Cell, Counts, Note};
use crate::model::time::{TimeExt, until};
use crate::model::{Error, Setback, StorageError};
use crate::source::Side;
use crate::storage::checkpoint::Checkpoint;

/// Results are stored together, since a report reads each object. A kill repeats no more than this.
const BETWEEN_SAVES: Duration = Duration::from_mins(2);
/// Saving takes a write for each feed.
const TIME_TO_SAVE: Duration = Duration::from_secs(20);

/// The audit function's event.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditEvent {
    /// Audits this source alone.
    pub source: Option<String>,
    /// Leaves these out, since other functions audit them.
    #[serde(default)]
    pub except: Vec<String>,
}

pub(super) fn leaving_time_to_save(now: Timestamp, deadline: Timestamp) -> Budget {
    Budget::new(now, deadline.minus(TIME_TO_SAVE.min(deadline.elapsed_since(now) / 6)))
}

impl App {
    /// Looks at what is due of these sources, and returns before `deadline`.
    pub async fn audit_as_due(&self, config: &Config, sources: &[&str], deadline: Timestamp) -> Result<Audit, Error> {
        let known = config.source_names();
        sources.iter().find(|name| !known.contains(name)).map_or(Ok(()), |name| Err(config.no_such_source(name)))?;
        let Some(schedule) = config.scheduled_audit() else { return Ok(Audit::of(Vec::new())) };
        let now = self.runtime().now();
        let budget = leaving_time_to_save(now, deadline);
        let run = async {
            let office = Office::open(self, config, budget, true).await?;
            office.audit_as_due(config, schedule, sources).await
        };
        let late = || StorageError::new(Setback::Outage, "the audit could not save its results in time".to_owned());
        let audit = until(&*self.runtime().clock, Budget::new(now, deadline).stop_writing, Box::pin(run)).await;
        let audit = audit.unwrap_or_else(|| Err(late().into()));
        if !audit.as_ref().is_ok_and(|audit| audit.feeds.iter().all(|feed| feed.details.errors.is_empty())) {
            self.forget_secrets();
        }
        audit
    }
}

impl Office<'_> {
    async fn audit_as_due(&self, config: &Config, schedule: &AuditConfig, sources: &[&str]) -> Result<Audit, Error> {
        let (mut auditors, mut jobs, mut feeds) = (Vec::new(), Vec::new(), Vec::new());
        for name in sources.iter().filter(|name| !config.is_paused(name)) {
            match self.auditor_of(config, name).await {
                Ok(auditor) => auditors.push(auditor),
                Err(error @ Error::Config(_)) => feeds.extend(self.give_up_on(name, &error).await?),
                Err(error) => return Err(error),
            }
        }
        for auditor in &auditors {
            for key in self.keys_of(&auditor.source.name) {
                jobs.push(Job::new(auditor, auditor.subject(&key)?, &schedule.after()));
            }
        }
        // Those that are furthest behind go first, so that none is always cut off.
        let mut order = Vec::from_iter(0..jobs.len());
        order.sort_by_key(|place| jobs[*place].tasks.iter().map(|task| task.span.start).min());
        let (runtime, mut outcome) = (self.desk.app.runtime(), Ok(()));
        let mut saved = runtime.now();
        while outcome.is_ok() && !order.is_empty() {
            for place in std::mem::take(&mut order) {
                outcome = Box::pin(jobs[place].take_turn(schedule.repairs())).await;
                order.extend(Some(place).filter(|place| !jobs[*place].tasks.is_empty()));
                if outcome.is_ok() && runtime.now().elapsed_since(saved) >= BETWEEN_SAVES {
                    (outcome, saved) = (save(&mut jobs).await, runtime.now());
                }
                if outcome.is_err() {
                    break;
                }
            }
        }
        save(&mut jobs).await.and(outcome)?;
        feeds.extend(jobs.into_iter().flat_map(Job::into_replies));
        for FeedAudit { key, from, to, verdict, counts, reason, .. } in &feeds {
            let (verdict, Counts { missing, repaired, .. }) = (verdict.as_str(), counts);
            tracing::info!(target: "report", key, %from, %to, verdict, missing, repaired, reason, "audited");
        }
        Ok(Audit::of(feeds))
    }

    /// For a source whose secrets cannot be read.
    async fn give_up_on(&self, name: &str, error: &Error) -> Result<Vec<FeedAudit>, Error> {
        let (runtime, mut replies) = (self.desk.app.runtime(), Vec::new());
        let (now, trouble) = (runtime.now().whole_second(), runtime.presentable(error.to_string().as_bytes(), 500));
        for key in self.keys_of(name) {
            let note = |it: &mut Checkpoint| Ok(it.audited.trouble.replace(trouble.clone()));
            self.desk.edit(&Side::Audit.name_for(&key), note).await?;
            let mut findings = Findings::of(Cell::noting(now..now, Note::SourceFailed));
            findings.details.errors.push(trouble.clone());
            replies.push(FeedAudit::new(&key, now..now, findings));
        }
        Ok(replies)
    }
}

/// The results before the positions, so that no span is passed without one.
async fn save(jobs: &mut [Job<'_>]) -> Result<(), Error> {
    for jobs in jobs.chunk_by_mut(|a, b| a.auditor.source.name == b.auditor.source.name) {
        let findings = Vec::from_iter(jobs.iter().flat_map(|job| job.unsaved.iter().cloned()));
        jobs[0].auditor.store(&findings).await?;
        futures::future::try_join_all(jobs.iter_mut().map(Job::save)).await?;
    }
    Ok(())
}
