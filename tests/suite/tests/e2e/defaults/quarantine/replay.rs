//! Entries that were set aside before the transforms were what they are.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_standins::api::Item;
use tidemark_standins::salesforce::{ApexLog, csv_file};
use tidemark_tests::world::{Finished, Outcomes, World, days, hours, mins};

use super::{ANN, Crm, KEY, assert_nowhere, files_below, hashing, ids};
use crate::elf::{Files, ID, logins};

const HEADER: [&str; 5] = [ID, "TIMESTAMP_DERIVED", "USER_NAME", "CLIENT_IP", "FORWARDED_FOR_IP"];
const ADDRESS: &str = "198.51.100.77";
const HASH: &str = "{action: hash, fields: [USER_NAME], salt: pepper}";
const MASK: &str = "{action: mask, fields: [CLIENT_IP]}";

/// A file of (id, address) rows that are too old for Loki, and all of one time.
fn old_rows<'a>(world: &World, rows: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let time = format!("{:.3}", world.day(9));
    csv_file(&HEADER, rows.into_iter().map(|(id, address)| [id, &time, ANN, address, ""]))
}

fn with_old_rows(settings: &str, rows: &[(&str, &str)]) -> World {
    let world = World::in_real_time(&logins(settings));
    world.add_text(3, old_rows(&world, rows.iter().copied()));
    assert_eq!(world.run().assert_caught_up().quarantined(), rows.len() as u64);
    world
}

fn accept_old_rows(world: &mut World) {
    world.loki.configure(|settings| settings.max_age = days(30));
    (world.config["loki"]["max_age"], world.config["loki"]["slots"]) = (json!("30d"), json!(768));
}

fn replay(world: &mut World, sources: &str) -> Finished {
    accept_old_rows(world);
    world.sources = sources.to_owned();
    world.cli(&["quarantine", "replay"])
}

/// Changes every object in place.
fn edit_objects(world: &World, edit: impl Fn(&mut Value)) {
    for file in files_below(&world.folder().join("aside/items")) {
        let mut object = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        edit(&mut object);
        fs::write(file, object.to_string()).unwrap();
    }
}

/// Takes out what release 1927bac did not store.
fn forget_notes(world: &World) {
    edit_objects(world, |it| it.as_object_mut().unwrap().retain(|name, _| name != "source" && name != "transforms"));
}

fn shown(world: &World) -> Vec<(Timestamp, String, Value)> {
    let entries = world.loki.entries().into_iter();
    let mut shown: Vec<_> = entries.map(|it| (it.timestamp, it.line, json!([*it.labels, it.metadata]))).collect();
    shown.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    shown
}

#[test]
fn replayed_rows_are_what_a_poll_under_todays_transforms_gives() {
    let rows = [("a", ADDRESS), ("a", "198.51.100.78"), ("a", ADDRESS), ("noise", ADDRESS)];
    let fields = format!("metadata_fields: [USER_NAME], labels: {{CLIENT_IP: [{ADDRESS}]}}");
    let replace = "{action: regex_replace, fields: [REQUEST_ID], pattern: a, replacement: '[a]'}";
    let drop = "{action: drop_row, match: {REQUEST_ID: noise}}";
    let today = logins(&format!("{fields}, transforms: [{drop}, {replace}, {HASH}, {MASK}]"));
    let mut live = World::in_real_time(&today);
    accept_old_rows(&mut live);
    live.add_text(3, old_rows(&live, rows));
    assert_eq!(live.run().assert_caught_up().delivered(), 3);

    let all = format!("{replace}, {HASH}, {MASK}");
    for (earlier, has_notes) in ["", HASH, MASK, &all].into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut world = with_old_rows(&format!("{fields}, transforms: [{earlier}]"), &rows);
        if !has_notes {
            forget_notes(&world);
        }

        let replayed = replay(&mut world, &today).assert_status(0);

        assert!(replayed.stdout.contains("3 delivered, 1 dropped"), "{replayed:?}");
        assert_eq!(shown(&world), shown(&live), "after [{earlier}], with notes: {has_notes}");
        assert_eq!(ids(&world), [""; 0]);
    }
}

#[test]
fn what_is_still_refused_is_kept_redacted_under_a_new_name_and_is_not_hashed_again() {
    let mut world = with_old_rows("", &[("a", ADDRESS)]);
    let (before, today) = (ids(&world), logins(&format!("transforms: [{HASH}]")));
    world.sources = today.clone();

    world.cli(&["quarantine", "replay"]).assert_status(1);

    assert_nowhere(&world, ANN);
    assert_ne!(ids(&world), before);
    let pseudonyms = world.quarantine.values("USER_NAME");
    replay(&mut world, &today).assert_status(0);
    world.assert_shown("USER_NAME", pseudonyms);
}

