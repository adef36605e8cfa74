//! Causes each flag's fault, and follows the runbook to the letter.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_tests::process::{binary, isolated};
use tidemark_tests::world::{Finished, Outcomes, World, days, hours, mins};

use super::operator::{CRM, Crm, Operator, Says, WILD};
use crate::archive::Archived;
use crate::elf::{File, Files, ID, LOGIN, logins, source};

const RUNBOOK: &str = include_str!("../../../../../docs/runbook.md");

const OTHER_SECTIONS: [&str; 4] = ["A lost table", "A restored table", "A lost bucket", "Sending a source again"];

/// The scripts of a section. The first finds the cause, and each of the others is a remedy.
pub(super) fn scripts(heading: &str) -> Vec<&'static str> {
    let heading = format!("{heading}\n");
    let section = RUNBOOK.split("\n## ").find(|section| section.starts_with(&heading)).expect("a section");
    section.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("sh\n").expect("a shell block")).collect()
}

/// Runs a script, which ends at the first `tidemark` whose status is above `worst`.
pub(super) fn shell(world: &World, script: &str, worst: u8) -> Finished {
    world.reach_the_present();
    world.write("tidemark.yaml", world.config_text());
    let prelude = format!("set -eu\ntidemark() {{ \"$TIDEMARK\" \"$@\" || [ $? -le {worst} ]; }}\n");
    let mut command = isolated("/bin/sh");
    command.current_dir(world.folder()).env("TIDEMARK", binary("tidemark")).arg("-c").arg(prelude + script);
    println!("$ {script}");
    let finished = Finished::of(&mut command).says(&[]).assert_status(0);
    assert!(!finished.stderr.contains("error: ") && !finished.stderr.contains("panicked"));
    finished
}

/// Tries each remedy on a fault of its own, which `cause` starts `age` ago. `mend` is what the prose asks for.
/// Gives the worlds as the remedies left them.
fn follow<T>(
    (flag, key): (Flag, &str),
    age: SignedDuration,
    cause: impl Fn(&mut World) -> T,
    mend: impl Fn(&mut World, &T),
) -> Vec<(World, T)> {
    let scripts = scripts(&format!("`{}`", flag.as_str()));
    assert!(scripts.len() > 1, "the section has no remedy");
    let try_remedy = |remedy: &&str| {
        let mut world = World::since(age, &if key == LOGIN { logins("") } else { String::new() });
        let fault = cause(&mut world);
        world.reach_the_present();
        assert_eq!(world.flags(key), [flag]);
        world.cli(&["status"]).assert_status(1).says(&[&format!("{key}: {}", flag.as_str())]);

        shell(&world, scripts[0], 1);
        assert_eq!(world.flags(key), [flag], "looking changes nothing");
        mend(&mut world, &fault);
        shell(&world, remedy, 0);

        // The poller must be able to live with what the remedy left.
        shell(&world, "tidemark status\ntidemark run\ntidemark status", 0);
        (world, fault)
    };
    scripts[1..].iter().map(try_remedy).collect()
}

/// Asserts that Loki shows the file's rows, and besides them only the doctor's test lines.
#[track_caller]
fn assert_arrived(world: &World, file: &File) {
    let tests = world.loki.entries().into_iter().filter(|entry| entry.label("source") == Some("doctor"));
    world.assert_shown(ID, tests.map(|_| "null".to_owned()).chain(file.rows.request_ids()));
}

#[test]
fn there_is_one_section_for_each_flag_and_no_script_outside_them() {
    let headings: Vec<_> = RUNBOOK.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    let flags = Flag::ALL.iter().map(|flag| format!("`{}`", flag.as_str()));
    let expected: BTreeSet<_> = flags.chain(OTHER_SECTIONS.map(str::to_owned)).collect();
    assert_eq!(headings.iter().map(|heading| heading.to_string()).collect::<BTreeSet<_>>(), expected);
    let followed: usize = expected.iter().map(|heading| scripts(heading).len()).sum();
    // `manual::guides` runs the example that the page opens with.
    assert_eq!(RUNBOOK.split_once("\n## ").unwrap().1.matches("```").count(), followed * 2);
}

