//! Deadlines, kills and outages, in every type of paging.

use jiff::SignedDuration;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::api::{Edge, Item, Order, Paging, Settings, Vendor, is_listing};
use tidemark_standins::loki::is_push;
use tidemark_tests::world::{Outcomes, Storage, World, mins, secs};

use super::feed::{Feed, OWN_PAGING, by_id, by_time, by_token, every_paging, every_style, main_paging};

/// Enough for three requests to a slow API.
const BUDGET: SignedDuration = secs(20);
const SLOW: SignedDuration = secs(4);

fn styles_and_vendors() -> Vec<Settings> {
    let bounded = every_paging(&Settings { since: Some(Edge::Exclusive), until: Some(Edge::Exclusive), ..by_time() });
    let vendors = Vendor::ALL.map(|vendor| Settings { page_size: 25, ..vendor.settings() });
    [every_style(), bounded, vendors.to_vec()].concat()
}

fn kill_at_request(feed: &Feed, nth: u64) {
    let silence = feed.api.traffic().fault_nth(nth, is_listing, Fault::never_reply());
    feed.begin(mins(2)).until(|| silence.hits() == 1 && feed.loki.stored_count() > 0).kill();
}

#[test]
fn short_runs_each_commit_and_together_deliver_every_item_once() {
    for api in styles_and_vendors() {
        let feed = Feed::new(api);
        feed.add(1..=200, mins(30), secs(1));
        feed.slow_down(SLOW);

        let mut runs = 0;
        while let reply = feed.begin(BUDGET).finish()
            && reply.feeds[0].outcome != Outcome::CaughtUp
        {
            reply.assert_all(Outcome::OutOfTime);
            runs += 1;
            assert!(runs < 8, "the runs do not get on");
            feed.advance(mins(1));
        }

        assert!(runs > 1);
        feed.assert_delivered_once(1..=200);
        feed.assert_no_flag();
    }
}

#[test]
fn a_kill_between_pages_loses_nothing() {
    for api in styles_and_vendors() {
        let feed = Feed::new(api);
        feed.add(1..=150, mins(30), secs(1));
        feed.slow_down(secs(2));
        kill_at_request(&feed, 5);
        assert!(feed.loki.stored_count() <= 100);
        assert_eq!(feed.checkpoint()["consecutive_failures"], 1);
        feed.add(151..=160, secs(0), secs(1));

        feed.poll_after(mins(5));

        feed.assert_shows(1..=160);
        feed.assert_no_flag();
    }
}

#[test]
fn of_a_hundred_items_listed_newest_first_the_other_75_follow_a_kill_after_page_one() {
    for (storage, base) in Storage::BOTH.into_iter().zip([by_id(), by_time()]) {
        for paging in OWN_PAGING {
            let api = Settings { paging, order: Order::NewestFirst, ..base.clone() };
            let feed = Feed::of(World::new("").stored_in(storage), api).with(json!({"order": "newest_first"}));
            // A light first page would wait for the second, to share its push.
            feed.api.add_all((1..=100).map(|id| {
                let time = feed.now() - mins(30) + secs(id);
                Item::new(id, time).text(json!({"id": id, "created_at": time, "note": "x".repeat(8000)}).to_string())
            }));
            kill_at_request(&feed, 2);
            feed.assert_shows(76..=100);

            feed.poll_after(mins(5));

            feed.assert_shows(1..=100);
        }
    }
}

#[test]
fn a_page_pointer_that_expired_between_runs_restarts_the_pass_and_nothing_is_sent_twice() {
    for paging in [Paging::LinkHeader, Paging::NextUrl, Paging::Token] {
        for base in [by_id(), by_time()] {
            let feed = Feed::new(Settings { paging, order: Order::NewestFirst, ..base });
            feed.add(1..=200, mins(30), secs(1));
            let slowness = feed.slow_down(SLOW);
            feed.begin(BUDGET).finish().assert_all(Outcome::OutOfTime);
            slowness.remove();
            feed.api.expire_cursors();

            feed.poll_after(mins(5));

            feed.assert_delivered_once(1..=200);
            feed.assert_no_flag();
        }
    }
}

#[test]
fn an_outage_after_two_pages_fails_the_run_and_the_next_goes_on_from_there() {
    for api in every_style() {
        let feed = Feed::new(api);
        feed.add(1..=100, mins(30), secs(1));
        let api = feed.api.clone();
        let go_down = move || drop(api.traffic().fault_every(is_listing, Fault::status(503, "down")));
        feed.api.traffic().before_nth(2, is_listing, go_down);
        feed.run().assert_failed("503");
        feed.api.traffic().clear_faults();

        feed.poll_after(mins(5));

        feed.assert_delivered_once(1..=100);
    }
}

#[test]
fn a_cut_reply_a_lost_one_and_a_503_are_asked_for_again_within_the_run() {
    for fault in [Fault::cut_after(500), Fault::lose_reply(), Fault::status(503, "busy")] {
        let feed = Feed::new(Settings { paging: Paging::Token, ..by_id() });
        feed.add(1..=100, mins(30), secs(1));
        let hook = feed.api.traffic().fault_nth(2, is_listing, fault);

        assert_eq!((feed.poll(), hook.hits()), (100, 1));

        feed.assert_delivered_once(1..=100);
    }
}

#[test]
fn while_loki_refuses_the_cursor_stays_and_afterwards_everything_arrives() {
    for api in [main_paging(&by_id()), main_paging(&by_time())].concat().into_iter().chain([by_token()]) {
        let feed = Feed::new(api);
        feed.add(1..=60, mins(30), secs(1));
        let refusal = feed.loki.traffic().fault_every(is_push, Fault::status(401, "no"));
        feed.run().assert_failed("401");
        refusal.remove();

        assert_eq!(feed.poll_after(mins(5)), 60);

        feed.assert_delivered_once(1..=60);
    }
}
