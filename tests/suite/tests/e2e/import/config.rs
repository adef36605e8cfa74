//! The config that is printed, and the notes beside it.

use serde_json::json;
use tidemark_standins::loki::Auth;
use tidemark_standins::salesforce::{Record, Settings};
use tidemark_tests::world::{Finished, Outcomes, World, mins};

use super::user::{adopt, assert_says, import, printed, salesforce, single_org, sink, switched};
use crate::elf::Files;

/// Every documented setting. It is only converted and checked, never run.
const EVERYTHING: &str = r#"
salesforce:
  environment: sandbox
  client_id: ${SF_CLIENT_ID}
  username: svc@example.com
  private_key_file: /run/secrets/key.pem
  org_id: 00D000000000001
  token_ttl: 1h
  limits: {enabled: true, poll_interval: 5m}
sources:
  transform_salt_file: /run/secrets/salt
  eventlogfile:
    enabled: true
    interval: Daily
    event_types:
      - "*"
      - {name: API, structured_metadata_fields: [URI], labels: [METHOD], sample: 0.5}
    exclude: [URI]
    lookback: PT12H
    settle_window: 600
    timestamp_column: TIMESTAMP
    page_size: 1000
    download_max_age: 24h
    concurrency: 4
    transforms: [{action: hash, fields: [USER_NAME], name: users}]
  eventlog_objects:
    enabled: yes
    objects:
      - {name: SetupAuditTrail, timestamp_field: CreatedDate, poll_interval: 10m, lookback: 2h, sample: 0.9}
      - {name: ReportEvent, big_object: true, poll_interval: 2m, max_catchup_records: 5}
  apexlog: {enabled: true, poll_interval: 2m, users: [ann@example.com], sample: 0.2}
  pubsub:
    endpoint: 127.0.0.1:1
    topics: [/event/LoginEventStream, /data/AccountChangeEvent, /event/Noise__e]
    include: ["*"]
    exclude: ["*Noise*"]
    sample: {"/data/*": 0.25}
    replay_preset: LATEST
    default_num_requested: 100
    rediscovery_interval: 15m
    bridge_max_bytes: 1000
    transforms: [{action: drop_row, match: {Status: "Succ*"}}, {action: drop_field, fields: [A.B]}]
sink:
  loki:
    url: http://127.0.0.1:1/loki/api/v1/push
    tenant_id: "123456"
    auth_token: ${LOKI_TOKEN}
    encoding: protobuf
    compression: snappy
    labels: {team: security}
    structured_metadata_fields: [USER_ID, level]
    batch: {max_line_bytes: 65536, max_entries: 1000}
    egress: {max_lines_per_second: 10, max_bytes_per_second: 1000000.0, daily_byte_budget: 5, budget_action: drop}
state: {store: file}
coordinate: {type: noop}
service: {log_level: info}
surprise: 1
"#;

#[track_caller]
fn assert_check_accepts(world: &World, import: &Finished) {
    world.write("new.yaml", &import.stdout);
    world.cli(&["check", "--config", "new.yaml"]).assert_status(0);
}

