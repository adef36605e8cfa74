//! Types of mark, where a feed starts, stored cursors, and what an item becomes in Loki.

use serde_json::json;
use tidemark_standins::api::{Edge, Item, Paging, Settings, TimeFormat};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{EDGES, Feed, KEY, by_id, by_time, by_token, main_paging};

#[test]
fn each_time_format_is_read_from_items_and_sent_back() {
    for time_format in [TimeFormat::Rfc3339, TimeFormat::EpochSeconds, TimeFormat::EpochMilliseconds] {
        for (since, until) in EDGES.into_iter().flat_map(|edge| [(Some(edge), None), (Some(edge), Some(edge))]) {
            let feed = Feed::new(Settings { time_format, since, until, ..by_time() });
            let first = feed.now() - mins(30);
            feed.add(1..=70, mins(30), secs(1) / 4);

            assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [70, 0, 0]);

            feed.assert_delivered_once(1..=70);
            feed.assert_no_request_refused();
            assert_eq!(feed.loki.entries()[0].timestamp.as_millisecond(), first.as_millisecond());
        }
    }
}

#[test]
fn integers_of_the_full_64_bits_are_positions_as_numbers_and_as_strings() {
    // Around 2^53, across the end of the signed range, up to the end of the unsigned one, and below zero.
    for start in [(1 << 53) - 30, i128::from(i64::MAX) - 30, i128::from(u64::MAX) - 60, i64::MIN.into()] {
        for (ids_as_text, since) in [(false, Edge::Exclusive), (true, Edge::Inclusive)] {
            let feed = Feed::new(Settings { ids_as_text, since: Some(since), ..by_id() });
            let feed = feed.with(json!({"watermark": {"start": start.to_string()}}));
            let ids = start + 1..=start + 60;
            feed.api.add_all(ids.clone().map(|id| Item::new(id, feed.now())));

            assert_eq!([feed.poll(), feed.poll_after(mins(5))], [60, 0]);

            assert_eq!(feed.mark(), ids.end().to_string());
            feed.assert_delivered_once(ids);
        }
    }
}

#[test]
fn numbers_keep_their_digits_in_the_line() {
    let feed = Feed::new(by_id()).with(json!({"timestamp_field": null}));
    let line = r#"{"id":1,"commitNumber":1698100138468892700,"huge":123456789012345678901234567890,"price":1.10,"tiny":1E-400,"deep":[{"zero":-0.0}]}"#;
    feed.api.add(Item::new(1, feed.now()).text(line));

    feed.poll();

    assert_eq!(feed.loki.entries()[0].line, line);
}

#[test]
fn an_entry_has_the_sources_labels_and_its_metadata() {
    let feed = Feed::new(by_id()).with(json!({"metadata_fields": ["action"]}));
    feed.add_at(7, feed.now());

    feed.poll();

    let entry = &feed.loki.entries()[0];
    assert_eq!((entry.label("source"), entry.label("event_type")), (Some("http"), Some(KEY)));
    assert_eq!(entry.metadata["action"], "document.view");
}

#[test]
fn a_feed_starts_at_its_lookback_or_its_start() {
    let timed = Feed::new(by_time()).with(json!({"lookback": "2h"}));
    let counted = Feed::new(by_id()).with(json!({"watermark": {"start": 2}}));
    for feed in [timed, counted] {
        feed.add(1..=4, mins(210), hours(1));

        feed.poll();

        feed.assert_delivered_once([3, 4]);
    }
}

#[test]
fn an_item_that_comes_again_after_a_newer_one_is_not_sent_again() {
    for api in main_paging(&by_time()) {
        let feed = Feed::new(api);
        let time = feed.now() - secs(10);
        feed.add_at(1, time);
        assert_eq!(feed.poll(), 1);
        feed.add_at(2, time + secs(1));

        assert_eq!([feed.poll_after(secs(5)), feed.poll_after(secs(5))], [1, 0]);

        feed.assert_delivered_once([1, 2]);
    }
}

#[test]
fn an_item_that_comes_back_with_a_later_mark_is_a_new_event() {
    let feed = Feed::new(by_time());
    feed.add_at(1, feed.now() - mins(1));
    feed.poll();
    feed.api.remove(1);
    feed.add_at(1, feed.now() + mins(1));

    assert_eq!(feed.poll_after(mins(5)), 1);

    feed.assert_delivered_once([1, 1]);
}

#[test]
fn a_bare_position_rewinds_the_feed_and_its_items_are_sent_again() {
    for (api, position) in [(by_id(), "5"), (by_time(), "2026-07-01T11:34:30Z")] {
        let feed = Feed::new(api);
        feed.add(1..=10, mins(30), mins(1));
        feed.poll();
        feed.checkpoints.set(KEY, "cursor", position);

        assert_eq!(feed.poll_after(mins(5)), 5);

        feed.assert_shows(1..=10);
        feed.assert_no_flag();
    }
}

#[test]
fn an_unusable_cursor_falls_back_and_never_reaches_the_api() {
    for api in [by_id(), by_time()] {
        for junk in ["junk&admin=1", "[]", "{}", "99999999999999999999999", "2036-07-01T00:00:00Z"] {
            let feed = Feed::new(api.clone());
            feed.add(1..=5, mins(30), secs(1));
            feed.poll();
            feed.checkpoints.set(KEY, "cursor", junk);
            feed.add(6..=8, secs(0), secs(1));

            feed.poll_after(mins(5));

            feed.assert_shows(1..=8);
            feed.assert_no_request_refused();
            assert!(feed.checkpoint()["cursor_reset"].is_object(), "{junk}");
        }
    }
}

#[test]
fn a_token_that_the_api_refuses_falls_back_to_the_last_that_it_accepted() {
    let feed = Feed::new(by_token());
    feed.add(1..=60, mins(30), secs(1));
    feed.poll();
    feed.poll_after(mins(5));
    feed.checkpoints.set(KEY, "cursor", "not-a-token");
    feed.add(61..=65, mins(1), secs(1));

    assert_eq!(feed.poll_after(mins(5)), 5);

    feed.assert_delivered_once(1..=65);
    assert!(feed.checkpoint()["cursor_reset"].is_object());
}

#[test]
fn when_every_token_has_expired_the_feed_starts_over_with_a_flag() {
    let feed = Feed::new(by_token());
    feed.add(1..=60, mins(30), secs(1));
    feed.poll();
    feed.api.expire_cursors();
    feed.add(61..=65, mins(1), secs(1));

    feed.poll_after(mins(5));

    feed.assert_shows(1..=65);
    assert!(feed.checkpoint()["cursor_reset"].is_object());
    assert_eq!(feed.poll_after(mins(5)), 0);
}

#[test]
fn a_wrong_field_name_fails_with_the_key_to_correct_and_loses_nothing() {
    let mistakes = [
        (json!({"items_field": "data.events"}), "items_field"),
        (json!({"items_field": null}), "items_field"),
        (json!({"watermark": {"from": "sequence"}}), "watermark.from"),
    ];
    for (mistake, key) in mistakes {
        let feed = Feed::new(Settings { paging: Paging::Offset, ..by_id() }).with(mistake);
        feed.add(1..=30, mins(30), secs(1));
        feed.run().assert_failed(key);

        let feed = feed.with(json!({"items_field": "data.items", "watermark": {"from": "id"}}));

        feed.poll_after(mins(5));
        feed.assert_delivered_once(1..=30);
    }
}
