//! What a transform hides is left nowhere else in the record.

use serde_json::{Value, json};
use tidemark_standins::salesforce::{ApexLog, Record, user_id};
use tidemark_tests::world::{Outcomes, World, mins};

use super::rig::{MANUAL, assert_nowhere, edit, lines, redacted, with_file};

#[test]
fn the_manuals_mask_reaches_the_address_in_a_list_in_metadata_and_in_a_label() {
    let settings = format!("{MANUAL}, metadata_fields: [FORWARDED_FOR_IP], labels: {{HOST: [10.0.0.1]}}");
    let row = ["10.0.0.1", "10.0.0.12, 10.0.0.1,110.0.0.1", "10.0.0.1"];
    let world = with_file(&settings, &["CLIENT_IP", "FORWARDED_FOR_IP", "HOST"], &[&row]);

    world.run().assert_caught_up();

    let (entry, list) = (world.loki.entries().remove(0), "10.0.0.12, 10.0.0.x,110.0.0.1");
    world.assert_shown("FORWARDED_FOR_IP", [list]);
    assert_eq!((&*entry.metadata["FORWARDED_FOR_IP"], entry.label("HOST")), (list, Some("other")));
}

#[test]
fn a_copy_is_found_in_every_spelling() {
    for (hidden, copy, expected) in [
        ("ann@example.com", "Mail to ANN@Example.com.", "Mail to ***@example.com."),
        ("ann@example.com", "/find?q=a%20ann%40example.com&x", "/find?q=a%20***@example.com&x"),
        ("ann@example.com", "next=%2Fu%3Dann%2540example.com", "next=%2Fu%3D***@example.com"),
        ("ann@example.com", r#"{"a":"\nann\u0040example.com"}"#, r#"{"a":"\n***@example.com"}"#),
        ("ann@example.com", "用户ann@example.com登录", "用户***@example.com登录"),
        ("Zoë O'Neil", "q=ZO%C3%8B+O%27Neil", "q=***"),
        ("10.0.0.1", "10.0.0.1:443", "10.0.0.x:443"),
        ("10.0.0.1:443", "from 10.0.0.1", "from 10.0.0.x"),
        ("10.0.0.1, 10.0.1.1", "10.0.1.1", "10.0.1.x"),
        ("2001:0db8:0:0:0:0:0:7", "[2001:db8::7]:443", "[2001:db8:0::x]:443"),
        ("10.0.0.1, unknown", "10.0.0.1", "10.0.0.x"),
        ("10.0.0.1/32", "10.0.0.1", "10.0.0.x"),
        ("Ann Lee <ann@example.com>", "ann@example.com", "***@example.com"),
        ("bob", "/home/bob/bobby", "/home/***/bobby"),
    ] {
        assert_eq!(redacted(edit("mask", &["who"]), json!({"who": hidden, "note": copy}))["note"], expected);
    }
}

#[test]
fn a_copy_is_found_in_arrays_numbers_and_names() {
    let item = json!({"who": [48151623, "ann", "bob"], "a": [{"b": [48151623]}], "roles": {"ann": 1, "bob": 2}});

    let line = redacted(edit("drop_field", &["who"]), item);

    assert_eq!(line, json!({"a": [{"b": ["***"]}], "roles": {"***": 1, "***_2": 2}}));
}

#[test]
fn a_copy_gets_the_same_pseudonym_and_so_does_each_leaf_of_a_hashed_object() {
    let ann = "ann@example.com";
    let alone = redacted(edit("hash", &["who"]), json!({"who": ann, "to": ann}));
    let within =
        redacted(edit("hash", &["who"]), json!({"who": {"email": ann, "type": "person"}, "to": ann, "as": "person"}));

    assert_ne!(alone["who"], ann);
    assert_eq!([&alone["to"], &within["to"], &within["as"]], [&alone["who"], &alone["who"], &json!("person")]);
}

#[test]
fn what_a_pattern_hides_is_hidden_elsewhere_and_a_second_edit_counts_too() {
    let pattern =
        json!({"action": "regex_replace", "fields": ["url"], "pattern": r"token=\w+", "replacement": "token=X"});
    let item = json!({"url": "/private?token=s3cr3t", "auth": "Bearer s3cr3t", "referrer": "/private?token=s3cr3t"});

    let once = redacted(json!([pattern]), item.clone());
    let twice = redacted(json!([pattern, {"action": "mask", "fields": ["url"]}]), item);

    assert_eq!(once, json!({"url": "/private?token=X", "auth": "Bearer X", "referrer": "/private?token=X"}));
    assert_eq!(twice, json!({"url": "***", "auth": "Bearer X", "referrer": "***"}));
}

#[test]
fn a_short_or_common_value_or_a_longer_word_leaves_its_neighbours_alone() {
    for (hidden, neighbour) in [
        (json!(1), json!([1, "1", "v1.1", "10.0.0.1"])),
        (json!(200), json!("HTTP 200")),
        (json!(2026), json!("2026-07-01")),
        (json!(true), json!([true, "true"])),
        (json!("OK"), json!("OK")),
        (json!("48151623"), json!([48151623.5, "0.48151623"])),
        (json!("ann@example.com"), json!(["joann@example.com", "mary.ann@example.com"])),
        (json!("note"), json!("notes")),
    ] {
        for action in ["mask", "hash", "drop_field"] {
            assert_eq!(redacted(edit(action, &["who"]), json!({"who": hidden, "note": neighbour}))["note"], neighbour);
        }
    }
}

#[test]
fn a_dropped_field_that_repeats_a_time_or_a_type_takes_nothing_with_it() {
    let kept =
        json!({"at": "2026-07-01T11:30:00.123Z", "ms": 1782905400123u64, "eventType": "user.login", "uri": "/Login"});
    let mut item = kept.clone();
    (item["a"], item["b"], item["c"]) = (kept["at"].clone(), kept["ms"].clone(), kept["eventType"].clone());
    item["EVENT_TYPE"] = json!("Login");

    assert_eq!(redacted(edit("drop_field", &["a", "b", "c", "EVENT_TYPE"]), item), kept);
}

#[test]
fn an_address_is_no_type_whatever_its_field_is_called() {
    let line = redacted(edit("drop_field", &["operation"]), json!({"operation": "10.0.0.1", "note": "from 10.0.0.1"}));

    assert_eq!(line, json!({"note": "from ***"}));
}

#[test]
fn a_dropped_phone_number_is_no_time() {
    let item = json!({"phone": "2125551234", "msg": "sms to 2125551234", "_ts": 1782905400, "sent": 1782905400});

    assert_eq!(redacted(edit("drop_field", &["phone", "_ts"]), item), json!({"msg": "sms to ***", "sent": 1782905400}));
}

#[test]
fn a_copy_of_what_a_pattern_edits_loses_the_other_hidden_values_too() {
    let pattern = json!({"action": "regex_replace", "fields": ["uri"], "pattern": r"sid=\w+", "replacement": "sid=X"});
    let item = json!({"who": "annabel", "uri": "/annabel?sid=abcdef12", "referrer": "/annabel?sid=abcdef12"});

    let line = redacted(json!([{"action": "mask", "fields": ["who"]}, pattern]), item);

    assert_eq!(line, json!({"who": "***", "uri": "/***?sid=X", "referrer": "/***?sid=X"}));
}

#[test]
fn thousands_of_hidden_values_in_one_record_are_all_found() {
    let people: Vec<String> = (0..4000).map(|number| format!("user{number}@example.com")).collect();

    let line = redacted(edit("drop_field", &["to"]), json!({"to": people, "note": people.join(" ")}));

    assert_eq!(line["note"], ["***"; 4000].join(" "));
}

#[test]
fn an_apex_logs_body_loses_the_hidden_user_in_both_lengths() {
    let world = World::new("debug: {type: apexlog, transforms: [{action: mask, fields: [LogUserId]}]}");
    let id = user_id("ann");
    let body = format!("USER_INFO|{}|\nowner {id}", &id[..15]);
    world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(30), body).user("ann"));

    world.run().assert_caught_up();

    assert_eq!(world.loki.entries()[0].line, "USER_INFO|***|\nowner ***");
    assert_nowhere(&world, &id[..15]);
}

