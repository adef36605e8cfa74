//! The limits on bytes for each second.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::loki::{Entry, is_push};
use tidemark_tests::world::{Outcomes, World, secs};

use crate::elf::{Files, source};

const RATE: f64 = 50_000.0;

fn limited(setting: &str) -> World {
    let mut world = World::new(&source("event_types: [Login, API]"));
    world.config["loki"][setting] = json!(RATE as u64);
    world
}

/// Ships two files of over ten seconds' worth each. Gives how many seconds any group of entries ever got ahead of the rate.
///
/// A token bucket cannot judge this: a pause on the test clock takes no time, so the pushes that wait arrive together.
fn greatest_lead(world: &World, group_of: fn(&Entry) -> String) -> f64 {
    let files = [world.add_hourly("Login", 2, 1000), world.add_hourly("API", 2, 1000)];
    let (clock, started) = (world.clock().clone(), world.now());
    let tally = Arc::new(Mutex::new((BTreeMap::<String, f64>::new(), 0.0)));
    let shared = tally.clone();
    world.loki.on_entry(move |entry| {
        let (worths, lead) = &mut *shared.lock();
        let worth = worths.entry(group_of(entry)).or_default();
        *worth += entry.line.len() as f64 / RATE;
        *lead = f64::max(*lead, *worth - clock.now().duration_since(started).as_secs_f64());
    });
    world.run().assert_caught_up();
    world.assert_delivered_once(&files.each_ref());
    tally.lock().1
}

fn stream(entry: &Entry) -> String {
    format!("{:?}", entry.labels)
}

#[test]
fn max_bytes_per_second_paces_all_streams_together() {
    let lead = greatest_lead(&limited("max_bytes_per_second"), |_| String::new());

    assert!(lead < 1.1, "only the first push may be ahead, not {lead}s");
}

#[test]
fn max_stream_bytes_per_second_paces_each_stream() {
    let lead = greatest_lead(&limited("max_stream_bytes_per_second"), stream);

    assert!(lead < 1.1, "only the first push may be ahead, not {lead}s");
}

#[test]
fn with_no_limit_nothing_waits() {
    assert!(greatest_lead(&World::new(&source("event_types: [Login, API]")), stream) > 10.0);
}

#[test]
fn a_run_that_the_limit_slows_stops_in_time_and_the_next_goes_on() {
    let world = limited("max_bytes_per_second");
    let file = world.add_hourly("Login", 2, 6000);
    let deadline = world.now() + secs(60);

    let slowed = world.begin(secs(60)).finish();

    let login = slowed.feed("elf:Login");
    assert!(login.outcome == Outcome::OutOfTime && login.delivered > 0 && world.now() <= deadline, "{slowed:?}");
    world.run().assert_caught_up();
    world.assert_shows(&[&file]);
}

#[test]
fn a_push_that_is_tried_again_waits_its_turn_again() {
    let seconds_with = |failures| {
        let world = limited("max_bytes_per_second");
        let file = world.add_hourly("Login", 2, 40);
        world.loki.traffic().fault_next(failures, is_push, Fault::status(503, "busy"));
        let started = world.now();
        world.run().assert_caught_up();
        world.assert_shows(&[&file]);
        let worth: f64 = world.loki.entries().iter().map(|entry| entry.line.len() as f64 / RATE).sum();
        (world.now().duration_since(started).as_secs_f64(), worth)
    };

    let ((at_once, worth), (with_a_retry, _)) = (seconds_with(0), seconds_with(1));

    // The pause after a first failure is at most 0.2 s.
    assert!(worth > 0.4 && with_a_retry - at_once >= worth, "{at_once} s, {with_a_retry} s, for {worth} s' worth");
}