#[test]
fn never_ran_is_cleared_by_the_first_run() {
    for (world, file) in follow((Flag::NeverRan, LOGIN), mins(0), |world| world.add_hourly("Login", 3, 5), |_, _| ()) {
        assert_arrived(&world, &file);
    }
}

#[test]
fn stalled_after_the_schedule_stopped_is_cleared_by_a_run() {
    let cause = |world: &mut World| {
        world.run().assert_caught_up();
        world.add_fresh("Login", 1, 5)
    };
    for (world, file) in follow((Flag::Stalled, LOGIN), hours(2), cause, |_, _| ()) {
        assert_arrived(&world, &file);
    }
}

#[test]
fn failing_after_a_secret_was_rotated_is_cleared_by_the_new_secret() {
    let cause = |world: &mut World| {
        world.salesforce.configure(|settings| settings.client_secret = "the-rotated-secret".into());
        for _ in 0..3 {
            world.run().assert_failed("login");
        }
        world.add_hourly("Login", 3, 5)
    };
    let mend = |world: &mut World, _: &_| world.config["orgs"]["prod"]["client_secret"] = json!("the-rotated-secret");
    for (world, file) in follow((Flag::Failing, LOGIN), mins(5), cause, mend) {
        assert_arrived(&world, &file);
    }
}

#[test]
fn lagging_behind_a_backlog_is_cleared_by_a_long_run() {
    for (world, _) in follow((Flag::Lagging, LOGIN), mins(70), |world| world.fall_behind(), |_, ()| ()) {
        assert_eq!(world.loki.stored_count(), 40);
    }
}

#[test]
fn paused_at_the_reserve_is_cleared_once_usage_has_fallen() {
    let cause = |world: &mut World| {
        let file = world.add_hourly("Login", 3, 5);
        world.config["orgs"]["prod"]["api_reserve"] = json!("20%");
        world.salesforce.configure(|settings| settings.api_calls_by_others = 85_000);
        world.run().assert_all(Outcome::Paused);
        file
    };
    for (world, file) in follow((Flag::Paused, LOGIN), mins(1), cause, |world, _| world.salesforce.restore_quota()) {
        assert_arrived(&world, &file);
    }
}

#[test]
fn held_by_a_wild_id_is_cleared_by_ack_and_by_confirm() {
    let cause = |world: &mut World| {
        let crm = Crm::join(world);
        crm.hold(world);
        crm
    };
    let worlds = follow((Flag::Held, CRM), mins(1), cause, |_, _| ());
    let marks: Vec<_> = worlds.iter().map(|(world, _)| world.checkpoints.cursor(CRM)["mark"].clone()).collect();
    assert_eq!(marks, ["30".to_owned(), WILD.to_string()]);
}

#[test]
fn pages_skipped_is_cleared_by_a_rewind_that_recovers_the_page_and_by_ack() {
    let cause = |world: &mut World| {
        let crm = Crm::join(world);
        (crm.skip_a_page(world, 1), crm)
    };
    let worlds = follow((Flag::PagesSkipped, CRM), mins(1), cause, |_, (poison, _)| poison.remove());
    assert_eq!(worlds.iter().map(|(world, _)| world.loki.stored_count()).collect::<Vec<_>>(), [70, 45]);
}

