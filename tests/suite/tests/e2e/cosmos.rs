//! What the tests of the Cosmos DB change feed share.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use tidemark_standins::cosmos::{generated_id, is_read, range_of};
use tidemark_standins::{Cosmos, Request, Server};
use tidemark_tests::world::{Storage, World};

pub(crate) const ORDERS: &str = "orders";

/// A world whose one source reads a container.
pub(crate) struct Shop {
    world: World,
    pub cosmos: Cosmos,
    server: Server,
}

impl Shop {
    pub(crate) fn new(ranges: u32, settings: Value) -> Self {
        Self::within(World::new(""), ranges, settings)
    }

    pub(crate) fn stored_in(storage: Storage, ranges: u32, settings: Value) -> Self {
        Self::within(World::new("").stored_in(storage), ranges, settings)
    }

    pub(crate) fn within(world: World, ranges: u32, settings: Value) -> Self {
        let cosmos = Cosmos::new(world.standin_clock(), ranges);
        let mut shop = Self { world, server: cosmos.serve(), cosmos };
        shop.set_source(settings);
        shop
    }

    /// The keys that every source needs, with `settings` over them. A null removes a key.
    pub(crate) fn set_source(&mut self, settings: Value) {
        let account = self.cosmos.settings();
        let mut source = json!({
            "type": "cosmos",
            "endpoint": self.server.url(),
            "key": account.key,
            "database": account.database,
            "container": account.container,
        });
        let keys = source.as_object_mut().unwrap();
        keys.extend(settings.as_object().unwrap().clone());
        keys.retain(|_, value| !value.is_null());
        self.world.sources = format!("{ORDERS}: {source}");
    }

    /// The settings that replace the key with the tenant's application.
    pub(crate) fn entra(&self) -> Value {
        let account = self.cosmos.settings();
        json!({"key": null, "entra": {
            "tenant_id": account.tenant_id,
            "client_id": account.client_id,
            "client_secret": account.client_secret,
            "authority": self.server.url(),
        }})
    }

    /// Adds documents to a range, and gives their ids.
    pub(crate) fn add(&self, range: usize, count: u32) -> Vec<String> {
        self.cosmos.generate(range, count).map(generated_id).collect()
    }

    pub(crate) fn add_to_each(&self, ranges: usize, count: u32) -> Vec<String> {
        (0..ranges).flat_map(|range| self.add(range, count)).collect()
    }

    pub(crate) fn is_read_of(&self, range: usize) -> impl Fn(&Request) -> bool + Send + Sync + use<> {
        let id = self.cosmos.range_id(range);
        move |request| is_read(request) && range_of(request) == Some(&id)
    }

    /// One header of each logged read of a range. Empty where it was not sent.
    pub(crate) fn sent(&self, range: usize, header: &str) -> Vec<String> {
        let (id, mut requests) = (self.cosmos.range_id(range), self.cosmos.traffic().requests());
        requests.retain(|it| it.headers.get("x-ms-documentdb-partitionkeyrangeid").is_some_and(|given| *given == *id));
        requests.iter().map(|it| it.headers.get(header).map_or("", |value| value.to_str().unwrap()).into()).collect()
    }

    /// One attribute of the checkpoint.
    pub(crate) fn stored(&self, attribute: &str) -> Value {
        self.checkpoints.get(ORDERS)[attribute].clone()
    }

    /// Each slice's etag, in the order of their keys.
    pub(crate) fn etags(&self) -> Value {
        self.checkpoints.cursor(ORDERS)["etags"].as_object().into_iter().flat_map(|map| map.values()).cloned().collect()
    }

    #[track_caller]
    pub(crate) fn assert_delivered_once(&self, ids: &[Vec<String>]) {
        self.assert_shown("id", ids.concat());
        self.assert_nothing_sent_twice();
    }
}

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Shop {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
