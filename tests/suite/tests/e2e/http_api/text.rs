//! Charsets, and replies that are whole as HTTP and not as data.

use base64::Engine;
use serde_json::json;
use tidemark_standins::api::{Paging, Settings, Shape, is_listing};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_time};

/// Three users, two with an umlaut, in replies whose bytes are ISO-8859-1.
fn in_latin_1(content_type: &'static str) -> Feed {
    let feed = Feed::new(by_time());
    for user in ["müller", "möller", "miller"] {
        feed.add_json(1, feed.now(), json!({"id": user, "created_at": feed.now()}));
    }
    let alter = move |reply: &mut Reply| {
        reply.body = reply.body_text().chars().map(|letter| letter as u8).collect::<Vec<u8>>().into();
        reply.headers.insert("content-type", content_type.parse().unwrap());
    };
    feed.api.traffic().fault_every(is_listing, Fault::alter(alter));
    feed
}

fn bytes_of(object: &serde_json::Value) -> Vec<u8> {
    base64::prelude::BASE64_STANDARD.decode(object["bytes_base64"].as_str().unwrap()).unwrap()
}

#[test]
fn a_reply_is_decoded_as_it_declares() {
    for content_type in ["application/json; charset=ISO-8859-1", r#"application/json;Charset="latin1""#] {
        let feed = in_latin_1(content_type);

        feed.poll();

        feed.assert_delivered_once(["müller", "möller", "miller"]);
    }
}

#[test]
fn an_item_whose_bytes_do_not_decode_is_kept_byte_for_byte_and_its_neighbours_flow() {
    let feed = in_latin_1("application/json");

    assert_eq!([feed.poll(), feed.poll_after(mins(5)), feed.poll_after(hours(2))], [1, 0, 0]);

    let mut kept: Vec<_> = feed.quarantine.objects().iter().map(|object| bytes_of(object)[..15].to_vec()).collect();
    kept.sort();
    assert_eq!(kept, [b"{\"id\":\"m\xf6ller\",", b"{\"id\":\"m\xfcller\","]);
    assert_eq!(feed.checkpoint()["quarantined"], 2);
}

#[test]
fn such_an_item_is_kept_only_as_the_transforms_leave_it() {
    let feed = in_latin_1("application/json")
        .with(json!({"transforms": [{"action": "drop_field", "fields": ["created_at"]}]}));

    feed.poll();

    let mut kept: Vec<_> = feed.quarantine.objects().iter().map(bytes_of).collect();
    kept.sort();
    assert_eq!(kept, [b"{\"id\":\"m\xf6ller\"}", b"{\"id\":\"m\xfcller\"}"]);
}

#[test]
fn ndjson_that_ends_in_the_middle_of_a_line_is_read_again() {
    for paging in [Paging::None, Paging::LinkHeader, Paging::Page(1)] {
        let feed = Feed::new(Settings { shape: Shape::Ndjson, paging, page_size: 15, ..by_time() });
        feed.add(1..=30, mins(30), secs(1));
        let cut = |reply: &mut Reply| reply.body = reply.body_text()[..1000].to_owned().into();
        feed.api.traffic().fault_nth(2, is_listing, Fault::alter(cut));
        feed.run().assert_failed("in the middle of a line");

        feed.poll_after(mins(5));

        feed.assert_delivered_once(1..=30);
        feed.assert_no_flag();
    }
}

#[test]
fn a_page_that_cannot_be_kept_whole_is_never_skipped() {
    let feed = Feed::new(Settings { paging: Paging::LinkHeader, ..by_time() });
    let feed = feed.with(json!({"skip_after_failures": 1, "skip_after": "1s"}));
    feed.add(1..=30, mins(30), secs(1));
    let pad = |reply: &mut Reply| reply.body = (" ".repeat(70 << 20) + &reply.body_text()).into();
    let hook = feed.api.traffic().fault_every(is_listing, Fault::alter(pad));
    for _ in 0..2 {
        feed.run_after(mins(5)).assert_failed("over the limit of 64 MB");
    }
    hook.remove();

    feed.poll_after(mins(5));

    feed.assert_delivered_once(1..=30);
    feed.assert_no_flag();
}
