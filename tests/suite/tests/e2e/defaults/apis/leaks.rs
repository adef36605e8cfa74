//! A key in the URL, and values that a transform hides, stay out of all that is printed or stored.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tidemark_standins::api::{Auth, Item, Paging, Settings, Vendor, is_listing};
use tidemark_standins::{Fault, Reply, RequestExt};
use tidemark_tests::world::{Finished, Outcomes, Storage, World, mins, secs};
use xxhash_rust::xxh3::xxh3_64;

use crate::http_api::feed::{Feed, KEY, by_id};

/// No encoding changes their ends.
const KEYS: [&str; 2] = ["Zq8first/+Wx4tail==", "Zq8second/+Wx4tail=="];

fn escaped(key: &str) -> String {
    key.replace('/', "%2F").replace('+', "%2B").replace('=', "%3D")
}

/// Makes the API want `key` as `code`, and pastes that into the URL or under `query`.
fn with_key(feed: Feed, key: &str, is_in_url: bool) -> Feed {
    feed.api.configure(|api| api.auth = Auth::Query("code".into(), key.into()));
    let url = format!("{}{}?code={}", feed.server.url(), feed.api.settings().path(), escaped(key));
    feed.with(if is_in_url { json!({"url": url}) } else { json!({"query": {"code": key}}) })
}

fn by_link() -> [Settings; 2] {
    [Settings { paging: Paging::LinkHeader, ..by_id() }, Settings { page_size: 25, ..Vendor::Okta.settings() }]
}

#[track_caller]
fn assert_lacks(feed: &Feed, output: impl std::fmt::Debug, telltales: &[&str]) {
    let written = format!("{output:?}\n{}\n{}", feed.checkpoint(), json!(feed.quarantine.objects()));
    assert!(!telltales.iter().any(|telltale| written.contains(telltale)), "{written}");
}

#[track_caller]
fn assert_no_key(feed: &Feed, output: impl std::fmt::Debug) {
    assert_lacks(feed, output, &["Zq8", "Wx4tail"]);
}

/// Leaves the cursor at the second page.
fn stop_after_a_page(feed: &Feed) {
    feed.add(1..=70, mins(30), secs(1));
    feed.api.traffic().fault_nth(2, is_listing, Fault::status(403, "no"));
    feed.run().assert_failed("403");
}

#[test]
fn a_key_that_the_next_link_repeats_is_not_stored_and_may_be_rotated() {
    for (api, is_in_url) in by_link().into_iter().flat_map(|api| [(api.clone(), true), (api, false)]) {
        let feed = with_key(Feed::new(api), KEYS[0], is_in_url);
        stop_after_a_page(&feed);
        assert_no_key(&feed, "");

        let feed = with_key(feed, KEYS[1], is_in_url);

        assert_eq!(feed.poll_after(mins(5)), 45);
        assert_no_key(&feed, "");
        feed.assert_no_flag();
    }
}

#[test]
fn a_link_that_was_stored_with_its_key_is_cleaned_even_after_a_rotation() {
    for (api, key) in by_link().into_iter().flat_map(|api| KEYS.map(|key| (api.clone(), key))) {
        let feed = with_key(Feed::new(api), KEYS[0], true);
        stop_after_a_page(&feed);
        let stored = feed.checkpoint()["cursor"].as_str().unwrap().replace("%28configured%29", &escaped(KEYS[0]));
        assert!(stored.contains("Zq8first"));
        feed.checkpoints.set(KEY, "cursor_digest", format!("{:016x}", xxh3_64(stored.as_bytes())));
        for attribute in ["cursor", "last_good"] {
            feed.checkpoints.set(KEY, attribute, &*stored);
        }

        let feed = with_key(feed, key, true);

        assert_eq!(feed.poll_after(mins(5)), 45);
        assert_no_key(&feed, "");
    }
}

