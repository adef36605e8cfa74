//! A world with an event bus in this process, whose clock runs while a subscription has nothing to send.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, Reply};
use tidemark_core::net::Runtime;
use tidemark_core::operate::Flag;
use tidemark_core::storage::blobs::Blobs;
use tidemark_core::storage::store::MemoryStore;
use tidemark_standins::PubSub;
use tidemark_standins::pubsub::{Start, event_schema};
use tidemark_tests::world::{AMPLE, World, secs};

pub(super) const TOPIC: &str = "/event/LoginEventStream";
pub(super) const KEY: &str = "stream:/event/LoginEventStream";
/// Too short to wait for a keepalive.
pub(super) const BRIEF: SignedDuration = secs(60);
/// Small enough for other feeds to get a turn within `idle`.
const TICK: SignedDuration = SignedDuration::from_millis(100);

pub(super) fn schema() -> Value {
    event_schema("LoginEventStream", &[("EventDate", "long"), ("Name", "string"), ("Status", "string")])
}

pub(super) fn names(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("e{number}")).collect()
}

pub(super) fn source(endpoint: &str, settings: &str) -> String {
    format!("stream: {{type: pubsub, endpoint: '{endpoint}', {settings}}}")
}

pub(super) struct Stream {
    pub world: World,
    pub bus: PubSub,
    app: App,
    executor: tokio::runtime::Runtime,
}

impl Stream {
    pub(super) fn new() -> Self {
        Self::with(&format!("topics: [{TOPIC}]"), |_| {})
    }

    /// `on_tick` is called each time that the clock moves.
    pub(super) fn with(settings: &str, on_tick: impl Fn(&PubSub) + Send + Sync + 'static) -> Self {
        let world = World::new("");
        let (clock, bus) = (world.clock().clone(), PubSub::new(&world.salesforce));
        bus.define(TOPIC, &schema());
        let bus = bus.clone().with_pause(move |_| {
            clock.advance(TICK);
            on_tick(&bus);
            Box::pin(tokio::task::yield_now())
        });
        let app = App::new(Runtime::system().with_clock(Arc::new(world.clock().clone())))
            .with_source_type(tidemark_pubsub::PubSub::default().with_channel(bus.channel()));
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut stream = Self { world, bus, app, executor };
        stream.set(settings);
        stream
    }

    pub(super) fn stored_in(self, blobs: Arc<dyn Blobs>) -> Self {
        Self { app: self.app.with_storage(Arc::new(MemoryStore::default()), blobs), ..self }
    }

    /// The channel takes every call, so nothing is sent to this endpoint.
    pub(super) fn set(&mut self, settings: &str) {
        self.world.sources = source("http://127.0.0.1:1", settings);
    }

    /// Returns the last replay id.
    pub(super) fn publish(&self, numbers: Range<u32>) -> String {
        let event = |name| json!({"CreatedDate": self.salesforce.now().as_millisecond(), "Name": name});
        names(numbers).into_iter().fold(String::new(), |_, name| self.bus.publish(TOPIC, &event(name)))
    }

    pub(super) fn poll(&self) -> Reply {
        self.poll_for(AMPLE)
    }

    pub(super) fn poll_for(&self, budget: SignedDuration) -> Reply {
        let config = Config::parse("tidemark.yaml", self.config_text().as_bytes()).unwrap();
        let event = Event::new("stream", None);
        let run = Box::pin(self.app.run(&config, &event, self.now() + budget));
        let reply = self.executor.block_on(async { tokio::time::timeout(Duration::from_secs(120), run).await });
        assert!(!self.bus.usage().starts.contains(&Start::Latest), "nothing may ever start from LATEST");
        reply.expect("the run hangs").unwrap()
    }

    pub(super) fn replay_id(&self) -> Value {
        self.checkpoints.cursor(KEY)["replay_id"].clone()
    }

    pub(super) fn incidents(&self) -> Vec<&'static str> {
        ["gap", "cursor_reset"].into_iter().filter(|flag| !self.checkpoints.get(KEY)[flag].is_null()).collect()
    }

    /// What `status` shows, over all feeds.
    pub(super) fn flags(&self) -> Vec<Flag> {
        let health = self.call(async |app, config| app.health(config).await.unwrap());
        health.feeds.into_iter().flat_map(|feed| feed.flags).collect()
    }

    /// Stores a cursor as a run would have, and not as an edit.
    pub(super) fn store_cursor(&self, cursor: &Value) {
        let text = cursor.to_string();
        self.checkpoints.set(KEY, "cursor_digest", format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes())));
        self.checkpoints.set(KEY, "last_good", text.clone());
        self.checkpoints.set(KEY, "cursor", text);
    }

    #[track_caller]
    pub(super) fn assert_delivered_once(&self, numbers: Range<u32>) {
        self.assert_shown("Name", names(numbers));
        self.assert_nothing_sent_twice();
    }
}

impl Deref for Stream {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
