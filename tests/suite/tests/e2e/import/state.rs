//! What `--state` loads, and what it refuses.

use serde_json::json;
use tidemark_standins::salesforce::Settings;
use tidemark_tests::world::{Storage, World};

use super::user::{adopt, assert_says, load, salesforce, sink, switched};

const SOURCES: &str = "eventlogfile: {enabled: true, event_types: [Login, API]}, apexlog: {enabled: true}";
const TEN: &str = "2026-07-01T10:00:00Z";
const ELEVEN: &str = "2026-07-01T11:00:00Z";

#[test]
fn a_feed_that_has_a_checkpoint_is_not_overwritten_and_no_other_is_loaded() {
    for storage in Storage::BOTH {
        let world = switched(World::new("").stored_in(storage), SOURCES);
        load(&world, json!({"apexlog": TEN})).assert_status(0);
        let before = world.checkpoints.get("apexlog");

        let again = load(&world, json!({"eventlogfile:Login": {"last_created": TEN}, "apexlog": ELEVEN}));

        assert_says(&again.assert_status(2), &["apexlog already has a checkpoint", "no checkpoint was loaded"]);
        assert_eq!(world.checkpoints.cursor("apexlog")["last_ts"], TEN);
        assert_eq!((world.checkpoints.get("apexlog"), world.checkpoints.get("elf:Login")), (before, json!(null)));
    }
}

#[test]
fn one_bad_position_stops_all_of_them() {
    let world = switched(World::new(""), SOURCES);
    for (bad, words) in [
        (json!("yesterday"), "is not a time"),
        (json!({"ids": []}), "the value of apexlog cannot be used"),
        (json!({"last_ts": TEN, "ids": 7}), "the value of apexlog cannot be used"),
        (json!("9999-01-01T00:00:00Z"), "it lies in the future"),
    ] {
        let import = load(&world, json!({"eventlogfile:Login": {"last_created": TEN}, "apexlog": bad}));

        assert_says(&import.assert_status(2), &[words]);
        assert!(world.checkpoints.get("elf:Login").is_null());
    }
    assert_says(&load(&world, json!({})).assert_status(2), &["it holds no position"]);
    let not_json = world.cli(&["import", "sf2loki", "sf2loki.yaml", "--state", "sf2loki.yaml"]);
    assert_says(&not_json.assert_status(2), &["it is not a JSON object"]);
}

#[test]
fn a_source_that_was_renamed_is_an_error_and_not_a_gap() {
    let mut world = switched(World::new(""), SOURCES);
    world.sources = world.sources.replace("elf:", "files:");

    let import = load(&world, json!({"apexlog": TEN, "eventlogfile:Login": {"last_created": TEN}}));

    assert_says(&import.assert_status(2), &["has no source `elf`"]);
    assert!(world.checkpoints.get("apexlog").is_null());
}

#[test]
fn each_key_that_is_not_loaded_is_listed() {
    let world = switched(World::new(""), SOURCES);
    let positions = json!({"__fence_epoch__": "3", "apexlog": TEN, "eventlogfile:URI": {"last_created": TEN},
        "pubsub:/event/Old__e": "AAAA", "org=gone:apexlog": TEN});

    let import = load(&world, positions).assert_status(0);

    assert_says(&import, &["loaded apexlog", "__fence_epoch__: not loaded", "the config has no feed elf:URI"]);
    assert_says(&import, &["Old__e: not loaded, since its source is not enabled", "no such org"]);
    assert!(world.checkpoints.get("elf:URI").is_null() && world.checkpoints.get("elf").is_null());
}

#[test]
fn each_org_gets_its_own_keys_and_the_first_also_those_with_no_org() {
    let mut world = World::new("");
    world.add_org("uat", Settings::org(2));
    let org = |name| format!("{{name: {name}, salesforce: {}, sources: {{{SOURCES}}}}}", salesforce(&world, name, ""));
    let old = format!("orgs: [{}, {}]\n{}", org("prod"), org("uat"), sink(&world, ""));
    adopt(&mut world, &old);
    let positions = json!({"org=prod:apexlog": ELEVEN, "apexlog": TEN, "org=uat:apexlog": TEN,
        "eventlogfile:Login": {"last_created": TEN, "ids": []}});

    load(&world, positions).assert_status(0);

    let cursor = |key| world.checkpoints.cursor(key);
    assert_eq!([&cursor("prod-apexlog")["last_ts"], &cursor("uat-apexlog")["last_ts"]], [ELEVEN, TEN]);
    assert_eq!((&cursor("prod-elf:Login")["last_created"], cursor("uat-elf:Login")), (&json!(TEN), json!(null)));
}
