//! OTLP/HTTP as a destination.

use serde_json::{Value, json};
use tidemark_core::operate::Flag;
use tidemark_standins::otlp::{self, LOGS_PATH};
use tidemark_standins::{Collector, Fault, Reply, Request, Server, any_request};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use crate::archive::Archived;
use crate::elf::{Files, ID, LOGIN, csv, logins};
use crate::operating::operator::{Operator, Says};

pub(crate) fn join(world: &mut World) -> (Collector, Server) {
    let collector = Collector::new(world.standin_clock());
    let server = collector.serve();
    world.config["otlp"] = json!({"url": server.url()});
    (collector, server)
}

fn alone(mut world: World) -> (World, Collector, Server) {
    (world.config["loki"], world.sources) = (Value::Null, logins(""));
    let (collector, server) = join(&mut world);
    (world, collector, server)
}

pub(crate) fn ids(collector: &Collector) -> Vec<String> {
    let id = |log: otlp::Log| serde_json::from_str::<Value>(&log.body).unwrap()[ID].as_str().map(str::to_owned);
    let mut ids = Vec::from_iter(collector.logs().into_iter().filter_map(id));
    ids.sort();
    ids
}

#[test]
fn it_gets_what_loki_gets_in_opentelemetrys_own_terms() {
    let mut world = World::new(&logins("metadata_fields: [USER_NAME]"));
    let (collector, _server) = join(&mut world);
    world.add_hourly("Login", 3, 2500);

    assert_eq!(world.run().assert_caught_up().delivered(), 2500);

    let mut logs = collector.logs();
    logs.sort_by_key(|log| log.time);
    assert_eq!(logs.len(), 2500);
    for (log, entry) in logs.into_iter().zip(world.loki.entries()) {
        let mut resource = json!(*entry.labels);
        resource.as_object_mut().unwrap().retain(|name, _| !["job", "service_name", "slot"].contains(&&**name));
        resource["service.name"] = json!("tidemark");
        let severity = match json!(entry.metadata)["level"].as_str().unwrap() {
            "info" => (9, "INFO"),
            "warn" => (13, "WARN"),
            _ => (17, "ERROR"),
        };
        assert_eq!((log.time, &log.body, log.observed_unix_nanos), (entry.timestamp, &entry.line, 0));
        assert_eq!((json!(log.resource), json!(log.attributes)), (resource, json!(entry.metadata)));
        assert_eq!((log.severity.0, &*log.severity.1), severity);
    }
    assert!(collector.traffic().requests().iter().all(|request| request.path == LOGS_PATH));
}

#[test]
fn lokis_limits_are_not_its_own() {
    let (world, collector, _server) = alone(World::new(""));
    world.add_text(3, csv(&[("old", world.now() - days(400), ""), ("long", world.hour(3), &"x".repeat(2 << 20))]));

    assert_eq!(world.run().assert_caught_up().quarantined(), 0);

    assert_eq!(ids(&collector), ["long", "old"]);
    assert!(collector.logs().iter().any(|log| log.body.len() > 2 << 20));
}

#[test]
fn a_200_with_rejected_records_sets_its_request_aside_and_a_replay_sends_it_to_otlp_alone() {
    let mut world = World::in_real_time(&logins(""));
    let (collector, _server) = join(&mut world);
    collector.configure(|settings| settings.rejects = Some("unwanted".to_owned()));
    world.add_text(3, csv(&[("a", world.hour(3), ""), ("b", world.hour(3), "unwanted")]));

    world.cli(&["run"]).assert_status(0).says(&["2 quarantined"]);
    assert_eq!((collector.traffic().requests().len(), world.flags(LOGIN)), (1, vec![Flag::Quarantined]));
    world.cli(&["quarantine", "list"]).says(&["2 entries for otlp", "rejected 1 of these 2 records", "not wanted"]);
    let block = world.config["otlp"].take();
    world.cli(&["quarantine", "replay"]).assert_status(1).says(&["its entries are for `otlp`"]);

    world.config["otlp"] = block;
    collector.configure(|settings| settings.rejects = None);
    world.cli(&["quarantine", "replay"]).assert_status(0).says(&["2 delivered"]);

    let logs = collector.logs();
    assert_eq!(ids(&collector), ["a", "a", "b"]);
    assert!(logs[1..].contains(&logs[0]));
    world.assert_nothing_sent_twice();
    assert_eq!((world.quarantine.objects().len(), world.flags(LOGIN)), (0, vec![]));
}

