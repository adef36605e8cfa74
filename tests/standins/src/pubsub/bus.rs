//! The state of one org's event bus.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tonic::{Code, Status};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::wire::ProducerEvent;

pub(super) const RETENTION: SignedDuration = SignedDuration::from_hours(72);

#[derive(Clone, Debug)]
pub struct Settings {
    /// The most events in one response.
    pub batch_size: usize,
    /// How long a subscription with credits and no events is silent.
    pub keepalive_after: SignedDuration,
    /// How long a new subscription takes to find its place.
    pub seek_time: SignedDuration,
    /// Topics that the user may not subscribe to.
    pub forbidden: BTreeSet<String>,
    /// How long GetSchema takes.
    pub schema_time: SignedDuration,
    /// How long each kilobyte of a reply takes to arrive.
    pub kilobyte_time: SignedDuration,
    /// Whether an id that has expired, or that was never given out, is taken at its number.
    pub takes_any_id: bool,
    /// Whether events come with an empty replay id.
    pub omits_replay_ids: bool,
    /// Whether a response with no events and the newest id is also sent first of all, and when credits run out.
    pub has_early_keepalives: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 40,
            keepalive_after: SignedDuration::from_secs(270),
            seek_time: SignedDuration::ZERO,
            forbidden: BTreeSet::new(),
            schema_time: SignedDuration::ZERO,
            kilobyte_time: SignedDuration::ZERO,
            takes_any_id: false,
            omits_replay_ids: false,
            has_early_keepalives: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rpc {
    GetTopic,
    GetSchema,
    Subscribe,
}

/// A gRPC status, and what follows the prefix in its `error-code` trailer. The codes for an internal error, a
/// limit, a forbidden or changed topic, a blank schema id, a bad count and a lack of credits are guesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure(Code, &'static str);

impl Failure {
    /// The server ends the stream, and says that all is well.
    pub const CLOSED: Self = Self(Code::Ok, "");
    pub const BLANK_SCHEMA_ID: Self = Self(Code::InvalidArgument, "schema.validation.failed");
    pub const UNAVAILABLE: Self = Self(Code::Unavailable, "service.unavailable");
    pub const INTERNAL: Self = Self(Code::Internal, "subscription.internal.error");
    pub const BAD_TOKEN: Self = Self(Code::Unauthenticated, "service.auth.error");
    pub const OVER_LIMIT: Self = Self(Code::ResourceExhausted, "subscription.limit.exceeded");
    pub const FORBIDDEN: Self = Self(Code::PermissionDenied, "subscription.topic.cannot.subscribe");
    pub const NO_TOPIC: Self = Self(Code::NotFound, "topic.not.found");
    pub const NO_SCHEMA: Self = Self(Code::Unavailable, "schema.api.unavailable");
    pub const BAD_REPLAY_ID: Self = Self(Code::InvalidArgument, "subscription.fetch.replayid.corrupted");
    pub const INVALID_REPLAY_ID: Self = Self(Code::InvalidArgument, "subscription.fetch.replayid.validation.failed");
    pub const BAD_COUNT: Self = Self(Code::InvalidArgument, "subscription.fetch.requested.events.invalid");
    pub const OTHER_TOPIC: Self = Self(Code::InvalidArgument, "subscription.fetch.topic.mismatch");
    pub const NO_CREDITS: Self = Self(Code::DeadlineExceeded, "subscription.fetch.request.timeout");

    pub(super) fn saying(self, message: &str) -> Status {
        let (mut status, code) = (Status::new(self.0, message), format!("sfdc.platform.eventbus.grpc.{}", self.1));
        status.metadata_mut().insert("error-code", code.parse().expect("an ASCII code"));
        status
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        failure.saying("The request could not be completed.")
    }
}

/// Where a subscription asked to start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Latest,
    Earliest,
    /// A replay id in base64.
    After(String),
}

/// Counts of what a bus has done.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Each subscription in order, refused or not.
    pub starts: Vec<Start>,
    pub events_sent: usize,
    pub keepalives: usize,
    pub schemas_served: usize,
    /// The most credits that a subscriber has asked to have at once.
    pub most_credits: usize,
}

#[derive(Default)]
pub(super) struct Topic {
    pub schema_id: String,
    /// A channel carries events of several types, and has no schema of its own.
    pub is_channel: bool,
    /// When each position was given out, and its event unless it was a keepalive's.
    pub log: BTreeMap<u64, (Timestamp, Option<ProducerEvent>)>,
}

#[derive(Default)]
pub(super) struct Bus {
    pub settings: Settings,
    pub usage: Usage,
    pub topics: BTreeMap<String, Topic>,
    pub schemas: BTreeMap<String, Value>,
    pub failures: Vec<(Rpc, Failure)>,
    pub breaks: VecDeque<(usize, Failure)>,
    pub pauses: VecDeque<(usize, SignedDuration)>,
    /// Those of buses that were emptied, so that event ids never repeat.
    pub earlier_positions: u64,
    pub epoch: u16,
    pub last_position: u64,
}

impl Bus {
    pub(super) fn define(&mut self, topic: &str, schema: &Value) -> String {
        let id = format!("{:016x}", xxh3_64(schema.to_string().as_bytes()));
        self.schemas.insert(id.clone(), schema.clone());
        self.topics.entry(topic.to_owned()).or_default().schema_id = id.clone();
        id
    }

    pub(super) fn schema_of(&self, topic: &str) -> (String, Value) {
        let id = &self.topics[topic].schema_id;
        (id.clone(), self.schemas[id].clone())
    }

    pub(super) fn publish(
        &mut self,
        topic: &str,
        id: Option<&str>,
        schema_id: &str,
        payload: Vec<u8>,
        now: Timestamp,
    ) -> String {
        let number = self.earlier_positions + self.last_position;
        let id = id.map_or_else(|| format!("{:032x}", xxh3_128(&number.to_be_bytes())), str::to_owned);
        let position = self.append(topic, Some(ProducerEvent { id, schema_id: schema_id.to_owned(), payload }), now);
        BASE64_STANDARD.encode(self.replay_id(position))
    }

    pub(super) fn append(&mut self, topic: &str, event: Option<ProducerEvent>, now: Timestamp) -> u64 {
        // Real ids have gaps.
        self.last_position += 7;
        self.topics.get_mut(topic).expect("a defined topic").log.insert(self.last_position, (now, event));
        self.last_position
    }

    pub(super) fn replay_id(&self, position: u64) -> Vec<u8> {
        [&position.to_be_bytes()[..], &self.epoch.to_be_bytes()].concat()
    }

    /// `None` for an id that has expired, or that this topic never gave out.
    pub(super) fn position_of(&self, topic: &str, replay_id: &[u8], now: Timestamp) -> Option<u64> {
        let position = u64::from_be_bytes(*replay_id.first_chunk()?);
        if self.settings.takes_any_id {
            return Some(position);
        }
        let (given_out, _) = self.topics[topic].log.get(&position)?;
        (self.replay_id(position) == replay_id && now < *given_out + RETENTION).then_some(position)
    }

    pub(super) fn take_failure(&mut self, rpc: Rpc) -> Option<Failure> {
        let index = self.failures.iter().position(|(planned, _)| *planned == rpc)?;
        Some(self.failures.remove(index).1)
    }
}
