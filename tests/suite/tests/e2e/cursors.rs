//! Cursors that a person has edited, or that have gone bad.

use std::fs;

use serde_json::{Value, json};
use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::{is_query, maintenance_page};
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins};

use crate::elf::{Files, LOGIN, logins, source};

fn unusable_cursors() -> [Value; 9] {
    [
        json!("[1]"),
        json!([1]),
        json!(r#"{"last_created":"junk"}"#),
        json!({"last_created": "junk"}),
        json!(""),
        json!(r#"{"last_created":"2026-07-01T0"#),
        json!(7),
        json!("2026-07-01T00:00:00Z OR EventType != null"),
        json!("2026-07-01T13:00:00Z"),
    ]
}

/// Each combination, announced so that a failure shows which it was.
fn cases(cursors: impl IntoIterator<Item = Value>) -> impl Iterator<Item = (Value, Storage)> {
    let cases = cursors.into_iter().flat_map(|cursor| Storage::BOTH.map(|storage| (cursor.clone(), storage)));
    cases.inspect(|(cursor, storage)| println!("{cursor} in {storage:?}"))
}

#[track_caller]
fn assert_only_logins_were_reset(world: &World, rejected: &Value) {
    let rejected = rejected.as_str().map_or_else(|| rejected.to_string(), str::to_owned);
    let item = world.checkpoints.get(LOGIN);
    assert!(item["cursor_reset"]["detail"].as_str().is_some_and(|detail| detail.contains(&rejected)), "{item}");
    assert_eq!(world.checkpoints.get("elf:API")["cursor_reset"], Value::Null);
    let queries = world.salesforce.usage().queries;
    assert!(queries.iter().all(|query| query.error.is_none() && !query.soql.contains(" OR ")), "{queries:?}");
}

#[test]
fn a_feed_resumes_at_a_bare_or_quoted_time() {
    let cursors = ["2026-07-01T00:00:00Z", "\"2026-07-01T00:00:00Z\"", " 2026-07-01T02:00:00+02:00\n"];
    for (cursor, storage) in cases(cursors.map(Value::from)) {
        let world = World::new(&logins("")).stored_in(storage);
        world.add_hourly_with("Login", 15, 3, |file| file.created("2026-06-30T23:59:59Z".parse().unwrap()));
        let at = world.add_hourly_with("Login", 14, 3, |file| file.created("2026-07-01T00:00:00Z".parse().unwrap()));
        let after = world.add_hourly("Login", 3, 3);
        world.checkpoints.set(LOGIN, "cursor", cursor);

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&at, &after]);
        assert_eq!(world.checkpoints.get(LOGIN)["cursor_reset"], Value::Null);
    }
}

#[test]
fn a_rewound_feed_sends_again_what_loki_then_hides() {
    let world = World::new(&logins(""));
    let file = world.add_hourly("Login", 3, 30);
    world.run().assert_caught_up();
    world.checkpoints.set(LOGIN, "cursor", "2026-07-01T00:00:00Z");
    world.advance(mins(15));

    assert_eq!(world.run().assert_caught_up().delivered(), 30);
    world.assert_shows(&[&file]);
}

#[test]
fn an_unusable_cursor_falls_back_to_the_last_good_one() {
    for (cursor, storage) in cases(unusable_cursors()) {
        let world = World::new(&source("event_types: [Login, API]")).stored_in(storage);
        let shipped = world.add_hourly("Login", 4, 3);
        world.run().assert_caught_up();
        let (login, api) = (world.add_fresh("Login", 3, 3), world.add_fresh("API", 3, 3));
        world.advance(mins(30));
        world.checkpoints.set(LOGIN, "cursor", cursor.clone());

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&shipped, &login, &api]);
        assert_only_logins_were_reset(&world, &cursor);
        assert_eq!(world.checkpoints.cursor(LOGIN)["last_created"], "2026-07-01T12:25:00Z");
    }
}

#[test]
fn an_unusable_cursor_with_no_good_one_falls_back_to_the_configured_start() {
    for (cursor, storage) in cases(unusable_cursors()) {
        let world = World::new(&source("event_types: [Login, API], lookback: 6h")).stored_in(storage);
        world.add_hourly("Login", 8, 3);
        let (login, api) = (world.add_hourly("Login", 6, 3), world.add_hourly("API", 3, 3));
        world.checkpoints.set(LOGIN, "cursor", cursor.clone());

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&login, &api]);
        assert_only_logins_were_reset(&world, &cursor);
    }
}

#[test]
fn a_checkpoint_file_that_is_half_a_document_is_a_cursor_reset_too() {
    let world = World::new(&logins(""));
    let file = world.add_hourly("Login", 3, 3);
    fs::create_dir(world.folder().join("state")).unwrap();
    world.write("state/elf%3ALogin.json", r#"{"pk": "elf:Login", "cursor": "{\"last_cr"#);

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
    assert!(world.checkpoints.get(LOGIN)["cursor_reset"].is_object());
}

#[test]
fn a_reset_is_logged_with_the_key_and_the_rejected_value() {
    let world = World::in_real_time(&logins(""));
    world.checkpoints.set(LOGIN, "cursor", "last tuesday");

    let log = world.cli(&["run"]).stderr;

    let says_all = |line: &str| ["cursor_reset", LOGIN, "last tuesday"].iter().all(|words| line.contains(words));
    assert!(log.lines().any(says_all), "{log}");
}

#[test]
fn a_checkpoint_of_a_newer_format_is_refused_and_left_untouched() {
    for storage in Storage::BOTH {
        let world = World::new(&source("event_types: [Login, API]")).stored_in(storage);
        let (_, api) = (world.add_hourly("Login", 3, 3), world.add_hourly("API", 3, 3));
        world.checkpoints.set(LOGIN, "version", 2);
        world.checkpoints.set(LOGIN, "cursor", "of the future");
        let before = world.checkpoints.get(LOGIN);

        let reply = world.run();

        assert_eq!(reply.feed(LOGIN).outcome, Outcome::Failed);
        assert!(reply.feed(LOGIN).error.as_ref().unwrap().contains("upgrade"), "{reply:?}");
        assert_eq!(world.checkpoints.get(LOGIN), before);
        world.assert_delivered_once(&[&api]);
    }
}

#[test]
fn the_start_does_not_slide_while_the_first_runs_fail() {
    let world = World::new(&logins("lookback: 3h"));
    let file = world.add_hourly("Login", 3, 3);
    let outage = world.salesforce.traffic().fault_every(is_query, Fault::answer(maintenance_page(503)));
    world.run().assert_failed("503");
    world.advance(hours(10));
    outage.remove();

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_cursor_that_retention_has_passed_raises_gap_and_resumes_from_what_is_left() {
    let world = World::new(&logins(""));
    world.run().assert_caught_up();
    world.advance(days(29));
    world.run().assert_caught_up();
    assert_eq!(world.checkpoints.get(LOGIN)["gap"], Value::Null);
    world.advance(days(31));
    let left = world.add_hourly("Login", 100, 3);

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&left]);
    world.run().assert_caught_up();
    assert!(world.checkpoints.get(LOGIN)["gap"].is_object(), "the flag outlasts a healthy run");
}
