//! The jump guard, and the commands that answer it.

use jiff::Timestamp;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::api::{Edge, Item, Paging, Settings};
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins, secs};

use super::feed::{Feed, KEY, by_id, by_time, every_paging, main_paging};

const WILD: i32 = 999_999_999;

fn integer_apis() -> Vec<Settings> {
    [every_paging(&by_id()), main_paging(&Settings { since: Some(Edge::Inclusive), ..by_id() }).to_vec()].concat()
}

/// Caught up at the id 100, with `max_jump` 1000.
fn at_100(world: World, api: Settings) -> Feed {
    let feed = Feed::of(world, api);
    feed.add_at(100, feed.now() - mins(10));
    assert_eq!(feed.run().assert_caught_up().delivered(), 1);
    feed
}

fn timed(api: Settings) -> Feed {
    Feed::new(api).with(json!({"watermark": {"max_jump": "1h"}}))
}

fn ten_years_on(feed: &Feed) -> Timestamp {
    (feed.now() + days(3653)).round(jiff::Unit::Second).unwrap()
}

fn refused(feed: &Feed) -> String {
    feed.checkpoint()["held"]["refused"].as_str().unwrap_or_default().to_owned()
}

#[test]
fn a_wild_integer_holds_the_feed_while_later_records_arrive_and_nothing_is_sent_twice() {
    for api in integer_apis() {
        let mut feed = at_100(World::new(""), api);
        feed.add_at(WILD, feed.now());

        assert_eq!(feed.held_after(mins(5)), 1);

        assert_eq!((feed.mark(), refused(&feed)), ("100".into(), WILD.to_string()));
        for id in [101, 102] {
            feed.add_at(id, feed.now());
            feed.restart();
            assert_eq!([feed.held_after(mins(5)), feed.held_after(mins(5))], [1, 0]);
        }
        assert_eq!((feed.mark(), refused(&feed)), ("102".into(), WILD.to_string()));
        feed.assert_delivered_once([100, 101, 102, WILD]);
        assert_eq!(feed.checkpoint()["consecutive_failures"], 0);
    }
}

#[test]
fn a_time_ten_years_ahead_holds_the_feed_while_later_records_arrive_and_nothing_is_sent_twice() {
    for api in every_paging(&by_time()) {
        let feed = timed(api);
        feed.add_at(100, feed.now() - mins(10));
        feed.poll();
        let wild = ten_years_on(&feed);
        feed.add_at(WILD, wild);

        feed.held_after(mins(5));

        for id in [101, 102] {
            feed.add_at(id, feed.now() + mins(1));
            assert_eq!([feed.held_after(mins(5)), feed.held_after(mins(45))], [1, 0]);
        }
        assert_eq!(refused(&feed), wild.to_string());
        assert!(feed.mark().parse::<Timestamp>().unwrap() <= feed.now());
        feed.assert_delivered_once([100, 101, 102]);
        // Loki takes nothing from the future.
        assert_eq!(feed.quarantine.lines().iter().map(|line| &line["id"]).collect::<Vec<_>>(), [WILD]);
        assert_eq!(feed.checkpoint()["quarantined"], 1);
    }
}

#[test]
fn both_types_of_wild_mark_are_refused_with_the_same_kind_of_message() {
    let (counted, timed) = (at_100(World::new(""), by_id()), timed(by_time()));
    timed.add_at(100, timed.now());
    timed.poll();
    counted.add_at(WILD, counted.now());
    let future = ten_years_on(&timed);
    timed.add_at(WILD, future);

    for (feed, wild) in [(counted, WILD.to_string()), (timed, future.to_string())] {
        let from = feed.mark();
        let reply = feed.run_after(mins(1));

        let said = reply.assert_all(Outcome::Held).feeds[0].error.clone().unwrap_or_default();
        assert!(said.contains(&format!("refused to advance from {from} to {wild}: it is a jump")), "{said}");
    }
}

#[test]
fn a_time_in_the_future_is_refused_even_without_max_jump() {
    let feed = Feed::new(by_time());
    feed.add_at(WILD, ten_years_on(&feed));
    feed.held_after(mins(0));
    feed.add_at(1, feed.now() + mins(1));

    assert_eq!(feed.held_after(mins(5)), 1);

    feed.assert_delivered_once([1]);
}

