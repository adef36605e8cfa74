//! Connections that died while they were kept.

use std::sync::Arc;

use serde_json::json;
use tidemark_standins::api::{Item, is_listing};
use tidemark_standins::loki::is_push;
use tidemark_standins::{Death, Fault};
use tidemark_tests::emulator::Emulator;
use tidemark_tests::process::binary;
use tidemark_tests::world::{Outcomes, Storage, World, aws_relay, mins};

use super::rig::{api_source, api_with};

#[test]
fn a_thawed_function_uses_no_connection_from_before_to_the_source_loki_or_aws() {
    let mut world = World::in_real_time("").stored_in(Storage::Aws);
    let api = api_with(&world, Default::default(), 1..=60);
    let servers = [api.serve(), world.loki.serve(), aws_relay()];
    world.sources = format!("crm: {}", api_source(&servers[0].url()));
    world.config["loki"]["url"] = json!(servers[1].url());
    let (config, aws) = (world.write("tidemark.yaml", world.config_text()), servers[2].url());
    let environment = [("TIDEMARK_CONFIG", config.to_str().unwrap()), ("AWS_ENDPOINT_URL_DYNAMODB", &aws)];
    let function = Emulator::start(binary("tidemark-http"), &environment, 120);
    let delivered = || function.invoke(json!({"source": "crm"}))["feeds"][0]["delivered"].clone();
    assert_eq!(delivered(), 60);
    servers.iter().for_each(|server| server.kill_connections(Death::Silent));
    api.add(Item::new(61, world.now()));

    assert_eq!(delivered(), 1);

    assert!(servers.iter().all(|server| server.connection_count() >= 2 && server.lost_request_count() == 0));
}

#[test]
fn a_connection_is_not_used_again_after_a_rest() {
    let mut world = World::new("");
    let server = api_with(&world, Default::default(), 1..=60).serve();
    world.sources = format!("crm: {}", api_source(&server.url()));
    world.run().assert_caught_up();
    assert_eq!(server.connection_count(), 1);
    server.kill_connections(Death::Reset);
    world.advance(mins(1));

    world.run().assert_caught_up();

    assert_eq!(server.lost_request_count(), 0);
}

#[test]
fn a_dead_connection_uses_up_none_of_a_sources_tries() {
    let mut world = World::new("");
    let api = api_with(&world, Default::default(), 1..=60);
    let server = Arc::new(api.serve());
    world.sources = format!("crm: {}", api_source(&server.url()));
    let doomed = Arc::downgrade(&server);
    api.traffic().before_nth(1, is_listing, move || doomed.upgrade().unwrap().kill_connections(Death::Reset));
    for _ in 0..2 {
        // A hook that answers hides the request from the next, so these are the second and the third.
        api.traffic().fault_nth(2, is_listing, Fault::status(503, "busy"));
    }

    assert_eq!(world.run().assert_caught_up().delivered(), 60);

    assert_eq!(server.lost_request_count(), 1);
}

#[test]
fn a_dead_connection_uses_up_none_of_lokis_tries() {
    let mut world = World::new("");
    let api = api_with(&world, Default::default(), 1..=3);
    let (server, loki) = (api.serve(), world.loki.serve());
    world.sources = format!("crm: {}", api_source(&server.url()));
    world.config["loki"]["url"] = json!(loki.url());
    world.run().assert_caught_up();
    loki.kill_connections(Death::Reset);
    world.loki.traffic().fault_next(4, is_push, Fault::status(503, "busy"));
    api.add(Item::new(4, world.now()));

    assert_eq!(world.run().assert_caught_up().delivered(), 1);

    assert_eq!(loki.lost_request_count(), 1);
}
