//! Items that are written in another way when they are read again.

use serde_json::json;
use tidemark_standins::api::{Edge, Settings};
use tidemark_tests::world::{days, hours, mins, secs};

use crate::http_api::feed::{Feed, by_id, by_time, main_paging};

fn apis() -> Vec<Settings> {
    [&main_paging(&by_time())[..], &[Settings { since: Some(Edge::Inclusive), ..by_id() }]].concat()
}

#[track_caller]
fn assert_only_news_follow(feed: &Feed) {
    assert_eq!([mins(5), mins(5), hours(1)].map(|pause| feed.poll_after(pause)), [0; 3]);
    feed.add_at(61, feed.now());
    assert_eq!([mins(5), hours(2), hours(6), days(2)].map(|pause| feed.poll_after(pause)), [1, 0, 0, 0]);
    feed.assert_delivered_once(1..=61);
}

#[test]
fn a_field_that_changes_slowly_makes_no_duplicates() {
    for api in apis() {
        let feed = Feed::new(api);
        let clock = feed.standin_clock();
        feed.rewrite(move |body| {
            let items = body["data"]["items"].as_array_mut().unwrap();
            items.iter_mut().for_each(|item| item["age"] = (clock().as_second() / 60).into());
        });
        feed.add(1..=60, mins(30), secs(1));
        feed.poll();

        assert_only_news_follow(&feed);
    }
}

#[test]
fn an_edit_of_the_transforms_makes_no_duplicates() {
    for api in apis() {
        let feed = Feed::new(api);
        feed.add(1..=60, mins(30), secs(1));
        feed.poll();

        let feed = feed.with(json!({"transforms": [{"action": "mask", "fields": ["actor.ip"]}]}));

        assert_only_news_follow(&feed);
    }
}

#[test]
fn one_item_that_changes_among_others_that_do_not_is_news() {
    let feed = Feed::new(by_time());
    feed.add(1..=20, mins(30), secs(1));
    feed.poll();
    feed.rewrite(|body| {
        let items = body["data"]["items"].as_array_mut().unwrap();
        items.iter_mut().filter(|item| item["id"] == 10).for_each(|item| item["action"] = "document.edit".into());
    });

    assert_eq!([feed.poll_after(hours(2)), feed.poll_after(hours(7))], [1, 0]);
}

#[test]
fn the_latest_items_changing_together_are_news_while_older_ones_stay_as_they_were() {
    let feed = Feed::new(by_time());
    feed.add(1..=7, mins(30), secs(1));
    feed.poll();
    feed.rewrite(|body| {
        let items = body["data"]["items"].as_array_mut().unwrap();
        items.iter_mut().filter(|item| item["id"].as_u64() > Some(4)).for_each(|item| item["approved"] = true.into());
    });

    assert_eq!(feed.poll_after(mins(5)) + feed.poll_after(hours(2)), 3);
}
