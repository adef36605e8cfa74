//! Grafana Loki's push and `query_range` endpoints, with their limits, and a direct view of what is stored.

mod chunks;
mod distributor;
mod ingester;
mod labels;
mod query;
mod rate;
mod settings;
mod shards;
mod store;
#[cfg(test)]
mod tests;
mod validate;
mod wire;

use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use self::distributor::Distributor;
pub use self::labels::Labels;
use self::query::Querier;
pub use self::query::Query;
pub use self::settings::{Auth, Keep, Rate, Reading, Settings};
use self::shards::Dealer;
use self::store::Store;
pub use self::store::{Entry, Push};
use self::validate::Stream;
use crate::{Clock, Reply, Request, RequestExt, Server, Service, Traffic, serve};

/// Where pushes go.
pub const PUSH_PATH: &str = "/loki/api/v1/push";

/// Matches requests to the push endpoint.
pub fn is_push(request: &Request) -> bool {
    request.path() == PUSH_PATH
}

/// Where log queries go.
pub const QUERY_PATH: &str = "/loki/api/v1/query_range";

/// Matches requests to the query endpoint.
pub fn is_query(request: &Request) -> bool {
    request.path() == QUERY_PATH
}

/// A status other than success, and its text.
#[derive(Debug)]
struct Refusal {
    status: u16,
    message: String,
}

impl Refusal {
    fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

type Observer = Arc<dyn Fn(&Entry) + Send + Sync>;
type Predicate = Arc<dyn Fn(&Entry) -> bool + Send + Sync>;

#[derive(Default)]
struct State {
    settings: Settings,
    distributor: Distributor,
    dealer: Dealer,
    store: Store,
    querier: Querier,
    pushes: Vec<Push>,
    observer: Option<Observer>,
    dropping: Option<Predicate>,
    dropped: Vec<Entry>,
}

/// A handle on one Loki. Clones share it.
#[derive(Clone)]
pub struct Loki {
    state: Arc<Mutex<State>>,
    clock: Clock,
    traffic: Arc<Traffic>,
}

impl Loki {
    /// An empty Loki with the real one's default limits, and no authentication.
    pub fn new(clock: Clock) -> Self {
        Self::with_settings(clock, Settings::default())
    }

    /// An empty Loki.
    pub fn with_settings(clock: Clock, settings: Settings) -> Self {
        let state = Arc::new(Mutex::new(State { settings, ..State::default() }));
        Self { state, traffic: Arc::new(Traffic::new(clock.clone())), clock }
    }

    /// Serves this Loki on loopback. Pushes go to the server's URL plus [`PUSH_PATH`], queries plus [`QUERY_PATH`].
    pub fn serve(&self) -> Server {
        serve(Arc::new(self.clone()))
    }

    /// The fault hooks and the request log.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The settings in force.
    pub fn settings(&self) -> Settings {
        self.state.lock().settings.clone()
    }

    /// Changes settings, from the next request on.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.settings();
        change(&mut settings);
        self.state.lock().settings = settings;
    }

    /// Calls `observer` for each newly stored entry, before its push is answered and with no lock held.
    pub fn on_entry(&self, observer: impl Fn(&Entry) + Send + Sync + 'static) {
        self.state.lock().observer = Some(Arc::new(observer));
    }

    /// From now on, loses each accepted entry that `predicate` picks, and answers as if it were stored.
    ///
    /// The predicate replaces any earlier one. It is called with no lock held, and before entries are sharded.
    pub fn drop_after_204(&self, predicate: impl Fn(&Entry) -> bool + Send + Sync + 'static) {
        self.state.lock().dropping = Some(Arc::new(predicate));
    }

    /// Ends [`Self::drop_after_204`].
    pub fn stop_dropping(&self) {
        self.state.lock().dropping = None;
    }

    /// Every entry that [`Self::drop_after_204`] has lost, once for each time, in order of arrival.
    pub fn dropped(&self) -> Vec<Entry> {
        self.state.lock().dropped.clone()
    }

    /// Removes stored entries, as a deletion request does, and counts them. A later push stores them again.
    ///
    /// `predicate` runs under the lock, so it must not call this Loki.
    ///
    /// # Panics
    /// Unless [`Keep::Entries`] is set.
    pub fn erase(&self, predicate: impl FnMut(&Entry) -> bool) -> usize {
        self.with_entries().store.erase(predicate)
    }

    /// Stores an entry as given and already flushed, past every limit and unseen by [`Self::on_entry`].
    ///
    /// A copy of a stored entry goes to another `__stream_shard__`, so both show.
    ///
    /// # Panics
    /// Unless [`Keep::Entries`] is set.
    pub fn plant(&self, entry: Entry) {
        self.with_entries().store.plant(&entry);
    }

