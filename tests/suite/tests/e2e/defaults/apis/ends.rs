//! Lists that seem to be at their end.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::json;
use tidemark_standins::api::{Edge, Order, Paging, Settings, is_listing};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use crate::http_api::feed::{Feed, KEY, by_id, by_time, by_token, terse};

/// An API that gives its newest `cap` items and says nothing of the rest.
fn capped(cap: usize, api: Settings) -> Feed {
    Feed::new(terse(Settings { page_size: cap, order: Order::NewestFirst, paging: Paging::Offset, ..api }))
}

fn no_paging() -> serde_json::Value {
    json!({"paging": {"type": "none"}})
}

#[test]
fn the_newest_hundred_with_two_neighbours_out_of_order_fail_the_poll_and_all_arrive_with_paging() {
    for api in [by_id(), by_time(), Settings { until: Some(Edge::Exclusive), ..by_time() }] {
        for (paging, at) in [(json!({"paging": null}), 0), (json!({"paging": null}), 98), (no_paging(), 40)] {
            let feed = capped(100, api.clone()).with(paging);
            feed.add(1..=250, mins(30), secs(1));
            feed.rewrite(move |body| {
                let items = body["data"]["items"].as_array_mut().unwrap();
                if items.len() == 100 {
                    items.swap(at, at + 1);
                }
            });
            for _ in 0..3 {
                feed.run().assert_failed("`paging`");
                feed.advance(hours(1));
            }

            let feed = feed.with(json!({"paging": {"type": "offset"}}));

            feed.poll();
            feed.assert_delivered_once(1..=250);
        }
    }
}

#[test]
fn a_cap_with_no_sign_on_the_oldest_items_is_read_past() {
    for api in [by_id(), by_time()] {
        let feed = Feed::new(terse(Settings { page_size: 50, ..api })).with(no_paging());
        feed.add(1..=130, mins(30), secs(1));

        assert_eq!([feed.poll(), feed.poll_after(hours(2))], [130, 0]);
    }
}

#[test]
fn the_cursor_waits_behind_a_reply_that_may_be_cut_until_a_later_item_tells() {
    for (cap, count) in [(25, 60), (30, 60), (1000, 25)] {
        let feed = capped(cap, by_time()).with(no_paging());
        feed.add(1..=count, mins(30), secs(1));
        assert_eq!([feed.poll(), feed.poll_after(hours(3))], [cap.min(count as usize) as u64, 0]);
        feed.add_at(count + 1, feed.now());

        let feed = if count > 25 {
            (0..2).for_each(|_| _ = feed.run_after(mins(5)).assert_failed("`paging`"));
            feed.with(json!({"paging": {"type": "offset"}}))
        } else {
            feed
        };

        feed.poll_after(mins(5));
        feed.assert_delivered_once(1..=count + 1);
        feed.assert_no_flag();
    }
}

#[test]
fn a_cap_that_items_of_one_time_fill_is_not_passed() {
    let feed = Feed::new(terse(Settings { page_size: 100, ..by_time() })).with(no_paging());
    feed.add_at(1, feed.now() - mins(31));
    feed.add(2..=250, mins(30), secs(0));
    feed.add_at(251, feed.now() - mins(1));

    feed.run().assert_failed("100 items");
}

#[test]
fn a_hundred_ids_that_follow_on_from_the_cursor_are_all_there_is() {
    let feed = capped(1000, by_id()).with(no_paging());
    feed.add(1..=3, mins(30), secs(1));
    feed.poll();
    feed.add(4..=103, mins(20), secs(1));

    assert_eq!(feed.poll_after(mins(5)), 100);
}

#[test]
fn a_first_reply_of_a_hundred_that_cannot_be_asked_further_back_raises_gap() {
    let api = Settings { since: None, ..by_time() };
    let feed = capped(100, api).with(no_paging()).with(json!({"watermark": {"param": null}}));
    feed.add(1..=250, mins(30), secs(1));

    assert_eq!(feed.poll(), 100);

    assert!(feed.checkpoint()["gap"].is_object());
}

#[test]
fn a_list_of_the_latest_hundred_flows_while_it_reaches_back_to_the_cursor() {
    let feed =
        capped(100, Settings { since: None, ..by_id() }).with(no_paging()).with(json!({"watermark": {"param": null}}));
    feed.add(1..=150, mins(30), secs(1));
    assert_eq!(feed.poll(), 100);
    feed.add(151..=160, mins(1), secs(1));
    assert_eq!(feed.poll_after(mins(5)), 10);
    feed.add(161..=300, mins(3), secs(1));

    feed.run_after(mins(5)).assert_failed("does not reach back");
}

#[test]
fn an_opaque_mark_goes_on_past_an_empty_page() {
    let feed = Feed::new(terse(by_token()));
    feed.add(1..=70, mins(30), secs(1));
    let empty = |reply: &mut Reply| {
        let mut body: serde_json::Value = serde_json::from_str(&reply.body_text()).unwrap();
        body["data"]["items"] = json!([]);
        reply.body = body.to_string().into();
    };
    feed.api.traffic().fault_nth(2, is_listing, Fault::alter(empty));

    feed.poll();

    feed.assert_delivered_once((1..=25).chain(51..=70));
}

#[test]
fn an_idle_api_that_makes_up_a_token_for_each_reply_is_asked_only_a_few_times() {
    let (feed, count) = (Feed::new(by_token()), AtomicU32::new(1));
    feed.api.traffic().intercept(move |_| {
        let body = json!({"data": {"items": []}, "meta": {"cursor": format!("c{}", count.fetch_add(1, Relaxed))}});
        Some(Fault::answer(Reply::json(200, &body)))
    });

    assert_eq!((feed.poll(), feed.requests().len()), (0, 3));
}

#[test]
fn ids_that_start_again_fail_the_feed_and_arrive_once_its_cursor_is_set() {
    let feed = Feed::new(by_id());
    feed.add(1..=50, mins(30), secs(1));
    feed.poll();
    (1..=50).for_each(|id| feed.api.remove(id));
    feed.advance(hours(2));
    feed.add(1..=5, mins(30), secs(1));

    feed.run().assert_failed("state set crm 0");

    assert!(feed.checkpoint()["gap"].is_object());
    feed.checkpoints.set(KEY, "cursor", "0");
    assert_eq!(feed.poll_after(mins(5)), 5);
}

#[test]
fn a_quiet_api_that_has_deleted_its_latest_items_has_not_started_again() {
    let feed = Feed::new(by_id());
    feed.add(1..=50, mins(30), secs(1));
    feed.poll();

    for deleted in [40..=50, 1..=39] {
        deleted.for_each(|id| feed.api.remove(id));
        assert_eq!(feed.poll_after(hours(2)), 0);
    }

    feed.assert_no_flag();
}
