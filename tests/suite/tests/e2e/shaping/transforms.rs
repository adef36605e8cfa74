//! What each action does, and what it leaves alone.

use serde_json::json;
use tidemark_standins::Api;
use tidemark_standins::api::{Item, Settings};
use tidemark_standins::salesforce::{ApexLog, Record};
use tidemark_tests::world::{Outcomes, World, hours, mins};

use super::rows::{Form, lines};

#[test]
fn hash_gives_the_start_of_sha256_over_the_salt_and_the_value() {
    for form in Form::BOTH {
        let world = form.world("transforms: [{action: hash, fields: [username], salt: a}]");
        form.add(&world, &[("bc", "kept")]);

        world.run().assert_caught_up();

        // The digest of "abc" is a published test vector.
        world.assert_shown("Username", ["ba7816bf8f01cfea"]);
        world.assert_shown("SourceIp", ["kept"]);
    }
}

#[test]
fn mask_keeps_an_emails_domain_and_an_addresses_network() {
    for form in Form::BOTH {
        let world = form.world("transforms: [{action: mask, fields: [Username, SourceIp]}]");
        form.add(&world, &[("ann@example.com", "203.0.113.7"), ("Bob", "2001:db8:1:2::7")]);

        world.run().assert_caught_up();

        world.assert_shown("Username", ["***@example.com", "***"]);
        world.assert_shown("SourceIp", ["203.0.113.x", "2001:db8:1::x"]);
    }
}

#[test]
fn drop_field_and_regex_replace_run_in_order() {
    for form in Form::BOTH {
        let world = form.world(
            r#"transforms: [{action: drop_field, fields: [SourceIp]},
              {action: regex_replace, fields: [Username], pattern: '(\w)\w+@(?<host>\w+)', replacement: '${1}"$${host}'},
              {action: regex_replace, fields: [Username], pattern: '"', replacement: '""'}]"#,
        );
        form.add(&world, &[("ann@a bob@b", "203.0.113.7")]);

        world.run().assert_caught_up();

        world.assert_shown("Username", [r#"a""a b""b"#]);
        assert_eq!(lines(&world)[0].get("SourceIp"), None);
    }
}

#[test]
fn drop_row_needs_every_glob_to_match_and_its_rows_are_counted_once_and_passed() {
    for form in Form::BOTH {
        let world = form.world("transforms: [{action: drop_row, match: {Username: 'bot-?', SourceIp: '10.*'}}]");
        form.add(&world, &[("bot-1", "10.0.0.1"), ("bot-2", "10.0.0.2"), ("bot-3", "11.0.0.1"), ("ann", "10.0.0.1")]);

        let first = world.run();
        world.advance(hours(2));
        let swept = world.run();

        let counts = [first, swept].map(|reply| (reply.assert_caught_up().delivered(), reply.feed(form.key()).dropped));
        assert_eq!(counts, [(2, 2), (0, 0)]);
        assert_eq!(world.checkpoints.get(form.key())["dropped"], 2);
        world.assert_shown("Username", ["bot-3", "ann"]);
    }
}

#[test]
fn records_that_redaction_makes_identical_still_show_apart() {
    for form in Form::BOTH {
        let world = form.world("transforms: [{action: mask, fields: [Username, EventIdentifier]}]");
        let names: Vec<String> = (0..1500).map(|number| format!("user{number}@example.com")).collect();
        form.add(&world, &names.iter().map(|name| (name.as_str(), "same")).collect::<Vec<_>>());

        world.run().assert_caught_up();
        world.advance(hours(2));
        world.run().assert_caught_up();

        world.assert_shown("Username", ["***@example.com"; 1500]);
        world.assert_nothing_sent_twice();
    }
}

#[test]
fn redacting_the_key_and_the_time_disturbs_neither_the_cursor_nor_the_entrys_millisecond() {
    let outcome = |transforms: &str| {
        let world = World::new(&format!("audit: {{type: eventlog_objects, objects: [LoginHistory], {transforms}}}"));
        world.salesforce.configure(|org| org.page_size = 2);
        let time = world.now() - mins(30);
        world.salesforce.insert_all("LoginHistory", (1..=5).map(|key| Record::at(time).key(key)));
        world.run().assert_caught_up();
        let mut cursor = world.checkpoints.cursor("audit:LoginHistory");
        // It goes on by a count in place of a hidden Id.
        assert_eq!(cursor["resume"].take().is_string(), transforms.is_empty());
        world.advance(hours(2));
        world.run().assert_caught_up();
        world.assert_nothing_sent_twice();
        (cursor, world.loki.entries().iter().map(|entry| entry.timestamp.as_millisecond()).collect::<Vec<_>>())
    };
    let plain = outcome("");

    assert_eq!(plain.1.len(), 5);
    for action in ["drop_field", "mask", "hash, salt: s"] {
        assert_eq!(outcome(&format!("transforms: [{{action: {action}, fields: [Id, LoginTime]}}]")), plain);
    }
}

#[test]
fn a_dotted_path_reaches_nested_fields() {
    let mut world = World::new("");
    let (api, time) = (Api::new(world.standin_clock(), Settings::default()), world.now() - mins(30));
    let server = api.serve();
    let source = json!({
        "type": "http", "url": format!("{}{}", server.url(), api.settings().path()), "items_field": "data.items",
        "id_field": "id", "timestamp_field": "created_at", "paging": {"type": "watermark"},
        "watermark": {"type": "integer", "from": "id", "param": "since", "max_jump": 1000},
        "transforms": [
            {"action": "drop_row", "match": {"user.email": "*@bots.*"}},
            {"action": "mask", "fields": ["user.email", "hops.ip"]},
            {"action": "drop_field", "fields": ["user.pin", "created_at"]},
        ],
    });
    world.sources = format!("crm: {source}");
    for (id, email) in [(1, "ann@example.com"), (2, "r2@bots.example")] {
        let (user, hops) = (json!({"email": email, "pin": 1234}), json!([{"ip": "203.0.113.7", "ms": 5}]));
        api.add(
            Item::new(id, time).text(json!({"id": id, "created_at": time, "user": user, "hops": hops}).to_string()),
        );
    }

    world.run().assert_caught_up();

    let expected = json!({"id": 1, "user": {"email": "***@example.com"}, "hops": [{"ip": "203.0.113.x", "ms": 5}]});
    assert_eq!(lines(&world), [expected]);
    assert_eq!(world.checkpoints.cursor("crm")["mark"], "2");
}

#[test]
fn an_apex_logs_text_is_the_field_body() {
    let transform = r"{action: regex_replace, fields: [body], pattern: '\d{16}', replacement: CARD}";
    let world = World::new(&format!("debug: {{type: apexlog, transforms: [{transform}]}}"));
    world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(30), "paid with 4111111111111111\n"));

    world.run().assert_caught_up();

    assert_eq!(world.loki.entries()[0].line, "paid with CARD\n");
}
