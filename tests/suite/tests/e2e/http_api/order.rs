//! An API's order is believed only as far as its pages show it.

use serde_json::json;
use tidemark_standins::api::{Edge, Order, Paging, Settings};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_id, by_time, terse};

fn newest_first(page_size: usize, api: Settings) -> Feed {
    let api = Settings { page_size, order: Order::NewestFirst, paging: Paging::Offset, ..api };
    Feed::new(api).with(json!({"paging": {"type": "watermark"}}))
}

#[test]
fn paging_by_mark_fails_on_a_newest_first_api_however_small_its_pages() {
    for api in [by_id(), by_time(), Settings { until: Some(Edge::Exclusive), ..by_time() }] {
        for (page_size, api) in [(2, terse(api.clone())), (7, terse(api.clone())), (1, api)] {
            let feed = newest_first(page_size, api);
            feed.add(1..=12, mins(30), secs(1));

            feed.run().assert_failed("`paging`");
            assert!(feed.diagnosis().is_some());

            let feed = feed.with(json!({"paging": {"type": "offset"}}));
            feed.poll_after(hours(2));
            feed.assert_delivered_once(1..=12);
        }
    }
}

#[test]
fn a_limit_that_was_never_reached_does_not_show_that_a_page_is_whole() {
    for size in [json!({"query": {"limit": 100}}), json!({"paging": {"page_size": 100}})] {
        let feed = newest_first(8, terse(by_time())).with(size);
        feed.add(1..=143, mins(30), secs(1));

        feed.run().assert_failed("newest first");
    }
}

#[test]
fn a_first_page_that_is_one_tie_is_not_passed_until_the_order_shows() {
    let feed = newest_first(5, terse(by_time()));
    feed.add(1..=5, mins(30), secs(1));
    feed.add(6..=10, mins(10), secs(0));
    feed.run();
    feed.advance(hours(2));
    feed.add_at(11, feed.now());
    feed.run().assert_failed("newest first");

    let feed = feed.with(json!({"paging": {"type": "offset"}}));

    feed.poll();
    feed.assert_delivered_once(1..=11);
}

#[test]
fn a_page_in_no_order_that_may_be_full_fails() {
    let feed = Feed::new(terse(Settings { page_size: 100, ..by_time() }));
    feed.add(1..=250, mins(30), secs(1));
    feed.rewrite(|body| {
        body["data"]["items"].as_array_mut().unwrap().sort_by_key(|item| item["id"].as_u64().unwrap() * 71 % 101)
    });

    feed.run().assert_failed("in no order");
}

#[test]
fn a_newest_first_page_that_is_shown_to_hold_everything_is_taken() {
    // It says so, or has older items when it is asked from further back, or has none when it is asked for less.
    for api in [by_time(), terse(by_time()), terse(Settings { until: Some(Edge::Exclusive), ..by_time() })] {
        let feed = newest_first(25, api);
        feed.add_at(0, feed.now() - hours(5));
        feed.add(1..=6, mins(30), secs(5));

        assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [6, 0, 0]);
    }
}

#[test]
fn two_neighbours_out_of_place_do_not_hide_that_the_newest_come_first() {
    let feed = newest_first(100, terse(by_time()));
    feed.add(1..=250, mins(30), secs(1));
    feed.rewrite(|body| body["data"]["items"].as_array_mut().unwrap().swap(40, 41));

    feed.run().assert_failed("newest first");
}

#[test]
fn an_order_that_the_pages_belie_does_not_end_the_list() {
    let api = Settings { since: None, paging: Paging::Token, ..by_time() };
    let rising = Feed::new(api.clone()).with(json!({"order": "newest_first", "watermark": {"param": null}}));
    rising.add(1..=30, hours(5), secs(1));
    rising.add(31..=40, mins(30), secs(1));
    assert_eq!(rising.poll(), 10);

    let falling = Feed::new(Settings { order: Order::NewestFirst, since: Some(Edge::Inclusive), ..api });
    let falling = falling.with(json!({"order": "oldest_first", "settle_window": "10m"}));
    falling.add(1..=10, mins(30), secs(1));
    falling.add(11..=40, mins(2), secs(1));
    assert_eq!(falling.poll(), 10);
}
