//! Errors that come with a good status.

use serde_json::{Value, json};
use tidemark_standins::api::{Paging, Quirks, Settings, Shape, is_listing};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_id, by_time, by_token, main_paging};

/// Polls for longer than a sweep while `is_down` says so, each poll failing with `words`, and then finds every item.
fn assert_outlasts(feed: &Feed, words: &str, recover: impl FnOnce()) {
    feed.advance(mins(10));
    feed.add(1..=100, mins(5), secs(1));
    for _ in 0..6 {
        feed.run_after(mins(40)).assert_failed(words);
    }
    assert!(feed.diagnosis().unwrap().contains(words));
    recover();
    feed.poll_after(mins(5));
    feed.assert_delivered_once(1..=100);
}

#[test]
fn an_error_under_200_for_longer_than_a_sweep_fails_with_no_key_set_and_all_arrives_later() {
    for api in main_paging(&by_time()).into_iter().chain([by_id(), by_token()]) {
        let feed = Feed::new(api);
        feed.poll();
        feed.api.configure(|api| api.quirks.is_not_ready = true);

        assert_outlasts(&feed, "not ready", || feed.api.configure(|api| api.quirks.is_not_ready = false));
    }
}

#[test]
fn every_usual_way_to_say_error_is_noticed() {
    for (said, field) in [
        (json!({"errors": [{"code": 7003}]}), "errors"),
        (json!({"ok": false}), "ok"),
        (json!({"success": false}), "success"),
        (json!({"stat": "FAIL"}), "stat"),
        (json!({"status": "error"}), "status"),
        (json!({"code": 503, "message": "warming up"}), "code"),
        (json!({"errorMessage": "later"}), "errorMessage"),
        (json!({"timed_out": true}), "timed_out"),
        (json!({"meta": {"error": {"code": "E1"}}}), "meta.error"),
    ] {
        let feed = Feed::new(by_time()).with(json!({"query": {"limit": 503}}));
        feed.add(1..=3, mins(5), secs(1));
        feed.rewrite(move |body| body.as_object_mut().unwrap().extend(said.as_object().unwrap().clone()));

        feed.run().assert_failed(&format!("`{field}`"));
    }
}

#[test]
fn fields_that_say_that_all_is_well_and_errors_that_are_data_fail_nothing() {
    let feed = Feed::new(by_time());
    let fine = json!({
        "error": null, "errors": [], "err": 0, "error_code": "0", "errmsg": "ok", "exception": {"code": 0, "message": ""},
        "ok": true, "status": 200, "stats": {"errors": 5},
    });
    feed.rewrite(move |body| body.as_object_mut().unwrap().extend(fine.as_object().unwrap().clone()));
    feed.add_json(1, feed.now(), json!({"id": 1, "created_at": feed.now(), "error": "denied", "success": false}));

    assert_eq!(feed.poll(), 1);
}

#[test]
fn an_error_is_not_quoted_where_it_may_hold_a_value_that_a_transform_hides() {
    let feed = Feed::new(by_time()).with(json!({"transforms": [{"action": "mask", "fields": ["email"]}]}));
    feed.rewrite(|body| body["errors"] = json!([{"record": {"email": "ann@example.com"}}]));

    feed.run().assert_failed("`errors`");

    assert!(!feed.checkpoint().to_string().contains("ann@"));
}

#[test]
fn an_old_reply_from_a_cache_fails_the_poll_and_resets_no_cursor() {
    let feed = Feed::new(by_time());
    feed.add(1..=50, mins(1), secs(1));
    feed.poll();
    feed.api.traffic().fault_next(1, is_listing, Fault::alter(|reply| _ = reply.headers.insert("age", 1200.into())));
    feed.run().assert_failed("a cache may have answered");

    assert_eq!(feed.poll_after(mins(1)), 0);

    feed.assert_no_flag();
}

#[test]
fn error_field_takes_the_place_of_the_usual_names() {
    let feed = Feed::new(by_time()).with(json!({"error_field": "meta.problem"}));
    feed.add(1..=3, mins(5), secs(1));
    for (problem, is_error) in
        [(json!("x"), true), (json!(true), true), (json!([1]), true), (json!(0), false), (json!({}), false)]
    {
        let hook =
            feed.rewrite(move |body| (body["meta"]["problem"], body["error"]) = (problem.clone(), json!("a notice")));

        let reply = feed.run_after(mins(1));

        if is_error {
            reply.assert_failed("`meta.problem`")
        } else {
            reply.assert_caught_up()
        };
        hook.remove();
    }
    feed.assert_delivered_once(1..=3);
}

#[test]
fn without_an_envelope_an_error_is_no_item_and_an_empty_body_is_no_list() {
    let json = |status, body: Value| Reply::json(status, &body);
    for (shape, format, answer, words) in [
        (Shape::Ndjson, Some("ndjson"), json(200, json!({"error": "not ready"})), "not ready"),
        (Shape::Array, None, json(200, json!([{"errorCode": "BUSY", "message": "later"}])), "BUSY"),
        (Shape::Array, None, json(202, json!([])), "202"),
    ] {
        let feed = Feed::new(Settings { shape, ..by_time() }).with(json!({"format": format}));
        feed.poll();
        let hook = feed.api.traffic().fault_every(is_listing, Fault::answer(answer));

        assert_outlasts(&feed, words, || hook.remove());
    }
}

#[test]
fn an_empty_body_in_the_place_of_an_array_moves_nothing() {
    for has_answered_before in [true, false] {
        let feed = Feed::new(Settings { shape: Shape::Array, paging: Paging::LinkHeader, ..by_time() });
        if has_answered_before {
            feed.poll();
        }
        let hook = feed.api.traffic().fault_every(is_listing, Fault::answer(Reply::empty(200)));
        feed.add(1..=40, mins(5), secs(1));
        for _ in 0..6 {
            feed.run();
            feed.advance(hours(1));
        }
        assert!(!feed.flags().is_empty());
        hook.remove();

        assert_eq!(feed.poll(), 40);
    }
}

#[test]
fn an_api_that_leaves_items_out_of_an_empty_page_needs_items_optional_and_the_error_says_so() {
    let feed = Feed::new(Settings { quirks: Quirks { omits_empty_items: true, ..Quirks::default() }, ..by_id() });
    feed.add(1..=30, mins(5), secs(1));
    feed.run().assert_failed("`items_optional`");

    let feed = feed.with(json!({"items_optional": true}));

    feed.poll_after(mins(5));
    feed.assert_delivered_once(1..=30);
}

#[test]
fn items_optional_hides_neither_an_error_nor_a_wrong_items_field() {
    let feed = Feed::new(by_time()).with(json!({"items_optional": true, "items_field": "data.events"}));
    feed.add(1..=3, mins(5), secs(1));
    feed.run().assert_failed("`data.items`");

    feed.rewrite(|body| *body = json!({"code": 124, "message": "Invalid access token."}));

    feed.run().assert_failed("`code`");
}
