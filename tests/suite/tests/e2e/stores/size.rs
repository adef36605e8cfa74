//! A checkpoint stays small however many positions fail.

use serde_json::{Value, json};
use tidemark_core::engine::Outcome;
use tidemark_standins::cosmos::is_read;
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, Storage, days};

use crate::cosmos::{ORDERS, Shop};

#[test]
fn two_thousand_garbled_ranges_are_a_failure_in_an_item_that_fits() {
    let shop = Shop::stored_in(Storage::Aws, 2000, json!({"page_size": 1}));
    let ids = shop.add_to_each(10, 1);
    let garbled = Fault::answer(Reply::text(200, "{garbled").with_header("etag", "\"9\""));
    let garbling = shop.cosmos.traffic().fault_every(is_read, garbled);

    shop.run().assert_failed("cannot be parsed");

    let item = shop.checkpoints.get(ORDERS);
    assert!(item["last_error"].is_string() && item["lease_owner"].is_null());
    assert!(item["strikes"].to_string().len() < 70_000);
    garbling.remove();
    shop.run().assert_caught_up();
    assert_eq!(shop.stored("strikes"), Value::Null);
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn more_poison_pages_than_a_checkpoint_counts_are_all_skipped_in_turn() {
    let shop = Shop::new(320, json!({"page_size": 1, "skip_after_failures": 2, "skip_after": 0}));
    (0..320).for_each(|range| _ = shop.cosmos.write_raw(range, "{,,}"));

    let outcomes = [(); 3].map(|()| shop.run().feeds[0].outcome);

    assert_eq!(outcomes, [Outcome::Failed, Outcome::Failed, Outcome::CaughtUp]);
    assert_eq!((shop.stored("pages_skipped"), shop.quarantine.objects().len()), (json!(320), 320));
}

#[test]
fn positions_that_are_no_longer_read_make_room_for_one_that_is() {
    let shop = Shop::new(1, json!({"skip_after_failures": 1, "skip_after": 0}));
    shop.run().assert_caught_up();
    let strike = json!({"failures": 1, "since": shop.now() - days(2)});
    shop.checkpoints.set(ORDERS, "strikes", (0..1000).map(|it| (it.to_string(), strike.clone())).collect::<Value>());
    shop.cosmos.write_raw(0, "{,,}");

    shop.run().assert_caught_up();

    assert_eq!(shop.stored("pages_skipped"), 1);
}
