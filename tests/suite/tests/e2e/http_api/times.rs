//! Each item gets its own time, or the feed says why not.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::json;
use tidemark_standins::api::{Order, Paging, Quirks, Settings, Vendor};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_id, by_time, by_token, main_paging};

fn in_zone(hours: i8, api: Settings) -> Feed {
    Feed::new(Settings { quirks: Quirks { local_zone: Some(Offset::constant(hours)), ..Quirks::default() }, ..api })
}

fn seconds_shown(feed: &Feed) -> Vec<i64> {
    let mut seconds: Vec<i64> = feed.loki.entries().iter().map(|entry| entry.timestamp.as_second()).collect();
    seconds.sort_unstable();
    seconds
}

/// Five items, a minute apart, whose times are written by `write`. Gives their times in seconds.
fn add_written(feed: &Feed, write: impl Fn(Timestamp) -> String) -> Vec<i64> {
    let add = |id: i32| {
        let time = feed.now() - mins(30 - i64::from(id));
        feed.add_json(id, time, json!({"id": id, "created_at": write(time)}));
        time.as_second()
    };
    (1..=5).map(add).collect()
}

#[test]
fn local_times_with_no_zone_fail_and_name_timezone_and_all_arrive_once_it_is_set() {
    for (offset, zone) in [(-7, "America/Los_Angeles"), (-8, "-08:00"), (9, "Asia/Tokyo")] {
        for api in main_paging(&by_time()) {
            let feed = in_zone(offset, api);
            let first = (feed.now() - mins(30)).as_second();
            feed.add(1..=20, mins(30), secs(1));
            assert!(feed.diagnosis().unwrap().contains("`timezone`"));
            for _ in 0..3 {
                feed.run().assert_failed("`timezone`");
                feed.advance(hours(1));
            }

            let feed = feed.with(json!({"timezone": zone}));

            assert_eq!([feed.poll(), feed.poll_after(hours(2))], [20, 0]);
            assert_eq!(seconds_shown(&feed), Vec::from_iter(first..first + 20));
        }
    }
}

#[test]
fn local_times_are_noticed_behind_empty_pages() {
    let feed = in_zone(-8, Settings { paging: Paging::Token, ..by_time() });
    feed.api.configure(|api| api.quirks.empty_pages = 1);
    feed.add(1..=20, mins(30), secs(1));

    feed.run().assert_failed("`timezone`");
}

#[test]
fn a_late_item_among_timely_ones_is_no_sign_of_a_zone() {
    let feed = in_zone(0, by_time());
    feed.add(1..=3, mins(5), secs(1));
    feed.poll();
    feed.add_json(4, feed.now(), json!({"id": 4, "created_at": (feed.now() - hours(3)).strftime("%F %T").to_string()}));

    assert_eq!(feed.poll_after(mins(5)), 1);
}

#[test]
fn utc_times_with_no_zone_need_no_key_whether_or_not_the_api_keeps_to_its_bound() {
    for api in [by_time(), Settings { since: None, paging: Paging::Token, ..by_time() }] {
        let feed = in_zone(0, api);
        feed.add(1..=5, hours(5), secs(1));
        feed.add(6..=10, mins(30), secs(1));

        assert_eq!([feed.poll(), feed.poll_after(hours(2))], [5, 0]);
    }
}

#[test]
fn an_item_that_the_api_gives_for_the_window_is_not_left_out_for_its_time() {
    for order in [Order::OldestFirst, Order::NewestFirst] {
        let feed = Feed::new(Settings { order, paging: Paging::Token, page_size: 2, ..by_time() });
        add_written(&feed, |time| (time - hours(8)).to_string());

        assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [5, 0, 0]);
    }
}

#[test]
fn the_usual_forms_of_a_time_need_no_key() {
    let writers: [fn(Timestamp) -> String; 4] = [
        |time| format!("/Date({})/", time.as_millisecond()),
        |time| time.strftime("%Y-%m-%dT%H:%M:%S UTC").to_string(),
        |time| time.strftime("%Y-%m-%d %H:%M:%S +0000").to_string(),
        |time| time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
    ];
    for (write, api) in writers.into_iter().flat_map(|write| [by_id(), by_time(), by_token()].map(|api| (write, api))) {
        let feed = Feed::new(api);
        let expected = add_written(&feed, write);

        feed.poll();

        assert_eq!(seconds_shown(&feed), expected);
    }
}

#[test]
fn a_feed_whose_times_cannot_be_read_says_so_and_timestamp_format_mends_it() {
    for api in [by_id(), by_time(), by_token()] {
        let feed = Feed::new(api);
        let expected = add_written(&feed, |time| time.strftime("%d/%m/%Y %H:%M:%S").to_string());
        feed.run().assert_failed("`timestamp_format`");
        assert!(feed.loki.entries().is_empty() && feed.diagnosis().unwrap().contains("`timestamp_format`"));

        let feed = feed.with(json!({"timestamp_format": "%d/%m/%Y %H:%M:%S"}));

        feed.poll_after(mins(5));
        assert_eq!(seconds_shown(&feed), expected);
    }
}

#[test]
fn a_github_event_with_only_created_at_has_its_own_time() {
    let feed = Feed::new(Vendor::GitHub.settings());
    let times = [30, 20, 10].map(|age| feed.now() - mins(age));
    feed.add_at(1, times[0]);
    feed.add_json(2, times[1], json!({"_document_id": "2", "created_at": times[1].as_millisecond()}));
    feed.add_at(3, times[2]);

    assert_eq!([feed.poll(), feed.poll_after(hours(2))], [3, 0]);

    assert_eq!(seconds_shown(&feed), times.map(Timestamp::as_second));
}

#[test]
fn an_item_that_borrows_its_time_says_so_in_its_metadata() {
    let feed = Feed::new(by_id());
    feed.add_at(1, feed.now() - mins(5));
    feed.add_json(2, feed.now(), json!({"id": 2}));

    feed.poll();

    for entry in feed.loki.entries() {
        assert_eq!(entry.metadata.contains_key("timestamp_missing"), entry.json()["id"] == 2);
    }
}
