//! The times of a change feed's documents.

use serde_json::json;
use tidemark_tests::world::{Outcomes, hours};

use crate::cosmos::Shop;

#[test]
fn a_time_field_that_no_document_has_sends_nothing_and_names_the_one_that_they_have() {
    let mut shop = Shop::new(2, json!({"timestamp_field": "createdAt"}));
    let created = shop.now() - hours(5);
    for range in 0..2 {
        shop.cosmos.write(range, json!({"id": range.to_string(), "created_at": created}));
    }

    assert_eq!(shop.run().assert_failed("`createdAt`").assert_failed("`created_at`").delivered(), 0);
    shop.set_source(json!({"timestamp_field": "created_at"}));
    shop.run().assert_caught_up();

    shop.assert_shown("id", ["0", "1"]);
    assert!(shop.loki.entries().iter().all(|entry| entry.timestamp.as_second() == created.as_second()));
}

#[test]
fn documents_that_lack_a_time_field_which_others_have_flow_and_say_so() {
    let shop = Shop::new(2, json!({"timestamp_field": "at", "page_size": 2}));
    let before = shop.add_to_each(2, 5);
    shop.cosmos.write(1, json!({"id": "timed", "at": shop.now()}));
    shop.run().assert_caught_up();
    let after = shop.add(0, 3);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[before, vec!["timed".to_owned()], after]);
    for entry in shop.loki.entries() {
        assert_eq!(entry.metadata.contains_key("timestamp_missing"), entry.json()["id"] != "timed");
    }
}

#[test]
fn a_time_field_that_only_earlier_documents_have_is_no_mistake() {
    let mut shop = Shop::new(1, json!({}));
    shop.cosmos.write(0, json!({"id": "timed", "at": shop.now()}));
    shop.run().assert_caught_up();
    shop.set_source(json!({"timestamp_field": "at"}));
    shop.add(0, 2);

    assert_eq!(shop.run().assert_caught_up().delivered(), 2);
}

#[test]
fn documents_of_one_second_that_redaction_makes_alike_all_show_though_they_come_in_several_polls() {
    let erased = json!({"action": "drop_field", "fields": ["id", "_rid", "_etag", "_lsn"]});
    let shop = Shop::new(2, json!({"transforms": [erased]}));
    for number in 0..4 {
        shop.cosmos.write(number % 2, json!({"id": number.to_string(), "status": "paid"}));
        shop.run().assert_caught_up();
    }

    shop.assert_shown("status", ["paid"; 4]);
}
