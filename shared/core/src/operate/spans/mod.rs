//! A backfill or an audit that is cut into **spans**, which functions work on side by side. One invocation is a
//! **round**. Its reply says whether to invoke it again, when, and with what, so the state machine holds no rule.

mod plan;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::plan::MOST_SPANS;
use crate::config::Config;
use crate::engine::{App, Event, Outcome};
use crate::model::Error;
use crate::source::History;

/// So many rounds in a row may fail with no progress. An audit's looks have shrunk to one hour by then.
const MOST_FAILURES: u32 = 7;
const AFTER_A_FAILURE: Duration = Duration::from_secs(30);
/// Loki has let its streams go by then, and some of the API's quota may have come back.
const AFTER_A_PAUSE: Duration = Duration::from_mins(32);
const AFTER_BUSY: Duration = Duration::from_mins(1);

/// The event for one round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    pub source: String,
    #[serde(default)]
    pub feed: Option<String>,
    pub from: Timestamp,
    /// Exclusive. `None` is the present.
    #[serde(default)]
    pub to: Option<Timestamp>,
    /// As `backfill --scan`.
    #[serde(default)]
    pub scan: bool,
    /// As `audit --repair`.
    #[serde(default)]
    pub repair: bool,
    /// How many spans share the source's `pace`, and Loki's streams and bytes.
    #[serde(default)]
    pub among: u32,
    /// An audit takes an hour for done that has a result from this time on. `None` becomes that of its first round.
    #[serde(default)]
    pub since: Option<Timestamp>,
    /// The rounds in a row that have failed.
    #[serde(default)]
    pub failures: u32,
    /// The most hours that one look of an audit may take, since a longer one has not ended within a round.
    #[serde(default)]
    pub most_hours: Option<u32>,
}

/// The reply to a [`Span`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub state: SpanState,
    pub wait_seconds: u64,
    pub next: Span,
    /// Why it waits or has failed. It is never null, which a state machine could not pass on as a cause.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpanState {
    Done,
    More,
    Failed,
}

/// What a round has come to.
pub(super) enum Headway {
    Done,
    Some,
    Waiting(Duration, String),
    None(String),
}

impl Headway {
    pub(super) fn paused(why: String) -> Self {
        Self::Waiting(AFTER_A_PAUSE, why)
    }
}

impl Span {
    pub fn new(source: &str, feed: Option<&str>, from: Timestamp, to: Option<Timestamp>) -> Self {
        let (scan, repair, among, since, failures, most_hours) = Default::default();
        let (source, feed) = (source.to_owned(), feed.map(str::to_owned));
        Self { source, feed, from, to, scan, repair, among, since, failures, most_hours }
    }

    /// `None` for an event that is no span.
    pub fn in_event(event: &serde_json::Value) -> Option<Result<Self, Error>> {
        let advice = r#"send {"source": "NAME", "from": "2026-07-01T00:00:00Z", "to": "2026-08-01T00:00:00Z"}"#;
        event.get("from")?;
        Some(Self::deserialize(event).map_err(|error| Error::Usage(format!("bad event: {error}; {advice}"))))
    }

    pub fn event(&self) -> Event {
        Event::new(&self.source, self.feed.as_deref())
    }

    pub fn history(&self) -> Result<History, Error> {
        Ok(History { may_scan: self.scan, among: self.among, ..History::new(self.from, self.to)? })
    }

    pub(super) fn after(self, headway: Headway) -> Round {
        let failures = self.failures.saturating_add(1);
        let (state, wait, failures, why) = match headway {
            Headway::Done => (SpanState::Done, Duration::ZERO, 0, String::new()),
            Headway::Some => (SpanState::More, Duration::ZERO, 0, String::new()),
            Headway::Waiting(wait, why) => (SpanState::More, wait, self.failures, why),
            Headway::None(why) if failures >= MOST_FAILURES => (SpanState::Failed, Duration::ZERO, 0, why),
            Headway::None(why) => (SpanState::More, AFTER_A_FAILURE * failures, failures, why),
        };
        Round { state, wait_seconds: wait.as_secs(), next: Self { failures, ..self }, why }
    }
}

impl App {
    /// One round of a backfill.
    pub async fn backfill_span(&self, config: &Config, span: Span, deadline: Timestamp) -> Result<Round, Error> {
        let (event, history) = (span.event(), span.history()?);
        let feeds = self.backfill(config, &event, history, deadline).await?.feeds;
        let why = |outcomes: &[Outcome]| {
            let feed = feeds.iter().find(|feed| outcomes.contains(&feed.outcome))?;
            Some(format!("{}: {}", feed.key, feed.error.as_deref().unwrap_or(feed.outcome.as_str())))
        };
        let (failure, pause) = (why(&[Outcome::Failed, Outcome::Held]), why(&[Outcome::Paused]));
        let headway = match (failure, pause, why(&[Outcome::Busy])) {
            _ if why(&[Outcome::OutOfTime]).is_some() => Headway::Some,
            (_, Some(why), _) => Headway::paused(why),
            (Some(_), ..) if feeds.iter().any(|feed| feed.delivered > 0) => Headway::Some,
            (Some(why), ..) => Headway::None(why),
            (.., Some(why)) => Headway::Waiting(AFTER_BUSY, why),
            _ if self.backfill_progress(config, &event, history).await?.is_complete => Headway::Done,
            _ => Headway::paused("the end of the range is too recent to have been read".to_owned()),
        };
        Ok(span.after(headway))
    }
}
