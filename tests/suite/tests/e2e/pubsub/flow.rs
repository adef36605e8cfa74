//! Ways in which a subscription seems to have nothing more, and has.

use serde_json::json;
use tidemark_standins::pubsub::Failure;
use tidemark_tests::world::{Outcomes, mins, secs};

use super::stream::{Stream, TOPIC};

#[test]
fn a_stream_that_the_server_ends_with_no_error_is_not_the_end_of_the_topic() {
    let stream = Stream::new();
    stream.publish(0..30);
    for events in [10, 0, 0, 0] {
        stream.bus.break_after(events, Failure::CLOSED);
    }

    stream.poll().assert_failed("the server closed the subscription");
    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..30);
}

#[test]
fn an_empty_response_before_the_backlog_or_for_lack_of_credits_passes_no_event() {
    let stream = Stream::new();
    stream.bus.configure(|settings| settings.has_early_keepalives = true);
    stream.publish(0..350);

    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..350);
}

#[test]
fn a_response_that_takes_longer_than_idle_to_arrive_is_waited_for() {
    let stream = Stream::new();
    stream.bus.configure(|settings| (settings.kilobyte_time, settings.batch_size) = (secs(2), 100));
    stream.publish(0..90);

    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..90);
}

#[test]
fn a_batch_over_the_size_limit_is_asked_for_in_smaller_ones() {
    let stream = Stream::new();
    stream.bus.configure(|settings| settings.batch_size = 100);
    for _ in 0..65 {
        stream.bus.publish_bytes(TOPIC, "", vec![0; 1 << 20]);
    }
    // One event after the batch that is too large shows that the feed goes on.
    stream.bus.break_after(65 + 1, Failure::OVER_LIMIT);

    assert_eq!(stream.poll().assert_failed("over a limit").quarantined(), 1);
}

#[test]
fn events_with_no_replay_id_arrive_once_and_hold_nothing_up() {
    let stream = Stream::new();
    let id = stream.publish(0..2);
    stream.poll().assert_caught_up();
    stream.bus.configure(|settings| settings.omits_replay_ids = true);
    stream.publish(2..5);

    assert_eq!(stream.poll().assert_caught_up().delivered(), 3);
    assert_eq!(stream.replay_id(), json!(id));
    stream.advance(mins(1));
    stream.bus.configure(|settings| settings.omits_replay_ids = false);
    stream.publish(5..6);
    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..6);
}
