//! What an event becomes.

use serde_json::json;
use tidemark_standins::pubsub::{Failure, Rpc, change_event_schema, event_schema};
use tidemark_tests::world::{Outcomes, days, mins};

use super::stream::{KEY, Stream, TOPIC, names, schema};

#[test]
fn a_monitoring_event_has_its_own_time_labels_and_level() {
    let stream = Stream::new();
    let (happened, created) = ((stream.now() - mins(2)).as_millisecond() + 7, stream.now().as_millisecond());
    let event = json!({"CreatedDate": created, "EventDate": happened, "Name": "é", "Status": "Invalid Password"});
    stream.bus.publish(TOPIC, &event);
    stream.bus.publish(TOPIC, &event);

    stream.poll().assert_caught_up();

    let entries = stream.loki.entries();
    assert_eq!(entries.len(), 2, "twins are two events");
    assert_eq!((&entries[0].line, entries[0].timestamp.as_millisecond()), (&event.to_string(), happened));
    let labels = ["source", "event_type", "org"].map(|name| entries[0].label(name).unwrap());
    assert_eq!(labels, ["pubsub", "LoginEventStream", "prod"]);
    assert_eq!(entries[0].metadata["level"], "warn");
}

#[test]
fn platform_events_are_each_read_with_their_own_schema() {
    let (topic, stream) = ("/event/Order__e", Stream::with("topics: [/event/Order__e]", |_| {}));
    let created = (stream.now() - mins(1)).as_millisecond();
    let versions = [("Total__c", "double", json!(1.5)), ("Paid__c", "boolean", json!(true))];
    let mut published = Vec::new();
    for (field, kind, value) in versions.iter().cycle().take(4) {
        stream.bus.define(topic, &event_schema("Order__e", &[(field, kind)]));
        published.push(json!({"CreatedDate": created + published.len() as i64, *field: value}));
        stream.bus.publish(topic, published.last().unwrap());
    }

    stream.poll().assert_caught_up();

    let mut entries = stream.loki.entries();
    entries.sort_by_key(|entry| entry.timestamp);
    assert_eq!(entries.iter().map(|entry| entry.json()).collect::<Vec<_>>(), published);
    assert_eq!((entries[0].timestamp.as_millisecond(), stream.bus.usage().schemas_served), (created, 2));
}

