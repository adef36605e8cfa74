//! The end of a list needs evidence, and APIs give it in many ways.

use http::HeaderValue;
use serde_json::json;
use tidemark_core::operate::Flag;
use tidemark_standins::api::{Item, Order, Paging, PastTheEnd, Quirks, Settings, Vendor, is_listing};
use tidemark_standins::{Fault, Reply, RequestExt};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_id, by_time, by_token, terse};

fn newest_first(paging: Paging, quirks: Quirks) -> Settings {
    terse(Settings { paging, order: Order::NewestFirst, page_size: 30, quirks, ..by_time() })
}

fn change_link(feed: &Feed, change: fn(&str) -> Vec<u8>) -> tidemark_standins::Hook {
    let alter = move |reply: &mut Reply| {
        if let Some(link) = reply.headers.get_mut("link") {
            *link = HeaderValue::from_bytes(&change(link.to_str().unwrap())).unwrap();
        }
    };
    feed.api.traffic().fault_every(is_listing, Fault::alter(alter))
}

#[test]
fn a_way_on_that_the_config_does_not_follow_fails_the_poll_and_the_doctor_and_is_named() {
    let reset = json!({"paging": null});
    for (paging, mistake, place) in [
        (Paging::NextUrl, json!({"type": "next_url", "from": "meta.nxt_url"}), "`meta.next_url`"),
        (Paging::NextUrl, json!({"type": "link_header"}), "`meta.next_url`"),
        (Paging::NextUrl, json!({"type": "none"}), "`meta.next_url`"),
        (Paging::Token, json!({"type": "token", "from": "next_token", "param": "page_token"}), "`meta.next_token`"),
        (Paging::Token, json!({"type": "link_header"}), "`meta.next_token`"),
        (Paging::LinkHeader, json!({"type": "next_url", "from": "next"}), "`Link` header"),
    ] {
        for is_silent_on_more in [true, false] {
            let mut api = newest_first(paging, Quirks::default());
            api.quirks.is_silent_on_more = is_silent_on_more;
            let feed = Feed::new(api);
            let right = feed.sources.clone();
            let mut feed = feed.with(reset.clone()).with(json!({"paging": mistake}));
            feed.add(1..=143, mins(30), secs(1));

            assert!(feed.diagnosis().unwrap().contains(place), "{mistake}");
            for _ in 0..3 {
                feed.run().assert_failed(place);
                feed.advance(hours(1));
            }

            feed.sources = right;
            feed.poll();
            feed.assert_delivered_once(1..=143);
        }
    }
}

#[test]
fn a_link_or_a_token_that_leads_to_nothing_new_fails_nothing() {
    for count in [3, 30, 60] {
        let feed = Feed::new(newest_first(Paging::LinkHeader, Quirks::default()));
        feed.add(1..=count, mins(30), secs(1));
        let beyond = format!("{}?since=2036-01-01T00:00:00Z", feed.api.settings().path());
        feed.rewrite(move |body| {
            body["links"] = json!({"next": beyond, "self": "/v1/events?x", "next_invoice": "May"})
        });

        assert_eq!([feed.poll(), feed.poll_after(hours(2))], [count as u64, 0]);
        assert_eq!(feed.diagnosis(), None);
    }
}

#[test]
fn with_no_paging_a_reply_that_is_as_long_as_its_limit_is_not_all() {
    let source = json!({"query": {"limit": 20}, "paging": {"type": "none"}});
    let rising = Feed::new(terse(by_time())).with(source.clone());
    rising.add(1..=70, mins(30), secs(1));
    assert_eq!(rising.poll(), 70);
    rising.add(71..=120, mins(29), secs(1) / 10);
    assert_eq!(rising.poll_after(hours(2)), 50);

    let falling = Feed::new(Settings { order: Order::NewestFirst, ..terse(by_time()) }).with(source);
    falling.add(1..=70, mins(30), secs(1));
    falling.run().assert_failed("there may be more");
}

