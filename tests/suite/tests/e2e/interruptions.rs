//! Deadlines and kills, and files that are replaced in between.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::{CsvFixture, LogFile, Replacement, is_download, is_query};
use tidemark_tests::process::ChildGuard;
use tidemark_tests::world::{Outcomes, Running, Storage, World, days, mins, secs, wait_until};

use crate::elf::{FUNCTION, File, Files, LOGIN, is_download_of, logins, source};

const BUDGET: SignedDuration = secs(20);
/// Too late to fetch within [`BUDGET`], and early enough to deliver.
const NEARLY_ALL: SignedDuration = secs(16);

/// The next download falls silent after some 450 rows.
fn stall_in_mid_file(world: &World) {
    world.salesforce.configure(|settings| settings.gzip = false);
    world.salesforce.traffic().fault_next(1, is_download, Fault::stall_after(200_000));
}

fn committed_rows(world: &World) -> u64 {
    world.checkpoints.cursor(LOGIN)["open"][0]["rows"].as_u64().unwrap_or(0)
}

fn run_into_mid_file(world: &World) -> Running {
    stall_in_mid_file(world);
    world.begin(BUDGET).until(|| committed_rows(world) > 0)
}

/// The new file has more rows and another order, so an offset into the old one would lose some.
fn replace(world: &World, old: &File, replacement: Replacement) -> File {
    let rows = old.rows.clone().with_late_rows(50).shuffled();
    let file = LogFile::daily("Login", old.rows.time_of(0), &rows);
    File { id: world.salesforce.replace_file(&old.id, replacement, file), rows }
}

#[test]
fn a_deadline_in_mid_file_commits_and_the_next_run_goes_on_from_that_row() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        let file = world.add_hourly("Login", 3, 1000);
        let run = run_into_mid_file(&world);
        world.advance(NEARLY_ALL);

        let first = run.finish().assert_all(Outcome::OutOfTime).delivered();

        assert_eq!(committed_rows(&world), first);
        assert_eq!(world.checkpoints.get(LOGIN)["consecutive_failures"], 0);
        assert_eq!(world.run().assert_caught_up().delivered(), 1000 - first);
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_file_that_is_replaced_after_a_deadline_is_read_from_its_top() {
    for replacement in [Replacement::SameId, Replacement::NewId] {
        let world = World::new(&logins("interval: Daily"));
        let old = world.add_daily(1000);
        let run = run_into_mid_file(&world);
        world.advance(NEARLY_ALL);
        run.finish().assert_all(Outcome::OutOfTime);
        let new = replace(&world, &old, replacement);

        world.run().assert_caught_up();

        world.assert_shows(&[&new]);
        assert_eq!(world.checkpoints.get(LOGIN)["pages_skipped"], 0);
    }
}

#[test]
fn a_file_that_is_replaced_between_the_listing_and_the_download_arrives_whole() {
    for replacement in [Replacement::SameId, Replacement::NewId] {
        let world = World::new(&logins("interval: Daily"));
        let old = world.add_daily(1000);
        let run = run_into_mid_file(&world);
        world.advance(NEARLY_ALL);
        run.finish().assert_all(Outcome::OutOfTime);
        let new = File { id: String::new(), rows: old.rows.clone().with_late_rows(50).shuffled() };
        let (org, file) = (world.salesforce.clone(), LogFile::daily("Login", world.day(1), &new.rows));
        let swap = move || drop(org.replace_file(&old.id, replacement, file.clone()));
        world.salesforce.traffic().before_nth(1, is_download, swap);

        world.run();
        world.advance(mins(15));
        world.run().assert_caught_up();

        world.assert_shows(&[&new]);
    }
}

#[test]
fn of_three_files_with_one_created_date_two_follow_a_run_that_stopped_after_the_first() {
    let world = World::new(&logins(""));
    let files = [5, 4, 3].map(|hour| world.add_hourly_with("Login", hour, 10, |file| file.created(world.hour(1))));
    let silence = world.salesforce.traffic().fault_nth(2, is_download, Fault::never_reply());
    let run = world.begin(BUDGET).until(|| silence.hits() == 1);
    world.advance(NEARLY_ALL);
    assert_eq!(run.finish().assert_all(Outcome::OutOfTime).delivered(), 10);

    world.run().assert_caught_up();

    world.assert_delivered_once(&files.each_ref());
}