#[test]
fn a_change_event_has_field_names_exact_numbers_and_the_time_of_its_commit() {
    let (topic, stream) = ("/data/AccountChangeEvent", Stream::with("topics: [/data/AccountChangeEvent]", |_| {}));
    stream.bus.define(topic, &change_event_schema("AccountChangeEvent"));
    let committed = (stream.now() - mins(1)).as_millisecond();
    let header = json!({
        "entityName": "Account", "recordIds": ["001"], "changeType": "UPDATE",
        "commitTimestamp": committed, "commitNumber": 1_698_100_138_468_892_700_i64,
        "changedFields": ["0x06", "3-0x03", "4-0x04"], "nulledFields": ["0x04"], "diffFields": [],
    });
    let long_ago = (stream.now() - days(900)).as_millisecond();
    let event = json!({"ChangeEventHeader": header, "ShippingAddress": {"Latitude": 1.5}, "CreatedDate": long_ago});
    stream.bus.publish(topic, &event);

    stream.poll().assert_caught_up();

    let entry = &stream.loki.entries()[0];
    assert!(entry.line.contains(r#""commitNumber":1698100138468892700,"#), "{}", entry.line);
    let header = &entry.json()["ChangeEventHeader"];
    let changed = ["Name", "Phone", "BillingAddress.Street", "BillingAddress.City", "ShippingAddress.Latitude"];
    assert_eq!((&header["changedFields"], &header["nulledFields"]), (&json!(changed), &json!(["Phone"])));
    assert_eq!(entry.timestamp.as_millisecond(), committed);
}

#[test]
fn an_event_with_no_time_takes_that_of_the_one_before_it() {
    let stream = Stream::new();
    let published = stream.now();
    stream.publish(0..1);
    stream.bus.publish(TOPIC, &json!({"CreatedDate": 0, "Name": "e1"}));
    stream.advance(mins(30));

    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..2);
    assert!(stream.loki.entries().iter().all(|entry| entry.timestamp.as_second() == published.as_second()));
    for entry in stream.loki.entries() {
        assert_eq!(entry.metadata.contains_key("timestamp_missing"), entry.json()["Name"] == "e1");
    }
}

#[test]
fn an_undecodable_event_goes_to_the_quarantine_once_and_its_neighbours_to_loki() {
    let stream = Stream::new();
    let not_avro = stream.bus.define(TOPIC, &json!({"type": "nonsense"}));
    let schema_id = stream.bus.define(TOPIC, &schema());
    stream.publish(0..2);
    stream.bus.publish_bytes(TOPIC, &schema_id, vec![0xff; 3]);
    stream.bus.publish_bytes(TOPIC, &not_avro, vec![1]);
    stream.publish(2..4);

    assert_eq!(stream.poll().assert_caught_up().quarantined(), 2);
    stream.bus.move_org();
    assert_eq!(stream.poll().assert_caught_up().quarantined(), 0);

    stream.assert_delivered_once(0..4);
    assert_eq!(stream.checkpoints.get(KEY)["quarantined"], 2);
    let kept = json!(stream.quarantine.objects()).to_string();
    assert!(["////", &schema_id, "does not fit", "is not Avro"].iter().all(|part| kept.contains(part)), "{kept}");
}

#[test]
fn a_date_in_any_unit_is_the_events_time() {
    let stream = Stream::new();
    let time = stream.now() - mins(10);
    let counts = [time.as_second(), time.as_millisecond(), time.as_microsecond(), time.as_nanosecond() as i64];
    for count in counts {
        stream.bus.publish(TOPIC, &json!({"CreatedDate": count}));
        stream.bus.publish(TOPIC, &json!({"CreatedDate": stream.now().as_millisecond(), "EventDate": count}));
    }

    assert_eq!(stream.poll().assert_caught_up().quarantined(), 0);

    let times: Vec<_> = stream.loki.entries().iter().map(|entry| entry.timestamp.as_millisecond()).collect();
    assert_eq!(times, [time.as_millisecond(); 8]);
}

#[test]
fn events_that_share_an_id_or_have_none_are_not_taken_for_one() {
    let stream = Stream::new();
    let publish = |numbers| {
        for (name, id) in names(numbers).into_iter().zip(["same", ""].into_iter().cycle()) {
            stream.bus.publish_as(TOPIC, id, &json!({"CreatedDate": stream.now().as_millisecond(), "Name": name}));
        }
    };
    publish(0..4);
    stream.poll().assert_caught_up();
    publish(4..8);
    stream.bus.fail_next(1, Rpc::Subscribe, Failure::BAD_REPLAY_ID);

    stream.poll().assert_caught_up();

    stream.assert_delivered_once(0..8);
}

#[test]
fn a_payload_that_is_cut_short_or_is_not_text_is_kept_whole_in_the_quarantine() {
    let stream = Stream::new();
    let schema_id = stream.bus.define(TOPIC, &schema());
    for payload in [&[2, 0][..], &[2, 0, 2, 8, b'a'], &[2, 0, 2, 2, 0xfc, 0]] {
        stream.bus.publish_bytes(TOPIC, &schema_id, payload.to_vec());
    }

    let reply = stream.poll();

    assert_eq!((reply.delivered(), reply.quarantined()), (0, 3));
}

const MASKED: &str = "topics: [/event/LoginEventStream], transforms: [{action: mask, fields: [Status]}]";

#[test]
fn an_undecodable_event_of_a_redacted_topic_waits_for_the_key_and_is_kept_encrypted() {
    let mut stream = Stream::with(MASKED, |_| {});
    let schema_id = stream.bus.define(TOPIC, &schema());
    stream.publish(0..2);
    stream.bus.publish_bytes(TOPIC, &schema_id, vec![0xff; 9]);
    stream.publish(2..4);

    stream.poll().assert_failed("`quarantine_key`");
    stream.world.config["quarantine_key"] = json!("a long and random secret");
    assert_eq!(stream.poll().assert_caught_up().quarantined(), 1);

    stream.assert_shown("Name", names(0..4));
    let kept = json!(stream.quarantine.objects()).to_string();
    assert!(kept.contains("encrypted") && !kept.contains("////////"), "{kept}");
}

#[test]
fn the_cursor_of_a_redacted_topic_does_not_depend_on_what_is_hidden() {
    let [one, other] = ["ann", "bob"].map(|status| {
        let stream = Stream::with(MASKED, |_| {});
        stream.bus.publish_as(TOPIC, "id", &json!({"CreatedDate": stream.now().as_millisecond(), "Status": status}));
        stream.poll().assert_caught_up();
        stream.checkpoints.cursor(KEY)["last_event"].clone()
    });
    assert!(one.is_string() && one == other, "{one} {other}");
}

#[test]
fn the_last_event_is_found_again_after_transforms_were_added() {
    let mut stream = Stream::new();
    stream.publish(0..2);
    stream.poll().assert_caught_up();
    stream.set(MASKED);
    stream.bus.fail_next(1, Rpc::Subscribe, Failure::BAD_REPLAY_ID);

    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), [""; 0]);
}

