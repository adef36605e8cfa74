//! History: a source read once more over a range of time, on checkpoints of its own.

mod estimate;
mod progress;

use std::collections::BTreeSet;

use jiff::Timestamp;

pub use self::progress::BackfillProgress;
use crate::config::{Backfilling, Config, Need, split_key};
use crate::engine::{App, Event, Reply};
use crate::model::Error;
use crate::model::time::{TimeExt, show_duration};
use crate::source::History;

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

    /// Says which part of the range the source may no longer have. Makes no request to it.
    pub async fn expired_parts(&self, config: &Config, event: &Event, history: History) -> Result<Vec<String>, Error> {
        let name = event.source.as_str();
        self.check_history(config, name, history).await?;
        let settings = self.resolve_at_leisure(config, &[Need::Source(name), Need::OrgOf(name)]).await?;
        let own = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let (source, now) = (self.source(&settings, own, self.leisurely_http(), Some(history))?, self.runtime().now());
        let mut keys = own.keys(&BTreeSet::new());
        keys.retain(|key| key == name || event.feed.as_ref().is_none_or(|only| own.is_called(key, only)));
        let kept = |key: &String| {
            let declared = source.feed(split_key(key).1)?.0.declared();
            declared.retention.or(declared.limits.age).filter(|kept| history.from < now.minus(*kept).whole_second())
        };
        let in_words = |length| {
            let feeds = Vec::from_iter(keys.iter().filter(|key| kept(key) == Some(length)).map(String::as_str));
            let who = if feeds.len() == keys.len() { name.to_owned() } else { feeds.join(", ") };
            let (oldest, length) = (now.minus(length).whole_second(), show_duration(length));
            format!("{who}: the source keeps records for as little as {length}, so those before {oldest} may be gone.")
        };
        Ok(BTreeSet::from_iter(keys.iter().filter_map(kept)).into_iter().map(in_words).collect())
    }

    async fn check_history(&self, config: &Config, name: &str, history: History) -> Result<(), Error> {
        let settings = self.resolve_at_leisure(config, &[Need::Source(name)]).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let rewind = format!("rewind its cursor with `tidemark state set {name} VALUE`");
        let ways = source.settings.named_feeds().into_iter().map(|feed| source.settings.backfilling(feed.as_deref()));
        let hardest = ways.max_by_key(|way| (!way.is_possible(), *way == Backfilling::ByScan));
        let refusal = match hardest.unwrap_or(Backfilling::ByTime) {
            Backfilling::Never(why) => format!("`{name}` cannot be backfilled: {why}, or {rewind}"),
            Backfilling::Impossible(why) => format!("`{name}` cannot be backfilled: {why}"),
            Backfilling::ByScan if !history.may_scan => format!(
                "`{name}` is not asked by a time, so its log must be read from the first item to find \
                 the range; add --scan to do that, or {rewind}"
            ),
            _ if history.from > self.runtime().now() => "--from lies in the future".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::Usage(refusal))
    }
}
