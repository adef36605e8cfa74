//! What an analyst uses: the common fields, the export, the dashboards and the detections.

mod common;
mod detections;
mod export;
mod panels;
pub(crate) mod saved;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::loki::Entry;
use tidemark_standins::salesforce::{FieldType, LogFile, Object, Record, csv_file};
use tidemark_tests::world::{Outcomes, World, hours, mins};

use crate::elf::Files;

const ANN: &str = "005Hs00000AbCdE";
const ANN_IN_FULL: &str = "005Hs00000AbCdEIAV";
const BO: &str = "005Hs00000Zyxwv";
const OKTA: &str = "okta: {type: http, preset: okta, url: 'http://127.0.0.1:1', token: not-used}";

fn keys_of(rows: &[Value]) -> Vec<&str> {
    rows[0].as_object().unwrap().keys().map(String::as_str).collect()
}

/// Rows with the same columns, all of one time.
fn file_of(event_type: &str, time: Timestamp, rows: &[Value]) -> String {
    let cells = |(number, row): (usize, &Value)| {
        let own = keys_of(rows).into_iter().map(|name| row[name].as_str().unwrap().to_owned());
        Vec::from_iter([event_type.to_owned(), format!("{time:.3}"), number.to_string()].into_iter().chain(own))
    };
    csv_file(
        &[vec!["EVENT_TYPE", "TIMESTAMP_DERIVED", "REQUEST_ID"], keys_of(rows)].concat(),
        rows.iter().enumerate().map(cells),
    )
}

/// Gives an object the rows' fields, and then the rows.
fn add_rows(world: &World, name: &str, rows: &[Value]) {
    let object = match name {
        "LoginHistory" => Object::ordinary(name, "LoginTime"),
        "SetupAuditTrail" | "User" => Object::ordinary(name, "CreatedDate"),
        "VerificationHistory" => Object::ordinary(name, "VerificationTime"),
        _ if name.ends_with("EventLog") => Object::event_log(name),
        _ if name.contains("Anomaly") || name.starts_with("Cred") || name.starts_with("Session") => {
            Object::ordinary(name, "EventDate")
        }
        _ => Object::big(name),
    };
    let kind = |field: &str| if rows[0][field].is_number() { FieldType::Double } else { FieldType::String };
    world.salesforce.define(keys_of(rows).into_iter().fold(object, |object, field| object.field(field, kind(field))));
    let time = world.now() - mins(if name.ends_with("EventLog") { 90 } else { 20 });
    let record =
        |row: &Value| keys_of(rows).into_iter().fold(Record::at(time), |it, field| it.set(field, row[field].clone()));
    world.salesforce.insert_all(name, rows.iter().map(record));
}

/// The entries that a poll makes of an object's rows.
fn of_object(name: &str, rows: &[Value]) -> Vec<Entry> {
    let world = World::in_real_time(&format!("it: {{type: eventlog_objects, objects: [{name}], lookback: 3h}}"));
    add_rows(&world, name, rows);
    assert_eq!(world.run().assert_caught_up().delivered(), rows.len() as u64, "{name}");
    world.loki.entries()
}

/// The same for a Daily file, which comes a day and a half after its first events.
fn of_file(event_type: &str, rows: &[Value], settings: &str) -> Vec<Entry> {
    let world = World::in_real_time(&format!(
        "it: {{type: eventlogfile, event_types: [{event_type}], lookback: 3d, {settings}}}"
    ));
    let file = file_of(event_type, world.now() - hours(36), rows);
    world.salesforce.add_file(LogFile::daily(event_type, world.day(2), file).created(world.now() - hours(1)));
    assert_eq!(world.run().assert_caught_up().delivered(), rows.len() as u64);
    world.loki.entries()
}

pub(crate) fn okta_event(time: Timestamp, id: &str, name: &str, action: &str, result: &str) -> Value {
    json!({
        "uuid": format!("{name}-{action}-{result}"), "published": time, "eventType": action, "outcome": {"result": result},
        "actor": {"id": id, "alternateId": name}, "client": {"ipAddress": "198.51.100.4"},
    })
}

fn ship_json(world: &World, arguments: &[&str], records: &[Value]) {
    world.write("saved.json", Value::from(records).to_string());
    world.cli(&[&["ship", "saved.json", "--source"], arguments].concat()).assert_status(0);
}

/// `level` and the five, with `-` for one that is absent.
fn described(entry: &Entry) -> String {
    let names = ["level", "user_id", "user_name", "source_ip", "action", "outcome"];
    names.map(|name| entry.metadata.get(name).map_or("-", String::as_str)).join(" ")
}

/// A week in which Ann is in four logs, under three spellings, beside Bo. Each line of hers has `ann-`.
pub(crate) fn week(settings: &str, prepare: impl FnOnce(&mut World)) -> World {
    let trail = "{name: SetupAuditTrail, fields: ['*', CreatedBy.Username]}";
    let mut world = World::in_real_time(&format!(
        "elf: {{type: eventlogfile, event_types: [Login, ReportExport], lookback: 2d, allow_overlap: true, {settings}}}\n\
         audit: {{type: eventlog_objects, objects: [LoginHistory, {trail}]}}\n{OKTA}"
    ));
    world.loki.configure(|loki| loki.query_ingesters_within = hours(7 * 24));
    prepare(&mut world);
    let login = |id, name, ip, status, mark| json!({"USER_ID": id, "USER_NAME": name, "SOURCE_IP": ip, "LOGIN_STATUS": status, "URI": mark});
    let logins = [
        login(ANN, "Ann@Example.com", "203.0.113.7", "LOGIN_NO_ERROR", "ann-1"),
        login(BO, "bo@example.com", "203.0.113.7", "LOGIN_ERROR_INVALID_PASSWORD", "bo-1"),
        login(BO, "=cmd|' /C calc'!A0", "198.51.100.9", "LOGIN_TWOFACTOR_REQ", "bo-2"),
    ];
    let exports = [json!({"USER_ID": ANN, "CLIENT_IP": "Salesforce.com IP", "URI": "ann-2"})];
    for (event_type, hours_ago, rows) in [("Login", 9, &logins[..]), ("ReportExport", 7, &exports)] {
        let (start, file) = (world.hour(hours_ago), file_of(event_type, world.hour(hours_ago), rows));
        world.salesforce.add_file(LogFile::hourly(event_type, start, file).created(start + hours(1)));
    }
    let login = Record::at(world.now() - mins(30)).set("UserId", ANN_IN_FULL).set("SourceIp", "203.0.113.7");
    world.salesforce.insert("LoginHistory", login.set("Status", "Invalid Password").set("Browser", "ann-3"));
    let change = Record::at(world.now() - mins(20)).set("CreatedById", ANN_IN_FULL).set("Action", "PermSetAssign");
    world
        .salesforce
        .insert("SetupAuditTrail", change.set("CreatedBy.Username", "ann@example.com").set("Display", "ann-4"));
    for source in ["elf", "audit"] {
        world.invoke(source, None).unwrap().assert_caught_up();
    }
    world
}
