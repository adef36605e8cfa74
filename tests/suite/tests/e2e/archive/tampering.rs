//! `archive verify`, the independent script, and `chain_broken`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tidemark_core::operate::Flag;
use tidemark_tests::world::{Finished, Outcomes, World, days, hours};

use super::{Archived, archiving, assert_everywhere_once, p256_key, poll_an_hour};
use crate::deployment::tools::{in_checkout, python};
use crate::elf::{Files, ID, LOGIN};
use crate::operating::operator::{Operator, Says};

/// Three manifests, each with one object.
fn after_three_polls() -> World {
    let world = archiving(World::since(hours(4), ""));
    (0..3).for_each(|_| drop(poll_an_hour(&world, 3)));
    world.write("public.pem", world.cli(&["archive", "key"]).assert_status(0).stdout);
    world
}

fn by_the_script(archive: &Path, key: &Path, more: &[&str]) -> Finished {
    Finished::of(python().arg(in_checkout("tests/tools/verify_archive.py")).arg(archive).arg(key).args(more))
}

fn by_a_stranger(world: &World) -> Finished {
    by_the_script(&world.archive(), &world.folder().join("public.pem"), &[])
}

fn name(world: &World, path: &Path) -> String {
    path.strip_prefix(world.archive()).unwrap().display().to_string()
}

fn edit(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(from));
    fs::write(path, text.replacen(from, to, 1)).unwrap();
}

fn sha256(path: &Path) -> String {
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &fs::read(path).unwrap());
    hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

type Tampering = fn(&[PathBuf], &[PathBuf]) -> PathBuf;

