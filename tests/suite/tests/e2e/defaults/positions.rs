//! A position belongs to one origin and one destination, and lies beside its config.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tidemark_standins::api::{Item, Settings};
use tidemark_standins::salesforce::{self, Record};
use tidemark_standins::{Api, Server};
use tidemark_tests::process;
use tidemark_tests::world::{Finished, Outcomes, Storage, World, days, hours, mins, secs};

use crate::cosmos::Shop;
use crate::elf::{Files, LOGIN, logins};

const AUDIT: &str = "audit: {type: eventlog_objects, objects: [SetupAuditTrail]}";
const AUDIT_KEY: &str = "audit:SetupAuditTrail";

fn add_rows(org: &salesforce::Salesforce, prefix: &str, count: i32) -> Vec<String> {
    let add = |number: i32| {
        let mark = format!("{prefix}{number}");
        org.insert("SetupAuditTrail", Record::at(org.now() - mins(50) + secs(30) * number).set("Display", &*mark));
        mark
    };
    (0..count).map(add).collect()
}

fn api_with(world: &World, items: i32) -> (Api, Server) {
    let api = Api::new(world.standin_clock(), Settings::default());
    api.add_all((1..=items).map(|id| Item::new(id, world.now() - mins(30))));
    let server = api.serve();
    (api, server)
}

fn read_from(world: &mut World, api: &Api, server: &Server) {
    let url = format!("{}{}", server.url(), api.settings().path());
    let watermark = json!({"type": "integer", "from": "id", "param": "since", "max_jump": 1000});
    let source = json!({"type": "http", "url": url, "items_field": "data.items", "id_field": "id",
        "timestamp_field": "created_at", "watermark": watermark, "paging": {"type": "watermark"}});
    world.sources = format!("crm: {source}");
}

fn printed(world: &mut World, arguments: &[&str]) -> usize {
    let loki = world.config["loki"].take();
    let lines = world.cli(arguments).assert_status(0).json_lines().len();
    world.config["loki"] = loki;
    lines
}

/// Takes out of a checkpoint what the first release did not write.
fn as_released(file: &Path) {
    let mut item: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    item.as_object_mut().unwrap().retain(|name, _| name != "origin" && name != "delivered");
    fs::write(file, item.to_string()).unwrap();
}

fn run_from(folder: &Path, config: &Path) -> Finished {
    fs::create_dir_all(folder).unwrap();
    Finished::of(process::command("tidemark").current_dir(folder).arg("--config").arg(config).arg("run"))
}

/// A config in a folder of its own, which says nothing of where state is kept.
fn homed(world: &mut World, name: &str) -> std::path::PathBuf {
    (world.config["state"], world.config["quarantine"]) = (Value::Null, Value::Null);
    fs::create_dir_all(world.folder().join(name)).unwrap();
    world.write(&format!("{name}/tidemark.yaml"), world.config_text())
}

