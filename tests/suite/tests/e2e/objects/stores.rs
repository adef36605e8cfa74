//! The stores that are not Big Objects, whose rows may be stored long after their EventDate.

use jiff::Timestamp;
use serde_json::json;
use tidemark_standins::salesforce::{Record, is_describe};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{ANOMALY, Feed, Kind, at, rewrite, source};

const STORE: Kind = Kind { object: "LoginAnomalyEventStore", ..ANOMALY };

fn store(feed: &Feed, mark: &str, event_date: Timestamp, created: Timestamp, surfaces: Timestamp) {
    let row = Record::at(created).visible_from(surfaces).set("EventDate", event_date.to_string());
    feed.salesforce.insert(STORE.object, row.set(STORE.mark, mark));
}

/// Polls with a cursor that follows EventDate, as it does where describe lists no CreatedDate.
fn poll_by_event_date(feed: &Feed, time: Timestamp) {
    let hide = rewrite(|body| body["fields"].as_array_mut().unwrap().retain(|field| field["name"] != "CreatedDate"));
    let hook = feed.salesforce.traffic().fault_every(is_describe, hide);
    feed.poll_at(time);
    hook.remove();
}

/// Leaves the cursor as the releases wrote it that followed EventDate.
fn drop_notes(feed: &Feed) {
    let mut cursor = feed.checkpoints.cursor(&feed.key());
    assert_eq!(cursor.as_object_mut().unwrap().remove("notes"), Some(json!({"by_created_date": true})));
    feed.replace_cursor(&cursor);
}

#[test]
fn a_row_that_is_stored_three_hours_after_its_event_arrives_at_the_events_time() {
    for entry in ["", "timestamp_field: EventDate", "fields: [Username]"] {
        let mut feed = Feed::new(STORE, "");
        feed.sources = source(&format!("objects: [{{name: {}, {entry}}}]", STORE.object));
        store(&feed, "prompt", at("11:59:00"), at("11:59:02"), at("11:59:02"));
        feed.run().assert_caught_up();
        store(&feed, "late", at("09:04:00.250"), at("12:04:00"), at("12:04:00"));

        assert_eq!(feed.poll_after(mins(5)).delivered(), 1);
        feed.poll_after(hours(3));

        feed.assert_delivered_once(["prompt", "late"]);
        feed.assert_no_flag();
        let late = &feed.loki.entries()[0];
        assert_eq!(late.timestamp.as_millisecond(), at("09:04:00.250").as_millisecond());
        assert_eq!(late.json()["CreatedDate"].is_null(), entry.starts_with("fields"));
    }
}

#[test]
fn a_cursor_that_followed_event_date_goes_on_with_nothing_lost_or_sent_again() {
    let mut feed = Feed::new(STORE, "");
    feed.sources = source(&format!("objects: [{{name: {}, fields: [Username]}}], lookback: 3h", STORE.object));
    store(&feed, "swept", at("10:00:00"), at("11:59:30"), at("11:59:30"));
    store(&feed, "sent", at("11:00:00"), at("11:00:05"), at("11:00:05"));
    poll_by_event_date(&feed, at("12:00:00"));
    store(&feed, "sent, and stored past the mark", at("12:50:00"), at("13:08:00"), at("13:08:00"));
    store(&feed, "the mark", at("13:05:00.500"), at("13:05:03"), at("13:05:03"));
    poll_by_event_date(&feed, at("13:10:00"));
    drop_notes(&feed);
    store(&feed, "for the sweep", at("13:00:00"), at("13:00:01"), at("13:20:00"));
    store(&feed, "stored behind the mark", at("13:05:00.900"), at("13:05:00"), at("13:11:00"));
    store(&feed, "stored late", at("09:30:00"), at("13:12:00"), at("13:12:00"));

    assert_eq!(feed.poll_at(at("13:15:00")).delivered(), 2);
    for _ in 0..10 {
        feed.poll_after(mins(20) + secs(1));
    }
    for _ in 0..10 {
        feed.poll_after(hours(6));
    }

    feed.assert_delivered_once([
        "swept",
        "sent",
        "sent, and stored past the mark",
        "the mark",
        "for the sweep",
        "stored behind the mark",
        "stored late",
    ]);
    feed.assert_no_flag();
    assert_eq!(feed.checkpoints.cursor(&feed.key())["notes"], json!({"by_created_date": true}));
}

#[test]
fn an_entry_is_the_same_whichever_field_the_cursor_follows() {
    let entries = [true, false].map(|by_event_date| {
        let mut feed = Feed::new(STORE, "");
        feed.sources = source(&format!("objects: [{{name: {}, fields: [Username]}}]", STORE.object));
        store(&feed, "A", at("11:30:00.250"), at("11:45:00"), at("11:45:00"));
        if by_event_date {
            poll_by_event_date(&feed, at("12:00:00"))
        } else {
            drop(feed.poll_at(at("12:00:00")))
        }
        let entry = feed.loki.entries().remove(0);
        (entry.timestamp, entry.line)
    });

    assert_eq!(entries[0], entries[1]);
}
