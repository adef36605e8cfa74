//! A transform that misses its field by a slip sends nothing.

use serde_json::json;
use tidemark_standins::api::Position;
use tidemark_standins::salesforce::{ApexLog, Record};
use tidemark_tests::world::{Outcomes, World, mins};

use super::rig::{Crm, MANUAL, assert_nowhere, edit, redacted, with_file};
use crate::elf::logins;

#[track_caller]
fn assert_refused(world: &World, real: &str) {
    for _ in 0..2 {
        world.run().assert_failed(&format!("`{real}`")).assert_failed("exact: true");
    }
    assert_eq!((world.loki.stored_count(), world.quarantine.objects().len()), (0, 0));
    assert_nowhere(world, "ann@example.com");
}

#[test]
fn a_slip_for_a_column_sends_nothing_and_all_arrives_once_it_is_mended() {
    for slip in ["USERNAME", "user-name", "USER_NAEM", "USR_NAME", "USER_NAMES", "USR_NME"] {
        let hash = |field: &str| format!("transforms: [{{action: hash, fields: [{field}], salt: pepper}}]");
        let mut world = with_file(&hash(slip), &["USER_NAME"], &[&["ann@example.com"] as &[_]; 40]);
        assert_refused(&world, "USER_NAME");

        world.sources = logins(&hash("USER_NAME"));

        assert_eq!(world.run().assert_caught_up().delivered(), 40);
        assert_nowhere(&world, "ann@example.com");
    }
}

#[test]
fn a_slip_in_any_segment_of_a_path_sends_nothing_and_all_arrives_once_it_is_mended() {
    let slips = [
        ("emial", "email"),
        ("user.emal", "user.email"),
        ("usr.email", "user.email"),
        ("user_email", "user.email"),
        ("hops.adress", "hops.address"),
    ];
    for ((slip, real), position) in
        slips.into_iter().zip([Position::Time, Position::Opaque, Position::Integer].iter().cycle())
    {
        let mut crm = Crm::new(*position, "id", edit("mask", &[slip]));
        let ann = "ann@example.com";
        for id in 1..=40 {
            crm.add(id, json!({"id": id, "email": ann, "user": {"email": ann}, "hops": [{"address": ann}]}));
        }
        assert_refused(&crm, real);

        crm.transform(edit("mask", &[real]));

        assert_eq!(crm.run().assert_caught_up().delivered(), 40);
    }
}

#[test]
fn a_slip_in_drop_row_an_objects_field_or_body_sends_nothing() {
    let drop_row = "transforms: [{action: drop_row, match: {USERNAME: 'ann*'}}]";
    assert_refused(&with_file(drop_row, &["USER_NAME"], &[&["ann@example.com"]]), "USER_NAME");

    let world = World::new(&format!("audit: {{type: eventlog_objects, objects: [LoginEvent], {MANUAL}}}"));
    world.salesforce.insert("LoginEvent", Record::at(world.now() - mins(30)).set("Username", "ann@example.com"));
    assert_refused(&world, "Username");

    let world = World::new("debug: {type: apexlog, transforms: [{action: mask, fields: [boyd]}]}");
    world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(30), "ann@example.com"));
    assert_refused(&world, "body");
}

#[test]
fn a_row_that_is_set_aside_is_not_kept_under_a_slip() {
    let world = World::new(
        "audit: {type: eventlog_objects, objects: [LoginHistory], transforms: [{action: mask, fields: [Browsr]}]}",
    );
    let id =
        world.salesforce.insert("LoginHistory", Record::at(world.now() - mins(30)).set("Browser", "ann@example.com"));
    world.salesforce.blank("LoginHistory", &id, "LoginTime");

    assert_refused(&world, "Browser");
}

#[test]
fn a_type_that_lacks_the_field_or_has_another_real_column_flows() {
    let api_type = "transforms: [{action: drop_field, fields: [API_TYPE, NUMBER1]}]";
    for (settings, columns) in
        [(MANUAL, ["URL", "CLIENT_ID"]), (MANUAL, ["USER_TYPE", "SOURCE"]), (api_type, ["APP_TYPE", "NUMBER2"])]
    {
        assert_eq!(with_file(settings, &columns, &[&["a", "b"]]).run().assert_caught_up().delivered(), 1);
    }
}

#[test]
fn an_item_flows_if_it_lacks_the_field_or_the_close_one_is_seen_to_or_the_name_is_exact() {
    let item = json!({"client_id": "a", "date": "b", "user": {"name": "c"}, "email": "ann@example.com"});
    let email = |transforms| redacted(transforms, item.clone())["email"].clone();

    assert_eq!(email(edit("mask", &["client_ip", "data", "user.email", "phone"])), "ann@example.com");
    assert_eq!(email(edit("mask", &["emails", "email"])), "***@example.com");
    assert_eq!(email(json!([{"action": "mask", "fields": ["emails"], "exact": true}])), "ann@example.com");
}

#[test]
fn a_name_that_the_feed_has_had_is_no_slip_unless_only_its_separators_differ() {
    let crm = Crm::new(Position::Opaque, "id", edit("mask", &["user_name"]));
    crm.add(1, json!({"id": 1, "user_names": 3}));
    crm.add(2, json!({"id": 2, "user_name": "ann"}));
    crm.run().assert_failed("`user_names`");
    assert_eq!(crm.run().assert_caught_up().delivered(), 2);
    crm.add(3, json!({"id": 3, "user_names": 4}));
    assert_eq!(crm.run().assert_caught_up().delivered(), 1);

    crm.add(4, json!({"id": 4, "userName": "bob"}));

    crm.run().assert_failed("`userName`");
}
