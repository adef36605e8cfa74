//! What errors, flags and logs say of a source whose transforms hide values.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::api::Item;
use tidemark_standins::cosmos::{error, is_read};
use tidemark_standins::salesforce::{api_error, is_query};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Finished, Outcomes, World, days, mins};

use super::{ANN, Crm, assert_nowhere, hashing};
use crate::cosmos::Shop;

const FIRST: i64 = 7_654_321_001;
const WILD: i64 = 9_876_543_210;

#[test]
fn a_held_feed_names_a_hashed_key_by_its_pseudonym_and_can_be_confirmed() {
    let mut world = World::in_real_time("");
    let crm = Crm::new(&world);
    world.sources = crm.source(&hashing("id"));
    crm.api.add_all([Item::new(FIRST, world.now() - days(9)), Item::new(FIRST + 1, world.now() - mins(9))]);
    world.run().assert_caught_up();
    crm.api.add(Item::new(WILD, world.now() - mins(1)));

    let run = Finished::of(world.command(&["run"]).env("TIDEMARK_LOG", "debug"));
    let status = world.cli(&["status", "--json"]);
    let checkpoint = world.checkpoints.get("crm");
    let (confirmed, listed) = (world.cli(&["state", "confirm", "crm"]), world.cli(&["quarantine", "list"]));

    let pseudonym = world.loki.entries().into_iter().max_by_key(|entry| entry.timestamp).unwrap().json()["id"].clone();
    assert!(checkpoint["last_error"].as_str().unwrap().contains(pseudonym.as_str().unwrap()), "{checkpoint}");
    let said = format!("{run:?} {status:?} {confirmed:?} {listed:?} {}", checkpoint["held"]["detail"]);
    assert!([FIRST, FIRST + 1, WILD].iter().all(|key| !said.contains(&key.to_string())), "{said}");
    world.run().assert_caught_up();
}

#[test]
fn a_held_feed_shows_a_key_that_is_not_hidden() {
    let mut world = World::new("");
    let crm = Crm::new(&world);
    world.sources = crm.source(&hashing("actor.email"));
    crm.api.add(Item::new(FIRST, world.now() - mins(9)));
    world.run().assert_caught_up();
    crm.api.add(Item::new(WILD, world.now() - mins(1)));

    let reply = world.run();

    assert!(reply.assert_all(Outcome::Held).feeds[0].error.as_ref().unwrap().contains(&WILD.to_string()));
}

#[test]
fn a_rejected_cursor_is_not_quoted_if_it_holds_a_hashed_key() {
    let mut world = World::new("");
    let crm = Crm::new(&world);
    world.sources = crm.source(&hashing("id"));
    world.run().assert_caught_up();
    world.checkpoints.set("crm", "cursor", format!(r#"{{"at": {FIRST}}}"#));

    world.run().assert_caught_up();

    assert!(world.checkpoints.get("crm")["cursor_reset"].is_object());
    assert_nowhere(&world, &FIRST.to_string());
}

#[test]
fn salesforces_replies_are_quoted_without_values() {
    for (reply, words) in [
        (Reply::text(200, format!("garbage, {ANN}")), "not shown"),
        (Reply::json(500, &json!({"records": [{"Username": ANN}]})), "500"),
        (api_error(400, "INVALID_QUERY_FILTER_OPERATOR", &format!("invalid ID field: '{ANN}'")), "invalid ID field"),
    ] {
        let source = json!({"type": "eventlog_objects", "objects": ["LoginEvent"], "transforms": hashing("Username")});
        let world = World::new(&format!("audit: {source}"));
        world.salesforce.traffic().fault_every(is_query, Fault::answer(reply));

        world.run().assert_failed(words);

        assert_nowhere(&world, ANN);
    }
}

#[test]
fn cosmos_dbs_replies_are_quoted_without_values() {
    for (reply, words) in [
        (Reply::json(500, &json!({"Documents": [{"email": ANN}]})), "500"),
        (Reply::json(200, &json!({"error": format!("cannot read {ANN}")})), "cannot read"),
        (error(500, 0, &format!("cannot read {ANN}")), "cannot read"),
    ] {
        let shop = Shop::new(1, json!({"transforms": hashing("email")}));
        shop.cosmos.traffic().fault_every(is_read, Fault::answer(reply));

        shop.run().assert_failed(words);

        assert_nowhere(&shop, ANN);
    }
}
