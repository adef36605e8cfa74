//! `orphaned`, and `tidemark state rename`.

use std::collections::BTreeSet;

use serde_json::json;
use tidemark_core::model::Error;
use tidemark_core::operate::{Flag, Renamed};
use tidemark_standins::api::{EVENTS_PATH, Item, Paging, Position, Settings};
use tidemark_standins::{Api, Fault, Request, Server};
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins};

use super::lost_state::{EVERY_TYPE, all_flags, poll_and_stay_away};
use super::operator::{Crm, Operator, Says};
use super::runbook::{scripts, shell};
use crate::elf::{Files, ID, LOGIN, logins, source};
use crate::release::frozen::for_each;
use crate::release::log::{Log, Record, shown};

fn rename_in_config(world: &mut World, old: &str, new: &str) {
    world.sources = world.sources.replacen(&format!("{old}:"), &format!("{new}:"), 1);
}

fn rename(world: &World, old: &str, new: &str) -> Result<Vec<Renamed>, Error> {
    world.call(async |app, config| app.state_rename(config, old, new).await)
}

/// Polls `crm` once. Six hours and 30 records later, the config calls it `sales`.
fn renamed_after_six_hours(storage: Storage) -> (World, Server) {
    let mut world = World::since(hours(6), "").stored_in(storage);
    let settings = Settings { position: Position::Time, paging: Paging::LinkHeader, ..Settings::default() };
    let api = Api::new(world.standin_clock(), settings);
    let server = api.serve();
    let source = json!({
        "type": "http", "url": server.url() + EVENTS_PATH, "paging": {"type": "link_header"}, "items_field": "data.items",
        "id_field": "id", "timestamp_field": "created_at", "watermark": {"type": "timestamp", "param": "since"},
    });
    world.sources = format!("crm: {source}");
    api.add_all((1..=6).map(|id| Item::new(id, world.now() - mins(id.into()))));
    world.run().assert_caught_up();
    api.add_all((7..=36).map(|id| Item::new(id, world.now() + mins(i64::from(id - 6) * 11))));
    world.reach_the_present();
    rename_in_config(&mut world, "crm", "sales");
    (world, server)
}

#[test]
fn a_source_that_is_renamed_six_hours_after_its_last_poll_loses_nothing_by_the_runbook() {
    let scripts = scripts("`orphaned`");
    for (storage, has_run_since) in [(Storage::Aws, true), (Storage::Folders, true), (Storage::Folders, false)] {
        let (world, _server) = renamed_after_six_hours(storage);
        if has_run_since {
            assert!(world.run().assert_caught_up().delivered() < 6);
        }

        shell(&world, scripts[0], 1).says(&[
            "crm: orphaned",
            "tidemark state rename crm NEW_NAME",
            "tidemark state delete crm",
        ]);
        shell(&world, scripts[1], 0).says(&["crm is now sales"]);

        world.assert_shown("id", (1..=36).map(|id| id.to_string()));
        assert!(!world.cli(&["status"]).assert_status(0).stdout.contains("crm"));
    }
}

#[test]
fn a_source_that_is_removed_on_purpose_takes_one_line() {
    for remedy in &scripts("`orphaned`")[2..] {
        let (world, _server) = renamed_after_six_hours(Storage::Folders);
        world.run().assert_caught_up();
        assert_eq!(remedy.trim().lines().count(), 1);

        shell(&world, remedy, 0);

        world.cli(&["status"]).assert_status(0);
    }
}

