//! A quiet topic and a dead subscription, and how they are told apart.

use jiff::SignedDuration;
use tidemark_core::operate::Flag;
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::stream::{BRIEF, Stream, TOPIC, schema};

/// The Terraform module's.
const TIMEOUT: SignedDuration = secs(420);

fn go_silent(stream: &Stream) {
    stream.bus.configure(|settings| settings.seek_time = days(30));
}

/// Polls once a minute, or as soon as the last run has ended, and calls `check` after each run.
fn poll_through(stream: &Stream, length: SignedDuration, budget: SignedDuration, check: impl Fn()) {
    let end = stream.now() + length;
    while stream.now() < end {
        let next = stream.now() + mins(1);
        stream.poll_for(budget);
        check();
        stream.advance(next.duration_since(stream.now()).max(SignedDuration::ZERO));
    }
}

#[test]
fn a_subscription_that_is_silent_from_the_start_is_flagged_after_stall_after() {
    for (budget, flag) in [(BRIEF, Flag::Lagging), (TIMEOUT, Flag::Stalled)] {
        let stream = Stream::new();
        stream.publish(0..3);
        go_silent(&stream);
        stream.poll_for(budget).assert_caught_up();
        assert_eq!(stream.flags(), []);

        poll_through(&stream, mins(12), budget, || {});

        assert!(stream.flags().contains(&flag), "{:?}", stream.flags());
        stream.bus.configure(|settings| settings.seek_time = secs(0));
        stream.poll_for(budget).assert_caught_up();
        assert_eq!(stream.flags(), []);
        stream.assert_delivered_once(0..3);
    }
}

#[test]
fn a_topic_that_falls_silent_is_flagged_an_hour_later_or_as_a_short_stall_after_asks() {
    for (settings, length) in [("", mins(72)), (", stall_after: 2m", mins(4))] {
        let stream = Stream::with(&format!("topics: [{TOPIC}]{settings}"), |_| {});
        stream.publish(0..1);
        stream.poll().assert_caught_up();
        go_silent(&stream);

        poll_through(&stream, length, BRIEF, || {});

        assert_eq!(stream.flags(), [Flag::Lagging], "{settings}");
    }
}

#[test]
fn a_quiet_topic_is_never_flagged_and_few_of_its_polls_wait() {
    let stream = Stream::new();

    poll_through(&stream, mins(90), TIMEOUT, || assert_eq!(stream.flags(), []));

    assert_eq!(stream.bus.usage().keepalives, 2);
}

#[test]
fn many_quiet_topics_wait_in_turn_and_none_is_flagged() {
    let topics: Vec<_> = (0..10).map(|number| format!("/event/T{number}__e")).collect();
    let stream = Stream::with(&format!("topics: [{}]", topics.join(", ")), |_| {});
    for topic in &topics {
        stream.bus.define(topic, &schema());
    }

    poll_through(&stream, mins(35), TIMEOUT, || assert_eq!(stream.flags(), []));

    assert_eq!(stream.bus.usage().keepalives, topics.len());
}

#[test]
fn silence_does_not_show_that_nothing_expired() {
    for first in [0..1, 0..0] {
        let stream = Stream::new();
        stream.publish(first);
        stream.poll().assert_caught_up();
        go_silent(&stream);
        stream.publish(1..3);

        for _ in 0..4 {
            stream.advance(hours(20));
            stream.poll_for(BRIEF).assert_caught_up();
        }

        assert_eq!(stream.incidents(), ["gap"]);
    }
}
