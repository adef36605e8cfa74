//! Which event types a source polls.

use serde_json::Value;
use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::{is_query, maintenance_page};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use crate::elf::{File, Files, LOGIN, is_download_of, source};

#[test]
fn named_types_are_the_only_ones_read() {
    let world = World::new(&source("event_types: [Login, Report]"));
    let (login, _) = (world.add_hourly("Login", 3, 3), world.add_hourly("API", 3, 3));

    assert_eq!(world.run().assert_caught_up().keys(), [LOGIN, "elf:Report"]);

    world.assert_delivered_once(&[&login]);
}

#[test]
fn the_wildcard_reads_every_type_that_is_not_excluded() {
    let world = World::new(&source("event_types: ['*'], exclude: [Login, 'Apex*']"));
    let [api, _, login_as, _] = ["API", "Login", "LoginAs", "ApexTrigger"].map(|name| world.add_hourly(name, 3, 3));

    assert_eq!(world.run().assert_caught_up().keys(), ["elf:API", "elf:LoginAs"]);

    world.assert_delivered_once(&[&api, &login_as]);
    assert_eq!(world.salesforce.usage().downloads.len(), 2);
}

#[test]
fn a_type_that_is_excluded_later_is_no_longer_polled() {
    let mut world = World::new(&source("event_types: ['*']"));
    let files = ["API", "Login"].map(|event_type| world.add_hourly(event_type, 3, 3));
    world.run().assert_caught_up();
    world.add_fresh("Login", 2, 3);
    world.advance(mins(15));
    world.sources = source("exclude: [Login]");

    assert_eq!(world.run().assert_caught_up().keys(), ["elf:API"]);

    world.assert_delivered_once(&files.each_ref());
}

#[test]
fn a_type_first_seen_after_a_three_day_outage_arrives_from_its_first_file() {
    let world = World::new(&source("event_types: ['*']"));
    let known = world.add_hourly("Login", 3, 3);
    world.run().assert_caught_up();
    let outage = world.salesforce.traffic().fault_every(is_query, Fault::answer(maintenance_page(503)));
    let first = world.add_fresh("Report", 1, 3);
    for failures in 1..=3 {
        world.advance(days(1));
        assert_eq!(world.run().assert_failed("503").keys(), ["elf", LOGIN]);
        assert_eq!(world.checkpoints.get("elf")["consecutive_failures"], failures);
    }
    let last = world.add_hourly("Report", 3, 3);
    outage.remove();

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&known, &first, &last]);
    assert_eq!(world.checkpoints.get("elf:Report")["gap"], Value::Null);
}

#[test]
fn a_poll_of_seventy_types_with_nothing_new_costs_one_query() {
    let names: Vec<String> = (0..70).map(|number| format!("Type{number}")).collect();
    for event_types in ["'*'".to_owned(), names.join(", ")] {
        let world = World::new(&source(&format!("event_types: [{event_types}]")));
        let files: Vec<File> = names.iter().map(|name| world.add_hourly(name, 3, 1)).collect();
        world.run().assert_caught_up();
        world.advance(mins(15));
        world.salesforce.traffic().clear_requests();

        assert_eq!(world.run().assert_caught_up().feeds.len(), 70);

        assert_eq!(world.salesforce.traffic().requests().len(), 1);
        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    }
}

#[test]
fn a_quiet_feeds_cursor_keeps_up_with_the_bound() {
    let world = World::new(&source("event_types: ['*']"));
    world.add_hourly("Login", 3, 3);
    world.run().assert_caught_up();
    world.advance(hours(6));

    world.run().assert_caught_up();

    for key in ["elf", LOGIN] {
        assert_eq!(world.checkpoints.cursor(key)["last_created"], "2026-07-01T17:55:00Z");
    }
}

#[test]
fn one_feeds_failure_touches_no_other() {
    let world = World::new(&source("event_types: ['*']"));
    let [api, login, uri] = ["API", "Login", "URI"].map(|event_type| world.add_hourly(event_type, 3, 3));
    world.salesforce.traffic().fault_every(is_download_of(&login.id), Fault::status(500, "oops"));

    let outcomes: Vec<Outcome> = world.run().feeds.iter().map(|feed| feed.outcome).collect();

    assert_eq!(outcomes, [Outcome::CaughtUp, Outcome::Failed, Outcome::CaughtUp]);
    world.assert_delivered_once(&[&api, &uri]);
}
