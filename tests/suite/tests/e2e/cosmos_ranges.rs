//! Partition ranges: their etags, their turns, and how they split and merge.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_core::engine::Outcome;
use tidemark_standins::cosmos::{error, is_range_listing, is_read, throttled};
use tidemark_standins::loki::is_push;
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, Storage, secs};

use crate::cosmos::{ORDERS, Shop};

const BUDGET: SignedDuration = secs(20);
/// Too late to fetch within [`BUDGET`], and early enough to deliver.
const NEARLY_ALL: SignedDuration = secs(16);

#[test]
fn every_range_has_its_own_etag_and_a_second_poll_sends_nothing() {
    for storage in Storage::BOTH {
        let shop = Shop::stored_in(storage, 3, json!({"page_size": 10}));
        let ids = [shop.add(0, 25), shop.add(2, 7)];

        assert_eq!(shop.run().assert_caught_up().delivered(), 32);

        assert_eq!(shop.etags(), json!([25, 0, 7]));
        assert_eq!(shop.sent(0, "if-none-match"), ["", "\"10\"", "\"20\"", "\"25\""]);
        let (cursor, pushes) = (shop.stored("cursor"), shop.loki.pushes().len());
        shop.run().assert_caught_up();
        assert_eq!((shop.stored("cursor"), shop.loki.pushes().len()), (cursor, pushes));
        shop.assert_delivered_once(&ids);
    }
}

#[test]
fn the_etag_of_a_304_is_saved() {
    let shop = Shop::new(1, json!({}));
    shop.cosmos.write(0, json!({"id": "a"}));
    shop.run().assert_caught_up();
    shop.cosmos.delete("a");

    assert_eq!(shop.run().assert_caught_up().delivered(), 0);

    assert_eq!(shop.etags(), json!([2]));
}

#[test]
fn after_a_split_and_a_restart_each_child_resumes_at_its_own_lsn() {
    let mut shop = Shop::new(1, json!({}));
    let before = shop.add(0, 10);
    shop.run().assert_caught_up();
    shop.cosmos.split(0);
    let (left, right) = (shop.add(0, 90), shop.add(1, 10));
    shop.run().assert_caught_up();
    assert_eq!(shop.etags(), json!([100, 20]));
    shop.restart();
    let number_21 = shop.add(1, 1);

    assert_eq!(shop.run().assert_caught_up().delivered(), 1);

    shop.assert_delivered_once(&[before, left, right, number_21]);
}

#[test]
fn ranges_that_split_and_merge_during_a_poll_are_followed_in_that_poll() {
    let shop = Shop::new(3, json!({"page_size": 10}));
    let (ids, cosmos) = (shop.add_to_each(3, 100), shop.cosmos.clone());
    shop.cosmos.traffic().before_nth(3, shop.is_read_of(0), move || {
        cosmos.split(0);
        cosmos.split(0);
        cosmos.merge(2);
    });

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
    assert_eq!(shop.etags(), json!([100, 100, 100, 100, 100]));
}

#[test]
fn a_merge_keeps_both_etags_and_reads_on_past_empty_pages() {
    let shop = Shop::new(2, json!({"page_size": 5}));
    let early = [shop.add(0, 100), shop.add(1, 20)].concat();
    shop.run().assert_caught_up();
    let unread = [shop.add(0, 3), shop.add(1, 3)].concat();
    shop.cosmos.merge(0);
    let merged = shop.add(0, 20);

    shop.run().assert_caught_up();

    assert!(shop.sent(0, "x-ms-read-key-type").iter().all(|kind| kind == "EffectivePartitionKeyRange"));
    shop.cosmos.split(0);
    shop.cosmos.split(1);
    let split_again = shop.add_to_each(3, 4);
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[early, unread, merged, split_again]);
}

