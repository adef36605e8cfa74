//! A slip in the config fails the feed before anything is sent, and costs nothing once it is mended.

use serde_json::json;
use tidemark_standins::api::{Edge, Paging, Quirks, Settings, TimeFormat};
use tidemark_standins::{Fault, Request, RequestExt};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use crate::http_api::feed::{Feed, by_id, by_time, by_token, main_paging, terse};

/// Adds 60 items and asserts that the feed fails with `words` for days, and has them all once it is `mended`.
#[track_caller]
fn assert_fails_until_mended(feed: Feed, words: &[&str], mended: serde_json::Value) {
    let (first, sent) = ((feed.now() - mins(30)).as_second(), feed.loki.entries().len());
    feed.add(1..=60, mins(30), secs(1));
    let diagnosis = feed.diagnosis().unwrap_or_default();
    assert!(words.iter().all(|words| diagnosis.contains(words)), "{diagnosis}");
    for _ in 0..3 {
        let reply = feed.run();
        words.iter().for_each(|words| _ = reply.assert_failed(words));
        feed.advance(days(1));
    }
    assert_eq!(feed.loki.entries().len(), sent);

    let feed = feed.with(mended);

    assert_eq!([feed.poll(), feed.poll_after(hours(2))], [60, 0]);
    let times = Vec::from_iter(feed.loki.entries().iter().map(|entry| entry.timestamp.as_second()));
    assert!((first..first + 60).all(|second| times.contains(&second)));
}

#[test]
fn a_time_field_that_no_item_has_fails_the_feed_and_names_the_real_one() {
    for (api, from) in [(by_id(), "id"), (by_time(), "created_at"), (by_token(), "meta.cursor")] {
        for written in [json!("createdAt"), json!("time"), json!(["createdAt", "target"])] {
            let feed = Feed::new(api.clone()).with(json!({"timestamp_field": written, "watermark": {"from": from}}));
            assert_fails_until_mended(
                feed,
                &["`timestamp_field`", "created_at"],
                json!({"timestamp_field": "created_at"}),
            );
        }
    }
    let feed = Feed::new(by_time()).with(json!({"timestamp_field": "createdAt"}));
    assert_fails_until_mended(feed, &["`created_at`"], json!({"timestamp_field": "created_at"}));
}

#[test]
fn a_time_field_that_is_misspelt_later_fails_the_feed_at_its_next_item() {
    let feed = Feed::new(by_token());
    feed.add_at(1, feed.now());
    feed.poll();
    let feed = feed.with(json!({"timestamp_field": "createdAt"}));
    feed.add_at(2, feed.now());

    assert_eq!(feed.run_after(mins(5)).assert_failed("`created_at`").delivered(), 0);
}

#[test]
fn other_misspelt_fields_fail_the_feed_and_name_the_real_ones() {
    let mended = json!({"id_field": "id", "items_field": "data.items", "watermark": {"from": "id"}});
    for (slip, words) in [
        (json!({"id_field": "ID"}), ["`id_field`", "`id`"]),
        (json!({"id_field": "uuid"}), ["`id_field`", "`id`"]),
        (json!({"watermark": {"from": "Id"}}), ["`watermark.from`", "`id`"]),
        (json!({"watermark": {"from": "sequence"}}), ["`watermark.from`", "id, "]),
        (json!({"items_field": "data.itmes"}), ["`items_field`", "`data.items`"]),
    ] {
        assert_fails_until_mended(Feed::new(by_id()).with(slip), &words, mended.clone());
    }
}

#[test]
fn items_that_simply_lack_an_id_or_the_first_of_two_times_flow() {
    let feed = Feed::new(by_time()).with(json!({"timestamp_field": ["occurred_at", "created_at"]}));
    for id in 1..=3 {
        let time = feed.now() - mins(id.into());
        feed.add_json(id, time, json!({"created_at": time, "ip": "192.0.2.1", "user_id": id}));
    }

    assert_eq!([feed.poll(), feed.poll_after(hours(2))], [3, 0]);
}

#[test]
fn an_api_that_ignores_the_watermarks_parameter_and_fills_its_page_fails_the_feed() {
    let feed = Feed::new(terse(Settings { since: None, page_size: 100, ..by_id() }));
    feed.add(1..=160, mins(30), secs(1));

    feed.run().assert_failed("`watermark.param`");
}

