//! Loki's limits, and who may push and read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;

use super::Refusal;
use crate::{Request, RequestExt};

const MIB: u64 = 1024 * 1024;

/// The credentials that the proxy in front of Loki asks for.
#[derive(Clone, Debug)]
pub enum Auth {
    /// None.
    Open,
    /// HTTP Basic, as on Grafana Cloud.
    Basic {
        /// The user name.
        user: String,
        /// The password or token.
        password: String,
    },
    /// A bearer token.
    Bearer(String),
}

/// Who may query.
#[derive(Clone, Debug)]
pub enum Reading {
    /// Whoever may push.
    Allowed,
    /// Nobody: the credentials lack Grafana Cloud's `logs:read`, and draw a 401.
    NoScope,
    /// Nobody: a gateway that only takes pushes, or Alloy, answers 404.
    NotServed,
    /// Only these credentials, which do not serve for pushes.
    As(Auth),
}

/// How much is remembered of each accepted entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// All of it.
    Entries,
    /// A hash, which is enough to count distinct entries in a huge run.
    Hashes,
    /// Nothing, so resends are not recognised. For benchmarks.
    Counts,
}

/// A token bucket over the bytes of lines and metadata.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// How fast it fills.
    pub bytes_per_second: u64,
    /// How much it holds. A larger push never passes.
    pub burst_bytes: u64,
}

/// The defaults are a real Loki's, except that no tenant header is needed and no stream is sharded.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The credentials to ask for.
    pub auth: Auth,
    /// Loki's `auth_enabled`. When it is off, `X-Scope-OrgID` is ignored and the tenant is `fake`.
    pub require_tenant: bool,
    /// Discard every push and answer this status, usually 260. 200 answers 204.
    pub blocked_with_status: Option<u16>,
    /// The longest line.
    pub max_line_bytes: usize,
    /// How old an entry may be.
    pub max_age: SignedDuration,
    /// How far in the future an entry may be.
    pub max_future: SignedDuration,
    /// Whether entries may carry structured metadata.
    pub allow_metadata: bool,
    /// Whether metadata names are rewritten, as from 3.4 on. Without that, any is stored, and may fail a query.
    pub normalises_metadata: bool,
    /// Whether a push is answered once Kafka has it, so that the ingester's refusals reach nobody.
    pub behind_kafka: bool,
    /// The most bytes of metadata names and values on an entry.
    pub max_metadata_bytes: usize,
    /// The most metadata pairs on an entry.
    pub max_metadata_pairs: usize,
    /// The most labels on a stream, not counting `service_name`.
    pub max_labels: usize,
    /// The longest label name.
    pub max_label_name_bytes: usize,
    /// The longest label value.
    pub max_label_value_bytes: usize,
    /// How far behind its stream's newest an entry may be.
    pub out_of_order_window: SignedDuration,
    /// How long a stream goes without an accepted write before it is flushed and forgotten.
    pub idle_period: SignedDuration,
    /// The most active streams of a tenant.
    pub max_streams: usize,
    /// The rate limit of a tenant.
    pub tenant_rate: Option<Rate>,
    /// The rate limit of a stream.
    pub stream_rate: Option<Rate>,
    /// The largest message from distributor to ingester.
    pub max_grpc_bytes: usize,
    /// The largest request body, as sent.
    pub max_body_bytes: usize,
    /// What to remember of entries. Set it before the first push.
    pub keep: Keep,
    /// How many `__stream_shard__` streams each stream's entries are dealt to, in turn. 0 is off.
    ///
    /// Limits and the out-of-order window still apply to the stream as a whole.
    pub shards: usize,
    /// How old an entry gets before it is deleted.
    pub retention: Option<SignedDuration>,
    /// Who may query.
    pub reading: Reading,
    /// The highest `limit` of a query.
    pub max_query_entries: usize,
    /// The longest range of a query.
    pub max_query_length: SignedDuration,
    /// How far back a query sees. The rest of its range is dropped without a word.
    pub max_query_lookback: Option<SignedDuration>,
    /// The most bytes of lines and metadata in the chunks that a query touches.
    pub max_query_bytes_read: Option<usize>,
    /// The gRPC size for a query's reply, measured on its JSON.
    pub max_reply_bytes: usize,
    /// An hourly split of a query that ended longer ago than this sees only chunks that are flushed and synced.
    pub query_ingesters_within: SignedDuration,
    /// The span of timestamps at which a chunk is flushed.
    pub max_chunk_age: SignedDuration,
    /// The bytes of lines and metadata at which a chunk is full, and flushed.
    pub chunk_bytes: usize,
    /// How long after its flush a chunk can be found in the index.
    pub sync_delay: SignedDuration,
    /// Whether a filtered query that found nothing in a split over 10 minutes old never looks there again.
    pub cache_results: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auth: Auth::Open,
            require_tenant: false,
            blocked_with_status: None,
            max_line_bytes: 262_144,
            max_age: SignedDuration::from_hours(7 * 24),
            max_future: SignedDuration::from_mins(10),
            allow_metadata: true,
            normalises_metadata: true,
            behind_kafka: false,
            max_metadata_bytes: 65_536,
            max_metadata_pairs: 128,
            max_labels: 15,
            max_label_name_bytes: 1024,
            max_label_value_bytes: 2048,
            out_of_order_window: SignedDuration::from_hours(1),
            idle_period: SignedDuration::from_mins(30),
            max_streams: 5000,
            tenant_rate: Some(Rate { bytes_per_second: 4 * MIB, burst_bytes: 6 * MIB }),
            stream_rate: Some(Rate { bytes_per_second: 3 * MIB, burst_bytes: 15 * MIB }),
            max_grpc_bytes: 4 * MIB as usize,
            max_body_bytes: 100 * MIB as usize,
            keep: Keep::Entries,
            shards: 0,
            retention: None,
            reading: Reading::Allowed,
            max_query_entries: 5000,
            max_query_length: SignedDuration::from_hours(721),
            max_query_lookback: None,
            max_query_bytes_read: None,
            max_reply_bytes: 4 * MIB as usize,
            query_ingesters_within: SignedDuration::from_hours(3),
            max_chunk_age: SignedDuration::from_hours(2),
            chunk_bytes: 8 * MIB as usize,
            sync_delay: SignedDuration::from_mins(30),
            cache_results: false,
        }
    }
}

impl Settings {
    /// The defaults with both rate limits lifted, for bulk tests.
    pub fn without_rate_limits() -> Self {
        Self { tenant_rate: None, stream_rate: None, ..Self::default() }
    }

    /// Checks a request's credentials against `auth`, and gives its tenant.
    pub(super) fn authenticate(&self, auth: &Auth, request: &Request) -> Result<String, Refusal> {
        let expected = match auth {
            Auth::Open => None,
            Auth::Basic { user, password } => Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))),
            Auth::Bearer(token) => Some(format!("Bearer {token}")),
        };
        if expected.is_some_and(|expected| request.header("authorization") != Some(&expected)) {
            return Err(Refusal::new(401, "authentication error: invalid credentials"));
        }
        let tenant = if self.require_tenant { request.header("x-scope-orgid") } else { Some("fake") };
        tenant.filter(|tenant| !tenant.is_empty()).map(str::to_owned).ok_or_else(|| Refusal::new(401, "no org id"))
    }
}
