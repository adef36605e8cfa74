//! Where a change feed starts, and cursors that a person has edited or that have gone bad.

use serde_json::{Value, json};
use tidemark_standins::cosmos::{error, is_read};
use tidemark_standins::{Fault, any_request};
use tidemark_tests::world::{Outcomes, Storage, hours, mins};

use crate::cosmos::{ORDERS, Shop};

#[track_caller]
fn assert_reset(shop: &Shop, words: &str) {
    let reset = shop.stored("cursor_reset");
    assert!(reset["detail"].as_str().is_some_and(|detail| detail.contains(words)), "{reset}");
}

/// Answers 400 to this etag in this range.
fn refuse_etag(shop: &Shop, range: usize, etag: &'static str) {
    let is_read_of_range = shop.is_read_of(range);
    shop.cosmos.traffic().fault_every(
        move |request| is_read_of_range(request) && request.headers().get("if-none-match").is_some_and(|it| it == etag),
        Fault::answer(error(400, 0, "Invalid continuation token.")),
    );
}

#[test]
fn start_now_passes_history_and_loses_nothing_while_the_first_runs_fail() {
    let shop = Shop::new(2, json!({"start": "now"}));
    shop.add_to_each(2, 5);
    shop.advance(mins(1));
    let at_once = shop.add(0, 1);
    let outage = shop.cosmos.traffic().fault_every(any_request, Fault::status(403, "closed"));
    shop.run().assert_failed("403");
    shop.advance(hours(1));
    let during_outage = shop.add_to_each(2, 2);
    shop.advance(hours(1));
    outage.remove();

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[at_once, during_outage]);
}

#[test]
fn start_now_loses_nothing_in_a_range_whose_first_read_is_late() {
    let shop = Shop::new(2, json!({"start": "now"}));
    shop.add_to_each(2, 5);
    shop.advance(mins(1));
    let outage = shop.cosmos.traffic().fault_every(shop.is_read_of(1), Fault::status(500, "oops"));
    shop.run().assert_failed("500");
    let meanwhile = shop.add_to_each(2, 2);
    shop.advance(hours(1));
    outage.remove();
    shop.cosmos.merge(0);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[meanwhile]);
    assert!(shop.sent(0, "if-modified-since").iter().all(|date| date == "Wed, 01 Jul 2026 12:00:55 GMT"));
}

