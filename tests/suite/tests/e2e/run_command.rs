//! `tidemark run`: what it prints, and how it exits.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::loki::{Entry, is_push};
use tidemark_standins::salesforce::{is_download, is_query};
use tidemark_tests::process::{self, ChildGuard};
use tidemark_tests::world::{Finished, World, wait_until};

use crate::elf::{Files, ID, LOGIN, is_download_of, logins, source};

const TWO_SOURCES: &str = "auth: {type: eventlogfile, event_types: [Login, Logout]}\n\
                           api: {type: eventlogfile, event_types: [API]}";

#[test]
fn run_reports_each_feed_in_plain_text() {
    let world = World::in_real_time(&source("event_types: [Login, API]"));
    let file = world.add_hourly("Login", 3, 12);

    let run = world.cli(&["run"]).assert_status(0);

    let lines: Vec<Vec<&str>> = run.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(lines, [["elf:API", "caught_up", "0", "delivered"], [LOGIN, "caught_up", "12", "delivered"]]);
    assert_eq!(run.stderr, "", "there is no progress bar without a terminal");
    world.assert_delivered_once(&[&file]);
}

#[test]
fn run_json_prints_one_reply_for_each_source_that_is_chosen() {
    let world = World::in_real_time(TWO_SOURCES);
    world.add_hourly("Login", 3, 2);
    world.add_hourly("API", 3, 5);
    let feed =
        |key, rows| json!({"key": key, "outcome": "caught_up", "delivered": rows, "quarantined": 0, "error": null});

    let one = world.cli(&["run", "auth", "--feed", "Login", "--json"]).assert_status(0).json_lines();
    let all = world.cli(&["run", "--json"]).assert_status(0).json_lines();

    assert_eq!(one, [json!({"source": "auth", "feeds": [feed("auth:Login", 2)]})]);
    let auth = json!({"source": "auth", "feeds": [feed("auth:Login", 0), feed("auth:Logout", 0)]});
    assert_eq!(all, [auth, json!({"source": "api", "feeds": [feed("api:API", 5)]})]);
}

#[test]
fn without_loki_standard_output_carries_the_entries_that_loki_would_get() {
    let mut world = World::in_real_time(&logins("metadata_fields: [USER_ID]"));
    let file = world.add_hourly("Login", 3, 20);
    world.cli(&["run"]).assert_status(0);
    (world.config["loki"], world.config["state"]) = (Value::Null, Value::Null);

    let run = world.cli(&["run", "--json"]).assert_status(0);

    let printed = |Entry { timestamp, labels, metadata, line, .. }| json!({"timestamp": timestamp, "labels": *labels, "metadata": metadata, "line": line});
    assert_eq!(run.json_lines(), world.loki.entries().into_iter().map(printed).collect::<Vec<_>>());
    world.assert_shown(ID, file.rows.request_ids());
    assert_eq!(serde_json::from_str::<Value>(&run.stderr).unwrap()["feeds"][0]["delivered"], 20);
    assert!(world.folder().join(".tidemark/state").is_dir());
    assert_eq!(world.cli(&["run"]).assert_status(0).stdout, "");
}

#[test]
fn the_config_is_named_by_the_flag_then_the_variable_then_the_folder() {
    let mut world = World::in_real_time("");
    for name in ["flag", "variable", "folder"] {
        world.sources = format!("{name}: {{type: eventlogfile}}");
        world.write(&format!("{name}.yaml"), world.config_text());
    }
    let polled = |arguments: &[&str], variable: &str| {
        let run = Finished::of(world.command(&["run", "--json"]).args(arguments).env("TIDEMARK_CONFIG", variable));
        run.assert_status(0).json_lines()[0]["source"].clone()
    };

    assert_eq!(polled(&["--config", "flag.yaml"], "variable.yaml"), "flag");
    assert_eq!(polled(&[], "variable.yaml"), "variable");
    assert_eq!(polled(&[], ""), "folder");
}

