//! Hands one event after another to the engine, as an entry or for the quarantine.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use tidemark_core::decode::json::Record;
use tidemark_core::engine::{Facts, Steps};
use tidemark_core::model::Fault;
use tidemark_salesforce::level_of;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::cursor::{Cursor, Passed};
use crate::event::{self, Event};
use crate::feed::TopicFeed;
use crate::messages::ProducerEvent;
use crate::org::Org;
use crate::replay_id::ReplayId;
use crate::schema::Schema;

/// Where the ledger files an event that has no time.
const TIMELESS: i64 = 0;
/// How much of the ledger is held while rereading, in milliseconds on either side of an event.
const RECALL_REACH: i64 = 3_600_000;

/// Serves one poll.
pub(crate) struct Intake<'a> {
    org: &'a Org,
    /// The places of the ledger that are in memory.
    recalled: Range<i64>,
    /// Why each cannot be used. The next poll asks for them again.
    unusable_schemas: BTreeMap<String, String>,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(org: &'a Org) -> Self {
        Self { org, recalled: 0..0, unusable_schemas: BTreeMap::new() }
    }

    /// `cursor` is the position before the event.
    pub(crate) async fn take(
        &mut self,
        raw: &ProducerEvent,
        replay_id: Option<&ReplayId>,
        cursor: &Cursor,
        steps: &mut Steps<'_, TopicFeed>,
    ) -> Result<Passed, Fault> {
        let id = &replay_id.map(ReplayId::to_string).unwrap_or_default();
        let key = [&raw.id, id].into_iter().find(|key| !key.is_empty()).ok_or_else(|| {
            Fault::Failed("the Pub/Sub API sent an event with neither an id nor a replay id; check `endpoint`".into())
        })?;
        // A publisher may choose the id, and so may use one twice.
        let version = xxh3_128(&raw.payload);
        let hides_values = self.org.hides_values;
        let passed = |place: i64, published, is_new: bool| {
            // A guess at a hidden value could be tested against a hash of the payload.
            let seeds = if hides_values { [place as u64, version as u64] } else { [version as u64, place as u64] };
            let [fingerprint, other_fingerprint] =
                seeds.map(|seed| format!("{:016x}", xxh3_64_with_seed(raw.id.as_bytes(), seed)));
            Passed { fingerprint, other_fingerprint, published, is_repeat: !is_new }
        };
        let schema = self.schema(&raw.schema_id).await.map_err(|fault| {
            let remedy = format!("if the schema is gone for good, `tidemark state set` to {id} passes this event");
            Fault::Failed(format!("cannot fetch the schema `{:.64}`: {fault}; {remedy}", raw.schema_id))
        })?;
        let decoded = schema.and_then(|schema| Ok((Event::decode(&schema, &raw.payload)?, schema)));
        let parsed = decoded.as_ref().map_err(String::clone);
        let (record, event, schema) = match parsed.and_then(|(it, schema)| Ok((Record::parse(&it.json)?, it, schema))) {
            Ok(parts) => parts,
            Err(reason) => {
                self.recall_around(TIMELESS, cursor, steps).await?;
                let reason = format!("the event at replay id {id} cannot be decoded: {reason}");
                let is_new = steps.bad_record(event::envelope(raw, key).as_bytes(), TIMELESS, &reason);
                return Ok(passed(TIMELESS, None, is_new));
            }
        };
        let place = event.place.unwrap_or(TIMELESS);
        self.recall_around(place, cursor, steps).await?;
        // The stand-by is the same on a resend, since that starts from the same cursor.
        let time = event.happened.or(cursor.read_through()).unwrap_or(Timestamp::UNIX_EPOCH);
        let level = level_of(&record, &schema.level_signals);
        let facts = if event.happened.is_some() { Facts::at(time) } else { Facts::at(time).with_borrowed_time() };
        let is_new = steps.record(&record, facts.key(key, &format!("{version:x}")).place(place).level(level));
        if let Some(kind) = event.gap_type.as_ref().filter(|_| is_new) {
            steps.gap(format!("Salesforce sent a {kind:.32} event of {time} in place of changes that it left out"));
        }
        Ok(passed(place, event.published, is_new))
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
    async fn recall_around(
        &mut self,
        place: i64,
        cursor: &Cursor,
        steps: &mut Steps<'_, TopicFeed>,
    ) -> Result<(), Fault> {
        if cursor.is_rereading() && !self.recalled.contains(&place) {
            let places = place - RECALL_REACH..place + RECALL_REACH;
            steps.recall(places.clone()).await?;
            self.recalled = places;
        }
        Ok(())
    }
}