#[test]
fn what_a_trial_run_printed_reaches_loki_once_that_is_added() {
    for storage in Storage::BOTH {
        let mut world = World::in_real_time("elf: {type: eventlogfile}").stored_in(storage);
        let file = world.add_hourly("Login", 3, 70);
        assert_eq!(printed(&mut world, &["run"]), 70);
        assert_eq!(printed(&mut world, &["run"]), 0, "printing has a position too");

        world.cli(&["run"]).assert_status(0);

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn loki_starts_where_the_trial_did_though_it_is_added_hours_later() {
    let mut world = World::new(AUDIT);
    let marks = add_rows(&world.salesforce, "row", 7);
    let loki = world.config["loki"].take();
    assert_eq!(world.run().delivered(), 7);
    world.advance(hours(5));
    world.config["loki"] = loki;

    world.run().assert_caught_up();

    world.assert_shown("Display", marks);
}

#[test]
fn after_weeks_of_printing_loki_gets_the_last_days() {
    let mut world = World::new(AUDIT);
    let loki = world.config["loki"].take();
    world.run().assert_caught_up();
    world.advance(days(20));
    let marks = add_rows(&world.salesforce, "row", 2);
    assert_eq!(world.run().delivered(), 2);
    world.advance(days(3));
    world.config["loki"] = loki;

    world.run().assert_caught_up();

    world.assert_shown("Display", marks);
}

#[test]
fn printing_beside_a_running_feed_takes_nothing_from_loki() {
    let mut world = World::in_real_time(AUDIT);
    world.cli(&["run"]).assert_status(0);
    let marks = add_rows(&world.salesforce, "row", 9);
    let before = world.checkpoints.get(AUDIT_KEY);

    assert_eq!(printed(&mut world, &["run"]), 9);

    assert_eq!(world.checkpoints.get(AUDIT_KEY), before);
    world.cli(&["run"]).assert_status(0);
    world.assert_shown("Display", marks);
}

#[test]
fn a_backfill_that_was_printed_first_reaches_loki() {
    let mut world = World::in_real_time(&logins(""));
    let file = world.add_hourly("Login", 30, 70);
    let from = world.hour(40).to_string();
    let backfill = ["backfill", "elf", "--from", &from];
    assert_eq!(printed(&mut world, &backfill), 70);

    world.cli(&backfill).assert_status(0);

    world.assert_delivered_once(&[&file]);
}

#[test]
fn printing_goes_on_from_a_released_checkpoint_and_leaves_it_as_it_is() {
    let mut world = World::new(AUDIT);
    let mut marks = add_rows(&world.salesforce, "early", 5);
    world.run().assert_caught_up();
    as_released(&world.folder().join("state/audit%3ASetupAuditTrail.json"));
    let loki = world.config["loki"].take();
    marks.extend(add_rows(&world.salesforce, "late", 3));

    world.advance(hours(2));
    assert_eq!(world.run().assert_caught_up().delivered(), 3, "its sweep knows what was sent before");

    world.config["loki"] = loki;
    world.run().assert_caught_up();
    world.assert_shown("Display", marks);
    world.assert_nothing_sent_twice();
}

#[test]
fn state_commands_without_loki_act_on_the_position_of_printing() {
    let mut world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 3, 4);
    world.cli(&["run"]).assert_status(0);
    as_released(&world.folder().join("state/elf%3ALogin.json"));
    let before = world.checkpoints.get(LOGIN);
    world.config["loki"] = Value::Null;
    assert_eq!(world.cli(&["run"]).assert_status(0).stdout, "");

    world.cli(&["state", "delete", LOGIN]).assert_status(0);

    assert_eq!(world.cli(&["run"]).assert_status(0).json_lines().len(), 4);
    assert_eq!(world.checkpoints.get(LOGIN), before);
}

#[test]
fn a_run_from_another_folder_goes_on_where_the_last_one_stopped() {
    for state in [Value::Null, json!("kept/here")] {
        let mut world = World::in_real_time(&logins(""));
        let file = world.add_hourly("Login", 3, 6);
        homed(&mut world, "etc");
        world.config["state"] = state;
        let config = world.write("etc/tidemark.yaml", world.config_text());

        run_from(&world.folder().join("one"), &config).assert_status(0);
        run_from(&world.folder().join("two"), &config).assert_status(0);

        world.assert_delivered_once(&[&file]);
        assert_eq!(fs::read_dir(world.folder().join("one")).unwrap().count(), 0);
    }
}

#[test]
fn state_that_the_release_left_in_the_working_folder_serves_every_later_run() {
    let mut world = World::in_real_time(&logins(""));
    let file = world.add_hourly("Login", 3, 6);
    let (first, config) = (homed(&mut world, "cron"), homed(&mut world, "etc"));
    let cron = world.folder().join("cron");
    run_from(&cron, &first).assert_status(0);
    as_released(&cron.join(".tidemark/state/elf%3ALogin.json"));

    for folder in [&cron, &world.folder().join("elsewhere"), &cron] {
        run_from(folder, &config).assert_status(0);
    }
    // As in a container, which keeps only its working folder.
    fs::remove_dir_all(world.folder().join("etc/.tidemark")).unwrap();
    run_from(&cron, &config).assert_status(0);

    world.assert_delivered_once(&[&file]);
}

#[test]
fn released_state_in_two_places_is_an_error_that_names_both() {
    let mut world = World::in_real_time(&logins(""));
    let configs = ["cron", "etc"].map(|name| homed(&mut world, name));
    for config in &configs {
        run_from(config.parent().unwrap(), config).assert_status(0);
        as_released(&config.with_file_name(".tidemark/state/elf%3ALogin.json"));
    }

    let run = run_from(&world.folder().join("cron"), &configs[1]).assert_status(2);

    assert!(run.stderr.contains("cron/.tidemark/state") && run.stderr.contains("etc/.tidemark/state"), "{run:?}");
}

#[test]
fn another_configs_state_in_the_working_folder_is_left_alone() {
    let mut world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 3, 6);
    let [one, two] = ["one", "two"].map(|name| homed(&mut world, name));
    run_from(&world.folder().join("one"), &one).assert_status(0);

    let run = run_from(&world.folder().join("one"), &two).assert_status(0);

    assert!(run.stdout.contains("6 delivered"), "{run:?}");
}

