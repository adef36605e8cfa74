//! Which topics are read.

use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::Outcome;
use tidemark_tests::world::{Outcomes, World, hours, mins};

use super::stream::{KEY, Stream, TOPIC, schema, source};

#[test]
fn the_wildcard_finds_the_monitoring_streams_that_are_not_excluded() {
    let mut stream = Stream::with("topics: ['*'], exclude: ['Uri*', /event/ApiEventStream]", |_| {});
    let add = |stream: &Stream, name: &str| {
        stream.bus.define(&format!("/event/{name}"), &schema());
        stream
            .bus
            .publish(&format!("/event/{name}"), &json!({"CreatedDate": stream.now().as_millisecond(), "Name": name}));
    };
    for name in ["ApiAnomalyEvent", "UriEventStream", "ApiEventStream", "Order__e", "ReportEventStream"] {
        add(&stream, name);
    }
    stream.bus.configure(|settings| settings.forbidden = ["/event/ReportEventStream".to_owned()].into());

    assert_eq!(stream.poll().assert_caught_up().keys(), ["stream:/event/ApiAnomalyEvent", KEY]);
    add(&stream, "LogoutEventStream");
    stream.advance(mins(1));
    stream.poll().assert_caught_up();
    assert_eq!(stream.salesforce.usage().api_calls, 1, "the org is listed once an hour");
    stream.advance(hours(1));
    stream.poll().assert_caught_up();
    stream.assert_shown("Name", ["ApiAnomalyEvent", "LogoutEventStream"]);

    stream.set("topics: ['*'], exclude: ['Uri*']");
    stream.poll().assert_caught_up();
    stream.assert_shown("Name", ["ApiAnomalyEvent", "LogoutEventStream", "ApiEventStream"]);
    stream.assert_nothing_sent_twice();
}

#[test]
fn a_missing_topic_fails_alone() {
    let stream = Stream::with(&format!("topics: [/event/Nope__e, {TOPIC}]"), |_| {});
    stream.publish(0..3);

    let reply = stream.poll();

    assert_eq!(
        (reply.feed("stream:/event/Nope__e").outcome, reply.feed(KEY).outcome),
        (Outcome::Failed, Outcome::CaughtUp)
    );
    stream.assert_delivered_once(0..3);
}

#[test]
fn the_wildcard_finds_the_streams_that_are_stored_nowhere() {
    let stream = Stream::with("topics: ['*']", |_| {});
    let mobile = ["Email", "EnforcedPolicy", "Screenshot", "Telephony"].map(|name| format!("Mobile{name}Event"));
    let streams = [&mobile[..], &["ConcurLongRunApexErrEvent".to_owned()]].concat();
    for name in streams.iter().map(String::as_str).chain(["BatchApexErrorEvent"]) {
        let topic = format!("/event/{name}");
        stream.bus.define(&topic, &schema());
        stream.bus.publish(&topic, &json!({"CreatedDate": stream.now().as_millisecond(), "Name": name}));
    }

    stream.poll().assert_caught_up();

    stream.assert_shown("Name", streams);
}

#[test]
fn settings_that_cannot_work_are_refused_with_a_remedy() {
    for (settings, words) in [
        ("topics: []", "name some topics"),
        ("topics: [LoginEventStream]", "write a path such as"),
        ("topics: [/event/A, /event/a]", "listed twice"),
        ("topics: [/event/A], exclude: [B]", "no effect without"),
        ("topics: ['*', /event/A], exclude: [A]", "also under `exclude`"),
        ("topics: ['*'], idle: 0", "use a duration such as 3s"),
        ("topics: ['*'], lookback: 1h", "lookback"),
    ] {
        let text = World::new(&source("http://127.0.0.1:1", settings)).config_text();
        let error = Config::parse("tidemark.yaml", text.as_bytes()).err().expect(settings).to_string();
        assert!(error.contains(words), "{error}");
    }
}
