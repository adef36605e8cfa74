//! The audit logs of SaaS products, each with its own logins, limits, paging and ways to fail.
//!
//! One server plays both a product's API host and its token host. A parameter that is not modelled is refused, unless
//! the vendor is known to ignore it. What is not known about a vendor is a [`Doubt`], and what happens only now and
//! then is a [`Trap`].

pub mod account;
mod borrowed;
mod call;
mod cursor;
mod doubt;
mod event;
mod log;
mod login;
mod meter;
mod product;
mod refusal;
#[cfg(test)]
mod tests;
mod time;
mod trap;
mod vendors;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use self::call::Call;
pub use self::doubt::Doubt;
pub use self::event::Event;
use self::log::Log;
use self::login::Logins;
use self::meter::{Limit, Meter};
pub use self::product::Product;
use self::refusal::{Answer, Refusal};
pub use self::trap::Trap;
use self::vendors::microsoft_365::Feeds;
use crate::{Clock, Reply, Request, RequestExt, Server, Service, Traffic, serve};

#[derive(Default)]
struct State {
    log: Log,
    logins: Logins,
    meter: Meter,
    feeds: Feeds,
    flipped: BTreeSet<Doubt>,
    armed: BTreeSet<Trap>,
    /// Only paging tokens of this generation are honoured.
    generation: u64,
    /// The end of each block that a trap began.
    blocks: BTreeMap<Trap, Timestamp>,
    refusals: Vec<String>,
    silent_mistakes: Vec<String>,
}

/// A handle on one account with one product. Clones share it.
#[derive(Clone)]
pub struct Saas {
    product: Product,
    state: Arc<Mutex<State>>,
    clock: Clock,
    traffic: Arc<Traffic>,
}

impl Saas {
    /// An account with no events, which accepts the credentials in [`account`].
    pub fn new(clock: Clock, product: Product) -> Self {
        let state = State { meter: Meter::new(product.vendor().limit), ..State::default() };
        Self { product, state: Arc::new(Mutex::new(state)), traffic: Arc::new(Traffic::new(clock.clone())), clock }
    }

    /// Serves the API and the token endpoint on one loopback port, at the vendor's paths.
    pub fn serve(&self) -> Server {
        serve(Arc::new(self.clone()))
    }

    /// The fault hooks and the request log.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// Whose API this is.
    pub fn product(&self) -> Product {
        self.product
    }

    /// Stores events in one of [`Product::streams`], in this order.
    pub fn add(&self, stream: &str, events: impl IntoIterator<Item = Event>) {
        let vendor = self.product.vendor();
        let stream = vendor.stream(stream).unwrap_or_else(|| panic!("{:?} has no stream `{stream}`", self.product));
        let (now, events) = ((self.clock)(), Vec::from_iter(events));
        let state = &mut *self.state.lock();
        for event in events {
            let row = state.log.add(stream, event, vendor.sort_key, now);
            borrowed::add(vendor, state, row, now);
        }
    }

    /// Replaces the rate limit, from a fresh window on. Logins are not counted.
    pub fn limit_calls(&self, calls: u64, window: SignedDuration) {
        let blocks = self.product.vendor().limit.is_some_and(|limit| limit.blocks);
        self.state.lock().meter = Meter::new(Some(Limit { calls, window, blocks }));
    }

    /// Changes to the other side of one of [`Product::doubts`], or back.
    pub fn flip(&self, doubt: Doubt) {
        assert!(self.product.doubts().contains(&doubt), "{doubt:?} is no doubt about {:?}", self.product);
        let flipped = &mut self.state.lock().flipped;
        if !flipped.remove(&doubt) {
            flipped.insert(doubt);
        }
    }

    /// Arms one of [`Product::traps`]. It springs at its first chance, and only once unless it is said to last.
    pub fn play(&self, trap: Trap) {
        assert!(self.product.traps().contains(&trap), "{trap:?} is no trap of {:?}", self.product);
        self.state.lock().armed.insert(trap);
    }

    /// Ends a trap that lasts, or disarms one that has not sprung.
    pub fn heal(&self, trap: Trap) {
        self.state.lock().armed.remove(&trap);
    }

    /// Whether the trap lasts or has yet to spring, so that a test can tell that it met the trap.
    pub fn is_armed(&self, trap: Trap) -> bool {
        self.state.lock().armed.contains(&trap)
    }

    /// Gives Microsoft 365 a subscription to each content type, older than any event.
    pub fn subscribe_all(&self) {
        self.state.lock().feeds.subscribe_all();
    }

    /// Whether Okta refuses a login that has no DPoP proof. At first it does not. A proof is always honoured.
    pub fn require_dpop(&self, is_required: bool) {
        self.state.lock().logins.dpop.is_required = is_required;
    }

    /// From now on, every access token given out so far is refused as expired.
    pub fn revoke_access_tokens(&self) {
        self.state.lock().logins.revoke();
    }

    /// Every access token given out so far.
    pub fn access_tokens(&self) -> Vec<String> {
        self.state.lock().logins.access_tokens()
    }

    /// The one refresh token that works now.
    pub fn refresh_token(&self) -> String {
        self.state.lock().logins.refresh_token()
    }

    /// Makes every paging token, link and cursor given out so far stale, if [`Product::cursors_expire`].
    pub fn expire_cursors(&self) {
        self.state.lock().generation += 1;
    }

    /// Whether the request is a step of logging in.
    pub fn is_login(&self, request: &Request) -> bool {
        (self.product.vendor().login_paths)().iter().any(|path| path == request.path())
    }

    /// Each request that was refused for being wrong, and why. Throttling, expiry and expected steps are left out.
    pub fn refusals(&self) -> Vec<String> {
        self.state.lock().refusals.clone()
    }

    /// Each request that was wrong and got a 200 all the same, and why.
    pub fn silent_mistakes(&self) -> Vec<String> {
        self.state.lock().silent_mistakes.clone()
    }

    fn respond(&self, request: &Request) -> Reply {
        let (vendor, now) = (self.product.vendor(), (self.clock)());
        let state = &mut *self.state.lock();
        let call = &mut Call::new(request, vendor, state, now);
        if self.is_login(request) {
            let answer = (vendor.log_in)(call);
            return call.conclude(answer);
        }
        if let Err(refusal) = (vendor.admit)(call) {
            return call.conclude(Err(refusal));
        }
        let usage = call.state.meter.charge(now);
        let answer: Answer = match usage {
            Some(usage) if usage.is_over => Err((vendor.throttled)(call, &usage)),
            _ => (vendor.serve)(call),
        };
        call.state.log.note_read(now);
        let headers = usage.filter(|_| !call.flipped(Doubt::NoRateHeaders)).map(|it| (vendor.rate_headers)(call, &it));
        let reply = call.conclude(answer);
        headers.into_iter().flatten().fold(reply, |reply, (name, value)| reply.with_header(name, &value))
    }
}

impl Service for Saas {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| self.respond(request))
    }
}

impl Call<'_> {
    /// Puts a refusal in the vendor's words, and notes it if the caller was at fault.
    fn conclude(&mut self, answer: Answer) -> Reply {
        answer.unwrap_or_else(|refusal: Refusal| {
            if refusal.is_callers_fault {
                let line = self.describe(&format!("{} {}", refusal.status, refusal.why));
                self.state.refusals.push(line);
            }
            refusal.into_reply(self.vendor.error)
        })
    }
}
