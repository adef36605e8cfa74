//! History: a source read once more over a range of time, on checkpoints of its own.

use jiff::Timestamp;

use crate::config::{Config, Need};
use crate::engine::{App, Event, Reply};
use crate::model::time::TimeExt;
use crate::model::{Error, Fault};
use crate::source::{Estimate, History};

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
        if !source.settings.can_backfill() {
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
