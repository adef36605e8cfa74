//! Goes on from what the release stored, in `stored/CASE.MOMENT`.
//!
//! The release was stopped in its first `pass` over a file or a window, or in a `sweep`, or was at `rest`. `run.json`
//! says when that was, and which records Loki then had.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tidemark_tests::world::{Outcomes, Quarantine, Storage, World, days, hours, mins};
use xxhash_rust::xxh3::xxh3_64;

use super::cases::Service;
use super::frozen::{fixture, for_each};
use super::log::{Log, Record, backlog, shown};

const LOOPBACK: &str = "http://127.0.0.1:";

#[derive(Deserialize)]
struct Run {
    ended: Timestamp,
    sent: Vec<u32>,
}

/// Adds what the release met: a backlog, and three records that surface within it after half an hour.
fn fill(world: &World, log: &Log) -> Vec<Record> {
    let is_file = matches!(log.case.service, Service::HourlyFiles | Service::DailyFiles);
    let mut records = backlog(log.case, 1..=if is_file { 600 } else { 60 }, world.now());
    log.add(&records);
    if log.case.finds_late_records() {
        let late = [(901, 4), (902, 30), (903, 55)].map(|(number, beside)| Record {
            stored: world.now() + mins(30),
            ..Record::new(number, records[beside].time)
        });
        log.add(&late);
        records.extend(late);
    }
    records
}

/// Adds a record that is too old for Loki, one that is no object, and a page that is no JSON.
fn fill_with_faults(world: &World, log: &Log) {
    let mut records = backlog(log.case, 1..=25, world.now());
    (records[1].time, records[2].raw, records[14].raw) = (world.now() - days(20), Some("[7]"), Some("{\"id\":"));
    log.add(&records);
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => folder.is_file().then(|| folder.to_owned()).into_iter().collect(),
    }
}

/// A cursor may hold a link to the stand-in, whose port differs in each run. Its digest must follow, or the change
/// would count as a person's edit.
fn on_todays_port(world: &World, checkpoint: Vec<u8>) -> Vec<u8> {
    fn origin(text: &str) -> Option<&str> {
        let rest = &text[text.find(LOOPBACK)?..];
        Some(&rest[..LOOPBACK.len() + rest[LOOPBACK.len()..].find(|c: char| !c.is_ascii_digit())?])
    }
    let text = str::from_utf8(&checkpoint).unwrap();
    let Some((old, new)) = origin(text).zip(origin(&world.sources)) else { return checkpoint };
    let mut item: Value = serde_json::from_str(&text.replace(old, new)).unwrap();
    item["cursor_digest"] = json!(format!("{:016x}", xxh3_64(item["cursor"].as_str().unwrap().as_bytes())));
    item.to_string().into()
}

/// Puts the fixture into the world's storage, and its clock where the release stopped. Gives what Loki had.
fn restore(world: &World, name: &str) -> Vec<u32> {
    let folder = fixture("stored").join(name);
    for file in files_in(&folder) {
        let (path, bytes) = (file.strip_prefix(&folder).unwrap(), fs::read(&file).unwrap());
        let bytes = if path.starts_with("state") { on_todays_port(world, bytes) } else { bytes };
        match &world.quarantine {
            Quarantine::Folder(_) => {
                fs::create_dir_all(world.folder().join(path).parent().unwrap()).unwrap();
                world.write(path.to_str().unwrap(), bytes);
            }
            Quarantine::Bucket(_) if path.starts_with("state") => {
                let mut item: Map<String, Value> = serde_json::from_slice(&bytes).unwrap();
                let key = item.remove("pk").unwrap();
                item.into_iter().for_each(|(name, value)| world.checkpoints.set(key.as_str().unwrap(), &name, value));
            }
            Quarantine::Bucket(bucket) => bucket.put(path.to_str().unwrap(), bytes),
        }
    }
    let Run { ended, sent } = serde_json::from_slice(&fs::read(folder.join("run.json")).unwrap()).unwrap();
    world.advance(ended.duration_since(world.now()));
    sent
}

fn flags(world: &World) -> Vec<Value> {
    let health = json!(world.call(async |app, config| app.health(config).await.unwrap()));
    health["feeds"].as_array().unwrap().iter().flat_map(|feed| feed["flags"].as_array().unwrap().clone()).collect()
}

