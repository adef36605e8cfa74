//! What a release has stored must open in every later one. The fixtures are frozen: never write them anew.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tidemark_standins::salesforce::{LogFile, Record, csv_file};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

const SOURCES: &str = "
daily: {type: eventlogfile, interval: Daily, event_types: [URI]}
audit: {type: eventlog_objects, objects: [SetupAuditTrail]}";

fn fixtures() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/v1"))
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

/// The org as it was when the fixtures were made: a Daily file with twins and a row too old for Loki, and three audit rows.
fn add_day(world: &World, more_rows: &[[&str; 3]], created_ago: jiff::SignedDuration) {
    let rows = [
        ["URI", "20260630100000.001", "twin"],
        ["URI", "20260630100000.001", "twin"],
        ["URI", "20260601100000.000", "old"],
    ];
    let file = csv_file(&["EVENT_TYPE", "TIMESTAMP", "ID"], rows.iter().chain(more_rows).copied());
    let day = "2026-06-30T00:00:00Z".parse().unwrap();
    world.salesforce.add_file(LogFile::daily("URI", day, file).created(world.now() - created_ago));
}

fn org_of_the_fixtures() -> World {
    let world = World::new(SOURCES);
    add_day(&world, &[], hours(1));
    world.salesforce.insert_all("SetupAuditTrail", (1..=3).map(|key| Record::at(world.now() - mins(10)).key(key)));
    world
}

fn with_stored_data() -> World {
    let world = org_of_the_fixtures();
    copy(&fixtures().join("stored"), world.folder());
    world
}

#[test]
fn checkpoints_and_the_ledger_of_version_1_let_only_new_records_through() {
    let world = with_stored_data();
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(20)).key(4));
    world.advance(hours(2));
    add_day(&world, &[["URI", "20260630110000.000", "new"]], mins(1));

    for source in ["daily", "audit"] {
        let reply = world.invoke(source, None).unwrap();
        assert_eq!((reply.feeds[0].delivered, reply.feeds[0].quarantined), (1, 0), "{reply:?}");
    }

    let health = world.call(async |app, config| app.health(config).await.unwrap());
    let seen: Vec<Value> = health.feeds.iter().map(|feed| json!([feed.flags, feed.late_rows])).collect();
    // The quarantine also has an object of a source that this config lacks.
    assert_eq!(seen, [json!([["quarantined"], 0]), json!([[], 1]), json!([["quarantined", "orphaned"], 0])]);
}

#[test]
fn every_kind_of_quarantined_object_of_version_1_opens_and_entries_replay() {
    let mut world = with_stored_data();
    let objects = world.call(async |app, config| app.quarantine_list(config).await.unwrap());
    let bytes = |kind: &str| {
        let id = &objects.iter().find(|object| object.kind == kind).unwrap().id;
        world.call(async |app, config| app.quarantine_show(config, id, true).await.unwrap())
    };
    assert_eq!((bytes("record"), bytes("unreadable")), (b"[7]".to_vec(), b"{\"a\":\xff".to_vec()));

    world.loki.configure(|settings| settings.max_age = days(60));
    world.config["loki"]["max_age"] = json!("60d");
    world.call(async |app, config| app.quarantine_replay(config, &[]).await.unwrap());
    world.assert_shown("ID", ["old"]);
}

/// A resend after an upgrade is hidden only if its timestamp is the same to the nanosecond.
#[test]
fn records_keep_their_timestamps() {
    let world = org_of_the_fixtures();
    for source in ["daily", "audit"] {
        world.invoke(source, None).unwrap().assert_caught_up();
    }
    let frozen: Vec<String> = serde_json::from_slice(&fs::read(fixtures().join("timestamps.json")).unwrap()).unwrap();
    assert_eq!(world.loki.entries().iter().map(|entry| entry.timestamp.to_string()).collect::<Vec<_>>(), frozen);
}
