//! No guess at a hidden value can be tested, and records that come out alike still all show.

use std::sync::Arc;

use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event};
use tidemark_core::net::Runtime;
use tidemark_standins::api::{Position, is_listing};
use tidemark_standins::pubsub::event_schema;
use tidemark_standins::salesforce::{ApexLog, Record};
use tidemark_standins::{Fault, PubSub, RequestExt};
use tidemark_tests::world::{AMPLE, Outcomes, World, mins, secs};

use super::rig::{Crm, assert_nowhere, edit, stored, sweep};

/// All that Loki and the ledger have.
fn traces(world: &World) -> (Vec<String>, Vec<Vec<u8>>) {
    let entries = world.loki.entries().into_iter().map(|entry| format!("{} {}", entry.timestamp, entry.line));
    let mut ledger = stored(&world.folder().join("aside/ledger"));
    ledger.sort();
    (entries.collect(), ledger)
}

fn objects(object: &str, transforms: &Value) -> World {
    World::new(&format!("audit: {{type: eventlog_objects, objects: [{object}], transforms: {transforms}}}"))
}

#[test]
fn items_that_differ_only_in_a_masked_address_leave_the_same_traces() {
    for (position, id_field) in [(Position::Time, "ip"), (Position::Opaque, "ip"), (Position::Opaque, "id")] {
        let traces_of = |first: i32| {
            let crm = Crm::new(position, id_field, edit("mask", &["ip"]));
            (0..3).for_each(|id| crm.add(id + 1, json!({"id": 7, "ip": format!("10.0.0.{}", first + id)})));
            crm.run().assert_caught_up();
            assert_eq!((sweep(&crm), crm.loki.stored_count()), (0, 3));
            traces(&crm)
        };

        assert_eq!(traces_of(1), traces_of(101));
    }
}

#[test]
fn a_hashed_key_gives_times_that_depend_on_the_salt_and_any_other_key_keeps_its_times() {
    for (position, key) in [(Position::Time, "ip"), (Position::Opaque, "ip"), (Position::Integer, "id")] {
        let time_with = |field: &str, salt: &str| {
            let transforms = json!([{"action": "hash", "fields": [field], "salt": salt}]);
            let crm = Crm::new(position, key, transforms);
            crm.add(4, json!({"id": 4, "ip": "10.0.0.1", "other": "ann"}));
            crm.run().assert_caught_up();
            assert_eq!(sweep(&crm), 0);
            crm.loki.entries()[0].timestamp
        };

        assert_ne!(time_with(key, "pepper"), time_with(key, "paprika"));
        if position != Position::Opaque {
            assert_eq!(time_with("other", "pepper"), time_with("absent", "pepper"));
        }
    }
}

#[test]
fn a_dropped_integer_mark_is_not_in_the_time_and_its_items_all_show() {
    for id_field in ["id", ""] {
        let times = |key: &str| {
            let mut crm = Crm::new(Position::Integer, id_field, edit("drop_field", &["id"]));
            crm.config["quarantine_key"] = json!(format!("{key}-long-and-random-key-for-the-quarantine"));
            for ids in [1..=150, 151..=160] {
                ids.for_each(|id| crm.add(id, json!({"id": id})));
                crm.run().assert_caught_up();
            }
            assert_eq!(crm.loki.stored_count(), 160);
            traces(&crm).0
        };

        assert_ne!(times("one"), times("another"));
    }
}

#[test]
fn rows_whose_key_is_masked_leave_the_same_traces_whatever_it_was() {
    for (object, key) in [("LoginHistory", "Id"), ("LoginEvent", "EventIdentifier")] {
        let traces_of = |first: u32| {
            let world = objects(object, &edit("mask", &[key]));
            world
                .salesforce
                .insert_all(object, (first..first + 3).map(|key| Record::at(world.now() - mins(30)).key(key)));
            assert_eq!(world.run().assert_caught_up().delivered(), 3);
            traces(&world)
        };

        assert_eq!(traces_of(1), traces_of(101));
    }
}

#[test]
fn events_that_differ_only_in_a_masked_address_leave_the_same_traces() {
    let traces_of = |first: u32| {
        let (topic, transforms) = ("/event/LoginEventStream", edit("mask", &["Ip"]));
        let source =
            json!({"type": "pubsub", "endpoint": "http://127.0.0.1:1", "topics": [topic], "transforms": transforms});
        let world = World::new(&format!("stream: {source}"));
        let clock = world.clock().clone();
        let bus = PubSub::new(&world.salesforce).with_pause(move |_| {
            clock.advance(secs(1));
            Box::pin(tokio::task::yield_now())
        });
        bus.define(topic, &event_schema("LoginEventStream", &[("Ip", "string")]));
        for last in first..first + 2 {
            bus.publish_as(
                topic,
                "one-id",
                &json!({"CreatedDate": world.now().as_millisecond(), "Ip": format!("10.0.0.{last}")}),
            );
        }
        let app = App::new(Runtime::system().with_clock(Arc::new(world.clock().clone())))
            .with_source_type(tidemark_pubsub::PubSub::default().with_channel(bus.channel()));
        let (config, event) =
            (Config::parse("tidemark.yaml", world.config_text().as_bytes()).unwrap(), Event::new("stream", None));
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        executor.block_on(Box::pin(app.run(&config, &event, world.now() + AMPLE))).unwrap().assert_caught_up();
        assert_eq!(world.loki.stored_count(), 2);
        traces(&world).0
    };

    assert_eq!(traces_of(1), traces_of(101));
}