/// Each is given the objects and the manifests, and gives the file that must be named.
const TAMPERINGS: [(&str, Tampering); 10] = [
    ("an altered object", |objects, _| fs::copy(&objects[0], &objects[1]).map(|_| objects[1].clone()).unwrap()),
    ("a removed object", |objects, _| fs::remove_file(&objects[1]).map(|()| objects[1].clone()).unwrap()),
    ("an added object", |objects, _| {
        let added = objects[0].with_file_name("20260101T000000Z-added.json.gz");
        fs::copy(&objects[0], &added).map(|_| added).unwrap()
    }),
    ("a hidden object", |objects, _| {
        let added = objects[0].with_file_name(".added.json.gz");
        fs::copy(&objects[0], &added).map(|_| added).unwrap()
    }),
    ("an object and its hash", |objects, manifests| {
        edit(&manifests[1], &sha256(&objects[1]), &sha256(&objects[0]));
        fs::copy(&objects[0], &objects[1]).map(|_| manifests[1].clone()).unwrap()
    }),
    ("the same, with the chain hashed anew", |objects, manifests| {
        let before = sha256(&manifests[1]);
        edit(&manifests[1], &sha256(&objects[1]), &sha256(&objects[0]));
        edit(&manifests[2], &before, &sha256(&manifests[1]));
        fs::copy(&objects[0], &objects[1]).map(|_| manifests[2].clone()).unwrap()
    }),
    ("a forged manifest at the end", |_, manifests| {
        let forged = manifests[2].with_file_name("000000000004.json");
        fs::copy(&manifests[2], &forged).unwrap();
        edit(&forged, r#""number":3"#, r#""number":4"#);
        edit(&forged, &sha256(&manifests[1]), &sha256(&manifests[2]));
        forged
    }),
    ("a manifest that is cut short", |_, manifests| {
        fs::write(&manifests[0], "{").map(|()| manifests[0].clone()).unwrap()
    }),
    ("a missing manifest", |objects, manifests| fs::remove_file(&manifests[1]).map(|()| objects[1].clone()).unwrap()),
    ("a cut-off end", |objects, manifests| fs::remove_file(&manifests[2]).map(|()| objects[2].clone()).unwrap()),
];

#[test]
fn verify_and_a_script_that_knows_only_the_manual_each_name_what_was_tampered_with() {
    let world = after_three_polls();
    world
        .cli(&["archive", "verify"])
        .assert_status(0)
        .says(&["1 chain, 3 manifests, 3 objects, 9 records", "No fault"]);
    by_a_stranger(&world).assert_status(0).says(&["3 manifests, 9 records, 0 faults"]);
    let sound = world.snapshot();

    for (what, tamper) in TAMPERINGS {
        println!("{what}");
        let culprit = name(&world, &tamper(&world.archive_files("data"), &world.archive_files("chains")));

        world.cli(&["archive", "verify"]).assert_status(1).says(&[&format!("fault: {culprit}"), "FAILED"]);
        by_a_stranger(&world).assert_status(1).says(&[&culprit]);

        world.snapshot().keys().for_each(|path| fs::remove_file(path).unwrap());
        sound.iter().for_each(|(path, content)| fs::write(path, content).unwrap());
    }
}

fn edit_chain(world: &World, change: impl FnOnce(&mut Value)) {
    let mut checkpoint = world.checkpoints.get(LOGIN);
    change(&mut checkpoint["chains"][LOGIN]);
    world.checkpoints.replace_all(&[checkpoint]);
}

#[test]
fn a_chain_that_was_forged_together_with_its_checkpoint_is_no_sounder_for_a_runs_signature_after_it() {
    let world = after_three_polls();
    let (objects, manifests) = (world.archive_files("data"), world.archive_files("chains"));
    edit(&manifests[2], &sha256(&objects[2]), &sha256(&objects[0]));
    fs::copy(&objects[0], &objects[2]).unwrap();
    edit_chain(&world, |chain| chain["sha256"] = json!(sha256(&manifests[2])));
    let (before, culprit) = (world.now().to_string(), name(&world, &manifests[2]));
    poll_an_hour(&world, 1);
    let after = (world.now() + hours(1)).to_string();
    let is_one_day = objects[0].parent() == objects[2].parent();

    for (more, status) in [(&[][..], 1), (&["--unsigned-until", &before], 1), (&["--unsigned-until", &after], 0)] {
        let verified = world.cli(&[&["archive", "verify"], more].concat());
        let by_hand = by_the_script(&world.archive(), &world.folder().join("public.pem"), more);
        let restored = world.cli(&[&["archive", "restore", "--from", "1d"], more].concat());
        // Once the copy is accepted, a restore passes its records only if it has met them in the same day's folder.
        let count = if status == 1 || is_one_day { 7 } else { 10 };
        assert!(restored.stdout.contains(&format!("elf: {count} records in the span")), "{}", restored.stdout);
        for finished in [verified, by_hand, restored] {
            assert_eq!(finished.assert_status(status).stdout.contains(&culprit), status == 1);
        }
    }
}

#[test]
fn an_added_object_cannot_be_passed_off_as_one_that_a_killed_run_left() {
    let world = after_three_polls();
    let object = &world.archive_files("data")[0];
    let added = object.with_file_name(format!("20260101T000000Z-{}.json.gz", &sha256(object)[..32]));
    fs::copy(object, &added).unwrap();
    let announced = json!({"names": [name(&world, &added)], "signed": ["", world.manifests()[0]["signature"]]});
    edit_chain(&world, |chain| chain["pending"] = json!([announced]));

    for _ in 0..2 {
        assert_eq!(Vec::from_iter(world.verify().faults.into_iter().map(|fault| fault.name)), [name(&world, &added)]);
        world.run().assert_caught_up();
    }
}

#[test]
fn the_checkpoint_shows_an_end_that_was_cut_off_with_its_objects_even_once_it_is_deleted() {
    let world = after_three_polls();
    for path in [&world.archive_files("data")[2], &world.archive_files("chains")[2]] {
        fs::remove_file(path).unwrap();
    }
    let words = ["000000000003.json", "the chain's end was cut off"];
    world.cli(&["archive", "verify"]).assert_status(1).says(&words);

    world.cli(&["state", "delete", LOGIN]).assert_status(0);
    world.cli(&["archive", "verify"]).assert_status(1).says(&words);

    fs::remove_dir_all(world.archive()).unwrap();
    let found = &world.cli(&["archive", "verify", "--json"]).assert_status(1).json_lines()[0];
    assert_eq!(
        (&found["ok"], &found["faults"][0]["name"]),
        (&json!(false), &json!("chains/elf%3ALogin/000000000001.json"))
    );
}

#[test]
fn an_auditor_needs_only_the_archive_and_the_public_key() {
    let mut world = after_three_polls();
    (world.config, world.sources) =
        (json!({"archive": {"url": "archive", "signing_key": "${NOT_SET}"}}), String::new());
    let verify = |key: &str| world.cli(&["archive", "verify", "--public-key", key]);
    verify("public.pem").assert_status(0).says(&["Chains with no checkpoint", "No fault"]);

    let other = archiving(World::in_real_time(""));
    world.write("other.pem", other.cli(&["archive", "key"]).stdout);
    verify("other.pem").assert_status(1).says(&["its signature is not by the key"]);
    world.write("private.pem", p256_key());
    verify("private.pem").assert_status(2).says(&["private.pem: give a P-256 PUBLIC KEY"]);
    verify("absent.pem").assert_status(2).says(&["cannot read absent.pem"]);
}

#[test]
fn an_absent_object_has_expired_only_if_its_manifest_is_older_than_keep() {
    let mut world = archiving(World::new(""));
    world.config["archive"]["keep"] = json!("30d");
    (0..2).for_each(|_| drop(poll_an_hour(&world, 3)));
    fs::remove_file(&world.archive_files("data")[0]).unwrap();
    world.advance(days(30) - hours(2));
    assert!(!world.verify().ok);

    world.advance(hours(2));
    let found = world.assert_verifies();

    assert_eq!((found.expired, found.objects), (1, 1));
}

#[test]
fn since_looks_only_at_what_was_archived_from_then_on() {
    let world = after_three_polls();
    fs::remove_file(&world.archive_files("data")[0]).unwrap();
    world.cli(&["archive", "verify", "--since", "150m"]).assert_status(0).says(&["2 manifests"]);
    world.cli(&["archive", "verify", "--since", "1d"]).assert_status(1);
}

#[test]
fn a_mismatch_at_the_head_stops_the_feed_until_ack_starts_a_new_chain_and_nothing_is_overwritten() {
    let at_the_head = ["the same, with the chain hashed anew", "a forged manifest at the end", "a cut-off end"];
    for (what, tamper) in TAMPERINGS.into_iter().filter(|(what, _)| at_the_head.contains(what)) {
        println!("{what}");
        let world = after_three_polls();
        tamper(&world.archive_files("data"), &world.archive_files("chains"));
        let (tampered, cursor) = (world.snapshot(), world.checkpoints.cursor(LOGIN));
        world.advance(hours(1));
        let file = world.add_hourly("Login", 2, 3);

        world.run().assert_failed("its chain in the archive is broken");
        world.run().assert_failed("chains/elf%3ALogin/00000000000");
        assert!(world.flags(LOGIN).contains(&Flag::ChainBroken));
        assert_eq!(
            (world.snapshot(), world.checkpoints.cursor(LOGIN), world.loki.stored_count()),
            (tampered.clone(), cursor, 9)
        );

        world.cli(&["state", "ack", LOGIN, "--reason", "ticket 7"]).assert_status(0).says(&["cleared chain_broken"]);
        world.run().assert_caught_up();

        assert!(tampered.iter().all(|(path, content)| fs::read(path).unwrap() == *content));
        assert!(
            file.rows
                .request_ids()
                .into_iter()
                .all(|id| world.shown(ID).contains(&id) && world.archived_values(ID).contains(&id))
        );
        let may_have_had_records = (what == "a forged manifest at the end").then_some(Flag::Gap);
        assert_eq!(world.flags(LOGIN), Vec::from_iter(may_have_had_records));
        // Objects that only a lost manifest had vouched for are still faults.
        let status = i32::from(what != "a forged manifest at the end");
        world.cli(&["archive", "verify"]).assert_status(status).says(&["break: chains/elf%3ALogin/", "(ticket 7)"]);
        by_a_stranger(&world).assert_status(status);
        let history = world.call(async |app, config| app.state_history(config, None).await).unwrap();
        assert_eq!(history.iter().filter(|happening| happening.what == "chain_broken").count(), 1);
    }
}

#[test]
fn an_archive_at_a_new_place_is_a_broken_chain_until_that_is_accepted() {
    let mut world = archiving(World::new(""));
    world.config["archive"]["url"] = json!(world.folder().join("trial"));
    let before = poll_an_hour(&world, 2);
    world.config["archive"]["url"] = json!(world.archive());

    world.run().assert_failed("check `archive.url`");
    world.ack(LOGIN);
    let after = poll_an_hour(&world, 2);

    assert_eq!(world.assert_verifies().breaks.len(), 1);
    world.assert_delivered_once(&[&before, &after]);
}

#[test]
fn a_forged_manifest_is_not_forwarded() {
    let world = archiving(World::new(""));
    let outage = world.take_loki_down();
    let files = Vec::from_iter((0..3).map(|_| poll_an_hour(&world, 2)));
    let (objects, manifests) = (world.archive_files("data"), world.archive_files("chains"));
    edit(&manifests[0], &sha256(&objects[0]), &sha256(&objects[1]));
    fs::copy(&objects[1], &objects[0]).unwrap();

    outage.remove();
    world.run().assert_caught_up();

    assert_eq!(world.flags(LOGIN), [Flag::Gap, Flag::ChainBroken]);
    world.assert_delivered_once(&[&files[1], &files[2]]);
}

#[test]
fn an_archive_in_the_first_format_verifies_and_is_restored() {
    let frozen = in_checkout("tests/suite/fixtures/archive-v1");
    if std::env::var_os("FREEZE_ARCHIVE").is_some() {
        let world = archiving(World::new(""));
        assert_everywhere_once(&world, &[poll_an_hour(&world, 2), poll_an_hour(&world, 3)]);
        Finished::of(std::process::Command::new("cp").arg("-r").arg(world.archive()).arg(&frozen)).assert_status(0);
        fs::write(frozen.join("public.pem"), world.cli(&["archive", "key"]).stdout).unwrap();
    }
    let mut world = archiving(World::new(""));
    world.config["archive"] = json!({"url": frozen});
    world.advance(hours(3));
    let key = frozen.join("public.pem");

    let found = &world
        .cli(&["archive", "verify", "--json", "--public-key", key.to_str().unwrap()])
        .assert_status(0)
        .json_lines()[0];
    let restored = super::restore::restore(&world, "elf", world.hour(24)..world.now());

    assert_eq!([&found["records"], &found["unsigned"]], [&Value::from(5), &Value::from(0)]);
    assert_eq!((restored.is_whole(), world.loki.stored_count()), (true, 5));
    by_the_script(&frozen, &key, &[]).assert_status(0);
}
