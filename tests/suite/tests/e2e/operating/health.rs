//! The figures and flags that the monitor derives from checkpoints.

use std::fs;

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_standins::api::Settings;
use tidemark_standins::salesforce::{Record, is_download, is_query};
use tidemark_standins::{Ending, Fault};
use tidemark_tests::aws::is_call;
use tidemark_tests::world::{Checkpoints, Outcomes, Storage, World, hours, mins, secs};

use super::operator::{CRM, Crm, Operator};
use crate::elf::{Files, LOGIN, logins, source};

fn keys(world: &World) -> Vec<String> {
    world.health().feeds.into_iter().map(|feed| feed.key).collect()
}

#[test]
fn a_feed_with_no_records_for_a_day_is_healthy() {
    let world = World::new(&logins(""));
    for _ in 0..48 {
        world.run().assert_caught_up();
        world.advance(mins(30));
        assert!(world.health().healthy);
    }
    let feed = world.health_of(LOGIN);
    assert_eq!((feed.staleness_seconds, feed.lag_seconds, feed.consecutive_failures), (Some(1800), Some(1800), 0));
}

#[test]
fn stalled_is_raised_just_after_stall_after() {
    for (settings, limit) in [("", mins(45)), ("every: 1m", mins(10)), ("stall_after: 2h", hours(2))] {
        let world = World::new(&logins(settings));
        world.run().assert_caught_up();
        world.advance(limit);
        assert_eq!(world.flags(LOGIN), []);
        world.advance(secs(1));
        assert_eq!(world.flags(LOGIN), [Flag::Stalled]);
    }
}

#[test]
fn a_script_of_failures_kills_and_successes_gives_the_exact_counts() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("settle_window: 0, stall_after: 1d")).stored_in(storage);
        let script = "ok fail fail ok fail kill fail kill ok kill ok ok".split(' ');
        let counts = script.zip(2..).map(|(step, hours_ago)| {
            world.add_fresh("Login", hours_ago, 1);
            world.advance(mins(1));
            match step {
                "ok" => _ = world.run().assert_caught_up(),
                "kill" => world.kill_a_run(),
                _ => {
                    world.salesforce.traffic().fault_next(1, is_query, Fault::status(403, "closed"));
                    world.run().assert_failed("closed");
                }
            }
            let feed = world.health_of(LOGIN);
            assert_eq!(feed.flags == [Flag::Failing], feed.consecutive_failures >= 3, "{feed:?}");
            assert_eq!(feed.last_error.is_none(), step == "ok", "{feed:?}");
            feed.consecutive_failures
        });
        assert_eq!(counts.collect::<Vec<_>>(), [0, 1, 2, 0, 1, 2, 3, 4, 0, 1, 0, 0]);
    }
}

#[test]
fn a_run_in_progress_and_one_that_finds_it_busy_are_no_failures() {
    let world = World::new(&logins(""));
    world.add_hourly("Login", 3, 1);
    let silence = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
    let _running = world.begin(mins(1)).until(|| silence.hits() == 1);
    world.run().assert_all(Outcome::Busy);

    let feed = world.health_of(LOGIN);

    assert_eq!((feed.consecutive_failures, feed.last_error, feed.flags), (0, None, vec![]));
}

#[test]
fn a_function_that_is_killed_every_time_is_failing_and_then_stalled() {
    let world = World::new(&logins(""));
    world.add_hourly("Login", 3, 1);
    (0..3).for_each(|_| world.kill_a_run());
    let feed = world.health_of(LOGIN);
    assert_eq!(feed.flags, [Flag::Failing]);
    assert!(feed.causes[&Flag::Failing].contains("killed"), "{feed:?}");

    world.advance(mins(40));
    assert_eq!(world.flags(LOGIN), [Flag::Stalled, Flag::Failing]);

    world.run().assert_caught_up();
    assert_eq!(world.flags(LOGIN), []);
}

#[test]
fn a_feed_that_never_catches_up_has_lag_but_no_staleness_or_failures() {
    let world = World::new(&logins(""));
    world.fall_behind();

    let feed = world.health_of(LOGIN);

    assert_eq!((&feed.flags[..], feed.consecutive_failures), (&[Flag::Lagging][..], 0));
    assert!(feed.staleness_seconds == Some(900) && feed.lag_seconds > Some(3600), "{feed:?}");
}

