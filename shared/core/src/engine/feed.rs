//! What a source must provide. It never touches the store, Loki or the wall clock.

use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::decode::{decode, encode};
use super::turn::{self, Turn};
use super::{Run, Steps};
use crate::model::MaxJump;
use crate::model::Mark;
use crate::model::{Fault, StorageError};
use crate::config::{OrgConfig, SourceConfig};
use crate::net::Http;
use crate::source::{Estimate, Finding, History};

/// One unit of progress, such as an event type or an object.
///
/// The engine may drop `open` or `poll` at any `await`, when time is up or a commit fails.
pub trait Feed: Send + Sync + 'static {
    /// Stored as a JSON object, which should refuse unknown fields.
    type Cursor: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// Whether `poll` ever calls [`Steps::unreadable`] with a way past.
    fn can_skip(&self) -> bool {
        false
    }

    /// The cursor for a bare position, or why the text is none.
    fn cursor_at(&self, position: &str) -> Result<Self::Cursor, String>;

    /// Refuses or mends a stored cursor that has the right shape but makes no sense.
    fn check(&self, cursor: Self::Cursor) -> Result<Self::Cursor, String> {
        Ok(cursor)
    }

    /// Drops what no longer holds in a cursor that a person has changed.
    fn after_edit(&self, cursor: Self::Cursor) -> Self::Cursor {
        cursor
    }

    /// Keeps, for the time below a cursor that a person has set, what the `replaced` one still had to do. Its records
    /// are in the ledger `generation`.
    fn inherit(&self, cursor: Self::Cursor, _replaced: Self::Cursor, _generation: &str) -> Self::Cursor {
        cursor
    }

    /// The configured start, for a feed whose first run was at `first_run` on the source's clock.
    fn start(&self, first_run: Timestamp) -> Self::Cursor;

    fn mark(&self, cursor: &Self::Cursor) -> Mark;

    /// For a feed whose marks come from its records: see [`Steps::follow_trail`].
    fn max_jump(&self) -> Option<MaxJump> {
        None
    }

    /// Whether the source may turn down a cursor that it handed out, as it may a token.
    fn may_refuse_cursor(&self) -> bool {
        false
    }

    /// How long the source keeps records, if that is known.
    fn retention(&self) -> Option<Duration> {
        None
    }

    /// Reads the source's clock. `from` is where the poll will probably start, so that one request can serve both.
    fn open(&self, from: Option<&Self::Cursor>) -> impl Future<Output = Result<Opened, Fault>> + Send;

    /// Hands everything after `cursor` to `steps`. Returning `Ok` means that the feed is caught up.
    fn poll(&self, cursor: Self::Cursor, steps: &mut Steps<'_, Self>)
    -> impl Future<Output = Result<(), Fault>> + Send;
}

/// What a feed knows once it has reached its source.
#[derive(Debug)]
pub struct Opened {
    pub(super) now: Timestamp,
    pub(super) event_type: String,
    pub(super) labels: Vec<(String, String)>,
    pub(super) origin: Option<String>,
}

impl Opened {
    /// `now` is the source's, and stays fixed for the poll.
    pub fn new(now: Timestamp, event_type: &str) -> Self {
        Self { now, event_type: event_type.to_owned(), labels: Vec::new(), origin: None }
            .label("event_type", event_type)
    }

    /// Whose log it is, for a source whose address does not say.
    pub fn origin(self, origin: String) -> Self {
        Self { origin: Some(origin), ..self }
    }

    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.labels.push((name.to_owned(), value.to_owned()));
        self
    }
}

/// A feed of any type.
pub struct BoxedFeed(pub(super) Box<dyn AnyFeed>);

impl BoxedFeed {
    pub fn new(feed: impl Feed) -> Self {
        Self(Box::new(feed))
    }

    /// A cursor's full form and its mark, or why the feed could not use it.
    pub(crate) fn read(&self, stored: &Value) -> Result<(String, Mark), String> {
        self.0.read(stored)
    }
}

pub(super) trait AnyFeed: Send + Sync {
    fn read(&self, stored: &Value) -> Result<(String, Mark), String>;

    fn open(&self) -> BoxFuture<'_, Result<Opened, Fault>>;

    fn take_turn<'a>(&'a self, run: &'a Run<'a>, key: &'a str) -> BoxFuture<'a, Result<Turn, StorageError>>;
}

impl<F: Feed> AnyFeed for F {
    fn open(&self) -> BoxFuture<'_, Result<Opened, Fault>> {
        Box::pin(Feed::open(self, None))
    }

    fn read(&self, stored: &Value) -> Result<(String, Mark), String> {
        let cursor = decode(self, stored)?;
        Ok((encode(&cursor).map_err(|fault| fault.to_string())?, self.mark(&cursor)))
    }

    fn take_turn<'a>(&'a self, run: &'a Run<'a>, key: &'a str) -> BoxFuture<'a, Result<Turn, StorageError>> {
        Box::pin(turn::take(run, key, self))
    }
}

/// One entry under `sources:`, for the length of one run. Its feeds may share what they learn.
pub trait Source: Send + Sync {
    /// The name `None` is the item under the source's own name: its only feed, or the one that discovers the others.
    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed>;

    /// The doctor's live checks. They deliver nothing.
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        Box::pin(async {
            let Some(feed) = self.feed(None) else { return Vec::new() };
            vec![Finding::of("connection", feed.0.open().await.map(|opened| format!("it answered at {}", opened.now)))]
        })
    }

    /// What a backfill would take, given the `oldest` time that Loki accepts.
    fn estimate(&self, _history: History, _oldest: Timestamp) -> BoxFuture<'_, Result<Vec<Estimate>, Fault>> {
        Box::pin(async { Err(Fault::Failed("this source cannot be backfilled".to_owned())) })
    }
}

/// Serves one `type` of source. It lives as long as the process, so it is where tokens are kept.
pub trait SourceType: Send + Sync {
    /// `None` for a source of another type. Makes no request.
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>>;
}

/// What a source is built from.
pub struct SourceContext<'a> {
    pub config: &'a SourceConfig,
    /// The name and the connection, for a Salesforce source.
    pub org: Option<(&'a str, &'a OrgConfig)>,
    pub http: Http,
    /// Set in a backfill.
    pub history: Option<History>,
}