#[test]
fn each_answer_is_taken_for_what_it_says() {
    let json = |body: &str| Reply::new(200, "application/json", body.to_owned());
    // How many requests it takes, how many records are set aside, and any error.
    let answers: [(Reply, usize, u64, Option<&str>); 13] = [
        (otlp::success(0, "a warning"), 1, 0, None),
        (Reply::empty(204), 1, 0, None),
        (json(r#"{"partialSuccess":{}}"#), 1, 0, None),
        (json(r#"{"partialSuccess":{"rejectedLogRecords":"1"}}"#), 1, 2, None),
        (otlp::error(400, "entry too far behind"), 1, 2, None),
        (otlp::error(503, "try later"), 2, 0, None),
        (otlp::error(429, "slow down").with_header("retry-after", "20"), 2, 0, None),
        (otlp::error(500, "permanent"), 1, 0, Some("answered 500: permanent")),
        (Reply::new(200, "text/html", "<html>Sign in</html>"), 1, 0, Some("no OTLP reply")),
        (json(r#"{"error":"no route"}"#), 1, 0, Some("no OTLP reply")),
        (Reply::empty(260), 1, 0, Some("no OTLP reply")),
        (Reply::text(400, "Bad Request"), 1, 0, Some("`otlp.url`")),
        (Reply::empty(307).with_header("location", "/elsewhere"), 1, 0, Some("redirects are not followed")),
    ];
    for (answer, requests, quarantined, error) in answers {
        let (world, collector, _server) = alone(World::new(""));
        world.add_hourly("Login", 3, 2);
        collector.traffic().fault_next(1, any_request, Fault::answer(answer));

        let reply = world.run();

        error.map_or_else(|| reply.assert_caught_up(), |words| reply.assert_failed(words));
        assert_eq!((collector.traffic().requests().len(), reply.quarantined()), (requests, quarantined), "{reply:?}");
        world.run().assert_caught_up();
        assert_eq!(ids(&collector).len(), if error.is_some() || requests > 1 { 2 } else { 0 });
    }
}

#[test]
fn a_bare_200_counts_only_from_a_receiver_that_refuses_nonsense() {
    let (world, collector, _server) = alone(World::new(""));
    world.add_hourly("Login", 3, 2);
    let no_route = collector.traffic().fault_every(any_request, Fault::answer(Reply::empty(200)));
    world.run().assert_failed("something else answered");

    no_route.remove();
    collector.traffic().fault_every(any_request, Fault::alter(|reply| drop(reply.headers.remove("content-type"))));
    world.run().assert_caught_up();

    assert_eq!(ids(&collector).len(), 2);
}

#[test]
fn a_request_that_is_too_large_is_halved_down_to_the_one_entry_that_is() {
    let (world, collector, _server) = alone(World::new(""));
    collector.configure(|settings| settings.max_body_bytes = 20_000);
    let file = world.add_hourly("Login", 4, 300);
    world.add_text(3, csv(&[("long", world.hour(3), &"x".repeat(30_000))]));

    assert_eq!(world.run().assert_caught_up().quarantined(), 1);

    assert_eq!(
        (ids(&collector).len(), world.quarantine.values(ID)),
        (file.rows.request_ids().len(), vec!["long".into()])
    );
}

#[test]
fn without_an_archive_the_cursor_waits_for_both_and_with_one_each_has_its_own_position() {
    let mut world = World::new(&logins(""));
    let (collector, _server) = join(&mut world);
    let first = world.add_hourly("Login", 4, 2);
    let outage = collector.traffic().fault_every(any_request, Fault::answer(otlp::error(503, "down")));
    world.run().assert_failed("the OTLP receiver answered 503");

    world.add_archive();
    let second = world.add_hourly("Login", 3, 2);
    assert_eq!(world.run().assert_caught_up().feed(LOGIN).owed, 4);
    world.assert_shows(&[&first, &second]);
    world.advance(hours(1));
    world.run().assert_caught_up();
    assert!(world.health_of(LOGIN).causes[&Flag::Owed].starts_with("`otlp` lacks 4 records"));

    outage.remove();
    let pushes = world.loki.pushes().len();
    world.advance(mins(15));
    world.run().assert_caught_up();
    assert_eq!((ids(&collector).len(), world.loki.pushes().len(), world.flags(LOGIN)), (4, pushes, vec![]));
}

#[test]
fn one_that_is_added_to_an_archive_starts_at_its_head_and_restore_sends_the_rest() {
    let mut world = World::in_real_time(&logins(""));
    world.add_archive();
    world.add_hourly("Login", 4, 2);
    world.cli(&["run"]).assert_status(0);
    let (collector, _server) = join(&mut world);
    world.add_hourly("Login", 3, 3);
    world.cli(&["run"]).assert_status(0);
    assert_eq!(ids(&collector).len(), 3);

    let to = world.hour(3).to_string();
    world.cli(&["archive", "restore", "--from", "1d", "--to", &to, "--destination", "otlp"]).assert_status(0);

    assert_eq!(ids(&collector), world.shown(ID));
    world.assert_nothing_sent_twice();
}

#[test]
fn the_doctor_and_the_monitor_know_it_and_its_token_is_never_shown() {
    let (mut world, collector, server) = alone(World::in_real_time(""));
    collector.configure(|settings| settings.authorization = Some("Bearer right-token".to_owned()));
    let token = world.write("token", "wrong-token");
    world.config["otlp"]["headers"] = json!({"Authorization": format!("Bearer ${{file:{}}}", token.display())});
    world.add_hourly("Login", 3, 2);
    for command in ["doctor", "run"] {
        let said = world.cli(&[command]).assert_status(1).says(&["answered 401", "`otlp.headers`"]);
        assert!(!format!("{said:?}{}", world.checkpoints.get(LOGIN)).contains("wrong-token"));
    }

    world.write("token", "right-token");
    world.cli(&["doctor"]).assert_status(0).says(&["ok otlp, push"]);
    assert!(!world.cli(&["run"]).assert_status(0).stdout.contains("REQUEST_ID"), "nothing is printed");
    world.cli(&["monitor"]).assert_status(0);
    assert!(collector.logs().iter().any(|log| log.resource["event_type"] == "health"));

    collector
        .traffic()
        .fault_every(|request: &Request| request.uri().path() == "/own/logs", Fault::answer(otlp::success(0, "")));
    world.config["otlp"]["url"] = json!(server.url() + "/own/logs");
    world.cli(&["doctor"]).assert_status(0);
    world.config["otlp"]["url"] = json!("http://collector.invalid:4318");
    world.cli(&["check"]).assert_status(2).says(&["otlp.url", "allow_http"]);
}
