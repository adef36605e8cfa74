//! Methods, shapes of reply, types of paging, and pages that lead nowhere.

use http::Method;
use serde_json::json;
use tidemark_standins::api::{Edge, Item, Order, Paging, Settings, Shape, is_listing};
use tidemark_standins::{Fault, Reply, RequestExt};
use tidemark_tests::world::{Outcomes, mins, secs};

use super::feed::{Feed, KEY, OWN_PAGING, by_id, by_time, by_token, every_style, terse};

/// A backlog, an idle poll, news, and the sweep.
fn assert_follows(feed: &Feed) {
    feed.add(1..=110, mins(30), secs(1));
    assert_eq!(feed.poll(), 110);
    assert_eq!(feed.poll_after(mins(5)), 0);
    feed.advance(mins(5));
    feed.add(111..=160, mins(2), secs(1));
    assert_eq!(feed.poll(), 50);
    assert_eq!(feed.poll_after(mins(90)), 0);
    feed.assert_delivered_once(1..=160);
    feed.assert_no_flag();
    feed.assert_no_request_refused();
}

#[test]
fn every_type_of_mark_and_paging_delivers_each_item_once() {
    for api in every_style().into_iter().flat_map(|api| [terse(api.clone()), api]) {
        assert_follows(&Feed::new(api));
    }
}