#[test]
fn a_link_header_that_is_not_ascii_is_followed_and_one_that_cannot_be_read_fails() {
    let feed = Feed::new(newest_first(Paging::LinkHeader, Quirks::default()));
    feed.add(1..=70, mins(30), secs(1));
    let hook = change_link(&feed, |link| link.replace('>', "").into_bytes());
    feed.run().assert_failed("`Link` header cannot be read");
    hook.remove();

    change_link(&feed, |link| link.replace(r#">; rel="next""#, r#"#Zürich>; title="Zürich"; rel="next""#).into_bytes());

    feed.poll_after(mins(5));
    feed.assert_delivered_once(1..=70);
}

#[test]
fn a_short_page_is_the_last_only_after_a_full_one() {
    for (paging, order) in [
        (Paging::Offset, Order::NewestFirst),
        (Paging::Page(1), Order::NewestFirst),
        (Paging::None, Order::OldestFirst),
    ] {
        let feed = Feed::new(terse(Settings { paging, order, page_size: 100, ..by_time() }));
        let feed = feed.with(json!({"paging": {"page_size": 1000}}));
        feed.add(1..=250, mins(30), secs(1));

        assert_eq!(feed.poll(), 250);
    }
}

#[test]
fn an_api_that_refuses_or_repeats_past_its_last_page_still_works_with_page_size() {
    for past_the_end in [PastTheEnd::NotFound, PastTheEnd::LastPage] {
        let api =
            Settings { page_size: 100, ..newest_first(Paging::Page(1), Quirks { past_the_end, ..Quirks::default() }) };
        let feed = Feed::new(api).with(json!({"paging": {"page_size": 100}}));
        feed.add(1..=25, mins(30), secs(1));

        assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [25, 0, 0]);
    }
}

#[test]
fn one_refusal_after_a_short_page_is_not_the_end() {
    let feed = Feed::new(Settings { page_size: 100, ..newest_first(Paging::Offset, Quirks::default()) });
    let feed = feed.with(json!({"paging": {"page_size": 1000}}));
    feed.add(1..=250, mins(30), secs(1));
    feed.api.traffic().fault_nth(2, is_listing, Fault::status(404, "no route"));

    assert_eq!(feed.poll(), 250);
}

#[test]
fn a_count_of_items_or_pages_beside_an_only_page_that_may_be_full_fails() {
    for (field, count) in [("total", 143), ("total_pages", 5)] {
        let feed = Feed::new(newest_first(Paging::Page(1), Quirks::default()));
        let feed = feed.with(json!({"paging": {"type": "link_header", "first_page": null}}));
        feed.add(1..=143, mins(30), secs(1));
        feed.rewrite(move |body| body[field] = count.into());

        feed.run().assert_failed(&format!("`{field}`"));
    }
}

#[test]
fn a_content_range_that_counts_more_items_fails_an_only_page() {
    let feed = Feed::new(newest_first(Paging::LinkHeader, Quirks::default()));
    feed.add(1..=7, mins(30), secs(1));
    let range = |reply: &mut Reply| _ = reply.headers.insert("content-range", HeaderValue::from_static("0-6/143"));
    feed.api.traffic().fault_every(is_listing, Fault::alter(range));

    feed.run().assert_failed("`content-range`");
}

#[test]
fn an_opaque_mark_that_never_gets_past_a_full_page_is_lagging() {
    let feed = Feed::new(Settings { page_size: 100, ..Vendor::Okta.settings() });
    feed.add(1..=143, mins(30), secs(1));
    feed.api.traffic().fault_every(is_listing, Fault::alter(|reply| _ = reply.headers.remove("link")));

    for _ in 0..6 {
        feed.run_after(mins(5));
    }

    assert_eq!(feed.flags(), [Flag::Lagging]);
}

#[test]
fn no_content_in_the_middle_of_a_pass_ends_it_only_if_it_comes_again() {
    let feed = Feed::new(newest_first(Paging::Token, Quirks::default()));
    feed.add(1..=70, mins(30), secs(1));
    feed.api.traffic().fault_nth(2, is_listing, Fault::answer(Reply::empty(204)));
    assert_eq!(feed.poll(), 70);

    let feed = Feed::new(newest_first(Paging::Token, Quirks { end_of_list: json!("end"), ..Quirks::default() }));
    feed.add(1..=70, mins(30), secs(1));
    let is_past_the_end = |request: &_| RequestExt::param(request, "page_token").as_deref() == Some("end");
    feed.api.traffic().fault_every(is_past_the_end, Fault::answer(Reply::empty(204)));
    assert_eq!(feed.poll(), 70);
}

#[test]
fn a_first_page_that_points_back_names_first_page() {
    let feed = Feed::new(Settings { paging: Paging::Page(0), ..by_id() }).with(json!({"paging": {"first_page": null}}));
    feed.add(1..=60, mins(30), secs(1));
    feed.rewrite(|body| body["previous"] = json!("/v1/events?page=0"));

    feed.run().assert_failed("`paging.first_page`");
}

#[test]
fn cloudflares_token_is_read_from_both_places() {
    let mut api = Vendor::Cloudflare.settings();
    api.quirks.nests_cursor = true;
    let feed = Feed::new(api);
    feed.add(1..=250, mins(30), secs(1));

    assert_eq!(feed.poll(), 250);
}

#[test]
fn every_way_to_say_no_next_page_ends_the_pass_and_nothing_is_sent_again() {
    for end_of_list in [json!(false), json!(0), json!(-1), json!({}), json!([]), json!(""), json!("null"), json!("0")] {
        for paging in [Paging::NextUrl, Paging::Token] {
            let feed =
                Feed::new(newest_first(paging, Quirks { end_of_list: end_of_list.clone(), ..Quirks::default() }));
            feed.add(1..=70, mins(30), secs(1));

            assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [70, 0, 0]);

            feed.assert_no_request_refused();
        }
    }
}

