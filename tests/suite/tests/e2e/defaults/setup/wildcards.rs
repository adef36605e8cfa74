//! A wildcard leaves out only what `exclude` names.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event};
use tidemark_core::net::Runtime;
use tidemark_standins::PubSub;
use tidemark_standins::pubsub::event_schema;
use tidemark_tests::world::{AMPLE, Outcomes, World};

use crate::elf::Files;

/// Gives the org these streams, each with one event, and polls `source`. Gives the names of those that arrived.
pub(super) fn streams_read(world: &World, source: &str, streams: &[&str]) -> Vec<String> {
    let clock = world.clock().clone();
    let bus = PubSub::new(&world.salesforce).with_pause(move |_| {
        clock.advance(SignedDuration::from_millis(100));
        Box::pin(tokio::task::yield_now())
    });
    for name in streams {
        let topic = format!("/event/{name}");
        bus.define(&topic, &event_schema(name, &[("Name", "string")]));
        bus.publish(&topic, &json!({"CreatedDate": world.now().as_millisecond(), "Name": name}));
    }
    let app = App::new(Runtime::system().with_clock(Arc::new(world.clock().clone())))
        .with_source_type(tidemark_pubsub::PubSub::default().with_channel(bus.channel()));
    let reply = world.call(async |_, config: &Config| {
        Box::pin(app.run(config, &Event::new(source, None), world.now() + AMPLE)).await
    });
    reply.unwrap().assert_caught_up();
    let entries = world.loki.entries().into_iter().filter(|entry| entry.label("source") == Some("pubsub"));
    let mut names: Vec<_> = entries.map(|entry| entry.label("event_type").unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
fn login_files_arrive_though_another_source_reads_logins() {
    for other in [
        "eventlog_objects, objects: [LoginHistory]",
        "eventlog_objects, objects: [LoginEvent]",
        "eventlog_objects, objects: [LoginEventLog]",
        "pubsub, topics: [/event/LoginEventStream]",
        "eventlogfile, event_types: [Login]",
    ] {
        let world = World::new(&format!("elf: {{type: eventlogfile, event_types: ['*']}}\nother: {{type: {other}}}"));
        let (login, api) = (world.add_hourly("Login", 2, 3), world.add_hourly("API", 2, 3));

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&login, &api]);
    }
}

#[test]
fn the_login_stream_arrives_though_another_source_reads_logins() {
    for other in ["eventlog_objects, objects: [LoginHistory]", "eventlogfile, event_types: [Login]"] {
        // The channel takes every call, so nothing is sent to this endpoint.
        let wildcard = "stream: {type: pubsub, endpoint: 'http://127.0.0.1:1', topics: ['*']}";
        let world = World::new(&format!("{wildcard}\nother: {{type: {other}}}"));
        let streams = ["ApiEventStream", "LoginEventStream"];

        assert_eq!(streams_read(&world, "stream", &streams), streams);
    }
}

#[test]
fn a_wildcard_may_not_send_in_clear_what_a_source_of_its_type_redacts() {
    let masked = "transforms: [{action: mask, fields: [CLIENT_IP]}]";
    for (list, feed) in [("eventlogfile, event_types", "Login"), ("pubsub, topics", "/event/LoginEventStream")] {
        let sources =
            |more| format!("all: {{type: {list}: ['*'], {more}}}\nlogins: {{type: {list}: [{feed}], {masked}}}");

        let check = World::new(&sources("")).cli(&["check"]).assert_status(2);

        assert!(check.stderr.contains(feed) && check.stderr.contains("`exclude`"), "{}", check.stderr);
        World::new(&sources("exclude: ['Login*']")).cli(&["check"]).assert_status(0);
    }
}
