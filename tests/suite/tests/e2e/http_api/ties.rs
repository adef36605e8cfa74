//! Items that share a mark.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_standins::api::{Edge, Item, Order, Paging, Settings, TimeFormat};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{EDGES, Feed, KEY, by_id, by_time, every_paging, main_paging, terse};

const MILLISECOND: SignedDuration = SignedDuration::from_millis(1);

fn on_both_edges(apis: impl IntoIterator<Item = Settings>) -> impl Iterator<Item = Settings> {
    apis.into_iter().flat_map(|api| EDGES.map(|edge| Settings { since: Some(edge), ..api.clone() }))
}

fn time_formats() -> [Settings; 3] {
    let formats = [TimeFormat::Rfc3339, TimeFormat::EpochSeconds, TimeFormat::EpochMilliseconds];
    formats.map(|time_format| Settings { time_format, ..by_time() })
}

#[test]
fn ties_that_straddle_pages_arrive_once_whether_since_is_inclusive_or_exclusive() {
    for api in on_both_edges(every_paging(&by_time()).into_iter().chain(time_formats())) {
        let feed = Feed::new(api);
        let first = feed.now() - mins(30);
        // Sevens, in pages of 25.
        feed.api.add_all((0..140).map(|id| Item::new(id, first + secs(id / 7))));

        assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [140, 0, 0]);

        feed.assert_delivered_once(0..140);
        feed.assert_no_flag();
    }
}

#[test]
fn ties_that_straddle_pages_arrive_once_when_only_the_sweep_meets_them() {
    for api in on_both_edges(main_paging(&by_time())) {
        let feed = Feed::new(api).with(json!({"settle_window": "30s"}));
        let first = feed.now() - mins(30);
        assert_eq!(feed.poll(), 0);
        feed.api.add_all((0..140).map(|id| Item::new(id, first + secs(id / 7))));

        assert_eq!([feed.poll_after(hours(2)), feed.poll_after(hours(2))], [140, 0]);

        feed.assert_delivered_once(0..140);
    }
}

#[test]
fn a_busy_second_before_a_mark_on_a_whole_second_is_no_tie() {
    for api in on_both_edges([by_time()]) {
        let feed = Feed::new(api);
        let last = Timestamp::from_second(feed.now().as_second() - 60).unwrap();
        feed.api.add_all((0..60).map(|id| Item::new(id, last - MILLISECOND * 10 * (59 - id))));
        assert_eq!([feed.poll(), feed.poll_after(mins(1))], [60, 0]);
        feed.add_at(60, feed.now());

        assert_eq!([feed.poll_after(mins(1)), feed.poll_after(hours(2))], [1, 0]);

        feed.assert_delivered_once(0..=60);
        feed.assert_no_flag();
    }
}

#[test]
fn ties_on_an_integer_that_is_not_the_id_arrive_once() {
    for api in on_both_edges(main_paging(&by_id())) {
        let feed = Feed::new(api).with(json!({"watermark": {"from": "batch"}, "timestamp_field": null}));
        let now = feed.now();
        let item = |id: i32| Item::new(1 + id / 7, now).text(json!({"id": id, "batch": 1 + id / 7}).to_string());
        feed.api.add_all((0..137).map(item));
        assert_eq!(feed.poll(), 137);
        feed.api.add_all((137..150).map(item));

        assert_eq!([feed.poll_after(mins(5)), feed.poll_after(mins(5))], [13, 0]);

        feed.assert_delivered_once(0..150);
    }
}

#[test]
fn an_item_that_joins_the_tie_at_the_mark_after_a_poll_arrives_without_a_sweep() {
    for api in on_both_edges(main_paging(&by_time()).into_iter().chain(time_formats())) {
        let feed = Feed::new(api).with(json!({"sweep_after": 0}));
        let time = feed.now();
        feed.add(1..=3, secs(0), secs(0));
        feed.poll();
        feed.add_at(4, time);

        assert_eq!([feed.poll_after(mins(1)), feed.poll_after(mins(1))], [1, 0]);

        feed.assert_delivered_once(1..=4);
    }
}

#[test]
fn seven_hundred_items_with_one_time_arrive_with_no_growth_in_the_checkpoint_or_the_query() {
    let in_one_page = Settings { page_size: 1000, ..by_time() };
    for api in on_both_edges(every_paging(&by_time()).into_iter().skip(1).chain([in_one_page])) {
        let feed = Feed::new(api);
        feed.add(1..=700, secs(10), secs(0));
        assert_eq!(feed.poll(), 700);
        assert!(feed.checkpoint().to_string().len() < 2000);
        feed.add_at(701, feed.now());

        assert_eq!(feed.poll_after(secs(10)), 1);

        feed.assert_delivered_once(1..=701);
        assert!(feed.requests().iter().all(|request| format!("{:?}", request.query).len() < 300));
    }
}

#[test]
fn a_tie_that_overfills_a_page_fails_and_is_never_passed() {
    for api in on_both_edges(time_formats()) {
        for hint in [json!({}), json!({"page_size": 25}), json!({"more_field": "meta.has_more"})] {
            println!("with {hint}");
            let api = Settings { paging: Paging::Offset, ..api.clone() };
            let feed = Feed::new(if hint["more_field"].is_null() { terse(api) } else { api });
            let feed = feed.with(json!({"paging": {"type": "watermark"}})).with(json!({"paging": hint}));
            feed.add(1..=10, mins(40), secs(1));
            feed.add(11..=50, mins(30), secs(0));
            feed.add(51..=55, mins(20), secs(1));

            for pause in [mins(0), mins(5), hours(2)] {
                feed.run_after(pause).assert_failed("may be hidden");
            }

            feed.assert_delivered_once(1..=35);
            // The remedy that the error names.
            let feed = feed.with(json!({"paging": {"type": "offset"}}));
            feed.poll_after(mins(5));
            feed.assert_delivered_once(1..=55);
        }
    }
}

