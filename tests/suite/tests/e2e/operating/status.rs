//! `tidemark status`.

use serde_json::json;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::{is_download, is_query};
use tidemark_tests::world::{Outcomes, Storage, World, hours, mins};

use super::operator::{Crm, Operator, Says};
use crate::elf::{Files, LOGIN, logins, source};

#[test]
fn a_healthy_feed_is_one_row_and_json_is_the_monitors_reply() {
    for storage in Storage::BOTH {
        let world = World::since(mins(5), &logins("")).stored_in(storage);
        world.run().assert_caught_up();

        let table = "FEED STALE LAG FAILS SKIPPED QUARANTINED LATE FLAGS elf:Login 5m 5m 0 0 0 0 no records yet";
        world.cli(&["status"]).assert_status(0).says(&[table, "org prod: 2 of 100000 daily API calls used"]);

        let reply = world.cli(&["status", "--json"]).assert_status(0).json_lines().remove(0);
        assert_eq!(json!([reply["healthy"], reply["feeds"][0]["key"]]), json!([true, LOGIN]));
    }
}

#[test]
fn many_flags_and_long_names_fit_100_columns_with_a_cause_and_a_command_for_each_flag() {
    let long = "LightningPerformanceAndPageViewSummary";
    let mut world = World::since(hours(2), &source(&format!("event_types: [Login, {long}]")));
    let crm = Crm::join(&mut world);
    crm.hold(&world);
    world.add_ancient(3, &["a"]);
    world.checkpoints.set(LOGIN, "cursor", "x".repeat(300));
    world.invoke("elf", Some("Login")).unwrap().assert_caught_up();

    let status = world.cli(&["status"]).assert_status(1).says(&[
        "elf:Login: stalled no successful poll for 2h",
        "tidemark run crm elf",
        "elf:Login: quarantined 1 record is in the quarantine",
        "tidemark quarantine replay",
        "elf:Login: cursor_reset",
        "tidemark state ack elf:Login",
        &format!("elf:{long}: never_ran"),
        "crm: held refused to advance from 30 to 999999999",
        "tidemark state confirm crm",
    ]);

    assert!(status.stdout.lines().all(|line| line.chars().count() <= 100));
    let sections = status.stdout.split("\n\n").filter(|section| section.starts_with(['e', 'c']));
    assert_eq!(sections.filter(|section| section.contains("\n    tidemark ")).count(), 5);
}

#[test]
fn a_store_that_cannot_be_read_is_an_error_and_not_a_table() {
    let mut world = World::in_real_time(&logins(""));
    world.config["state"] = json!("dynamodb://never-created");

    assert_eq!(world.cli(&["status"]).assert_status(1).says(&["never-created"]).stdout, "");
}

#[test]
fn a_feed_whose_last_run_failed_is_not_ok_though_it_has_no_flag_yet() {
    for (sources, key) in [(logins(""), LOGIN), (source("event_types: ['*']"), "elf, elf:Login")] {
        let world = World::since(mins(5), &sources);
        world.add_hourly("Login", 3, 1);
        world.run().assert_caught_up();
        world.advance(mins(1));
        world.salesforce.traffic().fault_every(is_query, Fault::status(403, "closed"));
        world.run().assert_failed("closed");

        let status = world.cli(&["status"]).assert_status(0).says(&[&format!("{key}: its last run failed"), "closed"]);

        assert!(!status.stdout.lines().any(|line| line.ends_with(" ok")));
        assert!(world.health().healthy);
    }
}

#[test]
fn a_first_run_is_starting_and_once_killed_has_failed_though_its_lease_has_time_left() {
    let world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 3, 1);
    let silence = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
    let run = world.begin(mins(14)).until(|| silence.hits() == 1);
    world.cli(&["status"]).says(&["0 - 0 0 starting"]);

    run.kill();

    world.cli(&["status"]).says(&["1 - 0 0 failed", "was killed"]);
}
