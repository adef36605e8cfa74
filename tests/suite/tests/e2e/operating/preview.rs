//! `tidemark preview`, and the settings that match nothing.

use serde_json::{Value, json};
use tidemark_core::operate::Preview;
use tidemark_standins::Fault;
use tidemark_standins::api::{self, Paging};
use tidemark_tests::world::{Outcomes, World, mins};

use super::operator::{CRM, Crm, Operator, Says};
use crate::elf::{Files, LOGIN, logins, source};
use crate::release::cases::{CASES, Service};
use crate::release::frozen::for_each;
use crate::release::log::{Log, backlog};

fn preview(world: &World, source: &str, limit: usize) -> Preview {
    world.call(async |app, config| app.preview(config, source, None, limit).await).unwrap()
}

/// Adds keys to the only source, which is written as JSON.
fn with(world: &mut World, keys: Value) {
    let mut source: Value = serde_json::from_str(world.sources.split_once(": ").unwrap().1).unwrap();
    source.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    world.sources = format!("{CRM}: {source}");
}

#[test]
fn it_shows_each_request_how_its_page_was_read_and_some_entries_and_leaves_no_trace() {
    let mut world = World::in_real_time("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=200);
    world.config["loki"]["labels"] = json!({"team": "security"});

    let shown = world.cli(&["preview", CRM, "--limit", "2"]).assert_status(0).says(&[
        "1. GET http://127.0.0.1",
        "answer 200 items 25 in `data.items` id `id` in 25 of 25 time `created_at` in 25 of 25",
        "next page from the `Link` header",
        "Read 50 records; a poll would go on",
        r#""team":"security""#,
        "Every setting matched. Nothing was sent or stored.",
    ]);

    assert_eq!(shown.stdout.matches("Entry at").count(), 2);
    assert_eq!(world.loki.received_count(), 0);
    assert!(["state", "aside"].iter().all(|folder| !world.folder().join(folder).exists()));
}

#[test]
fn for_every_sort_of_source_the_entries_are_those_that_a_poll_sends_and_no_secret_shows() {
    for_each(CASES.iter().map(|case| case.name), |name| {
        let (world, log) = Log::alone(name);
        log.add(&backlog(log.case, 1..=45, world.now()));

        let preview = preview(&world, name, 3);

        let (feed, text) = (preview.feeds.last().unwrap(), json!(preview).to_string());
        assert!(preview.unmatched.is_empty() && feed.error.is_none(), "{text}");
        let pages = Vec::from_iter(feed.requests.iter().filter(|asked| asked.records > 0));
        let is_one_stream = matches!(log.case.service, Service::HourlyFiles | Service::DailyFiles | Service::Topic);
        assert!(pages.len() >= 2 || is_one_stream || feed.records >= 45, "{text}");
        assert!(pages.iter().all(|page| page.found.len() >= 3), "{text}");
        let org = world.salesforce.settings();
        let cosmos_signature = "type%3Dmaster";
        assert!(
            [&*org.client_secret, api::Vendor::TOKEN, "Bearer", cosmos_signature].iter().all(|it| !text.contains(it)),
            "{text}"
        );

        world.run().assert_caught_up();
        let sent = world.loki.entries();
        assert_eq!(feed.entries.len(), 3);
        for entry in &feed.entries {
            let is_it = |it: &&tidemark_standins::loki::Entry| {
                entry["line"] == *it.line && entry["timestamp"] == it.timestamp.to_string()
            };
            assert_eq!(entry["labels"], json!(sent.iter().find(is_it).expect("it was sent").labels));
        }
    });
}

#[test]
fn a_credential_is_hidden_wherever_the_config_puts_it() {
    let mut world = World::in_real_time("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=60);
    world.write("key", "from-a-file");
    with(
        &mut world,
        json!({
            "query": {"api_key": "abc"}, "headers": {"X-Tenant": "${file:key}", "X-Auth": "xy", "X-Version": "2026"},
            "method": "POST", "params_in": "query", "body": {"auth": {"password": "pw1"}}, "username": "me", "password": "hunter2",
        }),
    );

    for arguments in [&["preview", CRM][..], &["preview", CRM, "--json"]] {
        let shown = world.cli(arguments).says(&["api_key=[secret]", "2026"]);
        let text = shown.stdout + &shown.stderr;
        assert!(["=abc", "from-a-file", "xy", "pw1", "hunter2", "Basic"].iter().all(|secret| !text.contains(secret)));
    }
}

#[test]
fn a_value_that_a_transform_hides_does_not_show_in_a_later_request() {
    let mut world = World::new("");
    let crm = Crm::join_with(&mut world, api::Settings { paging: Paging::None, ..Default::default() }, "watermark");
    let watermark = json!({"type": "integer", "from": "id", "param": "since", "max_jump": "off"});
    with(
        &mut world,
        json!({"watermark": watermark, "transforms": [{"action": "hash", "fields": ["id"], "salt": "pepper"}]}),
    );
    crm.add(&world, 7_331_701..=7_331_760);

    let text = json!(preview(&world, CRM, 3)).to_string();

    assert!(text.contains("since=[hidden]") && !text.contains("73317"), "{text}");
}

#[test]
fn a_reference_is_hidden_whichever_part_of_a_url_or_a_body_it_gives() {
    for case in 0..4 {
        let mut world = World::in_real_time("");
        let crm = Crm::join(&mut world);
        let source: Value = serde_json::from_str(world.sources.split_once(": ").unwrap().1).unwrap();
        let host = source["url"].as_str().unwrap().replace(api::EVENTS_PATH, "");
        let (value, keys) = match case {
            0 => (format!("{host}/in/hunter2?k=opensesame"), json!({"url": "${file:value}"})),
            1 => ("/in/hunter2?k=opensesame".to_owned(), json!({"url": host + "${file:value}"})),
            2 => ("/in/hunter2".to_owned(), json!({"url": host, "path": "${file:value}"})),
            _ => (r#"{ "k": "opensesame" }"#.to_owned(), json!({"method": "POST", "body": "${file:value}"})),
        };
        world.write("value", value);
        with(&mut world, keys);
        let echo = ["Cannot GET /in/hunter2 for opensesame", "Cannot GET /in/hunter2", "no such key: opensesame"];
        crm.api.traffic().fault_every(tidemark_standins::any_request, Fault::status(404, echo[case.max(1) - 1]));

        for command in [&["preview", CRM][..], &["run"], &["status"], &["doctor"]] {
            let shown = world.cli(command).says(&["[secret]"]);
            let text = shown.stdout + &shown.stderr;
            assert!(!text.contains("hunter2") && !text.contains("opensesame"), "{text}");
        }
    }
}

#[test]
fn a_small_number_or_a_time_is_hidden_in_a_request_if_a_transform_has_hidden_it() {
    let mut world = World::new("");
    let crm = Crm::join(&mut world);
    with(&mut world, json!({"transforms": [{"action": "mask", "fields": ["pin", "born"]}]}));
    crm.add(&world, 1..=60);
    let tell = Fault::alter(|reply| {
        reply.body = reply.body_text().replace(r#""id":"#, r#""pin":4707,"born":"1984-03-07T00:00:00Z","id":"#).into();
        let link = reply.headers["link"].to_str().unwrap().replace('>', "&a=4707&b=1984-03-07T00:00:00Z&c=1234>");
        reply.headers.insert("link", link.parse().unwrap());
    });
    crm.api.traffic().fault_nth(1, api::is_listing, tell);

    let text = json!(preview(&world, CRM, 3)).to_string();

    assert!(text.contains("&a=[hidden]&b=[hidden]&c=1234"), "{text}");
}

#[test]
fn a_hold_fails_the_preview_whatever_its_limit_and_no_warning_tells_of_anything_stored() {
    let mut world = World::in_real_time("");
    let crm = Crm::join_with(&mut world, api::Settings { paging: Paging::None, ..Default::default() }, "watermark");
    let watermark = json!({"type": "integer", "from": "id", "param": "since", "start": 0, "max_jump": 1000});
    with(&mut world, json!({"watermark": watermark}));
    [1..=25, 1_000_000..=1_000_060].into_iter().for_each(|ids| crm.add(&world, ids));

    for limit in ["1", "100"] {
        let shown = world.cli(&["preview", CRM, "--limit", limit]).assert_status(1).says(&["a poll would be held"]);
        assert!(shown.stderr.is_empty() && !shown.stdout.contains("state confirm"), "{}", shown.stderr);
    }
}

#[test]
fn what_could_not_be_checked_is_not_said_to_match() {
    let mut world = World::in_real_time("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=3);
    let drop_all = json!([{"action": "drop_row", "match": {"id": "*"}}]);
    with(&mut world, json!({"error_field": "erorr", "metadata_fields": ["nope"], "transforms": drop_all}));

    let shown = world.cli(&["preview", CRM]).assert_status(0).says(&[
        "Not checked: error_field: no reply has `erorr`",
        "paging: only one page had records",
        "metadata_fields: no record became an entry",
    ]);

    assert!(!shown.stdout.contains("Every setting matched"));
}

#[test]
fn it_stops_at_a_rate_limit_or_after_twenty_empty_pages_and_lists_only_what_it_sent() {
    let mut world = World::new("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=2000);
    let is_all_sent = |preview: &Preview| preview.feeds[0].requests.iter().all(|asked| asked.status.is_some());
    assert!(is_all_sent(&preview(&world, CRM, 1)));

    let limit = Fault::alter(|reply| {
        reply.status = 429.try_into().unwrap();
        reply.headers.insert("retry-after", 60.into());
    });
    crm.api.traffic().fault_nth(2, api::is_listing, limit);
    let (before, limited) = (world.now(), preview(&world, CRM, 1));
    assert!(limited.feeds[0].is_cut_short && world.now() < before + mins(1), "{limited:?}");

    let emptied = Fault::alter(|reply| reply.body = r#"{"data":{"items":[]}}"#.into());
    crm.api.traffic().fault_every(api::is_listing, emptied);
    assert!(preview(&world, CRM, 1).feeds[0].requests.len() <= 21);
}

#[test]
fn doctor_does_not_miss_a_field_that_a_run_has_met() {
    let mut world = World::in_real_time("");
    let crm = Crm::join(&mut world);
    with(&mut world, json!({"transforms": [{"action": "mask", "fields": ["ssn"]}]}));
    crm.add(&world, 1..=200);
    let rare =
        Fault::alter(|reply| reply.body = reply.body_text().replace(r#""id":190,"#, r#""id":190,"ssn":"x","#).into());
    crm.api.traffic().fault_every(api::is_listing, rare);
    world.cli(&["doctor"]).says(&["no record has `ssn`"]);

    world.cli(&["run"]).assert_status(0);

    assert!(!world.cli(&["doctor"]).stdout.contains("ssn"));
}

#[test]
fn paging_that_does_not_work_fails_the_preview_even_with_a_limit_of_one() {
    let mut world = World::in_real_time("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=200);
    crm.api.traffic().fault_nth(2, api::is_listing, Fault::status(400, "no such parameter"));

    world.cli(&["preview", CRM, "--limit", "1"]).assert_status(1).says(&["2. GET", "answer 400", "FAILED:"]);
}

#[test]
fn preview_and_doctor_name_every_setting_that_matched_nothing() {
    let mut world = World::in_real_time("");
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=60);
    with(
        &mut world,
        json!({
            "paging": {"type": "link_header", "more_field": "meta.continues"},
            "timestamp_field": ["created_at", "moment"],
            "metadata_fields": ["id", "department"],
            "labels": {"id": ["1"], "created_at": ["never"]},
            "transforms": [
                {"action": "mask", "fields": ["social_security"], "exact": true},
                {"action": "drop_row", "match": {"id": "2"}},
                {"action": "drop_row", "match": {"id": "bot-*"}},
                {"action": "regex_replace", "fields": ["created_at"], "pattern": "secret", "replacement": ""},
            ],
        }),
    );
    world.sources += &format!("\n{}", logins(""));

    let unmatched = preview(&world, CRM, 1).unmatched;

    let expected = [
        "paging.more_field",
        "timestamp_field",
        "transforms.0.fields",
        "transforms.2.match",
        "transforms.3.pattern",
        "metadata_fields",
        "labels.created_at",
    ];
    assert_eq!(Vec::from_iter(unmatched.iter().map(|it| &*it.setting)), expected);
    let lines = Vec::from_iter(unmatched.iter().map(|it| format!("{}: {}", it.setting, it.detail)));
    let lines = Vec::from_iter(lines.iter().map(String::as_str));
    world.cli(&["preview", CRM]).assert_status(0).says(&lines);
    let doctor = world.cli(&["doctor", CRM]).assert_status(0).says(&lines);
    assert!(!doctor.stdout.contains("elf") && !doctor.stdout.contains("org prod"));
    world.cli(&["doctor", "elf"]).assert_status(0).says(&["org prod", "source elf"]);
    world.cli(&["doctor", "crn"]).assert_status(2).says(&["did you mean `crm`"]);
}

#[test]
fn a_wildcard_is_previewed_feed_by_feed_and_an_idle_exclusion_is_named() {
    let world = World::in_real_time(&source("event_types: ['*'], exclude: [URI, Lightnig*]"));
    ["API", "Login", "URI"].into_iter().for_each(|event_type| drop(world.add_hourly(event_type, 3, 5)));

    let all = world.cli(&["preview", "elf"]).assert_status(0).says(&[
        "elf, which finds the feeds",
        "client_secret=[secret]",
        "elf:API",
        "elf:Login",
        "time `TIMESTAMP_DERIVED`",
        "exclude: nothing that was read has `Lightnig*`",
    ]);
    assert!(!all.stdout.contains("`URI`"));
    assert!(
        !world
            .cli(&["preview", "elf", "--feed", "login"])
            .assert_status(0)
            .says(&["elf:Login"])
            .stdout
            .contains("elf:API")
    );
    world.cli(&["preview", "elf", "--feed", "Logn"]).assert_status(2).says(&["did you mean `Login`"]);
}

#[test]
fn a_large_file_is_not_read_to_its_end_and_no_record_is_said_to_be_none() {
    let world = World::in_real_time(&logins(""));
    world.cli(&["preview", "elf"]).assert_status(0).says(&["would find no record"]);
    world.add_hourly("Login", 3, 60_000);

    assert!((10_000..30_000).contains(&preview(&world, "elf", 3).feeds[0].records));
}

#[test]
fn status_shows_a_transform_whose_field_no_record_of_a_feed_has_ever_had() {
    let mut world = World::since(mins(5), &logins("transforms: [{action: mask, fields: [REQUEST_ID, MESSAGE]}]"));
    let crm = Crm::join(&mut world);
    world.sources =
        world.sources.replace(r#""type":"http""#, r#""type":"http","transforms":[{"action":"mask","fields":["ssn"]}]"#);
    let poll = |world: &World| {
        [LOGIN, CRM].map(|key| {
            world.invoke(key.split(':').next().unwrap(), None).unwrap().assert_caught_up();
            world.health_of(key).unmatched_fields.concat()
        })
    };
    assert_eq!(poll(&world), ["", ""], "nothing can be said without a record");

    world.add_hourly("Login", 4, 1);
    crm.add(&world, 1..=2);
    assert_eq!([poll(&world), poll(&world)], [["MESSAGE", "ssn"]; 2]);
    world.cli(&["status"]).assert_status(0).says(&["crm: note a transform names `ssn`, which no record has had"]);

    world.add_text(3, crate::elf::csv(&[("a", world.hour(3), "hello")]));
    world.sources = world.sources.replace("ssn", "created_by");
    assert_eq!(poll(&world), ["", ""]);
    world.add_hourly("Login", 2, 1);
    assert_eq!(poll(&world)[0], "");
}