#[test]
fn a_mark_that_goes_from_100_to_50_is_refused_as_backwards() {
    let feed = at_100(World::in_real_time(""), Settings { since: None, ..by_id() });
    feed.api.remove(100);
    feed.add_at(50, feed.now());

    let run = feed.cli(&["run"]);

    assert!(run.stderr.contains("refused to advance from 100 to 50: it goes backwards"), "{run:?}");
    assert_eq!(feed.mark(), "100");
    feed.run();
    feed.assert_delivered_once([50, 100]);
}

#[test]
fn an_honest_jump_with_three_pages_behind_it_is_delivered_in_full_while_held() {
    for api in integer_apis() {
        let feed = at_100(World::new(""), api);
        feed.add(50_001..=50_075, mins(5), secs(1));

        assert_eq!([feed.held_after(mins(5)), feed.held_after(mins(5))], [75, 0]);

        feed.add(50_076..=50_080, mins(1), secs(1));
        assert_eq!(feed.held_after(mins(5)), 5);
        assert_eq!((feed.mark(), refused(&feed)), ("100".into(), "50001".into()));
        feed.assert_delivered_once((50_001..=50_080).chain([100]));
    }
}

#[test]
fn an_honest_jump_in_time_with_three_pages_behind_it_is_delivered_in_full_while_held() {
    for api in main_paging(&by_time()) {
        let feed = timed(api);
        feed.add_at(100, feed.now() - mins(1));
        feed.poll();
        feed.advance(hours(5));
        feed.add(101..=175, mins(5), secs(1));

        assert_eq!([feed.held_after(mins(0)), feed.held_after(mins(5)), feed.held_after(hours(2))], [75, 0, 0]);

        feed.assert_delivered_once(100..=175);
    }
}

#[test]
fn a_backlog_behind_a_jump_that_is_longer_than_a_run_is_finished_by_later_ones() {
    for api in main_paging(&by_id()).into_iter().rev() {
        let feed = at_100(World::new(""), api);
        feed.add(50_001..=50_300, mins(10), secs(1));
        feed.slow_down(secs(2));

        for _ in 0..8 {
            feed.begin(secs(20)).finish();
            feed.advance(mins(1));
        }

        feed.assert_delivered_once((50_001..=50_300).chain([100]));
        assert_eq!(refused(&feed), "50001");
    }
}

#[test]
fn a_source_that_was_quiet_for_longer_than_max_jump_is_not_held() {
    for api in main_paging(&by_time()) {
        let feed = timed(api);
        feed.add_at(1, feed.now() - mins(1));
        feed.poll();
        for _ in 0..10 {
            feed.poll_after(mins(30));
        }
        feed.add_at(2, feed.now() + mins(1));

        assert_eq!(feed.poll_after(mins(5)), 1);

        feed.assert_no_flag();
    }
}

#[test]
fn many_small_steps_and_the_first_step_from_the_start_are_no_jump() {
    for api in main_paging(&by_id()) {
        let feed = Feed::new(api);
        let ids = (0..100).map(|step| 5_000_000 + step * 1000);
        feed.api.add_all(ids.clone().map(|id| Item::new(id, feed.now())));

        assert_eq!(feed.poll(), 100);

        assert_eq!(feed.mark(), "5099000");
        feed.add_at(5_100_001, feed.now());
        assert_eq!(feed.held_after(mins(5)), 1);
    }
}

#[test]
fn a_wild_record_in_the_middle_of_a_page_does_not_hide_the_pages_after_it() {
    for paging in [Paging::None, Paging::Token] {
        let feed = at_100(World::new(""), Settings { paging, ..by_id() });
        feed.add(101..=180, mins(5), secs(1));
        feed.api.remove(110);
        feed.api.add(Item::new(110, feed.now()).text(json!({"id": WILD, "created_at": feed.now()}).to_string()));

        assert_eq!(feed.held_after(mins(5)), 80);

        assert_eq!((feed.mark(), refused(&feed)), ("180".into(), WILD.to_string()));
        feed.assert_delivered_once((100..=180).filter(|id| *id != 110).chain([WILD]));
    }
}

