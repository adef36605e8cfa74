//! Two items that differ are never taken for one.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::json;
use tidemark_standins::Fault;
use tidemark_standins::api::{Paging, Settings, is_listing};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_id, by_time, by_token, main_paging, terse};

/// One event for each of three recipients, for each id.
fn add_messages(feed: &Feed, ids: std::ops::RangeInclusive<i32>) {
    for (id, to) in ids.flat_map(|id| ["ann", "bob", "cy"].map(|to| (id, to))) {
        let time = feed.now() - mins(30) + secs(id.into());
        feed.add_json(id, time, json!({"id": id, "created_at": time, "to": format!("{to}@example.com")}));
    }
}

fn mask_recipient() -> serde_json::Value {
    json!({"transforms": [{"action": "mask", "fields": ["to"]}]})
}

#[test]
fn items_that_share_id_and_time_all_arrive_once_even_if_they_differ_only_in_a_masked_field() {
    for api in main_paging(&by_time()).into_iter().chain(main_paging(&by_id())).chain([by_token()]) {
        for settings in [json!({}), mask_recipient(), json!({"id_field": ["id", "to"]})] {
            let feed = Feed::new(terse(api.clone())).with(settings);
            add_messages(&feed, 1..=20);

            assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [60, 0, 0]);

            feed.assert_delivered_once((1..=20).flat_map(|id| [id; 3]));
        }
    }
}

#[test]
fn an_item_that_joins_others_of_its_id_late_is_found_by_the_sweep() {
    let feed = Feed::new(by_time());
    let time = feed.now() - mins(30) + secs(1);
    add_messages(&feed, 1..=5);
    feed.poll();
    feed.add_json(1, time, json!({"id": 1, "created_at": time, "to": "dee@example.com"}));

    assert_eq!([feed.poll_after(hours(2)), feed.poll_after(hours(2))], [1, 0]);
}

#[test]
fn an_item_whose_members_come_in_another_order_is_the_same_item() {
    let feed = Feed::new(by_time());
    feed.add(1..=5, mins(30), secs(1));
    feed.poll();
    feed.rewrite(|body| body.sort_all_objects());

    assert_eq!([feed.poll_after(mins(5)), feed.poll_after(hours(2))], [0, 0]);
}

#[test]
fn a_field_that_changes_with_every_reply_makes_no_repeats() {
    let dropped = json!({"transforms": [{"action": "drop_field", "fields": ["url"]}]});
    for (api, settings) in
        main_paging(&by_time()).into_iter().flat_map(|api| [(api.clone(), json!({})), (api, dropped.clone())])
    {
        let feed = Feed::new(api).with(settings);
        add_messages(&feed, 1..=2);
        feed.add(3..=60, mins(20), secs(1));
        let signature = AtomicU32::new(0);
        feed.rewrite(move |body| {
            let url = format!("/file?sig={}", signature.fetch_add(1, Relaxed));
            body["data"]["items"].as_array_mut().unwrap().iter_mut().for_each(|item| item["url"] = url.clone().into());
        });

        assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [64, 0, 0]);
    }
}

#[test]
fn an_item_that_changes_and_keeps_its_mark_is_a_new_event() {
    let feed = Feed::new(by_time());
    let (time, version) = (feed.now(), |state| json!({"id": 1, "created_at": feed.now(), "state": state}));
    feed.add_json(1, time, version("open"));
    feed.poll();
    feed.api.remove(1);
    feed.add_json(1, time, version("closed"));

    assert_eq!([feed.poll(), feed.poll_after(hours(2))], [1, 0]);

    feed.assert_shown("state", ["open", "closed"]);
}

#[test]
fn the_first_id_that_is_shared_may_lie_across_two_pages() {
    let feed = Feed::new(terse(Settings { page_size: 10, ..by_id() }));
    feed.add(1..=9, mins(30), secs(1));
    add_messages(&feed, 10..=10);

    assert_eq!(feed.poll(), 12);
}

#[test]
fn without_an_id_items_on_two_pages_that_differ_only_in_a_masked_field_all_arrive_even_across_runs() {
    for api in
        [Settings { paging: Paging::Token, ..by_time() }, Settings { paging: Paging::Offset, ..by_time() }, by_token()]
    {
        for is_interrupted in [false, true] {
            let feed = Feed::new(Settings { page_size: 2, ..api.clone() })
                .with(mask_recipient())
                .with(json!({"id_field": null}));
            let time = feed.now() - mins(30);
            for to in ["a@example.com", "b@example.com", "c@example.com", "d@example.com"] {
                feed.add_json(1, time, json!({"id": 1, "created_at": time, "to": to}));
            }
            if is_interrupted {
                feed.api.traffic().fault_nth(2, is_listing, Fault::status(403, "no"));
                assert_eq!(feed.run().assert_failed("403").delivered(), 2);
            }

            feed.poll();

            feed.assert_delivered_once([1; 4]);
            assert_eq!([feed.poll_after(mins(5)), feed.poll_after(hours(2))], [0, 0]);
        }
    }
}

#[test]
fn a_late_item_with_no_mark_is_found_by_the_sweep() {
    let feed = Feed::new(Settings { paging: Paging::Token, ..by_time() });
    let time = feed.now() - mins(25);
    feed.add(1..=3, mins(30), mins(5));
    feed.add_json(4, time, json!({"id": 4}));
    assert_eq!(feed.poll(), 4);
    feed.add_json(5, time, json!({"id": 5}));

    assert_eq!([feed.poll_after(hours(2)), feed.poll_after(hours(2))], [1, 0]);

    feed.assert_delivered_once(1..=5);
}
