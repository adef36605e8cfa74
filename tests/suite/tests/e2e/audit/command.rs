//! The programs: `tidemark audit`, `doctor`, `status`, `run --watch` and the function.

use std::process::Stdio;

use serde_json::{Value, json};
use tidemark_standins::loki::Reading;
use tidemark_tests::process::{ChildGuard, binary, isolated};
use tidemark_tests::world::{Finished, Outcomes, Storage, World, hours, wait_until};

use super::{Auditing, HISTORY, PEOPLE, add_logins, history};
use crate::archive::Archived;
use crate::elf::{Files, logins};
use crate::operating::operator::{Operator, Says};

/// Shipped [`PEOPLE`] ten hours ago, and has just polled.
pub(super) fn shipped_earlier(storage: Storage, prepare: impl FnOnce(&mut World)) -> World {
    let mut world = World::since(hours(10), &history("")).stored_in(storage);
    prepare(&mut world);
    add_logins(&world, 3, &PEOPLE);
    world.poll_and_settle();
    world.reach_the_present();
    world.run().assert_caught_up();
    world
}

#[test]
fn it_shows_a_table_what_is_missing_and_the_command_that_mends_it() {
    let world = shipped_earlier(Storage::Folders, Archived::add_archive);
    let heading = "FEED SOURCE LEFT OUT ARCHIVE LOKI QUARANTINE MISSING REPAIRED VERDICT";
    let complete = world.cli(&["audit", "--from", "1d"]).assert_status(0);
    complete.says(&[heading, "sf:LoginHistory 4 0 4 4 0 0 0 complete", "Complete: no record is missing."]);
    let time = world.loki.entries()[1].timestamp;
    world.lose(&["bob-2"]);

    let found = world.cli(&["audit", "sf", "--feed", "LoginHistory", "--from", "1d"]).assert_status(1);

    let example = format!("for example, at {time:.3}: {{");
    let found = found.says(&["sf:LoginHistory 4 0 4 3 0 1 0 missing", "1 record missing from", &example]);
    world.cli(&["status"]).assert_status(1).says(&["missing", "audit sf --from 7d"]);
    let advice = found.stdout.rsplit_once("tidemark ").unwrap().1.split_whitespace().filter(|word| *word != "\\");
    world.cli(&Vec::from_iter(advice)).assert_status(0).says(&["4 0 4 3 0 1 1 repaired", "this confirms it"]);
    world.assert_shown("Browser", PEOPLE);
}

#[test]
fn a_terminal_shows_a_bar_before_the_table() {
    let world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 2, 3000);
    world.cli(&["run"]).assert_status(0);
    let mut terminal = isolated("python3");
    terminal.current_dir(world.folder()).env("PATH", std::env::var_os("PATH").unwrap()).env("TERM", "xterm");
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(binary("tidemark"));

    Finished::of(terminal.args(["audit", "--from", "3h"])).says(&[" records, ", " left", "3000 0 0 0 complete"]);
}

#[test]
fn its_json_has_the_documented_members() {
    let world = shipped_earlier(Storage::Folders, |_| {});
    world.lose(&["bob-2"]);
    let [from, to] = [24, 1].map(|hours_ago| world.hour(hours_ago).to_string());

    let printed = world.cli(&["audit", "--from", &from, "--to", &to, "--json"]).assert_status(1).json_lines();

    let feed = json!({
        "key": HISTORY, "from": from, "to": to, "verdict": "missing", "at_source": 4, "left_out": 0, "in_archive": null,
        "in_loki": 3, "in_quarantine": 0, "missing": 1, "repaired": 0, "reason": null,
    });
    assert_eq!(printed, [json!({"complete": false, "feeds": [feed]})]);
}

#[test]
fn a_bad_request_names_its_cause_and_reads_nothing() {
    let mut world = shipped_earlier(Storage::Folders, |_| {});
    world.salesforce.reset_usage();
    for (arguments, words) in [
        ("audit", "--from"),
        ("audit --from tomorrow", "--from"),
        ("audit --from 2999-01-01T00:00:00Z", "--from must lie in the past"),
        ("audit --from 1d --to 2d", "--to must be later than --from"),
        ("audit sg --from 1d", "sf"),
        ("audit --feed LoginHistroy --from 1d", "LoginHistory"),
        ("audit --from 1d --report no/such/folder.html", "name a file in a folder that exists"),
        ("audit --from 1000d --report long.html", "two years at the most"),
    ] {
        world.cli(&Vec::from_iter(arguments.split(' '))).assert_status(2).says(&[words]);
    }
    world.config["otlp"] = json!({"url": world.config["loki"].take()["url"]});
    world.cli(&["audit", "--from", "1d"]).assert_status(2).says(&["needs a `loki:` or an `archive:` block"]);
    assert!(world.salesforce.usage().api_calls == 0 && !world.folder().join("long.html").exists());
}

#[test]
fn a_loki_that_may_not_be_read_is_named_by_audit_and_doctor_and_once_by_status() {
    for (reading, remedy) in [(Reading::NoScope, "the scope `logs:read`"), (Reading::NotServed, "`loki.read.url`")] {
        let world = shipped_earlier(Storage::Folders, |world| {
            world.sources = world.sources.replace("[LoginHistory]", "[LoginHistory, SetupAuditTrail]");
        });
        world.cli(&["doctor"]).assert_status(0).says(&["so it can be audited"]);
        world.loki.configure(|loki| loki.reading = reading);

        world.cli(&["audit", "--from", "1d"]).assert_status(2).says(&["Loki cannot be audited", remedy]);
        world.cli(&["doctor"]).assert_status(0).says(&["Loki cannot be audited", remedy]);
        world.salesforce.reset_usage();
        assert!(!world.audit_as_due().complete && world.salesforce.usage().api_calls == 0);

        let status = world.cli(&["status"]).assert_status(0).says(&[remedy]);
        assert_eq!(status.stdout.matches("Loki is not being audited").count(), 1);
    }
}

#[test]
fn the_function_repairs_and_refuses_an_event_that_it_does_not_know() {
    let world = shipped_earlier(Storage::Aws, |_| {});
    world.lose(&["bob-2"]);
    let function = world.deploy("tidemark-audit", 120);

    let reply = function.invoke(json!({}));

    let feed = &reply["feeds"][0];
    assert_eq!(json!([reply["complete"], feed["verdict"], feed["repaired"]]), json!([false, "repaired", 1]), "{reply}");
    world.assert_shown("Browser", PEOPLE);
    assert_eq!(function.invoke(json!({"source": "sf"}))["complete"], false, "Loki does not show it yet");
    for (event, words) in [(json!({"source": "sg"}), "sf"), (json!({"sauce": "sf"}), "bad event")] {
        assert!(function.invoke(event)["errorMessage"].as_str().is_some_and(|it| it.contains(words)));
    }
    assert!(function.logs().contains("audited") && !function.logs().contains("bob-2"));
    assert_eq!(world.loki.accepted_count(), 5);
}

#[test]
fn run_with_watch_audits_too() {
    let world = shipped_earlier(Storage::Folders, |world| world.config["audit"] = json!({"every": "1s"}));
    world.lose(&["bob-2"]);

    let _child = ChildGuard::spawn(world.command(&["run", "--watch"]).stdout(Stdio::null()).stderr(Stdio::null()));

    wait_until("it is repaired", || world.loki.entries().iter().any(|entry| entry.json()["Browser"] == "bob-2"));
    assert_ne!(world.checkpoints.get(&format!("audit/{HISTORY}"))["audited"], Value::Null);
}