fn go_on_from(name: &str, storage: Storage) {
    let (world, log) = Log::alone(name.split_once('.').unwrap().0);
    let world = world.stored_in(storage);
    let mut records = fill(&world, &log);
    let sent = restore(&world, name);
    assert!(!sent.is_empty());

    for (number, pause) in (911..).zip([mins(1), mins(10), hours(1)]) {
        world.advance(pause);
        world.run().assert_caught_up();
        world.advance(mins(1));
        let news = Record::new(number, world.now());
        log.add(&[news]);
        records.push(news);
    }
    for pause in [mins(10), hours(2), hours(7), hours(20), hours(20)] {
        world.advance(pause);
        world.run().assert_caught_up();
    }

    let mut owed: Vec<u32> = records.iter().map(|record| record.number).collect();
    owed.sort();
    for number in sent {
        owed.remove(owed.binary_search(&number).unwrap());
    }
    assert_eq!(shown(&world), owed, "what was sent after the upgrade, and what the release had left");
    world.assert_nothing_sent_twice();
    assert_eq!(flags(&world), [Value::Null; 0]);
}

/// The release kept no bookmarks, so only its ledger shows that the feed had run.
#[test]
fn a_table_that_the_release_filled_is_lost_and_its_ledger_still_tells_of_it() {
    for_each(["anomaly", "github", "time_keyed"], |case| {
        let (world, log) = Log::alone(case);
        fill(&world, &log);
        restore(&world, &format!("{case}.rest"));
        world.advance(days(1));
        log.add(&[Record::new(911, world.now())]);
        world.advance(days(2));
        world.checkpoints.replace_all(&[]);

        world.run().assert_caught_up();

        assert!(shown(&world).contains(&911));
        assert_eq!(flags(&world), ["gap"]);
    });
}

fn go_on_from_each(moment: &str, count: usize) {
    let names = fs::read_dir(fixture("stored")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> = names.filter(|name| name.ends_with(moment)).collect();
    assert_eq!(names.len(), count, "a fixture is missing");
    for_each(names.iter().map(String::as_str), |name| go_on_from(name, Storage::Folders));
}

#[test]
fn a_file_or_a_pass_that_the_release_began_is_finished_with_nothing_lost_or_sent_again() {
    go_on_from_each(".pass", 24);
}

#[test]
fn a_sweep_that_the_release_began_is_finished_with_nothing_lost_or_sent_again() {
    go_on_from_each(".sweep", 8);
}

#[test]
fn what_the_release_delivered_is_not_sent_again_by_a_later_sweep() {
    go_on_from_each(".rest", 7);
}

#[test]
fn the_same_holds_in_dynamodb_and_s3() {
    for_each(["daily.pass", "time_keyed.sweep"], |name| go_on_from(name, Storage::Aws));
}

#[test]
fn the_quarantine_of_the_release_keeps_its_flags_lists_and_replays() {
    let (mut world, log) = Log::alone("integer_keyed");
    fill_with_faults(&world, &log);
    restore(&world, "integer_keyed.quarantine");

    assert_eq!(world.run().assert_caught_up().delivered(), 0);

    assert_eq!(flags(&world), ["pages_skipped", "quarantined"]);
    let list = |world: &World| -> Vec<Value> {
        serde_json::from_str(&world.cli(&["quarantine", "list", "--json"]).assert_status(0).stdout).unwrap()
    };
    let objects = list(&world);
    let raw = |kind: &str| {
        let id = objects.iter().find(|object| object["kind"] == kind).unwrap()["id"].as_str().unwrap();
        world.cli(&["quarantine", "show", id, "--raw"]).assert_status(0).stdout
    };
    assert_eq!((objects.len(), raw("record").trim()), (3, "[7]"));
    assert!(raw("entries").contains("record-002"));
    assert!(raw("unreadable").contains("record-011") && raw("unreadable").contains("record-020"));

    world.loki.configure(|settings| settings.max_age = days(60));
    world.config["loki"]["max_age"] = json!("60d");
    world.call(async |app, config| app.quarantine_replay(config, &[]).await.unwrap());
    assert_eq!((shown(&world), list(&world).len()), (vec![2], 2));
}
