//! Objects that are read by query: how one is declared, and how rows get into it.

mod access;
mod big;
mod catalog;
mod event_log;
mod ordinary;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

pub(super) use self::access::grant_all;
pub use self::big::TieOrder;
pub(super) use self::catalog::standard_schemas;
use super::Salesforce;
use super::id::{canonical, record_id};
use super::org::Org;
use super::schema::{Field, FieldType, Row, Schema, Value, whole_second};

/// The `Id` of every row of a Big Object or an Event Log Object.
pub const DUMMY_ID: &str = "000000000000000AAA";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Ordinary,
    Big,
    EventLog,
}

/// An object to add to an org.
#[derive(Clone, Debug)]
pub struct Object {
    name: String,
    kind: Kind,
    key_prefix: &'static str,
    time_field: String,
    whole_seconds: bool,
    only_counts: bool,
    refuses_query_all: bool,
    only_rows_of: Option<String>,
    since: u8,
    fields: Vec<Field>,
}

impl Object {
    /// An ordinary object with an `Id` and one time, kept in whole seconds.
    pub fn ordinary(name: &str, time_field: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: Kind::Ordinary,
            key_prefix: "a00",
            time_field: time_field.to_owned(),
            whole_seconds: true,
            only_counts: false,
            refuses_query_all: false,
            only_rows_of: None,
            since: 0,
            fields: vec![Field::new("Id", FieldType::Id), Field::new(time_field, FieldType::DateTime)],
        }
    }

    /// A Big Object, indexed by `EventDate` and `EventIdentifier`.
    pub fn big(name: &str) -> Self {
        let object = Self { kind: Kind::Big, ..Self::ordinary(name, big::TIME).milliseconds() };
        object.field(big::KEY, FieldType::String).field("CreatedDate", FieldType::DateTime)
    }

    /// An Event Log Object, which has a `Timestamp` and no key.
    pub fn event_log(name: &str) -> Self {
        Self { kind: Kind::EventLog, ..Self::ordinary(name, event_log::TIME).milliseconds() }
    }

    /// Makes times keep their milliseconds.
    pub fn milliseconds(self) -> Self {
        Self { whole_seconds: false, ..self }
    }

    /// Adds a field.
    pub fn field(mut self, name: &str, kind: FieldType) -> Self {
        self.fields.push(Field::new(name, kind));
        self
    }

    /// Adds a field that came with this API version.
    pub fn field_since(mut self, version: u8, name: &str, kind: FieldType) -> Self {
        self.fields.push(Field { since: version, ..Field::new(name, kind) });
        self
    }

    /// Makes an ordinary object refuse `queryAll`.
    pub fn without_query_all(self) -> Self {
        Self { refuses_query_all: true, ..self }
    }

    /// Adds a field that can be selected but not filtered on.
    pub fn unfilterable_field(mut self, name: &str, kind: FieldType) -> Self {
        self.fields.push(Field { filterable: false, ..Field::new(name, kind) });
        self
    }

    fn schema(self) -> Schema {
        Schema {
            name: self.name,
            key_prefix: self.key_prefix.into(),
            fields: self.fields,
            whole_seconds: self.whole_seconds,
            time_field: Some(self.time_field),
            tooling: false,
            since: self.since,
            rules: match self.kind {
                Kind::Ordinary => Box::new(ordinary::Ordinary {
                    only_counts: self.only_counts,
                    refuses_query_all: self.refuses_query_all,
                    only_rows_of: self.only_rows_of,
                }),
                Kind::Big => Box::new(big::BigObject),
                Kind::EventLog => Box::new(event_log::EventLogObject),
            },
        }
    }
}

/// A row to put in an object.
#[derive(Clone, Debug)]
pub struct Record {
    time: Timestamp,
    id: Option<u32>,
    visible_from: Option<Timestamp>,
    values: Vec<(String, serde_json::Value)>,
}

impl Record {
    /// A row whose every time field reads `time`, to the precision that its object keeps.
    pub fn at(time: Timestamp) -> Self {
        Self { time, id: None, visible_from: None, values: Vec::new() }
    }

    /// Gives it a key that sorts by `number`, below those that the org makes up. Those follow no order.
    pub fn key(self, number: u32) -> Self {
        Self { id: Some(number), ..self }
    }

    /// Hides it until the org's clock reads `at`. By default that is its own time, or 25 minutes later in an Event
    /// Log Object.
    pub fn visible_from(self, at: Timestamp) -> Self {
        Self { visible_from: Some(at), ..self }
    }

    /// Sets a field. A time is given in RFC 3339.
    pub fn set(mut self, field: &str, value: impl Into<serde_json::Value>) -> Self {
        self.values.push((field.to_owned(), value.into()));
        self
    }
}