#[test]
fn every_type_of_source_goes_on_under_its_new_name_and_keeps_its_sweeps() {
    for_each(EVERY_TYPE, |name| {
        let (mut world, log) = Log::alone(name);
        let mut records = poll_and_stay_away(&world, &log);
        if log.case.finds_late_records() && name != "opaque_keyed" && name != "daily" {
            let time = tidemark_tests::world::NOON.parse::<jiff::Timestamp>().unwrap() - mins(20);
            log.add(&[Record { stored: time + mins(50), ..Record::new(99, time) }]);
            records.push(99);
        }
        rename_in_config(&mut world, name, "renamed");
        assert!(all_flags(&world).contains(&Flag::Orphaned));

        rename(&world, name, "renamed").unwrap();
        world.run().assert_caught_up();

        assert_eq!((shown(&world), all_flags(&world)), (records, vec![]));
        world.checkpoints.replace_all(&[]);
        assert!(world.health().feeds.iter().all(|feed| feed.source == "renamed") && world.health().feeds[0].is_lost);
    });
}

#[test]
fn a_type_that_only_the_wildcard_under_the_new_name_has_found_goes_back_too() {
    let mut world = World::new(&source("event_types: ['*']"));
    world.run();
    world.advance(days(3));
    let files = [50, 3].map(|hours_ago| world.add_hourly("URI", hours_ago, 2));
    rename_in_config(&mut world, "elf", "files");
    assert_eq!(world.run().delivered(), 2);

    rename(&world, "elf", "files").unwrap();
    world.run().assert_caught_up();

    world.assert_shows(&files.each_ref());
    assert_eq!(all_flags(&world), []);
}

#[test]
fn quarantined_records_keep_their_flag_and_can_be_replayed_under_the_new_name() {
    let mut world = World::new(&logins("transforms: [{action: mask, fields: [MESSAGE]}]"));
    world.add_ancient(3, &["a", "b"]);
    world.run().assert_caught_up();
    world.advance(days(2));
    rename_in_config(&mut world, "elf", "files");
    world.add_ancient(5, &["c"]);
    world.run().assert_caught_up();
    assert_eq!(world.flags(LOGIN), [Flag::Quarantined, Flag::Orphaned]);

    assert_eq!(rename(&world, "elf", "files").unwrap()[0].objects, 1);
    world.run().assert_caught_up();

    assert_eq!((all_flags(&world), world.quarantine.values(ID).concat()), (vec![Flag::Quarantined], "abc".to_owned()));
    world.accept_old_rows();
    let replayed = world.call(async |app, config| app.quarantine_replay(config, &[]).await).unwrap();
    assert_eq!((replayed.iter().map(|it| it.delivered).sum::<u64>(), all_flags(&world)), (3, vec![]));
}

#[test]
fn quarantined_records_are_an_orphan_by_themselves_until_they_are_dismissed() {
    let mut world = World::new(&logins(""));
    world.add_ancient(3, &["a"]);
    world.run().assert_caught_up();
    world.sources = source("event_types: [API]");
    world.run().assert_caught_up();

    world.call(async |app, config| app.state_delete(config, LOGIN).await).unwrap();
    assert_eq!(world.flags(LOGIN), [Flag::Quarantined, Flag::Orphaned]);
    assert_eq!(world.ack(LOGIN), ["orphaned"]);

    assert!(world.health().healthy && world.quarantine.values(ID) == ["a"]);
}

#[test]
fn a_rename_and_a_lost_table_together_are_still_noticed_and_mended() {
    let (world, _server) = renamed_after_six_hours(Storage::Folders);
    world.checkpoints.replace_all(&[]);
    world.run().assert_caught_up();
    assert_eq!(world.flags("crm"), [Flag::Orphaned]);

    rename(&world, "crm", "sales").unwrap();
    world.run().assert_caught_up();

    assert_eq!((world.loki.stored_count(), all_flags(&world)), (36, vec![]));
}

