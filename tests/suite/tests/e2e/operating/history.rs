//! `tidemark state history`.

use serde_json::{Value, json};
use tidemark_core::operate::Happening;
use tidemark_standins::loki::is_push;
use tidemark_standins::{Fault, Request, RequestExt};
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins};

use super::operator::{CRM, Crm, Operator, Says, WILD};
use crate::elf::{Files, LOGIN, logins};

fn history(world: &World) -> Vec<Happening> {
    world.call(async |app, config| app.state_history(config, None).await).unwrap()
}

fn kinds(world: &World) -> Vec<String> {
    history(world).into_iter().map(|happening| happening.what).collect()
}

#[test]
fn each_act_is_kept_with_who_when_the_values_and_the_reason_and_outlives_the_table() {
    for storage in Storage::BOTH {
        let mut world = World::since(mins(1), "").stored_in(storage);
        let crm = Crm::join(&mut world);
        crm.hold(&world);
        for line in ["confirm crm", "set crm 25", "rename crm sales"] {
            let words = Vec::from_iter(["state"].into_iter().chain(line.split(' ')).chain(["--reason", "ticket 7"]));
            world.cli(&words).assert_status(0);
        }
        world.cli(&["state", "ack", "sales", "--reason", "seen"]).assert_status(0);
        world.cli(&["state", "delete", "sales"]).assert_status(0);

        let all = world.cli(&["state", "history", "--json"]).assert_status(0).json_lines().remove(0);

        let row = |it: &Value| json!([it["key"], it["what"], it["old"], it["new"]]);
        let rows = Vec::from_iter(all.as_array().unwrap().iter().map(row));
        let wild = WILD.to_string();
        let expected = json!([
            [CRM, "held", null, wild],
            [CRM, "confirm", "30", wild],
            [CRM, "set", "30", "25"],
            [CRM, "rename", CRM, "sales"],
            ["sales", "rename", CRM, "sales"],
            ["sales", "ack", "orphaned", null],
        ]);
        assert_eq!((json!(rows[..6]), &rows[6][1], rows.len()), (expected, &json!("delete"), 7));
        let (set, who) = (&all[2], all[2]["who"].as_str().unwrap());
        assert!(set["reason"] == "ticket 7" && set["at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        assert!(who.contains('@') && who.contains(" as arn:aws:") == (storage == Storage::Aws), "{who}");
        let text = world.cli(&["state", "history", "cr*"]).says(&["crm set", "old: 30 new: 25 reason: ticket 7"]);
        assert!(!text.stdout.contains("seen"));
    }
}

#[test]
fn each_kind_of_incident_is_kept_after_its_flag_is_cleared() {
    let mut world = World::new(&logins("retention: 2d"));
    let crm = Crm::join(&mut world);
    let _poison = crm.skip_a_page(&world, 1);
    let poll_later = |world: &World, pause| {
        world.advance(pause);
        world.run().assert_caught_up();
    };
    world.add_ancient(3, &["a", "b"]);
    poll_later(&world, mins(1));
    world.checkpoints.set(LOGIN, "cursor", "nonsense");
    poll_later(&world, mins(1));
    world.checkpoints.set(LOGIN, "cursor", world.hour(1).to_string());
    poll_later(&world, mins(1));
    poll_later(&world, days(3));
    world.advance(mins(1));
    world.ack(LOGIN);
    world.checkpoints.replace_all(&[]);

    assert_eq!(kinds(&world), ["pages_skipped", "quarantined", "cursor_reset", "edit", "gap", "ack"]);
    let [_, quarantined, reset, ..] = &history(&world)[..] else { unreachable!() };
    assert_eq!([&quarantined.old, &quarantined.new, &reset.old].map(|it| it.clone().unwrap()), ["0", "2", "nonsense"]);
    assert!(quarantined.reason.as_ref().unwrap().contains("older than"));
}

#[test]
fn an_act_leaves_no_hash_of_a_hidden_mark_from_which_it_could_be_guessed() {
    let mut world = World::new("");
    let crm = Crm::join(&mut world);
    let salt = world.write("salt", "pepper");
    let transforms = json!([{"action": "hash", "fields": ["id"], "salt": format!("${{file:{}}}", salt.display())}]);
    world.sources = world.sources.replace(r#""type":"http""#, &format!(r#""type":"http","transforms":{transforms}"#));
    crm.add(&world, 1..=3);
    world.run().assert_caught_up();

    world.call(async |app, config| app.state_set(config, CRM, "2").await).unwrap();

    let set = history(&world).remove(0);
    assert!([set.old, set.new].iter().flatten().all(|value| !value.contains(char::is_numeric)));
}

#[test]
fn a_backfill_a_replay_and_a_recovery_are_acts_too() {
    let mut world = World::in_real_time(&logins(""));
    world.add_ancient(3, &["a"]);
    world.cli(&["run"]).assert_status(0);
    world.accept_old_rows();
    world.cli(&["quarantine", "replay", "--reason", "raised"]).assert_status(0);
    world.cli(&["backfill", "elf", "--from", "1h", "--reason", "asked for"]).assert_status(0);
    world.checkpoints.replace_all(&[]);
    world.cli(&["state", "recover", "elf"]).assert_status(0);

    let reasons = Vec::from_iter(history(&world).into_iter().skip(1).map(|it| json!([it.what, it.reason])));
    assert_eq!(json!(reasons), json!([["replay", "raised"], ["backfill", "asked for"], ["recover", null]]));
}

#[test]
fn an_incident_that_a_stuck_feed_meets_in_every_run_is_kept_once() {
    let world = World::new(&logins("retention: 2d"));
    world.run().assert_caught_up();
    world.advance(days(3));
    world.add_hourly("Login", 3, 1);
    world.loki.traffic().fault_every(is_push, Fault::status(403, "no"));
    for _ in 0..3 {
        world.advance(hours(1));
        world.run().assert_failed("403");
    }

    assert_eq!(kinds(&world), ["gap"]);
}

#[test]
fn what_the_bucket_refuses_waits_in_the_checkpoint_for_a_later_run() {
    let mut world = World::new(&logins("")).stored_in(Storage::Aws);
    let denial = world.tap_aws().fault_every(|it: &Request| it.path().contains("/history/"), Fault::status(403, ""));
    world.add_ancient(3, &["a"]);
    world.run().assert_caught_up();
    world.advance(mins(1));
    world.ack(LOGIN);
    assert_eq!(kinds(&world), ["quarantined", "ack"]);

    denial.remove();
    world.run().assert_caught_up();

    assert!(world.checkpoints.get(LOGIN)["unrecorded"].is_null());
    assert_eq!(kinds(&world), ["quarantined", "ack"]);
}