#[test]
fn every_setting_is_converted_with_references_kept_and_check_accepts_the_result() {
    let world = World::new("");

    let import = import(&world, EVERYTHING).assert_status(0);

    assert_check_accepts(&world, &import);
    let expected = json!({
        "loki": {"url": "http://127.0.0.1:1/loki/api/v1/push", "username": "123456", "password": "${LOKI_TOKEN}",
            "labels": {"job": "sf2loki", "service_name": "sf2loki", "team": "security", "environment": "sandbox"},
            "max_line_bytes": "65536", "max_bytes_per_second": "1000000", "max_bytes_per_day": "5"},
        "orgs": {"default": {"login_url": "https://test.salesforce.com", "client_id": "${SF_CLIENT_ID}",
            "username": "svc@example.com", "private_key": "${file:/run/secrets/key.pem}", "api_version": "60.0"}},
        "sources": {
            "elf": {"type": "eventlogfile", "org": "default", "every": "1h", "interval": "Daily", "lookback": "PT12H",
                "settle_window": "600", "exclude": ["URI", "Report", "Login"], "metadata_fields": ["USER_ID"],
                "event_types": ["*", {"name": "API", "metadata_fields": ["URI", "METHOD"], "sample": "0.5"}],
                "transforms": [
                    {"action": "hash", "name": "users", "fields": ["USER_NAME"], "salt": "${file:/run/secrets/salt}"}]},
            "objects": {"type": "eventlog_objects", "org": "default", "every": "2m", "metadata_fields": ["USER_ID"],
                "objects": [
                    {"name": "SetupAuditTrail", "timestamp_field": "CreatedDate", "lookback": "2h", "sample": "0.9"},
                    {"name": "ReportEvent", "timestamp_field": "EventDate", "big_object": "true"}]},
            "apexlog": {"type": "apexlog", "org": "default", "every": "2m", "users": ["ann@example.com"],
                "max_body_bytes": "5242880", "sample": "0.2", "metadata_fields": ["USER_ID", "Id", "LogUserId",
                    "LogLength", "Operation", "Request", "Application", "Status", "Location", "DurationMilliseconds"]},
            "limits": {"type": "limits", "org": "default", "every": "5m"},
            "pubsub": {"type": "pubsub", "org": "default", "endpoint": "https://127.0.0.1:1",
                "topics": ["/event/LoginEventStream", {"name": "/data/AccountChangeEvent", "sample": "0.25"}],
                "metadata_fields": ["USER_ID"],
                "transforms": [
                    {"action": "drop_row", "match": {"Status": "Succ*"}}, {"action": "drop_field", "fields": ["A.B"]}]},
        },
    });
    assert_eq!(printed(&import), expected);
}

#[test]
fn each_setting_with_no_equivalent_is_listed_with_its_reason() {
    let import = import(&World::new(""), EVERYTHING).assert_status(0);

    let lacking = "org_id token_ttl timestamp_column page_size download_max_age concurrency max_catchup_records \
        replay_preset default_num_requested rediscovery_interval bridge_max_bytes encoding compression max_entries \
        max_lines_per_second state coordinate service";
    for setting in lacking.split(' ') {
        let line = import.stderr.lines().find(|line| line.contains(&format!("{setting}: no equivalent; ")));
        assert!(line.is_some_and(|line| !line.contains("does not know")), "{setting} in:\n{}", import.stderr);
    }
    let changed = [
        "event_types[1].labels: a label needs",
        "poll_interval: a source has one",
        "Noise__e is left out",
        "eventlogfile.exclude: gains Report, Login",
        "hash: a Salesforce Id",
        "quarantine_key: add",
        "budget_action: Tidemark never drops",
    ];
    assert_says(&import, &changed);
    assert_says(&import, &["surprise: no equivalent; the import does not know"]);
    assert_eq!(import.stderr.lines().count(), lacking.split(' ').count() + changed.len() + 1, "{}", import.stderr);
}

#[test]
fn a_literal_secret_is_printed_in_the_config_alone_and_an_override_never() {
    let world = World::new("");
    let old = "salesforce: {client_id: id, username: u, private_key: \"hush-key\\n2\", client_secret: hush-unused}\n\
        sources: {transform_salt: hush-salt, pubsub: {topics: [bad], transforms: [{action: hash, fields: [A]}]}}\n\
        sink: {loki: {url: 'http://127.0.0.1:1', tenant_id: t, api_key: hush-unknown}}\n\
        state: {s3: {secret: hush-state}}";
    world.write("old.yaml", old);
    let mut command = world.command(&["import", "sf2loki", "old.yaml"]);

    let import = Finished::of(command.env("SF2LOKI_SINK__LOKI__AUTH_TOKEN", "hush-override")).assert_status(2);

    assert_says(&import, &["client_secret: no equivalent", "api_key: no equivalent", "is not a topic"]);
    assert!(!import.stderr.contains("hush"), "{}", import.stderr);
    let new = printed(&import);
    assert_eq!(new["orgs"]["default"]["private_key"], "hush-key\n2");
    assert_eq!(new["loki"]["password"], "${SF2LOKI_SINK__LOKI__AUTH_TOKEN}");
    assert_eq!(import.stdout.matches("hush").count(), 2, "{}", import.stdout);
}

