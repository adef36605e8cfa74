//! Items and pages that cannot be used.

use serde_json::json;
use tidemark_standins::api::{Item, Paging, Settings, Shape, Vendor, is_listing};
use tidemark_standins::loki::is_push;
use tidemark_standins::{Fault, Hook, Reply};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::feed::{Feed, by_id, by_time, by_token, main_paging};

const BROKEN: &str = r#"{"data":{"items":[{"id":26,"#;

fn every_mark() -> Vec<Settings> {
    [main_paging(&by_id()).to_vec(), main_paging(&by_time()).to_vec(), vec![by_token()]].concat()
}

/// The items 1 to 9, the fifth of which is `text`.
fn around(api: Settings, text: &str) -> Feed {
    let feed = Feed::new(api);
    feed.add(1..=4, mins(30), secs(1));
    feed.api.add(Item::new(5, feed.now() - mins(20)).text(text));
    feed.add(6..=9, mins(10), secs(1));
    feed
}

/// Three pages, the second of which keeps its headers and is changed by `spoil`.
fn with_bad_second_page(api: Settings, spoil: fn(&mut Reply)) -> (Feed, Hook) {
    let feed = Feed::new(Settings { page_size: 25, ..api });
    let sized = matches!(feed.api.settings().paging, Paging::Offset).then_some(25);
    let feed = feed.with(json!({"skip_after_failures": 3, "skip_after": "20m", "paging": {"page_size": sized}}));
    feed.add(1..=70, mins(30), secs(1));
    let alter = move |reply: &mut Reply| {
        if [r#"id":30,"#, r#"id":"30","#].iter().any(|id| reply.body_text().contains(id)) {
            spoil(reply);
        }
    };
    let hook = feed.api.traffic().fault_every(is_listing, Fault::alter(alter));
    (feed, hook)
}

fn break_body(reply: &mut Reply) {
    reply.body = BROKEN.into();
}

#[test]
fn a_page_over_64_mb_is_unreadable_whether_or_not_it_is_compressed() {
    fn padded(reply: &mut Reply) {
        reply.body = (reply.body_text() + &" ".repeat(64 << 20)).into();
    }
    fn padded_and_compressed(reply: &mut Reply) {
        padded(reply);
        reply.body = reply.body.gzipped();
    }
    for spoil in [padded, padded_and_compressed] {
        let (feed, hook) = with_bad_second_page(Settings { paging: Paging::LinkHeader, ..by_id() }, spoil);

        feed.run().assert_failed("over the limit of 64 MB");

        hook.remove();
        feed.poll_after(mins(5));
        feed.assert_delivered_once(1..=70);
    }
}

#[test]
fn an_item_that_is_no_object_is_quarantined_once_and_its_neighbours_are_delivered() {
    let too_deep = format!(r#"{{"id":5,"deep":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    for api in every_mark() {
        for text in ["null", r#""oops""#, &too_deep] {
            let feed = around(api.clone(), text);

            assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [8, 0, 0]);

            feed.assert_delivered_once((1..=9).filter(|id| *id != 5));
            assert_eq!(feed.quarantine.objects().iter().map(|object| &object["bytes"]).collect::<Vec<_>>(), [text]);
            assert_eq!(feed.checkpoint()["quarantined"], 1);
        }
    }
}