#[test]
fn rows_with_a_hidden_id_all_show_once_across_pages_runs_and_sweeps_and_no_cursor_holds_one() {
    for action in ["drop_field", "hash"] {
        let world = objects("LoginHistory", &edit(action, &["Id"]));
        world.salesforce.configure(|org| org.page_size = 2);
        let row = |key| Record::at(world.now() - mins(30)).key(key);
        let ids: Vec<String> = (2..=8).map(|key| world.salesforce.insert("LoginHistory", row(key))).collect();
        world.salesforce.insert("LoginHistory", row(1).visible_from(world.now() + mins(30)));
        world.salesforce.traffic().fault_nth(2, |request| request.path().contains("/query/"), Fault::status(403, "no"));

        assert_eq!(world.run().assert_failed("403").delivered(), 4);
        ids.iter().for_each(|id| assert_nowhere(&world, id));

        assert_eq!((sweep(&world), world.loki.stored_count()), (4, 8));
        world.assert_nothing_sent_twice();
    }
}

#[test]
fn a_tie_that_is_split_by_a_masked_key_shows_whole() {
    let world = objects("LoginEvent", &edit("mask", &["EventIdentifier"]));
    world.salesforce.configure(|org| org.big_object_row_cap = Some(2000));
    world.salesforce.insert_all("LoginEvent", (0..4500).map(|_| Record::at(world.now() - mins(30))));

    world.run().assert_caught_up();

    assert_eq!((sweep(&world), world.loki.stored_count()), (0, 4500));
}

#[test]
fn apex_logs_with_a_dropped_id_all_show_once() {
    let world = World::new("debug: {type: apexlog, transforms: [{action: drop_field, fields: [Id]}]}");
    for body in ["same", "same", "else"] {
        world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(30), body));
    }

    world.run().assert_caught_up();

    assert_eq!((sweep(&world), world.loki.stored_count()), (0, 3));
}

#[test]
fn many_kinds_of_twins_on_both_sides_of_a_runs_end_all_show_once() {
    for (position, id_field) in
        [(Position::Time, ""), (Position::Time, "ip"), (Position::Opaque, ""), (Position::Opaque, "ip")]
    {
        let crm = Crm::new(position, id_field, edit("mask", &["ip"]));
        for id in 0..450 {
            let kind = if id < 400 { id % 100 } else { id };
            crm.add(id + 1, json!({"kind": kind, "ip": format!("10.0.{}.{}", id % 100, id / 100)}));
        }
        for _ in 0..2 {
            crm.api.traffic().fault_nth(3, is_listing, Fault::status(403, "no"));
            crm.run().assert_failed("403");
            assert!(crm.checkpoints.get("crm").to_string().len() < 3000);
        }

        sweep(&crm);

        assert_eq!(crm.loki.stored_count(), 450, "{position:?} {id_field}");
        crm.assert_nothing_sent_twice();
    }
}

#[test]
fn items_of_one_id_that_differ_only_in_a_masked_field_all_show_though_a_run_ends_among_them() {
    let crm = Crm::new(Position::Time, "id", edit("mask", &["ip"]));
    (1..=250).for_each(|id| crm.add(id, json!({"id": 7, "ip": format!("10.0.0.{id}")})));
    crm.api.traffic().fault_nth(2, is_listing, Fault::status(403, "no"));
    assert_eq!(crm.run().assert_failed("403").delivered(), 100);

    assert_eq!(crm.run().assert_caught_up().delivered(), 150);

    assert_eq!((sweep(&crm), crm.loki.stored_count()), (0, 250));
}

#[test]
fn a_twin_that_a_token_feed_gives_after_later_items_still_shows() {
    for id_field in ["id", ""] {
        let crm = Crm::new(Position::Opaque, id_field, edit("drop_field", &["id", "ip"]));
        let start = crm.now() - mins(30);
        for poll in [&[(1, 0), (2, 12)][..], &[(3, 0)], &[(4, 0), (5, 20), (6, 0)], &[(7, 12)]] {
            for (id, second) in poll {
                crm.add_at(*id, start + secs(1) * *second, json!({"id": id, "ip": format!("10.0.0.{id}")}));
            }
            crm.run().assert_caught_up();
        }

        assert_eq!((sweep(&crm), crm.loki.stored_count()), (0, 7));
    }
}

#[test]
fn items_with_a_dropped_mark_are_sent_the_same_after_a_rewind_and_a_new_key() {
    let mut crm = Crm::new(Position::Integer, "id", edit("drop_field", &["id"]));
    (1..=5).for_each(|id| crm.add(id, json!({"id": id})));
    crm.run().assert_caught_up();
    crm.config["quarantine_key"] = json!("a-long-and-random-key-for-the-quarantine");
    crm.call(async |app, config| app.state_set(config, "crm", "0").await.map(drop).unwrap());

    assert_eq!(crm.run().assert_caught_up().delivered(), 5);

    assert_eq!(crm.loki.stored_count(), 5);
}

#[test]
fn the_ledgers_hash_of_an_unparsed_item_depends_on_the_secret() {
    let ledger = |key: &str| {
        let mut crm = Crm::new(Position::Time, "id", edit("mask", &["ip"]));
        crm.config["quarantine_key"] = json!(format!("{key}-long-and-random-key-for-the-quarantine"));
        crm.add(1, json!({"id": 1}));
        crm.api.add(tidemark_standins::api::Item::new(2, crm.now() - mins(20)).text(r#""10.0.0.1""#));
        assert_eq!(crm.run().assert_caught_up().quarantined(), 1);
        sweep(&crm);
        assert_eq!(crm.checkpoints.get("crm")["quarantined"], 1);
        traces(&crm).1
    };

    assert_ne!(ledger("one"), ledger("another"));
}
