//! `tidemark quarantine`.

use serde_json::json;
use tidemark_core::operate::{Flag, Replayed};
use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::csv_file;
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins};

use super::operator::{BROKEN_PAGE, CRM, Crm, Operator, Says};
use crate::elf::{Files, ID, LOGIN, csv, logins};

fn with_ancient_rows(world: World) -> World {
    world.add_ancient(3, &["a", "b"]);
    assert_eq!(world.run().assert_caught_up().quarantined(), 2);
    world
}

fn replay(world: &World, ids: &[String]) -> Vec<Replayed> {
    world.call(async |app, config| app.quarantine_replay(config, ids).await).unwrap()
}

#[test]
fn what_was_set_aside_can_be_listed_shown_and_replayed_twice() {
    for storage in Storage::BOTH {
        let mut world = with_ancient_rows(World::in_real_time(&logins("")).stored_in(storage));
        let list = world.cli(&["quarantine", "list"]).assert_status(0).says(&["elf:Login 2 entries", "old"]);
        let id = list.stdout.split(' ').next().unwrap();
        let listed = world.cli(&["quarantine", "list", "--json"]).json_lines().remove(0);
        assert!(listed[0]["id"].as_str().unwrap().starts_with(id) && listed[0]["records"] == 2, "{listed}");
        world.cli(&["quarantine", "show", id]).assert_status(0).says(&[r#""feed": "elf:Login""#]);
        assert_eq!(world.cli(&["quarantine", "show", id, "--raw"]).json_lines(), world.quarantine.lines());
        world.cli(&["quarantine", "show", "zzz"]).assert_status(2).says(&["tidemark quarantine list"]);

        world.cli(&["quarantine", "replay"]).assert_status(1).says(&["0 delivered", "2 entries are still refused"]);
        assert_eq!(world.flags(LOGIN), [Flag::Quarantined]);

        world.accept_old_rows();
        world.cli(&["quarantine", "replay", id]).assert_status(0).says(&["2 delivered"]);
        world.cli(&["quarantine", "replay"]).assert_status(0).says(&["The quarantine is empty."]);
        world.assert_shown(ID, ["a", "b", "recent3"]);
        world.assert_nothing_sent_twice();
        assert_eq!((world.flags(LOGIN), world.health_of(LOGIN).quarantined), (vec![], 2));
    }
}

#[test]
fn a_replay_uses_todays_loki_settings_and_sends_the_stored_lines_unchanged() {
    let mut world = World::new(&logins(""));
    world.config["loki"]["labels"] = json!({"stage": "old", "team": "red"});
    let mut world = with_ancient_rows(world);
    let stored = world.quarantine.objects()[0]["entries"].clone();
    world.accept_old_rows();
    world.loki.configure(|settings| settings.require_tenant = true);
    (world.config["loki"]["labels"], world.config["loki"]["tenant"]) = (json!({"stage": "new"}), json!("today"));

    assert_eq!(replay(&world, &[])[0].delivered, 2);

    let sent: Vec<_> = world.loki.entries().into_iter().filter(|entry| &*entry.tenant == "today").collect();
    assert_eq!(sent.len(), 2);
    for entry in sent {
        assert!(stored.as_array().unwrap().iter().any(|stored| stored["line"] == entry.line));
        let labels = ["stage", "team", "event_type"].map(|name| entry.label(name));
        assert_eq!(labels, [Some("new"), None, Some("Login")]);
        assert_eq!(entry.label("slot").unwrap(), (entry.timestamp.as_second() / 3600 % 768).to_string());
    }
}

#[test]
fn a_replay_removes_only_what_was_delivered() {
    for storage in Storage::BOTH {
        let mut world = World::new(&logins("")).stored_in(storage);
        world.add_text(3, csv(&[("old", world.now() - days(9), ""), ("older", world.now() - days(90), "")]));
        assert_eq!(world.run().quarantined(), 2);
        world.accept_old_rows();

        for expected in [1, 0] {
            assert_eq!(replay(&world, &[]).iter().map(|result| result.delivered).sum::<u64>(), expected);
            assert_eq!(
                (world.quarantine.values(ID), world.flags(LOGIN)),
                (vec!["older".into()], vec![Flag::Quarantined])
            );
        }
        world.assert_shown(ID, ["old"]);
    }
}

#[test]
fn a_replay_whose_replies_are_lost_keeps_everything_and_its_repeat_shows_each_row_once() {
    let mut world = with_ancient_rows(World::new(&logins("")));
    world.accept_old_rows();
    let loss = world.loki.traffic().fault_every(is_push, Fault::lose_reply());

    assert!(replay(&world, &[])[0].kept.is_some());
    assert_eq!(world.quarantine.values(ID), ["a", "b"]);

    loss.remove();
    assert_eq!(replay(&world, &[])[0].kept, None);
    world.assert_shown(ID, ["a", "b", "recent3"]);
}

#[test]
fn the_flag_stays_until_the_last_of_a_feeds_objects_is_replayed() {
    let mut world = World::new(&logins(""));
    world.add_ancient(4, &["a"]);
    world.run().assert_caught_up();
    world.add_ancient(0, &["b"]);
    world.advance(hours(2));
    world.run().assert_caught_up();
    world.accept_old_rows();
    let objects = world.call(async |app, config| app.quarantine_list(config).await).unwrap();

    let flags = objects.into_iter().map(|object| {
        replay(&world, &[object.id]);
        world.flags(LOGIN)
    });

    assert_eq!(flags.collect::<Vec<_>>(), [vec![Flag::Quarantined], vec![]]);
}

#[test]
fn a_skipped_page_is_shown_byte_for_byte_and_survives_a_replay() {
    let mut world = World::in_real_time("");
    Crm::join(&mut world).skip_a_page(&world, 1);
    let id = world.cli(&["quarantine", "list"]).says(&["crm unreadable"]).stdout[..12].to_owned();

    world.cli(&["quarantine", "replay"]).assert_status(1).says(&["kept", "--raw"]);

    assert_eq!(world.cli(&["quarantine", "show", &id, "--raw"]).stdout, BROKEN_PAGE);
    assert_eq!(world.flags(CRM), [Flag::PagesSkipped]);
}

#[test]
fn a_replay_with_no_loki_is_refused() {
    let mut world = with_ancient_rows(World::in_real_time(&logins("")));
    world.config["loki"] = json!(null);

    world.cli(&["quarantine", "replay"]).assert_status(2).says(&["`loki:`"]);

    assert_eq!(world.quarantine.values(ID), ["a", "b"]);
}

#[test]
fn a_replayed_row_has_the_pseudonym_of_a_live_one() {
    let mut world = World::new(&logins("transforms: [{action: hash, fields: [MESSAGE], salt: pinch-of-salt}]"));
    world.add_text(3, csv(&[("old", world.now() - days(9), "alice"), ("live", world.hour(3), "alice")]));
    assert_eq!(world.run().assert_caught_up().quarantined(), 1);
    world.accept_old_rows();

    replay(&world, &[]);

    let shown = world.shown("MESSAGE");
    assert!(shown.len() == 2 && shown[0] == shown[1] && shown[0] != "alice", "{shown:?}");
}

#[test]
fn a_replay_that_meets_a_stream_of_the_old_slots_says_when_to_try_again() {
    let mut world = World::new(&logins(""));
    let hour = |hours_ago| world.hour(hours_ago).as_second() / 3600;
    let same_slot = (200..500).find(|hours_ago| hour(*hours_ago) % 264 == hour(3) % 192).unwrap();
    world.add_text(3, csv(&[("old", world.hour(same_slot), ""), ("live", world.hour(3), "")]));
    assert_eq!(world.run().assert_caught_up().quarantined(), 1);
    world.accept_old_rows();
    world.config["loki"]["slots"] = json!(264);

    let kept = replay(&world, &[]).remove(0).kept.unwrap();

    assert!(kept.contains("too far behind") && kept.contains("again after 2026-07-01T12:31:00Z"), "{kept}");
    world.advance(mins(31));
    assert_eq!(replay(&world, &[])[0].kept, None);
    world.assert_shown(ID, ["old", "live"]);
}

#[test]
fn a_replay_renames_the_metadata_that_an_earlier_release_stored() {
    let mut world = World::new(&logins("metadata_fields: [a_b]"));
    let time = format!("{:.3}", world.now() - days(9));
    world.add_text(3, csv_file(&["TIMESTAMP_DERIVED", "a_b"], [[&*time, "plain"]]));
    world.run().assert_caught_up();
    let path = world.folder().join("aside/items/elf%3ALogin").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut object = world.quarantine.objects().remove(0);
    object["entries"][0]["metadata"]["a.b"] = json!("dot");
    std::fs::write(path, object.to_string()).unwrap();
    world.accept_old_rows();
    world.loki.configure(|settings| settings.normalises_metadata = false);

    replay(&world, &[]);

    assert_eq!(
        json!(world.loki.entries()[0].metadata),
        json!({"level": "info", "action": "Login", "a_b": "plain", "a_b_2": "dot"})
    );
}

#[test]
fn a_replay_that_finds_no_objects_leaves_their_flag_raised() {
    let mut world = with_ancient_rows(World::in_real_time(&logins("")));
    world.config["quarantine"] = json!(world.folder().join("elsewhere"));

    world.cli(&["quarantine", "replay"]).says(&["elf:Login has set records aside that are not there"]);

    assert_eq!(world.flags(LOGIN), [Flag::Quarantined]);
}