#[test]
fn every_way_to_say_no_position_yet_leaves_an_opaque_cursor_where_it_is() {
    for nothing in [json!(null), json!(false), json!(0), json!("0"), json!(-1), json!({})] {
        let feed = Feed::new(terse(by_token()));
        feed.rewrite(move |body| {
            if body["data"]["items"] == json!([]) {
                body["meta"]["cursor"] = nothing.clone();
            }
        });
        assert_eq!(feed.poll(), 0);
        feed.add(1..=40, mins(1), secs(1));

        assert_eq!([feed.poll_after(mins(5)), feed.poll_after(mins(5))], [40, 0]);

        feed.assert_delivered_once(1..=40);
        feed.assert_no_flag();
    }
}

#[test]
fn an_opaque_mark_whose_link_is_elsewhere_fails_and_names_it() {
    let feed = Feed::new(terse(Settings { paging: Paging::NextUrl, ..by_time() }));
    let mistake =
        json!({"watermark": {"type": "opaque", "param": null, "start_param": "since"}, "paging": {"from": "next"}});
    let feed = feed.with(mistake);
    feed.add(1..=60, mins(30), secs(1));

    feed.run().assert_failed("`meta.next_url`");

    assert!(feed.diagnosis().unwrap().contains("`meta.next_url`"));
}

#[test]
fn any_number_of_empty_pages_with_new_tokens_may_come_before_the_items() {
    let feed = Feed::new(newest_first(Paging::Token, Quirks { empty_pages: 60, ..Quirks::default() }));
    feed.add(1..=40, mins(30), secs(1));
    assert_eq!(feed.poll(), 40);

    let feed = Feed::new(Settings {
        paging: Paging::Token,
        quirks: Quirks { empty_pages: 1200, ..Quirks::default() },
        ..by_id()
    });
    feed.add(1..=40, mins(30), secs(1));
    feed.run().assert_failed("the next run goes on");
    feed.run_after(mins(5));
    feed.assert_delivered_once(1..=40);
}

#[test]
fn a_later_page_that_takes_only_its_token_needs_alone_and_the_error_says_so() {
    let feed = Feed::new(newest_first(Paging::Token, Quirks { takes_token_alone: true, ..Quirks::default() }));
    let feed = feed.with(json!({"query": {"limit": 30}}));
    feed.add(1..=70, mins(30), secs(1));
    feed.run().assert_failed("`paging.alone`");

    let feed = feed.with(json!({"paging": {"alone": true}}));

    feed.poll_after(mins(5));
    feed.assert_delivered_once(1..=70);
}

#[test]
fn fewer_items_than_the_total_fail_the_poll_and_all_arrive_later() {
    for paging in [Paging::Token, Paging::Offset] {
        let feed = Feed::new(newest_first(paging, Quirks { counts: true, ..Quirks::default() }));
        let feed = feed.with(json!({"paging": {"total_field": "meta.total"}}));
        feed.add(1..=100, mins(30), secs(1));
        let is_third =
            |request: &_| is_listing(request) && RequestExt::param(request, "offset").as_deref() == Some("60");
        let hook = match paging {
            Paging::Offset => feed
                .api
                .traffic()
                .fault_every(is_third, Fault::answer(Reply::json(200, &json!({"data": {"items": []}})))),
            _ => feed.rewrite(|body| body["meta"]["next_token"] = json!(null)),
        };
        for _ in 0..3 {
            feed.run().assert_failed("counts 100 items in `meta.total`");
            feed.advance(hours(1));
        }
        hook.remove();

        feed.poll();

        feed.assert_delivered_once(1..=100);
    }
}

#[test]
fn a_total_holds_across_runs_and_one_that_is_not_there_is_named() {
    let feed = Feed::new(newest_first(Paging::Token, Quirks { counts: true, ..Quirks::default() }));
    let feed = feed.with(json!({"paging": {"total_field": "meta.totl"}}));
    feed.add(1..=100, mins(30), secs(1));
    feed.run().assert_failed("`paging.total_field`");
    let feed = feed.with(json!({"paging": {"total_field": "meta.total"}}));
    feed.api.traffic().fault_nth(3, is_listing, Fault::status(403, "no"));
    feed.run().assert_failed("403");
    feed.api.add(Item::new(101, feed.now()));

    feed.poll_after(mins(1));

    feed.assert_delivered_once(1..=101);
}
