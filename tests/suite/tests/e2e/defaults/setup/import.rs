//! An imported config reads what sf2loki read, or the import fails.

use serde_json::json;
use tidemark_standins::salesforce::{ApexLog, LogFile, Record};
use tidemark_tests::world::{Finished, Outcomes, World, hours, mins};

use super::wildcards::streams_read;
use crate::elf::Files;
use crate::import::user::{assert_says, import, load, printed, single_org, switched};

/// The channel takes every call, so nothing is sent to this endpoint.
const BUS: &str = "endpoint: 'http://127.0.0.1:1'";
const STREAMS: [&str; 3] = ["ApiEventStream", "LoginEventStream", "UriEventStream"];
const HISTORY: &str = "eventlog_objects: {enabled: true, objects: [{name: LoginHistory, timestamp_field: LoginTime}]}";

#[test]
fn a_wildcard_with_include_reads_the_same_topics() {
    for (settings, expected) in [
        ("include: [/event/LoginEventStream, '/data/*']", &["LoginEventStream"][..]),
        ("include: [/event/ApiEventStream, /event/UriEventStream], exclude: ['*Uri*']", &["ApiEventStream"]),
        ("include: ['/event/*'], exclude: ['/event/[AU]*']", &["LoginEventStream"]),
        ("include: ['*']", &STREAMS),
    ] {
        let world = switched(World::new(""), &format!("pubsub: {{{BUS}, topics: ['*'], {settings}}}"));

        assert_eq!(streams_read(&world, "pubsub", &STREAMS), expected, "{settings}");
    }
}

#[test]
fn what_would_be_read_otherwise_is_refused_and_no_config_is_printed() {
    let world = World::new("");
    for (sources, setting) in [
        ("pubsub: {topics: ['*'], include: ['/event/Api*']}", "pubsub.include: "),
        ("pubsub: {topics: ['*'], sample: {'/event/Login*': 1, '*': 0.1}}", "pubsub.sample: "),
        ("pubsub: {topics: [/event/A__e], exclude: ['/event/[!B]*']}", "pubsub.exclude: "),
        ("pubsub: {topics: [/event/A__e], include: ['${WANTED}']}", "pubsub.include: "),
        ("pubsub: {topics: ['${TOPIC}'], exclude: ['*Noise*']}", "pubsub.topics: "),
        ("eventlogfile: {enabled: true, event_types: ['*', ApexSoap], exclude: ['Apex*']}", "eventlogfile.exclude: "),
        ("apexlog: {enabled: true, transforms: [{action: drop_row, match: {Status: '[!S]*'}}]}", "match.Status: "),
    ] {
        let import = import(&world, &single_org(&world, sources)).assert_status(2);

        assert_says(&import, &[setting]);
        assert_eq!(import.stdout, "");
    }
}

#[test]
fn a_variable_that_the_config_cannot_follow_is_refused() {
    let world = World::new("");
    world.write("old.yaml", single_org(&world, "apexlog: {enabled: true, users: [ann@example.com]}"));
    for (name, value) in [
        ("SF2LOKI_SOURCES__APEXLOG__USERS", r#"["hush@example.com"]"#),
        ("SF2LOKI_SOURCES__APEXLOG__USERS__0", "hush@example.com"),
        ("SF2LOKI_SOURCES", r#"{"transform_salt": "hush"}"#),
    ] {
        let import = Finished::of(world.command(&["import", "sf2loki", "old.yaml"]).env(name, value)).assert_status(2);

        assert_says(&import, &[name, "write it into the file"]);
        assert!(!import.stderr.contains("hush"), "{}", import.stderr);
    }
}

#[test]
fn each_topic_keeps_its_share() {
    let world = World::new("");
    let sources =
        "pubsub: {topics: ['*', /data/AccountChangeEvent], sample: {/event/LoginEventStream: 0.9, '/event/*': 0.1}}";

    let import = import(&world, &single_org(&world, sources)).assert_status(0);

    let shares = [("*", "0.1"), ("/data/AccountChangeEvent", "1"), ("/event/LoginEventStream", "0.9")];
    let expected = shares.map(|(name, sample)| json!({"name": name, "sample": sample}));
    assert_eq!(printed(&import)["sources"]["pubsub"]["topics"], json!(expected));
}

#[test]
fn an_apex_log_keeps_its_metadata() {
    let world = switched(World::new(""), "apexlog: {enabled: true}");
    let id = world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(20), "a log"));

    world.run().assert_caught_up();

    let metadata = &world.loki.entries()[0].metadata;
    assert_eq!(["Id", "Operation", "Status"].map(|name| &*metadata[name]), [&*id, "/apex/Checkout", "Success"]);
    assert!(metadata["LogUserId"].starts_with("005"), "{metadata:?}");
}