#[test]
fn a_broken_line_of_ndjson_costs_only_itself() {
    let feed = around(Settings { shape: Shape::Ndjson, ..by_id() }, r#"{"id":5,"created"#);

    assert_eq!(feed.poll(), 8);

    assert_eq!(feed.quarantine.objects()[0]["bytes"], r#"{"id":5,"created"#);
}

#[test]
fn a_bad_item_that_is_the_newest_is_quarantined_once_however_often_it_comes() {
    for api in every_mark() {
        let feed = Feed::new(api);
        feed.add(1..=3, mins(1), secs(1));
        feed.api.add(Item::new(4, feed.now()).text("42"));

        for pause in [mins(0), mins(1), mins(1), hours(2)] {
            feed.poll_after(pause);
        }

        assert_eq!((feed.quarantine.objects().len(), &feed.checkpoint()["quarantined"]), (1, &json!(1)));
    }
}

#[test]
fn an_item_with_no_usable_mark_or_time_is_delivered_once() {
    for api in every_mark() {
        for text in [r#"{"id":"five"}"#, r#"{"id":"five","created_at":"yesterday"}"#] {
            let feed = around(api.clone(), text);

            assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [9, 0, 0]);

            feed.assert_delivered_once(["1", "2", "3", "4", "five", "6", "7", "8", "9"]);
        }
    }
}

#[test]
fn items_with_no_time_at_all_are_resent_identically() {
    for api in [by_id(), by_token()] {
        let feed = Feed::new(api).with(json!({"timestamp_field": null}));
        feed.poll();
        feed.add(1..=5, mins(1), secs(1));
        let loss = feed.loki.traffic().fault_every(is_push, Fault::lose_reply());
        feed.run_after(mins(5));
        loss.remove();

        assert_eq!(feed.poll_after(mins(70)), 5);

        feed.assert_shows(1..=5);
    }
}

#[test]
fn an_item_too_old_for_loki_is_quarantined_and_yesterdays_is_delivered() {
    let feed = Feed::new(by_id());
    for (id, age) in [(1, mins(1)), (2, days(1)), (3, days(30)), (4, mins(1))] {
        feed.add_at(id, feed.now() - age);
    }

    let reply = feed.run();

    assert_eq!((reply.assert_caught_up().delivered(), reply.quarantined()), (3, 1));
    feed.assert_delivered_once([1, 2, 4]);
    assert_eq!(feed.quarantine.lines()[0]["id"], 3);
}

#[test]
fn an_unreadable_page_is_skipped_once_both_limits_are_reached_where_the_next_is_known() {
    let paged = [Paging::LinkHeader, Paging::Offset, Paging::Page(1)].map(|paging| Settings { paging, ..by_id() });
    for api in paged.into_iter().chain([Vendor::Okta.settings(), Vendor::GitHub.settings()]) {
        let (mut feed, _) = with_bad_second_page(api, break_body);
        // The fourth failure is past the count, and short of the time.
        for _ in 0..4 {
            feed.run_after(mins(5)).assert_failed("JSON");
            feed.restart();
        }
        feed.assert_shows(1..=25);
        assert!(feed.quarantine.objects().is_empty());

        assert_eq!(feed.poll_after(mins(10)), 20);

        feed.poll_after(mins(5));
        feed.assert_delivered_once((1..=25).chain(51..=70));
        assert_eq!(feed.checkpoint()["pages_skipped"], 1);
        assert_eq!(feed.quarantine.objects().iter().map(|object| &object["bytes"]).collect::<Vec<_>>(), [BROKEN]);
    }
}

#[test]
fn a_skipped_page_does_not_fail_the_feed_again_when_its_window_is_swept() {
    let (feed, _) = with_bad_second_page(Settings { paging: Paging::LinkHeader, ..by_time() }, break_body);
    for _ in 0..3 {
        feed.run_after(mins(10));
    }
    assert_eq!(feed.checkpoint()["pages_skipped"], 1);

    for _ in 0..8 {
        feed.advance(mins(15));
        feed.run();
    }

    feed.poll_after(mins(5));
    feed.assert_delivered_once((1..=25).chain(51..=70));
}

#[test]
fn an_unreadable_page_that_hides_the_way_on_is_never_skipped() {
    let paged = [Paging::None, Paging::NextUrl, Paging::Token].map(|paging| Settings { paging, ..by_id() });
    for api in paged.into_iter().chain([by_token()]) {
        let (feed, spoiler) = with_bad_second_page(api, break_body);
        for _ in 0..6 {
            feed.run_after(mins(15)).assert_failed("JSON");
        }
        feed.assert_shows(1..=25);
        spoiler.remove();

        assert_eq!(feed.poll_after(mins(5)), 45);

        feed.assert_delivered_once(1..=70);
        feed.assert_no_flag();
    }
}

#[test]
fn html_auth_throttling_and_server_errors_never_lead_to_a_skip() {
    let spoilers: [fn(&mut Reply); 4] = [
        |reply| reply.body = "<html><body>Back soon</body></html>".into(),
        |reply| *reply = Reply::text(401, "no"),
        |reply| *reply = Reply::text(429, "slow down"),
        |reply| *reply = Reply::text(500, "oops"),
    ];
    for spoil in spoilers {
        let (feed, spoiler) = with_bad_second_page(Settings { paging: Paging::Page(1), ..by_id() }, spoil);
        for _ in 0..6 {
            feed.run_after(mins(15));
        }
        feed.assert_shows(1..=25);
        spoiler.remove();

        feed.poll_after(mins(5));

        feed.assert_delivered_once(1..=70);
        feed.assert_no_flag();
    }
}

#[test]
fn a_200_with_no_body_in_the_middle_of_a_pass_is_not_its_end() {
    for api in main_paging(&by_id()).into_iter().skip(1) {
        let (feed, spoiler) = with_bad_second_page(api, |reply| *reply = Reply::new(200, "application/json", ""));
        feed.run();
        spoiler.remove();

        feed.poll_after(mins(5));

        feed.assert_delivered_once(1..=70);
    }
}
