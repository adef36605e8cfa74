//! A ledger that knows a record by its clear key, or by a line with a copy left in it, still passes it.
//!
//! A run without transforms writes such a ledger, if the record comes as the named edits alone would leave it.

use serde_json::json;
use tidemark_standins::api::Position;
use tidemark_standins::salesforce::{LogFile, Record, csv_file};
use tidemark_tests::world::{Outcomes, World, hours, mins};

use super::rig::{Crm, MANUAL, edit, redacted, sweep};
use crate::elf::{Files, logins};

#[test]
fn a_row_that_is_known_by_its_key_is_not_sent_again_and_a_late_twin_is() {
    for action in ["mask", "hash"] {
        let source =
            |transforms| format!("audit: {{type: eventlog_objects, objects: [LoginEvent], transforms: {transforms}}}");
        let mut world = World::new(&source(json!([])));
        let row = Record::at(world.now() - mins(30));
        world.salesforce.insert_all("LoginEvent", [row.clone(), row.clone(), row.visible_from(world.now() + mins(30))]);
        assert_eq!(world.run().assert_caught_up().delivered(), 2);

        world.sources = source(edit(action, &["EventIdentifier"]));

        assert_eq!((sweep(&world), world.loki.stored_count()), (1, 3));
    }
}

#[test]
fn an_item_that_is_known_with_a_copy_in_it_is_not_sent_again() {
    for id_field in ["", "id", "via"] {
        let mut crm = Crm::new(Position::Time, id_field, json!([]));
        crm.add(1, json!({"id": 1, "ip": "10.0.0.x", "via": "10.0.0.1"}));
        assert_eq!(crm.run().assert_caught_up().delivered(), 1);
        crm.api.remove(1);
        crm.add(1, json!({"id": 1, "ip": "10.0.0.1", "via": "10.0.0.1"}));

        crm.transform(edit("mask", &["ip"]));

        assert_eq!(sweep(&crm), 0, "{id_field}");
    }
}

#[test]
fn a_daily_files_replacement_adds_only_its_new_row_though_all_three_are_now_alike() {
    let mut world = World::new(&logins("interval: Daily"));
    let add = |world: &World, rows: &[[&str; 2]]| {
        let rows = rows.iter().map(|[own, via]| [world.day(1).to_string(), (*own).to_owned(), (*via).to_owned()]);
        let file = csv_file(&["TIMESTAMP_DERIVED", "CLIENT_IP", "FORWARDED_FOR_IP"], rows);
        world.salesforce.add_file(LogFile::daily("Login", world.day(1), file).created(world.now() - hours(1)));
    };
    add(&world, &[["10.0.0.x", "10.0.0.1"], ["10.0.0.x", "10.0.0.2"]]);
    assert_eq!(world.run().assert_caught_up().delivered(), 2);
    world.advance(hours(2));
    add(&world, &[["10.0.0.1"; 2], ["10.0.0.3"; 2], ["10.0.0.2"; 2]]);

    world.sources = logins(&format!("interval: Daily, {MANUAL}"));

    assert_eq!(world.run().assert_caught_up().delivered(), 1);
    world.assert_shown("FORWARDED_FOR_IP", ["10.0.0.1", "10.0.0.2", "10.0.0.x"]);
}

#[test]
fn a_row_that_is_known_with_the_pseudonym_of_a_short_id_is_not_sent_again() {
    let mut world = World::new(&logins("interval: Daily"));
    let add = |world: &World, users: &[&str]| {
        let rows = users.iter().map(|user| [world.day(1).to_string(), (*user).to_owned()]);
        let file = csv_file(&["TIMESTAMP_DERIVED", "USER_ID"], rows);
        world.salesforce.add_file(LogFile::daily("Login", world.day(1), file).created(world.now() - hours(1)));
    };
    let (id, hash) = ("0055j000000utlP", edit("hash", &["USER_ID"]));
    add(&world, &[redacted(hash.clone(), json!({"USER_ID": id}))["USER_ID"].as_str().unwrap()]);
    assert_eq!(world.run().assert_caught_up().delivered(), 1);
    world.advance(hours(2));
    add(&world, &[id, id]);

    world.sources = logins(&format!("interval: Daily, transforms: {hash}"));

    assert_eq!(world.run().assert_caught_up().delivered(), 1);
}