#[test]
fn a_tie_that_overfills_a_page_fails_though_pages_were_once_larger() {
    for api in on_both_edges([Settings { page_size: 100, ..terse(by_time()) }]) {
        let feed = Feed::new(api);
        feed.add(1..=100, mins(40), secs(1));
        assert_eq!(feed.poll(), 100);
        feed.api.configure(|api| api.page_size = 25);
        feed.add(101..=140, mins(30), secs(0));
        feed.add(141..=141, mins(20), secs(0));

        feed.run_after(hours(2)).assert_failed("may be hidden");
    }
}

#[test]
fn pages_of_one_item_that_repeat_the_mark_fail() {
    let feed = Feed::new(Settings { page_size: 1, ..terse(by_time()) });
    feed.add(1..=3, mins(40), secs(5));

    feed.run().assert_failed("may be hidden");
}

#[test]
fn a_tie_that_overfills_a_page_fails_after_a_deleted_item_made_the_api_look_exclusive() {
    let feed = Feed::new(terse(by_time()));
    feed.add(1..=3, mins(40), secs(1));
    assert_eq!(feed.poll(), 3);
    feed.api.remove(3);
    feed.poll_after(mins(1));
    assert_eq!(feed.checkpoints.cursor(KEY)["exclusive"], true);
    feed.add(4..=43, mins(30), secs(0));
    feed.add(44..=44, mins(20), secs(0));

    feed.run_after(mins(1)).assert_failed("may be hidden");
}

#[test]
fn a_second_that_overfills_a_page_fails_where_the_api_is_asked_in_seconds() {
    for api in on_both_edges([Settings { time_format: TimeFormat::EpochSeconds, ..terse(by_time()) }]) {
        let feed = Feed::new(api);
        let second = Timestamp::from_second(feed.now().as_second() - 60).unwrap();
        let item =
            |id: i32, time: Timestamp| Item::new(id, time).text(json!({"id": id, "created_at": time}).to_string());
        feed.api.add_all((0..60).map(|id| item(id, second + MILLISECOND * 10 * id)));
        feed.api.add(item(60, second + MILLISECOND * 2500));

        feed.run().assert_failed("may be hidden");
    }
}

#[test]
fn a_sweep_waits_at_a_late_tie_that_may_overfill_a_page() {
    for api in on_both_edges([by_time(), Settings { until: Some(Edge::Exclusive), ..by_time() }].map(terse)) {
        let feed = Feed::new(api).with(json!({"settle_window": "30s"}));
        assert_eq!(feed.poll(), 0);
        feed.add(1..=40, mins(30), secs(0));
        assert_eq!(feed.poll_after(hours(2)), 25);
        for _ in 0..4 {
            feed.poll_after(mins(5));
        }
        assert_eq!(feed.flags(), [Flag::Lagging]);
        feed.add_at(41, feed.now());
        feed.run_after(mins(5)).assert_failed("may be hidden");

        feed.api.configure(|api| api.page_size = 100);

        feed.poll_after(mins(5));
        feed.assert_shows(1..=41);
    }
}

#[test]
fn a_full_page_of_a_few_items_with_the_newest_first_fails() {
    let api = Settings { page_size: 5, paging: Paging::Offset, order: Order::NewestFirst, ..by_time() };
    let feed = Feed::new(api).with(json!({"order": null, "paging": {"type": "watermark", "page_size": 5}}));
    feed.add(1..=12, mins(30), secs(1));

    feed.run().assert_failed("newest first");
}

#[test]
fn a_quiet_feed_waits_at_a_tie_that_may_overfill_a_page() {
    for api in on_both_edges([by_time(), terse(by_time())]) {
        let feed = Feed::new(api);
        feed.add(1..=40, mins(30), secs(0));
        for _ in 0..3 {
            feed.run_after(mins(10));
        }
        feed.run_after(hours(3));
        feed.add_at(41, feed.now());
        feed.run_after(mins(5)).assert_all(Outcome::Failed);

        feed.api.configure(|api| api.page_size = 100);

        feed.poll_after(mins(5));
        feed.assert_delivered_once(1..=41);
    }
}

#[test]
fn a_tie_that_is_smaller_than_a_page_does_not_fail_though_it_is_all_that_has_come() {
    for api in on_both_edges([by_time(), terse(by_time())]) {
        let feed = Feed::new(api);
        feed.add(1..=5, mins(1), secs(0));
        assert_eq!([feed.poll(), feed.poll_after(mins(5))], [5, 0]);
        feed.add_at(6, feed.now());

        assert_eq!(feed.poll_after(mins(5)), 1);

        feed.assert_delivered_once(1..=6);
    }
}

#[test]
fn without_an_id_field_identical_items_of_one_page_are_all_delivered_once() {
    let feed = Feed::new(by_time()).with(json!({"id_field": null}));
    let twin = Item::new(1, feed.now()).text(json!({"id": 1, "created_at": feed.now()}).to_string());
    feed.api.add_all([twin.clone(), twin.clone(), twin]);

    assert_eq!([feed.poll(), feed.poll_after(mins(1))], [3, 0]);

    feed.assert_delivered_once([1, 1, 1]);
}
