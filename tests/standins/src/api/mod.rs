//! JSON APIs that list events: a generic one that can be shaped at will, and five vendors' audit logs.

mod access;
mod bare;
mod generic;
mod items;
mod listing;
mod quota;
mod settings;
mod vendors;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::json;

use self::access::Logins;
pub(crate) use self::bare::BareListing;
pub use self::items::Item;
use self::items::Items;
use self::listing::Call;
use self::quota::Meter;
pub use self::quota::{Quota, QuotaHeaders};
pub use self::settings::{Auth, Edge, Order, Paging, PastTheEnd, Position, Quirks, Settings, Shape, TimeFormat};
pub use self::vendors::Vendor;
use crate::{Clock, Reply, Request, RequestExt, Server, Service, Traffic, serve};

/// Where the generic API lists its items.
pub const EVENTS_PATH: &str = "/v1/events";
/// The OAuth2 token endpoint.
pub const TOKEN_PATH: &str = "/oauth/token";

/// Matches requests for an access token.
pub fn is_login(request: &Request) -> bool {
    request.path() == TOKEN_PATH
}

/// Matches requests for items.
pub fn is_listing(request: &Request) -> bool {
    !is_login(request)
}

/// A status other than 200, and why.
#[derive(Debug)]
struct Refusal(u16, String);

impl Refusal {
    fn bad_request(message: impl Into<String>) -> Self {
        Self(400, message.into())
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal(status, message): Refusal) -> Self {
        Self::json(status, &json!({"error": message}))
    }
}

#[derive(Default)]
struct State {
    settings: Settings,
    items: Items,
    logins: Logins,
    meter: Meter,
    /// Only paging tokens of this generation are honoured.
    generation: u64,
}

/// A handle on one API. Clones share it.
#[derive(Clone)]
pub struct Api {
    state: Arc<Mutex<State>>,
    clock: Clock,
    traffic: Arc<Traffic>,
}

impl Api {
    /// An API with no items. [`Vendor::settings`] makes it a vendor's.
    pub fn new(clock: Clock, settings: Settings) -> Self {
        let state = Arc::new(Mutex::new(State { settings, ..State::default() }));
        let skewed = state.clone();
        let clock: Clock = Arc::new(move || clock() + skewed.lock().settings.clock_skew);
        Self { state, traffic: Arc::new(Traffic::new(clock.clone())), clock }
    }

    /// Serves this API on loopback. Items are at the server's URL plus [`Settings::path`].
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

    /// Stores an item.
    pub fn add(&self, item: Item) {
        self.add_all([item]);
    }

    /// Stores items, in this order.
    pub fn add_all(&self, items: impl IntoIterator<Item = Item>) {
        let now = (self.clock)();
        self.state.lock().items.extend(items, now);
    }

    /// Deletes the stored items with this id.
    pub fn remove(&self, id: impl Into<i128>) {
        self.state.lock().items.remove(id.into());
    }

    /// Replaces all items with the ids 1 to `count`, `step` apart. They cost no memory, and a page costs only its size.
    pub fn generate(&self, count: usize, first: Timestamp, step: SignedDuration) {
        self.state.lock().items = Items::Generated { count, first, step };
    }

    /// From now on, every paging token and cursor given out so far is refused with 400.
    pub fn expire_cursors(&self) {
        self.state.lock().generation += 1;
    }

    /// From now on, every access token given out so far is refused with 401.
    pub fn revoke_access_tokens(&self) {
        self.state.lock().logins.revoke();
    }

    /// Every access token given out so far.
    pub fn access_tokens(&self) -> Vec<String> {
        self.state.lock().logins.issued()
    }

    fn respond(&self, request: &Request) -> Result<Reply, Refusal> {
        let now = (self.clock)();
        let State { settings, items, logins, meter, generation } = &mut *self.state.lock();
        if is_login(request) {
            return logins.grant(request, &settings.auth, now);
        }
        if request.path() != settings.path() {
            return Err(Refusal(404, "no such path".into()));
        }
        logins.admit(request, &settings.auth, now)?;
        if request.method() != settings.method {
            return Err(Refusal(405, format!("use {}", settings.method)));
        }
        let call = Call::new(request, settings, items, *generation, now)?;
        let list = || match settings.vendor {
            Some(vendor) => vendor.list(&call),
            None => generic::list(&call),
        };
        Ok(meter.charge(settings.quota, now, || list().unwrap_or_else(Reply::from)))
    }
}

impl Service for Api {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| self.respond(request).unwrap_or_else(Reply::from))
    }
}
