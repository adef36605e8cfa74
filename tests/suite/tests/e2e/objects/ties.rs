//! Any number of rows on one timestamp.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tidemark_core::engine::Outcome;
use tidemark_standins::loki::{self, is_push};
use tidemark_standins::salesforce::{Settings, TieOrder};
use tidemark_standins::{Fault, Hook, Request};
use tidemark_tests::world::{AMPLE, Outcomes, World, hours, mins, secs};

use super::faults::{BUDGET, slow_down};
use super::feed::{ANOMALY, BIG, EVENT_LOG, EVERY_KIND, Feed, Kind, LOGIN_HISTORY, at, row};

/// The size of the largest checkpoint that was in the store at any request.
fn watch_checkpoint(feed: &Feed) -> impl Fn() -> usize + use<> {
    let largest = Arc::new(AtomicUsize::new(0));
    let (store, key, seen) = (feed.checkpoints.clone(), feed.key(), largest.clone());
    let measure = move |_: &Request| {
        seen.fetch_max(store.get(&key).to_string().len(), Ordering::SeqCst);
        None
    };
    feed.salesforce.traffic().intercept(measure.clone());
    feed.loki.traffic().intercept(measure);
    move || largest.load(Ordering::SeqCst)
}

/// Makes each push take three seconds.
fn slow_loki(world: &World) -> Hook {
    let clock = world.clock().clone();
    world.loki.traffic().fault_every(is_push, Fault::alter(move |_| clock.advance(secs(3))))
}

/// Two runs are killed with a push in flight, and the rest are short against a service that is `slow`.
fn fifty_thousand_get_through(kind: Kind, slow: fn(&World) -> Hook, server: impl FnOnce(&mut Settings)) {
    let feed = Feed::new(kind, "lookback: 3h");
    feed.salesforce.configure(server);
    feed.loki.configure(|settings| *settings = loki::Settings::without_rate_limits());
    let mut rows = feed.add_many("tied", 50_000, at("10:30:00.123"), secs(0));
    for (mark, time) in [("older", "10:29:59"), ("newer", "10:30:01")] {
        rows.extend(feed.add_many(mark, 1, at(time), secs(0)));
    }
    let largest_checkpoint = watch_checkpoint(&feed);

    for _ in 0..2 {
        let silence = feed.loki.traffic().fault_nth(4, is_push, Fault::never_reply());
        feed.begin(AMPLE).until(|| silence.hits() == 1).kill();
        feed.advance(AMPLE + secs(5));
    }
    slow(&feed);
    let mut unfinished_runs = 0;
    loop {
        let reply = feed.begin(BUDGET).finish();
        if reply.feeds[0].outcome == Outcome::CaughtUp {
            break;
        }
        reply.assert_all(Outcome::OutOfTime);
        unfinished_runs += 1;
        assert!(unfinished_runs < 40, "no end in sight, with {} rows in Loki", feed.loki.stored_count());
    }

    assert!(unfinished_runs > 0, "no run met its deadline");
    feed.assert_shows(rows);
    assert!(largest_checkpoint() < 16 * 1024, "a checkpoint had {} bytes", largest_checkpoint());
    feed.assert_no_flag();
}

#[test]
fn fifty_thousand_tied_rows_of_an_ordinary_object_get_through_deadlines_and_kills() {
    fifty_thousand_get_through(LOGIN_HISTORY, slow_down, |_| {});
}

#[test]
fn fifty_thousand_tied_rows_of_a_big_object_that_pages_get_through_deadlines_and_kills() {
    fifty_thousand_get_through(BIG, slow_down, |_| {});
}

#[test]
fn fifty_thousand_tied_rows_of_a_big_object_that_does_not_page_get_through_deadlines_and_kills() {
    fifty_thousand_get_through(BIG, slow_down, |settings| settings.big_object_row_cap = Some(2000));
}

#[test]
fn fifty_thousand_tied_rows_with_no_key_from_a_server_that_pages_get_through_deadlines_and_kills() {
    fifty_thousand_get_through(EVENT_LOG, slow_loki, |_| {});
}

