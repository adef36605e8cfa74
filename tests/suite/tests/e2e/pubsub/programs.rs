//! The real binaries, against the stand-in on real HTTP/2.

use std::ops::Range;

use serde_json::json;
use tidemark_standins::PubSub;
use tidemark_standins::pubsub::{Failure, GrpcServer, Start};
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
    assert_eq!((usage.keepalives, usage.most_credits, world.salesforce.usage().logins), (3, 100, 2));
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
