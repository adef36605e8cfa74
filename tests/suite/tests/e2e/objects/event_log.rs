//! Event Log Objects, whose rows have no key.

use serde_json::json;
use tidemark_standins::salesforce::{FieldType, Object, Record};
use tidemark_tests::world::{Outcomes, World, days, hours, mins, secs};

use super::feed::{EVENT_LOG, Feed, at, row, source};

#[test]
fn an_object_is_recognised_by_its_name_and_its_rows_arrive_with_the_defaults() {
    let names = ["LoginEventLog", "AuraRequestEventLog", "BrandNewEventLog"];
    let world = World::new(&source(&format!("objects: [{}]", names.join(", "))));
    world.salesforce.define(Object::event_log("BrandNewEventLog").field("UserName", FieldType::String));
    for name in names {
        let record = Record::at(at("11:50:00.123")).visible_from(at("12:35:00"));
        world.salesforce.insert(name, record.set("UserName", name));
    }

    for _ in 0..12 {
        world.run().assert_caught_up();
        world.advance(mins(5));
    }

    world.assert_shown("UserName", names);
    let time = at("11:50:00.123").as_millisecond();
    assert!(world.loki.entries().iter().all(|entry| entry.timestamp.as_millisecond() == time));
}

#[test]
fn a_lookback_of_29_days_is_read_in_windows_with_both_bounds_at_most_15_days_apart() {
    for settle in ["1h", "0"] {
        let mut feed = Feed::new(EVENT_LOG, &format!("lookback: 29d, settle_window: {settle}"));
        feed.config["loki"]["max_age"] = json!("40d");
        feed.config["loki"]["slots"] = json!(1000);
        feed.loki.configure(|settings| settings.max_age = days(40));
        let rows = feed.add_many("row", 58, feed.now() - days(29) + mins(1), hours(12));

        feed.run().assert_caught_up();
        feed.poll_after(hours(7));

        feed.assert_delivered_once(rows);
        feed.assert_no_query_refused();
        for soql in feed.queries() {
            let (from, to) = (feed.bounds(&soql, &[">", ">="]), feed.bounds(&soql, &["<", "<="]));
            let ([from], [to]) = (&from[..], &to[..]) else { panic!("a bound is missing from {soql}") };
            assert!(to.duration_since(*from) <= days(15), "{soql}");
        }
    }
}

#[test]
fn identical_rows_are_all_shown_and_a_late_twin_is_one_more() {
    let feed = Feed::new(EVENT_LOG, "lookback: 2h");
    for visible in ["12:30:00", "12:30:00", "12:30:00", "15:00:00"] {
        feed.add(row("twin", at("12:00:00.5")).visible_from(at(visible)));
    }

    feed.poll_at(at("13:05:00"));
    feed.assert_shows(["twin"; 3]);
    feed.poll_after(hours(7));

    feed.assert_delivered_once(["twin"; 4]);
    assert_eq!(feed.late_rows(), 1);
}

#[test]
fn rows_arrive_once_whether_or_not_the_server_pages_and_however_it_orders_ties() {
    for row_cap in [None, Some(10)] {
        let feed = Feed::new(EVENT_LOG, "lookback: 3h");
        feed.salesforce.configure(|settings| (settings.page_size, settings.event_log_row_cap) = (10, row_cap));
        let mut rows = Vec::new();
        for tie in 0..40 {
            let time = at("10:00:00.007") + secs(1) * tie / 4;
            // Pairs of identical rows, which only their rank tells apart.
            for _ in 0..2 {
                rows.extend(feed.add_many(&format!("{tie}:"), 1 + tie % 4, time, secs(0)));
            }
        }

        feed.run().assert_caught_up();
        feed.poll_after(hours(7));

        feed.assert_delivered_once(rows);
        assert_eq!(feed.late_rows(), 0);
    }
}

#[test]
fn a_rewind_sends_the_same_entries_though_ties_come_in_another_order() {
    let feed = Feed::new(EVENT_LOG, "lookback: 3h");
    let rows = [(); 3].map(|()| feed.add_many("row", 10, at("10:00:00"), secs(0))).concat();
    feed.run().assert_caught_up();
    feed.checkpoints.set(&feed.key(), "cursor", "2026-07-01T09:59:00Z");

    assert_eq!(feed.poll_after(mins(5)).delivered(), 30);

    feed.assert_shows(rows);
}

#[test]
fn a_field_that_appears_between_the_read_and_the_sweep_does_not_make_every_row_late() {
    let mut feed = Feed::new(EVENT_LOG, "lookback: 2h");
    let object = Object::event_log(EVENT_LOG.object).field(EVENT_LOG.mark, FieldType::String);
    feed.salesforce.define(object.clone());
    let rows = feed.add_many("row", 5, at("12:00:00"), secs(1));
    feed.poll_at(at("13:05:00"));
    feed.salesforce.define(object.field("NewInThisRelease", FieldType::String));
    feed.restart();

    feed.poll_after(hours(7));

    feed.assert_delivered_once(rows);
}

#[test]
fn a_cursor_that_retention_has_passed_raises_gap_and_resumes_from_what_is_left() {
    let feed = Feed::new(EVENT_LOG, "sweep_after: 0");
    feed.run().assert_caught_up();
    feed.poll_after(days(29));
    feed.assert_no_flag();
    feed.add(row("left", feed.now() + days(30)));

    feed.poll_after(days(32));

    feed.assert_delivered_once(["left"]);
    assert!(feed.checkpoint()["gap"].is_object(), "{}", feed.checkpoint());
}
