//! Schemas in the shapes that Salesforce gives them.

use serde_json::{Value, json};

/// A platform event or a monitoring stream: `CreatedDate`, then these optional fields, each with its Avro type.
pub fn event_schema(name: &str, fields: &[(&str, &str)]) -> Value {
    let created = json!({"name": "CreatedDate", "type": "long", "doc": "CreatedDate:DateTime"});
    record(name, [created].into_iter().chain(fields.iter().map(|(name, kind)| optional(name, json!(kind)))))
}

/// A change event whose fields are: 0 the header, 1 `Name`, 2 `Phone`, 3 `BillingAddress`, 4 `ShippingAddress`
/// and 5 `CreatedDate`. An address has `Street`, `City` and `Latitude`.
pub fn change_event_schema(name: &str) -> Value {
    let strings = json!({"type": "array", "items": "string"});
    let symbols = "CREATE UPDATE DELETE UNDELETE GAP_CREATE GAP_UPDATE GAP_DELETE GAP_UNDELETE GAP_OVERFLOW";
    let change = json!({"type": "enum", "name": "ChangeType", "symbols": Value::from_iter(symbols.split(' '))});
    let header = [
        ("entityName", json!("string")),
        ("recordIds", strings.clone()),
        ("changeType", change),
        ("commitTimestamp", json!("long")),
        ("commitNumber", json!("long")),
        ("nulledFields", strings.clone()),
        ("diffFields", strings.clone()),
        ("changedFields", strings),
    ];
    let header = record("ChangeEventHeader", header.map(|(name, kind)| json!({"name": name, "type": kind})));
    let address = [("Street", "string"), ("City", "string"), ("Latitude", "double")];
    let fields = [
        json!({"name": "ChangeEventHeader", "type": header}),
        optional("Name", json!("string")),
        optional("Phone", json!("string")),
        optional("BillingAddress", record("Address", address.map(|(name, kind)| optional(name, json!(kind))))),
        optional("ShippingAddress", json!("com.sforce.eventbus.Address")),
        optional("CreatedDate", json!("long")),
    ];
    record(name, fields)
}

fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "record", "name": name, "namespace": "com.sforce.eventbus", "fields": Value::from_iter(fields)})
}

fn optional(name: &str, kind: Value) -> Value {
    json!({"name": name, "type": ["null", kind], "default": null})
}
