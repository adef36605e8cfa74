//! A feed that was upgraded, imported, moved by hand or given another `interval` sends nothing twice.

use serde_json::json;
use tidemark_standins::salesforce::{LogFile, log_file_id};
use tidemark_tests::world::{World, hours, mins};
use xxhash_rust::xxh3::xxh3_64;

use super::org::{EVERY_TYPE, HEADERS, Org, USUAL, daily, hourly, rows_of, text, yesterday};
use crate::elf::{LOGIN, logins};

/// The rows that the Hourly files of these hours lack.
fn lacked(hours: std::ops::Range<u32>) -> impl Iterator<Item = u32> {
    hours.map(|hour| hour * 100 + 10)
}

/// A wildcard that the release polled a moment ago.
fn upgraded() -> World {
    let world = World::new(EVERY_TYPE);
    let cursor = json!({"last_created": world.now() - mins(5), "since": world.now() - mins(65)});
    ["elf", LOGIN].iter().for_each(|key| world.left_by_the_release(key, cursor.clone()));
    world.checkpoints.set("elf", "feeds", json!(["Login"]));
    world
}

#[test]
fn an_upgraded_feed_gets_only_what_the_hourly_files_of_the_release_lacked() {
    for (header, created) in HEADERS.into_iter().flat_map(|header| [(header, hours(-6)), (header, hours(1))]) {
        let world = upgraded();
        world.add_hours(0..22);
        world.salesforce.add_file(daily(text(header, rows_of(0..23, 11))).created(world.now() + created));
        world.salesforce.add_file(hourly(22, text(USUAL, 2200..2210)));
        let only_daily = LogFile::daily("Logout", yesterday(), text(USUAL, 50..60));
        world.salesforce.add_file(only_daily.created(world.now() + created));

        for pause in [0, 1, 20, 20, 40] {
            world.advance(hours(pause));
            world.poll();
        }

        world.assert_has(lacked(0..23).chain(2200..2210).chain(50..60));
        assert!(world.flags().is_empty());
    }
}

#[test]
fn an_upgraded_feed_adds_nothing_to_the_hours_whose_files_the_org_has_removed() {
    let world = upgraded();
    world.salesforce.configure(|settings| settings.file_retention = Some(hours(24)));
    world.add_hours(0..22);
    world.salesforce.add_file(daily(text(USUAL, rows_of(0..22, 11))));

    world.poll();

    world.assert_has(lacked(11..22));
    assert_eq!(world.flags(), ["gap"]);
}

#[test]
fn the_files_that_the_release_folded_are_not_sent_again_for_a_late_one() {
    let world = World::new(&logins(""));
    let created = world.now() - mins(30);
    let add =
        |row: u32| world.salesforce.add_file(hourly(12, text(USUAL, [row])).id(log_file_id(row)).created(created));
    let keys: Vec<_> = (1201..1261).map(|row| (created, add(row))).collect();
    let folded: String = keys[..12].iter().map(|(created, id)| format!("{created} {id}\n")).collect();
    let folded = json!({"through": keys[11], "digest": format!("{:016x}", xxh3_64(folded.as_bytes()))});
    let (last, since) = (world.now() - mins(5), world.now() - mins(65));
    world.left_by_the_release(
        LOGIN,
        json!({"last_created": last, "since": since, "seen": keys[12..], "folded": folded}),
    );

    add(1200);
    assert_eq!(world.poll(), 1);
    (1198..1200).for_each(|row| drop(add(row)));
    world.poll();

    world.assert_has(1198..1201);
}

#[test]
fn hourly_files_before_an_import_or_a_state_set_are_not_brought_back_by_the_daily_one() {
    for is_import in [false, true] {
        let world = World::new(&logins(""));
        let (ids, time) = (world.add_hours(0..16), yesterday() + hours(16));
        let shipped = json!({"last_created": time, "shipped": [[time, ids[14]]]});
        world.checkpoints.set(LOGIN, "cursor", if is_import { shipped.to_string() } else { time.to_string() });
        world.salesforce.add_file(daily(text(HEADERS[2], rows_of(0..16, 11))));

        world.poll();

        world.assert_has(lacked(0..16).chain(rows_of(14 + u32::from(is_import)..16, 10)));
    }
}

#[test]
fn removing_interval_sends_only_what_the_one_kind_lacked() {
    for (interval, header) in ["Hourly", "Daily"].into_iter().flat_map(|it| HEADERS.map(|header| (it, header))) {
        println!("{interval} {header:?}");
        let mut world = World::new(&logins(&format!("interval: {interval}")));
        world.add_hours(12..22);
        world.salesforce.add_file(daily(text(header, rows_of(12..21, 11))));
        world.poll();
        world.advance(hours(5));
        world.poll();
        world.sources = logins("");

        world.poll();

        world.assert_has(rows_of(12..22, 10).chain(lacked(12..21)));
    }
}

