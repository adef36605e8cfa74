//! A feed goes on from sf2loki's position. Loki starts empty, so whatever sf2loki shipped would show as a repeat.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event};
use tidemark_core::net::Runtime;
use tidemark_standins::PubSub;
use tidemark_standins::pubsub::event_schema;
use tidemark_standins::salesforce::{ApexLog, DUMMY_ID, Record};
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, hours, mins, secs};

use super::user::{load, switched};
use crate::elf::Files;

fn as_salesforce(time: Timestamp) -> String {
    format!("{time:.3}").replace('Z', "+0000")
}

/// Polls now, and on until every sweep is done.
#[track_caller]
fn poll_for_three_days(world: &World, key: &str) {
    for pause in [mins(0), mins(10), hours(1), hours(7), hours(20), hours(20), hours(2), hours(12), hours(12), hours(2)]
    {
        world.advance(pause);
        world.run().assert_caught_up();
    }
    let item = world.checkpoints.get(key);
    assert!(item["gap"].is_null() && item["cursor_reset"].is_null(), "{item}");
    assert!(world.checkpoints.cursor(key)["shipped"].is_null(), "the list should be gone: {item}");
}

#[test]
fn files_at_and_past_the_boundary_are_read_unless_they_were_shipped() {
    for storage in Storage::BOTH {
        let world = switched(World::new("").stored_in(storage), "eventlogfile: {enabled: true, event_types: [Login]}");
        let boundary = world.hour(5);
        let at_boundary = |hours_ago| world.add_hourly_with("Login", hours_ago, 3, |file| file.created(boundary));
        let (earlier, bare, dated, tied) =
            (world.add_hourly("Login", 9, 3), at_boundary(8), at_boundary(7), at_boundary(6));
        let (next, ahead, last) =
            (world.add_hourly("Login", 5, 3), world.add_hourly("Login", 3, 3), world.add_hourly("Login", 2, 3));
        // `next` stands for a file that has been replaced under its Id since it was shipped.
        let ids = json!([
            earlier.id,
            bare.id,
            [dated.id, as_salesforce(boundary)],
            [next.id, as_salesforce(boundary)],
            [ahead.id, as_salesforce(world.hour(2))]
        ]);

        load(&world, json!({"eventlogfile:Login": {"last_created": as_salesforce(boundary), "ids": ids}}))
            .assert_status(0);
        poll_for_three_days(&world, "elf:Login");

        world.assert_delivered_once(&[&tied, &next, &last]);
    }
}

#[test]
fn a_wildcard_goes_on_for_each_known_type_and_finds_one_that_appeared_during_a_long_switch() {
    let world = switched(World::new(""), "eventlogfile: {enabled: true, event_types: ['*']}");
    let (login, api) = (world.add_hourly("Login", 50, 2), world.add_hourly("API", 55, 2));
    let unsent =
        [("Login", 49), ("API", 52), ("URI", 48)].map(|(name, hours_ago)| world.add_hourly(name, hours_ago, 2));
    let positions = json!({
        "eventlogfile:Login": {"last_created": world.hour(49), "ids": [login.id]},
        "eventlogfile:API": {"last_created": world.hour(54), "ids": [api.id]},
    });

    load(&world, positions).assert_status(0);
    poll_for_three_days(&world, "elf:Login");

    world.assert_delivered_once(&unsent.each_ref());
}

fn with_object(name: &str, time_field: &str) -> World {
    let objects = format!("objects: [{{name: {name}, timestamp_field: {time_field}}}]");
    switched(World::new(""), &format!("eventlog_objects: {{enabled: true, {objects}}}"))
}

#[test]
fn rows_that_share_the_boundary_are_told_apart_by_id_in_the_first_read_and_in_the_sweep() {
    for (object, time_field, mark, fraction) in
        [("LoginHistory", "LoginTime", "Browser", 0), ("ApiAnomalyEventStore", "EventDate", "Username", 250)]
    {
        let world = with_object(object, time_field);
        let boundary = world.now() - hours(3) + SignedDuration::from_millis(fraction);
        let add = |name: &str, row: Record| world.salesforce.insert(object, row.set(mark, name));
        let tied = |key| Record::at(boundary).key(key);
        let before = Record::at(boundary - SignedDuration::from_millis(100));
        let ids = [add("before", before), add("sent", tied(3)), add("sent too", tied(5))];
        add("lower", tied(2));
        add("between", tied(4));
        add("late", tied(1).visible_from(world.now() + mins(30)));
        add("after", Record::at(boundary + secs(1)));

        let position = json!({"last_ts": as_salesforce(boundary), "ids": ids});
        load(&world, json!({format!("eventlog_objects:{object}"): position})).assert_status(0);
        poll_for_three_days(&world, &format!("objects:{object}"));

        world.assert_shown(mark, ["lower", "between", "late", "after"]);
        world.assert_nothing_sent_twice();
    }
}