#[test]
fn a_held_feed_lags_only_while_it_leaves_records_unread() {
    let mut world = World::new("");
    let crm = Crm::join(&mut world);
    crm.hold(&world);
    world.advance(hours(2));
    world.run().assert_all(Outcome::Held);
    assert_eq!(world.flags(CRM), [Flag::Held]);

    // As runs leave it that make progress and are then out of time.
    world.advance(hours(2));
    world.checkpoints.set(CRM, "last_success", world.now().to_string());

    assert_eq!(world.flags(CRM), [Flag::Lagging, Flag::Held]);
}

#[test]
fn a_sweep_that_never_finishes_is_lagging_though_new_rows_flow() {
    let world = World::new("audit: {type: eventlog_objects, objects: [SetupAuditTrail], stall_after: 30m}");
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(1)));
    world.run().assert_caught_up();
    world.advance(hours(1));

    for _ in 0..2 {
        world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - secs(5)));
        let clock = world.clock().clone();
        let hang = Fault::alter(move |reply| {
            reply.ending = Ending::Silent;
            clock.advance(secs(46));
        });
        world.salesforce.traffic().fault_nth(2, is_query, hang);
        world.begin(mins(1)).finish().assert_all(Outcome::OutOfTime);
        world.advance(mins(10));
    }

    assert_eq!((world.loki.stored_count(), world.flags("audit:SetupAuditTrail")), (3, vec![Flag::Lagging]));
}

#[test]
fn a_wildcard_that_never_ran_is_flagged_and_then_stands_for_its_feeds() {
    let world = World::new(&source("event_types: ['*']"));
    assert_eq!(world.flags("elf"), [Flag::NeverRan]);
    world.add_hourly("Login", 3, 1);
    world.add_hourly("API", 3, 1);

    world.run().assert_caught_up();

    assert_eq!(keys(&world), ["elf:API", LOGIN]);
    assert!(world.health().healthy);
}

#[test]
fn a_feed_that_is_no_longer_configured_is_orphaned_and_not_stalled() {
    for narrower in ["event_types: [Login]", "event_types: ['*'], exclude: [API]"] {
        let mut world = World::new(&source("event_types: ['*']"));
        let (wide, _crm) = (world.add_hourly("API", 3, 1), Crm::join(&mut world));
        world.add_hourly("Login", 3, 1);
        world.invoke(CRM, None).unwrap().assert_caught_up();
        world.run().assert_caught_up();
        assert!(world.salesforce.usage().downloads.contains(&wide.id));

        world.sources = source(narrower);
        world.advance(hours(3));
        world.run().assert_caught_up();

        assert_eq!(
            [LOGIN, CRM, "elf:API"].map(|key| world.flags(key)),
            [vec![], vec![Flag::Orphaned], vec![Flag::Orphaned]]
        );
        world.call(async |app, config| app.state_ack(config, "*").await).unwrap();
        assert_eq!((keys(&world), world.health().healthy), (vec![LOGIN.to_owned()], true));
    }
}

#[test]
fn pages_skipped_outlasts_the_recovery_and_only_rises() {
    for storage in Storage::BOTH {
        let mut world = World::new("").stored_in(storage);
        let crm = Crm::join(&mut world);
        let state = || (world.health_of(CRM).pages_skipped, world.flags(CRM));
        world.run().assert_caught_up();
        assert_eq!(state(), (Some(0), vec![]));

        for (first, total) in [(1, 1), (71, 2)] {
            crm.skip_a_page(&world, first).remove();
            world.advance(mins(5));
            world.run().assert_caught_up();
            assert_eq!(state(), (Some(total), vec![Flag::PagesSkipped]));

            assert_eq!(world.ack(CRM), ["pages_skipped"]);
            world.run().assert_caught_up();
            assert_eq!(state(), (Some(total), vec![]));
        }
    }
}