#[test]
fn going_from_one_kind_to_the_other_does_not_reach_back_three_days() {
    for (from, to) in [("Hourly", "Daily"), ("Daily", "Hourly")] {
        let mut world = World::new(&logins(&format!("interval: {from}")));
        world.add_hours(12..20);
        world.salesforce.add_file(daily(text(HEADERS[2], rows_of(12..20, 10))));
        assert_eq!(world.poll(), 80);
        world.sources = logins(&format!("interval: {to}"));

        assert_eq!(world.poll(), 0);
    }
}

#[test]
fn a_feed_that_the_release_ran_on_daily_files_does_not_take_the_hourly_ones_for_delivered() {
    let mut world = World::new(&logins("interval: Daily"));
    let earlier = LogFile::daily("Login", yesterday() - hours(24), text(USUAL, 0..5));
    world.salesforce.add_file(earlier.created(world.now() - hours(20)));
    world.add_hours(12..16);
    world.poll();
    let ledger = world.checkpoints.get(LOGIN)["ledger"].clone();
    world.left_by_the_release(LOGIN, json!({"last_created": world.now(), "since": world.now() - hours(1)}));
    world.checkpoints.set(LOGIN, "ledger", ledger);
    world.sources = logins("");
    world.salesforce.add_file(daily(text(USUAL, rows_of(12..16, 11))));

    world.poll();

    world.assert_has(rows_of(12..16, 11).chain(0..5));
}

#[test]
fn a_rewind_loses_no_row_of_an_hour_that_has_no_hourly_file() {
    let world = World::new(&logins(""));
    world.add_hours(12..14);
    world.salesforce.add_file(daily(text(USUAL, rows_of(12..14, 10).chain(300..305))));
    world.checkpoints.set(LOGIN, "cursor", (yesterday() + hours(10)).to_string());

    world.poll();

    world.assert_has(rows_of(12..14, 10).chain(300..305));
}

#[test]
fn an_upgraded_feed_gets_the_hours_that_never_had_a_file_in_an_org_that_has_removed_none() {
    let world = upgraded();
    world.add_hours(8..12);
    world.salesforce.add_file(daily(text(USUAL, rows_of(8..12, 10).chain(500..503))));

    world.poll();

    world.assert_has(500..503);
    assert!(world.flags().is_empty());
}

#[test]
fn a_file_that_was_created_before_the_upgrade_and_surfaces_after_it_arrives() {
    let world = upgraded();
    world.add_hours(8..12);
    let late = hourly(12, text(USUAL, 1200..1210)).created(world.now() - hours(3));
    world.salesforce.add_file(late.visible_from(world.now() + hours(1)));
    assert_eq!(world.poll(), 0);
    world.advance(hours(1));
    assert_eq!(world.poll(), 10);
    world.salesforce.add_file(daily(text(USUAL, rows_of(8..13, 10))));

    world.poll();

    world.assert_has(1200..1210);
}

#[test]
fn an_upgrade_after_a_stop_of_four_days_in_an_org_that_keeps_one_raises_gap() {
    let world = upgraded();
    world.salesforce.configure(|settings| settings.file_retention = Some(hours(24)));
    world.advance(hours(96));
    world.salesforce.add_file(hourly(12, text(USUAL, 1200..1210)));

    world.poll();

    assert!(world.checkpoints.get(LOGIN)["gap"].is_object());
}

#[test]
fn an_hour_that_was_sent_under_interval_hourly_and_then_removed_raises_gap() {
    let mut world = World::new(&logins("interval: Hourly"));
    let ids = world.add_hours(12..14);
    world.poll();
    world.salesforce.delete_file(&ids[0]);
    world.salesforce.add_file(daily(text(USUAL, rows_of(12..14, 11))));
    world.sources = logins("");

    world.poll();

    world.assert_has(rows_of(12..14, 10).chain([1310]));
    assert_eq!(world.flags(), ["gap"]);
}

#[test]
fn setting_interval_daily_sends_only_what_the_hourly_files_lacked() {
    for header in HEADERS {
        let mut world = World::new(&logins(""));
        world.add_hours(12..14);
        world.poll();
        world.salesforce.add_file(daily(text(header, rows_of(12..14, 11))));
        world.sources = logins("interval: Daily");

        world.poll();

        world.assert_has(rows_of(12..14, 11));
    }
}
