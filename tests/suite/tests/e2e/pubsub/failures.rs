//! Errors from the API and from Loki. Every poll of a `Stream` also checks that nothing started from LATEST.

use serde_json::json;
use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_standins::pubsub::{Failure, Rpc};
use tidemark_tests::world::{Outcomes, hours};

use super::stream::{KEY, Stream};

#[test]
fn no_error_moves_the_cursor_or_resumes_from_latest() {
    let failures = [
        (Failure::UNAVAILABLE, "service.unavailable"),
        (Failure::INTERNAL, "Internal"),
        (Failure::BAD_TOKEN, "a new token was refused too"),
        (Failure::OVER_LIMIT, "over a limit"),
        (Failure::FORBIDDEN, "permissions"),
        (Failure::NO_TOPIC, "check the topic's path"),
        (Failure::BAD_COUNT, "InvalidArgument"),
        (Failure::BAD_REPLAY_ID, "replayid.corrupted"),
    ];
    for rpc in [Rpc::GetTopic, Rpc::Subscribe] {
        for (failure, words) in failures {
            let stream = Stream::new();
            let id = stream.publish(0..2);
            stream.poll().assert_caught_up();
            stream.publish(2..4);
            stream.bus.fail_next(9, rpc, failure);

            stream.poll().assert_failed(words);

            assert_eq!(stream.replay_id(), json!(id));
            let stored = stream.checkpoints.get(KEY).to_string();
            assert!(!stream.salesforce.issued_tokens().iter().any(|token| stored.contains(token)), "{stored}");
            stream.bus.clear_faults();
            stream.poll().assert_caught_up();
            stream.assert_delivered_once(0..4);
        }
    }
}

#[test]
fn a_stream_that_breaks_is_resumed_after_its_last_event() {
    let stream = Stream::new();
    stream.publish(0..300);
    for failure in [Failure::UNAVAILABLE, Failure::INTERNAL, Failure::NO_CREDITS, Failure::UNAVAILABLE] {
        stream.bus.break_after(55, failure);
    }

    stream.poll().assert_caught_up();

    assert_eq!(stream.bus.usage().starts.len(), 5);
    stream.assert_delivered_once(0..300);
}

#[test]
fn an_expired_token_gets_one_new_login_even_in_the_middle_of_a_stream() {
    let stream = Stream::new();
    stream.poll().assert_caught_up();
    stream.salesforce.expire_tokens();
    stream.poll().assert_caught_up();
    assert_eq!(stream.salesforce.usage().logins, 2);

    stream.publish(0..90);
    stream.bus.break_after(50, Failure::BAD_TOKEN);
    stream.poll().assert_caught_up();
    assert_eq!(stream.salesforce.usage().logins, 3);
    stream.assert_delivered_once(0..90);

    stream.bus.fail_next(9, Rpc::Subscribe, Failure::BAD_TOKEN);
    stream.poll().assert_failed("a new token was refused too");
    assert_eq!(stream.salesforce.usage().logins, 4);
}

#[test]
fn a_schema_that_cannot_be_fetched_holds_the_cursor_and_quarantines_nothing() {
    let stream = Stream::new();
    stream.publish(0..3);
    stream.bus.fail_next(3, Rpc::GetSchema, Failure::NO_SCHEMA);

    assert_eq!(stream.poll().assert_failed("cannot fetch the schema").quarantined(), 0);
    stream.poll().assert_caught_up();

    assert!(stream.quarantine.objects().is_empty());
    stream.assert_delivered_once(0..3);
}

#[test]
fn the_cursor_stays_behind_what_loki_has_not_taken() {
    let stream = Stream::new();
    let id = stream.publish(0..2);
    stream.poll().assert_caught_up();
    stream.publish(2..4);
    let outage = stream.loki.traffic().fault_every(is_push, Fault::status(401, "no"));

    stream.poll().assert_failed("401");
    assert_eq!(stream.replay_id(), json!(id));
    outage.remove();
    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..4);
}

#[test]
fn a_keepalive_that_never_comes_fails_the_poll() {
    let stream = Stream::new();
    stream.poll().assert_caught_up();
    stream.bus.configure(|settings| settings.keepalive_after = hours(1));
    stream.advance(hours(13));

    stream.poll().assert_failed("neither an event nor a keepalive");
}
