//! Each record is counted once, where it is.

use serde_json::json;
use tidemark_core::model::audit::Verdict;
use tidemark_standins::salesforce::{ApexLog, Record, is_query};
use tidemark_standins::{Fault, loki};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use super::{Auditing, HISTORY, Judged, PEOPLE, add_logins, history, login, shipped};
use crate::archive::Archived;
use crate::elf::{Files, ID, csv, logins};
use crate::operating::operator::Operator;

#[test]
fn a_double_does_not_hide_a_loss() {
    let (world, span) = shipped(|_| {});
    world.loki.plant(world.loki.entries().remove(0));
    world.lose(&["cy-3"]);
    assert_eq!(world.loki.stored_count(), 4);

    let found = world.audit(&span).is("missing: source 4, loki 3, missing 1");

    assert!(matches!(&found.details.examples[..], [(_, line)] if line.contains("cy-3")));
}

#[test]
fn a_strangers_line_at_another_time_does_not_hide_a_loss() {
    let (world, span) = shipped(|_| {});
    let lost = world.loki.entries().remove(2);
    world.lose(&["cy-3"]);
    world.loki.plant(loki::Entry { timestamp: lost.timestamp + mins(20), ..lost });

    world.audit(&span).is("missing: source 4, loki 3, missing 1");
}

#[test]
fn identical_rows_are_each_counted_and_only_the_lost_one_is_sent() {
    let world = World::new(&logins(""));
    let span = world.last_hours(4);
    world.add_text(3, csv(&[("same", world.hour(3), ""); 3]));
    world.poll_and_settle();
    world.audit(&span).is("complete: source 3, loki 3");
    let second = world.loki.entries()[1].timestamp;
    assert_eq!(world.loki.erase(|entry| entry.timestamp == second), 1);

    world.repair(&span).is("repaired: source 3, loki 2, missing 1, repaired 1");

    world.assert_shown(ID, ["same"; 3]);
    assert_eq!(world.loki.accepted_count(), 4);
}

#[test]
fn sampled_and_dropped_records_are_left_out() {
    let drop = "transforms: [{action: drop_row, match: {REQUEST_ID: '*7'}}]";
    let world = World::new(&logins(&format!("sample: 0.5, {drop}")));
    let span = world.last_hours(4);
    world.add_hourly("Login", 3, 200);
    world.poll_and_settle();
    let kept = world.loki.stored_count();

    world.audit(&span).is(&format!("complete: source 200, left out {}, loki {kept}", 200 - kept));

    assert!((60..120).contains(&kept));
}

#[test]
fn a_line_that_was_cut_is_found_and_is_missed_when_neither_loki_nor_the_quarantine_has_it() {
    for has_archive in [false, true] {
        let mut world = World::new(&logins(""));
        let archive = has_archive.then(|| world.add_archive()).map_or("", |()| "archive 2, ");
        let span = world.last_hours(4);
        world.add_text(3, csv(&[("long", world.hour(3), &"é".repeat(200_000)), ("short", world.hour(3), "")]));
        world.poll_and_settle();

        let whole = world.audit(&span).has(Verdict::Complete).because("1 record: longer than Loki takes").counts;
        assert_eq!((whole.at_source, whole.in_loki), (Some(2), Some(2)));
        world.lose(&["long"]);
        if !has_archive {
            world.audit(&span).is("complete: source 2, loki 1, quarantine 1");
            world.quarantine.lose("");
        }
        world.repair(&span).is(&format!("repaired: source 2, {archive}loki 1, missing 1, repaired 1"));

        assert_eq!(world.loki.stored_count(), 2);
    }
}

#[test]
fn an_apex_log_is_there_only_if_all_its_parts_are() {
    let world = World::new("debug: {type: apexlog, lookback: 6h}");
    let span = world.last_hours(4);
    let text = String::from_iter((0..30_000).map(|number| format!("12:00:00.0|USER_DEBUG|line {number}.\n")));
    world.salesforce.add_apex_log(ApexLog::new(world.hour(3), text));
    world.poll_and_settle();
    let parts = world.loki.entries();
    world.audit(&span).has(Verdict::Complete);
    assert!(parts.len() > 2 && world.lose(&["line 15000."]) == 1);

    assert_eq!(world.repair(&span).has(Verdict::Repaired).counts.missing, 1);

    assert_eq!(world.loki.entries(), parts);
}

#[test]
fn what_loki_refused_is_found_in_the_quarantine_until_it_is_gone_from_there() {
    let world = World::new(&logins(""));
    let span = world.last_hours(4);
    world.add_ancient(3, &["old1", "old2"]);
    world.poll_and_settle();

    world.audit(&span).is("complete: source 3, loki 1, quarantine 2");
    world.quarantine.lose("");

    world.audit(&span).is("missing: source 3, loki 1, missing 2");
}

#[test]
fn what_loki_could_never_take_is_not_missing_if_the_archive_has_it() {
    let mut world = World::new(&logins(""));
    world.add_archive();
    let span = world.last_hours(4);
    world.add_ancient(3, &["old1", "old2"]);
    world.poll_and_settle();

    world.audit(&span).is("complete: source 3, archive 3, loki 1").because("2 records: too old for Loki");
}

