//! One Cosmos DB container's change feed over REST, and the Entra ID tenant that issues its tokens.
//!
//! A range is named by its index among the live ranges, in the order of their keys.

mod auth;
mod container;
mod feed;
mod rest;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;

use self::auth::Tenant;
use self::container::Container;
pub use self::container::generated_id;
pub use self::rest::{error, is_range_listing, is_read, is_token_request, range_of, throttled};
pub use self::settings::{FalseEtag, Settings};
use crate::{Clock, Reply, Request, Server, Service, Traffic, serve};

struct Account {
    settings: Settings,
    tenant: Tenant,
    container: Container,
}

/// A handle on one account. Clones share it.
#[derive(Clone)]
pub struct Cosmos {
    account: Arc<Mutex<Account>>,
    clock: Clock,
    traffic: Arc<Traffic>,
}

impl Cosmos {
    /// An account with default settings, whose container is empty and has this many ranges.
    pub fn new(clock: Clock, ranges: u32) -> Self {
        let container = Container::new(0, ranges, clock());
        let account = Account { settings: Settings::default(), tenant: Tenant::default(), container };
        Self { account: Arc::new(Mutex::new(account)), traffic: Arc::new(Traffic::new(clock.clone())), clock }
    }

    /// Serves the account and the tenant on one loopback port.
    pub fn serve(&self) -> Server {
        serve(Arc::new(self.clone()))
    }

    /// The fault hooks and the request log.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The settings in force.
    pub fn settings(&self) -> Settings {
        self.account.lock().settings.clone()
    }

    /// Changes settings, from the next request on.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.account.lock().settings);
    }

    /// Stores an object that has an `id`. If the id is taken, the old version leaves the feed and `range` is ignored.
    pub fn write(&self, range: usize, document: Value) {
        self.write_transaction(range, [document]);
    }

    /// Stores documents under one LSN, so that no page divides them.
    pub fn write_transaction(&self, range: usize, documents: impl IntoIterator<Item = Value>) {
        self.account.lock().container.write(range, documents, (self.clock)());
    }

    /// Puts these very bytes where a document belongs. Any that are not JSON poison each page that holds them.
    /// Returns the number that [`Self::replace_raw`] takes.
    pub fn write_raw(&self, range: usize, bytes: impl AsRef<[u8]>) -> u32 {
        self.account.lock().container.write_raw(range, Bytes::copy_from_slice(bytes.as_ref()), (self.clock)())
    }

    /// Serves other bytes at the same place in the feed.
    pub fn replace_raw(&self, number: u32, bytes: impl AsRef<[u8]>) {
        self.account.lock().container.bodies.insert(number, Bytes::copy_from_slice(bytes.as_ref()));
    }

    /// Adds documents of about 550 bytes to a range, at 16 bytes of memory each.
    /// Returns their numbers, for [`generated_id`].
    pub fn generate(&self, range: usize, count: u32) -> std::ops::Range<u32> {
        self.account.lock().container.generate(range, count, (self.clock)())
    }

    /// Removes a document. Its range's LSN moves on, and the feed shows nothing.
    pub fn delete(&self, id: &str) {
        self.account.lock().container.delete(id);
    }

    /// Takes a range back to an earlier LSN, as a restore or a failover does. The container keeps its `_rid`.
    pub fn restore(&self, range: usize, lsn: u32) {
        self.account.lock().container.restore(range, lsn);
    }

    /// Replaces a range with its halves, each of which goes on from its LSN.
    pub fn split(&self, range: usize) {
        self.account.lock().container.split(range);
    }

    /// Replaces a range and the next with one. Their changes keep their own LSNs.
    pub fn merge(&self, range: usize) {
        self.account.lock().container.merge(range);
    }

    /// Drops the container and makes an empty one of the same name.
    pub fn recreate(&self, ranges: u32) {
        let container = &mut self.account.lock().container;
        *container = Container::new(container.generation + 1, ranges, (self.clock)());
    }

    /// What a request names this range by.
    pub fn range_id(&self, range: usize) -> String {
        self.account.lock().container.ranges[range].id.to_string()
    }

    /// The range's latest LSN.
    pub fn lsn(&self, range: usize) -> u32 {
        self.account.lock().container.ranges[range].lsn
    }

    /// Makes each token issued so far draw a 401.
    pub fn expire_tokens(&self) {
        self.account.lock().tenant.expire_all();
    }

    /// Every access token issued so far.
    pub fn issued_tokens(&self) -> Vec<String> {
        self.account.lock().tenant.tokens()
    }
}

impl Service for Cosmos {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| rest::respond(&mut self.account.lock(), request, (self.clock)()))
    }
}