#[test]
fn rows_of_several_objects_that_become_alike_all_show_though_replayed_one_by_one() {
    let mut world = World::in_real_time(&logins(""));
    let addresses: Vec<String> = (0..200).map(|host| format!("198.51.100.{host}")).collect();
    for half in addresses.chunks(100) {
        let file = world.write("Login.csv", old_rows(&world, half.iter().map(|address| ("a", &**address))));
        world.cli(&["ship", file.to_str().unwrap(), "--event-type", "Login"]).assert_status(1);
    }
    accept_old_rows(&mut world);
    world.sources = logins(&format!("transforms: [{MASK}]"));

    let objects = ids(&world);
    for id in &objects {
        world.cli(&["quarantine", "replay", id]).assert_status(0);
    }

    assert!(objects.len() > 1);
    world.assert_shown("CLIENT_IP", ["198.51.100.x"; 200]);
}

#[test]
fn a_value_that_only_looks_like_a_pseudonym_is_hashed() {
    for (value, has_notes) in [("0123456789abcdef", true), ("4111111111111111", false)] {
        let mut world = with_old_rows("", &[("a", value)]);
        if !has_notes {
            forget_notes(&world);
        }

        replay(&mut world, &logins(&format!("transforms: {}", hashing("CLIENT_IP")))).assert_status(0);

        world.assert_shown(ID, ["a"]);
        assert_nowhere(&world, value);
    }
}

#[test]
fn a_repeat_of_a_value_that_an_earlier_release_left_in_another_field_is_hidden() {
    let settings = format!("transforms: [{HASH}, {MASK}]");
    let mut world = with_old_rows(&settings, &[("a", ADDRESS)]);
    let pseudonym = world.quarantine.values("USER_NAME").remove(0);
    forget_notes(&world);
    edit_objects(&world, |object| {
        let mut line: Value = serde_json::from_str(object["entries"][0]["line"].as_str().unwrap()).unwrap();
        line["FORWARDED_FOR_IP"] = json!(format!("{ADDRESS}:443, 10.0.0.1 for {ANN}."));
        object["entries"][0]["line"] = json!(line.to_string());
    });

    replay(&mut world, &logins(&settings)).assert_status(0);

    world.assert_shown("FORWARDED_FOR_IP", [format!("198.51.100.x:443, 10.0.0.1 for {pseudonym}.")]);
}

#[test]
fn a_row_with_a_cell_too_many_is_encrypted_and_not_sent() {
    let mut world = World::in_real_time(&logins(""));
    let (time, header) = (format!("{:.3}", world.day(9)), HEADER.join(","));
    world.add_text(3, format!("{header}\na,{time},{ANN},,\nb,{time},slipped,{ANN},,spare\n"));
    world.run().assert_caught_up();
    let today = logins(&format!("transforms: [{HASH}]"));

    assert!(replay(&mut world, &today).assert_status(1).stdout.contains("`quarantine_key`"));
    world.config["quarantine_key"] = json!(KEY);
    replay(&mut world, &today);

    world.assert_shown(ID, ["a"]);
    assert_nowhere(&world, ANN);
    assert!(world.cli(&["quarantine", "show", &ids(&world)[0], "--raw"]).stdout.contains(ANN));
}

#[test]
fn a_shifted_row_whose_spare_cell_is_empty_is_known_by_its_time() {
    let mut world = World::in_real_time(&logins("lookback: 10d"));
    let (time, header) = (format!("{:.3}", world.day(9)), HEADER.join(","));
    world.add_text(9 * 24, format!("{header}\na,{time},{ANN},,\nb,slipped,{time},{ANN},,\n"));
    assert_eq!(world.run().assert_caught_up().quarantined(), 2);
    world.config["quarantine_key"] = json!(KEY);

    replay(&mut world, &logins("transforms: [{action: drop_field, fields: [USER_NAME]}]"));

    world.assert_shown(ID, ["a"]);
    assert_nowhere(&world, ANN);
}

#[test]
fn a_transform_that_nearly_names_a_field_sends_nothing_until_it_is_mended() {
    let mut world = with_old_rows("", &[("a", ADDRESS)]);

    let replayed = replay(&mut world, &logins(&format!("transforms: {}", hashing("USERNAME")))).assert_status(1);

    assert!(replayed.stdout.contains("`USER_NAME`") && world.loki.stored_count() == 0, "{replayed:?}");
    replay(&mut world, &logins(&format!("transforms: [{HASH}]"))).assert_status(0);
    world.assert_shown(ID, ["a"]);
    assert_nowhere(&world, ANN);
}

