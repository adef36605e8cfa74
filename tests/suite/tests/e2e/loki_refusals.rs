//! Rows that Loki cannot take, and the quarantine that takes them instead.

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::loki::{Settings, is_push};
use tidemark_standins::salesforce::{CsvFixture, LogFile};
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins, secs};

use crate::elf::{Files, ID, LOGIN, csv, logins};

#[test]
fn rows_that_are_too_old_or_too_new_are_quarantined_with_their_own_time_and_never_sent() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        let (oldest, newest) = (world.now() - days(7), world.now() + mins(10));
        let rows =
            [("old", oldest - secs(1)), ("a", oldest + secs(1)), ("b", newest - secs(1)), ("new", newest + secs(1))];
        world.add_text(3, csv(&rows.map(|(id, time)| (id, time, ""))));

        let reply = world.run();

        assert_eq!((reply.assert_caught_up().delivered(), reply.quarantined()), (2, 2));
        world.assert_shown(ID, ["a", "b"]);
        assert_eq!(world.loki.received_count(), 2);
        assert_eq!(world.quarantine.values(ID), ["new", "old"]);
        assert_eq!(world.checkpoints.get(LOGIN)["quarantined"], 2);
        let objects = world.quarantine.objects();
        let old = objects.iter().find(|object| object["reason"].as_str().unwrap().contains("max_age")).unwrap();
        assert!(old["version"] == 1 && old["feed"] == LOGIN && old["position"].is_string(), "{old}");
        assert!(old["entries"][0]["timestamp"].as_str().unwrap().starts_with("2026-06-24T11:59:59"), "{old}");
        assert_eq!(old["entries"][0]["labels"]["event_type"], "Login");
    }
}

#[test]
fn a_file_of_old_rows_goes_to_the_quarantine_in_batches() {
    let world = World::new(&logins(""));
    let file = world.add_hourly_with("Login", 200, 2000, |file| file.created(world.hour(1)));

    assert_eq!(world.run().assert_caught_up().quarantined(), 2000);

    assert_eq!(world.quarantine.values(ID), file.rows.request_ids());
    assert!(world.quarantine.objects().len() < 20);
}

#[test]
fn raised_limits_let_older_and_longer_rows_through() {
    let mut world = World::new(&logins(""));
    world.loki.configure(|settings| (settings.max_age, settings.max_line_bytes) = (days(30), 500_000));
    for (key, value) in [("max_age", json!("30d")), ("slots", json!(744)), ("max_line_bytes", json!(500_000))] {
        world.config["loki"][key] = value;
    }
    world.add_text(3, csv(&[("old", world.now() - days(29), ""), ("long", world.hour(3), &"x".repeat(400_000))]));

    assert_eq!(world.run().assert_caught_up().quarantined(), 0);

    world.assert_shown(ID, ["long", "old"]);
}

#[test]
fn an_over_long_line_is_sent_cut_and_marked_and_kept_whole() {
    let world = World::new(&logins(""));
    let message = "é\"".repeat(150_000);
    world.add_text(3, csv(&[("long", world.hour(3), &message), ("short", world.hour(3) + mins(1), "kept")]));

    assert_eq!(world.run().assert_caught_up().quarantined(), 1);

    world.assert_shown(ID, ["long", "short"]);
    let line = world.loki.entries()[0].json();
    let (start, mark) = line["MESSAGE"].as_str().unwrap().split_once('…').unwrap();
    assert!(start.len() > 100_000 && message.starts_with(start) && mark.contains("truncated"));
    assert!(world.quarantine.values("MESSAGE") == [message]);
}

