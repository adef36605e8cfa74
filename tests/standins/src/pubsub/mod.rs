//! Salesforce's Pub/Sub API: topics with 72 hours of events, flow control, keepalives and the error trailers.
//!
//! [`PubSub::serve`] puts it on HTTP/2, and [`PubSub::channel`] serves it inside the caller's own task.

mod avro;
mod bus;
mod grpc;
mod schemas;
mod server;
mod subscription;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::SignedDuration;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use self::bus::Bus;
pub use self::bus::{Failure, Rpc, Settings, Start, Usage};
pub use self::grpc::Channel;
pub use self::schemas::{change_event_schema, event_schema};
pub use self::server::GrpcServer;
use crate::Salesforce;
use crate::salesforce::Object;

/// Waits for at most so long. It may end early.
type Pause = Arc<dyn Fn(Duration) -> BoxFuture<'static, ()> + Send + Sync>;

/// A handle on one org's event bus. Clones share it.
#[derive(Clone)]
pub struct PubSub {
    org: Salesforce,
    bus: Arc<Mutex<Bus>>,
    changed: Arc<watch::Sender<()>>,
    pause: Pause,
}

impl PubSub {
    /// A bus with no topics, which lives by the org's clock and takes its tokens. It waits on tokio's timer.
    pub fn new(org: &Salesforce) -> Self {
        let pause: Pause = Arc::new(|length| Box::pin(tokio::time::sleep(length)));
        Self { org: org.clone(), bus: Arc::default(), changed: Arc::new(watch::Sender::new(())), pause }
    }

    /// Replaces the timer that a subscription with nothing to send waits on, for a clock that is moved by hand.
    pub fn with_pause(self, pause: impl Fn(Duration) -> BoxFuture<'static, ()> + Send + Sync + 'static) -> Self {
        Self { pause: Arc::new(pause), ..self }
    }

    /// Adds a topic, or gives one a new schema. Returns the schema's id.
    pub fn define(&self, topic: &str, schema: &Value) -> String {
        // The org lists each event among its objects.
        self.org.define(Object::big(topic.rsplit('/').next().expect("a path")));
        self.bus.lock().define(topic, schema)
    }

    /// As [`Self::define`], for a channel: GetTopic gives no schema id.
    pub fn define_channel(&self, topic: &str, schema: &Value) {
        let mut bus = self.bus.lock();
        bus.define(topic, schema);
        bus.topics.entry(topic.to_owned()).or_default().is_channel = true;
    }

    /// Publishes `fields` in the topic's schema, where those left out are null. Returns the replay id in base64.
    pub fn publish(&self, topic: &str, fields: &Value) -> String {
        let (schema_id, schema) = self.bus.lock().schema_of(topic);
        self.publish_bytes(topic, &schema_id, avro::encode(&schema, fields))
    }

    /// Publishes any payload under any schema id.
    pub fn publish_bytes(&self, topic: &str, schema_id: &str, payload: Vec<u8>) -> String {
        let now = self.org.now();
        self.change(|bus| bus.publish(topic, None, schema_id, payload, now))
    }

    /// As [`Self::publish`], with an event id of the publisher's choice.
    pub fn publish_as(&self, topic: &str, id: &str, fields: &Value) -> String {
        let ((schema_id, schema), now) = (self.bus.lock().schema_of(topic), self.org.now());
        self.change(|bus| bus.publish(topic, Some(id), &schema_id, avro::encode(&schema, fields), now))
    }

    /// Keeps the events but gives them new replay ids, so that every id given out so far is refused.
    pub fn move_org(&self) {
        self.change(|bus| bus.epoch += 1);
    }

    /// Drops every event, as a move of the org may, and gives out replay ids from the first one again.
    pub fn empty(&self) {
        self.change(|bus| {
            bus.topics.values_mut().for_each(|topic| topic.log.clear());
            bus.earlier_positions += std::mem::take(&mut bus.last_position);
        });
    }

    /// Changes settings, for open subscriptions too.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        self.change(|bus| change(&mut bus.settings));
    }

    /// Fails the next `count` calls of one kind.
    pub fn fail_next(&self, count: usize, rpc: Rpc, failure: Failure) {
        self.bus.lock().failures.extend(std::iter::repeat_n((rpc, failure), count));
    }

    /// Ends a subscription with `failure` in its trailers, once `events` more events have been sent.
    pub fn break_after(&self, events: usize, failure: Failure) {
        self.change(|bus| bus.breaks.push_back((events, failure)));
    }

    /// Silences a subscription for `length`, once `events` more events have been sent.
    pub fn pause_after(&self, events: usize, length: SignedDuration) {
        assert!(events > 0, "`seek_time` is the pause before a first event");
        self.change(|bus| bus.pauses.push_back((events, length)));
    }

    /// Drops the failures, breaks and pauses that are still to come.
    pub fn clear_faults(&self) {
        self.change(|bus| (bus.failures, bus.breaks, bus.pauses) = Default::default());
    }

    /// What it has done so far.
    pub fn usage(&self) -> Usage {
        self.bus.lock().usage.clone()
    }

    async fn wait(&self, length: SignedDuration) {
        let until = self.org.now() + length;
        while self.org.now() < until {
            (self.pause)(until.duration_since(self.org.now()).unsigned_abs()).await;
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Bus) -> T) -> T {
        let result = change(&mut self.bus.lock());
        self.changed.send_replace(());
        result
    }
}