#[test]
fn entries_keep_their_labels_and_the_way_in_to_loki() {
    let mut world = World::new("");
    world.loki.configure(|loki| loki.auth = Auth::Basic { user: "123".into(), password: "token".into() });
    let token = world.write("token", "token\n");
    let old = format!(
        "salesforce: {}\nsources: {{eventlogfile: {{enabled: true, event_types: [Login]}}}}\n{}",
        salesforce(&world, "prod", ""),
        sink(&world, &format!("tenant_id: 123, auth_token_file: {}", token.display())),
    );
    adopt(&mut world, &old);
    world.add_hourly("Login", 2, 1);

    world.run().assert_caught_up();

    let entry = &world.loki.entries()[0];
    let labels = ["job", "service_name", "environment", "source", "event_type"].map(|name| entry.label(name).unwrap());
    assert_eq!(labels, ["sf2loki", "sf2loki", "production", "eventlogfile", "Login"]);
    assert_eq!(entry.label("sf_org_id"), Some(&*world.salesforce.settings().org_id));
}

#[test]
fn each_of_several_orgs_keeps_its_own_sources_name_and_environment() {
    let mut world = World::new("");
    let sandbox = world.add_org("uat", Settings::org(2));
    let org = |name: &str, more: &str| {
        let sources =
            "{eventlog_objects: {enabled: true, objects: [{name: LoginHistory, timestamp_field: LoginTime}]}}";
        format!("  - {{name: {name}, salesforce: {}, sources: {sources}}}\n", salesforce(&world, name, more))
    };
    let old = format!("orgs:\n{}{}{}", org("prod", ""), org("uat", "environment: sandbox"), sink(&world, ""));
    adopt(&mut world, &old);
    world.salesforce.insert("LoginHistory", Record::at(world.now() - mins(9)));
    sandbox.insert("LoginHistory", Record::at(world.now() - mins(8)));

    for source in ["prod-objects", "uat-objects"] {
        world.invoke(source, None).unwrap().assert_caught_up();
    }

    let entries = world.loki.entries();
    let labels: Vec<_> = entries.iter().map(|it| ["org", "environment"].map(|name| it.label(name).unwrap())).collect();
    assert_eq!(labels, [["prod", "production"], ["uat", "sandbox"]]);
}

/// The `Display` field of a row with this value, after these imported transforms.
fn transformed(salt: &str, transform: &str, value: &str) -> String {
    let objects = "enabled: true, objects: [{name: SetupAuditTrail, timestamp_field: CreatedDate}]";
    let sources = format!("eventlog_objects: {{{objects}, transforms: [{{fields: [Display], {transform}}}]}}, {salt}");
    let world = switched(World::new(""), &sources);
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(9)).set("Display", value));
    world.run().assert_caught_up();
    world.shown("Display").remove(0)
}

#[test]
fn pseudonyms_are_the_same_with_a_salt_and_without() {
    // The digest of "abc" is a published test vector.
    assert_eq!(transformed("transform_salt: a", "action: hash", "bc"), "ba7816bf8f01cfea");
    assert_eq!(transformed("", "action: hash", "abc"), "ba7816bf8f01cfea");
}