#[test]
fn a_key_inside_another_parameter_of_a_link_is_not_stored_and_still_sent() {
    let feed = with_key(Feed::new(by_link()[0].clone()), KEYS[0], true);
    let inner = format!("/v1/events?code={}", escaped(KEYS[0]));
    let link = format!(r#"</v1/events?state={}>; rel="next""#, escaped(&inner.replace('%', "%25")).replace('?', "%3F"));
    let first = Reply::json(200, &json!({"data": {"items": [{"id": 1, "created_at": feed.now()}]}}));
    feed.api.traffic().fault_nth(1, is_listing, Fault::answer(first.with_header("link", &link)));

    assert_no_key(&feed, feed.run().assert_failed("401"));

    assert_eq!(feed.requests()[1].query, [("state".to_owned(), inner)]);
}

#[test]
fn a_key_that_the_api_echoes_in_any_encoding_is_never_printed() {
    let feed = with_key(Feed::in_real_time(Storage::Folders, by_id()), KEYS[0], true);
    let (once, in_base64) = (escaped(KEYS[0]), BASE64_STANDARD.encode(KEYS[0]));
    let echoes = [
        once.replace("%2F", "%2f"),
        once.replace('%', "%25"),
        once.replace("%2F", "/"),
        KEYS[0].replace('=', "\\u003d").replace('/', "\\/"),
        KEYS[0].replace('+', "&#43;"),
        in_base64.clone(),
    ];
    feed.api.traffic().fault_every(is_listing, Fault::status(400, &format!("bad: {}", echoes.join(" "))));

    for command in ["run", "doctor", "status"] {
        let finished = Finished::of(feed.command(&[command]).env("TIDEMARK_LOG", "trace"));

        assert!(format!("{finished:?}").contains("bad: [secret]"), "{finished:?}");
        assert_lacks(&feed, finished, &["Zq8", "Wx4tail", &in_base64[..12]]);
    }
}

#[test]
fn a_skipped_page_is_kept_without_the_key_and_otherwise_as_it_came() {
    let feed = with_key(Feed::new(by_link()[0].clone()), KEYS[0], true);
    let feed = feed.with(json!({"query": {"limit": 1000}, "headers": {"X-Author": "alice"}}));
    feed.add(1..=70, mins(30), secs(1));
    let page = |key: &str| format!("{{broken: alice asked for 1000 with {key}");
    let spoil = move |reply: &mut Reply| {
        if reply.body_text().contains(r#""id":30,"#) {
            reply.body = page(KEYS[0]).into();
        }
    };
    feed.api.traffic().fault_every(is_listing, Fault::alter(spoil));

    for _ in 0..40 {
        assert_no_key(&feed, feed.run_after(mins(5)));
    }

    assert_eq!(feed.quarantine.objects()[0]["bytes"], page("[secret]"));
}

#[test]
fn a_credential_for_a_remote_http_url_fails_check_and_other_parameters_do_not() {
    let check = |query: &str, keys: Value| {
        let mut source = json!({
            "type": "http", "url": format!("http://far.invalid/events{query}"),
            "timestamp_field": "at", "watermark": {"type": "timestamp", "param": "since"},
        });
        source.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let world = World::in_real_time(&format!("crm: {source}"));
        Finished::of(world.command(&["check"]).env("CRM_KEY", "a-key"))
    };
    let oauth2 = json!({"token_url": "http://far.invalid/token", "client_id": "me", "client_secret": "a-secret"});
    for (query, keys) in [
        ("", json!({"token": "a-token"})),
        ("", json!({"username": "me", "password": "a-password"})),
        ("", json!({"oauth2": oauth2})),
        ("", json!({"query": {"code": "a-key"}})),
        ("", json!({"headers": {"X-Caller": "Bearer a-token"}})),
        ("?api_key=a-key", json!({})),
        ("?k=${CRM_KEY}", json!({})),
    ] {
        let finished = check(query, keys.clone());
        assert!(finished.status == Some(2) && finished.stderr.contains("allow_http"), "{query} {keys}: {finished:?}");
    }
    check("?limit=100&code=404&author=me&include_auth=true", json!({})).assert_status(0);
}

#[test]
fn where_a_transform_hides_values_no_failure_quotes_a_mark_a_token_or_a_reply() {
    let spoilers: [fn(&mut Reply); 3] = [
        |reply| reply.body = format!("Warning: {}", reply.body_text()).into(),
        |reply| *reply = Reply::text(500, format!("cannot write {}", reply.body_text())),
        |reply| reply.body = json!({"seen": {"user3@example.com": [], "7700123": []}}).to_string().into(),
    ];
    for (paging, spoil) in
        [Paging::None, Paging::LinkHeader].into_iter().flat_map(|paging| spoilers.map(|it| (paging, it)))
    {
        let hidden = json!([{"action": "hash", "fields": ["id", "actor.email"], "salt": "pepper"}]);
        let mut feed = Feed::new(Settings { paging, ..by_id() }).with(json!({"transforms": hidden}));
        feed.config["quarantine_key"] = json!("a key for the quarantine");
        feed.api.add_all((7_700_001..=7_700_003).map(|id| Item::new(id, feed.now())));
        feed.poll();
        feed.api.add_all((7_700_004..=7_700_070).map(|id| Item::new(id, feed.now())));
        let is_later = |request: &_| {
            RequestExt::param(request, "page_token").is_some()
                || RequestExt::param(request, "since") > Some("7700003".into())
        };
        feed.api.traffic().fault_every(is_later, Fault::alter(spoil));

        let reply = feed.run_after(mins(5));

        let mut checkpoint = feed.checkpoint();
        checkpoint.as_object_mut().unwrap().retain(|name, _| !["cursor", "last_good"].contains(&&**name));
        let written = format!("{:?} {checkpoint}", reply.assert_failed(""));
        assert!(
            !written.contains("77000") && !written.contains("7700123") && !written.contains("@example.com"),
            "{written}"
        );
    }
}
