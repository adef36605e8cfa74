//! Each guide, followed as it is written.

use std::collections::BTreeSet;
use std::fs::{self, File};

use serde_json::json;
use tidemark_standins::Api;
use tidemark_standins::api::{self, Item, Paging};
use tidemark_standins::loki::{Auth, Reading};
use tidemark_standins::salesforce::{self, Record};
use tidemark_tests::aws::Aws;
use tidemark_tests::process::ChildGuard;
use tidemark_tests::world::{Finished, Outcomes, World, days, hours, mins, wait_until};

use super::page::found;
use super::reader::Reader;
use crate::archive::Archived;
use crate::deployment::logql::Node;
use crate::deployment::tofu::Tofu;
use crate::deployment::tools::installed;
use crate::elf::{Files, ID, logins};
use crate::import::user::single_org;
use crate::investigating::{okta_event, saved, week};
use crate::operating::operator::Operator;

/// For a host that the guide says is never asked.
const CLOSED_PORT: &str = "http://127.0.0.1:1";
const QUARANTINE_KEY: &str = "Zm9yIHRoZSBndWlkZXMnIHRlc3RzIGFsb25lLCBvaz8=";

#[test]
fn connect_salesforce() {
    let mut reader = Reader::new("docs/salesforce.md");
    let file = reader.world.add_hourly("Login", 3, 2);
    reader.world.salesforce.insert("SetupAuditTrail", Record::at(reader.world.now() - mins(5)));
    reader.save_config();
    let printed = reader.run(0);
    assert!(printed.contains(&file.rows.request_id(1)) && printed.contains(r#""event_type":"SetupAuditTrail""#));

    reader.run(0);
    reader.save_config();
    reader.run_own("tidemark check", 0);
    // No certificate can be uploaded to the stand-in, which trusts one key.
    reader.world.write("key.pem", salesforce::private_key_pem());
    reader.world.salesforce.configure(|settings| settings.username = "tidemark@example.com".into());
    reader.run_own("tidemark doctor", 0);
}

#[test]
fn try_a_config() {
    let mut reader = Reader::new("docs/preview.md");
    let api =
        Api::new(reader.world.standin_clock(), api::Settings { paging: Paging::LinkHeader, ..Default::default() });
    let server = api.serve();
    api.add_all((1..=60).map(|id| Item::new(id, reader.world.now() - mins(1))));
    reader.replaced.insert("https://crm.example.com", server.url());
    reader.save_config();
    reader.run(0);
    assert!(!reader.world.folder().join(".tidemark").exists());
}

#[test]
fn ship_saved_files() {
    let mut reader = Reader::new("docs/ship.md");
    let now = reader.world.now();
    reader.run(0);

    reader.world.write("LoginHistory.csv", saved::logins("01/07/2026 10:00:00"));
    assert!(reader.run(0).contains(r#""timestamp":"2026-07-01T09:00:00."#));

    let event = okta_event(now, "00u1", "ann@example.com", "user.session.start", "SUCCESS");
    reader.world.write("okta.json", event.to_string());
    reader.replaced.insert("https://example.okta.com", CLOSED_PORT.into());
    reader.save_config();
    assert!(reader.run(0).contains(r#""user_name":"ann@example.com""#));
}

#[test]
fn redact_and_reduce() {
    let mut reader = Reader::new("docs/shaping.md");
    reader.save_config();
    let printed = reader.run(0);
    assert!(["@example.com", "203.0.113.7", "sample-0005"].iter().all(|hidden| !printed.contains(hidden)));

    reader.variables.insert("QUARANTINE_KEY", QUARANTINE_KEY.into());
    reader.save_config();
    let logins = reader.run_own("tidemark ship samples/Login.csv", 0);
    let statuses = found(r#""LOGIN_STATUS":"(\w+)""#, &logins);
    assert_eq!(statuses, ["LOGIN_NO_ERROR", "other", "other", "LOGIN_NO_ERROR", "LOGIN_NO_ERROR"]);
    assert!(logins.contains(r#""USER_ID":"005Ex00000Ann01""#));
    reader.world.add_hourly("URI", 3, 1000);
    let sampled = found(r#"("event_type":"URI")"#, &reader.run_own("tidemark run", 0)).len();
    assert!((50..150).contains(&sampled), "{sampled}");
}

#[test]
fn keep_an_archive() {
    let mut reader = Reader::with_config("docs/archive.md", World::in_real_time(&logins("settle_window: 0")));
    let first = reader.world.add_hourly("Login", 5, 120);
    reader.run(0);
    reader.save_config();
    reader.run(0);
    let files = reader.run_own("cd archive && find * -type f", 0);
    for start in found(r"(?m)^(\S+?(?:dt=|\.json))", &reader.take("text").text) {
        assert!(files.contains(start), "{start} is not in {files}");
    }
    reader.run(0);
    reader.run(0);
    // `archive::layout` runs it.
    reader.take("sql");

    let (second, outage) = (reader.world.add_hourly("Login", 3, 300), reader.world.take_loki_down());
    reader.run(0);
    outage.remove();
    assert_eq!(reader.world.loki.erase(|_| true), 120);
    reader.run(0);
    reader.world.assert_shows(&[&first, &second]);

    reader.run_own("touch -d '402 days ago' archive/data/expired", 0);
    reader.run(0);
    reader.run_own("tidemark archive verify", 0);
    assert_eq!(reader.world.archived().len(), 420);
}

#[test]
fn load_history() {
    let mut reader = Reader::with_config("docs/backfill.md", World::in_real_time(&logins("")));
    let files = [30, 60, 90].map(|hours_ago| reader.world.add_hourly("Login", hours_ago, 400));
    reader.run(0);
    assert_eq!(reader.world.loki.stored_count(), 0);
    reader.run(0);
    reader.world.assert_delivered_once(&files.each_ref());

    assert!(reader.run(0).contains("backfill/elf/"));
    assert!(!reader.run_own("tidemark state show", 0).contains("backfill/elf/"));
}

#[test]
fn investigate_a_user() {
    let mut reader = Reader::with_config("docs/investigate.md", week("", Archived::add_archive));
    reader.run(0);
    assert_eq!(found(r"(ann-\d)", &reader.run_own("cat ann.csv", 0)), ["ann-1", "ann-2", "ann-3", "ann-4"]);
    let of_the_address = reader.run(0);
    assert_eq!(BTreeSet::from_iter(found(r"((?:ann|bo)-\d)", &of_the_address)), ["ann-1", "ann-3", "bo-1"].into());
    assert!(Node::parse_each(&[reader.take("logql").text.trim().to_owned()])[0].is_valid());

    reader.replaced.insert("https://crm.example.com", CLOSED_PORT.into());
    reader.save_config();
    let (actor, client) = (json!({"login": "Cy"}), json!({"ip": "192.0.2.9"}));
    let record =
        json!({"time": reader.world.now(), "actor": actor, "client": client, "type": "pay", "result": "ERR_7"});
    reader.world.write("crm.json", record.to_string());
    reader.run_own("tidemark ship --source crm crm.json", 0);
    let entry = reader.world.loki.entries().into_iter().find(|entry| entry.line.contains("ERR_7")).unwrap();
    let common = ["user_name", "source_ip", "action", "outcome"].map(|name| &entry.metadata[name]);
    assert_eq!(common, ["cy", "192.0.2.9", "pay", "failure"]);
}

#[test]
fn prove_that_nothing_is_missing() {
    let mut world = World::in_real_time(&logins("interval: Hourly, lookback: 2d"));
    world.add_archive();
    // The guide's reader waits for Loki's flush between the commands.
    world.loki.configure(|settings| settings.query_ingesters_within = days(2));
    world.config["loki"]["visible_after"] = json!(0);
    let file = world.add_hourly("Login", 5, 1200);
    world.run().assert_caught_up();
    world.loki.erase(|entry| (500..510).any(|row| entry.line.contains(&file.rows.request_id(row))));
    let mut reader = Reader::with_config("docs/audit.md", world);

    reader.run(1);
    reader.run(0);
    reader.world.assert_shows(&[&file]);
    reader.run(0);
    reader.run_own("grep -q 'compared 1,200 records' report.html", 0);

    reader.save_config();
    reader.save_config();
    let login = |password: &str| Auth::Basic { user: "123456".into(), password: password.into() };
    reader.world.loki.configure(|loki| (loki.auth, loki.reading) = (login("to-write"), Reading::As(login("to-read"))));
    reader.variables.extend([("LOKI_WRITE_TOKEN", "to-write".into()), ("LOKI_READ_TOKEN", "to-read".into())]);
    assert!(reader.run_own("tidemark audit --from 1d", 0).contains("Complete"));
}

#[test]
fn handle_the_quarantine() {
    let world = World::in_real_time(&logins(""));
    world.add_ancient(3, &["old-1", "old-2"]);
    assert_eq!(world.run().quarantined(), 2);
    let mut reader = Reader::with_config("docs/quarantine.md", world);
    reader.run(0);
    assert!(reader.run(0).contains("old-2"));
    reader.world.loki.configure(|settings| settings.max_age = days(30));
    reader.save_config();
    reader.run(0);
    reader.world.assert_shown(ID, ["old-1", "old-2", "recent3"]);

    reader.world.sources = logins("transforms: [{action: mask, fields: [USER_NAME]}]");
    reader.variables.insert("QUARANTINE_KEY", QUARANTINE_KEY.into());
    reader.save_config();
    let rows = format!("EVENT_TYPE,TIMESTAMP_DERIVED,USER_NAME\nLogin,{},one too many,ann\n", reader.world.now());
    reader.world.write("ragged.csv", rows);
    reader.run_own("tidemark ship ragged.csv", 1);
    let script = reader.take("python").text;
    reader.world.write("decrypt.py", script);
    let (object, python) = ("cat aside/items/*/*.json", installed("moto").join("bin/python"));
    assert!(!reader.run_own(object, 0).contains("one too many"));
    assert!(reader.run_own(&format!("{object} | '{}' decrypt.py", python.display()), 0).contains("one too many"));
}

#[test]
fn deploy_to_aws() {
    let (mut reader, tofu) = (Reader::new("docs/deployment.md"), Tofu::new("infra/example", &Aws::connect()));
    std::os::unix::fs::symlink(tofu.path("infra"), reader.world.folder().join("infra")).unwrap();
    assert!(reader.run(0).contains("is valid"));

    let script = reader.take("sh").text;
    let (slow, quick): (Vec<_>, Vec<_>) = script.lines().partition(|it| it.starts_with("tofu") || it.ends_with(".py"));
    assert_eq!(slow, ["infra/package.py", "tofu init", "tofu apply"]);
    reader.run_own(&quick.join("\n"), 0);

    let config = fs::read_to_string(tofu.path("infra/example/tidemark.yaml")).unwrap();
    let needed = BTreeSet::from_iter(found(r"(?m)^[^#\n]*\$\{aws-sm:([^#}]+)", &config));
    assert_eq!(BTreeSet::from_iter(found(r"create-secret --name (\S+)", &reader.take("sh").text)), needed);

    tofu.write("infra/example/tidemark.yaml", format!("{config}{}", reader.take("yaml").text));
    tofu.add_zips(&["audit", "eventlogfile", "eventlog-objects", "monitor"], "x86_64");
    tofu.succeed(&["get"]);
    let plan = tofu.plan();
    assert_eq!(plan.only("aws_sns_topic_subscription")["endpoint"], "ops@example.com");
    let archive = plan.archive();
    assert!(["aws_s3_bucket_lifecycle_configuration", "aws_kms_key"].iter().all(|kind| archive.has(kind)));
}

#[test]
fn run_on_a_server() {
    let mut reader = Reader::with_config("docs/server.md", World::in_real_time(&logins("lookback: 3d")));
    let file = reader.world.add_hourly("Login", 2, 5);
    reader.replaced.insert("127.0.0.1:9464", "127.0.0.1:0".into());
    let (script, log) = (reader.take("sh").text, reader.world.write("log", ""));
    let watch = ChildGuard::spawn(reader.shell(&format!("exec {script}")).stdout(File::create(&log).unwrap()));
    let address = || found(r"on http://(\S+)\n", &fs::read_to_string(&log).unwrap()).concat();
    wait_until("it listens", || !address().is_empty());
    reader.replaced.insert("127.0.0.1:9464", address());
    let scrape = reader.take("sh");
    let metrics = || Finished::of(&mut reader.shell(&scrape.text)).stdout;
    wait_until("the feed has caught up", || metrics().contains("\ntidemark_healthy 1"));
    scrape.assert_printed(&metrics());
    wait_until("the rows have arrived", || reader.world.shown(ID).contains(&file.rows.request_id(4)));
    drop(watch);

    assert!(reader.take("yaml").text.contains(&address()), "Prometheus scrapes where it listens");
    reader.pass_over("sudo useradd");
    reader.pass_over("sudo systemd-run");
    let crontab = reader.take("crontab").text;
    let jobs = found(r"/usr/local/bin/(.+)", &crontab);
    assert_eq!(jobs.len(), 3);
    reader.run_own(&jobs.join("\n"), 0);
    reader.pass_over("docker");
    reader.pass_over("kubectl");
}

#[test]
fn the_runbooks_opening() {
    let world = World::since(hours(2), &logins(""));
    world.add_hourly("Login", 3, 5);
    world.run().assert_caught_up();
    world.reach_the_present();
    let mut reader = Reader::with_config("docs/runbook.md", world);
    assert!(reader.run(1).contains("elf:Login: stalled"));
    // `operating::runbook` follows each of its sections.
    reader.stop();
}

#[test]
fn leave_sf2loki() {
    let mut reader = Reader::with_config("docs/sf2loki.md", World::in_real_time(""));
    let world = &reader.world;
    let [shipped, new] = [5, 3].map(|hours_ago| world.add_hourly("Login", hours_ago, 2));
    let position = json!({"last_created": world.hour(4), "ids": [shipped.id]});
    world.write("config.yaml", single_org(world, "eventlogfile: {enabled: true, event_types: [Login]}"));
    world.write("state.json", json!({"eventlogfile:Login": position.to_string()}).to_string());

    reader.run(0);
    reader.world.loki.erase(|entry| entry.label("source") == Some("doctor"));
    reader.run(0);

    reader.world.assert_shows(&[&new]);
}
