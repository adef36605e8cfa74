//! A state folder in which a suspended process holds a lock.

use std::fs::File;

use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::is_download;
use tidemark_tests::world::{Outcomes, World, mins, secs};

use crate::elf::{Files, LOGIN, logins, source};

/// What a process holds while it writes the checkpoint.
fn lock_logins(world: &World) -> File {
    let lock = File::open(world.folder().join("state/.locks/elf%3ALogin.write")).unwrap();
    lock.lock().unwrap();
    lock
}

#[test]
fn a_run_that_is_suspended_in_its_write_makes_the_next_busy() {
    let world = World::new(&logins(""));
    world.add_hourly("Login", 3, 10);
    let silence = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
    let _suspended = world.begin(mins(1)).until(|| silence.hits() == 1);
    let _lock = lock_logins(&world);

    world.run().assert_all(Outcome::Busy);
}

#[test]
fn a_lock_that_outlasts_the_lease_fails_only_its_feed_and_holds_up_no_command() {
    let world = World::new(&source("event_types: [Login, API], settle_window: 0"));
    world.run().assert_caught_up();
    world.advance(mins(1));
    let files = ["Login", "API"].map(|event_type| world.add_fresh(event_type, 3, 5));
    world.advance(mins(1));
    let (lock, start) = (lock_logins(&world), world.now());

    let reply = world.run();
    let set = world.call(async |app, config| app.state_set(config, LOGIN, "2026-07-01T00:00:00Z").await);

    assert!(reply.feed(LOGIN).error.as_ref().unwrap().contains("suspended"), "{reply:?}");
    assert_eq!((reply.feed(LOGIN).outcome, reply.feed("elf:API").outcome), (Outcome::Failed, Outcome::CaughtUp));
    assert!(set.unwrap_err().to_string().contains("suspended") && world.now() <= start + secs(10));
    assert_eq!(world.call(async |app, config| app.health(config).await).unwrap().feeds.len(), 2);
    drop(lock);
    world.run().assert_caught_up();
    world.assert_delivered_once(&files.each_ref());
}

#[test]
fn the_program_ends_within_its_budget_while_the_lock_is_held() {
    let world = World::in_real_time(&logins(""));
    world.run().assert_caught_up();
    let (_lock, start) = (lock_logins(&world), world.now());

    let run = world.cli(&["run", "--budget", "1s"]).assert_status(1);

    assert!(run.stdout.contains("suspended") && world.now() < start + secs(5), "{run:?}");
    world.cli(&["status"]).assert_status(0);
}
