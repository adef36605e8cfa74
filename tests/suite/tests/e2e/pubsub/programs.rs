//! The real binaries, against the stand-in on real HTTP/2.

use std::ops::Range;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;
use tidemark_standins::loki::is_push;
use tidemark_standins::pubsub::{Failure, GrpcServer, Start, change_event_schema};
use tidemark_standins::{Fault, PubSub, Request};
use tidemark_tests::world::{Storage, World, hours, secs};

use super::stream::{KEY, TOPIC, names, schema, source};

fn served(settings: &str) -> (World, PubSub, GrpcServer) {
    let mut world = World::in_real_time("");
    let bus = PubSub::new(&world.salesforce);
    bus.define(TOPIC, &schema());
    let server = bus.serve();
    world.sources = source(&server.url(), settings);
    (world, bus, server)
}

fn publish(world: &World, bus: &PubSub, numbers: Range<u32>) {
    for name in names(numbers) {
        bus.publish(TOPIC, &json!({"CreatedDate": (world.now() - hours(1)).as_millisecond(), "Name": name}));
    }
}

#[test]
fn the_function_meets_flow_control_error_trailers_and_keepalives() {
    let (world, bus, _server) = served(&format!("topics: [{TOPIC}], idle: 30s"));
    let world = world.stored_in(Storage::Aws);
    bus.configure(|settings| settings.keepalive_after = secs(1));
    let function = world.deploy("tidemark-pubsub", 120);
    let assert_delivers = |delivered: u64| {
        let feed = json!({"key": KEY, "outcome": "caught_up", "delivered": delivered, "quarantined": 0, "error": null});
        assert_eq!(function.invoke(json!({"source": "stream"})), json!({"source": "stream", "feeds": [feed]}));
    };

    publish(&world, &bus, 0..1000);
    bus.break_after(333, Failure::UNAVAILABLE);
    assert_delivers(1000);
    world.salesforce.expire_tokens();
    assert_delivers(0);
    bus.move_org();
    publish(&world, &bus, 1000..1010);
    assert_delivers(10);

    world.assert_shown("Name", names(0..1010));
    world.assert_nothing_sent_twice();
    let usage = bus.usage();
    assert_eq!((usage.most_credits, world.salesforce.usage().logins), (100, 2));
    assert!(!usage.starts.contains(&Start::Latest));
}

#[test]
fn a_server_that_is_out_of_reach_is_a_failure_and_not_a_quiet_topic() {
    let (world, _bus, server) = served(&format!("topics: [{TOPIC}], idle: 10ms"));
    drop(server);

    let report = world.cli(&["run", "--json"]).assert_status(1).json_lines().remove(0);

    assert!(report["feeds"][0]["error"].as_str().unwrap().contains("check `endpoint`"), "{report}");
}

#[test]
fn the_doctor_checks_each_topic_and_subscribes_to_none() {
    let (world, bus, _server) = served(&format!("topics: [{TOPIC}, /event/Nope__e, /event/Secret__e, '*']"));
    for topic in ["/event/Secret__e", "/event/ApiEventStream"] {
        bus.define(topic, &schema());
    }
    bus.configure(|settings| settings.forbidden = ["/event/Secret__e".to_owned()].into());

    let finished = world.cli(&["doctor"]).assert_status(1);

    let said = finished.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in ["schema has 4 fields", "topic.not.found", "may not subscribe", "it finds /event/ApiEventStream"] {
        assert!(said.contains(words), "{said}");
    }
    assert!(bus.usage().starts.is_empty());
}

#[test]
fn the_doctor_passes_a_channel() {
    let (world, bus, _server) = served("topics: [/data/ChangeEvents, /data/Sales__chn]");
    for topic in ["/data/ChangeEvents", "/data/Sales__chn"] {
        bus.define_channel(topic, &change_event_schema("AccountChangeEvent"));
    }

    let finished = world.cli(&["doctor"]).assert_status(0);

    assert_eq!(finished.stdout.matches("channel").count(), 2, "{}", finished.stdout);
}

/// Topics with `count` events of `size` bytes each. One run must deliver them all, and end with each caught up.
fn assert_one_run_drains(backlogs: &[(u32, usize)], prepare: impl FnOnce(&World, &PubSub)) {
    let topics: Vec<_> = (0..backlogs.len()).map(|number| format!("/event/T{number}__e")).collect();
    let (world, bus, _server) = served(&format!("topics: [{}]", topics.join(", ")));
    for (topic, (count, size)) in topics.iter().zip(backlogs) {
        bus.define(topic, &schema());
        let (created, padding) = ((world.now() - hours(1)).as_millisecond(), "x".repeat(*size));
        for name in names(0..*count) {
            bus.publish(topic, &json!({"CreatedDate": created, "Name": name, "Status": padding}));
        }
    }
    prepare(&world, &bus);

    let report = world.cli(&["run", "--json", "--budget", "4m"]).assert_status(0).json_lines().remove(0);

    let feeds = report["feeds"].as_array().unwrap().iter().map(|feed| json!([feed["outcome"], feed["delivered"]]));
    let expected = backlogs.iter().map(|(count, _)| json!(["caught_up", count]));
    assert_eq!(feeds.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn topics_that_wait_for_loki_starve_no_others() {
    let backlogs = [[(200, 40_000); 3].as_slice(), &[(150, 10); 4]].concat();
    assert_one_run_drains(&backlogs, |world, _| {
        let is_large = |request: &Request| is_push(request) && request.body().len() > 2000;
        world.loki.traffic().fault_next(9, is_large, Fault::delay(Duration::from_secs(8)));
    });
}

#[test]
fn events_that_wait_do_not_block_the_reply_with_their_schema() {
    assert_one_run_drains(&[(300, 20_000); 4], |_, bus| {
        bus.configure(|settings| (settings.schema_time, settings.batch_size) = (SignedDuration::from_millis(200), 10));
    });
}
