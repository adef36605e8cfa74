//! Grafana Loki's push endpoint, with its limits, and a view of what a log query would show.

mod distributor;
mod ingester;
mod labels;
mod rate;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod validate;
mod wire;

use std::sync::Arc;

use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;

use self::distributor::Distributor;
pub use self::labels::Labels;
pub use self::settings::{Auth, Keep, Rate, Settings};
use self::store::Store;
pub use self::store::{Entry, Push};
use crate::{Clock, Reply, Request, RequestExt, Server, Service, Traffic, serve};

/// Where pushes go.
pub const PUSH_PATH: &str = "/loki/api/v1/push";

/// Matches requests to the push endpoint.
pub fn is_push(request: &Request) -> bool {
    request.path() == PUSH_PATH
}

/// A status other than 204, and its text.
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

#[derive(Default)]
struct State {
    settings: Settings,
    distributor: Distributor,
    store: Store,
    pushes: Vec<Push>,
    observer: Option<Observer>,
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

    /// Serves this Loki on loopback. Pushes go to the server's URL plus [`PUSH_PATH`].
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

    /// What a log query over all tenants and all time would show, oldest first.
    ///
    /// # Panics
    /// Unless [`Keep::Entries`] is set, since an empty answer would let a test pass by mistake.
    /// And where the query would fail, on a metadata name that is no label name.
    pub fn entries(&self) -> Vec<Entry> {
        let state = self.state.lock();
        assert_eq!(state.settings.keep, Keep::Entries, "this Loki keeps no entries");
        let entries = state.store.entries();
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
        self.state.lock().store.count()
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
        push.tenant = settings.authenticate(request)?;
        let (streams, size) = wire::decode(request, settings.max_body_bytes)?;
        push.uncompressed_bytes = size;
        push.streams = streams.iter().map(|stream| stream.labels.clone()).collect();
        push.entries = streams.iter().map(|stream| stream.entries.len() as u64).sum();
        let validated = validate::validate(streams, &settings, now)?;

        let mut state = self.state.lock();
        let (accepted, outcome) = state.distributor.distribute(&push.tenant, validated, &settings, now);
        push.accepted = accepted.iter().map(|stream| stream.entries.len() as u64).sum();
        let observer = state.observer.clone();
        let fresh = state.store.add(&push.tenant, accepted, settings.keep, observer.is_some());
        drop(state);
        if let Some(observer) = observer {
            fresh.iter().for_each(&*observer);
        }
        outcome
    }
}

impl Service for Loki {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| match request.path() {
            PUSH_PATH if request.method() == Method::POST => self.push(request),
            PUSH_PATH => Reply::empty(405),
            "/ready" => Reply::text(200, "ready\n"),
            _ => Reply::text(404, "404 page not found\n"),
        })
    }
}
