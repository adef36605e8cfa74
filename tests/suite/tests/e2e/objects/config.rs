//! Names and settings, right and wrong.

use tidemark_core::config::Config;
use tidemark_standins::salesforce::{FieldType, Object, Record};
use tidemark_tests::world::{Outcomes, World, hours, secs};

use super::feed::{BIG, CUSTOM, EVENT_LOG, Feed, Kind, at, row, source};

#[test]
fn a_wrong_object_or_field_fails_its_feed_with_the_name_and_the_nearest_right_one() {
    for (entry, wrong, right) in [
        ("LoginHistroy", "`LoginHistroy`", "did you mean `LoginHistory`"),
        ("MyAudit", "`MyAudit`", "did you mean `MyAudit__c`"),
        ("LogonEventLog", "`LogonEventLog`", "did you mean `LoginEventLog`"),
        ("{name: LoginHistory, timestamp_field: LogonTime}", "`LogonTime`", "did you mean `LoginTime`"),
        ("{name: LoginHistory, timestamp_field: CreatedDate}", "`CreatedDate`", "LoginTime"),
        ("{name: LoginHistory, timestamp_field: Status}", "Status", "LoginTime"),
        ("{name: LoginEvent, fields: [Usrname]}", "`Usrname`", "did you mean `Username`"),
        ("{name: MyAudit__c, fields: [Amount]}", "`Amount`", "did you mean `Amount__c`"),
    ] {
        let world = World::new(&source(&format!("objects: [{entry}]")));

        world.run().assert_failed(wrong).assert_failed(right);

        assert!(world.salesforce.usage().queries.is_empty());
    }
}

#[test]
fn names_may_be_in_any_case_as_in_soql() {
    let world = World::new(&source("objects: [{name: loginhistory, timestamp_field: LOGINTIME}, loginevent]"));
    world.salesforce.insert("LoginHistory", Record::at(at("11:30:00")));
    world.salesforce.insert("LoginEvent", Record::at(at("11:30:00")));

    assert_eq!(world.run().assert_caught_up().delivered(), 2);
}

#[test]
fn a_setting_that_is_unsafe_or_cannot_work_is_refused_with_its_line_before_any_run() {
    for (sources, words) in [
        (source("objects: []"), "empty"),
        (source("objects: ['LoginHistory WHERE x']"), "LoginHistory WHERE x"),
        (source("objects: [{name: A__c, timestamp_field: 'B,C'}]"), "B,C"),
        (source("objects: [{name: A__c, fields: ['(SELECT Id FROM B)']}]"), "SELECT"),
        (source("objects: [LoginHistory, loginhistory]"), "twice"),
        (source("objects: [{name: LoginEvent, big_object: false}]"), "is a Big Object"),
        (source("objects: [{name: LoginHistory, setle_window: 1m}]"), "`settle_window`"),
        (source("objects: [LoginHistory], sweep_after: [1, 2, 3, 4, 5, 6, 7, 8, 9]"), "sweep_after"),
        ("debug: {type: apexlog, max_body_bytes: 0}".to_owned(), "max_body_bytes"),
        ("debug: {type: apexlog, users: ['']}".to_owned(), "users"),
    ] {
        let text = World::new(&sources).config_text();

        let error = Config::parse("tidemark.yaml", text.as_bytes()).map(drop).expect_err(&sources).to_string();

        let place = format!("tidemark.yaml:{}", text.lines().count());
        assert!(error.contains(words) && error.contains(&place), "{sources}: {error}");
    }
}

#[test]
fn fields_narrows_a_line_to_those_named_with_the_key_and_the_time() {
    for (kind, expected) in [
        (CUSTOM, &["CreatedDate", "Id", "Name"][..]),
        (BIG, &["EventDate", "EventIdentifier", "Username"]),
        (EVENT_LOG, &["Timestamp", "UserName"]),
    ] {
        let mut feed = Feed::new(kind, "");
        feed.sources = source(&format!("objects: [{{name: {}, fields: [{}], lookback: 3h}}]", kind.object, kind.mark));
        feed.add(row("A", at("10:00:00")));

        feed.run().assert_caught_up();

        let line = feed.loki.entries()[0].json();
        let mut names: Vec<_> = line.as_object().unwrap().keys().collect();
        names.sort();
        assert_eq!(names, expected);
    }
}

#[test]
fn an_object_with_more_fields_than_fit_in_a_url_is_read_and_swept_whole() {
    let feed = Feed::new(Kind { object: "Wide__c", ..CUSTOM }, "");
    let object = Object::ordinary("Wide__c", "CreatedDate").field("Name", FieldType::String);
    let names = (0..400).map(|number| format!("A_custom_field_with_a_very_long_name_{number}__c"));
    feed.salesforce.define(names.fold(object, |object, name| object.field(&name, FieldType::String)));
    // More than the 200 that one query with FIELDS(ALL) may give.
    let mut rows = feed.add_many("row", 210, at("11:30:00"), secs(0));
    feed.run().assert_caught_up();
    rows.extend(feed.add_many("late", 2, at("11:20:00"), secs(0)));

    feed.poll_after(hours(2));

    feed.assert_delivered_once(rows);
    feed.assert_no_query_refused();
    assert_eq!(feed.loki.entries()[0].json().as_object().unwrap().len(), 403);
}
