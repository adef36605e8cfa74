//! `tidemark run --watch`, and how it stops.

use std::process::Stdio;

use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::{is_download, is_query};
use tidemark_tests::process::{ChildGuard, isolated};
use tidemark_tests::world::{Outcomes, World, wait_until};

use super::operator::{Operator, Says};
use crate::elf::{Files, ID, LOGIN, logins};

fn watch(world: &World) -> ChildGuard {
    ChildGuard::spawn(world.command(&["run", "--watch"]).stdout(Stdio::null()).stderr(Stdio::piped()))
}

/// Loki also gets the monitor's lines.
fn rows(world: &World) -> usize {
    world.loki.entries().iter().filter(|entry| entry.label("source") != Some("monitor")).count()
}

fn signal(child: &ChildGuard, name: &str) {
    let kill = isolated("/bin/sh").args(["-c", &format!("kill -s {name} {}", child.id())]).status();
    assert!(kill.unwrap().success());
}

fn exit_status(child: &mut ChildGuard) -> Option<i32> {
    wait_until("it stops", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn it_polls_on_schedule_through_a_failure_and_either_signal_stops_it_cleanly() {
    for name in ["INT", "TERM"] {
        let world = World::in_real_time(&logins("every: 1s, settle_window: 0"));
        world.salesforce.traffic().fault_next(1, is_query, Fault::status(403, "closed"));
        let (first, mut child) = (world.add_hourly("Login", 3, 5), watch(&world));
        wait_until("the first file arrives", || rows(&world) == 5);
        let second = world.add_fresh("Login", 2, 5);
        wait_until("the second file arrives", || rows(&world) == 10);

        signal(&child, name);

        assert_eq!(exit_status(&mut child), Some(0));
        world.run().assert_caught_up();
        let own_lines = world.loki.stored_count() as usize - rows(&world);
        world.assert_shown(
            ID,
            [first, second].iter().flat_map(|it| it.rows.request_ids()).chain(vec!["null".into(); own_lines]),
        );
        world.assert_nothing_sent_twice();
    }
}

#[test]
fn a_signal_in_a_stalled_download_commits_what_was_read_and_frees_the_lease() {
    let world = World::in_real_time(&logins(""));
    let files = [4, 3].map(|hours_ago| world.add_hourly("Login", hours_ago, 5));
    let silence = world.salesforce.traffic().fault_nth(2, is_download, Fault::never_reply());
    let mut child = watch(&world);
    wait_until("the second download hangs", || silence.hits() == 1);

    signal(&child, "TERM");

    assert_eq!(exit_status(&mut child), Some(0));
    assert_eq!((world.loki.stored_count(), world.health_of(LOGIN).consecutive_failures), (5, 0));
    world.run().assert_caught_up();
    world.assert_delivered_once(&files.each_ref());
}

#[test]
fn a_second_signal_does_not_wait_for_loki() {
    let world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 3, 5);
    let silence = world.loki.traffic().fault_every(is_push, Fault::never_reply());
    let mut child = watch(&world);
    wait_until("a push hangs", || silence.hits() == 1);

    signal(&child, "INT");
    signal(&child, "TERM");

    assert_eq!(exit_status(&mut child), Some(130));
}

#[test]
fn a_secret_that_is_missing_ends_the_watch() {
    let mut world = World::in_real_time(&logins(""));
    world.config["orgs"]["prod"]["client_secret"] = "${NEVER_SET}".into();

    world.cli(&["run", "--watch"]).assert_status(2).says(&["NEVER_SET"]);
}
