//! Pages that are too large to be served or read, and cursors that are too large to be stored.

use serde_json::{Value, json};
use tidemark_standins::cosmos::{error, is_read};
use tidemark_standins::{Fault, Reply, RequestExt};
use tidemark_tests::world::{Outcomes, Storage};

use crate::cosmos::{ORDERS, Shop};

const DYNAMODB_ITEM: usize = 400_000;

fn skipping_at_once() -> Value {
    json!({"skip_after_failures": 1, "skip_after": 0})
}

fn oversize() -> Fault {
    Fault::alter(|reply| reply.body = vec![b' '; 70_000_000].into())
}

#[test]
fn told_to_reduce_the_page_size_a_poll_asks_for_less_and_keeps_its_etag() {
    let shop = Shop::new(1, json!({}));
    let shipped = shop.add(0, 3);
    shop.run().assert_caught_up();
    shop.cosmos.configure(|settings| settings.largest_request = 200);
    let backlog = shop.add(0, 600);
    shop.cosmos.traffic().clear_requests();

    shop.run().assert_caught_up();

    assert_eq!(shop.sent(0, "x-ms-max-item-count")[..6], ["1000", "500", "250", "125", "125", "125"]);
    assert_eq!(shop.sent(0, "if-none-match")[..4], ["\"3\""; 4]);
    assert_eq!(shop.stored("cursor_reset"), Value::Null);
    shop.assert_delivered_once(&[shipped, backlog]);
}

#[test]
fn a_size_that_is_refused_in_other_words_is_reduced_too() {
    for status in [400, 413] {
        let shop = Shop::new(1, json!({}));
        let shipped = shop.add(0, 3);
        shop.run().assert_caught_up();
        let later = shop.add(0, 30);
        shop.cosmos.traffic().intercept(move |request| {
            let items: u32 = request.header("x-ms-max-item-count").filter(|_| is_read(request))?.parse().ok()?;
            (items > 10).then(|| Fault::answer(error(status, 0, "Too much.")))
        });

        shop.run().assert_caught_up();

        assert_eq!(shop.stored("cursor_reset"), Value::Null);
        shop.assert_delivered_once(&[shipped, later]);
    }
}

#[test]
fn where_even_one_item_is_too_many_the_poll_fails_and_keeps_its_etag() {
    let shop = Shop::new(1, skipping_at_once());
    shop.add(0, 3);
    shop.run().assert_caught_up();
    shop.add(0, 3);
    shop.cosmos.traffic().fault_every(
        |request| request.header("if-none-match") == Some("\"3\""),
        Fault::answer(error(400, 0, "Reduce page size and try again.")),
    );

    shop.run().assert_failed("even one item");

    assert_eq!((shop.stored("cursor_reset"), shop.etags()), (Value::Null, json!([3])));
}

#[test]
fn a_page_over_the_size_limit_is_read_in_smaller_ones() {
    let shop = Shop::new(1, skipping_at_once());
    let ids = shop.add(0, 20);
    shop.cosmos.traffic().fault_next(1, is_read, oversize());

    shop.run().assert_caught_up();

    assert_eq!(shop.sent(0, "x-ms-max-item-count"), ["1000", "1", "2", "4", "8", "16", "32"]);
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_page_that_is_over_the_limit_with_one_item_is_not_skipped() {
    let shop = Shop::new(1, skipping_at_once());
    let ids = shop.add(0, 2);
    let hook = shop.cosmos.traffic().fault_every(is_read, oversize());

    shop.run().assert_failed("64 MB");

    assert_eq!((shop.stored("pages_skipped"), shop.quarantine.objects().len()), (json!(0), 0));
    hook.remove();
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn two_thousand_ranges_that_are_garbled_for_one_run_leave_a_checkpoint_that_fits() {
    let shop = Shop::stored_in(Storage::Aws, 2000, json!({}));
    shop.cosmos.configure(|settings| settings.ranges_per_page = 1000);
    shop.run().assert_caught_up();
    let ids = shop.add_to_each(2000, 1);
    let hook = shop.cosmos.traffic().fault_every(is_read, Fault::alter(|reply| reply.body = "{garbled".into()));

    shop.run().assert_failed("cannot be parsed");

    assert!(shop.stored("last_error").is_string() && shop.checkpoints.get(ORDERS).to_string().len() < DYNAMODB_ITEM);
    hook.remove();
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn long_etags_fail_the_poll_before_the_cursor_outgrows_its_checkpoint() {
    let shop = Shop::stored_in(Storage::Aws, 900, json!({}));
    let long = Reply::empty(304).with_header("etag", &format!("\"{}\"", "e".repeat(250)));
    shop.cosmos.traffic().fault_every(is_read, Fault::answer(long));

    shop.run().assert_failed("150 KB");

    assert!(shop.stored("cursor").as_str().unwrap().len() < 151_000);
}