#[test]
fn an_api_that_gives_its_twenty_items_each_time_flows() {
    let feed = Feed::new(terse(Settings { since: None, page_size: 1000, ..by_id() }));
    feed.add(1..=20, mins(30), secs(1));

    assert_eq!([feed.poll(), feed.poll_after(mins(5))], [20, 0]);
}

#[test]
fn a_quiet_api_that_hangs_up_on_the_other_unit_flows() {
    let feed = Feed::new(in_unit(TimeFormat::EpochSeconds).remove(0));
    let is_in_milliseconds = |request: &Request| request.param("since").is_some_and(|since| since.len() > 11);
    feed.api.traffic().fault_every(is_in_milliseconds, Fault::lose_request());

    assert_eq!([feed.poll(), feed.poll_after(mins(5))], [0, 0]);
}

/// With both bounds, or only the lower.
fn in_unit(time_format: TimeFormat) -> Vec<Settings> {
    let quirks = Quirks { takes_any_count: true, ..Quirks::default() };
    let api = |until| terse(Settings { time_format, until, quirks: quirks.clone(), ..by_time() });
    [None, Some(Edge::Exclusive)].into_iter().flat_map(|until| main_paging(&api(until))).collect()
}

#[test]
fn the_wrong_unit_fails_the_feed_and_all_arrives_once_it_is_mended() {
    for (time_format, wrong, right) in [
        (TimeFormat::EpochMilliseconds, "seconds", "milliseconds"),
        (TimeFormat::EpochSeconds, "milliseconds", "seconds"),
    ] {
        for api in in_unit(time_format) {
            let is_all_given = wrong == "seconds" && api.until.is_none();
            let page_size = if api.paging == Paging::Token { 100 } else { api.page_size };
            let feed = Feed::new(Settings { page_size, ..api }).with(json!({"watermark": {"format": wrong}}));
            feed.poll();
            feed.poll_after(hours(5));
            if is_all_given {
                feed.add_at(0, feed.now() - days(3));
            }

            let words = format!("`watermark.format: {right}`");
            assert_fails_until_mended(feed, &[&words], json!({"watermark": {"format": right}}));
        }
    }
}

#[test]
fn the_right_unit_flows_on_a_quiet_api_and_on_one_that_ignores_its_bound() {
    for api in [TimeFormat::EpochSeconds, TimeFormat::EpochMilliseconds].into_iter().flat_map(in_unit) {
        for since in [Some(Edge::Exclusive), None] {
            let feed = Feed::new(Settings { since, ..api.clone() });
            feed.add_at(0, feed.now() - days(3));
            assert_eq!([feed.poll(), feed.poll_after(hours(2))], [0, 0]);
            feed.add(1..=3, mins(1), secs(1));

            assert_eq!([feed.poll(), feed.poll_after(hours(2))], [3, 0]);

            feed.assert_no_flag();
        }
    }
}

#[test]
fn the_wrong_unit_for_the_start_of_an_opaque_mark_fails_the_feed() {
    let quirks = Quirks { takes_any_count: true, ..Quirks::default() };
    let api = Settings { time_format: TimeFormat::EpochSeconds, paging: Paging::NextUrl, quirks, ..by_time() };
    let watermark = json!({"type": "opaque", "param": null, "start_param": "since", "format": "milliseconds"});
    let feed = Feed::new(api).with(json!({"watermark": watermark}));

    assert_fails_until_mended(feed, &["`watermark.format: seconds`"], json!({"watermark": {"format": "seconds"}}));
}

#[test]
fn an_item_that_has_no_time_says_so_in_its_metadata() {
    for api in [by_id(), by_time(), by_token()] {
        let feed = Feed::new(api);
        feed.add(1..=2, mins(5), secs(1));
        feed.add_json(3, feed.now() - mins(4), json!({"id": 3}));
        feed.poll();
        feed.add_json(4, feed.now(), json!({"id": 4, "created_at": null}));
        feed.add_json(5, feed.now(), json!({"id": 5}));
        feed.add_at(6, feed.now() + mins(1));

        feed.poll_after(mins(5));

        feed.assert_delivered_once(1..=6);
        for entry in feed.loki.entries() {
            assert_eq!(entry.metadata.contains_key("timestamp_missing"), entry.json()["created_at"].is_null());
        }
    }
}