#[test]
fn a_passing_error_is_waited_out_within_the_run() {
    for (status, substatus) in [(410, 1002), (410, 1007), (410, 1008), (410, 1000), (404, 1002), (449, 0), (503, 0)] {
        let shop = Shop::new(2, json!({}));
        let (ids, started) = (shop.add_to_each(2, 5), shop.now());
        shop.cosmos.traffic().fault_next(2, shop.is_read_of(1), Fault::answer(error(status, substatus, "not now")));

        shop.run().assert_caught_up();

        shop.assert_delivered_once(&[ids]);
        assert!(shop.now() > started, "no pause after {status}/{substatus}");
    }
}

#[test]
fn a_listing_with_a_hole_is_never_used() {
    let shop = Shop::new(2, json!({}));
    let ids = shop.add_to_each(2, 5);
    let half = json!({"PartitionKeyRanges": [{"id": "0", "minInclusive": "", "maxExclusive": "20", "parents": []}]});
    shop.cosmos.traffic().fault_next(4, is_range_listing, Fault::answer(Reply::json(200, &half)));

    assert_eq!(shop.run().assert_failed("leave a hole").delivered(), 0);
    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_429_is_waited_out_for_as_many_milliseconds_as_it_asks() {
    let shop = Shop::new(1, json!({}));
    let (ids, started) = (shop.add(0, 5), shop.now());
    shop.cosmos.traffic().fault_next(5, is_read, Fault::answer(throttled(7000)));

    shop.run().assert_caught_up();

    assert_eq!(shop.now(), started + secs(35));
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_429_that_outlasts_the_run_fails_it_only_if_nothing_moved() {
    let shop = Shop::new(2, json!({}));
    let ids = shop.add_to_each(2, 5);
    let hook = shop.cosmos.traffic().fault_every(shop.is_read_of(0), Fault::answer(throttled(3_600_000)));

    assert_eq!(shop.run().assert_all(Outcome::OutOfTime).delivered(), 5);
    shop.run().assert_failed("throughput");

    hook.remove();
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_recreated_container_is_read_from_its_beginning_and_raises_a_gap() {
    for in_mid_poll in [false, true] {
        let shop = Shop::new(2, json!({"start": "now"}));
        let old = shop.add_to_each(2, 50);
        shop.run().assert_caught_up();
        assert_eq!(shop.stored("gap"), Value::Null);
        let cosmos = shop.cosmos.clone();
        let recreate = move || {
            cosmos.recreate(1);
            cosmos.write(0, json!({"id": "new"}));
        };
        if in_mid_poll {
            shop.cosmos.traffic().fault_next(1, shop.is_read_of(0), Fault::never_reply());
            shop.cosmos.traffic().before_nth(1, shop.is_read_of(1), recreate);
        } else {
            recreate();
        }

        shop.run().assert_caught_up();

        shop.assert_delivered_once(&[old, vec!["new".to_owned()]]);
        assert!(shop.stored("gap")["detail"].as_str().unwrap().contains("replaced"));
        assert_eq!((shop.etags(), shop.stored("cursor_reset")), (json!([1]), Value::Null));
        assert_eq!(shop.checkpoints.cursor(ORDERS)["since"], Value::Null);
    }
}

#[test]
fn five_hundred_ranges_are_read_and_their_cursor_stays_small() {
    let shop = Shop::stored_in(Storage::Aws, 500, json!({}));
    let first = shop.add_to_each(500, 3);
    shop.run().assert_caught_up();
    let second = shop.add(499, 1);
    shop.cosmos.traffic().clear_requests();

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[first, second]);
    assert_eq!(shop.cosmos.traffic().requests().len(), 1 + 5 + 2 * 500);
    assert!(shop.stored("cursor").as_str().unwrap().len() < 20_000);
}

#[test]
fn more_ranges_than_a_checkpoint_holds_are_refused_before_any_is_read() {
    let shop = Shop::new(3200, json!({}));
    shop.cosmos.configure(|settings| settings.ranges_per_page = 1000);

    shop.run().assert_failed("150 KB");

    assert!(shop.sent(0, "a-im").is_empty());
}

#[test]
fn a_failing_range_blocks_no_other() {
    for fault in [Fault::status(500, "oops"), Fault::lose_reply(), Fault::answer(error(410, 1002, "gone"))] {
        let shop = Shop::new(20, json!({"page_size": 2}));
        let (behind, others) = (shop.add(0, 5), (1..20).flat_map(|range| shop.add(range, 5)).collect::<Vec<_>>());
        let hook = shop.cosmos.traffic().fault_every(shop.is_read_of(0), fault);

        assert_eq!(shop.run().assert_failed("slice \"\"").delivered(), 95);

        hook.remove();
        shop.run().assert_caught_up();
        shop.assert_delivered_once(&[behind, others]);
    }
}

#[test]
fn a_silent_range_blocks_no_other() {
    let shop = Shop::new(2, json!({"page_size": 2}));
    let ids = shop.add(1, 6);
    shop.cosmos.traffic().fault_every(shop.is_read_of(0), Fault::never_reply());
    let run = shop.begin(BUDGET).until(|| shop.sent(1, "a-im").len() == 4);
    shop.advance(NEARLY_ALL);

    run.finish().assert_all(Outcome::OutOfTime);

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn more_silent_ranges_than_are_read_at_once_are_passed_in_later_runs() {
    let shop = Shop::new(12, json!({}));
    let ids = shop.add(11, 3);
    for range in 0..9 {
        shop.cosmos.traffic().fault_every(shop.is_read_of(range), Fault::never_reply());
    }
    // The last range that each run gets to ask for.
    for (last, times_asked) in [(7, 1), (8, 1), (0, 2)] {
        let run = shop.begin(BUDGET).until(|| shop.sent(last, "a-im").len() == times_asked);
        shop.advance(NEARLY_ALL);
        run.finish();
    }

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn runs_too_short_to_visit_every_range_starve_none() {
    let shop = Shop::new(40, json!({"page_size": 1}));
    let firsts: Vec<String> = (0..40).map(|range| shop.add(range, 100).remove(0)).collect();
    for _ in 0..10 {
        let clock = shop.clock().clone();
        shop.cosmos.traffic().before_nth(20, is_read, move || clock.advance(NEARLY_ALL));
        shop.begin(BUDGET).finish().assert_all(Outcome::OutOfTime);
    }

    let shown: BTreeSet<_> = shop.shown("id").into_iter().collect();
    assert!(firsts.iter().all(|id| shown.contains(id)), "{}", shop.etags());
    shop.assert_nothing_sent_twice();
}

#[test]
fn a_range_that_is_written_to_without_pause_lets_the_poll_end() {
    let shop = Shop::new(1, json!({}));
    let (cosmos, clock) = (shop.cosmos.clone(), shop.clock().clone());
    let hook = shop.cosmos.traffic().intercept(move |request| {
        if is_read(request) {
            clock.advance(secs(1));
            cosmos.generate(0, 2);
        }
        None
    });

    shop.run().assert_caught_up();

    hook.remove();
    shop.run().assert_caught_up();
    assert_eq!(shop.loki.accepted_count(), u64::from(shop.cosmos.lsn(0)));
}

#[test]
fn no_etag_moves_past_what_loki_has_not_taken() {
    let shop = Shop::new(2, json!({"page_size": 100}));
    let ids = shop.add_to_each(2, 1000);
    let refusal = shop.loki.traffic().fault_nth(2, is_push, Fault::status(401, "no"));

    shop.run().assert_failed("401");

    let committed: u64 = shop.etags().as_array().unwrap().iter().filter_map(Value::as_u64).sum();
    assert!(refusal.hits() == 1 && committed < 2000 && committed <= shop.loki.stored_count());
    shop.run().assert_caught_up();
    shop.assert_shown("id", ids);
}

#[test]
fn a_killed_run_loses_nothing_and_loki_hides_what_is_sent_again() {
    let shop = Shop::new(2, json!({"page_size": 100}));
    let ids = shop.add_to_each(2, 1000);
    shop.cosmos.traffic().fault_nth(8, shop.is_read_of(0), Fault::never_reply());
    shop.begin(BUDGET).until(|| shop.loki.stored_count() > 0 && shop.sent(0, "a-im").len() == 8).kill();
    shop.advance(BUDGET + secs(5));

    shop.run().assert_caught_up();

    shop.assert_shown("id", ids);
}
