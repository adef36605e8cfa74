//! What is sent to Loki, and what is done when a push as a whole does not get through.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tidemark_standins::loki::{Auth, PUSH_PATH, Rate, Settings, is_push};
use tidemark_standins::salesforce::{CsvFixture, LogFile, csv_file};
use tidemark_standins::{Ending, Fault, Reply, Request};
use tidemark_tests::world::{Outcomes, World, days, mins, secs, wait_until};

use crate::elf::{Files, ID, LOGIN, logins, source};

/// When each push arrives, with its bytes.
fn record_pushes(world: &World) -> Arc<Mutex<Vec<(Timestamp, Bytes)>>> {
    let (pushes, clock) = (Arc::new(Mutex::new(Vec::new())), world.clock().clone());
    let recorded = pushes.clone();
    world.loki.traffic().intercept(move |request| {
        recorded.lock().push((clock.now(), request.body().clone()));
        None
    });
    pushes
}

fn holds(push: &Request, text: &str) -> bool {
    String::from_utf8_lossy(&snap::raw::Decoder::new().decompress_vec(push.body()).unwrap()).contains(text)
}

#[test]
fn an_entry_has_the_documented_labels() {
    let world = World::new(&logins(""));
    world.add_hourly("Login", 3, 1);

    world.run().assert_caught_up();

    let expected = json!({
        "job": "tidemark",
        "service_name": "tidemark",
        "source": "eventlogfile",
        "event_type": "Login",
        "org": "prod",
        "sf_org_id": world.salesforce.settings().org_id,
        "slot": (world.hour(3).as_second() / 3600 % 192).to_string(),
    });
    assert_eq!(json!(*world.loki.entries()[0].labels), expected);
}

#[test]
fn configured_labels_are_added_escaped_and_may_replace_job_and_service_name() {
    let mut world = World::new(&logins(""));
    let labels = json!({"job": "audit", "service_name": "salesforce", "team": "a \"b\", c=\\d}\né"});
    world.config["loki"]["labels"] = labels.clone();
    world.add_hourly("Login", 3, 1);

    world.run().assert_caught_up();

    let entry = &world.loki.entries()[0];
    assert!(labels.as_object().unwrap().iter().all(|(name, value)| entry.label(name) == value.as_str()), "{entry:?}");
}

#[test]
fn each_push_is_snappy_protobuf_of_one_stream_and_at_most_one_mebibyte() {
    let world = World::new(&source(""));
    world.loki.configure(|settings| *settings = Settings::without_rate_limits());
    let files = [("API", 4, 7000), ("API", 3, 10), ("Login", 3, 10)];
    let files = files.map(|(event_type, hours_ago, rows)| world.add_hourly(event_type, hours_ago, rows));

    world.run().assert_caught_up();

    world.assert_delivered_once(&files.each_ref());
    let pushes = world.loki.pushes();
    assert!(pushes.iter().all(|push| push.streams.len() == 1));
    let largest = pushes.iter().map(|push| push.uncompressed_bytes).max().unwrap();
    assert!((1_000_000..=1 << 20).contains(&largest), "{largest} bytes");
    let requests = world.loki.traffic().requests();
    assert!(requests.iter().all(|request| request.headers["content-type"] == "application/x-protobuf"));
}

#[test]
fn several_pushes_are_in_flight_at_once() {
    let world = World::new(&logins("interval: Daily"));
    let (file, arrived) = (world.add_daily(48), AtomicU64::new(0));
    world.loki.traffic().intercept(move |_| {
        arrived.fetch_add(1, SeqCst);
        wait_until("three pushes have arrived", || arrived.load(SeqCst) >= 3);
        None
    });

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
    assert_eq!(world.loki.traffic().requests().len(), 24);
}

#[test]
fn the_tenant_and_either_kind_of_credentials_reach_the_full_push_url() {
    for (auth, credentials) in [
        (
            Auth::Basic { user: "123456".into(), password: "p:ss word".into() },
            json!({"username": "123456", "password": "p:ss word"}),
        ),
        (Auth::Bearer("glc_token".into()), json!({"bearer_token": "glc_token"})),
    ] {
        let mut world = World::new(&logins(""));
        world.loki.configure(|settings| (settings.auth, settings.require_tenant) = (auth, true));
        let file = world.add_hourly("Login", 3, 3);
        world.run().assert_failed("401").assert_failed("credentials");
        assert_eq!(world.loki.traffic().requests().len(), 1, "an auth error is not tried again");

        let url = format!("{}{PUSH_PATH}", world.config["loki"]["url"].as_str().unwrap());
        world.config["loki"] = credentials;
        world.config["loki"]["url"] = json!(url);
        world.run().assert_failed("no org id").assert_failed("loki.tenant");
        world.config["loki"]["tenant"] = json!("team-a");
        world.run().assert_caught_up();

        world.assert_delivered_once(&[&file]);
        assert_eq!(&*world.loki.entries()[0].tenant, "team-a");
    }
}

