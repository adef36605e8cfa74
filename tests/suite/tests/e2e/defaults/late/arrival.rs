//! What is up to two days late arrives, once.

use std::fs;

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::salesforce::Record;
use tidemark_tests::world::{days, hours, mins, secs};

use super::feed::{BIG, EVENT_LOG, Feed, GITHUB, Kind, MAIN_KINDS, ORDINARY, every_kind};

#[test]
fn an_objects_row_and_a_github_event_that_surface_four_hours_late_arrive() {
    for kind in [ORDINARY, GITHUB] {
        let feed = Feed::new(kind);
        feed.add(1, feed.now() + mins(2), hours(4));
        feed.add(2, feed.now() + mins(3), secs(0));

        feed.poll_for(hours(8), mins(5));

        feed.assert_delivered_once([1, 2]);
        feed.assert_no_flag();
    }
}

#[test]
fn whatever_is_up_to_two_days_late_arrives_once_and_is_counted_once() {
    for kind in every_kind() {
        let feed = Feed::new(kind);
        feed.add_many(1..41, feed.now(), mins(30));
        for (number, delay) in (101..).zip([hours(3), hours(5), hours(11), hours(30), days(2)]) {
            feed.add(number, feed.now() + mins(number.into()), delay);
        }

        feed.poll_for(days(3), hours(1));

        feed.assert_delivered_once((1..41).chain(101..106));
        assert_eq!(feed.checkpoint()["late_rows"], 5);
        feed.assert_no_flag();
    }
}

#[test]
fn merging_puts_a_sweep_off_by_an_eighth_of_its_length_at_most_and_never_brings_it_forward() {
    let feed = Feed::new(BIG);
    let start = feed.now();
    // Each is first read five minutes after its time, and surfaces just before its second or its third sweep is due.
    let rows: Vec<_> = (0..24)
        .map(|number| (number, start + mins(35) * number - secs(1), [hours(6), days(2)][number as usize % 2]))
        .collect();
    rows.iter().for_each(|(number, time, delay)| feed.add(*number, *time, *delay + mins(5)));

    while feed.now() < start + days(3) {
        feed.poll_after(mins(5));
        for (number, time, delay) in &rows {
            assert!(feed.now() < *time + *delay + *delay / 8 + mins(10) || feed.shows(*number), "row {number}");
        }
        assert!(feed.checkpoint()["cursor"].as_str().unwrap().len() < 1100, "{}", feed.checkpoint());
    }

    feed.assert_delivered_once(0..24);
}

#[test]
fn one_length_is_one_sweep_and_a_list_is_one_for_each() {
    for (sweep_after, found) in [(json!(0), 0), (json!("2h"), 1), (json!(["9h", "2h"]), 2), (json!(["2h", "20d"]), 3)] {
        let mut feed = Feed::with(BIG, json!({"sweep_after": sweep_after}));
        feed.loki.configure(|settings| settings.max_age = days(60));
        feed.config["loki"]["max_age"] = json!("60d");
        feed.add(0, feed.now(), secs(0));
        for (number, delay) in (1..).zip([mins(90), hours(8), days(19)]) {
            feed.add(number, feed.now(), delay);
        }

        feed.poll_for(hours(14), mins(30));
        // Each write removes what has expired in the ledger.
        feed.add_many(10..33, feed.now() + mins(1), days(1));
        feed.poll_for(days(23), days(1));

        feed.assert_delivered_once((0..=found).chain(10..33));
        feed.assert_no_flag();
    }
}

#[test]
fn a_quiet_feeds_cursor_trails_by_an_hour() {
    for (kind, mark) in [(ORDINARY, "last_ts"), (GITHUB, "mark")] {
        let feed = Feed::new(kind);

        feed.poll_for(days(3), hours(6));

        let mark: jiff::Timestamp = feed.checkpoints.cursor(&feed.key())[mark].as_str().unwrap().parse().unwrap();
        assert!(feed.now().duration_since(mark) <= mins(61), "{mark}");
    }
}