#[test]
fn a_row_that_loki_refuses_for_ever_is_quarantined_and_later_rows_flow() {
    let stricter_servers: [fn(&mut Settings); 4] = [
        |settings| settings.max_line_bytes = 1000,
        |settings| settings.max_metadata_bytes = 1000,
        |settings| settings.max_grpc_bytes = 1000,
        |settings| settings.max_age = hours(3) - mins(5),
    ];
    for stricter in stricter_servers {
        let world = World::new(&logins("metadata_fields: [MESSAGE]"));
        world.loki.configure(stricter);
        let (early, late) = (world.hour(3), world.hour(3) + mins(30));
        world.add_text(3, csv(&[("before", late, ""), ("refused", early, &"x".repeat(2000)), ("after", late, "")]));

        let reply = world.run();
        assert_eq!((reply.assert_caught_up().delivered(), reply.quarantined()), (2, 1));
        world.add_text(1, csv(&[("later", world.hour(1), "")]));
        world.advance(mins(15));
        assert_eq!(world.run().assert_caught_up().quarantined(), 0);

        world.assert_shown(ID, ["before", "after", "later"]);
        world.assert_nothing_sent_twice();
        assert_eq!(world.quarantine.values(ID), ["refused"]);
    }
}

#[test]
fn the_whole_push_is_quarantined_when_a_400_leaves_unclear_which_rows_it_means() {
    let world = World::new(&logins(""));
    let file = world.add_hourly("Login", 3, 20);
    world.loki.traffic().fault_next(
        1,
        is_push,
        Fault::status(400, "user 'fake', total ignored: 12 out of 20 for stream: {}"),
    );

    assert_eq!(world.run().assert_caught_up().quarantined(), 20);

    assert_eq!(world.quarantine.values(ID), file.rows.request_ids());
}

#[test]
fn a_list_of_refusals_that_a_gateway_has_shortened_does_not_show_that_the_rest_was_stored() {
    let world = World::new(&logins(""));
    world.loki.configure(|settings| settings.max_age = hours(3) - mins(5));
    let rows = [("a", 1), ("b", 2), ("c", 30)].map(|(id, minute)| (id, world.hour(3) + mins(minute), ""));
    world.add_text(3, csv(&rows));
    let shorten = Fault::alter(|reply| reply.body = reply.body_text().split("; ").next().unwrap().to_owned().into());
    world.loki.traffic().fault_every(is_push, shorten);

    world.run().assert_caught_up();

    assert_eq!(world.quarantine.values(ID), ["a", "b", "c"]);
}

#[test]
fn with_no_slots_every_row_that_is_behind_lokis_window_is_in_the_quarantine() {
    let mut world = World::new(&logins("interval: Daily"));
    world.config["loki"]["slots"] = json!(0);
    let rows = CsvFixture::new("Login", world.day(1), days(1), 1000).shuffled();
    world.salesforce.add_file(LogFile::daily("Login", world.day(1), &rows));

    let reply = world.run();

    assert!(reply.assert_caught_up().quarantined() > 0);
    assert_eq!(reply.delivered() + reply.quarantined(), 1000);
    let mut kept = [world.shown(ID), world.quarantine.values(ID)].concat();
    kept.sort();
    kept.dedup();
    assert_eq!(kept, rows.request_ids());
}

#[test]
fn the_cursor_stays_while_the_quarantine_cannot_be_written() {
    for storage in Storage::BOTH {
        let mut world = World::new(&logins("")).stored_in(storage);
        world.run().assert_caught_up();
        let cursor = world.checkpoints.cursor(LOGIN);
        world.add_text(1, csv(&[("ancient", world.now() - days(9), ""), ("sound", world.hour(1), "")]));
        world.advance(mins(15));
        let unwritable = match storage {
            Storage::Folders => json!(world.write("a-file", "")),
            Storage::Aws => json!("s3://never-created/aside"),
        };
        let writable: Value = std::mem::replace(&mut world.config["quarantine"], unwritable);

        world.run().assert_failed("check `quarantine`");

        assert_eq!(world.checkpoints.cursor(LOGIN), cursor);
        world.config["quarantine"] = writable;
        world.run().assert_caught_up();
        world.assert_shown(ID, ["sound"]);
        assert_eq!(world.quarantine.values(ID), ["ancient"]);
    }
}