#[test]
fn an_account_that_takes_no_start_time_is_told_the_remedy() {
    let shop = Shop::new(1, json!({"start": "now"}));
    shop.cosmos.configure(|settings| settings.has_many_write_regions = true);
    let ids = shop.add(0, 3);
    shop.run().assert_failed("`beginning`");
    shop.checkpoints.set(ORDERS, "cursor", "beginning");

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_bare_position_is_taken_with_or_without_quotes() {
    let positions = [
        (json!("beginning"), 0),
        (json!("'beginning'"), 0),
        (json!("2026-07-01T12:03:00Z"), 3),
        (json!("\"2026-07-01T14:03:00+02:00\""), 3),
        (json!("2"), 2),
        (json!(2), 2),
        (json!("\"2\""), 2),
        (json!(r#""\"2\"""#), 2),
        (json!(r#"{"etags": {"": "\"2\""}}"#), 2),
    ];
    for (position, passed) in positions {
        println!("{position}");
        let shop = Shop::new(1, json!({"start": "now"}));
        let mut ids = Vec::new();
        for _ in 0..5 {
            ids.push(shop.add(0, 1));
            shop.advance(mins(1));
        }
        shop.checkpoints.set(ORDERS, "cursor", position);

        shop.run().assert_caught_up();

        shop.assert_delivered_once(&ids[passed..]);
        assert_eq!((shop.stored("cursor_reset"), shop.etags()), (Value::Null, json!([5])));
    }
}

fn unusable_cursors() -> Vec<Value> {
    let texts = [
        "",
        "junk",
        "*",
        "now",
        "[1]",
        "{}",
        "-1",
        "7\r\nx-ms-max-item-count: 1",
        "2026-07-02T00:00:00Z",
        r#"{"etags":{"":1"#,
        r#"{"etags":{}}"#,
        r#"{"etags":{"":"*"}}"#,
        r#"{"etags":{"":"a\nb"}}"#,
        r#"{"etags":{"":1,"zz":1}}"#,
        r#"{"etags":{"":1},"more":1}"#,
        "999",
    ];
    texts.into_iter().map(Value::from).chain([json!(true), json!([1])]).collect()
}

#[test]
fn an_unusable_cursor_falls_back_to_the_last_good_one_and_is_replaced() {
    for (cursor, storage) in unusable_cursors().into_iter().zip(Storage::BOTH.into_iter().cycle()) {
        println!("{cursor} in {storage:?}");
        let shop = Shop::stored_in(storage, 1, json!({}));
        let shipped = shop.add(0, 3);
        shop.run().assert_caught_up();
        shop.checkpoints.set(ORDERS, "cursor", cursor);

        shop.run().assert_caught_up();

        assert_reset(&shop, "rejected");
        assert_eq!(shop.etags(), json!([3]));
        let later = shop.add(0, 3);
        shop.run().assert_caught_up();
        shop.assert_delivered_once(&[shipped, later]);
    }
}

#[test]
fn with_no_good_cursor_it_falls_back_to_the_first_run_and_never_to_now() {
    for cursor in ["junk", "999"] {
        let shop = Shop::new(1, json!({"start": "now"}));
        shop.add(0, 3);
        shop.advance(mins(1));
        shop.run().assert_caught_up();
        let ids = shop.add(0, 3);
        shop.advance(hours(1));
        shop.checkpoints.set(ORDERS, "cursor", cursor);
        shop.checkpoints.set(ORDERS, "last_good", cursor);

        shop.run().assert_caught_up();

        assert_reset(&shop, cursor);
        shop.assert_delivered_once(&[ids]);
    }
}

#[test]
fn a_bare_etag_is_refused_where_there_are_several_ranges() {
    let shop = Shop::new(2, json!({}));
    let ids = shop.add_to_each(2, 5);
    shop.checkpoints.set(ORDERS, "cursor", "3");

    shop.run().assert_caught_up();

    assert_reset(&shop, "belongs to one range");
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn one_bad_etag_in_an_edited_cursor_is_found_before_any_range_moves() {
    let shop = Shop::new(20, json!({}));
    let shipped = shop.add_to_each(20, 2);
    shop.run().assert_caught_up();
    let mut cursor = shop.checkpoints.cursor(ORDERS);
    *cursor["etags"].as_object_mut().unwrap().values_mut().next_back().unwrap() = json!(999);
    shop.checkpoints.set(ORDERS, "cursor", cursor.to_string());
    let later = shop.add_to_each(20, 2);

    shop.run().assert_caught_up();

    assert_reset(&shop, "the etag \"999\" is above");
    shop.assert_delivered_once(&[shipped, later]);
}

#[test]
fn an_etag_that_the_server_comes_to_refuse_does_not_stop_a_busy_container() {
    let shop = Shop::new(20, json!({}));
    let mut ids = shop.add_to_each(20, 2);
    shop.run().assert_caught_up();
    refuse_etag(&shop, 19, "\"2\"");
    ids.extend(shop.add_to_each(20, 2));
    shop.run().assert_failed("refuses the etag");
    ids.extend(shop.add_to_each(20, 2));

    shop.run().assert_caught_up();

    assert_reset(&shop, "refuses the etag");
    shop.assert_shown("id", ids);
}

#[test]
fn a_400_for_every_read_is_not_blamed_on_the_cursor() {
    let shop = Shop::new(1, json!({}));
    shop.add(0, 3);
    shop.run().assert_caught_up();
    shop.cosmos.traffic().fault_every(is_read, Fault::answer(error(400, 0, "Not today.")));

    shop.run().assert_failed("Not today");

    assert_eq!((shop.stored("cursor_reset"), shop.etags()), (Value::Null, json!([3])));
}
