//! From an Avro payload to a line.

use apache_avro::types::Value as Avro;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::{Number, Value, json};
use tidemark_core::model::time::{parse_time, read_time};

use crate::messages::ProducerEvent;
use crate::schema::Schema;

/// Some publishers send 0 or a small number for no date.
const EARLIEST_DATE: Timestamp = Timestamp::constant(946_684_800, 0);

pub(crate) struct Event {
    pub json: String,
    /// The entry's time.
    pub happened: Option<Timestamp>,
    /// When it reached the topic, from which its 72 hours count.
    pub published: Option<Timestamp>,
    /// By which it is found again.
    pub position: Option<i64>,
    /// The `changeType` of a change event that stands in for what Salesforce left out.
    pub gap_type: Option<String>,
}

impl Event {
    pub(crate) fn decode(schema: &Schema, payload: &[u8]) -> Result<Self, String> {
        let mut event = to_json(schema.read(payload)?)?;
        if let Some(header) = event.get_mut("ChangeEventHeader") {
            schema.field_names.expand_in(header);
        }
        let header = event.get("ChangeEventHeader");
        let (happened, published) = match header {
            // The dates beside the header are the changed record's, and may be years old.
            Some(header) => (&header["commitTimestamp"], &Value::Null),
            None => (&event["EventDate"], &event["CreatedDate"]),
        };
        let change_type = header.and_then(|header| header["changeType"].as_str());
        Ok(Self {
            json: event.to_string(),
            happened: time(happened).or_else(|| time(published)),
            published: time(published).or_else(|| time(happened)),
            position: position(published).or_else(|| position(happened)),
            gap_type: change_type.filter(|kind| kind.starts_with("GAP_")).map(str::to_owned),
        })
    }
}

/// An event that cannot be decoded, with all that is needed to try again by hand.
/// It is known by these bytes, so they leave out the replay id, which an org's move changes.
pub(crate) fn envelope(event: &ProducerEvent, id: &str) -> String {
    let payload = BASE64_STANDARD.encode(&event.payload);
    json!({"id": id, "schema_id": event.schema_id, "payload_base64": payload}).to_string()
}

/// Salesforce's own dates are milliseconds since the epoch, but a publisher may use any unit.
fn time(date: &Value) -> Option<Timestamp> {
    let in_any_unit = |text: &str| read_time(text).filter(|time| *time >= EARLIEST_DATE);
    match date {
        Value::String(text) => parse_time(text).ok().or_else(|| in_any_unit(text)),
        Value::Number(count) => in_any_unit(&count.to_string()),
        _ => None,
    }
}

/// Part of a stored format, so it takes every count for milliseconds.
fn position(date: &Value) -> Option<i64> {
    let time = match date {
        Value::String(text) => parse_time(text).ok(),
        _ => Timestamp::from_millisecond(date.as_i64().filter(|count| *count > 0)?).ok(),
    };
    time.map(Timestamp::as_millisecond)
}

fn to_json(value: Avro) -> Result<Value, String> {
    Ok(match value {
        Avro::Null => Value::Null,
        Avro::Boolean(flag) => flag.into(),
        Avro::Int(number) => number.into(),
        Avro::Long(number) => number.into(),
        // By way of its digits, or 0.1 would become 0.10000000149011612.
        Avro::Float(number) => float(number.to_string().parse().unwrap_or(number.into())),
        Avro::Double(number) => float(number),
        Avro::String(text) | Avro::Enum(_, text) => text.into(),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => BASE64_STANDARD.encode(bytes).into(),
        Avro::Union(_, inner) => to_json(*inner)?,
        Avro::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        Avro::Record(fields) => object(fields)?,
        Avro::Map(entries) => {
            // Sorted, so that a resend is the same line.
            let mut entries: Vec<_> = entries.into_iter().collect();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            object(entries)?
        }
        _ => return Err("it holds a type of value that JSON has no form for".to_owned()),
    })
}

fn object(members: Vec<(String, Avro)>) -> Result<Value, String> {
    members.into_iter().map(|(name, value)| Ok((name, to_json(value)?))).collect()
}

/// JSON has no number for NaN or infinity.
fn float(number: f64) -> Value {
    Number::from_f64(number).map_or_else(|| number.to_string().into(), Value::Number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(kind: Value, payload: &[u8]) -> Result<String, String> {
        let schema = json!({"type": "record", "name": "E", "fields": [{"name": "v", "type": kind, "default": [1]}]});
        Event::decode(&Schema::parse(&schema.to_string())?, payload).map(|event| event.json)
    }

    #[test]
    fn every_avro_type_has_one_json_form() {
        for (kind, payload, expected) in [
            (json!("float"), &0.1f32.to_le_bytes()[..], "0.1"),
            (json!("double"), &f64::NAN.to_le_bytes(), r#""NaN""#),
            (json!("long"), &[255, 255, 255, 255, 255, 255, 255, 255, 255, 1], "-9223372036854775808"),
            (json!({"type": "long", "logicalType": "timestamp-millis"}), &[4], "2"),
            (json!("bytes"), &[4, 0, 255], r#""AP8=""#),
            (json!({"type": "map", "values": "int"}), &[4, 2, b'b', 2, 2, b'a', 4, 0], r#"{"a":2,"b":1}"#),
        ] {
            assert_eq!(line(kind, payload), Ok(format!(r#"{{"v":{expected}}}"#)));
        }
    }

    #[test]
    fn wild_lengths_endless_nesting_and_spare_bytes_are_refused() {
        let a_billion = [0x80, 0xa8, 0xd6, 0xb9, 0x07];
        for (kind, payload) in [
            (json!("string"), &a_billion[..]),
            (json!({"type": "array", "items": "null"}), &a_billion),
            (json!(["null", "E"]), &[2; 100_000]),
            (json!("int"), &[2, 2]),
            (json!("int"), &[]),
        ] {
            assert_eq!(line(kind, payload), Err("its payload does not fit its schema".to_owned()));
        }
    }
}
