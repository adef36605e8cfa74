//! Hands one event after another to the engine, as an entry or for the quarantine.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use tidemark_core::decode::json::Record;
use tidemark_core::model::Fault;
use tidemark_core::model::{Envelope, Taken};
use tidemark_core::net::Aspect;
use tidemark_core::source::Records;
use tidemark_salesforce::level_of;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::cursor::{Cursor, Passed};
use crate::event::{self, Event};
use crate::messages::ProducerEvent;
use crate::org::Org;
use crate::replay_id::ReplayId;
use crate::schema::Schema;

/// For a preview.
const FOUND: [(Aspect, &str); 4] = [
    (Aspect::Items, "events, decoded by their Avro schema"),
    (Aspect::Id, "the event's `id`"),
    (Aspect::Time, "`EventDate`, `CreatedDate`, or a change's `commitTimestamp`"),
    (Aspect::NextPage, "from the last replay id"),
];
/// The position of an event that has no time.
const TIMELESS: i64 = 0;
/// Where repeats are expected while rereading, in milliseconds on either side of an event.
const REACH: i64 = 3_600_000;

/// Serves one poll.
pub(crate) struct Intake<'a> {
    org: &'a Org,
    /// The positions at which repeats are expected, and whether they are among events with no time too.
    expected: Range<i64>,
    expects_timeless: bool,
    /// Why each cannot be used. The next poll asks for them again.
    unusable_schemas: BTreeMap<String, String>,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(org: &'a Org) -> Self {
        Self { org, expected: 0..0, expects_timeless: false, unusable_schemas: BTreeMap::new() }
    }

    /// `cursor` is the position before the event.
    pub(crate) async fn take(
        &mut self,
        raw: &ProducerEvent,
        replay_id: Option<&ReplayId>,
        cursor: &Cursor,
        reading: &mut Records<'_>,
    ) -> Result<Passed, Fault> {
        let id = &replay_id.map(ReplayId::to_string).unwrap_or_default();
        let key = [&raw.id, id].into_iter().find(|key| !key.is_empty()).ok_or_else(|| {
            Fault::Failed("the Pub/Sub API sent an event with neither an id nor a replay id; check `endpoint`".into())
        })?;
        // A publisher may choose the id, and so may use one twice.
        let version = xxh3_128(&raw.payload);
        let hides_values = self.org.hides_values;
        let passed = |position: i64, published, is_new: bool| {
            // A guess at a hidden value could be tested against a hash of the payload.
            let seeds =
                if hides_values { [position as u64, version as u64] } else { [version as u64, position as u64] };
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
                self.expect_repeats_around(TIMELESS, cursor, reading).await?;
                let reason = format!("the event at replay id {id} cannot be decoded: {reason}");
                let is_new =
                    reading.misfits().bytes(event::envelope(raw, key).as_bytes(), TIMELESS, &reason) == Taken::New;
                return Ok(passed(TIMELESS, None, is_new));
            }
        };
        let position = event.position.unwrap_or(TIMELESS);
        self.expect_repeats_around(position, cursor, reading).await?;
        // The stand-by is the same on a resend, since that starts from the same cursor.
        let stand_by = cursor.read_through().unwrap_or(Timestamp::UNIX_EPOCH);
        let (time, level) = (event.happened.unwrap_or(stand_by), level_of(&record, &schema.level_signals));
        for (aspect, how) in FOUND {
            self.org.api.client.http.explain(aspect, || how.to_owned());
        }
        let envelope = Envelope::timed(&record, event.happened, stand_by).position(position).level(level);
        let is_new = reading.hand_over(envelope.key(key, &format!("{version:x}"))) == Taken::New;
        if let Some(kind) = event.gap_type.as_ref().filter(|_| is_new) {
            reading.gap(format!("Salesforce sent a {kind:.32} event of {time} in place of changes that it left out"));
        }
        Ok(passed(position, event.published, is_new))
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

    /// While rereading, has what was delivered passed. Times alone would also pass an event that came late.
    async fn expect_repeats_around(
        &mut self,
        position: i64,
        cursor: &Cursor,
        reading: &mut Records<'_>,
    ) -> Result<(), Fault> {
        if !cursor.is_rereading() {
            return Ok(());
        }
        if position == TIMELESS && !std::mem::replace(&mut self.expects_timeless, true) {
            reading.repeats().expect_too(TIMELESS..TIMELESS + 1).await?;
        } else if position != TIMELESS && !self.expected.contains(&position) {
            self.expected = position - REACH..position + REACH;
            reading.repeats().expect(self.expected.clone()).await?;
        }
        Ok(())
    }
}