impl Salesforce {
    /// Adds an object, or changes its fields and keeps its rows.
    pub fn define(&self, object: Object) {
        self.org.lock().define(object.schema());
    }

    /// Adds a row and gives its `Id`.
    pub fn insert(&self, object: &str, record: Record) -> String {
        insert(&mut self.org.lock(), object, record)
    }

    /// Adds many rows.
    pub fn insert_all(&self, object: &str, records: impl IntoIterator<Item = Record>) {
        for record in records {
            self.insert(object, record);
        }
    }

    /// Changes one field of a row of an ordinary object.
    pub fn update(&self, object: &str, id: &str, field: &str, value: impl Into<serde_json::Value>) {
        let mut org = self.org.lock();
        let table = org.table_mut(object);
        let change = stored(&table.schema, field, &value.into());
        let row = table.rows.iter_mut().find(|row| row.id == id).unwrap_or_else(|| panic!("{object} has no row {id}"));
        Arc::make_mut(&mut row.values).extend([change]);
    }

    /// Moves a row of an ordinary object to the Recycle Bin, where only `queryAll` sees it.
    pub fn recycle(&self, object: &str, id: &str) {
        self.change_row(object, id, |row| row.is_recycled = true);
    }

    /// Makes replies give null for one field of a row, which queries still find by it. Among rows that share
    /// their Id, it is the last to be added.
    pub fn blank(&self, object: &str, id: &str, field: &str) {
        self.change_row(object, id, |row| row.blank = Some(field.to_owned()));
    }

    fn change_row(&self, object: &str, id: &str, change: impl FnOnce(&mut Row)) {
        let mut org = self.org.lock();
        let row = org.table_mut(object).rows.iter_mut().rfind(|row| row.id == id);
        change(row.unwrap_or_else(|| panic!("{object} has no row {id}")));
    }

    /// Removes a row of an ordinary object.
    pub fn delete(&self, object: &str, id: &str) {
        let mut org = self.org.lock();
        let rows = &mut org.table_mut(object).rows;
        rows.remove(rows.iter().position(|row| row.id == id).unwrap_or_else(|| panic!("{object} has no row {id}")));
    }
}

pub(super) fn insert(org: &mut Org, object: &str, record: Record) -> String {
    org.ids_issued += 1;
    let number = xxh3_64_with_seed(org.settings.org_id.as_bytes(), org.ids_issued) | 1 << 32;
    let table = org.table_mut(object);
    let schema = &table.schema;
    let keyed = schema.rules.has_ids();
    let id = if keyed { record_id(&schema.key_prefix, record.id.map_or(number, u64::from)) } else { DUMMY_ID.into() };

    let times = schema.fields.iter().filter(|field| field.kind == FieldType::DateTime);
    let mut values: BTreeMap<_, _> = times.map(|field| (field.name.clone(), kept_time(schema, record.time))).collect();
    values.insert("Id".into(), Value::Id(id.clone()));
    if schema.field(big::KEY).is_ok() {
        let bits = record.id.map_or_else(|| xxh3_128_with_seed(b"event", number) | 1 << 32, u128::from);
        values.insert(big::KEY.into(), Value::Text(uuid(bits)));
    }
    values.extend(record.values.iter().map(|(field, value)| stored(schema, field, value)));

    let visible_from = record.visible_from.unwrap_or(record.time + schema.rules.usual_delay());
    table.rows.push(Row::new(id.clone(), values, visible_from));
    id
}

fn uuid(bits: u128) -> String {
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn kept_time(schema: &Schema, at: Timestamp) -> Value {
    let milliseconds = if schema.whole_seconds { 0 } else { at.subsec_millisecond() };
    Value::DateTime(whole_second(at) + SignedDuration::from_millis(milliseconds.into()))
}

fn stored(schema: &Schema, field: &str, value: &serde_json::Value) -> (String, Value) {
    let Field { name, kind, .. } = schema.field(field).unwrap_or_else(|error| panic!("{}", error.message));
    let typed = match kind {
        _ if value.is_null() => Some(Value::Null),
        FieldType::Boolean => value.as_bool().map(Value::Boolean),
        FieldType::Int => value.as_i64().map(Value::Int),
        FieldType::Double => value.as_f64().map(Value::Double),
        FieldType::Id | FieldType::Reference => value.as_str().and_then(canonical).map(Value::Id),
        FieldType::DateTime => value.as_str().and_then(|text| text.parse().ok()).map(|at| kept_time(schema, at)),
        _ => value.as_str().map(|text| Value::Text(text.into())),
    };
    (name.clone(), typed.unwrap_or_else(|| panic!("{value} does not fit {}.{name}", schema.name)))
}
