//! Reads a subscription until the topic is caught up.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::json::Record;
use tidemark_core::time::{TimeExt, show_duration};
use tidemark_core::{Facts, Fault, Steps};
use tidemark_salesforce::level_of;
use xxhash_rust::xxh3::xxh3_128;

use crate::api::{CREDITS, Subscription};
use crate::cursor::{Cursor, ReplayId};
use crate::error::{CallError, Kind};
use crate::event::{self, Event};
use crate::feed::{SKEW, TopicFeed};
use crate::messages::ConsumerEvent;
use crate::org::{KEEPALIVE_PATIENCE, Org};
use crate::schema::Schema;

/// Where the ledger files an event that has no time.
const TIMELESS: i64 = 0;
/// How much of the ledger is held while rereading, in milliseconds on either side of an event.
const RECALL_REACH: i64 = 3_600_000;
/// A `Date` header drops the fraction of its second, and takes a while to arrive.
const CLOCK_ERROR: Duration = Duration::from_secs(5);

/// One poll's reading, over one subscription or several.
pub(crate) struct Drain<'a> {
    org: &'a Org,
    pub cursor: Cursor,
    has_had_events: bool,
    /// The places of the ledger that are in memory.
    recalled: Range<i64>,
    /// Why each cannot be used. The next poll asks for them again.
    unusable_schemas: BTreeMap<String, String>,
}

impl<'a> Drain<'a> {
    pub(crate) fn new(org: &'a Org, cursor: Cursor) -> Self {
        Self { org, cursor, has_had_events: false, recalled: 0..0, unusable_schemas: BTreeMap::new() }
    }

    pub(crate) async fn until_caught_up(
        &mut self,
        mut subscription: Subscription,
        steps: &mut Steps<'_, TopicFeed>,
    ) -> Result<(), CallError> {
        let mut has_answered = false;
        loop {
            let response = match subscription.next(self.org.idle).await? {
                Some(response) => response,
                None if self.wants_keepalive(steps.now()) && self.org.may_await_keepalive() => {
                    subscription.next(KEEPALIVE_PATIENCE).await?.ok_or_else(no_keepalive)?
                }
                None => break,
            };
            has_answered = true;
            if response.events.is_empty() {
                // Only a keepalive's id is sure to have no unsent event before it.
                if let Some(id) = ReplayId::new(&response.latest_replay_id) {
                    self.cursor.refresh(id, self.org.now().await?);
                }
                break;
            }
            if self.take_batch(&response.events, steps).await? {
                break;
            }
        }
        // After so long an outage the id will be refused, and silence may only mean that the refusal is slow.
        let awaits_refusal = self.cursor.replay_id.is_some() && self.cursor.gap_before_earliest(steps.now()).is_some();
        if has_answered || !awaits_refusal {
            self.cursor.catch_up(steps.now());
        }
        Ok(steps.advance(self.cursor.clone()).await?)
    }

    fn wants_keepalive(&self, now: Timestamp) -> bool {
        !self.has_had_events && self.cursor.is_due_for_refresh(now)
    }

    /// True if the subscription has reached the present, which is how a poll of a topic that is never quiet ends.
    async fn take_batch(&mut self, events: &[ConsumerEvent], steps: &mut Steps<'_, TopicFeed>) -> Result<bool, Fault> {
        self.has_had_events = true;
        let (now, mut published) = (self.org.now().await?, None);
        for event in events {
            let id = ReplayId::new(&event.replay_id).ok_or_else(|| {
                Fault::Failed("the Pub/Sub API sent an event with no usable replay id; check `endpoint`".to_owned())
            })?;
            // A publisher may stamp an event as it likes.
            published = self.take(event, &id, steps).await?.filter(|time| *time <= now.plus(SKEW));
            self.cursor.pass(id, published.map(|time| time.min(now)));
            steps.advance(self.cursor.clone()).await?;
        }
        let present = steps.now().plus(self.org.idle)..now.plus(CLOCK_ERROR);
        let has_listened = now >= present.start;
        Ok(has_listened && events.len() < CREDITS && published.is_some_and(|time| present.contains(&time)))
    }

    /// Hands one event over, and says when it was published.
    async fn take(
        &mut self,
        consumed: &ConsumerEvent,
        id: &ReplayId,
        steps: &mut Steps<'_, TopicFeed>,
    ) -> Result<Option<Timestamp>, Fault> {
        let raw = &consumed.event;
        let key = if raw.id.is_empty() { &id.to_string() } else { &raw.id };
        let schema = self.schema(&raw.schema_id).await.map_err(|fault| {
            let remedy = format!("if the schema is gone for good, `tidemark state set` to {id} passes this event");
            Fault::Failed(format!("cannot fetch the schema `{:.64}`: {fault}; {remedy}", raw.schema_id))
        })?;
        let decoded = schema.and_then(|schema| Ok((Event::decode(&schema, &raw.payload)?, schema)));
        let parsed = decoded.as_ref().map_err(String::clone);
        let (record, event, schema) = match parsed.and_then(|(it, schema)| Ok((Record::parse(&it.json)?, it, schema))) {
            Ok(parts) => parts,
            Err(reason) => {
                self.recall_around(TIMELESS, steps).await?;
                let reason = format!("the event at replay id {id} cannot be decoded: {reason}");
                steps.bad_record(event::envelope(raw, key).as_bytes(), TIMELESS, &reason);
                return Ok(None);
            }
        };
        let place = event.published.map_or(TIMELESS, Timestamp::as_millisecond);
        self.recall_around(place, steps).await?;
        // The stand-by is the same on a resend, since that starts from the same cursor.
        let time = event.happened.or(self.cursor.read_through()).unwrap_or(Timestamp::UNIX_EPOCH);
        // A publisher may choose the id, and so may use one twice.
        let version = format!("{:x}", xxh3_128(&raw.payload));
        let level = level_of(&record, &schema.level_signals);
        steps.record(&record, Facts::at(time).key(key, &version).place(place).level(level));
        Ok(event.published)
    }

    async fn schema(&mut self, id: &str) -> Result<Result<Arc<Schema>, String>, Fault> {
        if id.is_empty() {
            return Ok(Err("it names no schema".to_owned()));
        }
        if let Some(reason) = self.unusable_schemas.get(id) {
            return Ok(Err(reason.clone()));
        }
        let schema = self.org.schema(id).await?;
        if let Err(reason) = &schema {
            self.unusable_schemas.insert(id.to_owned(), reason.clone());
        }
        Ok(schema)
    }

    /// While rereading, lets the ledger pass what was delivered. Times alone would also pass an event that came late.
    async fn recall_around(&mut self, place: i64, steps: &mut Steps<'_, TopicFeed>) -> Result<(), Fault> {
        if self.cursor.is_rereading() && !self.recalled.contains(&place) {
            let places = place - RECALL_REACH..place + RECALL_REACH;
            steps.recall(places.clone()).await?;
            self.recalled = places;
        }
        Ok(())
    }
}

fn no_keepalive() -> CallError {
    let waited = show_duration(KEEPALIVE_PATIENCE);
    let remedy = "check for a firewall or a proxy that drops idle connections";
    CallError::new(
        Kind::Lasting,
        format!("the subscription had neither an event nor a keepalive in {waited}; {remedy}"),
    )
}
