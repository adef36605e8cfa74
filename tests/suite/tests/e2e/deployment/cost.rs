//! The example's requests with an archive and the audit, counted as `docs/cost.md` has them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tidemark_standins::LoggedRequest;
use tidemark_standins::salesforce::Record;
use tidemark_tests::aws::Aws;
use tidemark_tests::world::{AMPLE, Storage, World, hours, mins};

use crate::elf::Files;

const SOURCES: &str = "elf: {type: eventlogfile, event_types: ['*']}
history: {type: eventlog_objects, objects: [SetupAuditTrail]}";
/// Each with how many feeds of the example it stands for.
const FEEDS: [(&str, f64); 2] = [("Login", 30.0), ("SetupAuditTrail", 2.0)];
/// The longest cycle of a sweep.
const HOURS: i64 = 6;

fn add_records(world: &World) {
    world.add_hourly_with("Login", 3, 5, |file| file.created(world.now() - mins(10)));
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(15)));
}

fn audit(world: &World) {
    let deadline = world.now() + AMPLE;
    world.call(async |app, config| Box::pin(app.audit_as_due(config, &["elf", "history"], deadline)).await).unwrap();
}

fn live_through_an_hour(world: &World) {
    for tick in 0..12 {
        world.advance(mins(5));
        if tick == 0 {
            add_records(world);
        }
        for source in ["elf", "history"].into_iter().filter(|source| *source == "history" || tick % 3 == 0) {
            world.invoke(source, None).unwrap();
        }
    }
    audit(world);
}

/// As DynamoDB bills it: names and values, and a few bytes for each part of a list or a map.
fn size_of(attribute: &Value) -> usize {
    match attribute.as_object().and_then(|typed| typed.values().next()).unwrap() {
        Value::String(text) => text.len(),
        Value::Array(items) => 3 + items.iter().map(|item| 1 + size_of(item)).sum::<usize>(),
        Value::Object(members) => 3 + members.iter().map(|(name, it)| 1 + name.len() + size_of(it)).sum::<usize>(),
        _ => 1,
    }
}

/// By kind, for all the feeds of the example.
fn counted(requests: &[LoggedRequest]) -> BTreeMap<&'static str, f64> {
    let (mut counts, mut write_units) = (BTreeMap::new(), BTreeMap::new());
    for request in requests {
        let body: Value = serde_json::from_slice(request.body.as_deref().unwrap_or_default()).unwrap_or_default();
        let key = ["Item", "Key"].iter().find_map(|member| body[member]["pk"]["S"].as_str()).unwrap_or_default();
        if body["Item"].is_object() {
            write_units.insert(key.to_owned(), size_of(&json!({"M": body["Item"]})).div_ceil(1024) as f64);
        }
        let (kind, units) = match request.headers.get("x-amz-target").and_then(|it| it.to_str().ok()?.split_once('.')) {
            Some((_, "PutItem" | "UpdateItem")) => ("write units", write_units.get(key).copied().unwrap_or(3.0)),
            Some((_, "BatchGetItem")) => ("read units", 1.0),
            Some((_, "Scan")) => ("scans", 1.0),
            Some((_, "Sign")) => ("signatures", 16.0),
            Some((_, "GetPublicKey")) => ("public keys", 1.0),
            Some((_, other)) => panic!("{other} has no price"),
            None if request.method == "PUT" || request.query.iter().any(|it| it.0 == "list-type") => {
                ("puts and lists", 1.0)
            }
            None if request.method == "GET" => ("gets", 1.0),
            // STS and deletions are free.
            None => continue,
        };
        let subject = format!("{} {:?} {key} {}", request.path, request.query, body["RequestItems"]);
        let feeds = FEEDS.iter().find(|(feed, _)| subject.contains(feed)).map_or(1.0, |(_, feeds)| *feeds);
        *counts.entry(kind).or_default() += units * feeds;
    }
    counts
}

#[test]
fn an_hour_of_the_example_makes_no_more_requests_than_are_counted() {
    let (mut world, aws) = (World::new(SOURCES).stored_in(Storage::Aws), Aws::connect());
    let url = format!("s3://{}", aws.create_bucket().name());
    world.config["archive"] = json!({"url": url, "kms_key": aws.create_signing_key()});
    let traffic = world.tap_aws();
    // Until the last sweep and the last audit have begun.
    for _ in 0..19 {
        world.advance(hours(3));
        add_records(&world);
        ["elf", "history"].iter().for_each(|source| _ = world.invoke(source, None).unwrap());
    }
    audit(&world);
    live_through_an_hour(&world);
    traffic.clear_requests();

    (0..HOURS).for_each(|_| live_through_an_hour(&world));

    let manual = std::fs::read_to_string(super::tools::in_checkout("docs/cost.md")).unwrap();
    let counts = counted(&traffic.requests());
    for (kind, count) in &counts {
        let row = manual
            .lines()
            .skip_while(|line| *line != "## Method")
            .find(|line| line.to_lowercase().contains(&format!(" {kind} |")));
        let stated = row.and_then(|row| row.split('|').nth(2)?.trim().replace(',', "").parse::<f64>().ok());
        let share = stated.map(|stated| count / HOURS as f64 / stated);
        assert!(share.is_some_and(|share| (0.9..=1.0).contains(&share)), "{kind}, of {counts:?} in {HOURS} hours");
    }
}

#[test]
fn an_idle_poll_writes_only_to_take_its_lease_and_to_give_it_back() {
    let mut world = World::new(SOURCES).stored_in(Storage::Aws);
    let traffic = world.tap_aws();
    add_records(&world);
    for _ in 0..3 {
        traffic.clear_requests();
        world.advance(mins(5));
        world.invoke("elf", Some("Login")).unwrap();
    }

    let actions = Vec::from_iter(traffic.requests().into_iter().filter_map(|request| {
        Some(request.headers.get("x-amz-target")?.to_str().ok()?.split_once('.')?.1.to_owned())
            .filter(|it| it != "BatchGetItem")
    }));
    // The wildcard's listing, and the feed.
    assert_eq!(actions, ["UpdateItem", "PutItem", "UpdateItem", "PutItem"]);
}
