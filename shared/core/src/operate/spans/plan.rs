//! Where a range is cut.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::Span;
use crate::config::{Config, Need, split_key};
use crate::engine::App;
use crate::model::Error;
use crate::model::time::TimeExt;
use crate::operate::audit::hours::{DAY, HOUR, floor};

/// As many as a state machine runs side by side.
pub const MOST_SPANS: u32 = 40;

impl App {
    /// At most `count` spans. A source that reads far more than it is asked for gets one, and so does a repair,
    /// which has one checkpoint for each feed.
    pub async fn cut_into_spans(&self, config: &Config, whole: Span, count: u32) -> Result<Vec<Span>, Error> {
        let (name, history) = (whole.source.as_str(), whole.history()?);
        let settings = self.resolve_at_leisure(config, &[Need::Source(name), Need::OrgOf(name)]).await?;
        let own = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let source = self.source(&settings, own, self.leisurely_http(), Some(history))?;
        let mut keys = own.keys(&BTreeSet::new());
        keys.retain(|key| {
            whole.feed.as_ref().is_none_or(|only| own.settings.has_wildcard() || own.is_called(key, only))
        });
        let reads_on = keys.iter().filter_map(|key| source.feed(split_key(key).1)).any(|it| it.0.declared().reads_on());
        let count = if reads_on || whole.repair { 1 } else { count.clamp(1, MOST_SPANS) };
        let now = self.runtime().now();
        let starts = starts(history.from, history.to.unwrap_or(now).min(now), count);
        let ends = starts.iter().skip(1).copied().map(Some).chain([history.to]);
        let among = starts.len() as u32;
        Ok(starts.iter().zip(ends).map(|(from, to)| Span { from: *from, to, among, ..whole.clone() }).collect())
    }
}

/// At midnights where the range is long enough, so that no Daily file is downloaded for two spans. Else at hours.
fn starts(from: Timestamp, to: Timestamp, count: u32) -> Vec<Timestamp> {
    let length: Duration = to.elapsed_since(from) / count;
    let unit = if length >= DAY { DAY } else { HOUR };
    let starts = (0..count).map(|place| floor(from.plus(length * place), unit).max(from));
    BTreeSet::from_iter(starts).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_at_midnights_or_else_at_hours_and_no_span_is_empty() {
        let from: Timestamp = "2026-01-01T10:30:00Z".parse().unwrap();
        let cut = |length: Duration| {
            Vec::from_iter(starts(from, from.plus(length), 3).iter().map(|it| it.strftime("%d %R").to_string()))
        };
        assert_eq!(cut(DAY * 9), ["01 10:30", "04 00:00", "07 00:00"]);
        assert_eq!(cut(HOUR * 9), ["01 10:30", "01 13:00", "01 16:00"]);
        assert_eq!(cut(HOUR / 2), ["01 10:30"]);
    }
}
