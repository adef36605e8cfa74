//! Ordinary and custom objects.

use serde_json::json;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::{DUMMY_ID, FieldType, Object, Record, api_error, is_query};
use tidemark_tests::world::{Outcomes, World, hours, mins, secs};

use super::feed::{ANOMALY, CUSTOM, EVERY_KIND, Feed, Kind, LOGIN_HISTORY, ORDINARY, at, row, source};

#[test]
fn an_object_is_read_in_ascending_order_from_its_lookback_by_its_own_time_field() {
    for kind in ORDINARY {
        let feed = Feed::new(kind, "");
        feed.add(row("too old", at("10:59:59")));
        let rows = feed.add_many("row", 30, at("11:00:00"), mins(1));

        assert_eq!(feed.run().assert_caught_up().keys(), [feed.key()]);

        feed.assert_delivered_once(rows);
        feed.assert_no_query_refused();
        let order = format!("ORDER BY {}", kind.time_field);
        assert!(feed.queries().iter().all(|soql| soql.contains(&order) && !soql.contains("DESC")));
    }
}

#[test]
fn a_line_has_every_field_that_describe_lists_with_the_value_that_salesforce_gave() {
    let feed = Feed::new(CUSTOM, "metadata_fields: [Name]");
    let detail = format!("one\r\ntwo \0 \"é\" {}", "x".repeat(200_000));
    let record = Record::at(at("11:30:00")).set("Name", "A").set("Amount__c", 12.5).set("Detail__c", &*detail);
    let id = feed.salesforce.insert(CUSTOM.object, record);

    feed.run().assert_caught_up();

    let [entry] = &feed.loki.entries()[..] else { panic!("there should be one entry") };
    let mut line = entry.json();
    line.as_object_mut().unwrap().remove("attributes");
    let time = "2026-07-01T11:30:00.000+0000";
    let fields = json!({
        "Id": id, "CreatedDate": time, "SystemModstamp": time,
        "Name": "A", "Amount__c": 12.5, "Approved__c": null, "Detail__c": detail,
    });
    assert!(line == fields, "{:.500}", entry.line);
    assert_eq!(entry.timestamp.as_millisecond(), at("11:30:00").as_millisecond());
    assert_eq!(entry.metadata["Name"], "A");
    let org_id = feed.salesforce.settings().org_id;
    let labels = ["source", "event_type", "org", "sf_org_id"].map(|name| entry.label(name).unwrap());
    assert_eq!(labels, ["eventlog_objects", CUSTOM.object, "prod", &org_id]);
}

#[test]
fn a_field_that_is_added_to_the_object_shows_in_later_lines() {
    let mut world = World::new(&source("objects: [Grown__c]"));
    let object = Object::ordinary("Grown__c", "CreatedDate");
    world.salesforce.define(object.clone());
    world.salesforce.insert("Grown__c", Record::at(at("11:30:00")));
    world.run().assert_caught_up();
    world.salesforce.define(object.field("New__c", FieldType::String));
    world.salesforce.insert("Grown__c", Record::at(at("12:01:00")).set("New__c", "there"));
    world.advance(hours(2));
    world.restart();

    world.run().assert_caught_up();

    world.assert_shown("New__c", ["null", "there"]);
}

#[test]
fn a_field_that_is_dropped_from_the_object_does_not_stop_a_warm_function() {
    let world = World::new(&source("objects: [Shrunk__c]"));
    let object = Object::ordinary("Shrunk__c", "CreatedDate");
    world.salesforce.define(object.clone().field("Old__c", FieldType::String));
    world.run().assert_caught_up();
    world.salesforce.define(object);
    let id = world.salesforce.insert("Shrunk__c", Record::at(at("12:01:00")));
    world.advance(mins(5));

    world.run();
    world.run().assert_caught_up();

    world.assert_shown("Id", [id]);
}

#[test]
fn twenty_thousand_rows_cost_at_most_fifteen_api_calls() {
    let feed = Feed::new(LOGIN_HISTORY, "");
    let rows = feed.add_many("row", 20_000, at("11:01:00"), secs(1) / 6);

    feed.run().assert_caught_up();

    feed.assert_delivered_once(rows);
    let calls = feed.salesforce.usage().api_calls;
    assert!(calls <= 15, "{calls} calls");
}

#[test]
fn a_short_page_is_not_the_end() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.salesforce.configure(|settings| (settings.page_size, settings.short_pages) = (10, true));
        let rows = feed.add_many("row", 60, at("10:00:00"), secs(1) / 3);

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
    }
}

#[test]
fn two_polls_with_nothing_new_send_nothing_the_second_time() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 3h");
        let rows = feed.add_many("row", 5, at("10:00:00"), secs(0));
        feed.run().assert_caught_up();
        let pushes = feed.loki.pushes().len();

        for pause in [secs(0), mins(5), hours(7)] {
            assert_eq!(feed.poll_after(pause).delivered(), 0);
        }

        assert_eq!(feed.loki.pushes().len(), pushes);
        feed.assert_delivered_once(rows);
        assert_eq!(feed.late_rows(), 0);
    }
}

