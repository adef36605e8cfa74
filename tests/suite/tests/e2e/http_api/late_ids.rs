//! An item whose integer mark was given out before its neighbours' were read, and that surfaces after them.

use serde_json::json;
use tidemark_standins::api::{Edge, Item, Settings};
use tidemark_standins::{Fault, Request, RequestExt};
use tidemark_tests::world::{days, hours, mins, secs};

use super::feed::{EDGES, Feed, KEY, by_id, every_paging};

#[test]
fn it_is_found_by_default_at_each_age_and_counted_as_late() {
    for api in EDGES.iter().flat_map(|since| every_paging(&Settings { since: Some(*since), page_size: 4, ..by_id() })) {
        let feed = Feed::new(api);
        for id in 1..=20 {
            let delay =
                [(5, mins(30)), (6, hours(5)), (19, hours(40))].iter().find(|it| it.0 == id).map_or(secs(0), |it| it.1);
            feed.api.add(Item::new(id, feed.now()).visible_from(feed.now() + delay));
        }

        let polls = [mins(0), mins(70), hours(6), days(2), days(2)].map(|pause| feed.poll_after(pause));

        assert_eq!(polls, [17, 1, 1, 1, 0]);
        feed.assert_delivered_once(1..=20);
        feed.assert_no_flag();
        let checkpoint = feed.checkpoint();
        assert_eq!((&checkpoint["late_rows"], &checkpoint["settle_window_needed"]), (&json!(3), &json!(null)));
    }
}

#[test]
fn nothing_at_or_below_a_start_or_an_edit_is_swept_up() {
    let feed = Feed::new(Settings { since: Some(Edge::Exclusive), ..by_id() }).with(json!({"watermark": {"start": 5}}));
    feed.add(1..=10, mins(10), secs(1));
    assert_eq!(feed.poll(), 5);
    feed.add(11..=20, mins(5), secs(1));
    feed.checkpoints.set(KEY, "cursor", "15");

    assert_eq!([mins(5), hours(2), days(3)].map(|pause| feed.poll_after(pause)), [5, 0, 0]);

    feed.assert_delivered_once((6..=10).chain(16..=20));
}

#[test]
fn an_api_that_refuses_old_ids_is_swept_as_far_back_as_it_allows() {
    let feed = Feed::new(by_id());
    feed.add(1..=10, mins(10), secs(1));
    feed.poll();
    feed.advance(mins(30));
    feed.add(11..=14, mins(1), secs(1));
    feed.add(16..=20, mins(1), secs(1));
    feed.poll();
    feed.add(15..=15, mins(1), secs(1));
    let is_old = |request: &Request| request.param("since").is_some_and(|since| since.parse::<i32>().unwrap() < 8);
    feed.api.traffic().fault_every(is_old, Fault::status(410, "gone"));

    assert_eq!([hours(2), hours(7)].map(|pause| feed.poll_after(pause)), [1, 0]);

    feed.assert_delivered_once(1..=20);
    feed.assert_no_flag();
}

#[test]
fn the_sweep_can_be_turned_off() {
    let feed = Feed::new(by_id()).with(json!({"sweep_after": 0}));
    feed.add(2..=3, mins(10), secs(1));
    feed.poll();
    feed.add(1..=1, mins(10), secs(1));

    assert_eq!(feed.poll_after(hours(2)), 0);
    assert!(feed.checkpoints.cursor(KEY)["sweep"].is_null());
}
