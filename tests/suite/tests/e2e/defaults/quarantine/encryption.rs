//! Bytes that cannot be parsed, from a source whose transforms hide values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tidemark_standins::api::Item;
use tidemark_tests::world::{Outcomes, World, mins};

use super::{ANN, Crm, KEY, assert_nowhere, hashing, ids};
use crate::cosmos::{ORDERS, Shop};

/// The second of three items is no object.
fn with_a_bad_item(transforms: &Value) -> (World, Crm, String) {
    let mut world = World::in_real_time("");
    let (crm, bad) = (Crm::new(&world), format!(r#""login by {ANN}""#));
    let item = |id| Item::new(id, world.now() - mins(5));
    crm.api.add_all([item(1), item(2).text(&bad), item(3)]);
    world.sources = crm.source(transforms);
    (world, crm, bad)
}

#[test]
fn an_item_that_cannot_be_parsed_waits_for_the_key_and_is_then_kept_whole_and_encrypted() {
    let (mut world, _crm, bad) = with_a_bad_item(&hashing("actor.email"));
    for _ in 0..2 {
        world.run().assert_failed("`quarantine_key`");
    }
    assert_nowhere(&world, ANN);

    world.config["quarantine_key"] = json!(KEY);
    assert_eq!(world.run().assert_caught_up().quarantined(), 1);

    world.assert_shown("id", ["1", "3"]);
    world.assert_nothing_sent_twice();
    assert_nowhere(&world, ANN);
    let id = &ids(&world)[0];
    assert_eq!(world.cli(&["quarantine", "show", id, "--raw"]).assert_status(0).stdout, bad);
    let shown: Value = serde_json::from_str(&world.cli(&["quarantine", "show", id]).assert_status(0).stdout).unwrap();
    assert_eq!((&shown["kind"], &shown["bytes"]), (&json!("record"), &json!(bad)));
}

#[test]
fn only_show_needs_the_key_and_says_so() {
    let (mut world, _crm, _) = with_a_bad_item(&hashing("actor.email"));
    world.config["quarantine_key"] = json!(KEY);
    world.run().assert_caught_up();

    for key in [json!(null), json!("another secret"), json!("${NOT_SET}")] {
        world.config["quarantine_key"] = key;
        let id = &ids(&world)[0];
        for arguments in [&["quarantine", "show", id][..], &["quarantine", "show", id, "--raw"]] {
            let shown = world.cli(arguments).assert_status(2);
            assert!(shown.stdout.is_empty() && shown.stderr.contains("quarantine_key"), "{shown:?}");
        }
    }
}

#[test]
fn a_repeat_adds_no_object_and_mends_one_that_was_altered_and_its_name_depends_on_the_key() {
    let names = [KEY, "another secret"].map(|key| {
        let (mut world, _crm, bad) = with_a_bad_item(&hashing("actor.email"));
        world.config["quarantine_key"] = json!(key);
        world.run().assert_caught_up();
        let (names, mut object) = (ids(&world), world.quarantine.objects().remove(0));
        object["encrypted"] = json!(BASE64_STANDARD.encode([0; 64]));
        world.write(&format!("aside/items/crm/{}.json", names[0]), object.to_string());
        world.cli(&["quarantine", "show", &names[0]]).assert_status(2);
        world.cli(&["state", "set", "crm", "0"]).assert_status(0);

        assert_eq!(world.run().assert_caught_up().quarantined(), 1);

        assert_eq!(ids(&world), names);
        assert_eq!(world.cli(&["quarantine", "show", &names[0], "--raw"]).stdout, bad);
        names
    });
    assert_ne!(names[0], names[1]);
}

#[test]
fn a_source_that_only_drops_rows_needs_no_key() {
    let (world, _crm, bad) = with_a_bad_item(&json!([{"action": "drop_row", "match": {"action": "ping"}}]));

    world.run().assert_caught_up();

    assert_eq!(world.quarantine.objects()[0]["bytes"], bad);
}

#[test]
fn a_page_is_not_skipped_until_it_can_be_encrypted() {
    let settings = json!({"transforms": hashing("email"), "skip_after_failures": 1, "skip_after": 0});
    let mut shop = Shop::within(World::in_real_time(""), 1, settings);
    let poison = format!(r#"{{"email": "{ANN}",,}}"#);
    shop.cosmos.write_raw(0, &poison);
    shop.cosmos.write(0, json!({"id": "after", "email": ANN}));

    shop.run().assert_failed("`quarantine_key`");
    assert_eq!(shop.checkpoints.get(ORDERS)["pages_skipped"], 0);
    shop.config["quarantine_key"] = json!(KEY);
    shop.run().assert_caught_up();

    shop.assert_shown("id", ["after"]);
    assert_nowhere(&shop, ANN);
    assert!(shop.cli(&["quarantine", "show", &ids(&shop)[0], "--raw"]).stdout.contains(&poison));
}