#[test]
fn a_sandboxs_cursor_does_not_hide_the_records_of_another_api() {
    let mut world = World::in_real_time("");
    let ((sandbox, at_sandbox), (live, at_live)) = (api_with(&world, 80), api_with(&world, 100));
    read_from(&mut world, &sandbox, &at_sandbox);
    world.run().assert_caught_up();
    read_from(&mut world, &live, &at_live);

    let reply = world.run();

    reply.assert_failed("tidemark state delete crm").assert_failed(&at_sandbox.url());
    assert!(live.traffic().requests().is_empty());
    world.cli(&["state", "delete", "crm"]).assert_status(0);
    assert_eq!(world.run().assert_caught_up().delivered(), 100);
}

#[test]
fn a_cursor_does_not_carry_over_to_another_tenants_path() {
    let mut world = World::new("");
    let (api, server) = api_with(&world, 8);
    read_from(&mut world, &api, &server);
    world.run().assert_caught_up();

    world.sources = world.sources.replace(&server.url(), &format!("{}/orgs/live", server.url()));

    world.run().assert_failed("tidemark state delete crm");
}

#[test]
fn an_api_that_has_moved_goes_on_once_that_is_confirmed() {
    let mut world = World::in_real_time("");
    let (api, old) = api_with(&world, 80);
    read_from(&mut world, &api, &old);
    world.run().assert_caught_up();
    api.add(Item::new(81, world.now() - mins(1)));
    let new = api.serve();
    read_from(&mut world, &api, &new);
    world.run().assert_failed("tidemark state confirm crm");

    world.cli(&["state", "confirm", "crm"]).assert_status(0);

    assert_eq!(world.run().assert_caught_up().delivered(), 1);
    world.assert_nothing_sent_twice();
}

#[test]
fn an_address_that_never_gave_anything_can_simply_be_mended() {
    let mut world = World::new("");
    let (api, server) = api_with(&world, 5);
    read_from(&mut world, &api, &server);
    let right = world.sources.clone();
    world.sources = right.replace(&server.url(), &format!("{}/mistyped", server.url()));
    world.run().assert_failed("404");

    world.sources = right;

    assert_eq!(world.run().assert_caught_up().delivered(), 5);
}

#[test]
fn a_sandboxs_cursor_does_not_hide_the_rows_of_another_org() {
    for source in [AUDIT, "elf: {type: eventlogfile, event_types: [Login]}", "debug: {type: apexlog}"] {
        let mut world = World::new(source);
        world.run().assert_caught_up();
        add_rows(&world.add_org("prod", salesforce::Settings::org(2)), "row", 100);
        world.advance(mins(5));

        world.run().assert_failed("tidemark state delete").assert_failed(&world.salesforce.settings().org_id[..15]);

        assert_eq!(world.loki.accepted_count(), 0);
    }
}

#[test]
fn an_org_at_a_new_address_keeps_its_id_and_goes_on() {
    let mut world = World::new(AUDIT);
    let marks = add_rows(&world.salesforce, "row", 3);
    world.run().assert_caught_up();
    let moved = world.salesforce.serve();
    world.config["orgs"]["prod"]["login_url"] = json!(moved.url());

    world.run().assert_caught_up();

    world.assert_shown("Display", marks);
    world.assert_nothing_sent_twice();
}

#[test]
fn a_containers_cursor_does_not_go_on_in_another_account() {
    let mut shop = Shop::new(1, json!({}));
    shop.add(0, 8);
    shop.run().assert_caught_up();
    let live = Shop::new(1, json!({}));
    live.add(0, 10);

    shop.sources = live.sources.clone();

    shop.run().assert_failed("tidemark state delete");
}

#[test]
fn status_says_when_a_feed_has_never_delivered_and_that_is_no_flag() {
    let world = World::in_real_time("elf: {type: eventlogfile, event_types: [Login, Logout]}");
    world.add_hourly("Login", 3, 12);
    world.cli(&["run"]).assert_status(0);
    world.cli(&["run"]).assert_status(0);

    let status = world.cli(&["status"]).assert_status(0).stdout;

    let row = |key: &str| status.lines().find(|line| line.split_whitespace().next() == Some(key)).unwrap();
    assert!(row(LOGIN).ends_with(" ok") && row("elf:Logout").ends_with(" no records yet"), "{status}");
    assert_eq!(world.checkpoints.get(LOGIN)["delivered"], 12);
}

#[test]
fn a_quiet_feed_from_the_release_is_not_said_to_have_no_records() {
    let world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 3, 12);
    world.cli(&["run"]).assert_status(0);
    as_released(&world.folder().join("state/elf%3ALogin.json"));
    world.cli(&["run"]).assert_status(0);

    let status = world.cli(&["status"]).assert_status(0).stdout;

    assert!(!status.contains("no records yet"), "{status}");
}
