//! Metadata and labels from a record's fields.

use std::collections::BTreeSet;

use tidemark_core::config::Config;
use tidemark_core::shape::COMMON_FIELDS;
use tidemark_standins::salesforce::Record;
use tidemark_tests::world::{Outcomes, World, mins};

use super::rows::Form;
use crate::elf::{Files, logins, source};

#[test]
fn a_label_takes_a_listed_value_and_any_other_becomes_other() {
    for form in Form::BOTH {
        let world = form.world("labels: {Username: [ann, bob]}");
        let people = ["ann", "cy", "bob", "Ann", "", "ann"];
        form.add(&world, &people.map(|name| (name, name)));

        world.run().assert_caught_up();

        let entries = world.loki.entries();
        assert_eq!(entries.len(), people.len());
        for entry in entries {
            let line = entry.json();
            let listed = line["Username"].as_str().filter(|name| ["ann", "bob"].contains(name));
            assert_eq!(entry.label("Username"), listed.or(Some("other")), "{line}");
        }
    }
}

/// For each entry: its event type, the names of its metadata, and whether it has the label.
fn kinds(world: &World, label: &str) -> BTreeSet<String> {
    let entries = world.loki.entries();
    let kinds = entries.iter().map(|entry| {
        let names: Vec<_> =
            entry.metadata.keys().map(String::as_str).filter(|name| !COMMON_FIELDS.contains(name)).collect();
        format!("{} {} {}", entry.label("event_type").unwrap(), names.join(","), entry.label(label).is_some())
    });
    kinds.collect()
}

#[test]
fn an_event_types_own_metadata_fields_and_labels_replace_the_sources() {
    let own = "{name: Login, metadata_fields: [CLIENT_IP], labels: {METHOD: [GET]}}";
    let world = World::new(&source(&format!("metadata_fields: [USER_ID], event_types: ['*', {own}]")));
    world.add_hourly("Login", 2, 20);
    world.add_hourly("URI", 2, 20);

    world.run().assert_caught_up();

    assert_eq!(Vec::from_iter(kinds(&world, "METHOD")), ["Login CLIENT_IP,level true", "URI USER_ID,level false"]);
}

#[test]
fn an_objects_own_metadata_fields_and_labels_replace_the_sources() {
    let objects = "[LoginEvent, {name: ApiEvent, metadata_fields: [SourceIp], labels: {Username: [ann]}}]";
    let world =
        World::new(&format!("audit: {{type: eventlog_objects, metadata_fields: [Username], objects: {objects}}}"));
    for object in ["LoginEvent", "ApiEvent"] {
        world.salesforce.insert(object, Record::at(world.now() - mins(30)).set("Username", "ann").set("SourceIp", "a"));
    }

    world.run().assert_caught_up();

    let expected = ["ApiEvent SourceIp,level true", "LoginEvent Username,level false"];
    assert_eq!(Vec::from_iter(kinds(&world, "Username")), expected);
}

#[test]
fn a_setting_that_is_unbounded_or_could_not_work_is_a_config_error() {
    let values = "[a, b, c, d, e, f]";
    for (settings, words) in [
        ("labels: {METHOD: []}".to_owned(), "list the allowed values"),
        ("labels: {source: [a]}".to_owned(), "sets this label itself"),
        (format!("labels: {{A: {values}, B: {values}, C: {values}}}"), "343 streams"),
        ("sample: 0".to_owned(), "the share to keep"),
        ("transforms: [{action: hash, fields: [A]}]".to_owned(), "salt: this action needs it"),
        ("transforms: [{action: hash, fields: [A], salt: s, unsalted: true}]".to_owned(), "no effect"),
        ("transforms: [{action: drop_row}]".to_owned(), "match: this action needs it"),
    ] {
        let text = World::new(&logins(&settings)).config_text();

        let error = Config::parse("tidemark.yaml", text.as_bytes()).err().expect(&settings).to_string();

        assert!(error.contains(words), "{error}");
    }
}