#[test]
fn events_that_a_mask_makes_alike_all_show_though_they_come_in_several_polls() {
    let stream = Stream::with(MASKED, |_| {});
    let created = stream.now().as_millisecond();
    for status in names(0..3) {
        stream.bus.publish_as(TOPIC, "same", &json!({"CreatedDate": created, "Status": status}));
        stream.poll().assert_caught_up();
    }
    stream.bus.fail_next(1, Rpc::Subscribe, Failure::BAD_REPLAY_ID);

    stream.poll().assert_caught_up();

    stream.assert_shown("Status", ["***"; 3]);
}

#[test]
fn a_topic_that_is_read_again_reads_its_ledger_about_once_with_or_without_undecodable_events() {
    for has_bad_events in [false, true] {
        let blobs = std::sync::Arc::new(crate::growth::CountedBlobs::default());
        let stream = Stream::new().stored_in(blobs.clone());
        let schema_id = stream.bus.define(TOPIC, &schema());
        for hour in 0..8 {
            for batch in hour * 5..hour * 5 + 5 {
                stream.publish(batch * 29..batch * 29 + 29);
                has_bad_events.then(|| stream.bus.publish_bytes(TOPIC, &schema_id, vec![0xff; 3]));
            }
            stream.poll().assert_caught_up();
            stream.advance(tidemark_tests::world::hours(1));
        }
        stream.bus.move_org();

        assert_eq!(stream.poll().assert_caught_up().delivered(), 0);
        let (reads, objects) = (blobs.take_reads("ledger/"), blobs.count("ledger/"));
        assert!(reads > 0 && reads <= objects * 3 / 2, "{reads} reads of {objects} objects");
    }
}

#[test]
fn a_monitoring_event_and_a_change_say_who_acted() {
    let (threat, change) = ("/event/SessionHijackingEvent", "/data/UserChangeEvent");
    let stream = Stream::with(&format!("topics: [{threat}, {change}]"), |_| {});
    let texts = ["UserId", "Username", "CurrentIp"].map(|name| (name, "string"));
    stream.bus.define(threat, &event_schema("SessionHijackingEvent", &texts));
    let mut schema = change_event_schema("UserChangeEvent");
    schema["fields"][1]["name"] = json!("Username");
    schema["fields"][0]["type"]["fields"].as_array_mut().unwrap().push(json!({"name": "commitUser", "type": "string"}));
    stream.bus.define(change, &schema);
    let (now, id) = (stream.now().as_millisecond(), "005Hs00000AbCdEIAV");
    stream.bus.publish(
        threat,
        &json!({"CreatedDate": now, "UserId": &id[..15], "Username": "A@x.com", "CurrentIp": "203.0.113.7"}),
    );
    let header = json!({
        "entityName": "User", "recordIds": ["005x"], "changeType": "UPDATE", "commitTimestamp": now, "commitNumber": 1,
        "nulledFields": [], "diffFields": [], "changedFields": [], "commitUser": id,
    });
    stream.bus.publish(change, &json!({"ChangeEventHeader": header, "Username": "changed@x.com"}));

    stream.poll();

    let mut all = Vec::from_iter(stream.loki.entries().into_iter().map(|entry| json!(entry.metadata)));
    all.sort_by_key(|metadata| metadata["level"].to_string());
    let threat = json!({"level": "error", "user_id": id, "user_name": "a@x.com", "source_ip": "203.0.113.7", "action": "SessionHijacking"});
    assert_eq!(all, [threat, json!({"level": "info", "user_id": id, "action": "UPDATE"})]);
}
