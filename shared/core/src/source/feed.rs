//! What a source must provide.

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{BoxedFeed, Declared, Estimate, Finding, History, Range, Reading};
use crate::config::{OrgConfig, SourceConfig};
use crate::model::{Fault, Mark};
use crate::net::Http;

/// Something that a cursor can hold.
pub trait Stored: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Stored for T {}

/// One unit of progress, such as an event type or an object.
///
/// The engine may drop `open` or `read` at any `await`, when time is up or a commit fails.
pub trait Feed: Send + Sync + 'static {
    /// Where a read resumes. It is stored as a JSON object, which should refuse unknown fields.
    type Cursor: Stored;

    fn declared(&self) -> Declared;

    /// The configured start, for a feed whose first run was at `first_run` on the source's clock.
    fn start(&self, first_run: Timestamp) -> Self::Cursor;

    /// The cursor for a bare position, or why the text is none.
    fn cursor_at(&self, position: &str) -> Result<Self::Cursor, String>;

    /// Where a backfill starts. It may lie before the range, since the engine leaves out what is outside.
    fn start_of(&self, history: History) -> Result<Self::Cursor, String> {
        self.cursor_at(&history.from.to_string())
    }

    fn mark(&self, cursor: &Self::Cursor) -> Mark;

    /// Reads the source's clock. `from` is where the read will probably start, so that one request can serve both.
    fn open(&self, from: Option<&Self::Cursor>) -> impl Future<Output = Result<Opened, Fault>> + Send;

    /// Hands over the records of `range`, from where `cursor` resumes it, and after them the cursors that cover them.
    /// `Ok` means that none is left, unless [`super::Records::lack_evidence`] was called.
    fn read(
        &self,
        range: &Range,
        cursor: Self::Cursor,
        reading: &mut Reading<'_, Self::Cursor>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Refuses or mends a stored cursor that has the right shape but makes no sense.
    fn check(&self, cursor: Self::Cursor) -> Result<Self::Cursor, String> {
        Ok(cursor)
    }

    /// Drops what no longer holds in a cursor that a person has set, in place of the `replaced` one.
    fn after_edit(&self, cursor: Self::Cursor, _replaced: Option<&Self::Cursor>) -> Self::Cursor {
        cursor
    }

    /// For a token: the time that stands in for it until there is one. For a listing: where it starts.
    fn start_time(&self, _cursor: &Self::Cursor) -> Option<Timestamp> {
        None
    }

    /// Exchanges the point at which the cursor resumes a reread. Null is none.
    fn swap_reread_point(&self, _cursor: &mut Self::Cursor, _point: Value) -> Value {
        Value::Null
    }

    /// Drops what the cursor keeps only for reads below `mark`, of which no more will come.
    fn forget_below(&self, _cursor: &mut Self::Cursor, _mark: Mark) {}

    /// Asks for a range, only to see whether the source refuses it as too old or too long.
    fn accepts(&self, _from: Mark, _until: Mark) -> impl Future<Output = Result<bool, Fault>> + Send {
        std::future::ready(Ok(true))
    }
}

/// What a feed knows once it has reached its source.
#[derive(Debug)]
pub struct Opened {
    pub(crate) now: Timestamp,
    pub(crate) event_type: String,
    pub(crate) labels: Vec<(String, String)>,
    pub(crate) origin: Option<String>,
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

/// One entry under `sources:`, for the length of one run. Its feeds may share what they learn.
pub trait Source: Send + Sync {
    /// The name `None` is the item under the source's own name: its only feed, or the one that discovers the others.
    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed>;

    /// The doctor's live checks. They deliver nothing.
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        Box::pin(async {
            let Some(feed) = self.feed(None) else { return Vec::new() };
            vec![Finding::of("connection", feed.open().await.map(|opened| format!("it answered at {}", opened.now)))]
        })
    }

    /// What a backfill would take, given the `oldest` time that Loki accepts. With none, the engine counts the
    /// records of the first pages.
    fn estimate(&self, _history: History, _oldest: Timestamp) -> BoxFuture<'_, Result<Vec<Estimate>, Fault>> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

/// A source that has one feed.
impl Source for BoxedFeed {
    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        name.is_none().then(|| self.clone())
    }
}

/// Serves one `type` of source.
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
    pub(crate) kept: &'a Mutex<http::Extensions>,
}

impl SourceContext<'_> {
    /// A handle to something that all sources share for as long as the process lives, such as tokens.
    pub fn kept<T: Clone + Default + Send + Sync + 'static>(&self) -> T {
        self.kept.lock().get_or_insert_default::<T>().clone()
    }
}