#[test]
fn a_user_has_one_pseudonym_in_files_and_objects() {
    let (short, long) = ("0055j000000utlP", "0055j000000utlPAAQ");
    let hash = |field: &str| format!("transforms: [{{action: hash, fields: [{field}], salt: pepper}}]");
    let files = with_file(&hash("USER_ID"), &["USER_ID", "USER_ID_DERIVED"], &[&[short, long]]);
    let objects =
        World::new(&format!("audit: {{type: eventlog_objects, objects: [LoginHistory], {}}}", hash("UserId")));
    objects.salesforce.insert("LoginHistory", Record::at(objects.now() - mins(30)).set("UserId", long));

    files.run().assert_caught_up();
    objects.run().assert_caught_up();

    let pseudonym = elsewhere(long);
    assert_eq!([&lines(&files)[0]["USER_ID"], &lines(&files)[0]["USER_ID_DERIVED"]], [&pseudonym; 2]);
    assert_eq!(lines(&objects)[0]["UserId"], pseudonym);
    assert_ne!(elsewhere(short), pseudonym, "only Salesforce has such Ids");
}

#[test]
fn a_value_of_fifteen_characters_that_is_no_id_keeps_its_pseudonym() {
    for value in ["AnnabelleMiller", "356938035643809"] {
        let world = with_file(MANUAL, &["USER_NAME"], &[&[value]]);

        world.run().assert_caught_up();

        assert_eq!(lines(&world)[0]["USER_NAME"], elsewhere(value));
    }
}

/// Its pseudonym in a source that is not Salesforce.
fn elsewhere(value: &str) -> Value {
    redacted(edit("hash", &["who"]), json!({"who": value}))["who"].clone()
}
