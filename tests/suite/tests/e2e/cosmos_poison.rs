//! When a change feed's unreadable page is passed, and what is kept of it.

use serde_json::{Value, json};
use tidemark_core::engine::Outcome;
use tidemark_standins::cosmos::{error, is_read, throttled};
use tidemark_standins::salesforce::maintenance_page;
use tidemark_standins::{Ending, Fault, Framing, Reply};
use tidemark_tests::world::{Outcomes, Storage, mins, secs};

use crate::cosmos::{ORDERS, Shop};

const POISON: &str = r#"{"id": "poison", "total": 12,,}"#;
const UNPARSABLE: &str = "cannot be parsed";

fn skipping_after(failures: u32) -> Value {
    json!({"skip_after_failures": failures, "skip_after": 0})
}

#[track_caller]
fn assert_nothing_skipped(shop: &Shop) {
    assert_eq!(shop.stored("pages_skipped"), 0);
    assert_eq!(shop.quarantine.objects(), [] as [Value; 0]);
}

#[test]
fn a_poison_page_is_narrowed_to_one_item_and_skipped_at_its_36th_failure_across_cold_starts() {
    for storage in Storage::BOTH {
        let mut shop = Shop::stored_in(storage, 1, json!({}));
        let before = shop.add(0, 300);
        shop.cosmos.write_raw(0, POISON);
        let after = shop.add(0, 300);
        for _ in 0..35 {
            shop.run().assert_failed(UNPARSABLE);
            shop.advance(mins(1));
            shop.restart();
        }
        assert_nothing_skipped(&shop);
        shop.assert_delivered_once(std::slice::from_ref(&before));

        shop.run().assert_caught_up();

        assert_eq!(shop.stored("pages_skipped"), 1);
        let [kept] = &shop.quarantine.objects()[..] else { panic!("not one object") };
        assert_eq!(kept["bytes"], format!(r#"{{"_rid":"q1sAAK00000=","Documents":[{POISON}],"_count":1}}"#));
        assert!(kept["refetch"].as_str().unwrap().contains("if-none-match: \"300\""), "{kept}");
        let later = shop.add(0, 5);
        shop.run().assert_caught_up();
        shop.assert_delivered_once(&[before, after, later]);
        assert_eq!(shop.stored("pages_skipped"), 1);
        assert!(shop.sent(0, "a-im").len() < 150, "narrowing must not read a page one item at a time");
    }
}

#[test]
fn enough_failures_skip_nothing_until_six_minutes_have_passed() {
    let shop = Shop::new(1, json!({}));
    shop.cosmos.write_raw(0, POISON);
    for pause in [secs(1); 40].into_iter().chain([mins(6) - secs(41), secs(1)]) {
        shop.run().assert_failed(UNPARSABLE);
        assert_nothing_skipped(&shop);
        shop.advance(pause);
    }

    shop.run().assert_caught_up();

    assert_eq!(shop.stored("pages_skipped"), 1);
}

#[test]
fn nothing_but_the_pages_own_fault_counts_however_often_it_happens() {
    let with_etag = |reply: Reply| Fault::answer(reply.with_header("etag", "\"3\""));
    let faults = [
        ("no reply", Fault::lose_reply()),
        ("no reply", Fault::cut_after(100)),
        (
            "was cut",
            Fault::alter(|reply| (reply.framing, reply.ending) = (Framing::CloseDelimited, Ending::CutAfter(9))),
        ),
        ("HTML", Fault::answer(maintenance_page(200))),
        ("HTML", with_etag(maintenance_page(200))),
        ("HTML", with_etag(maintenance_page(503))),
        ("401", with_etag(error(401, 0, "who?"))),
        ("429", with_etag(throttled(10))),
        ("500", with_etag(error(500, 0, "oops"))),
        ("503", with_etag(error(503, 0, "later"))),
    ];
    for (words, fault) in faults {
        let shop = Shop::new(2, json!({}));
        shop.run().assert_caught_up();
        let ids = shop.add(0, 3);
        let hook = shop.cosmos.traffic().fault_every(shop.is_read_of(0), fault);
        for _ in 0..40 {
            shop.run().assert_failed(words);
            shop.advance(mins(1));
        }
        assert_nothing_skipped(&shop);
        assert_eq!(shop.stored("strikes"), Value::Null, "{words}");

        hook.remove();
        shop.run().assert_caught_up();
        shop.assert_delivered_once(&[ids]);
    }
}

#[test]
fn a_poison_page_is_never_skipped_without_an_etag_that_is_known_and_different() {
    for etag in [None, Some("\"1\""), Some("*")] {
        let shop = Shop::new(1, skipping_after(1));
        shop.add(0, 1);
        shop.run().assert_caught_up();
        shop.cosmos.write_raw(0, POISON);
        let spoil = Fault::alter(move |reply| {
            reply.headers.remove("etag");
            reply.headers.extend(etag.map(|etag| (http::header::ETAG, etag.parse().unwrap())));
        });
        shop.cosmos.traffic().fault_every(is_read, spoil);

        for _ in 0..3 {
            shop.run().assert_failed(UNPARSABLE);
        }

        assert_nothing_skipped(&shop);
        assert_eq!(shop.etags(), json!([1]));
    }
}

#[test]
fn a_sound_page_without_a_new_etag_is_neither_sent_nor_asked_for_without_end() {
    let shop = Shop::new(1, skipping_after(1));
    shop.add(0, 3);
    shop.cosmos.traffic().fault_every(is_read, Fault::alter(|reply| drop(reply.headers.remove("etag"))));

    assert_eq!(shop.run().assert_failed("no new etag").delivered(), 0);

    assert_nothing_skipped(&shop);
}

#[test]
fn success_at_the_position_resets_its_count_though_the_run_fails_elsewhere() {
    let shop = Shop::new(2, skipping_after(3));
    shop.cosmos.traffic().fault_every(shop.is_read_of(1), Fault::status(500, "oops"));
    let garbled = Fault::answer(Reply::text(200, "{garbled").with_header("etag", "\"9\""));
    // The range is quiet, so its position is the same throughout.
    shop.run().assert_all(Outcome::Failed);
    for _ in 0..3 {
        let hook = shop.cosmos.traffic().fault_every(shop.is_read_of(0), garbled.clone());
        shop.run().assert_all(Outcome::Failed);
        shop.run().assert_all(Outcome::Failed);
        assert_eq!(shop.stored("strikes").as_object().unwrap().values().next().unwrap()["failures"], 2);
        hook.remove();

        shop.run().assert_failed("500");

        assert_eq!(shop.stored("strikes"), Value::Null);
    }
    assert_nothing_skipped(&shop);
}

#[test]
fn a_page_that_is_mended_in_time_is_delivered() {
    let shop = Shop::new(1, skipping_after(3));
    let number = shop.cosmos.write_raw(0, POISON);
    shop.run().assert_failed(UNPARSABLE);
    shop.run().assert_failed(UNPARSABLE);
    shop.cosmos.replace_raw(number, json!({"id": "mended", "_ts": shop.now().as_second()}).to_string());

    shop.run().assert_caught_up();

    shop.assert_shown("id", ["mended"]);
    assert_nothing_skipped(&shop);
}

#[test]
fn other_ranges_flow_meanwhile_and_their_successes_reset_nothing() {
    let shop = Shop::new(3, skipping_after(4));
    shop.cosmos.write_raw(1, POISON);
    let mut ids = vec![shop.add(1, 5)];
    for _ in 0..3 {
        ids.extend([shop.add(0, 2), shop.add(2, 2)]);
        assert_eq!(shop.run().assert_failed(UNPARSABLE).delivered(), 4);
    }

    shop.run().assert_caught_up();

    assert_eq!(shop.stored("pages_skipped"), 1);
    shop.assert_delivered_once(&ids);
}

#[test]
fn a_page_is_not_skipped_while_the_quarantine_cannot_take_it() {
    let shop = Shop::new(1, skipping_after(1));
    shop.cosmos.write_raw(0, POISON);
    let ids = shop.add(0, 2);
    std::fs::create_dir_all(shop.folder().join("aside/bookmarks")).unwrap();
    let obstacle = shop.write("aside/items", "a file where the folder belongs");

    assert_eq!(shop.run().assert_failed("cannot be skipped").delivered(), 0);

    assert_eq!(shop.stored("pages_skipped"), 0);
    std::fs::remove_file(obstacle).unwrap();
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_page_of_bad_gzip_is_kept_byte_for_byte() {
    let shop = Shop::new(1, skipping_after(1));
    shop.add(0, 1);
    let later = shop.add(0, 2);
    shop.cosmos.traffic().fault_next(2, is_read, Fault::alter(|reply| reply.body = vec![0x1f, 0x8b, 0xff].into()));

    shop.run().assert_caught_up();

    assert_eq!(shop.quarantine.objects()[0]["bytes_base64"], "H4v/");
    shop.assert_delivered_once(&[later]);
}

#[test]
fn the_page_that_an_unusable_cursor_falls_back_to_is_skipped_in_its_turn() {
    let shop = Shop::new(1, skipping_after(3));
    shop.cosmos.write_raw(0, POISON);
    let after = shop.add(0, 5);
    shop.checkpoints.set(ORDERS, "cursor", "2999-01-01T00:00:00Z");
    (0..2).for_each(|_| _ = shop.run().assert_failed(UNPARSABLE));

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[after]);
}
