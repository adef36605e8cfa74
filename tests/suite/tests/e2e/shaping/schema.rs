//! `tidemark schema`.

use serde_json::Value;
use tidemark_core::config::{Config, yaml_as_json};
use tidemark_tests::world::World;

/// It is only parsed, never run.
const EXAMPLE: &str = r#"
state: dynamodb://tidemark
quarantine: s3://bucket/tidemark
allow_overlap: true
monitor: {every: 5m, per_feed_metrics: true}
loki: {url: "http://127.0.0.1:1", tenant: a, username: u, password: "${TOKEN}", labels: {team: a}, max_age: 7d,
  max_line_bytes: 65536, slots: 192, structured_metadata: true, max_bytes_per_second: 9, max_stream_bytes_per_second: 9}
orgs:
  prod: {login_url: "http://127.0.0.1:1", client_id: a, client_secret: b, api_reserve: 20%, environment: production}
sources:
  elf:
    type: eventlogfile
    org: prod
    every: 15m
    interval: Hourly
    event_types: ["*", {name: API, sample: 0.1, metadata_fields: [URI], labels: {METHOD: [GET]}}]
    exclude: [Login]
    lookback: 24h
    settle_window: 5m
    transforms:
      - {action: hash, fields: [USER_NAME], salt: s, name: users}
      - {action: drop_row, match: {URI: "/health*"}}
      - {action: regex_replace, fields: [URI], pattern: a, replacement: b}
  audit:
    type: eventlog_objects
    objects: [LoginHistory, {name: LoginEvent, timestamp_field: EventDate, big_object: true, sweep_after: 1h, sample: 1}]
  debug: {type: apexlog, users: [ann@example.com], max_body_bytes: 1000, stall_after: 1h, sample: 0.5}
  stream: {type: pubsub, topics: [{name: /event/ApiAnomalyEvent, sample: 0.5}], idle: 3s, endpoint: "http://127.0.0.1:1"}
  orders: {type: cosmos, endpoint: "http://127.0.0.1:1", key: "${KEY}", database: shop, container: orders,
    start: beginning, skip_after_failures: 36, skip_after: 6m}
  crm:
    type: http
    url: http://127.0.0.1:1/events
    headers: {Authorization: "Bearer ${TOKEN}"}
    items_field: items
    id_field: id
    timestamp_field: created_at
    watermark: {type: integer, from: id, param: since, start: 0, max_jump: 100000}
    paging: {type: watermark}
"#;

/// The keys in `value` for which `schema` has no place.
fn unknown_keys(schema: &Value, value: &Value) -> Vec<String> {
    let for_its_type = |case: &&Value| case["if"]["properties"]["type"]["const"] == value["type"];
    let schema =
        schema["allOf"].as_array().and_then(|all| all.iter().find(for_its_type)).map_or(schema, |it| &it["then"]);
    let in_member = |(key, member): (&String, &Value)| {
        let place = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
        if place.is_object() { unknown_keys(place, member) } else { vec![key.clone()] }
    };
    match value {
        Value::Object(members) => members.iter().flat_map(in_member).collect(),
        Value::Array(items) => items.iter().flat_map(|item| unknown_keys(&schema["items"], item)).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn the_schema_is_json_and_knows_every_source_type_and_key_of_a_full_config() {
    let unknown_in =
        |schema: &Value, text: &str| unknown_keys(schema, &yaml_as_json("example", text.as_bytes()).unwrap());
    assert_eq!(Config::parse("example", EXAMPLE.as_bytes()).map(|config| config.source_names().len()).unwrap(), 6);

    let schema: Value = serde_json::from_str(&World::new("").cli(&["schema"]).assert_status(0).stdout).unwrap();

    assert_eq!(unknown_in(&schema, EXAMPLE), [""; 0]);
    assert_eq!(unknown_in(&schema, &EXAMPLE.replace("idle:", "users:")), ["users"]);
}
