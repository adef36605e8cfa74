//! Replies of a change feed that look like its end, or like a page, and are neither.

use serde_json::{Value, json};
use tidemark_standins::cosmos::{is_range_listing, is_read};
use tidemark_standins::{Ending, Fault, Framing, Reply, Request, RequestExt};
use tidemark_tests::world::{Outcomes, mins};

use crate::cosmos::Shop;

fn asks_for_a_page(request: &Request) -> bool {
    is_read(request) && request.header("if-none-match") != Some("*")
}

/// Asserts that polls fail under `fault`, however often, and that every document arrives once it is over.
#[track_caller]
fn assert_waited_out(words: &str, fault: Fault) {
    let shop = Shop::new(1, json!({"skip_after_failures": 1, "skip_after": 0}));
    let shipped = shop.add(0, 3);
    shop.run().assert_caught_up();
    let waiting = shop.add(0, 5);
    let hook = shop.cosmos.traffic().fault_every(asks_for_a_page, fault);

    for _ in 0..3 {
        shop.run().assert_failed(words);
    }

    assert_eq!((shop.etags(), shop.stored("pages_skipped")), (json!([3]), json!(0)));
    hook.remove();
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[shipped, waiting]);
    assert_eq!(shop.stored("cursor_reset"), Value::Null);
}

fn page(body: &'static str, etag: &str) -> Fault {
    Fault::answer(Reply::new(200, "application/json", body).with_header("etag", etag))
}

#[test]
fn a_200_that_says_it_is_an_error_is_neither_a_page_nor_skipped() {
    for body in [
        r#"{"code":"ServiceUnavailable","message":"not ready","Documents":[],"_count":0}"#,
        r#"{"code":"ServiceUnavailable","message":"not ready"}"#,
        r#"{"error":{"message":"not ready"},"Documents":[]}"#,
        r#"{"Errors":["not ready"],"Documents":[]}"#,
    ] {
        assert_waited_out("not ready", page(body, "\"8\""));
        assert_waited_out("not ready", page(body, "\"3\""));
    }
}

#[test]
fn an_error_under_200_that_echoes_the_signature_does_not_show_it() {
    let shop = Shop::new(1, json!({}));
    shop.cosmos.traffic().intercept(|request| {
        let body = json!({"code": "Forbidden", "message": request.header("authorization")});
        asks_for_a_page(request).then(|| Fault::answer(Reply::json(200, &body).with_header("etag", "\"1\"")))
    });

    shop.run().assert_failed("sig%3D[secret]");
}

#[test]
fn a_page_that_lacks_its_documents_is_neither_taken_nor_skipped() {
    assert_waited_out("counts 1 documents and holds 0", page(r#"{"Documents":[],"_count":1}"#, "\"4\""));
    assert_waited_out("counts 1 documents and holds 0", page(r#"{"Documents":[],"_count":"1"}"#, "\"4\""));
    assert_waited_out("and holds 0", Fault::alter(|reply| reply.body = r#"{"Documents":[]}"#.into()));
    assert_waited_out("no `Documents`", page(r#"{"Documents":null}"#, "\"4\""));
    assert_waited_out("no `Documents`", page("{}", "\"4\""));
    assert_waited_out("is empty", page("", "\"4\""));
}

#[test]
fn gzip_that_is_cut_where_no_framing_shows_it_is_not_skipped() {
    let cut = Fault::alter(|reply| {
        (reply.body, reply.framing, reply.ending) =
            (reply.body.gzipped(), Framing::CloseDelimited, Ending::CutAfter(40));
    });

    assert_waited_out("slice \"\"", cut);
}

#[test]
fn a_reply_whose_etag_does_not_move_on_is_not_the_end_while_the_range_goes_on() {
    assert_waited_out("no new etag", Fault::answer(Reply::empty(304)));
    assert_waited_out("no new etag", Fault::answer(Reply::empty(304).with_header("etag", "\"2\"")));
    assert_waited_out("no new etag", page(r#"{"Documents":[],"_count":0}"#, "\"3\""));
    assert_waited_out("no new etag", page(r#"{"Documents":[{"id":"stale"}],"_count":1}"#, "\"2\""));
}

#[test]
fn an_empty_page_at_the_newest_etag_is_the_end() {
    let shop = Shop::new(1, json!({}));
    let ids = shop.add(0, 3);
    let as_page = Fault::alter(|reply| {
        if reply.status == 304 {
            (reply.status, reply.body) = (http::StatusCode::OK, r#"{"Documents":[],"_count":0}"#.into());
        }
    });
    shop.cosmos.traffic().fault_every(is_read, as_page);

    for _ in 0..2 {
        shop.run().assert_caught_up();
    }

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_feed_that_only_hears_304s_which_prove_nothing_keeps_its_cursor_and_is_lagging_in_time() {
    let (bare, cached) = (Reply::empty(304), Reply::empty(304).with_header("etag", "\"3\""));
    for (reply, is_every_read) in [(bare, true), (cached, false)] {
        let shop = Shop::new(1, json!({}));
        let shipped = shop.add(0, 3);
        shop.run().assert_caught_up();
        let waiting = shop.add(0, 3);
        let matches = if is_every_read { is_read } else { asks_for_a_page };
        let hook = shop.cosmos.traffic().fault_every(matches, Fault::answer(reply));
        for _ in 0..3 {
            shop.advance(mins(5));
            shop.run().assert_caught_up();
        }

        let health = shop.call(async |app, config| app.health(config).await.unwrap());

        assert_eq!(json!(health.feeds[0].flags), json!(["lagging"]));
        hook.remove();
        shop.run().assert_caught_up();
        shop.assert_delivered_once(&[shipped, waiting]);
    }
}

#[test]
fn a_document_that_is_written_just_after_a_304_arrives_in_the_same_poll() {
    let shop = Shop::new(1, json!({}));
    let shipped = shop.add(0, 3);
    shop.run().assert_caught_up();
    let cosmos = shop.cosmos.clone();
    shop.cosmos.traffic().before_nth(2, is_read, move || cosmos.write(0, json!({"id": "new"})));

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[shipped, vec!["new".to_owned()]]);
}

#[test]
fn a_short_page_that_is_newer_than_the_servers_clock_does_not_end_a_backlog() {
    let shop = Shop::new(1, json!({}));
    shop.cosmos.configure(|settings| settings.largest_page = 10);
    let (id, later) = (|number| format!("early-{number}"), (shop.now() + mins(2)).as_second());
    (0..45).for_each(|number| _ = shop.cosmos.write_raw(0, json!({"id": id(number), "_ts": later}).to_string()));

    shop.run().assert_caught_up();

    shop.assert_shown("id", (0..45).map(id));
}

#[test]
fn a_list_of_ranges_that_loses_its_later_pages_is_never_used() {
    let shop = Shop::new(3, json!({}));
    shop.cosmos.configure(|settings| settings.ranges_per_page = 2);
    let ids = shop.add_to_each(3, 2);
    let end_early = Fault::alter(|reply| drop(reply.headers.remove("x-ms-continuation")));
    let hook = shop.cosmos.traffic().fault_every(is_range_listing, end_early);

    assert_eq!(shop.run().assert_failed("leave a hole").delivered(), 0);

    hook.remove();
    shop.run().assert_caught_up();
    shop.assert_delivered_once(&[ids]);
}
