//! What can differ from one org to another.

use jiff::SignedDuration;

use super::id;
use super::objects::TieOrder;
use crate::Framing;

/// An org's identity, limits and habits.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The 18-character org id. Tokens and record ids derive from it, so give each org its own.
    pub org_id: String,
    /// The connected app's consumer key.
    pub client_id: String,
    /// The connected app's consumer secret.
    pub client_secret: String,
    /// The one pre-approved user.
    pub username: String,
    /// The `instance_url` to hand out. By default it is the origin that the login was sent to.
    pub instance_url: Option<String>,
    /// If set, the only `aud` that an assertion may have. Otherwise the org's own origin and the shared hosts all do.
    pub audience: Option<String>,
    /// The org answers 404 to any later API version.
    pub newest_api_version: u8,
    /// How far the org's clock is ahead of the one passed in.
    pub clock_skew: SignedDuration,
    /// How far outside the next three minutes, by the org's clock, an assertion's `exp` may lie.
    pub assertion_leeway: SignedDuration,
    /// How long a token lasts.
    pub session_timeout: SignedDuration,
    /// Logins in an hour, beyond which they are blocked.
    pub hourly_login_limit: u64,
    /// API calls in 24 hours, beyond which they are refused.
    pub daily_api_limit: u64,
    /// The part of `daily_api_limit` that other clients have used.
    pub api_calls_by_others: u64,
    /// Whether `/limits` is allowed, as it is with View Setup and Configuration.
    pub can_view_limits: bool,
    /// The most records in a page.
    pub page_size: usize,
    /// Whether pages hold fewer records than they could.
    pub short_pages: bool,
    /// Whether `batchSize`, which is only a hint, is followed.
    pub follows_batch_size: bool,
    /// Whether hourly files are on. If not, EventLogFile has no `Interval` or `Sequence` field.
    pub hourly_files: bool,
    /// What describe lists as the picklist of EventLogFile's `EventType`. A file may have a type that it lacks.
    pub event_types: Vec<&'static str>,
    /// If set, a log file is removed this long after its `CreatedDate`.
    pub file_retention: Option<SignedDuration>,
    /// Whether a download is compressed for a client that accepts gzip.
    pub gzip: bool,
    /// How the end of a download is marked.
    pub download_framing: Framing,
    /// If set, Big Objects do not page: a result stops at this many rows, and says that it is done.
    pub big_object_row_cap: Option<usize>,
    /// The order of a Big Object's rows within one `EventDate`.
    pub big_object_ties: TieOrder,
    /// Whether a Big Object takes `EventDate =`, without which it takes no condition on `EventIdentifier`.
    pub big_object_equality: bool,
    /// If set, Event Log Objects do not page: a result stops at this many rows, and says that it is done.
    pub event_log_row_cap: Option<usize>,
    /// If set, a query of an object or of ApexLog that covers more time than this draws QUERY_TIMEOUT.
    pub widest_query: Option<SignedDuration>,
}

impl Settings {
    /// Default settings with an id and credentials that no other `number` has.
    pub fn org(number: u64) -> Self {
        Self {
            org_id: id::record_id("00D", number),
            client_id: format!("standin-consumer-key-{number}"),
            client_secret: format!("standin-consumer-secret-{number}"),
            username: format!("integration@org{number}.example"),
            instance_url: None,
            audience: None,
            newest_api_version: 67,
            clock_skew: SignedDuration::ZERO,
            assertion_leeway: SignedDuration::from_mins(3),
            session_timeout: SignedDuration::from_hours(2),
            hourly_login_limit: 3600,
            daily_api_limit: 100_000,
            api_calls_by_others: 0,
            can_view_limits: true,
            page_size: 2000,
            short_pages: false,
            follows_batch_size: true,
            hourly_files: true,
            event_types: super::event_log_file::EVENT_TYPES.split_whitespace().collect(),
            file_retention: None,
            gzip: true,
            download_framing: Framing::Chunked,
            big_object_row_cap: None,
            big_object_ties: TieOrder::Scrambled,
            big_object_equality: true,
            event_log_row_cap: None,
            widest_query: None,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::org(1)
    }
}
