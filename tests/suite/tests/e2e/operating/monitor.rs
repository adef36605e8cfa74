//! The monitor's binary, under AWS's emulator.

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_tests::emulator::Emulator;
use tidemark_tests::world::{Outcomes, Storage, World, mins};

use super::operator::{CRM, Crm, Operator};
use crate::elf::{LOGIN, logins, source};

pub(super) const MONITOR: &str = "tidemark-monitor";

/// The log lines that CloudWatch would take as metrics, each checked against the format.
fn metrics(monitor: &Emulator) -> Vec<Value> {
    let logs = monitor.logs();
    let events = logs.lines().filter(|line| line.contains("\"_aws\"")).map(|line| serde_json::from_str(line).unwrap());
    let check = |event: &Value| {
        let directive = &event["_aws"]["CloudWatchMetrics"][0];
        assert!(event["_aws"]["Timestamp"].as_u64() > Some(1 << 40) && directive["Namespace"] == "Tidemark", "{event}");
        let at_root = |name: &Value| &event[name.as_str().unwrap()];
        assert!(directive["Dimensions"][0].as_array().unwrap().iter().all(|name| at_root(name).is_string()), "{event}");
        assert!(directive["Metrics"].as_array().unwrap().iter().all(|it| at_root(&it["Name"]).is_number()), "{event}");
    };
    events.inspect(check).collect()
}

fn having(events: &[Value], name: &str) -> Vec<Value> {
    events.iter().filter(|event| event.get(name).is_some()).cloned().collect()
}

#[test]
fn every_run_replies_and_writes_metrics_by_source_and_a_health_line_for_each_feed() {
    let mut world = World::since(mins(1), &source("event_types: [API, Login]")).stored_in(Storage::Aws);
    let _crm = Crm::join(&mut world);
    world.add_ancient(3, &["a", "b"]);
    world.run().assert_caught_up();
    world.reach_the_present();
    let (monitor, before) = (world.deploy(MONITOR, 60), world.checkpoints.get(LOGIN));

    let reply = monitor.invoke(json!({}));

    let flags: Vec<_> = reply["feeds"].as_array().unwrap().iter().map(|it| json!([it["key"], it["flags"]])).collect();
    assert_eq!(json!(flags), json!([["elf:API", []], [LOGIN, ["quarantined"]], [CRM, ["never_ran"]]]));
    assert_eq!((&reply["healthy"], world.checkpoints.get(LOGIN)), (&json!(false), before));
    let events = metrics(&monitor);
    let [crm, elf] = &having(&events, "Source")[..] else { panic!("{events:#?}") };
    assert_eq!([&elf["Quarantined"], &elf["PagesSkipped"], &elf["FlaggedFeeds"], &elf["LateRows"]], [2, 0, 1, 0]);
    assert!(elf["StalenessSeconds"].as_u64() >= Some(60) && elf["LagSeconds"].is_u64(), "{elf}");
    assert_eq!((crm.get("PagesSkipped"), having(&events, "Feed").len()), (None, 0));
    let whole = events.last().unwrap();
    assert_eq!([&whole["Heartbeat"], &whole["FlagNeverRan"], &whole["FlagQuarantined"]], [1, 1, 1]);
    assert_eq!(whole.get("FlagGap"), None);
    let lines = world.loki.entries().into_iter().filter(|entry| entry.label("source") == Some("monitor"));
    let mut lines: Vec<_> = lines.map(|entry| entry.json()).filter(|line| line["key"].is_string()).collect();
    lines.sort_by_key(|line| line["key"].to_string());
    assert_eq!(lines.iter().map(|line| &line["flag_names"]).collect::<Vec<_>>(), ["never_ran", "", "quarantined"]);

    world.ack(LOGIN);
    world.invoke(CRM, None).unwrap().assert_caught_up();
    assert_eq!(monitor.invoke(json!({}))["healthy"], true);
    monitor.invoke(json!({}));
    let heartbeats = having(&metrics(&monitor), "Heartbeat");
    assert_eq!(Value::from_iter(heartbeats.iter().map(|event| event["FlagQuarantined"].clone())), json!([1, 0, null]));
}

#[test]
fn without_metrics_by_source_a_healthy_deployment_sends_only_its_heartbeat() {
    let mut world = World::in_real_time(&source("event_types: [Login]"));
    world.config["monitor"] = json!({"per_source_metrics": false});
    world.run();
    let monitor = world.deploy(MONITOR, 60);

    monitor.invoke(json!({}));

    let [only] = &metrics(&monitor)[..] else { panic!("{}", monitor.logs()) };
    assert_eq!(only["_aws"]["CloudWatchMetrics"][0]["Metrics"], json!([{"Name": "Heartbeat", "Unit": "Count"}]));
}

#[test]
fn metrics_go_by_feed_on_request() {
    let mut world = World::in_real_time(&source("event_types: [API, Login]"));
    world.config["monitor"] = json!({"per_feed_metrics": true});
    let monitor = world.deploy(MONITOR, 60);

    monitor.invoke(json!({}));

    let by_feed = having(&metrics(&monitor), "Feed");
    assert_eq!(by_feed.iter().map(|event| &event["Feed"]).collect::<Vec<_>>(), ["elf:API", LOGIN]);
}

#[test]
fn the_orgs_api_usage_is_in_the_reply_the_metrics_and_loki() {
    let world = World::in_real_time(&logins(""));
    world.salesforce.configure(|settings| settings.api_calls_by_others = 40_000);
    world.run().assert_caught_up();
    let (monitor, used) = (world.deploy(MONITOR, 60), 40_000 + world.salesforce.usage().api_calls);

    let org = monitor.invoke(json!({}))["orgs"][0].clone();

    assert_eq!(json!([org["org"], org["api_used"], org["api_max"]]), json!(["prod", used, 100_000]));
    assert_eq!(having(&metrics(&monitor), "Org")[0]["ApiUsagePercent"].as_f64().unwrap().round(), 40.0);
    assert!(world.loki.entries().iter().any(|entry| entry.json() == org));
}

#[test]
fn a_loki_that_refuses_or_hangs_stops_neither_the_metrics_nor_the_reply() {
    for fault in [Fault::status(401, "no"), Fault::never_reply()] {
        let world = World::in_real_time(&logins(""));
        let outage = world.loki.traffic().fault_every(is_push, fault);
        let monitor = world.deploy(MONITOR, 4);

        assert_eq!(monitor.invoke(json!({}))["feeds"][0]["key"], LOGIN);

        assert!(outage.hits() > 0);
        assert_eq!(having(&metrics(&monitor), "Heartbeat").len(), 1);
    }
}

#[test]
fn the_monitor_needs_none_of_the_sources_secrets() {
    let mut world = World::in_real_time(&logins(""));
    world.config["orgs"]["prod"]["client_secret"] = json!("${NEVER_SET}");

    assert_eq!(world.deploy(MONITOR, 60).invoke(json!({}))["feeds"][0]["key"], LOGIN);
}

#[test]
fn a_monitor_that_cannot_read_the_table_fails_and_sends_no_heartbeat() {
    let mut world = World::in_real_time(&logins(""));
    world.config["state"] = json!("dynamodb://never-created");
    let monitor = world.deploy(MONITOR, 60);

    assert_eq!(monitor.invoke(json!({}))["errorType"], "StoreUnreachable");

    assert_eq!((metrics(&monitor).len(), world.loki.stored_count()), (0, 0));
}
