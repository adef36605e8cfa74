//! Replies that are packed, cut, partial or old, and token endpoints with habits of their own.

use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, ZlibEncoder};
use serde_json::{Value, json};
use tidemark_standins::api::{Auth, Edge, Item, Position, Settings, TOKEN_PATH, is_listing, is_login};
use tidemark_standins::salesforce::is_download;
use tidemark_standins::{Api, Ending, Fault, Framing, Reply, Server};
use tidemark_tests::world::{Outcomes, World, mins};

use super::rig::{api_source, api_with};
use crate::elf::{Files, logins};

fn served(settings: Settings, keys: impl FnOnce(&mut Value, &str)) -> (World, Api, Server) {
    let mut world = World::new("");
    let api = api_with(&world, settings, 1..=10);
    let server = api.serve();
    let mut source = api_source(&server.url());
    keys(&mut source, &server.url());
    world.sources = format!("crm: {source}");
    (world, api, server)
}

fn plain() -> (World, Api, Server) {
    served(Settings::default(), |_, _| {})
}

fn with_oauth2() -> (World, Api, Server) {
    let (client_id, client_secret) = ("tidemark".into(), "the-secret".into());
    let auth = Auth::OAuth2 { client_id, client_secret, as_basic_auth: false, scope: None, lifetime: mins(30) };
    served(Settings { auth, ..Settings::default() }, |source, origin| {
        let url = format!("{origin}{TOKEN_PATH}");
        source["oauth2"] = json!({"token_url": url, "client_id": "tidemark", "client_secret": "the-secret"});
    })
}

type Pack = fn(&[u8]) -> Vec<u8>;

fn packed(name: &'static str, pack: Pack) -> Fault {
    Fault::alter(move |reply| {
        reply.body = pack(&reply.body.to_bytes()).into();
        reply.headers.insert("content-encoding", name.parse().unwrap());
    })
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    all_of(flate2::read::GzEncoder::new(plain, Compression::fast()))
}

/// As brotli stores what it cannot shorten.
fn brotli(plain: &[u8]) -> Vec<u8> {
    let head = (plain.len() as u32 - 1) << 4 | 1 << 20;
    [&head.to_le_bytes()[..3], plain, &[3]].concat()
}

#[test]
fn deflate_is_decoded_and_a_label_that_is_wrong_does_no_harm() {
    let packs: [(&str, Pack); 5] = [
        ("deflate", |plain| all_of(ZlibEncoder::new(plain, Compression::fast()))),
        ("Deflate", |plain| all_of(DeflateEncoder::new(plain, Compression::fast()))),
        ("gzip, gzip", |plain| gzip(&gzip(plain))),
        ("br", <[u8]>::to_vec),
        ("UTF-8", <[u8]>::to_vec),
    ];
    for (name, pack) in packs {
        let (world, api, _server) = plain();
        api.traffic().fault_every(is_listing, packed(name, pack));

        assert_eq!(world.run().assert_caught_up().delivered(), 10, "{name}");
    }
}

#[test]
fn a_compression_that_cannot_be_decoded_fails_a_page_and_a_download() {
    let (world, api, _server) = plain();
    let hook = api.traffic().fault_every(is_listing, packed("br", brotli));
    assert_eq!(world.run().assert_failed("Content-Encoding: br").quarantined(), 0);
    hook.remove();
    assert_eq!(world.run().assert_caught_up().delivered(), 10);

    let world = World::new(&logins(""));
    world.add_hourly("Login", 3, 5);
    let hook = world.salesforce.traffic().fault_every(is_download, packed("br", brotli));
    assert_eq!(world.run().assert_failed("Content-Encoding: br").quarantined(), 0);
    hook.remove();
    assert_eq!(world.run().assert_caught_up().delivered(), 5);
}

#[test]
fn gzip_that_ends_with_its_connection_is_asked_for_again() {
    for length in [0, 1, 40] {
        let (world, api, _server) = plain();
        let cut = move |reply: &mut Reply| {
            (reply.framing, reply.ending) = (Framing::CloseDelimited, Ending::CutAfter(length))
        };
        api.traffic().fault_every(is_listing, packed("gzip", gzip));
        api.traffic().fault_next(2, is_listing, Fault::alter(cut));

        assert_eq!(world.run().assert_caught_up().delivered(), 10, "{length}");
    }
}

#[test]
fn a_part_of_a_reply_is_not_taken_for_the_whole() {
    let (world, api, _server) = plain();
    let part = Reply::json(206, &json!({"data": {"items": []}})).with_header("content-range", "bytes 0-20/900");
    api.traffic().fault_every(is_listing, Fault::answer(part));

    world.run().assert_failed("(206)");
}

#[test]
fn a_cached_page_vouches_only_for_the_time_when_it_was_made() {
    let edge = Some(Edge::Inclusive);
    let settings = Settings { position: Position::Time, since: edge, until: edge, ..Settings::default() };
    let (world, api, _server) = served(settings, |source, _| {
        source["watermark"] = json!({"type": "timestamp", "param": "since", "until_param": "until"});
    });
    api.add(Item::new(11, world.now() - mins(5)));
    let restamp = |reply: &mut Reply| drop(reply.headers.insert("age", 600.into()));
    let cache = api.traffic().fault_every(is_listing, Fault::alter(restamp));

    assert_eq!(world.run().delivered(), 10);
    cache.remove();
    assert_eq!(world.run().assert_caught_up().delivered(), 1);

    assert!(api.traffic().requests().iter().all(|request| request.headers["cache-control"] == "no-cache"));
}

#[test]
fn a_token_is_read_from_each_kind_of_reply_and_asked_for_once() {
    let forms: [fn(&str) -> String; 5] = [
        |token| format!("\u{feff}{}", json!({"access_token": token, "expires_in": 1799.5})),
        |token| json!({"access_token": format!("{token}\n"), "expires_in": "1800"}).to_string(),
        |token| json!({"access_token": token, "expires_in": 0}).to_string(),
        |token| json!({"access_token": token, "expires_in": 1e30, "error": null}).to_string(),
        |token| url::form_urlencoded::Serializer::new(String::new()).append_pair("access_token", token).finish(),
    ];
    for form in forms {
        let (world, api, _server) = with_oauth2();
        let rewrite = move |reply: &mut Reply| {
            let granted: Value = serde_json::from_str(&reply.body_text()).unwrap();
            reply.body = form(granted["access_token"].as_str().unwrap()).into();
        };
        api.traffic().fault_every(is_login, Fault::alter(rewrite));

        assert_eq!(world.run().assert_caught_up().delivered(), 10);
        world.run().assert_caught_up();

        assert_eq!(api.access_tokens().len(), 1);
    }
}

#[test]
fn a_token_endpoints_refusal_is_quoted_without_a_token_and_a_limit_blames_no_credential() {
    let error_after = |reply: Reply| {
        let (world, api, _server) = with_oauth2();
        api.traffic().fault_every(is_login, Fault::answer(reply));
        world.run().feeds.remove(0).error.unwrap()
    };
    assert!(error_after(Reply::json(200, &json!({"error": "invalid_scope"}))).contains("invalid_scope"));
    assert!(!error_after(Reply::json(400, &json!({"access_token": "hunter2"}))).contains("hunter2"));
    let limited = error_after(Reply::text(429, "slow down").with_header("retry-after", "3600"));
    assert!(limited.contains("429") && !limited.contains("secret"), "{limited}");
}
