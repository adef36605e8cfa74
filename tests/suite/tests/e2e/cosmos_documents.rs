//! What becomes of each document of a change feed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tidemark_tests::world::{Outcomes, days, mins, secs};

use crate::cosmos::{ORDERS, Shop};

#[test]
fn an_entry_has_the_documents_digits_time_and_labels() {
    let shop = Shop::new(1, json!({"metadata_fields": ["id"]}));
    let written = shop.now() - mins(3);
    let numbers = r#""commitNumber":1698100138468892700,"price":1.10,"huge":1e999"#;
    let document = format!(r#"{{"id":"a",{numbers},"_rid":"r","_etag":"\"e\"","_ts":{}}}"#, written.as_second());
    shop.cosmos.write_raw(0, &document);

    shop.run().assert_caught_up();

    let [entry] = &shop.loki.entries()[..] else { panic!("not one entry") };
    assert_eq!((&entry.line, entry.timestamp.as_millisecond()), (&document, written.as_millisecond()));
    assert_eq!((entry.label("source"), entry.label("event_type")), (Some("cosmos"), Some("Orders")));
    assert_eq!(entry.metadata["id"], "a");
}

#[test]
fn each_version_that_is_read_is_an_entry_and_a_resend_is_hidden() {
    let shop = Shop::new(1, json!({}));
    for status in ["placed", "paid"] {
        shop.cosmos.write(0, json!({"id": "a", "status": status}));
        shop.run().assert_caught_up();
    }
    shop.advance(mins(5));
    shop.checkpoints.set(ORDERS, "cursor", "beginning");

    assert_eq!(shop.run().assert_caught_up().delivered(), 1);

    shop.assert_shown("status", ["paid", "placed"]);
    let entries = shop.loki.entries();
    assert_ne!(entries[0].timestamp, entries[1].timestamp);
}

#[test]
fn a_transaction_larger_than_a_page_arrives_whole_and_does_not_grow_the_cursor() {
    let shop = Shop::new(1, json!({"page_size": 10}));
    let ids: Vec<String> = (0..700).map(|number| format!("tied-{number}")).collect();
    shop.cosmos.write_transaction(0, ids.iter().map(|id| json!({"id": id})));
    shop.advance(secs(1));
    let newer = shop.add(0, 1);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids, newer]);
    assert_eq!(shop.stored("cursor"), r#"{"container":"q1sAAK00000=","etags":{"":2}}"#);
}

#[test]
fn a_bad_document_is_quarantined_and_its_neighbours_are_delivered() {
    let too_deep = format!(r#"{{"id":"deep","a":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    for bad in [b"17", too_deep.as_bytes(), b"{\"id\":\"\xff\xfe\"}", br#"{"\ud800":1}"#] {
        let shop = Shop::new(1, json!({}));
        let before = shop.add(0, 3);
        shop.cosmos.write_raw(0, bad);
        let after = shop.add(0, 3);

        assert_eq!(shop.run().assert_caught_up().quarantined(), 1);

        shop.assert_delivered_once(&[before, after]);
        let [kept] = &shop.quarantine.objects()[..] else { panic!("not one object") };
        let decoded = || BASE64_STANDARD.decode(kept["bytes_base64"].as_str().unwrap()).unwrap();
        assert_eq!(kept["bytes"].as_str().map_or_else(decoded, Into::into), bad);
        assert_eq!((shop.stored("quarantined"), shop.stored("pages_skipped")), (json!(1), json!(0)));
    }
}

#[test]
fn the_time_is_the_named_field_else_ts_else_one_that_a_resend_repeats() {
    let shop = Shop::new(2, json!({"timestamp_field": "event.at"}));
    let (created, yesterday) = (shop.now(), shop.now() - days(1));
    shop.advance(mins(10));
    let written = shop.now();
    shop.cosmos.write(0, json!({"id": "text", "event": {"at": yesterday}}));
    shop.cosmos.write(0, json!({"id": "milliseconds", "event": {"at": yesterday.as_millisecond()}}));
    shop.cosmos.write(0, json!({"id": "junk", "event": {"at": "soon"}}));
    shop.cosmos.write_raw(0, r#"{"id":"undated","_ts":"never"}"#);
    shop.cosmos.write_raw(1, r#"{"id":"alone"}"#);
    for _ in 0..2 {
        shop.advance(mins(10));
        shop.checkpoints.set(ORDERS, "cursor", "beginning");
        assert_eq!(shop.run().assert_caught_up().delivered(), 5);
    }

    let entries = shop.loki.entries();
    let shown: Value =
        entries.iter().map(|it| (it.json()["id"].as_str().unwrap().to_owned(), it.timestamp.as_second())).collect();
    let [created, yesterday, written] = [created, yesterday, written].map(|time| time.as_second());
    let expected =
        json!({"text": yesterday, "milliseconds": yesterday, "junk": written, "undated": written, "alone": created});
    assert_eq!((shown, entries.len()), (expected, 5));
}

#[test]
fn a_document_too_old_for_loki_is_quarantined_and_later_ones_flow() {
    let shop = Shop::new(1, json!({}));
    let ancient = shop.add(0, 1);
    shop.advance(days(9));
    let fresh = shop.add(0, 2);

    shop.run().assert_caught_up();

    assert_eq!(shop.quarantine.values("id"), ancient);
    shop.assert_delivered_once(&[fresh]);
}

#[test]
fn a_ts_in_milliseconds_or_in_quotes_is_the_documents_own_time() {
    let shop = Shop::new(1, json!({}));
    let times = [30, 20, 10].map(|minutes| shop.now() - mins(minutes));
    for ts in [json!(times[0].as_second()), json!(times[1].as_millisecond()), json!(times[2].as_second().to_string())] {
        shop.cosmos.write_raw(0, json!({"_ts": ts}).to_string());
    }

    shop.run().assert_caught_up();

    let shown: Vec<_> = shop.loki.entries().iter().map(|entry| entry.timestamp.as_second()).collect();
    assert_eq!(shown, times.map(|time| time.as_second()));
}

#[test]
fn documents_of_one_second_that_redaction_makes_alike_all_show() {
    let erased = json!({"action": "drop_field", "fields": ["id", "_rid", "_etag", "_lsn"]});
    let shop = Shop::new(1, json!({"transforms": [erased]}));
    (0..5000).for_each(|number| shop.cosmos.write(0, json!({"id": number.to_string(), "status": "paid"})));

    shop.run().assert_caught_up();

    assert_eq!(shop.loki.stored_count(), 5000);
}

#[test]
fn a_line_that_keeps_its_id_gains_nothing_when_the_system_fields_are_dropped() {
    let shop =
        Shop::new(1, json!({"transforms": [{"action": "drop_field", "fields": ["_rid", "_etag", "_lsn", "_ts"]}]}));
    shop.cosmos.write(0, json!({"id": "a"}));

    shop.run().assert_caught_up();

    assert_eq!(shop.loki.entries()[0].line, r#"{"id":"a"}"#);
}

#[test]
fn identical_documents_with_no_key_all_show_though_they_lie_on_several_pages() {
    let shop = Shop::new(1, json!({"page_size": 2}));
    (0..6).for_each(|_| _ = shop.cosmos.write_raw(0, r#"{"id":"twin"}"#));

    shop.run().assert_caught_up();

    shop.assert_shown("id", ["twin"; 6]);
}