#[test]
fn quarantined_old_rows_are_cleared_by_a_replay_and_by_ack() {
    let cause = |world: &mut World| {
        world.add_ancient(3, &["a", "b"]);
        assert_eq!(world.run().quarantined(), 2);
    };
    let worlds = follow((Flag::Quarantined, LOGIN), mins(1), cause, |world, ()| world.accept_old_rows());
    assert_eq!(worlds.iter().map(|(world, ())| world.quarantine.lines().len()).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn cursor_reset_after_a_bad_edit_is_cleared_by_ack_and_by_set() {
    let cause = |world: &mut World| {
        let crm = Crm::join(world);
        crm.add(world, 1..=30);
        world.run().assert_caught_up();
        world.checkpoints.set(CRM, "cursor", "{}");
        world.run().assert_caught_up();
        crm
    };
    for (world, _) in follow((Flag::CursorReset, CRM), mins(1), cause, |_, _| ()) {
        world.assert_shown("id", (1..=30).map(|id| id.to_string()));
    }
}

#[test]
fn silent_is_cleared_by_the_next_record() {
    let cause = |world: &mut World| {
        let crm = Crm::join(world);
        world.sources = world.sources.replace(r#""type":"http""#, r#""type":"http","expect_every":"1h""#);
        crm.add(world, 1..=3);
        world.run().assert_caught_up();
        world.reach_the_present();
        world.run().assert_caught_up();
        crm
    };
    for (world, _) in follow((Flag::Silent, CRM), hours(2), cause, |world, crm| crm.add(world, 4..=4)) {
        world.assert_shown("id", ["1", "2", "3", "4"]);
    }
}

#[test]
fn owed_after_an_outage_of_loki_is_cleared_by_a_run() {
    let cause = |world: &mut World| {
        world.add_archive();
        let (file, outage) = (world.add_hourly("Login", 3, 5), world.take_loki_down());
        for _ in 0..5 {
            world.run().assert_caught_up();
            world.advance(mins(12));
        }
        (file, outage)
    };
    for (world, (file, _)) in follow((Flag::Owed, LOGIN), mins(62), cause, |_, (_, outage)| outage.remove()) {
        assert_arrived(&world, &file);
    }
}

#[test]
fn missing_is_cleared_by_a_repair_that_is_confirmed_or_by_ack() {
    let cause = |world: &mut World| {
        // The remedy's second command cannot wait for a flush.
        world.loki.configure(|settings| settings.query_ingesters_within = days(1));
        world.config["loki"]["visible_after"] = json!(0);
        let file = world.add_hourly("Login", 3, 5);
        world.run().assert_caught_up();
        world.loki.erase(|entry| entry.line.contains(&file.rows.request_id(2)));
        world.cli(&["audit", "--from", "1d"]).assert_status(1);
        file
    };
    let worlds = follow((Flag::Missing, LOGIN), mins(1), cause, |_, _| {});
    assert_arrived(&worlds[0].0, &worlds[0].1);
    assert_eq!(worlds[1].0.loki.stored_count(), 4);
}

#[test]
fn chain_broken_is_cleared_by_ack_whether_or_not_the_manifest_is_put_back() {
    for is_put_back in [true, false] {
        let cause = |world: &mut World| {
            world.add_archive();
            let file = world.add_hourly("Login", 3, 5);
            world.run().assert_caught_up();
            let head = world.archive_files("chains").remove(0);
            std::fs::rename(&head, world.folder().join("moved")).unwrap();
            world.run().assert_failed("state ack elf:Login");
            (file, head)
        };
        let mend = |world: &mut World, (_, head): &(File, std::path::PathBuf)| {
            is_put_back.then(|| std::fs::rename(world.folder().join("moved"), head).unwrap());
        };
        for (world, (file, _)) in follow((Flag::ChainBroken, LOGIN), mins(1), cause, mend) {
            assert_arrived(&world, &file);
            assert_eq!(world.verify().breaks.len(), usize::from(!is_put_back));
        }
    }
}

#[test]
fn a_wildcards_own_key_rewinds_each_of_its_feeds() {
    let world = World::since(mins(5), &source("event_types: ['*']"));
    let [login, api] = ["Login", "API"].map(|event_type| world.add_hourly(event_type, 3, 5));
    let before_the_start = world.add_hourly("URI", 40, 5);
    world.run().assert_caught_up();
    assert_eq!(world.loki.accepted_count(), 10);

    let [look, send_again] = scripts("Sending a source again")[..] else { panic!("two scripts") };
    shell(&world, look, 0);
    shell(&world, send_again, 0).says(&[
        "elf:API old:",
        "elf:Login old:",
        "will be sent again",
        "only lists the feeds",
    ]);

    world.assert_shows(&[&login, &api, &before_the_start]);
    assert_eq!(world.loki.accepted_count(), 25);
}

#[test]
fn gap_after_an_outage_longer_than_the_retention_is_cleared_by_a_backfill_and_by_ack() {
    let cause = |world: &mut World| {
        world.sources = logins("retention: 2d");
        world.run().assert_caught_up();
        world.advance(days(3));
        let file = world.add_hourly("Login", 3, 5);
        world.run().assert_caught_up();
        file
    };
    for (world, file) in follow((Flag::Gap, LOGIN), days(3), cause, |_, _| ()) {
        assert_arrived(&world, &file);
    }
}