#[test]
fn a_backfill_is_no_orphan_while_its_source_is_configured_and_moves_with_it() {
    let mut world = World::in_real_time(&logins(""));
    world.add_hourly("Login", 30, 2);
    world.cli(&["backfill", "elf", "--from", "2d"]).assert_status(0);
    world.cli(&["run"]).assert_status(0);
    assert!(world.health().healthy);

    world
        .cli(&["state", "rename", "elf", "files"])
        .assert_status(0)
        .says(&["Now rename `elf` to `files` in the config"]);
    rename_in_config(&mut world, "elf", "files");

    let keys = Vec::from_iter(world.checkpoints.backup().iter().map(|item| item["pk"].to_string()));
    assert!(keys.len() == 2 && keys.iter().all(|key| key.contains("files")) && world.health().healthy, "{keys:?}");
}

#[test]
fn a_rename_that_is_cut_short_at_any_call_is_finished_by_the_same_command() {
    for call in 1.. {
        let mut world = World::new(&logins("")).stored_in(Storage::Aws);
        world.add_ancient(3, &["a"]);
        world.run().assert_caught_up();
        world.advance(days(2));
        world.add_text(30, crate::elf::csv(&[("between", world.hour(30), "")]));
        rename_in_config(&mut world, "elf", "files");
        let is_write = |request: &Request| {
            ["PUT", "DELETE"].contains(&request.method().as_str())
                || ["PutItem", "DeleteItem"].into_iter().any(|action| tidemark_tests::aws::is_call(action)(request))
        };
        let refusal = world.tap_aws().fault_nth(call, is_write, Fault::status(403, ""));

        if rename(&world, "elf", "files").is_err() && all_flags(&world).contains(&Flag::Orphaned) {
            rename(&world, "elf", "files").unwrap();
        }
        let was_cut = refusal.hits() == 1;
        refusal.remove();
        world.run().assert_caught_up();

        world.assert_shown(ID, ["recent3", "between"]);
        assert_eq!((all_flags(&world), world.quarantine.values(ID).concat()), (vec![Flag::Quarantined], "a".into()));
        if !was_cut {
            return assert!(call > 8);
        }
    }
}

#[test]
fn a_second_rename_does_not_put_a_fresh_cursor_in_place_of_the_moved_one() {
    let (mut world, _server) = renamed_after_six_hours(Storage::Folders);
    rename(&world, "crm", "sales").unwrap();
    rename_in_config(&mut world, "sales", "crm");
    world.run().assert_caught_up();
    rename_in_config(&mut world, "crm", "sales");

    assert!(rename(&world, "crm", "sales").unwrap()[0].replaced.as_ref().unwrap().contains("keeps its own cursor"));
    world.run().assert_caught_up();

    assert_eq!((BTreeSet::from_iter(world.shown("id")).len(), all_flags(&world)), (36, vec![]));
}

#[test]
fn a_newer_source_that_takes_an_older_ones_name_keeps_its_own_lower_cursor() {
    let mut world = World::new("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=9);
    world.run().assert_caught_up();
    world.advance(days(1));
    rename_in_config(&mut world, "crm", "newer");
    world.run().assert_caught_up();
    world.call(async |app, config| app.state_set(config, "newer", "4").await).unwrap();
    rename_in_config(&mut world, "newer", "crm");

    rename(&world, "newer", "crm").unwrap();

    assert_eq!(world.checkpoints.cursor("crm")["mark"], "4");
}

#[test]
fn a_rename_that_cannot_be_meant_changes_nothing() {
    let (mut world, _server) = renamed_after_six_hours(Storage::Folders);
    world.sources.push('\n');
    let log = Log::join(&mut world, "time_keyed", None);
    world.invoke(log.case.name, None).unwrap().assert_caught_up();
    let before = world.checkpoints.get("crm");

    for (old, new, why) in [
        ("crn", "sales", "did you mean `crm`"),
        ("crm", "sale", "did you mean `sales`"),
        ("crm", "a b", "letters, digits"),
        ("sales", "time_keyed", "has both"),
        ("crm", "time_keyed", "it has read http://127.0.0.1"),
    ] {
        world.cli(&["state", "rename", old, new]).assert_status(2).says(&[why]);
    }

    assert_eq!(world.checkpoints.get("crm"), before);
}