#[test]
fn a_wildcard_still_leaves_out_what_it_left_to_another_source() {
    let files = "eventlogfile: {enabled: true, event_types: ['*']}";
    for (other, reads_logins) in [
        (HISTORY.to_owned(), false),
        (format!("pubsub: {{{BUS}, topics: [/event/LoginEventStream]}}"), false),
        (format!("{HISTORY}, allow_overlap: true"), true),
        (HISTORY.replace("LoginHistory", "LoginEventLog"), true),
    ] {
        let world = switched(World::new(""), &format!("{files}, {other}"));
        let (login, login_as) = (world.add_hourly("Login", 2, 3), world.add_hourly("LoginAs", 2, 3));

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&login_as, &login][..1 + usize::from(reads_logins)]);
    }

    let files = "eventlogfile: {enabled: true, event_types: [URI]}";
    let world = switched(World::new(""), &format!("{files}, {HISTORY}, pubsub: {{{BUS}, topics: ['*']}}"));
    assert_eq!(streams_read(&world, "pubsub", &STREAMS), ["ApiEventStream"]);
}

#[test]
fn neither_a_daily_file_nor_a_sweep_sends_again_what_sf2loki_shipped() {
    let world = switched(World::new(""), &format!("eventlogfile: {{enabled: true, event_types: [URI]}}, {HISTORY}"));
    let (shipped, unsent) = (world.add_hourly("URI", 20, 3), world.add_hourly("URI", 2, 3));
    world.salesforce.add_file(LogFile::daily("URI", world.day(1), &shipped.rows).created(world.now() - hours(1)));
    world.salesforce.insert("LoginHistory", Record::at(world.now() - hours(30)));
    let positions = json!({
        "eventlogfile:URI": {"last_created": world.hour(5), "ids": []},
        "eventlog_objects:LoginHistory": world.hour(5),
    });
    load(&world, positions).assert_status(0);

    for pause in [0, 1, 6, 20, 30, 30] {
        world.advance(hours(pause));
        for source in ["elf", "objects"] {
            world.invoke(source, None).unwrap().assert_caught_up();
        }
    }

    world.assert_delivered_once(&[&unsent]);
}

#[test]
fn a_drop_row_with_a_class_drops_the_same_rows() {
    let objects = "enabled: true, objects: [{name: SetupAuditTrail, timestamp_field: CreatedDate}]";
    let rule = "{action: drop_row, match: {Display: 'secret[1-3x]*'}}";
    let world = switched(World::new(""), &format!("eventlog_objects: {{{objects}, transforms: [{rule}]}}"));
    for name in ["secret1", "secret3 too", "secretx", "secret4"] {
        world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(9)).set("Display", name));
    }

    world.run().assert_caught_up();

    world.assert_shown("Display", ["secret4"]);
}

#[test]
fn the_import_says_which_pseudonyms_change_and_names_the_quarantines_key() {
    let world = World::new("");
    let sources = |transform| format!("transform_salt: s, apexlog: {{enabled: true, transforms: [{transform}]}}");
    let notes = |transform| import(&world, &single_org(&world, &sources(transform))).assert_status(0);

    assert_says(&notes("{action: hash, fields: [LogUserId]}"), &["15 characters", "pseudonym", "quarantine_key"]);
    assert_eq!(notes("{action: drop_row, match: {Status: Success}}").stderr, "");
}