#[test]
fn a_kill_counts_as_a_failure_until_a_run_succeeds() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        let file = world.add_hourly("Login", 3, 1000);
        for kills in 1..=2 {
            let silence = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
            world.begin(BUDGET).until(|| silence.hits() == 1).kill();
            assert_eq!(world.checkpoints.get(LOGIN)["consecutive_failures"], kills);
            world.advance(BUDGET + secs(5));
        }

        world.run().assert_caught_up();

        assert_eq!(world.checkpoints.get(LOGIN)["consecutive_failures"], 0);
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn running_out_of_time_with_no_progress_fails_and_says_what_it_needs() {
    for slow in ["source", "Loki"] {
        let world = World::new(&logins(""));
        let file = world.add_hourly("Login", 3, 10);
        let silence = match slow {
            "source" => world.salesforce.traffic().fault_next(1, is_query, Fault::never_reply()),
            _ => world.loki.traffic().fault_next(1, is_push, Fault::never_reply()),
        };
        let run = world.begin(BUDGET).until(|| silence.hits() == 1);
        world.advance(BUDGET - secs(1));

        run.finish().assert_failed("raise the function's timeout").assert_failed(slow);

        assert_eq!(world.checkpoints.get(LOGIN)["consecutive_failures"], 1);
        world.run().assert_caught_up();
        world.assert_shows(&[&file]);
    }
}

#[test]
fn feeds_that_got_no_turn_go_first_in_the_next_run() {
    let world = World::new(&source("event_types: [A, B, C, D, E, F]"));
    let slow = ["A", "B", "C", "D"].map(|event_type| world.add_hourly(event_type, 3, 5));
    let waiting = ["E", "F"].map(|event_type| world.add_hourly(event_type, 3, 5));
    for file in &slow {
        world.salesforce.traffic().fault_every(is_download_of(&file.id), Fault::never_reply());
    }
    let downloads = || world.salesforce.usage().downloads.len();

    let run = world.begin(BUDGET).until(|| downloads() == 4);
    world.advance(NEARLY_ALL);
    assert_eq!(run.finish().feed("elf:E").outcome, Outcome::OutOfTime);
    world.begin(BUDGET).until(|| world.loki.stored_count() == 10).kill();

    world.assert_delivered_once(&waiting.each_ref());
}

#[test]
fn sigkill_of_the_function_in_mid_file_loses_nothing() {
    let world = World::in_real_time(&logins("")).stored_in(Storage::Aws);
    let file = world.add_hourly("Login", 3, 2000);
    stall_in_mid_file(&world);
    let function = world.deploy(FUNCTION, 200);
    let invoke = || function.invoke(json!({"source": "elf"}));

    let killed = thread::scope(|scope| {
        let invocation = scope.spawn(invoke);
        wait_until("rows are committed", || committed_rows(&world) > 0);
        function.kill_function();
        invocation.join().unwrap()
    });

    assert_eq!(killed["errorType"], "Runtime.ExitError", "{killed}");
    assert_eq!(world.checkpoints.get(LOGIN)["consecutive_failures"], 1);
    assert_eq!(invoke()["feeds"][0]["outcome"], "busy");
    // Spares the test the minutes that are left of the lease.
    world.checkpoints.set(LOGIN, "lease_until", world.now().as_millisecond() - 1);
    let rest = 2000 - committed_rows(&world);
    let feed = &invoke()["feeds"][0];
    assert!(feed["outcome"] == "caught_up" && feed["delivered"] == rest, "{feed}");
    world.assert_shows(&[&file]);
}

#[test]
fn sigkill_of_the_command_in_mid_file_loses_nothing_though_the_file_is_then_replaced() {
    for replacement in [Replacement::SameId, Replacement::NewId] {
        let world = World::in_real_time(&logins("interval: Daily"));
        let old = world.add_daily(1000);
        stall_in_mid_file(&world);
        let mut run = ChildGuard::spawn(world.command(&["run"]).stdout(Stdio::null()));
        wait_until("rows are committed", || committed_rows(&world) > 0);
        run.kill().unwrap();
        run.wait().unwrap();
        let new = replace(&world, &old, replacement);

        world.cli(&["run"]).assert_status(0);

        world.assert_shows(&[&new]);
    }
}

#[test]
fn runs_of_three_seconds_against_a_slow_loki_finish_a_file_that_is_replaced_on_the_way() {
    let world = World::in_real_time(&logins("interval: Daily")).stored_in(Storage::Aws);
    // Random order is the hard case: every stretch of the file needs a push for each hour of the day.
    let rows = CsvFixture::new("Login", world.day(1), days(1), 1500).shuffled();
    let old = File { id: world.salesforce.add_file(LogFile::daily("Login", world.day(1), &rows)), rows };
    let delay = Fault::delay(Duration::from_secs(1));
    world.loki.traffic().fault_every(is_push, delay);
    let function = world.deploy(FUNCTION, 3);
    // On a busy machine a run may get nothing done, or be killed. Neither may lose a row.
    let invoke_until = |outcome: &str| {
        let replies = (0..40).map(|_| function.invoke(json!({"source": "elf"})));
        replies.inspect(|reply| println!("{reply}")).position(|reply| reply["feeds"][0]["outcome"] == outcome)
    };

    invoke_until("out_of_time").expect("a run that stops in mid-file");
    assert!((1..1500).contains(&committed_rows(&world)));
    let new = replace(&world, &old, Replacement::SameId);
    let unfinished_runs = invoke_until("caught_up").expect("a run that finishes the file");

    assert!(unfinished_runs > 0, "Loki was not slow enough to interrupt the new file");
    world.assert_shows(&[&new]);
}