#[test]
fn a_feed_that_cannot_skip_reports_no_count_at_all() {
    let mut world = World::new("");
    let _crm = Crm::join_with(&mut world, Settings::default(), "watermark");
    world.run().assert_caught_up();

    let reply = json!(world.health());

    assert_eq!((reply["feeds"][0].get("pages_skipped"), &reply["feeds"][0]["quarantined"]), (None, &json!(0)));
}

#[test]
fn flags_of_past_incidents_stay_through_good_polls_until_ack() {
    let world = World::new(&logins(""));
    world.add_ancient(3, &["a", "b"]);
    world.run().assert_caught_up();
    world.checkpoints.set(LOGIN, "cursor", "junk");
    for _ in 0..3 {
        world.advance(hours(9));
        world.run().assert_caught_up();
        assert_eq!(world.flags(LOGIN), [Flag::Quarantined, Flag::CursorReset]);
    }

    assert_eq!(world.ack(LOGIN), ["quarantined", "cursor_reset"]);

    assert_eq!((world.flags(LOGIN), world.health_of(LOGIN).quarantined), (vec![], 2));
}

#[test]
fn late_rows_are_counted_with_the_window_that_would_have_caught_them() {
    let world = World::new("audit: {type: eventlog_objects, objects: [SetupAuditTrail]}");
    // The first row takes the cursor past the second.
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - secs(10)));
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(1)).visible_from(world.now() + mins(9)));
    world.run().assert_caught_up();
    world.advance(hours(2));
    world.run().assert_caught_up();

    let feed = world.health_of("audit:SetupAuditTrail");

    assert!(feed.late_rows == 1 && feed.flags.is_empty(), "{feed:?}");
    assert!(feed.settle_window_needed_seconds >= Some(600), "{feed:?}");
}

#[test]
fn an_unreadable_item_is_flagged_and_hides_no_other() {
    for storage in Storage::BOTH {
        let world = World::new(&source("event_types: [API, Login, Logout, URI]")).stored_in(storage);
        world.run().assert_caught_up();
        world.checkpoints.set("elf:API", "version", 99);
        for attribute in ["last_success", "consecutive_failures", "held", "lease_until"] {
            world.checkpoints.set("elf:Logout", attribute, json!(["junk"]));
        }
        if let Checkpoints::Folder(folder) = &world.checkpoints {
            fs::write(folder.join("elf%3AURI.json"), "{ not JSON").unwrap();
            assert_ne!(world.flags("elf:URI"), []);
        }

        assert_eq!(keys(&world).len(), 4);
        assert_eq!((world.flags("elf:API"), world.flags(LOGIN)), (vec![Flag::Failing], vec![]));
    }
}

#[test]
fn a_thousand_feeds_are_read_by_a_paged_scan_and_nothing_is_written() {
    let mut world = World::new(&logins("")).stored_in(Storage::Aws);
    world.run().assert_caught_up();
    let Checkpoints::Table(table) = world.checkpoints.clone() else { unreachable!() };
    let names: Vec<String> = (0..1000).map(|number| format!("Type{number}")).collect();
    let mut item = table.get(LOGIN).unwrap();
    // So that the table is larger than one page of 1 MB.
    item["note"] = json!({"S": "x".repeat(1200)});
    let copy = |name| {
        item["pk"] = json!({"S": format!("elf:{name}")});
        item.clone()
    };
    table.delete(LOGIN);
    world.quarantine.lose("bookmarks");
    table.put_all(&names.iter().map(copy).collect::<Vec<_>>());
    world.sources = source(&format!("event_types: {}", json!(names)));
    let calls = world.tap_aws();
    let other_call = calls.fault_every(
        |request| !is_call("Scan")(request) && !request.uri().to_string().contains("list-type=2"),
        Fault::status(400, "the monitor may only scan and list"),
    );

    let health = world.health();
    world.call(async |app, config| app.push_health(config, &health, world.now() + mins(1)).await).unwrap();

    assert!(health.healthy && calls.requests().len() > 1 && other_call.hits() == 0);
    // The line with no key is the org's API usage.
    world.assert_shown("key", names.iter().map(|name| format!("elf:{name}")).chain(["null".to_owned()]));
}