#[test]
fn an_older_loki_can_query_every_metadata_name_and_a_newer_one_merges_none() {
    for normalises in [false, true] {
        let world = World::new(&logins("metadata_fields: [a.b, a-b, a_b, 1st, x y, Own__c]"));
        world.loki.configure(|settings| settings.normalises_metadata = normalises);
        let time = format!("{:.3}", world.hour(3));
        let rows = [[&*time, "dot", "dash", "plain", "first", "space", "own"], [&*time, "alone", "", "", "", "", ""]];
        world.add_text(3, csv_file(&["TIMESTAMP_DERIVED", "a.b", "a-b", "a_b", "1st", "x y", "Own__c"], rows));

        world.run().assert_caught_up();

        let mut entries = world.loki.entries();
        entries.iter_mut().for_each(|entry| _ = entry.metadata.remove("action"));
        entries.sort_by_key(|entry| entry.metadata.len());
        let own = if normalises { "Own_c" } else { "Own__c" };
        let all = json!({
            "level": "info", "a_b": "plain", "a_b_2": "dash", "a_b_3": "dot", "key_1st": "first", "x_y": "space", own: "own",
        });
        assert_eq!(
            json!([entries[0].metadata, entries[1].metadata]),
            json!([{"level": "info", "a_b_3": "alone"}, all])
        );
        assert_eq!(entries[0].json()["a.b"], "alone");
    }
}

#[test]
fn behind_kafka_the_defaults_give_the_ingester_nothing_to_refuse() {
    let world = World::new(&logins("interval: Daily"));
    world.loki.configure(|settings| settings.behind_kafka = true);
    let rows = CsvFixture::new("Login", world.day(1), days(1), 1000).shuffled();
    world.salesforce.add_file(LogFile::daily("Login", world.day(1), &rows).created(world.hour(1)));

    world.run().assert_caught_up();

    world.assert_shown(ID, rows.request_ids());
}