#[test]
fn a_shipped_row_that_changes_afterwards_is_sent_again() {
    let world = with_object("MyAudit__c", "SystemModstamp");
    let boundary = world.now() - hours(3);
    let id = world.salesforce.insert("MyAudit__c", Record::at(boundary).set("Name", "edited"));
    world.salesforce.update("MyAudit__c", &id, "SystemModstamp", (boundary + mins(5)).to_string());

    load(&world, json!({"eventlog_objects:MyAudit__c": {"last_ts": boundary, "ids": [id]}})).assert_status(0);
    world.run().assert_caught_up();

    world.assert_shown("Name", ["edited"]);
}

#[test]
fn a_big_objects_rows_at_the_boundary_are_told_apart_by_their_identifier() {
    let world = with_object("LoginEvent", "EventDate");
    let boundary = world.now() - hours(3);
    for name in ["sent", "tied"] {
        world.salesforce.insert("LoginEvent", Record::at(boundary).set("EventIdentifier", name).set("Username", name));
    }

    load(&world, json!({"eventlog_objects:LoginEvent": {"last_ts": boundary, "ids": ["sent"]}})).assert_status(0);
    poll_for_three_days(&world, "objects:LoginEvent");

    world.assert_shown("Username", ["tied"]);
    world.assert_nothing_sent_twice();
}

#[test]
fn where_ids_tell_no_rows_apart_only_the_boundarys_own_instant_is_repeated() {
    for (object, time_field, mark, has_ids) in [
        ("LoginEvent", "EventDate", "Username", true),
        ("LoginEventLog", "Timestamp", "UserName", true),
        ("ApiAnomalyEventStore", "EventDate", "Username", false),
    ] {
        let world = with_object(object, time_field);
        let boundary = world.now() - hours(3) + SignedDuration::from_millis(250);
        for (name, offset) in [("before", -1), ("boundary", 0), ("after", 1)] {
            world.salesforce.insert(object, Record::at(boundary + SignedDuration::from_millis(offset)).set(mark, name));
        }

        let time = as_salesforce(boundary);
        let position = if has_ids { json!({"last_ts": time, "ids": [DUMMY_ID]}) } else { json!(time) };
        load(&world, json!({format!("eventlog_objects:{object}"): position})).assert_status(0);
        poll_for_three_days(&world, &format!("objects:{object}"));

        world.assert_shown(mark, ["boundary", "after"]);
        world.assert_nothing_sent_twice();
    }
}

#[test]
fn apex_logs_go_on_from_a_start_time_though_the_cursor_follows_when_they_were_written() {
    let world = switched(World::new(""), "apexlog: {enabled: true}");
    let boundary = world.now() - hours(3);
    let add = |name: &str, started, lasting| {
        world.salesforce.add_apex_log(ApexLog::new(started, json!({"Mark": name}).to_string()).lasting(lasting))
    };
    let ids = [
        add("before", boundary - mins(9), secs(1)),
        add("sent, and written after the boundary", boundary - mins(1), mins(2)),
        add("sent last", boundary, secs(30)),
    ];
    add("tied", boundary, secs(0));
    add("still running", boundary - mins(5), mins(20));
    add("after", boundary + secs(1), secs(1));

    load(&world, json!({"apexlog": {"last_ts": as_salesforce(boundary), "ids": ids}})).assert_status(0);
    poll_for_three_days(&world, "apexlog");

    world.assert_shown("Mark", ["tied", "still running", "after"]);
    world.assert_nothing_sent_twice();
}

#[test]
fn a_topic_goes_on_after_its_replay_id_whether_it_is_named_or_found() {
    const TOPIC: &str = "/event/LoginEventStream";
    for topics in [TOPIC, "'*'"] {
        // The channel takes every call, so nothing is sent to this endpoint.
        let world =
            switched(World::new(""), &format!("pubsub: {{endpoint: 'http://127.0.0.1:1', topics: [{topics}]}}"));
        let clock = world.clock().clone();
        let bus = PubSub::new(&world.salesforce).with_pause(move |_| {
            clock.advance(SignedDuration::from_millis(100));
            Box::pin(tokio::task::yield_now())
        });
        bus.define(TOPIC, &event_schema("LoginEventStream", &[("Name", "string")]));
        let publish = |name| bus.publish(TOPIC, &json!({"CreatedDate": world.now().as_millisecond(), "Name": name}));
        let [_, last_sent, _] = ["before", "sent last", "after"].map(publish);

        load(&world, json!({format!("pubsub:{TOPIC}"): last_sent})).assert_status(0);
        let app = App::new(Runtime::system().with_clock(Arc::new(world.clock().clone())))
            .with_source_type(tidemark_pubsub::PubSub::default().with_channel(bus.channel()));
        let reply = world.call(async |_, config: &Config| {
            Box::pin(app.run(config, &Event::new("pubsub", None), world.now() + AMPLE)).await
        });

        assert_eq!(reply.unwrap().feed(&format!("pubsub:{TOPIC}")).error, None);
        world.assert_shown("Name", ["after"]);
    }
}