    /// What a log query over all tenants and all time would show once everything is flushed, oldest first.
    ///
    /// # Panics
    /// Unless [`Keep::Entries`] is set, since an empty answer would let a test pass by mistake.
    /// And where the query would fail, on a metadata name that is no label name.
    pub fn entries(&self) -> Vec<Entry> {
        let entries = self.with_entries().store.entries();
        for name in entries.iter().flat_map(|entry| entry.metadata.keys()) {
            assert!(labels::is_identifier(name), "could not write JSON response: parse error at {name:?}");
        }
        entries
    }

    /// How many streams count against the limit now, over all tenants.
    pub fn active_streams(&self) -> usize {
        let (settings, now) = (self.settings(), (self.clock)());
        self.state.lock().distributor.active_streams(&settings, now)
    }

    /// How many entries a log query would show. With [`Keep::Counts`], resends count too.
    pub fn stored_count(&self) -> u64 {
        self.after_retention().store.count()
    }

    /// How many entries passed every limit, resends included.
    pub fn accepted_count(&self) -> u64 {
        self.state.lock().pushes.iter().map(|push| push.accepted).sum()
    }

    /// How many entries arrived, resends and refused ones included.
    pub fn received_count(&self) -> u64 {
        self.state.lock().pushes.iter().map(|push| push.entries).sum()
    }

    /// Every push so far. Those that a hook answered are only in [`Self::traffic`].
    pub fn pushes(&self) -> Vec<Push> {
        self.state.lock().pushes.clone()
    }

    /// Every query so far. Those that a hook answered are only in [`Self::traffic`].
    pub fn queries(&self) -> Vec<Query> {
        self.state.lock().querier.log.clone()
    }

    /// The state, rid of what has outlived the retention.
    fn after_retention(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if let Some(retention) = state.settings.retention {
            let now = MutexGuard::unlocked(&mut state, &*self.clock);
            state.store.expire(now.as_nanosecond() - retention.as_nanos());
        }
        state
    }

    fn with_entries(&self) -> MutexGuard<'_, State> {
        let state = self.after_retention();
        assert_eq!(state.settings.keep, Keep::Entries, "this Loki keeps no entries");
        state
    }

    fn query(&self, request: &Request) -> Reply {
        let now = (self.clock)();
        let State { querier, store, settings, .. } = &mut *self.after_retention();
        querier.answer(request, store, settings, now)
    }

    fn push(&self, request: &Request) -> Reply {
        let mut push = Push { status: 204, ..Push::default() };
        let reply = match self.ingest(request, (self.clock)(), &mut push) {
            Ok(()) => Reply::empty(204),
            Err(Refusal { status, message }) => {
                let reply = Reply::text(status, format!("{message}\n"));
                (push.status, push.message) = (status, message);
                reply
            }
        };
        self.state.lock().pushes.push(push);
        reply
    }

    fn ingest(&self, request: &Request, now: Timestamp, push: &mut Push) -> Result<(), Refusal> {
        // Decoding and validation need no lock, so pushes in flight together do not queue for them.
        let settings = self.settings();
        push.tenant = settings.authenticate(&settings.auth, request)?;
        let (streams, size) = wire::decode(request, settings.max_body_bytes)?;
        push.uncompressed_bytes = size;
        push.streams = streams.iter().map(|stream| stream.labels.clone()).collect();
        push.entries = streams.iter().map(|stream| stream.entries.len() as u64).sum();
        let validated = validate::validate(streams, &settings, now)?;

        let mut state = self.state.lock();
        let (mut accepted, outcome) = state.distributor.distribute(&push.tenant, validated, &settings, now);
        push.accepted = accepted.iter().map(|stream| stream.entries.len() as u64).sum();
        if let Some(predicate) = state.dropping.clone() {
            let lost = MutexGuard::unlocked(&mut state, || take_matching(&push.tenant, &mut accepted, &predicate));
            state.dropped.extend(lost);
        }
        let accepted = state.dealer.deal(&push.tenant, accepted, settings.shards);
        let observer = state.observer.clone();
        let fresh = state.store.add(&push.tenant, accepted, &settings, now, observer.is_some());
        drop(state);
        if let Some(observer) = observer {
            fresh.iter().for_each(&*observer);
        }
        outcome
    }
}

fn take_matching(tenant: &str, streams: &mut [Stream], predicate: &Predicate) -> Vec<Entry> {
    let (tenant, mut taken) = (Arc::from(tenant), Vec::new());
    for stream in streams {
        let labels = Arc::new(stream.labels.clone());
        stream.entries.retain(|pushed| {
            let entry = Entry::pushed(&tenant, &labels, pushed);
            predicate(&entry).then(|| taken.push(entry)).is_none()
        });
    }
    taken
}

impl Service for Loki {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| match request.path() {
            PUSH_PATH if request.method() == Method::POST => self.push(request),
            QUERY_PATH if matches!(*request.method(), Method::GET | Method::POST) => self.query(request),
            PUSH_PATH | QUERY_PATH => Reply::empty(405),
            "/ready" => Reply::text(200, "ready\n"),
            _ => Reply::text(404, "404 page not found\n"),
        })
    }
}
