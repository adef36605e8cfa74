//! A container whose past has changed under its cursor.

use serde_json::{Value, json};
use tidemark_standins::cosmos::{FalseEtag, error, is_read};
use tidemark_standins::{Fault, Reply, Request, RequestExt};
use tidemark_tests::world::{Outcomes, mins};

use crate::cosmos::{ORDERS, Shop};

fn asks_for_the_newest(request: &Request) -> bool {
    request.header("if-none-match") == Some("*")
}

#[test]
fn an_etag_above_the_newest_raises_cursor_reset_and_what_was_written_below_it_arrives() {
    for habit in FalseEtag::ALL {
        let shop = Shop::new(1, json!({}));
        shop.cosmos.configure(|settings| settings.false_etag = habit);
        let shipped = shop.add(0, 100);
        shop.run().assert_caught_up();
        shop.cosmos.restore(0, 10);
        let hidden = shop.add(0, 30);

        shop.run().assert_caught_up();

        assert!(shop.stored("cursor_reset")["detail"].as_str().unwrap().contains("\"100\""), "{habit:?}");
        shop.assert_shown("id", [shipped, hidden].concat());
        assert_eq!(shop.etags(), json!([40]));
    }
}

#[test]
fn the_last_good_cursor_is_no_way_back_after_a_restore_though_the_range_reaches_it() {
    for habit in FalseEtag::ALL {
        let shop = Shop::new(1, json!({"page_size": 30}));
        shop.cosmos.configure(|settings| settings.false_etag = habit);
        let shipped = shop.add(0, 60);
        shop.cosmos.traffic().fault_nth(3, is_read, Fault::status(403, "closed"));
        shop.run().assert_failed("403");
        assert!(shop.stored("last_good").as_str().unwrap().contains(":30}"));
        shop.cosmos.restore(0, 10);
        let hidden = shop.add(0, 30);

        shop.run().assert_caught_up();

        shop.assert_shown("id", [shipped, hidden].concat());
    }
}

#[test]
fn a_restore_that_one_range_shows_rewinds_them_all_even_once_that_range_has_passed_its_etag() {
    let shop = Shop::new(20, json!({}));
    let mut ids = shop.add_to_each(20, 5);
    shop.run().assert_caught_up();
    (0..20).for_each(|range| shop.cosmos.restore(range, 1));
    ids.extend(shop.add_to_each(19, 8));
    shop.run().assert_failed("as after a restore");
    ids.extend(shop.add(19, 8));

    shop.run().assert_caught_up();

    assert!(shop.stored("cursor_reset").is_object());
    shop.assert_shown("id", ids);
    assert_eq!(shop.checkpoints.cursor(ORDERS)["refused"], Value::Null);
}

#[test]
fn a_replica_that_lags_for_a_moment_neither_resets_the_cursor_nor_takes_it_back() {
    let shop = Shop::new(1, json!({}));
    let ids = shop.add(0, 10);
    shop.run().assert_caught_up();
    shop.cosmos.traffic().fault_next(3, is_read, Fault::answer(Reply::empty(304).with_header("etag", "\"7\"")));

    shop.run().assert_caught_up();

    assert_eq!((shop.stored("cursor_reset"), shop.etags()), (Value::Null, json!([10])));
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn one_stray_400_does_not_cost_the_cursor() {
    for page_size in [1, 1000] {
        let shop = Shop::new(1, json!({"page_size": page_size}));
        let shipped = shop.add(0, 3);
        shop.run().assert_caught_up();
        let later = shop.add(0, 3);
        shop.cosmos.traffic().fault_next(1, is_read, Fault::answer(error(400, 0, "Not just now.")));

        shop.run().assert_caught_up();

        assert_eq!(shop.stored("cursor_reset"), Value::Null);
        shop.assert_delivered_once(&[shipped, later]);
    }
}

#[test]
fn an_etag_that_cannot_be_compared_with_the_newest_is_not_believed() {
    let shop = Shop::new(1, json!({}));
    shop.add(0, 3);
    shop.run().assert_caught_up();
    let checked = shop.stored("last_caught_up");
    shop.advance(mins(1));
    let outage = shop.cosmos.traffic().fault_every(asks_for_the_newest, Fault::status(500, "oops"));
    shop.run().assert_failed("500");
    outage.remove();
    shop.cosmos.traffic().fault_every(asks_for_the_newest, Fault::answer(error(400, 0, "No such etag.")));

    shop.run().assert_caught_up();

    assert_eq!((shop.stored("last_caught_up"), shop.stored("cursor_reset")), (checked, Value::Null));
}

#[test]
fn a_container_that_is_replaced_in_mid_poll_under_the_same_range_id_raises_a_gap() {
    let shop = Shop::new(1, json!({}));
    let old = shop.add(0, 5);
    shop.run().assert_caught_up();
    let cosmos = shop.cosmos.clone();
    shop.cosmos.traffic().before_nth(1, is_read, move || {
        cosmos.recreate(1);
        cosmos.write(0, json!({"id": "new"}));
    });

    shop.run().assert_caught_up();

    assert!(shop.stored("gap").is_object());
    shop.assert_delivered_once(&[old, vec!["new".to_owned()]]);
}
