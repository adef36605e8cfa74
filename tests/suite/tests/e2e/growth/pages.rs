//! A page streams through like a file, and a run can stop and resume inside it.

use serde_json::json;
use tidemark_core::decode::json::LISTED;
use tidemark_core::engine::Outcome;
use tidemark_standins::api::{Item, Order, Paging, Settings, Shape};
use tidemark_standins::salesforce::Record;
use tidemark_tests::world::{Outcomes, World, hours, mins, secs};

use crate::cosmos::Shop;
use crate::http_api::feed::{Feed, by_id, by_time, by_token};

/// With a Loki so slow that a run cannot deliver 1,000 records, every run must still get further.
#[track_caller]
fn drain_slowly(world: &mut World) {
    world.config["loki"]["max_bytes_per_second"] = json!(8000);
    let mut runs = 1;
    while world.begin(secs(12)).finish().feeds[0].outcome != Outcome::CaughtUp {
        assert!(runs < 60, "{} of 1000 after {runs} runs", world.loki.stored_count());
        world.advance(secs(20));
        runs += 1;
    }
    assert!(runs > 1, "one run was enough, so nothing is shown");
    assert_eq!(world.loki.stored_count(), 1000);
}

#[test]
fn an_apis_page_that_outlasts_a_run_is_gone_on_with() {
    let newest_first = Settings { paging: Paging::LinkHeader, order: Order::NewestFirst, ..by_time() };
    for (api, id_field) in [(by_id(), Some("id")), (newest_first, None), (by_token(), Some("id")), (by_token(), None)] {
        let mut feed = Feed::new(Settings { page_size: 1001, ..api }).with(json!({"id_field": id_field}));
        feed.add(1..=1000, mins(30), secs(1));

        drain_slowly(&mut feed);

        feed.assert_shows(1..=1000);
        assert!(feed.checkpoint()["partly_read"].is_null(), "{}", feed.checkpoint());
        feed.assert_no_flag();
    }
}

#[test]
fn items_that_a_mask_makes_alike_are_counted_on_inside_a_page() {
    let masked = json!({"id_field": null, "transforms": [{"action": "mask", "fields": ["user"]}]});
    let mut feed = Feed::new(Settings { page_size: 1001, ..by_token() }).with(masked);
    let time = feed.now() - mins(30);
    (1..=1000).for_each(|id| feed.add_json(id, time, json!({"created_at": time, "user": format!("user{id}")})));

    drain_slowly(&mut feed);
}

#[test]
fn a_page_whose_items_differ_in_each_reply_fails_and_does_not_pass_for_progress() {
    let mut feed = Feed::new(Settings { page_size: 1001, ..by_token() }).with(json!({"id_field": null}));
    feed.add(1..=1000, mins(30), secs(1));
    feed.config["loki"]["max_bytes_per_second"] = json!(8000);
    let clock = feed.clock().clone();
    feed.rewrite(move |body| {
        body["data"]["items"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|it| it["now"] = json!(clock.now().as_second()));
    });

    let outcomes = [(); 4].map(|()| feed.begin(secs(12)).finish().feeds[0].outcome);

    assert_eq!((outcomes[0], outcomes[3]), (Outcome::OutOfTime, Outcome::Failed));
}

#[test]
fn a_change_feeds_page_that_outlasts_a_run_is_gone_on_with() {
    let mut shop = Shop::new(1, json!({}));
    let ids = shop.add(0, 1000);

    drain_slowly(&mut shop);

    shop.assert_shown("id", ids);
}

#[test]
fn an_objects_page_that_outlasts_a_run_is_gone_on_with() {
    let mut world = World::new("logins: {type: eventlog_objects, objects: [LoginHistory]}");
    world.salesforce.insert_all("LoginHistory", (0..1000).map(|row| Record::at(world.now() - mins(30) + secs(row))));

    drain_slowly(&mut world);
}

#[test]
fn a_page_longer_than_what_is_held_at_once_arrives_whole_and_once_with_its_twins() {
    let count = 2 * LISTED as i32 + 100;
    for (shape, order) in [(Shape::Envelope, Order::OldestFirst), (Shape::Ndjson, Order::NewestFirst)] {
        let api = Settings { shape, order, paging: Paging::Offset, page_size: count as usize - 50, ..by_time() };
        let feed = Feed::new(api).with(json!({"id_field": null}));
        super::counting_only(&feed);
        // Three in a row are identical, also where a piece or the page ends.
        let item = |id: i32| {
            let time = feed.now() - mins(30) + jiff::SignedDuration::from_millis((id / 3).into());
            Item::new(id, time).text(json!({"created_at": time}).to_string())
        };
        feed.api.add_all((0..count).map(item));

        assert_eq!([feed.poll(), feed.poll_after(hours(2))], [count as u64, 0]);

        assert_eq!(feed.loki.stored_count(), count as u64);
        assert_eq!(feed.run().assert_caught_up().delivered(), 0);
    }
}

#[test]
fn the_few_twins_of_a_long_page_in_no_order_all_arrive_once() {
    let (count, kinds) = (LISTED as i32 + 500, LISTED as i32 + 400);
    for id_field in [json!(null), json!("n")] {
        let api = Settings { paging: Paging::Offset, page_size: count as usize + 7, ..by_time() };
        let feed = Feed::new(api).with(json!({"id_field": id_field}));
        super::counting_only(&feed);
        // The last hundred are like the first: identical, or with the same key and another content.
        let item = |id: i32| {
            let at = |millis: i32| feed.now() - mins(30) + jiff::SignedDuration::from_millis(millis.into());
            let (n, other) = (id % kinds, Some(id).filter(|_| !id_field.is_null()));
            Item::new(id, at(id)).text(json!({"created_at": at(n), "n": n, "other": other}).to_string())
        };
        feed.api.add_all((0..count).map(item));

        assert_eq!([feed.poll(), feed.poll_after(hours(2))], [count as u64, 0]);

        assert_eq!(feed.loki.stored_count(), count as u64);
    }
}