#[test]
fn a_tie_with_no_key_gets_through_though_no_run_is_long_enough_to_fetch_all_of_its_pages() {
    let feed = Feed::new(EVENT_LOG, "lookback: 3h");
    feed.salesforce.configure(|settings| settings.page_size = 20);
    let rows = feed.add_many("tied", 500, at("10:30:00.123"), secs(0));
    slow_down(&feed);

    let caught_up = (0..60).any(|_| feed.begin(BUDGET).finish().feeds[0].outcome == Outcome::CaughtUp);

    assert!(caught_up, "{}", feed.checkpoint()["last_error"]);
    feed.assert_shows(rows);
}

#[test]
fn a_big_objects_tie_is_split_by_key_in_whatever_order_the_server_keeps_it() {
    for order in [TieOrder::Ascending, TieOrder::Descending, TieOrder::Scrambled] {
        // Around a multiple of the cap, a full page and a complete one look alike.
        for count in [19, 20, 21, 40, 300] {
            let feed = Feed::new(BIG, "");
            println!("{count} rows, {order:?}");
            feed.salesforce.configure(|server| (server.big_object_row_cap, server.big_object_ties) = (Some(20), order));
            let rows = feed.add_many("tied", count, at("11:30:00.123"), secs(0));

            feed.run().assert_caught_up();
            feed.poll_after(hours(2));

            feed.assert_delivered_once(rows);
            feed.assert_no_query_refused();
            assert_eq!(feed.late_rows(), 0);
        }
    }
}

#[test]
fn a_big_objects_tie_is_split_though_its_keys_share_a_long_prefix() {
    let feed = Feed::new(BIG, "");
    feed.salesforce.configure(|settings| settings.big_object_row_cap = Some(20));
    for number in 0..200 {
        feed.add(row(number.to_string(), at("11:30:00")).key(number));
    }

    feed.run().assert_caught_up();

    feed.assert_delivered_once((0..200).map(|number| number.to_string()));
}

#[test]
fn a_tie_that_cannot_be_split_fails_says_why_and_is_never_passed() {
    for kind in [EVENT_LOG, BIG] {
        let feed = Feed::new(kind, "lookback: 3h, skip_after_failures: 2, skip_after: 1m, sweep_after: 0");
        feed.salesforce.configure(|settings| {
            (settings.event_log_row_cap, settings.big_object_row_cap) = (Some(2000), Some(2000));
            settings.big_object_equality = false;
        });
        let mut rows = feed.add_many("tied", 2001, at("10:30:00.123"), secs(0));
        rows.extend(feed.add_many("older", 1, at("10:00:00"), secs(0)));
        rows.extend(feed.add_many("newer", 1, at("10:45:00"), secs(0)));

        for _ in 0..4 {
            feed.run().assert_failed("2026-07-01T10:30:00.123").assert_failed("page");
            feed.advance(mins(10));
        }
        feed.salesforce.configure(|settings| (settings.event_log_row_cap, settings.big_object_row_cap) = (None, None));
        feed.run().assert_caught_up();

        feed.assert_shows(rows);
        feed.assert_no_flag();
    }
}

#[test]
fn seven_hundred_tied_rows_and_a_newer_one_grow_neither_the_checkpoint_nor_the_query() {
    for kind in EVERY_KIND {
        let [few, many] = [2, 700].map(|count| {
            let feed = Feed::new(kind, "settle_window: 0");
            let mut rows = feed.add_many("tied", count, at("11:59:59"), secs(0));
            feed.run().assert_caught_up();
            let checkpoint = feed.checkpoint().to_string().len();
            rows.extend(feed.add_many("newer", 1, at("12:00:01"), secs(0)));
            feed.poll_after(mins(5));
            feed.assert_delivered_once(rows);
            (checkpoint, feed.queries().iter().map(String::len).max().unwrap())
        });

        assert!(many.0 <= few.0 + 8 && many.1 <= few.1 + 8, "{few:?} grew to {many:?}");
    }
}

#[test]
fn a_deadline_inside_one_second_of_an_object_with_milliseconds_loses_and_repeats_nothing() {
    let feed = Feed::new(ANOMALY, "sweep_after: 0");
    feed.salesforce.configure(|settings| settings.page_size = 7);
    let rows = [(); 2].map(|()| feed.add_many("row", 150, at("11:30:00"), secs(1) / 200)).concat();
    slow_down(&feed);

    let runs = (0..40).position(|_| feed.begin(BUDGET).finish().feeds[0].outcome == Outcome::CaughtUp);

    assert!(runs.is_some_and(|unfinished| unfinished > 0), "{runs:?}");
    feed.assert_delivered_once(rows);
}