#[test]
fn the_entries_of_a_source_that_has_left_the_config_stay() {
    let mut world = with_old_rows("", &[("a", ADDRESS)]);
    let id = ids(&world).remove(0);
    let renamed = |settings: &str| logins(settings).replacen("elf", "files", 1);

    assert!(replay(&mut world, &renamed(&format!("transforms: [{HASH}]"))).assert_status(1).stdout.contains("`elf`"));
    world.cli(&["quarantine", "replay", &id]).assert_status(1);
    replay(&mut world, &renamed("")).assert_status(1);
    assert_eq!(world.loki.stored_count(), 0);

    world.cli(&["quarantine", "replay", &id]).assert_status(0);
    world.assert_shown(ID, ["a"]);
}

#[test]
fn the_rows_of_a_backfill_and_of_a_shipped_file_take_their_sources_transforms() {
    for has_notes in [true, false] {
        let mut world = World::in_real_time(&logins(""));
        world.add_text(3, old_rows(&world, [("backfilled", ADDRESS)]));
        world.cli(&["backfill", "elf", "--from", &world.hour(4).to_string()]).assert_status(1);
        let file = world.write("Login.csv", old_rows(&world, [("shipped", ADDRESS)]));
        world.cli(&["ship", file.to_str().unwrap(), "--event-type", "Login"]).assert_status(1);
        if !has_notes {
            forget_notes(&world);
        }

        replay(&mut world, &logins(&format!("transforms: [{HASH}]"))).assert_status(0);

        world.assert_shown(ID, ["backfilled", "shipped"]);
        assert_nowhere(&world, ANN);
    }
}

#[test]
fn a_keyed_item_keeps_its_time_unless_its_key_is_now_hidden() {
    let replayed = |id: i64, field: &str, finer: SignedDuration| {
        let mut world = World::in_real_time("");
        let (crm, time) = (Crm::new(&world), world.day(9) + finer);
        let item = format!(r#"{{"id":{id},"created_at":"{time}","email":"{ANN}","huge":1e999}}"#);
        crm.api.add(Item::new(id, time).text(item));
        world.sources = crm.source(&json!([]));
        world.run().assert_caught_up();
        let stored = world.quarantine.objects()[0]["entries"][0]["timestamp"].as_str().unwrap().parse().unwrap();
        replay(&mut world, &crm.source(&json!([{"action": "mask", "fields": [field]}]))).assert_status(0);
        [stored, world.loki.entries()[0].timestamp]
    };
    let coarse = SignedDuration::ZERO;

    let [stored, sent] = replayed(7001, "email", coarse);
    assert_eq!(stored, sent);
    assert_eq!(replayed(7001, "id", coarse)[1], replayed(7002, "id", coarse)[1]);
    assert_eq!(replayed(7001, "id", SignedDuration::from_micros(123_456))[1].subsec_nanosecond(), 123_456_000);
}

#[test]
fn a_value_that_was_cut_cannot_be_searched_and_is_left_out() {
    let mut world = World::in_real_time("");
    let crm = Crm::new(&world);
    let item = json!({"id": 1, "created_at": world.now() - mins(5), "actor": {"email": ANN, "note": "n".repeat(900)}});
    crm.api.add(Item::new(1, world.now() - mins(5)).text(item.to_string()));
    world.sources = crm.source(&json!([]));
    world.config["loki"]["max_line_bytes"] = json!(400);
    world.loki.configure(|settings| settings.max_age = hours(0));
    assert_eq!(world.run().assert_caught_up().quarantined(), 2);
    world.config["loki"]["max_line_bytes"] = json!(4000);

    replay(&mut world, &crm.source(&hashing("actor.email"))).assert_status(0);

    assert_nowhere(&world, ANN);
    assert!(world.loki.entries().iter().any(|entry| entry.line.contains(&"n".repeat(900))));
}

#[test]
fn an_apex_logs_parts_are_redacted_as_one_text() {
    let source = |transforms: &str| format!("debug: {{type: apexlog, metadata_fields: [Operation], {transforms}}}");
    let mut world = World::in_real_time(&source(""));
    let text = format!("{} {ANN} {}", "a".repeat(190), "b".repeat(300));
    world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(30), text.clone()));
    world.config["loki"]["max_line_bytes"] = json!(200);
    world.loki.configure(|settings| settings.max_age = hours(0));
    assert_eq!(world.run().assert_caught_up().quarantined(), 3);
    let transforms = r"transforms: [{action: regex_replace, fields: [body], pattern: '\S+@\S+', replacement: EMAIL},
        {action: mask, fields: [Operation]}]";

    replay(&mut world, &source(transforms)).assert_status(0);

    let entries = world.loki.entries();
    assert_eq!(entries.iter().map(|entry| &*entry.line).collect::<String>(), text.replace(ANN, "EMAIL"));
    assert!(entries.iter().all(|entry| entry.metadata["Operation"] == "***" && entry.metadata["parts"] == "3"));
}
