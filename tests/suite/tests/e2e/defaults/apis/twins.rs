//! Identical items of an API that has no ids.

use jiff::Timestamp;
use serde_json::json;
use tidemark_standins::Fault;
use tidemark_standins::api::{Item, Order, Paging, PastTheEnd, Quirks, Settings, is_listing};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use crate::http_api::feed::{Feed, OWN_PAGING, by_time, by_token};

fn without_ids(api: Settings) -> Feed {
    Feed::new(api).with(json!({"id_field": null}))
}

fn paged(page_size: usize) -> impl Iterator<Item = Settings> {
    let by_time = OWN_PAGING.into_iter().map(|paging| Settings { paging, ..by_time() });
    by_time.chain([by_token()]).map(move |api| Settings { page_size, ..api })
}

fn item(action: i32, time: Timestamp) -> Item {
    Item::new(action, time).text(json!({"action": action, "created_at": time, "email": "ann@example.com"}).to_string())
}

/// Adds an item for each action. Equal actions make identical items.
fn add(feed: &Feed, actions: &[i32]) {
    feed.api.add_all(actions.iter().map(|action| item(*action, feed.now() - mins(30) + secs((*action).into()))));
}

#[track_caller]
fn assert_each_arrived_once(feed: &Feed, actions: &[i32]) {
    assert_eq!([mins(5), hours(2), hours(6), days(2)].map(|pause| feed.poll_after(pause)), [0; 4]);
    feed.assert_shown("action", actions.iter().map(i32::to_string));
    feed.assert_nothing_sent_twice();
    feed.assert_no_flag();
}

#[test]
fn six_identical_items_on_two_pages_all_arrive_once_even_if_a_run_ends_between_them() {
    let lists: [(usize, &[i32]); 4] = [
        (3, &[7; 6]),
        (5, &[1, 2, 7, 7, 7, 7, 7, 7, 8]),
        (5, &[1, 2, 3, 4, 7, 7, 7, 7, 7, 7]),
        (5, &[7, 7, 7, 7, 7, 7, 8, 9]),
    ];
    let masked = json!({"transforms": [{"action": "mask", "fields": ["email"]}]});
    for (page_size, actions) in lists {
        for api in paged(page_size) {
            for (is_interrupted, settings) in [(false, json!({})), (true, json!({})), (true, masked.clone())] {
                println!("{actions:?} {is_interrupted} {settings}");
                let feed = without_ids(api.clone()).with(settings);
                add(&feed, actions);
                if is_interrupted {
                    feed.api.traffic().fault_nth(2, is_listing, Fault::status(403, "no"));
                    feed.run().assert_failed("403");
                }

                feed.poll();

                assert_each_arrived_once(&feed, actions);
            }
        }
    }
}

#[test]
fn two_identical_items_on_two_pages_both_arrive_from_an_api_whose_pages_have_lain_apart() {
    for api in paged(3) {
        let (feed, actions) = (without_ids(api), [1, 2, 3, 4, 5, 6, 6, 7]);
        add(&feed, &actions);

        feed.poll();

        assert_each_arrived_once(&feed, &actions);
    }
}

#[test]
fn identical_items_that_two_polls_of_an_opaque_mark_get_all_arrive() {
    let feed = without_ids(by_token());
    let twin = item(7, feed.now());
    for _ in 0..2 {
        feed.api.add_all([twin.clone(), twin.clone(), twin.clone()]);
        feed.poll_after(secs(1));
    }

    assert_each_arrived_once(&feed, &[7; 6]);
}

#[test]
fn pages_that_overlap_give_each_item_once() {
    let actions = [1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 9, 10, 11, 12, 13, 14];
    for overlap in [1, 2] {
        for api in [Settings { paging: Paging::Token, ..by_time() }, by_token()] {
            for is_interrupted in [false, true] {
                let quirks = Quirks { overlap, ..Quirks::default() };
                let feed = without_ids(Settings { page_size: 6, quirks, ..api.clone() });
                add(&feed, &actions);
                if is_interrupted {
                    feed.api.traffic().fault_nth(2, is_listing, Fault::status(403, "no"));
                    feed.run().assert_failed("403");
                }

                feed.poll();

                feed.assert_shown("action", actions.map(|action| action.to_string()));
                feed.assert_nothing_sent_twice();
            }
        }
    }
}

#[test]
fn an_item_that_a_newer_one_pushes_onto_the_next_page_comes_once() {
    let api = Settings { paging: Paging::Offset, order: Order::NewestFirst, page_size: 5, ..by_time() };
    let (feed, actions) = (without_ids(api), Vec::from_iter(1..=21));
    add(&feed, &actions[..20]);
    let (api, newer) = (feed.api.clone(), item(21, feed.now()));
    feed.api.traffic().before_nth(3, is_listing, move || api.add(newer.clone()));

    feed.poll();
    feed.poll_after(mins(1));

    assert_each_arrived_once(&feed, &actions);
}

#[test]
fn a_last_page_of_identical_items_that_comes_for_any_later_number_counts_once() {
    let quirks = Quirks { past_the_end: PastTheEnd::LastPage, ..Quirks::default() };
    let api = Settings { paging: Paging::Page(1), page_size: 3, quirks, ..by_time() };
    let (feed, actions) = (without_ids(api), [1, 2, 3, 7, 7]);
    add(&feed, &actions);

    feed.poll();

    assert_each_arrived_once(&feed, &actions);
}

#[test]
fn a_link_that_repeats_the_windows_bound_does_not_make_twins_repeats() {
    let feed = without_ids(Settings { paging: Paging::NextUrl, page_size: 4, ..by_time() });
    let time = feed.now() - mins(1);
    feed.rewrite(move |body| {
        if let Some(link) = body["meta"]["next_url"].as_str().filter(|link| !link.contains("since=")) {
            body["meta"]["next_url"] = format!("{link}&since={time}").into();
        }
    });
    feed.api.add(item(1, time));
    feed.poll();
    feed.api.add_all(vec![item(7, time); 6]);

    feed.poll_after(mins(1));

    feed.assert_shown("action", ["1", "7", "7", "7", "7", "7", "7"]);
}
