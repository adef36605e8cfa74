//! The two real function binaries, under AWS's emulator.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::loki::{Keep, Settings};
use tidemark_standins::salesforce::{ApexLog, Record, is_next_page, is_query};
use tidemark_tests::process::peak_rss_bytes;
use tidemark_tests::world::{Storage, World, hours, mins, secs, wait_until};

use super::feed::{APEX, BIG, EVENT_LOG, Feed, LOGIN_HISTORY, row, source};

const OBJECTS_FUNCTION: &str = "tidemark-eventlog-objects";
const APEX_FUNCTION: &str = "tidemark-apexlog";

fn caught_up(key: &str, delivered: u64) -> Value {
    json!({"key": key, "outcome": "caught_up", "delivered": delivered, "quarantined": 0, "error": null})
}

#[test]
fn the_objects_function_delivers_each_kind_and_a_second_invocation_sends_nothing() {
    let settings = "objects: [LoginEvent, LoginEventLog, LoginHistory], lookback: 3h";
    let world = World::in_real_time(&source(settings)).stored_in(Storage::Aws);
    let kinds = [BIG, EVENT_LOG, LOGIN_HISTORY];
    for kind in kinds {
        let record = |number: i32| Record::at(world.now() - hours(2)).set(kind.mark, number.to_string());
        world.salesforce.insert_all(kind.object, (0..30).map(record));
    }
    let function = world.deploy(OBJECTS_FUNCTION, 120);

    for delivered in [30, 0] {
        let feeds = kinds.map(|kind| caught_up(&format!("audit:{}", kind.object), delivered));
        assert_eq!(function.invoke(json!({"source": "audit"})), json!({"source": "audit", "feeds": feeds}));
    }

    let one = function.invoke(json!({"source": "audit", "feed": "LoginEvent"}));
    assert_eq!(one["feeds"], json!([caught_up("audit:LoginEvent", 0)]));
    let wrong = function.invoke(json!({"source": "audit", "feed": "LoginHistroy"}));
    assert!(wrong["errorMessage"].as_str().unwrap().contains("did you mean `LoginHistory`"), "{wrong}");
    assert_eq!((world.loki.stored_count(), world.loki.accepted_count()), (90, 90));
    assert_eq!(world.salesforce.usage().logins, 1, "a warm function keeps its token");
}

#[test]
fn the_apexlog_function_delivers_logs_and_a_second_invocation_sends_nothing() {
    let feed = Feed::in_real_time(APEX, "");
    let logs = feed.add_many("log", 5, feed.now() - mins(30), secs(1));
    let function = feed.deploy(APEX_FUNCTION, 120);

    for delivered in [5, 0] {
        let reply = json!({"source": "debug", "feeds": [caught_up("debug", delivered)]});
        assert_eq!(function.invoke(json!({"source": "debug"})), reply);
    }

    feed.assert_delivered_once(logs);
}

#[test]
fn a_cold_function_sweeps_from_the_ledger_that_another_left_in_s3() {
    for (kind, binary, name) in [(BIG, OBJECTS_FUNCTION, "audit"), (APEX, APEX_FUNCTION, "debug")] {
        let feed = Feed::in_real_time(kind, "sweep_after: 2m");
        let invoke = || feed.deploy(binary, 120).invoke(json!({"source": name}))["feeds"].clone();
        feed.add(row("R2", feed.now() - mins(20)));
        assert_eq!(invoke(), json!([caught_up(&feed.key(), 1)]));
        feed.add(row("R1", feed.now() - mins(21)));
        // Sweeps fall due by Salesforce's clock, so the test need not wait.
        feed.salesforce.configure(|settings| settings.clock_skew = mins(3));

        assert_eq!(invoke(), json!([caught_up(&feed.key(), 1)]));

        feed.assert_delivered_once(["R1", "R2"]);
        assert_eq!(feed.late_rows(), 1);
    }
}

#[test]
fn sigkill_of_the_function_inside_a_newest_first_window_loses_nothing() {
    let feed = Feed::in_real_time(BIG, "");
    feed.salesforce.configure(|settings| settings.page_size = 25);
    let rows = feed.add_many("row", 100, feed.now() - mins(30), secs(1));
    // A quick first page would wait for the second, to share its push.
    feed.salesforce.traffic().fault_next(1, is_query, Fault::delay(Duration::from_secs(1)));
    let silence = feed.salesforce.traffic().fault_next(1, is_next_page, Fault::never_reply());
    let function = feed.deploy(OBJECTS_FUNCTION, 200);
    let invoke = || function.invoke(json!({"source": "audit"}));

    let killed = thread::scope(|scope| {
        let invocation = scope.spawn(invoke);
        let is_committed = || feed.checkpoints.cursor(&feed.key())["resume"].is_object();
        wait_until("page 1 is committed", || silence.hits() == 1 && is_committed());
        function.kill_function();
        invocation.join().unwrap()
    });

    assert_eq!(killed["errorType"], "Runtime.ExitError", "{killed}");
    // Spares the test the minutes that are left of the lease.
    feed.checkpoints.set(&feed.key(), "lease_until", feed.now().as_millisecond() - 1);
    assert_eq!(invoke()["feeds"][0]["outcome"], "caught_up");
    feed.assert_delivered_once(rows);
}

#[test]
fn a_big_objects_backlog_of_150_mb_is_delivered_within_128_mb() {
    let feed = Feed::in_real_time(BIG, "");
    feed.loki.configure(|settings| *settings = Settings { keep: Keep::Hashes, ..Settings::without_rate_limits() });
    let (start, padding) = (feed.now() - mins(40), "x".repeat(2000));
    let record = |number| Record::at(start + secs(1) * number / 100).set(BIG.mark, &*padding);
    feed.salesforce.insert_all(BIG.object, (0..75_000).map(record));
    let function = feed.deploy(OBJECTS_FUNCTION, 900);

    let reply = function.invoke(json!({"source": "audit"}));

    assert_eq!(reply["feeds"], json!([caught_up(&feed.key(), 75_000)]));
    assert_eq!(feed.loki.stored_count(), 75_000);
    let peak = peak_rss_bytes(function.function_pid().unwrap()).unwrap();
    assert!(peak < 128_000_000, "{peak} bytes were resident");
}

#[test]
fn several_logs_of_20_mb_are_delivered_within_128_mb() {
    let feed = Feed::in_real_time(APEX, "");
    feed.loki.configure(|settings| *settings = Settings { keep: Keep::Hashes, ..Settings::without_rate_limits() });
    let log = ApexLog::new(feed.now() - mins(30), "12:00:00.0 (1)|HEAP_ALLOCATE|[79]|Bytes:3\n".repeat(475_000));
    for _ in 0..8 {
        feed.salesforce.add_apex_log(log.clone());
    }
    let function = feed.deploy(APEX_FUNCTION, 900);

    let reply = function.invoke(json!({"source": "debug"}));

    assert_eq!(reply["feeds"][0]["outcome"], "caught_up", "{reply}");
    assert_eq!(feed.loki.stored_count(), 8 * 77);
    let peak = peak_rss_bytes(function.function_pid().unwrap()).unwrap();
    assert!(peak < 128_000_000, "{peak} bytes were resident");
}