#[test]
fn any_other_answer_fails_the_feed_and_holds_the_cursor() {
    for (fault, words) in [
        (Fault::status(260, "ingestion blocked for user fake"), "blocked"),
        (Fault::answer(Reply::new(200, "text/html", "<!DOCTYPE html><title>Sign in</title>")), "HTML page"),
        (Fault::answer(Reply::empty(200)), "only 204"),
        (Fault::answer(Reply::json(200, &json!({"status": "success"}))), "only 204"),
        (Fault::status(202, "queued"), "202"),
        (Fault::answer(Reply::new(400, "text/html", "<p>entry too far behind</p>")), "HTML page"),
        (Fault::status(400, "a rule that is new to us"), "a rule that is new to us"),
        (Fault::status(403, "forbidden"), "credentials"),
        (Fault::status(404, "404 page not found"), "loki.url"),
        (Fault::status(429, "maximum active stream limit exceeded"), "`loki.slots`"),
        (Fault::status(429, "the gateway is busy"), "429"),
        (Fault::status(503, "no healthy upstream"), "503"),
        (Fault::lose_request(), "no reply from Loki"),
    ] {
        let world = World::new(&logins(""));
        world.run().assert_caught_up();
        let (cursor, file) = (world.checkpoints.cursor(LOGIN), world.add_fresh("Login", 3, 3));
        world.advance(mins(15));
        let hook = world.loki.traffic().fault_every(is_push, fault);

        assert_eq!(world.run().assert_failed(words).delivered(), 0);

        assert_eq!(world.checkpoints.cursor(LOGIN), cursor, "{words}");
        assert!(world.quarantine.objects().is_empty(), "{words}");
        hook.remove();
        world.run().assert_caught_up();
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_429_is_retried_with_the_same_bytes_no_sooner_than_it_asks() {
    for retry_after in ["20", "Wed, 01 Jul 2026 12:00:20 GMT"] {
        let world = World::new(&logins(""));
        let (file, pushes) = (world.add_hourly("Login", 3, 20), record_pushes(&world));
        let throttle = Reply::text(429, "slow down").with_header("retry-after", retry_after);
        world.loki.traffic().fault_next(1, is_push, Fault::answer(throttle));

        world.run().assert_caught_up();

        let [(refused_at, refused), (taken_at, taken)] = &pushes.lock()[..] else { panic!("not two pushes") };
        assert!(refused == taken && taken_at.duration_since(*refused_at) >= secs(20), "{taken_at}");
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_retry_after_that_lies_past_the_deadline_is_not_waited_for() {
    let world = World::new(&logins(""));
    let (file, start) = (world.add_hourly("Login", 3, 20), world.now());
    let throttle = Reply::text(429, "slow down").with_header("retry-after", "3600");
    world.loki.traffic().fault_next(1, is_push, Fault::answer(throttle));

    world.run().assert_failed("429");

    assert_eq!(world.now(), start);
    world.run().assert_caught_up();
    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_5xx_a_lost_reply_and_a_timeout_are_retried_with_the_same_bytes() {
    let world = World::new(&logins(""));
    let (file, pushes, clock) = (world.add_hourly("Login", 3, 20), record_pushes(&world), world.clock().clone());
    let timeout = Fault::alter(move |reply| {
        reply.ending = Ending::Silent;
        clock.advance(mins(1));
    });
    // A hook that answers hides the request from those after it, so the last to strike comes first.
    for (nth, fault) in
        [(4, timeout), (3, Fault::lose_reply()), (2, Fault::status(502, "")), (1, Fault::status(500, ""))]
    {
        world.loki.traffic().fault_nth(nth, is_push, fault);
    }

    assert_eq!(world.run().assert_caught_up().delivered(), 20);

    let pushes = pushes.lock();
    assert!(pushes.len() == 5 && pushes.iter().all(|(_, bytes)| *bytes == pushes[0].1), "{} pushes", pushes.len());
    world.assert_shows(&[&file]);
}

#[test]
fn when_the_second_of_three_pushes_fails_the_cursor_stays_before_it() {
    let world = World::new(&logins(""));
    let files = [5, 4, 3].map(|hours_ago| world.add_hourly("Login", hours_ago, 150));
    let marker = files[1].rows.request_id(0);
    let outage = world.loki.traffic().fault_every(move |push| holds(push, &marker), Fault::status(500, "oops"));

    world.run().assert_failed("500");

    let reached: Timestamp = world.checkpoints.cursor(LOGIN)["last_created"].as_str().unwrap().parse().unwrap();
    assert!(reached <= world.hour(3), "{reached} is past the second file's CreatedDate");
    outage.remove();
    world.run().assert_caught_up();
    world.assert_shows(&files.each_ref());
}

#[test]
fn a_push_that_is_too_large_for_the_gateway_the_grpc_hop_or_the_burst_is_halved() {
    type Limit = fn(&mut Settings);
    let limits: [(Limit, u16); 3] = [
        (|settings| settings.max_body_bytes = 10_000, 413),
        (|settings| settings.max_grpc_bytes = 40_000, 500),
        (|settings| settings.tenant_rate = Some(Rate { bytes_per_second: 40_000, burst_bytes: 60_000 }), 429),
    ];
    for (limit, status) in limits {
        let world = World::new(&logins(""));
        world.loki.configure(limit);
        let file = world.add_hourly("Login", 3, 110);

        assert_eq!(world.run().assert_caught_up().delivered(), 110);

        assert_eq!(world.loki.pushes()[0].status, status);
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_file_that_is_larger_than_a_default_lokis_burst_arrives_through_its_429s() {
    let world = World::new(&logins(""));
    let file = world.add_hourly("Login", 3, 14_000);

    world.run().assert_caught_up();

    assert!(world.loki.pushes().iter().any(|push| push.status == 429));
    world.assert_shows(&[&file]);
}

#[test]
fn a_server_without_structured_metadata_is_named_and_then_served() {
    let mut world = World::new(&logins(""));
    world.loki.configure(|settings| settings.allow_metadata = false);
    let file = world.add_hourly("Login", 3, 3);

    world.run().assert_failed("loki.structured_metadata: false");
    world.config["loki"]["structured_metadata"] = json!(false);
    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
    assert!(world.quarantine.objects().is_empty());
}

#[test]
fn with_no_slots_a_file_in_time_order_arrives_in_one_stream() {
    let mut world = World::new(&logins("interval: Daily"));
    world.config["loki"]["slots"] = json!(0);
    let file = world.add_daily(2000);

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
    assert!(world.loki.entries().iter().all(|entry| entry.label("slot").is_none()));
}
