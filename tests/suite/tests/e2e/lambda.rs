//! The real function binary, under AWS's emulator.

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::loki::{Keep, Settings};
use tidemark_standins::salesforce::is_query;
use tidemark_tests::aws::Aws;
use tidemark_tests::emulator::Emulator;
use tidemark_tests::process::{binary, peak_rss_bytes};
use tidemark_tests::world::{Storage, World, days};

use crate::elf::{FUNCTION, Files, ID, LOGIN, csv, logins, source};

fn caught_up(key: &str, delivered: u64, quarantined: u64) -> Value {
    json!({"key": key, "outcome": "caught_up", "delivered": delivered, "quarantined": quarantined, "error": null})
}

#[test]
fn the_function_delivers_a_whole_org_and_a_second_invocation_sends_nothing() {
    let world = World::in_real_time(&source("event_types: ['*']")).stored_in(Storage::Aws);
    let files = [("API", 5, 700), ("API", 4, 300), ("Login", 4, 40), ("URI", 3, 250)];
    let files = files.map(|(event_type, hours_ago, rows)| world.add_hourly(event_type, hours_ago, rows));
    world.add_text(3, csv(&[("ancient", world.now() - days(9), "")]));
    let function = world.deploy(FUNCTION, 120);

    let feeds = [caught_up("elf:API", 1000, 0), caught_up(LOGIN, 40, 1), caught_up("elf:URI", 250, 0)];
    assert_eq!(function.invoke(json!({"source": "elf"})), json!({"source": "elf", "feeds": feeds}));
    world.assert_delivered_once(&files.each_ref());
    assert_eq!(world.quarantine.values(ID), ["ancient"]);
    let item = world.checkpoints.get(LOGIN);
    assert!(item["pk"] == LOGIN && item["cursor"].is_string() && item["version"] == 1, "{item}");

    let pushes = world.loki.pushes().len();
    let feeds = ["elf:API", LOGIN, "elf:URI"].map(|key| caught_up(key, 0, 0));
    assert_eq!(function.invoke(json!({"source": "elf"})), json!({"source": "elf", "feeds": feeds}));
    assert_eq!(world.salesforce.usage().logins, 1, "a warm function keeps its token");

    let cold = world.deploy(FUNCTION, 120);
    assert_eq!(cold.invoke(json!({"source": "elf"})), json!({"source": "elf", "feeds": feeds}));
    assert_eq!(world.loki.pushes().len(), pushes);
    assert_eq!(world.salesforce.usage().downloads.len(), 5);
}

#[test]
fn the_config_is_read_from_s3_and_a_change_reaches_a_warm_function() {
    let mut world = World::in_real_time(&logins("")).stored_in(Storage::Aws);
    let (login, api) = (world.add_hourly("Login", 3, 5), world.add_hourly("API", 3, 5));
    let bucket = Aws::connect().create_bucket();
    bucket.put("live/tidemark.yaml", world.config_text());
    let origin = format!("s3://{}/live/tidemark.yaml", bucket.name());
    let function = Emulator::start(binary(FUNCTION), &[("TIDEMARK_CONFIG", &origin)], 120);

    assert_eq!(function.invoke(json!({"source": "elf"}))["feeds"], json!([caught_up(LOGIN, 5, 0)]));
    world.sources = source("event_types: [API]");
    bucket.put("live/tidemark.yaml", world.config_text());
    assert_eq!(function.invoke(json!({"source": "elf"}))["feeds"], json!([caught_up("elf:API", 5, 0)]));
    world.assert_delivered_once(&[&login, &api]);

    bucket.put("live/tidemark.yaml", "sources:\n  elf:\n    type: eventlogfile\n    lookbak: 1h\n");
    let reply = function.invoke(json!({"source": "elf"}));
    let message = reply["errorMessage"].as_str().unwrap_or_default();
    assert!(message.contains(&format!("{origin}:4")) && message.contains("`lookback`"), "{reply}");
}

#[test]
fn an_event_that_names_a_feed_polls_only_that_one() {
    let world = World::in_real_time(&source("event_types: ['*']"));
    let (login, _) = (world.add_hourly("Login", 3, 5), world.add_hourly("API", 3, 5));

    let reply = world.deploy(FUNCTION, 120).invoke(json!({"source": "elf", "feed": "Login"}));

    assert_eq!(reply["feeds"], json!([caught_up(LOGIN, 5, 0)]));
    world.assert_delivered_once(&[&login]);
}

#[test]
fn a_bad_event_fails_the_invocation_and_says_why() {
    let world = World::in_real_time(&logins(""));
    let function = world.deploy(FUNCTION, 120);
    for (event, words) in [
        (json!({}), "source"),
        (json!("elf"), r#"{"source": "NAME"}"#),
        (json!({"source": "elf", "fed": "Login"}), "fed"),
        (json!({"source": "elff"}), "did you mean `elf`"),
        (json!({"source": "elf", "feed": "Logn"}), "did you mean `Login`"),
    ] {
        let reply = function.invoke(event);
        assert_eq!(reply["errorType"], "BadEvent", "{reply}");
        assert!(reply["errorMessage"].as_str().unwrap().contains(words), "{reply}");
    }
    assert!(world.salesforce.traffic().requests().is_empty());
}

#[test]
fn an_unreachable_state_store_fails_the_invocation_before_anything_is_sent() {
    let mut world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 3, 5);
    world.config["state"] = json!("dynamodb://never-created");

    let reply = world.deploy(FUNCTION, 120).invoke(json!({"source": "elf"}));

    assert_eq!(reply["errorType"], "StoreUnreachable", "{reply}");
    assert!(reply["errorMessage"].as_str().unwrap().contains("never-created"), "{reply}");
    world.assert_shows(&[]);
}

#[test]
fn a_failed_feed_is_in_the_reply_the_checkpoint_and_a_json_log_but_fails_no_invocation() {
    let world = World::in_real_time(&logins("")).stored_in(Storage::Aws);
    world.salesforce.traffic().fault_every(is_query, Fault::status(403, "closed today"));
    let function = world.deploy(FUNCTION, 120);

    let reply = function.invoke(json!({"source": "elf"}));

    let feed = &reply["feeds"][0];
    assert!(feed["outcome"] == "failed" && feed["error"].as_str().unwrap().contains("closed today"), "{reply}");
    let item = world.checkpoints.get(LOGIN);
    assert_eq!((&item["last_error"], &item["consecutive_failures"]), (&feed["error"], &json!(1)));
    let logs = function.logs();
    let mut lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert!(
        lines.any(|line| line["level"] == "ERROR" && line["key"] == LOGIN && line["error"] == feed["error"]),
        "{logs}"
    );
}

#[test]
fn a_file_of_600_mb_is_delivered_within_128_mb() {
    let world = World::in_real_time(&logins("interval: Daily")).stored_in(Storage::Aws);
    world.loki.configure(|settings| *settings = Settings { keep: Keep::Hashes, ..Settings::without_rate_limits() });
    let file = world.add_daily(1_420_000);
    assert!(file.rows.body().length() >= 600_000_000);
    let function = world.deploy(FUNCTION, 900);

    let reply = function.invoke(json!({"source": "elf"}));

    assert_eq!(reply["feeds"], json!([caught_up(LOGIN, file.rows.row_count(), 0)]));
    assert_eq!(world.loki.stored_count(), file.rows.row_count());
    let peak = peak_rss_bytes(function.function_pid().unwrap()).unwrap();
    println!("peak RSS: {peak} bytes");
    assert!(peak < 128_000_000, "{peak} bytes were resident");
}
