//! The ways in which JSON APIs differ.

use std::ops::Bound;

use http::Method;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{EVENTS_PATH, Quota, Vendor};

/// How an API behaves. A vendor's API heeds only `auth`, `page_size`, `quota`, `link_origin` and `clock_skew`, and
/// `since` and `until` where its documentation leaves them open.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `None` is the generic API.
    pub vendor: Option<Vendor>,
    /// A GET takes its parameters from the query, a POST from a JSON body too.
    pub method: Method,
    /// What a caller must show.
    pub auth: Auth,
    /// What surrounds the items.
    pub shape: Shape,
    /// What `since` and `until` are, and what items are sorted by.
    pub position: Position,
    /// How times are written, in items and in parameters alike.
    pub time_format: TimeFormat,
    /// Whether `id` is a JSON string.
    pub ids_as_text: bool,
    /// How `since` is applied. With `None` it is ignored.
    pub since: Option<Edge>,
    /// How `until` is applied. With `None` it is refused.
    pub until: Option<Edge>,
    /// Which end of the range comes first.
    pub order: Order,
    /// How the rest is reached.
    pub paging: Paging,
    /// The most items in a reply, whatever `limit` asks for.
    pub page_size: usize,
    /// What links to the next page start with, if not the request's own origin. Empty makes them relative.
    pub link_origin: Option<String>,
    /// The rate limit.
    pub quota: Option<Quota>,
    /// How far the API's clock is ahead.
    pub clock_skew: SignedDuration,
    pub quirks: Quirks,
}

/// Habits of real APIs that a client does not expect.
#[derive(Clone, Debug, Default)]
pub struct Quirks {
    /// Answers 200 with an error and no items.
    pub is_not_ready: bool,
    /// Leaves `meta.has_more` out.
    pub is_silent_on_more: bool,
    /// Gives `meta.total`, the count of the window's items.
    pub counts: bool,
    /// Leaves `items` out of an empty page.
    pub omits_empty_items: bool,
    /// What stands in the place of the next link or token on the last page.
    pub end_of_list: Value,
    /// A longer window is refused.
    pub max_span: Option<SignedDuration>,
    /// A later page takes its token, and refuses any other parameter.
    pub takes_token_alone: bool,
    /// So many empty pages, each with a new token, come before the items.
    pub empty_pages: usize,
    pub past_the_end: PastTheEnd,
    /// Items' times are written in this zone, and do not name it.
    pub local_zone: Option<Offset>,
    /// Replies are in ISO-8859-1, and say so.
    pub speaks_latin_1: bool,
    /// A token or a cursor leads so many items back into the page that gave it, unless that is the last.
    pub overlap: usize,
    /// A count since the epoch is compared as a number, however far ahead it lies.
    pub takes_any_count: bool,
    /// Cloudflare's token is in `result_info.cursors.after`.
    pub nests_cursor: bool,
}

/// The answer to a numbered page after the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PastTheEnd {
    #[default]
    Empty,
    NotFound,
    LastPage,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            vendor: None,
            method: Method::GET,
            auth: Auth::None,
            shape: Shape::Envelope,
            position: Position::Integer,
            time_format: TimeFormat::Rfc3339,
            ids_as_text: false,
            since: Some(Edge::Exclusive),
            until: None,
            order: Order::OldestFirst,
            paging: Paging::None,
            page_size: 25,
            link_origin: None,
            quota: None,
            clock_skew: SignedDuration::ZERO,
            quirks: Quirks::default(),
        }
    }
}

impl Settings {
    /// An item's time, as a JSON value.
    pub fn write_time(&self, time: Timestamp) -> String {
        match self.quirks.local_zone {
            Some(zone) => format!("\"{:.3}\"", zone.to_datetime(time)),
            None => self.time_format.write(time),
        }
    }

    /// Where items are listed.
    pub fn path(&self) -> &'static str {
        self.vendor.map_or(EVENTS_PATH, Vendor::path)
    }
}

/// What a caller must show.
#[derive(Clone, Debug)]
pub enum Auth {
    None,
    /// A header's name and value.
    Header(String, String),
    /// A query parameter's name and value. Links to the next page repeat it.
    Query(String, String),
    /// A username and a password.
    Basic(String, String),
    /// A bearer token from the client credentials grant.
    OAuth2 {
        client_id: String,
        client_secret: String,
        /// Whether those two must come as basic authentication. If not, they must be in the form.
        as_basic_auth: bool,
        /// What must be asked for.
        scope: Option<String>,
        lifetime: SignedDuration,
    },
}

/// What surrounds the items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `{"data": {"items": [...]}, "meta": {"has_more": ..., ...}}`.
    Envelope,
    Array,
    /// One item on each line.
    Ndjson,
}

/// What items are sorted and selected by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The field `id`.
    Integer,
    /// The field `created_at`.
    Time,
    /// The order of arrival. `since` is the `meta.cursor` of an earlier reply.
    Opaque,
}

/// How a time is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    /// With milliseconds.
    Rfc3339,
    EpochSeconds,
    EpochMilliseconds,
}

impl TimeFormat {
    /// As a JSON value.
    pub(super) fn write(self, time: Timestamp) -> String {
        match self {
            Self::Rfc3339 => format!("\"{time:.3}\""),
            Self::EpochSeconds => time.as_second().to_string(),
            Self::EpochMilliseconds => time.as_millisecond().to_string(),
        }
    }

    /// In nanoseconds since the epoch.
    pub(super) fn read(self, text: &str) -> Option<i128> {
        let time = match self {
            Self::Rfc3339 => text.parse(),
            Self::EpochSeconds => Timestamp::from_second(text.parse().ok()?),
            Self::EpochMilliseconds => Timestamp::from_millisecond(text.parse().ok()?),
        };
        time.ok().map(Timestamp::as_nanosecond)
    }

    /// In nanoseconds since the epoch, with no more precision than is written.
    pub(super) fn truncate(self, time: Timestamp) -> i128 {
        let unit = if self == Self::EpochSeconds { 1_000_000_000 } else { 1_000_000 };
        time.as_nanosecond().div_euclid(unit) * unit
    }
}

/// Whether a bound takes in the items that lie exactly on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Inclusive,
    Exclusive,
}

pub(super) fn bound(edge: Option<Edge>, key: Option<i128>) -> Bound<i128> {
    match edge.zip(key) {
        Some((Edge::Inclusive, key)) => Bound::Included(key),
        Some((Edge::Exclusive, key)) => Bound::Excluded(key),
        None => Bound::Unbounded,
    }
}

/// Which end of the range comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// How the items after the first page are reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paging {
    /// Only by asking again with a later `since`.
    None,
    /// `Link: <...>; rel="next"`.
    LinkHeader,
    /// `meta.next_url`, null on the last page.
    NextUrl,
    /// `meta.next_token`, sent as `page_token` with the same `since` and `until`.
    Token,
    /// `offset`, from 0.
    Offset,
    /// `page`, from this number.
    Page(usize),
}
