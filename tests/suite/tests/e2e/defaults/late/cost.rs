//! What the later sweeps cost, counted over three days.

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_tests::world::{Storage, days, hours, mins, secs};

use super::feed::{BIG, EVENT_LOG, Feed, GITHUB, Kind, MAIN_KINDS, ORDINARY};

/// The calls of three days, with a row every `step`.
fn calls(kind: Kind, keys: Value, every: SignedDuration, step: Option<SignedDuration>) -> usize {
    let feed = Feed::with(kind, keys);
    step.inspect(|step| feed.add_many(0..(days(3).as_secs() / step.as_secs()) as i32, feed.now() + secs(7), *step));
    feed.poll_for(days(3), every);
    feed.take_calls()
}

fn assert_half_as_much_again_at_most(kind: Kind, every: SignedDuration, steps: &[Option<SignedDuration>]) {
    for step in steps {
        let one = calls(kind, json!({"sweep_after": if kind == EVENT_LOG { "6h" } else { "1h" }}), every, *step);
        let all = calls(kind, json!({}), every, *step);

        println!("COST {kind:?} every {every:#}, a row every {step:?}: {all} calls, and {one} with one sweep");
        assert!(all * 2 <= one * 3);
    }
}

/// No rows, few, and some in every window.
fn at_five_minutes(kind: Kind) {
    assert_half_as_much_again_at_most(kind, mins(5), &[None, Some(mins(100)), Some(secs(150))]);
}

#[test]
fn an_ordinary_object_makes_half_as_many_calls_again_at_most() {
    at_five_minutes(ORDINARY);
}

#[test]
fn a_big_object_makes_half_as_many_calls_again_at_most() {
    at_five_minutes(BIG);
}

#[test]
fn an_event_log_object_makes_half_as_many_calls_again_at_most() {
    at_five_minutes(EVENT_LOG);
}

#[test]
fn github_makes_half_as_many_calls_again_at_most() {
    at_five_minutes(GITHUB);
}

#[test]
fn other_apis_make_half_as_many_calls_again_at_most() {
    for kind in [Kind::ByMark, Kind::ByToken, Kind::OpenEnded] {
        assert_half_as_much_again_at_most(kind, mins(5), &[Some(secs(150))]);
    }
}

#[test]
fn apex_logs_make_half_as_many_calls_again_at_most() {
    assert_half_as_much_again_at_most(Kind::ApexLogs, mins(1), &[Some(hours(5))]);
}

#[test]
fn so_does_a_feed_that_is_polled_seldom() {
    for kind in MAIN_KINDS.into_iter().chain([Kind::ApexLogs]) {
        for every in [hours(1), hours(3), hours(6)] {
            assert_half_as_much_again_at_most(kind, every, &[None, Some(every * 5), Some(every / 2)]);
        }
    }
}

#[test]
fn a_busy_feed_reads_each_page_four_times_at_most() {
    for kind in MAIN_KINDS {
        let [once, all] = [json!({"sweep_after": 0}), json!({})].map(|keys| {
            let feed = Feed::with(kind, keys);
            feed.set_page_size(10);
            feed.add_many(0..2160, feed.now(), mins(2));
            feed.poll_for(days(3), hours(3));
            feed.take_calls()
        });

        println!("COST busy {kind:?}: {all} calls, and {once} with no sweep");
        assert!(all <= once * 4);
    }
}

#[test]
fn after_an_outage_the_sweeps_that_are_due_together_are_one_read() {
    for kind in [ORDINARY, GITHUB, Kind::ByToken] {
        let feed = Feed::new(kind);
        feed.add_many(0..9, feed.now(), hours(1));
        feed.poll_for(hours(10), mins(30));
        feed.take_calls();

        feed.poll_after(days(3));
        let after_the_outage = feed.take_calls();
        feed.poll_after(mins(5));

        assert_eq!(after_the_outage, feed.take_calls() + 1);
        feed.assert_delivered_once(0..9);
    }
}

#[test]
fn each_sweep_reads_only_its_own_part_of_the_ledger() {
    let mut feed = Feed::stored_in(Storage::Aws, BIG, json!({}));
    let aws = feed.tap_aws();
    feed.add_many(0..24, feed.now(), hours(3));

    feed.poll_for(days(3), hours(3));

    let segments = aws.requests().into_iter().filter(|request| request.path.contains("/ledger/"));
    let (writes, reads): (Vec<_>, Vec<_>) = segments.partition(|request| request.method == http::Method::PUT);
    assert!(writes.len() == 24 && (48..=72).contains(&reads.len()), "{} reads of {}", reads.len(), writes.len());
}
