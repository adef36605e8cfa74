//! Where a subscription starts and ends, and what becomes of an id as it ages.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use jiff::Timestamp;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::pubsub::{Failure, Rpc, Start};
use tidemark_tests::world::{NOON, Outcomes, hours, mins, secs};

use super::stream::{BRIEF, KEY, Stream, TOPIC, names};

#[test]
fn each_tick_drains_from_the_stored_id_and_commits_the_last_event() {
    let stream = Stream::new();
    let (last, started) = (stream.publish(0..450), stream.now());

    assert_eq!(stream.poll().assert_caught_up().delivered(), 450);
    assert_eq!((stream.replay_id(), stream.now().duration_since(started).as_secs()), (json!(last), 3));
    assert_eq!(stream.poll().assert_caught_up().delivered(), 0);
    stream.publish(450..460);
    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..460);
    let usage = stream.bus.usage();
    assert_eq!(usage.starts, [Start::Earliest, Start::After(last.clone()), Start::After(last)]);
    assert_eq!((usage.most_credits, usage.schemas_served, usage.events_sent), (100, 1, 460));
    assert_eq!(stream.salesforce.usage().api_calls, 0);
}

#[test]
fn a_first_run_that_gets_no_id_misses_nothing_published_between_ticks() {
    let stream = Stream::new();
    stream.poll_for(secs(3)).assert_caught_up();
    stream.publish(0..3);
    stream.advance(mins(1));

    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..3);
}

/// Publishes an event every second, stamped `delay` before it.
fn busy_topic(delay: i64) -> Stream {
    let (ticks, noon) = (AtomicU32::new(1), NOON.parse::<Timestamp>().unwrap().as_millisecond());
    Stream::with(&format!("topics: [{TOPIC}]"), move |bus| {
        let tick = ticks.fetch_add(1, Relaxed);
        if tick % 10 == 0 {
            let created = noon + i64::from(tick) * 100 - delay * 1000;
            bus.publish(TOPIC, &json!({"CreatedDate": created, "Name": format!("e{}", tick / 10 - 1)}));
        }
    })
}

#[test]
fn a_topic_that_is_never_quiet_is_caught_up_once_its_events_are_of_the_present() {
    let stream = busy_topic(0);

    assert_eq!(stream.poll().assert_caught_up().delivered(), 3);
    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..6);
}

#[test]
fn a_run_that_is_out_of_time_commits_and_the_next_goes_on_from_there() {
    let stream = busy_topic(3600);

    let delivered = [(); 2].map(|()| stream.poll_for(secs(10)).assert_all(Outcome::OutOfTime).delivered());

    assert!(delivered.iter().all(|count| *count > 0), "{delivered:?}");
    stream.assert_delivered_once(0..delivered.iter().sum::<u64>() as u32);
}

#[test]
fn keepalives_keep_a_quiet_topics_id_from_expiring() {
    let stream = Stream::new();
    stream.publish(0..1);
    for _ in 0..8 {
        stream.poll().assert_caught_up();
        stream.advance(hours(13));
    }
    stream.publish(1..2);
    stream.poll().assert_caught_up();

    assert!(!stream.bus.usage().starts[1..].contains(&Start::Earliest));
    assert_eq!(stream.incidents(), [""; 0]);
    stream.assert_delivered_once(0..2);
}

#[test]
fn an_outage_longer_than_the_retention_is_a_gap_with_or_without_an_id() {
    for first in [0..1, 0..0] {
        let stream = Stream::new();
        stream.publish(first.clone());
        stream.poll().assert_caught_up();
        stream.publish(1..2);
        stream.advance(hours(73));
        stream.publish(2..4);

        stream.poll().assert_caught_up();

        assert_eq!(stream.incidents(), ["gap"]);
        stream.assert_shown("Name", [names(first), names(2..4)].concat());
    }
}

#[test]
fn the_age_of_a_position_is_judged_by_salesforces_clock() {
    let stream = Stream::new();
    stream.salesforce.configure(|settings| settings.clock_skew = hours(-80));
    stream.publish(0..1);
    stream.poll().assert_caught_up();
    stream.bus.move_org();
    stream.poll().assert_caught_up();
    assert_eq!(stream.incidents(), [""; 0]);

    stream.salesforce.configure(|settings| settings.clock_skew = hours(0));
    stream.poll_for(BRIEF).assert_caught_up();

    assert_eq!(stream.incidents(), ["gap"]);
}

#[test]
fn a_refused_id_resumes_from_the_earliest_event_and_sends_nothing_again() {
    let stream = Stream::new();
    for numbers in [0..60, 60..120, 120..180] {
        stream.publish(numbers);
        stream.poll().assert_caught_up();
        stream.advance(hours(5));
    }
    // Stamped long before it was published, so that no comparison of times could tell that it is new.
    stream.bus.publish(TOPIC, &json!({"CreatedDate": (stream.now() - hours(12)).as_millisecond(), "Name": "e180"}));
    stream.bus.move_org();
    stream.bus.break_after(70, Failure::OVER_LIMIT);

    stream.poll().assert_failed("over a limit");
    assert_eq!(stream.poll().assert_caught_up().delivered(), 1);
    stream.bus.fail_next(1, Rpc::Subscribe, Failure::INVALID_REPLAY_ID);
    assert_eq!(stream.poll().assert_caught_up().delivered(), 0);

    assert_eq!(stream.bus.usage().starts.last(), Some(&Start::Earliest));
    assert_eq!(stream.incidents(), [""; 0]);
    stream.assert_delivered_once(0..181);
}

#[test]
fn a_bare_id_resumes_right_after_its_event() {
    let stream = Stream::new();
    stream.checkpoints.set(KEY, "cursor", stream.publish(0..5));
    stream.publish(5..9);

    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), [""; 0]);
    stream.assert_delivered_once(5..9);
}

#[test]
fn a_refused_bare_id_with_nothing_to_fall_back_on_is_a_gap() {
    let stream = Stream::new();
    stream.checkpoints.set(KEY, "cursor", stream.publish(0..5));
    stream.advance(hours(73));
    stream.publish(5..9);

    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), ["gap", "cursor_reset"]);
    stream.assert_delivered_once(5..9);
}

#[test]
fn a_junk_cursor_falls_back_to_the_last_that_was_accepted() {
    for junk in ["AAAAAAAAAAAAAA==", "not base64!", "{}", r#"{"replay_id": 7}"#] {
        let stream = Stream::new();
        stream.publish(0..3);
        stream.poll().assert_caught_up();
        stream.checkpoints.set(KEY, "cursor", junk);
        stream.publish(3..5);

        stream.poll().assert_caught_up();

        assert_eq!(stream.incidents(), ["cursor_reset"], "{junk}");
        stream.assert_delivered_once(0..5);
    }
}

#[test]
fn a_server_slower_than_idle_is_found_out_by_the_wait_for_a_keepalive() {
    let stream = Stream::new();
    stream.bus.configure(|settings| settings.seek_time = secs(10));
    stream.publish(0..3);
    assert_eq!(stream.poll().delivered(), 0);
    stream.advance(hours(13));

    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..3);
}