#[test]
fn with_max_jump_off_any_step_is_taken() {
    let feed = at_100(World::new(""), by_id()).with(json!({"watermark": {"max_jump": "off"}}));
    feed.add_at(WILD, feed.now());

    assert_eq!(feed.poll_after(mins(5)), 1);

    assert_eq!(feed.mark(), WILD.to_string());
}

#[test]
fn confirm_accepts_the_value_on_show_and_no_further_jump() {
    for (storage, api) in Storage::BOTH.into_iter().cycle().zip(main_paging(&by_id())) {
        let feed = at_100(World::in_real_time("").stored_in(storage), api);
        feed.add(50_001..=50_030, mins(5), secs(1));
        feed.add_at(WILD, feed.now());
        let held = feed.cli(&["run"]).assert_status(1);
        assert!(format!("{held:?}").contains("50001"), "{held:?}");

        let confirmed = feed.cli(&["state", "confirm", KEY]).assert_status(0);

        assert!(format!("{confirmed:?}").contains("50001"), "{confirmed:?}");
        assert_eq!(feed.run().assert_all(Outcome::Held).delivered(), 0);
        assert_eq!((feed.mark(), refused(&feed)), ("50030".into(), WILD.to_string()));
        feed.assert_delivered_once((50_001..=50_030).chain([100, WILD]));
    }
}

#[test]
fn confirm_accepts_a_jump_to_a_past_time() {
    let feed = Feed::in_real_time(Storage::Folders, by_time()).with(json!({"watermark": {"max_jump": "1h"}}));
    feed.checkpoints.set(KEY, "cursor", (feed.now() - hours(5)).to_string());
    feed.add(1..=3, mins(10), secs(1));
    assert_eq!(feed.run().assert_all(Outcome::Held).delivered(), 3);

    feed.cli(&["state", "confirm", KEY]).assert_status(0);

    assert_eq!(feed.poll(), 0);
    feed.assert_delivered_once(1..=3);
    feed.assert_no_flag();
}

#[test]
fn confirm_refuses_a_time_in_the_future_and_ack_dismisses_it() {
    let feed = Feed::in_real_time(Storage::Folders, by_time()).with(json!({"watermark": {"max_jump": "1h"}}));
    feed.add_at(1, feed.now() - mins(10));
    feed.add_at(WILD, ten_years_on(&feed));
    feed.run().assert_all(Outcome::Held);
    let before = feed.checkpoint();

    let refusal = feed.cli(&["state", "confirm", KEY]);

    assert!(refusal.status != Some(0) && refusal.stderr.contains("future"), "{refusal:?}");
    let after = feed.checkpoint();
    assert!(["cursor", "held", "confirmed"].iter().all(|name| before[name] == after[name]), "{after}");
    feed.cli(&["state", "ack", KEY]).assert_status(0);
    assert_eq!([feed.poll(), feed.poll()], [0, 0]);
    assert_eq!(feed.quarantine.lines().len(), 1);
}

#[test]
fn ack_dismisses_a_jump_for_good_and_another_wild_record_raises_it_again() {
    for (storage, api) in Storage::BOTH.into_iter().cycle().zip(main_paging(&by_id())) {
        let feed = at_100(World::in_real_time("").stored_in(storage), api);
        feed.add_at(WILD, feed.now());
        feed.run().assert_all(Outcome::Held);

        feed.cli(&["state", "ack", KEY]).assert_status(0);

        feed.add_at(101, feed.now());
        assert_eq!([feed.poll(), feed.poll()], [1, 0]);
        assert_eq!(feed.mark(), "101");
        feed.assert_no_flag();
        feed.add_at(777_777, feed.now());
        feed.run().assert_all(Outcome::Held);
        assert_eq!(refused(&feed), "777777");
        feed.assert_delivered_once([100, 101, 777_777, WILD]);
    }
}

#[test]
fn confirm_with_no_jump_on_show_fails_and_does_not_admit_a_later_one() {
    let feed = at_100(World::in_real_time(""), by_id());

    assert_ne!(feed.cli(&["state", "confirm", KEY]).status, Some(0));

    feed.add_at(WILD, feed.now());
    feed.run().assert_all(Outcome::Held);
}