#[test]
fn a_row_at_the_watermark_is_not_sent_again_with_the_next_one() {
    for kind in ORDINARY {
        let feed = Feed::new(kind, "");
        feed.add(row("A", at("12:00:00.250")));
        feed.poll_at(at("12:00:00.5"));
        feed.add(row("B", at("12:00:01")));

        assert_eq!(feed.poll_after(secs(1)).delivered(), 1);

        feed.assert_delivered_once(["A", "B"]);
    }
}

#[test]
fn a_row_that_is_written_later_in_the_second_of_a_poll_needs_no_sweep() {
    for kind in [LOGIN_HISTORY, ANOMALY] {
        let feed = Feed::new(kind, "sweep_after: 0");
        feed.add(row("before", at("12:00:00.1")).key(1));
        feed.add(row("after", at("12:00:00.9")).key(2));

        feed.poll_at(at("12:00:00.5"));
        feed.poll_after(mins(5));

        feed.assert_delivered_once(["before", "after"]);
    }
}

#[test]
fn a_row_stamped_in_the_future_does_not_carry_the_cursor_past_other_rows() {
    for ahead in [mins(3), hours(5)] {
        let feed = Feed::new(CUSTOM, "sweep_after: 0");
        feed.add(row("ahead", at("12:00:00") + ahead).visible_from(at("11:59:00")));
        feed.add(row("first", at("11:59:00")));
        feed.add(row("second", at("12:01:00")));

        for pause in [secs(0), mins(2), hours(6)] {
            feed.poll_after(pause);
        }

        feed.assert_shows(["first", "second", "ahead"]);
        feed.assert_no_flag();
    }
}

#[test]
fn an_edit_is_a_new_event_when_the_time_field_is_the_modification_time() {
    let mut feed = Feed::new(Kind { time_field: "SystemModstamp", ..CUSTOM }, "");
    feed.sources = source("objects: [{name: MyAudit__c, timestamp_field: SystemModstamp}]");
    let id = feed.add(row("draft", at("11:30:00")));
    feed.run().assert_caught_up();
    feed.salesforce.update(CUSTOM.object, &id, "Name", "final");
    feed.salesforce.update(CUSTOM.object, &id, "SystemModstamp", "2026-07-01T12:02:00Z");

    feed.poll_after(mins(5));
    feed.poll_after(hours(3));

    feed.assert_delivered_once(["draft", "final"]);
}

#[test]
fn an_edit_that_leaves_the_time_field_alone_is_not_a_late_row() {
    let feed = Feed::new(CUSTOM, "");
    let id = feed.add(row("draft", at("11:59:00")));
    feed.run().assert_caught_up();
    feed.salesforce.update(CUSTOM.object, &id, "Name", "final");

    feed.poll_after(hours(3));

    feed.assert_delivered_once(["draft"]);
    assert_eq!(feed.late_rows(), 0);
}

#[test]
fn rows_that_are_deleted_before_the_poll_or_the_sweep_arrive() {
    let feed = Feed::new(CUSTOM, "");
    let mut rows = Vec::new();
    for number in 0..100 {
        let surfaces = if number < 50 { at("11:59:00") } else { at("12:30:00") };
        let id = feed.add(row(number.to_string(), at("11:30:00") - secs(number)).visible_from(surfaces));
        if number % 5 == 0 {
            feed.salesforce.recycle(CUSTOM.object, &id);
        }
        rows.push(number.to_string());
    }

    assert_eq!(feed.run().assert_caught_up().delivered(), 50);
    feed.poll_after(hours(2));

    feed.assert_delivered_once(rows);
}

#[test]
fn an_object_that_refuses_query_all_is_read_with_query() {
    let feed = Feed::new(Kind { object: "Outside__x", ..CUSTOM }, "");
    let object = Object::ordinary("Outside__x", "CreatedDate").field("Name", FieldType::String);
    feed.salesforce.define(object.without_query_all());
    let rows = feed.add_many("row", 3, at("11:30:00"), secs(1));

    feed.run().assert_caught_up();

    feed.assert_delivered_once(rows);
}

#[test]
fn a_passing_failure_of_query_all_is_no_reason_to_leave_deleted_rows_out() {
    let feed = Feed::new(CUSTOM, "sweep_after: 0");
    feed.salesforce.recycle(CUSTOM.object, &feed.add(row("deleted", at("11:30:00"))));
    feed.add(row("kept", at("11:31:00")));
    feed.salesforce.traffic().fault_next(1, is_query, Fault::answer(api_error(400, "UNKNOWN_EXCEPTION", "oops")));

    feed.run().assert_failed("oops");
    feed.run().assert_caught_up();

    feed.assert_delivered_once(["deleted", "kept"]);
}

#[test]
fn rows_of_one_second_that_have_only_the_dummy_id_are_told_apart() {
    let feed = Feed::new(CUSTOM, "");
    for (mark, surfaces) in [("first", "11:59:00"), ("second", "11:59:00"), ("third", "12:01:00")] {
        let record = Record::at(at("11:59:00")).visible_from(at(surfaces)).set("Id", DUMMY_ID).set("Name", mark);
        feed.salesforce.insert(CUSTOM.object, record);
    }

    feed.run().assert_caught_up();
    assert_eq!(feed.poll_after(mins(5)).delivered(), 1);
    feed.poll_after(hours(2));

    feed.assert_delivered_once(["first", "second", "third"]);
}