#[test]
fn a_replacement_gives_what_python_gives() {
    for (pattern, replacement, expected) in [
        (r"(\d)(\d+)", r"\2x\1", "pay 23x1 now"),
        (r"(?P<sum>\d+)", r"\g<sum>0\g<1>", "pay 1230123 now"),
        (r"(\d+)", r"$\1 $1 \\ ${1}", r"pay $123 $1 \ ${1} now"),
        (r"\<?now\Z", "", "pay 123 "),
    ] {
        let transform = format!("action: regex_replace, pattern: '{pattern}', replacement: '{replacement}'");
        assert_eq!(transformed("", &transform, "pay 123 now"), expected);
    }
}

#[test]
fn a_transform_that_cannot_be_converted_is_kept_and_fails_the_import() {
    let world = World::new("");
    for (transform, words) in [
        ("{action: regex_replace, fields: [A], pattern: '(?<=a)b', replacement: x}", "look-around"),
        ("{action: encrypt, fields: [A]}", "encrypt"),
    ] {
        let old = single_org(&world, &format!("apexlog: {{enabled: true, transforms: [{transform}]}}"));

        let import = import(&world, &old).assert_status(2);

        assert_says(&import, &["error: the printed config:", words]);
        assert_eq!(printed(&import)["sources"]["apexlog"]["transforms"][0]["fields"], json!(["A"]));
    }
}

#[test]
fn what_works_otherwise_or_is_switched_off_is_said() {
    let world = World::new("");
    let sources = "eventlogfile: {enabled: true, event_types: ['*'], transforms: [{action: drop_row, match: {A: '[ab]'}}]}, \
        pubsub: {topics: ['*'], sample: {'*': 0.5, '/event/Uri*': 0.1}}, apexlog: {users: [a]}";

    let import = import(&world, &single_org(&world, sources)).assert_status(0);

    assert_check_accepts(&world, &import);
    assert_says(
        &import,
        &["allow_overlap: is set", "match.A: only", "interval: is Hourly", "`/event/Uri*` is left out"],
    );
    assert_says(&import, &["sources.apexlog: left out, since it is not enabled"]);
    assert_eq!(printed(&import)["sources"]["pubsub"]["topics"], json!([{"name": "*", "sample": "0.5"}]));
}

#[test]
fn a_file_that_is_not_sf2lokis_config_is_refused_with_the_cause() {
    let world = World::new("");
    let with_key = "salesforce: {private_key: k}\n";
    for (old, words) in [
        (String::new(), "neither `salesforce` nor `orgs`"),
        ("[1]".to_owned(), "not a mapping"),
        ("a: [".to_owned(), "not valid YAML"),
        ("salesforce: 7".to_owned(), "salesforce: this takes `key: value`"),
        ("orgs: [{salesforce: {}}]".to_owned(), "orgs[0].name: this is missing"),
        ("salesforce: {client_id: a}".to_owned(), "private_key: this is missing"),
        ("salesforce: {private_key_file: '${DIR}/key'}".to_owned(), "write the path out"),
        (format!("{with_key}sources: {{apexlog: {{enabled: '${{ON}}'}}}}"), "ON is not set"),
    ] {
        assert_says(&import(&world, &old).assert_status(2), &[words]);
    }
    assert_says(&world.cli(&["import", "sf2loki", "absent.yaml"]).assert_status(2), &["cannot read absent.yaml"]);
}

#[test]
fn a_credential_that_went_over_plain_http_still_may_and_a_note_says_so() {
    let old_config = "salesforce: {client_id: a, username: me, private_key: a-key}
sources: {pubsub: {topics: [/event/A__e], endpoint: 'http://bus.invalid'}}
sink: {loki: {url: 'http://loki.invalid', tenant_id: a, auth_token: a-token}}";

    let finished = import(&World::new(""), old_config).assert_status(0);

    assert_says(&finished, &["loki.allow_http: is set", "orgs.default.allow_http: is set"]);
    let open = old_config.replace(", auth_token: a-token", "").replace("http://bus", "https://bus");
    assert!(!import(&World::new(""), &open).assert_status(0).stdout.contains("allow_http"));
}
