//! EventLogFile, whose span is of LogDate.

use tidemark_core::model::audit::Verdict;
use tidemark_standins::salesforce::LogFile;
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use super::{Auditing, Judged};
use crate::elf::{Files, ID, csv, logins, source};

#[test]
fn a_file_that_surfaces_after_its_sweep_is_found_with_how_late_it_was() {
    let world = World::new(&logins(""));
    let span = world.last_hours(5);
    let early = world.add_hourly("Login", 4, 5);
    let late = world.add_hourly_with("Login", 3, 3, |file| file.created(world.hour(2)).hidden());
    for _ in 0..5 {
        world.run().assert_caught_up();
        world.advance(days(1));
    }
    world.salesforce.reveal_file(&late.id);
    assert_eq!(world.run().assert_caught_up().delivered(), 0);

    let found = world.repair(&span).is("repaired: source 8, loki 5, missing 3, repaired 3");

    assert_eq!(found.late.map(|late| (late.records, late.sweep_after)), Some((3, "5d3h".to_owned())));
    world.assert_delivered_once(&[&early, &late]);
}

#[test]
fn a_row_is_looked_for_at_its_own_time_even_outside_the_span() {
    let world = World::new(&logins(""));
    let span = world.hour(3)..world.hour(2);
    world.add_text(3, csv(&[("inside", world.hour(3), ""), ("stray", world.hour(30), "")]));
    world.poll_and_settle();
    world.audit(&span).is("complete: source 2, loki 2");
    world.lose(&["stray"]);

    world.repair(&span).is("repaired: source 2, loki 1, missing 1, repaired 1");

    world.assert_shown(ID, ["inside", "stray"]);
}

#[test]
fn a_row_from_outside_the_span_counts_in_the_hour_of_its_file() {
    let world = World::new(&logins(""));
    let (span, hour) = (world.hour(6)..world.hour(1), world.hour(3));
    world.add_text(3, csv(&[("stray", world.hour(30), "")]));
    world.poll_and_settle();
    world.lose(&["stray"]);

    let found = world.audit(&span).has(Verdict::Missing);

    let lacking = found.cells.iter().filter(|cell| cell.found.counts.missing > 0);
    assert_eq!(Vec::from_iter(lacking.map(|cell| cell.from)), [hour]);
}

#[test]
fn the_daily_file_is_compared_too_unless_the_config_says_hourly() {
    for (settings, summary) in
        [("", "missing: source 3, loki 2, missing 1"), ("interval: Hourly", "complete: source 2, loki 2")]
    {
        let world = World::new(&logins(settings));
        let day = world.day(0)..world.day(-1);
        let rows = ["a", "b", "only daily"].map(|id| (id, world.hour(3) + mins(id.len() as i64), ""));
        world.add_text(3, csv(&rows[..2]));
        world.run().assert_caught_up();
        world.advance(days(1));
        let daily = LogFile::daily("Login", day.start, csv(&rows)).created(world.now() - hours(5)).hidden();
        let daily = world.salesforce.add_file(daily);
        for _ in 0..4 {
            world.run().assert_caught_up();
            world.advance(days(1));
        }
        world.run().assert_caught_up();
        world.audit(&day).is("complete: source 2, loki 2").because("Hourly files alone decided");

        world.salesforce.reveal_file(&daily);

        world.audit(&day).is(summary);
    }
}

#[test]
fn a_wildcard_has_a_verdict_for_each_type_from_one_listing() {
    let world = World::new(&source("event_types: ['*']"));
    let span = world.last_hours(4);
    let files = ["API", "Login", "URI"].map(|event_type| world.add_hourly(event_type, 3, 4));
    world.poll_and_settle();
    world.lose(&[&files[2].rows.request_id(1)]);

    let audit = world.inquire(span, false);

    let verdicts = Vec::from_iter(audit.feeds.iter().map(|feed| (&*feed.key, feed.verdict)));
    let (complete, missing) = (Verdict::Complete, Verdict::Missing);
    assert_eq!(verdicts, [("elf:API", complete), ("elf:Login", complete), ("elf:URI", missing)]);
    assert!(!audit.complete);
}

#[test]
fn an_hour_of_a_daily_file_has_only_its_own_rows() {
    let world = World::new(&logins("interval: Daily"));
    let (day, _) = (world.day(1), world.add_daily(48));
    world.poll_and_settle();

    world.audit(&(day + hours(21)..day + hours(22))).is("complete: source 2, loki 2");
}

#[test]
fn a_type_that_a_wildcard_never_found_keeps_the_audit_from_being_complete() {
    let world = World::new(&source("event_types: ['*']"));
    let span = world.hour(48)..world.hour(-5);
    world.add_hourly("Login", 3, 4);
    let from_before = world.add_hourly_with("API", 40, 4, |file| file.created(world.hour(39)).hidden());
    world.poll_and_settle();
    let rare = world.add_hourly_with("URI", 2, 4, |file| file.hidden());
    for _ in 0..5 {
        world.advance(days(1));
        world.run().assert_caught_up();
    }
    [from_before, rare].iter().for_each(|file| world.salesforce.reveal_file(&file.id));
    assert_eq!(world.run().assert_caught_up().delivered(), 0);

    let mut feeds = world.inquire(span, false).feeds;

    assert_eq!(Vec::from_iter(feeds.iter().map(|feed| &*feed.key)), ["elf:Login", "elf:URI"]);
    feeds.remove(1).is("pending:").because("no poll has found this feed");
}
