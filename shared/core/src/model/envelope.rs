//! A record on its way from a source.

use jiff::Timestamp;

use super::Mark;

/// A record, with what its source knows about it.
///
/// ```
/// # use tidemark_core::{decode::json::Record, model::{Envelope, Level}};
/// let record = Record::parse(r#"{"id":"7","door":"forced"}"#).unwrap();
/// let envelope = Envelope::new(&record, jiff::Timestamp::UNIX_EPOCH).key("7", "").level(Level::Warn);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a, Body> {
    body: Body,
    cover: Cover<'a>,
}

/// An envelope without its record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cover<'a> {
    pub time: Timestamp,
    pub is_time_borrowed: bool,
    pub level: Level,
    /// With its version.
    pub key: Option<(&'a str, &'a str)>,
    pub sharing: Sharing<'a>,
    /// See [`super::Mark::position`].
    pub position: i64,
    /// See [`Envelope::reached_at`].
    pub reached_at: Option<Mark>,
    pub twins_before: u32,
    pub is_alone_on_page: bool,
    pub is_only_compared: bool,
}

/// Whether other records have a record's key and version too.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sharing<'a> {
    None,
    Possible(SharedKey<'a>),
    Certain,
}

/// For a key that two records may have.
#[derive(Clone, Copy, Debug)]
pub struct SharedKey<'a> {
    /// An earlier release may have noted the record by its key and this version alone.
    pub listed_version: &'a str,
    pub changes: Option<Changes>,
}

/// What it means when a key comes back with another content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    AreRecords,
    /// The source writes a record differently each time, as with a signed URL.
    AreNoise,
}

/// What became of a record that was handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    New,
    Repeat,
    /// Its key was delivered with another content, and the source has not said what that means. It was left alone,
    /// and may be handed over again.
    Changed,
}

impl Taken {
    pub(crate) fn new_if(is_new: bool) -> Self {
        if is_new { Self::New } else { Self::Repeat }
    }
}

impl<'a, Body> Envelope<'a, Body> {
    /// `time` is the event's own.
    pub fn new(body: Body, time: Timestamp) -> Self {
        let cover = Cover {
            time,
            is_time_borrowed: false,
            level: Level::Info,
            key: None,
            sharing: Sharing::None,
            position: time.as_millisecond(),
            reached_at: None,
            twins_before: 0,
            is_alone_on_page: false,
            is_only_compared: false,
        };
        Self { body, cover }
    }

    /// A record with no time of its `own` takes a stable one such as its page's, and its entry's metadata says so.
    pub fn timed(body: Body, own: Option<Timestamp>, borrowed: Timestamp) -> Self {
        let mut envelope = Self::new(body, own.unwrap_or(borrowed));
        envelope.cover.is_time_borrowed = own.is_none();
        envelope
    }

    pub fn level(mut self, level: Level) -> Self {
        self.cover.level = level;
        self
    }

    /// Without a key, a record is known by its content and its rank among its twins.
    pub fn key(mut self, key: &'a str, version: &'a str) -> Self {
        self.cover.key = Some((key, version));
        self
    }

    /// Says that nothing keeps two records from having the same key and version, so their content counts too.
    pub fn key_may_be_shared(mut self, shared: SharedKey<'a>) -> Self {
        self.cover.sharing = Sharing::Possible(shared);
        self
    }

    /// Says that other records do have them, so that it is known by its content alone.
    pub fn key_is_shared(mut self) -> Self {
        self.cover.sharing = Sharing::Certain;
        self
    }

    /// For a record with no key: how many identical ones stood on earlier pages.
    pub fn after_twins(mut self, twins_before: u32) -> Self {
        self.cover.twins_before = twins_before;
        self
    }

    /// Whether no other record of its page has its key or, without one, its content. Then it need not be counted.
    pub fn alone_on_page(mut self, is_alone: bool) -> Self {
        self.cover.is_alone_on_page = is_alone;
        self
    }

    /// For a record whose key may be shared: only asks what would become of it. Nothing is sent or noted.
    pub fn only_compared(mut self) -> Self {
        self.cover.is_only_compared = true;
        self
    }

    /// Where it stands on the cursor, if not at its time. See [`super::Mark::position`].
    pub fn position(mut self, position: i64) -> Self {
        self.cover.position = position;
        self
    }

    /// The mark at which the cursor reaches it, where its position does not say that exactly.
    pub fn reached_at(mut self, mark: Option<Mark>) -> Self {
        self.cover.reached_at = mark;
        self
    }

    pub(crate) fn open(self) -> (Body, Cover<'a>) {
        (self.body, self.cover)
    }
}

impl<'a> Cover<'a> {
    pub(crate) fn shared_key(self) -> Option<SharedKey<'a>> {
        if let Sharing::Possible(shared) = self.sharing { Some(shared) } else { None }
    }

    pub(crate) fn is_known_by_content(self) -> bool {
        matches!(self.sharing, Sharing::Certain)
    }
}

/// How bad an event is, for Loki's `level`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Info,
    Warn,
    Error,
}

impl Level {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        }
    }
}