#[test]
fn what_is_owed_to_loki_is_pending_and_is_not_sent_by_the_audit() {
    let mut world = World::new(&history(""));
    world.add_archive();
    let (span, outage) = (world.last_hours(4), world.take_loki_down());
    add_logins(&world, 3, &PEOPLE);
    world.run();
    world.advance(hours(3));
    world.run();
    outage.remove();

    world.repair(&span).is("pending: source 4, archive 4").because("4 records: in the archive, and owed to Loki");
    world.poll_and_settle();

    world.audit(&span).is("complete: source 4, archive 4, loki 4");
    world.assert_nothing_sent_twice();
}

#[test]
fn records_from_before_the_start_or_passed_over_by_an_operator_are_left_out() {
    let world = World::new(&history(""));
    let span = world.hour(9)..world.hour(-3);
    add_logins(&world, 8, &["too early"]);
    add_logins(&world, 3, &PEOPLE);
    world.run().assert_caught_up();
    world.advance(hours(3));
    add_logins(&world, 2, &["passed over", "this too"]);
    add_logins(&world, 1, &["after"]);
    world.call(async |app, config| app.state_set(config, HISTORY, &world.hour(1).to_string()).await).unwrap();
    world.poll_and_settle();

    world.repair(&span).is("complete: source 8, left out 3, loki 5").because("passed over by `state set`");

    assert_eq!(world.loki.accepted_count(), 5);
}

#[test]
fn a_span_is_pending_until_a_poll_has_passed_it_and_loki_shows_it() {
    let world = World::new(&logins(""));
    let span = world.hour(9)..world.hour(7);
    world.add_hourly("Login", 8, 5);
    world.repair(&span).is("pending:").because("no poll has caught up");
    world.run().assert_caught_up();

    world.repair(&span).is("pending: source 5").because("not shown by Loki yet");
    world.advance(hours(2));

    world.repair(&span).is("complete: source 5, loki 5");
    world.repair(&(world.hour(3)..world.hour(-1))).has(Verdict::Pending);
    world.assert_nothing_sent_twice();
}

#[test]
fn a_record_that_the_next_poll_will_bring_is_pending() {
    let world = World::new(&logins(""));
    let span = world.last_hours(4);
    world.add_hourly("Login", 3, 5);
    world.poll_and_settle();
    world.advance(mins(30));
    world.add_hourly_with("Login", 5, 2, |file| file.created(world.now() - mins(20)));

    world.repair(&span).is("pending: source 7, loki 5").because("2 records: still ahead of the cursor");

    assert_eq!(world.run().delivered(), 2);
}

#[test]
fn a_feed_that_delivers_all_the_time_gets_a_verdict_for_its_older_spans() {
    let world = World::new(&history(""));
    for number in 0..48 {
        world.salesforce.insert("LoginHistory", login(&format!("n{number}."), world.now()));
        world.advance(mins(10));
        assert_eq!(world.run().assert_caught_up().delivered(), 1);
    }
    let span = world.hour(8)..world.hour(4);

    world.audit(&span).is("complete: source 24, loki 24");
    world.lose(&["n9."]);

    world.audit(&span).is("missing: source 24, loki 23, missing 1");
}

#[test]
fn a_source_that_fails_or_a_loki_that_does_gives_no_verdict() {
    let (world, span) = shipped(|_| {});
    let closed = world.salesforce.traffic().fault_every(is_query, Fault::status(403, "closed"));
    world.repair(&span).has(Verdict::Unchecked).because("the source could not be read");
    closed.remove();
    world.loki.traffic().fault_every(loki::is_query, Fault::status(503, "no healthy upstream"));

    world.repair(&span).has(Verdict::Unchecked).because("no healthy upstream");

    assert_eq!((world.flags(HISTORY), world.loki.accepted_count()), (vec![], 4));
}

#[test]
fn what_is_beyond_lokis_retention_is_not_missing() {
    let (mut world, span) = shipped(|_| {});
    world.loki.configure(|settings| settings.retention = Some(days(10)));
    world.config["loki"]["retention"] = json!("10d");
    world.advance(days(11));
    world.run().assert_caught_up();

    world.repair(&span).is("unchecked: source 4").because("older than `loki.retention`");
}

#[test]
fn an_archive_is_audited_without_loki_and_a_removed_object_is_missed() {
    let (world, span) = shipped(|world| {
        world.add_archive();
        world.config["loki"] = json!(null);
    });
    world.audit(&span).is("complete: source 4, archive 4");

    std::fs::remove_file(&world.archive_files("data")[0]).unwrap();

    world.audit(&span).is("missing: source 4, missing 4").because("archive verify");
}

#[test]
fn an_old_event_that_was_stored_within_the_settle_window_is_ahead_of_the_cursor() {
    const STORE: &str = "LoginAnomalyEventStore";
    let world =
        World::new(&format!("sf: {{type: eventlog_objects, objects: [{STORE}], lookback: 6h, settle_window: 5m}}"));
    let (span, happened) = (world.last_hours(4), world.hour(3));
    world.poll_and_settle();
    world.salesforce.insert(STORE, Record::at(world.now()).set("EventDate", happened.to_string()));
    world.advance(mins(1));

    world.audit(&span).is("pending: source 1").because("ahead of the cursor");
}