#[test]
fn a_post_carries_the_position_and_the_page_in_its_body() {
    let paged =
        [Paging::None, Paging::Token, Paging::Offset, Paging::Page(0)].map(|paging| Settings { paging, ..by_time() });
    for api in paged.into_iter().chain([by_id(), by_token()]) {
        let feed = Feed::new(Settings { method: Method::POST, ..api }).with(json!({"body": {"limit": 20}}));

        assert_follows(&feed);

        for request in feed.requests() {
            assert!(request.query.is_empty() && request.body.unwrap().starts_with(br#"{"limit":20"#));
        }
    }
}

#[test]
fn a_bare_array_and_ndjson_are_read_without_being_declared() {
    for shape in [Shape::Array, Shape::Ndjson] {
        for paging in [Paging::None, Paging::LinkHeader, Paging::Page(0)] {
            assert_follows(&Feed::new(Settings { shape, paging, ..by_time() }));
        }
    }
}

#[test]
fn a_gzipped_reply_is_read() {
    let feed = Feed::new(by_id());
    let gzip = |reply: &mut Reply| {
        reply.body = reply.body.gzipped();
        reply.headers.insert("content-encoding", "gzip".parse().unwrap());
    };
    feed.api.traffic().fault_every(is_listing, Fault::alter(gzip));

    assert_follows(&feed);
}

#[test]
fn a_relative_link_is_followed() {
    for paging in [Paging::LinkHeader, Paging::NextUrl] {
        assert_follows(&Feed::new(Settings { paging, link_origin: Some(String::new()), ..by_id() }));
    }
}

#[test]
fn an_api_that_cannot_filter_is_read_whole_and_only_its_news_is_sent() {
    for base in [by_id(), by_time()] {
        for order in [Order::OldestFirst, Order::NewestFirst] {
            let api = Settings { since: None, order, paging: Paging::Token, ..base.clone() };
            assert_follows(&Feed::new(api).with(json!({"watermark": {"param": null}})));
        }
    }
}

#[test]
fn a_declared_order_stops_the_paging_of_history_that_was_read() {
    let api = Settings { since: None, order: Order::NewestFirst, paging: Paging::Page(1), ..by_id() };
    let feed = Feed::new(api).with(json!({"order": "newest_first", "watermark": {"param": null}}));
    feed.add(1..=500, mins(30), secs(1));
    feed.poll();
    feed.add(501..=503, mins(1), secs(1));
    feed.api.traffic().clear_requests();

    assert_eq!(feed.poll(), 3);

    assert_eq!(feed.requests().len(), 2);
    feed.assert_delivered_once(1..=503);
}

#[test]
fn a_page_size_or_a_more_field_saves_the_request_for_an_empty_page() {
    for paging in [Paging::None, Paging::Offset, Paging::Page(1)] {
        for hint in [json!({"page_size": 25}), json!({"more_field": "meta.has_more"})] {
            let feed = Feed::new(Settings { paging, ..by_id() }).with(json!({"paging": hint}));
            feed.add(1..=60, mins(30), secs(1));

            assert_eq!(feed.poll(), 60);

            assert_eq!(feed.requests().len(), 3);
        }
    }
}

#[test]
fn items_that_arrive_during_a_newest_first_pass_shift_its_pages_and_none_is_lost() {
    for base in [by_id(), by_time(), Settings { until: Some(Edge::Inclusive), ..by_time() }] {
        for paging in OWN_PAGING {
            let feed = Feed::new(Settings { paging, order: Order::NewestFirst, ..base.clone() });
            feed.add(1..=100, mins(30), secs(1));
            let (api, now) = (feed.api.clone(), feed.now());
            let arrive = move || api.add_all((101..=110).map(|id| Item::new(id, now)));
            feed.api.traffic().before_nth(3, is_listing, arrive);

            feed.poll();
            feed.poll_after(mins(5));

            feed.assert_delivered_once(1..=110);
        }
    }
}

#[test]
fn an_empty_page_with_a_next_token_is_not_the_end() {
    let feed = Feed::new(Settings { paging: Paging::Token, ..by_id() });
    feed.add(1..=60, mins(30), secs(1));
    let empty = |reply: &mut Reply| {
        let mut body: serde_json::Value = serde_json::from_str(&reply.body_text()).unwrap();
        body["data"]["items"] = json!([]);
        reply.body = body.to_string().into();
    };
    feed.api.traffic().fault_nth(2, is_listing, Fault::alter(empty));

    feed.poll();

    feed.assert_delivered_once((1..=25).chain(51..=60));
}

#[test]
fn paging_by_mark_over_a_newest_first_api_fails_and_loses_nothing() {
    for base in [by_id(), by_time()] {
        let feed = Feed::new(Settings { order: Order::NewestFirst, paging: Paging::Offset, ..base });
        let feed = feed.with(json!({"paging": {"type": "watermark"}}));
        feed.add(1..=100, mins(30), secs(1));
        feed.run().assert_failed("newest first");

        let feed = feed.with(json!({"paging": {"type": "offset"}}));

        feed.poll_after(mins(5));
        feed.assert_delivered_once(1..=100);
    }
}

#[test]
fn tokens_that_go_round_in_a_circle_fail_the_feed_after_a_few_requests() {
    let by_page_token = (Settings { paging: Paging::Token, ..by_id() }, "page_token", "next_token");
    for (api, param, field) in [by_page_token, (by_token(), "since", "cursor")] {
        let feed = Feed::new(api);
        let now = feed.now();
        feed.api.traffic().intercept(move |request| {
            let (id, next) = if request.param(param).as_deref() == Some("a") { (2, "b") } else { (1, "a") };
            let body = json!({"data": {"items": [{"id": id, "created_at": now}]}, "meta": {field: next}});
            Some(Fault::answer(Reply::json(200, &body)))
        });

        feed.run().assert_failed("loop");

        assert!(feed.requests().len() <= 4);
        feed.assert_delivered_once([1, 2]);
    }
}

#[test]
fn an_api_that_ignores_the_page_parameter_fails_the_feed_and_the_mark_stays() {
    for paging in [Paging::Offset, Paging::Page(1)] {
        let feed = Feed::new(Settings { paging, order: Order::NewestFirst, ..by_id() });
        let item = |id: i32| json!({"id": id, "created_at": feed.now()});
        (1..=60).for_each(|id| feed.add_json(id, feed.now(), item(id)));
        let items: Vec<_> = (36..=60).rev().map(item).collect();
        let first_page = Reply::json(200, &json!({"data": {"items": items}}));
        feed.api.traffic().fault_every(is_listing, Fault::answer(first_page));

        for _ in 0..3 {
            feed.run_after(mins(5)).assert_failed("loop");
        }

        assert_eq!(feed.mark(), "0");
        feed.assert_delivered_once(36..=60);
        feed.api.traffic().clear_faults();
        feed.poll_after(mins(5));
        feed.poll_after(mins(5));
        feed.assert_shows(1..=60);
    }
}

#[test]
fn an_api_that_ignores_since_never_passes_for_caught_up_with_items_unread() {
    for base in [by_id(), by_time()] {
        let feed = Feed::new(Settings { since: None, ..base }).with(json!({"paging": {"page_size": 25}}));
        feed.add(1..=60, mins(30), secs(1));

        feed.run().assert_failed("may be hidden");

        feed.assert_delivered_once(1..=25);
    }
}

#[test]
fn a_generated_backlog_arrives_whole_and_the_checkpoint_stays_small() {
    for api in [by_id(), Settings { paging: Paging::Token, order: Order::NewestFirst, ..by_time() }, by_token()] {
        let feed = Feed::new(Settings { page_size: 1000, ..api });
        feed.api.generate(10_000, feed.now() - mins(30), secs(1) / 100);

        assert_eq!(feed.poll(), 10_000);

        feed.assert_delivered_once(1..=10_000);
        assert!(feed.checkpoints.get(KEY).to_string().len() < 2000);
    }
}
