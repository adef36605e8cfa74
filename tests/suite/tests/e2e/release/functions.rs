//! The functions' events and replies, and what the monitor writes.

use serde_json::{Map, Value, json};
use tidemark_standins::{Fault, any_request};
use tidemark_tests::emulator::Emulator;
use tidemark_tests::process::binary;
use tidemark_tests::world::{World, secs};

use super::frozen::{assert_frozen, blurred};
use super::log::{Log, Standin, backlog};

const MONITOR: &str = "tidemark-monitor";

fn exchange(function: &Emulator, name: &str, event: Value) -> Value {
    json!({"function": name, "reply": blurred(function.invoke(event.clone())), "event": event})
}

#[test]
fn each_function_takes_its_events_and_replies_as_it_did() {
    let mut exchanges = Vec::new();
    for (name, source, feed) in [
        ("tidemark-eventlogfile", "hourly", Some("Login")),
        ("tidemark-eventlog-objects", "ordinary", Some("LoginHistory")),
        ("tidemark-apexlog", "apex", None),
        ("tidemark-pubsub", "topic", Some("/event/LoginEventStream")),
        ("tidemark-cosmos", "container", None),
        ("tidemark-http", "time_keyed", None),
    ] {
        let mut world = World::in_real_time("");
        let log = Log::join(&mut world, source, None);
        log.add(&backlog(log.case, 1..=3, world.now()));
        let function = world.deploy(name, 120);
        let one_feed = feed.map(|feed| json!({"source": source, "feed": feed}));
        let events = [json!({"source": source}), json!({}), json!({"source": "nobody"})];
        exchanges.extend(events.into_iter().chain(one_feed).map(|event| exchange(&function, name, event)));

        world.config["state"] = json!("dynamodb://never-created");
        for config in [world.config_text(), "sorces: {}".to_owned()] {
            world.write("tidemark.yaml", config);
            exchanges.push(exchange(&function, name, json!({"source": source})));
        }
    }

    assert_frozen("functions/sources.jsonl", &exchanges);
}

#[test]
fn a_run_that_is_busy_or_out_of_time_replies_as_it_did() {
    let (world, log) = Log::alone("time_keyed");
    log.add(&backlog(log.case, 1..=30, world.now()));
    let Standin::Api(api) = &log.standin else { unreachable!() };
    let silence = api.traffic().fault_nth(3, any_request, Fault::never_reply());
    let run = world.begin(secs(20)).until(|| silence.hits() == 1);

    let busy = world.run();
    world.advance(secs(16));

    assert_frozen("functions/unfinished.jsonl", &[json!(busy), json!(run.finish())]);
}

/// Each embedded metric, under its namespace and its dimension.
fn metrics(logs: &str) -> Value {
    let mut metrics = Map::new();
    for line in logs.lines().filter(|line| line.contains("\"_aws\"")) {
        let event = blurred(serde_json::from_str(line).unwrap());
        let directive = &event["_aws"]["CloudWatchMetrics"][0];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let dimensions = directive["Dimensions"][0].as_array().unwrap().iter();
        let dimensions: String =
            dimensions.map(|name| format!(" {}={}", text(name), text(&event[text(name)]))).collect();
        for metric in directive["Metrics"].as_array().unwrap() {
            let name = text(&metric["Name"]);
            let key = format!("{}{dimensions} {name}", text(&directive["Namespace"]));
            metrics.insert(key, json!([event[name], metric["Unit"]]));
        }
    }
    // The changelog says that a flag is no longer sent while its count is 0.
    for flag in tidemark_core::operate::Flag::ALL {
        metrics.entry(format!("Tidemark Flag{flag:?}")).or_insert(json!([0, "Count"]));
    }
    metrics.into()
}

#[test]
fn the_monitor_gives_the_reply_the_metrics_and_the_health_lines_that_it_did() {
    let mut world = World::in_real_time("");
    let logs = ["hourly", "apex", "integer_keyed"].map(|name| Log::join(&mut world, name, None));
    logs[2].add(&backlog(logs[2].case, 1..=2, "2026-06-01T12:00:00Z".parse().unwrap()));
    for source in ["hourly", "integer_keyed"] {
        world.invoke(source, None).unwrap();
    }
    world.config["monitor"] = json!({"per_feed_metrics": true});
    let monitor = world.deploy(MONITOR, 60);

    let mut seen = vec![exchange(&monitor, MONITOR, json!({})), metrics(&monitor.logs())];

    let lines = world.loki.entries().into_iter().filter(|entry| entry.label("source") == Some("monitor"));
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_key(|entry| entry.json()["key"].to_string());
    seen.extend(lines.iter().map(|entry| {
        let mut labels = (*entry.labels).clone();
        labels.entry("slot".into()).and_modify(|hour| *hour = "<hour>".into());
        json!({"labels": labels, "line": blurred(entry.json())})
    }));

    world.config["monitor"] = Value::Null;
    let config = world.write("tidemark.yaml", world.config_text());
    let environment = [("TIDEMARK_CONFIG", config.to_str().unwrap()), ("TIDEMARK_NAMESPACE", "Audit")];
    let renamed = Emulator::start(binary(MONITOR), &environment, 60);
    renamed.invoke(json!({}));
    let by_default = metrics(&renamed.logs());
    assert!(by_default.get("Audit Heartbeat").is_some() && !by_default.to_string().contains("Feed="), "{by_default}");

    world.config["state"] = json!("dynamodb://never-created");
    for config in [world.config_text(), "sorces: {}".to_owned()] {
        world.write("tidemark.yaml", config);
        seen.push(exchange(&monitor, MONITOR, json!({})));
    }
    assert_frozen("functions/monitor.jsonl", &seen);
}