#[test]
fn a_long_later_sweep_goes_on_over_many_runs_and_holds_up_neither_new_records_nor_the_first_sweep() {
    for kind in [ORDINARY, BIG, EVENT_LOG, Kind::ByMark, Kind::ByToken] {
        let feed = Feed::new(kind);
        feed.set_page_size(10);
        let start = feed.now();
        feed.add_many(0..400, start - mins(50), secs(5));
        (400..404).for_each(|number| feed.add(number, start - mins(50) + mins(8) * (number - 400), hours(5)));
        feed.poll_for(hours(4), hours(1));
        feed.advance(hours(6));
        feed.slow_down(secs(5));

        let mut runs = 0;
        loop {
            feed.add(500 + runs, feed.now() - mins(61), secs(0));
            feed.add(600 + runs, feed.now() + mins(1), secs(0));
            let outcome = feed.begin(mins(1)).finish().feeds[0].outcome;
            assert!(runs < 30 && outcome != Outcome::Failed, "{}", feed.checkpoint());
            // One is for a first sweep, and the other is new.
            assert!(runs < 3 || feed.shows(600 + runs - 3) && feed.shows(500 + runs - 3), "run {runs}");
            runs += 1;
            if outcome == Outcome::CaughtUp {
                break;
            }
            feed.advance(mins(40));
        }

        assert!(runs > 4, "{runs} runs");
        assert!((400..404).all(|number| feed.shows(number)));
        feed.assert_nothing_sent_twice();
    }
}

#[test]
fn a_later_sweep_that_takes_several_runs_is_not_lagging() {
    let feed = Feed::new(ORDINARY);
    feed.set_page_size(10);
    feed.add_many(0..600, feed.now() - mins(50), secs(5));
    feed.add(600, feed.now() - mins(2), hours(4));
    feed.poll_for(hours(6), mins(30));
    feed.slow_down(secs(5));

    let mut unfinished = 0;
    for _ in 0..48 {
        feed.advance(mins(4));
        unfinished += u32::from(feed.begin(mins(1)).finish().feeds[0].outcome == Outcome::OutOfTime);
        feed.assert_no_flag();
    }

    assert!(unfinished > 4, "{unfinished} runs");
    feed.assert_delivered_once(0..601);
}

#[test]
fn what_was_dropped_sampled_out_or_quarantined_is_not_counted_again() {
    for kind in MAIN_KINDS {
        let field = Feed::new(kind).field();
        let drop = json!([{"action": "drop_row", "match": {field: "7"}}]);
        let feed = Feed::with(kind, json!({"lookback": "8d", "sample": 0.5, "transforms": drop}));
        feed.add_many(1..41, feed.now() - hours(3), secs(1));
        // Too old for Loki.
        feed.add_many(41..61, feed.now() - days(7) - hours(12), secs(1));
        feed.poll_after(secs(0));
        let counts = || ["dropped", "sampled_out", "quarantined"].map(|name| feed.checkpoint()[name].as_u64().unwrap());
        let (first, sent) = (counts(), feed.loki.accepted_count());

        feed.poll_for(days(3), hours(3));

        assert!(first.iter().all(|count| *count > 0), "{first:?}");
        assert_eq!((counts(), feed.loki.accepted_count()), (first, sent));
        assert_eq!(feed.checkpoint()["late_rows"].as_u64().unwrap_or(0), 0);
    }
}

#[test]
fn rows_with_no_time_are_quarantined_once_however_many_two_days_bring() {
    let feed = Feed::new(ORDINARY);
    for number in 0..150 {
        let id = feed.salesforce.insert("LoginHistory", Record::at(feed.now() + mins(10) * number));
        feed.salesforce.blank("LoginHistory", &id, "LoginTime");
    }

    feed.poll_for(days(4), hours(2));

    assert_eq!(feed.checkpoint()["quarantined"], 150);
}

#[test]
fn a_ledger_that_is_lost_between_two_sweeps_raises_gap_once_and_loses_nothing() {
    let feed = Feed::new(ORDINARY);
    feed.add(1, feed.now() - mins(2), secs(0));
    feed.add(2, feed.now() - mins(3), hours(30));
    feed.poll_for(hours(3), hours(1));
    fs::remove_dir_all(feed.folder().join("aside/ledger")).unwrap();
    feed.poll_for(hours(12), hours(1));
    assert!(feed.checkpoint()["gap"].is_object());
    feed.call(async |app, config| app.state_ack(config, &feed.key()).await.unwrap());

    feed.poll_for(days(2), hours(1));

    feed.assert_shown(feed.field(), ["1", "2"]);
    assert_eq!((feed.loki.accepted_count(), &feed.checkpoint()["late_rows"]), (3, &json!(1)));
    feed.assert_no_flag();
}
