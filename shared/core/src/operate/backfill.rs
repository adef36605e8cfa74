//! History: a source read once more over a range of time, on checkpoints of its own.

use jiff::Timestamp;
use serde::Serialize;

use crate::config::{Config, Need, SourceKind};
use crate::time::TimeExt;
use crate::{App, Error, Event, Fault, Reply};

const PREFIX: &str = "backfill/";

/// The time that a backfill covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    pub from: Timestamp,
    /// Exclusive. `None` is up to the settle bound.
    pub to: Option<Timestamp>,
}

impl History {
    /// Widened to whole seconds.
    pub fn new(from: Timestamp, to: Option<Timestamp>) -> Result<Self, Error> {
        if to.is_some_and(|to| to <= from) {
            return Err(Error::Usage("--to must be later than --from".to_owned()));
        }
        let round_up = |to: Timestamp| to.plus(std::time::Duration::from_nanos(999_999_999)).whole_second();
        Ok(Self { from: from.whole_second(), to: to.map(round_up) })
    }

    /// What takes the source's place in the keys. The same range resumes the same checkpoints.
    pub(crate) fn name_for(self, source: &str) -> String {
        let stamp = |time: Timestamp| time.strftime("%Y%m%dT%H%M%SZ").to_string();
        format!("{PREFIX}{source}/{}-{}", stamp(self.from), self.to.map(stamp).unwrap_or_default())
    }

    pub(super) fn is_key_of(key: &str, source: &str) -> bool {
        key.starts_with(PREFIX) && Self::source_in(key) == source
    }

    /// The source in the first part of a key, live or not.
    pub(super) fn source_in(head: &str) -> &str {
        head.strip_prefix(PREFIX).and_then(|rest| rest.split('/').next()).unwrap_or(head)
    }
}

/// What a backfill of one feed would take. `None` is what the source cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    pub feed: String,
    pub files: Option<u64>,
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
    pub api_calls: Option<u64>,
    /// Files, or else rows, that Loki would refuse in whole or in part.
    pub too_old: Option<u64>,
}

impl App {
    /// Goes on with a backfill until `deadline`.
    pub async fn backfill(
        &self,
        config: &Config,
        event: &Event,
        history: History,
        deadline: Timestamp,
    ) -> Result<Reply, Error> {
        self.check_history(config, &event.source, history).await?;
        self.poll(config, event, Some(history), deadline).await
    }

    /// Sends and stores nothing. Also gives the oldest time that Loki takes, if the config has a Loki.
    pub async fn estimate(
        &self,
        config: &Config,
        name: &str,
        history: History,
    ) -> Result<(Result<Vec<Estimate>, Fault>, Option<Timestamp>), Error> {
        self.check_history(config, name, history).await?;
        let settings = self.resolve_at_leisure(config, &[Need::Loki, Need::Source(name), Need::OrgOf(name)]).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let oldest = settings.loki.as_ref().map(|loki| self.runtime().now().minus(loki.max_age()).whole_second());
        let source = self.source(&settings, source, self.leisurely_http(), Some(history))?;
        Ok((source.estimate(history, oldest.unwrap_or(Timestamp::UNIX_EPOCH)).await, oldest))
    }

    async fn check_history(&self, config: &Config, name: &str, history: History) -> Result<(), Error> {
        let settings = self.resolve_at_leisure(config, &[]).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        if !matches!(source.kind, SourceKind::EventLogFile(_) | SourceKind::Objects(_)) {
            let advice = "rewind its cursor with `tidemark state set` instead";
            return Err(Error::Usage(format!(
                "only eventlogfile and eventlog_objects sources can be backfilled; {advice}"
            )));
        }
        if history.from > self.runtime().now() {
            return Err(Error::Usage("--from lies in the future".to_owned()));
        }
        Ok(())
    }
}