#[test]
fn a_failed_feed_exits_with_1_and_stops_no_other_source() {
    let world = World::in_real_time(TWO_SOURCES);
    let (login, api) = (world.add_hourly("Login", 3, 2), world.add_hourly("API", 3, 5));
    world.salesforce.traffic().fault_every(is_download_of(&login.id), Fault::status(403, "not for you"));

    let run = world.cli(&["run"]).assert_status(1);

    assert!(run.stdout.contains("failed") && run.stdout.contains("not for you"), "{run:?}");
    world.assert_delivered_once(&[&api]);
}

#[test]
fn a_busy_feed_exits_with_0() {
    let world = World::in_real_time(&logins(""));
    let silence = world.salesforce.traffic().fault_next(1, is_query, Fault::never_reply());
    let _holder = ChildGuard::spawn(&mut world.command(&["run"]));
    wait_until("the first run holds the lease", || silence.hits() == 1);

    let run = world.cli(&["run"]).assert_status(0);

    assert!(run.stdout.contains("busy"), "{run:?}");
}

#[test]
fn a_budget_that_runs_out_after_some_progress_exits_with_0() {
    let world = World::in_real_time(&logins(""));
    world.salesforce.configure(|settings| settings.gzip = false);
    world.add_hourly("Login", 3, 2000);
    // The file would take a minute and a half.
    world.salesforce.traffic().fault_every(is_download, Fault::trickle(1000, Duration::from_millis(100)));

    // On a busy machine a run may get nothing done, and then it has rightly failed.
    let mut runs = (0..20).map(|_| world.cli(&["run", "--budget", "3s"]));
    let run = runs.find(|run| run.stdout.contains("out_of_time")).expect("a run with some progress");

    run.assert_status(0);
}

#[test]
fn bad_usage_or_config_exits_with_2_and_polls_nothing() {
    let mut world = World::in_real_time(TWO_SOURCES);
    for (arguments, words) in [
        (&["run", "auht"][..], "did you mean `auth`"),
        (&["run", "auth", "--feed", "Logn"], "did you mean `Login`"),
        (&["run", "--feed", "Login"], "one source"),
        (&["run", "--budget", "soon"], "not a duration"),
        (&["run", "--config", "absent.yaml"], "absent.yaml"),
    ] {
        let run = world.cli(arguments).assert_status(2);
        assert!(run.stderr.contains(words) && run.stdout.is_empty(), "{run:?}");
    }
    world.config["orgs"]["prod"]["client_secret"] = json!("${NEVER_SET}");
    assert!(world.cli(&["run"]).assert_status(2).stderr.contains("NEVER_SET"));

    assert!(world.salesforce.traffic().requests().is_empty());
}

#[test]
fn a_terminal_shows_progress_while_the_run_is_under_way() {
    let world = World::in_real_time(&logins(""));
    let (file, screen) = (world.add_hourly("Login", 3, 50), world.write("screen", ""));
    world.write("tidemark.yaml", world.config_text());
    let watched = screen.clone();
    // The report cannot come before the push is answered, so this waits for the bar.
    let hold =
        move || wait_until("the bar is drawn", || fs::read_to_string(&watched).is_ok_and(|it| it.contains(LOGIN)));
    let held = world.loki.traffic().before_nth(1, is_push, hold);

    // `script`, from util-linux, gives the command a terminal and copies the screen to a file.
    let mut terminal = process::isolated("/usr/bin/script");
    terminal.args(["--quiet", "--return", "--flush", "--command", "\"$TIDEMARK\" run"]).arg(&screen);
    terminal.current_dir(world.folder()).env("TERM", "xterm").env("TIDEMARK", process::binary("tidemark"));
    let run = Finished::of(&mut terminal).assert_status(0);

    assert_eq!(held.hits(), 1, "{run:?}");
    world.assert_delivered_once(&[&file]);
}
