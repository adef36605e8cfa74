//! Runs that overlap each other, or an operator.

use std::thread;
use std::time::Duration;

use serde_json::Value;
use tidemark_core::engine::Outcome;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::is_download;
use tidemark_standins::{Fault, Request, RequestExt, any_request};
use tidemark_tests::aws::is_call;
use tidemark_tests::world::{Finished, Outcomes, Running, Storage, World, days, mins, secs};

use crate::elf::{Files, ID, LOGIN, csv, logins, source};

/// A run that holds the lease for a minute, frozen at its first download.
fn frozen_run(world: &World) -> Running {
    let silence = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
    world.begin(mins(1)).until(|| silence.hits() == 1)
}

#[test]
fn eight_processes_at_once_deliver_each_row_once() {
    for storage in Storage::BOTH {
        let world = World::in_real_time(&source("event_types: ['*', Login]")).stored_in(storage);
        let files = ["API", "Login", "Logout", "Report", "URI"].map(|event_type| world.add_hourly(event_type, 3, 200));
        // Keeps each lease held for long enough that the others run into it.
        world.loki.traffic().fault_every(is_push, Fault::delay(Duration::from_millis(300)));
        let commands = [(); 8].map(|()| world.command(&["run", "--json"]));

        let runs = commands.map(|mut command| thread::spawn(move || Finished::of(&mut command)));
        let replies = runs.map(|run| run.join().unwrap().assert_status(0).json_lines().remove(0));

        world.assert_delivered_once(&files.each_ref());
        let feeds = replies.iter().flat_map(|reply| reply["feeds"].as_array().unwrap());
        assert_eq!(feeds.map(|feed| feed["delivered"].as_u64().unwrap()).sum::<u64>(), 1000);
        assert_eq!(world.salesforce.usage().downloads.len(), 5);
    }
}

#[test]
fn a_run_that_finds_the_lease_held_is_busy_and_changes_nothing() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        world.add_hourly("Login", 3, 10);
        let _holder = frozen_run(&world);
        let before = world.checkpoints.get(LOGIN);
        world.advance(secs(59));

        world.run().assert_all(Outcome::Busy);

        assert_eq!(world.checkpoints.get(LOGIN), before);
        world.assert_shows(&[]);
    }
}

#[test]
fn a_run_that_wakes_after_its_lease_has_ended_cannot_undo_its_successor() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        let file = world.add_hourly("Login", 3, 10);
        let late = frozen_run(&world);
        world.advance(mins(1) + secs(5));
        world.run().assert_caught_up();
        let successors = world.checkpoints.get(LOGIN);

        late.finish().assert_failed("lease");

        assert_eq!(world.checkpoints.get(LOGIN), successors);
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_run_that_loses_its_lease_cannot_commit_what_it_has_delivered() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        world.add_hourly("Login", 3, 10);
        let checkpoints = world.checkpoints.clone();
        world.loki.traffic().before_nth(1, is_push, move || checkpoints.set(LOGIN, "lease_owner", "another run"));

        assert_eq!(world.run().assert_failed("lease").delivered(), 10);

        let item = world.checkpoints.get(LOGIN);
        assert!(item["cursor"].is_null() && item["lease_owner"] == "another run", "{item}");
    }
}

#[test]
fn a_cursor_that_is_edited_under_a_run_stands_and_the_next_run_starts_there() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("lookback: 4h")).stored_in(storage);
        let (early, first) = (world.add_hourly("Login", 9, 10), world.add_hourly("Login", 3, 10));
        world.run().assert_caught_up();
        let second = world.add_fresh("Login", 2, 10);
        world.advance(mins(15));
        let checkpoints = world.checkpoints.clone();
        world.loki.traffic().before_nth(1, is_push, move || checkpoints.set(LOGIN, "cursor", "2026-07-01T00:00:00Z"));

        world.run().assert_failed("edited");
        assert_eq!(world.checkpoints.get(LOGIN)["cursor"], "2026-07-01T00:00:00Z");

        world.run().assert_caught_up();
        world.assert_shows(&[&early, &first, &second]);
    }
}

#[test]
fn a_write_whose_reply_is_lost_is_no_conflict() {
    let mut world = World::new(&source("event_types: ['*']")).stored_in(Storage::Aws);
    let file = world.add_hourly("Login", 4, 10);
    world.add_text(3, csv(&[("ancient", world.now() - days(9), "")]));
    let aws = world.tap_aws();
    let lose_first_replies = |is_meant: fn(&Request) -> bool| {
        let is_first_try = |request: &Request| request.header("amz-sdk-request").unwrap().contains("attempt=1");
        aws.fault_every(move |request| is_meant(request) && is_first_try(request), Fault::lose_reply())
    };
    let losses = [
        lose_first_replies(|request| is_call("UpdateItem")(request)),
        lose_first_replies(|request| is_call("PutItem")(request)),
        lose_first_replies(|request| request.method() == "PUT"),
    ];

    world.run().assert_caught_up();

    assert!(losses.iter().all(|loss| loss.hits() > 0), "{losses:?}");
    world.assert_delivered_once(&[&file]);
    assert_eq!(world.quarantine.values(ID), ["ancient"]);
    let item = world.checkpoints.get(LOGIN);
    assert!(item["consecutive_failures"] == 0 && item["quarantined"] == 1 && item["lease_owner"].is_null(), "{item}");
}

#[test]
fn a_run_stops_at_a_commit_that_it_cannot_complete_and_the_next_loses_nothing() {
    let mut world = World::new(&logins("")).stored_in(Storage::Aws);
    let file = world.add_hourly("Login", 3, 10);
    let aws = world.tap_aws();
    let outage = aws.clone();
    world.loki.traffic().before_nth(1, is_push, move || drop(outage.fault_every(any_request, Fault::lose_request())));

    let error = world.invoke("elf", None).unwrap_err();

    assert!(error.to_string().contains("DynamoDB"), "{error}");
    assert_eq!(world.checkpoints.get(LOGIN)["cursor"], Value::Null);
    aws.clear_faults();
    world.advance(mins(15));
    world.run().assert_caught_up();
    world.assert_shows(&[&file]);
}
