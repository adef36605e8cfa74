//! Secrets stay out of checkpoints, logs, errors and the quarantine, whatever the API echoes.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::api::{Auth, Item, Order, Paging, Settings, Vendor, is_listing, is_login};
use tidemark_standins::{Fault, Reply, Request, RequestExt};
use tidemark_tests::world::{Finished, Outcomes, Storage, mins, secs};

use super::feed::{Feed, by_id};

/// Each encoding writes the middle in its own way, and leaves the ends alone.
const SECRET: &str = "Zq8secret+/ &=Wx4tail";
const TELLTALES: [&str; 4] = ["Zq8secret", "Wx4tail", "access-token-", BASIC_PAIR];
/// The start of `reader:` and the secret in Base64.
const BASIC_PAIR: &str = "cmVhZGVyOlpxOHNlY3JldC";

fn every_auth() -> Vec<Auth> {
    let oauth2 = |as_basic_auth| {
        let (client_id, client_secret) = ("reader".into(), SECRET.into());
        Auth::OAuth2 { client_id, client_secret, as_basic_auth, scope: None, lifetime: mins(30) }
    };
    vec![
        Auth::Header("Authorization".into(), format!("Token {SECRET}")),
        Auth::Header("X-Api-Key".into(), SECRET.into()),
        Auth::Query("api_key".into(), SECRET.into()),
        Auth::Basic("reader".into(), SECRET.into()),
        oauth2(false),
        oauth2(true),
    ]
}

fn echo(request: &Request) -> String {
    let headers = ["authorization", "x-api-key", "x-tenant"].map(|name| request.header(name).unwrap_or_default());
    let body = String::from_utf8_lossy(request.body());
    format!("you sent {} {} {body} {:?}", request.uri(), headers.join(" "), request.param("api_key"))
}

/// Runs the command with all its logs on, and asserts that nothing which it wrote holds a secret.
#[track_caller]
fn run_and_search(feed: &Feed) -> Finished {
    let run = Finished::of(feed.command(&["run"]).env("TIDEMARK_LOG", "trace").env("CRM_SECRET", SECRET));
    assert_clean(feed, &format!("{run:?}"));
    run
}

#[track_caller]
fn assert_clean(feed: &Feed, output: &str) {
    let written = format!("{output}\n{}\n{}", feed.checkpoint(), json!(feed.quarantine.objects()));
    assert!(!TELLTALES.iter().any(|telltale| written.contains(telltale)), "{written}");
}

#[test]
fn an_error_that_echoes_the_request_shows_no_secret() {
    for auth in every_auth() {
        println!("{auth:?}");
        let endpoints =
            if matches!(auth, Auth::OAuth2 { .. }) { &[is_listing, is_login][..] } else { &[is_listing as _] };
        for &endpoint in endpoints {
            let feed = Feed::in_real_time(Storage::Folders, Settings { auth: auth.clone(), ..by_id() });
            feed.api.traffic().intercept(move |request| endpoint(request).then(|| Fault::status(400, &echo(request))));

            let run = run_and_search(&feed).assert_status(1);

            assert!(format!("{run:?}").contains("400"), "{run:?}");
        }
    }
}

#[test]
fn a_value_from_a_reference_is_a_secret_whatever_its_name() {
    let feed = Feed::in_real_time(Storage::Folders, by_id());
    let feed = feed.with(json!({"headers": {"X-Tenant": "${CRM_SECRET}"}, "query": {"account": "${CRM_SECRET}"}}));
    feed.api.traffic().intercept(|request| Some(Fault::status(400, &echo(request))));

    let run = run_and_search(&feed).assert_status(1);

    assert!(format!("{run:?}").contains("you sent"), "{run:?}");
}

#[test]
fn a_secret_deep_in_the_body_is_known_by_its_name() {
    let feed = Feed::in_real_time(Storage::Folders, Settings { method: http::Method::POST, ..by_id() });
    let feed = feed.with(json!({"body": {"logins": [{"password": SECRET}]}}));
    feed.api.traffic().intercept(|request| Some(Fault::status(400, &echo(request))));

    let run = run_and_search(&feed).assert_status(1);

    assert!(format!("{run:?}").contains("logins"), "{run:?}");
}

#[test]
fn a_broken_connection_does_not_show_the_urls_secret() {
    let feed = Feed::in_real_time(Storage::Folders, by_id());
    let url = format!("{}/v1/events?access_token=Zq8secret-in-the-url", feed.server.url());
    let feed = feed.with(json!({"url": url, "query": {"api_key": SECRET}}));
    feed.api.traffic().fault_every(is_listing, Fault::lose_request());

    run_and_search(&feed).assert_status(1);
}

#[test]
fn a_stored_link_leaves_out_the_querys_secret_and_still_resumes() {
    let auth = Auth::Query("api_key".into(), SECRET.into());
    let paged =
        [Paging::LinkHeader, Paging::NextUrl].map(|paging| Settings { paging, order: Order::NewestFirst, ..by_id() });
    for api in paged.into_iter().chain([Vendor::Okta.settings()]) {
        let feed = Feed::new(Settings { auth: auth.clone(), page_size: 25, ..api });
        let feed = feed.with(json!({"query": {"api_key": SECRET}}));
        feed.add(1..=200, mins(30), secs(1));
        feed.slow_down(secs(4));

        feed.begin(secs(20)).finish().assert_all(Outcome::OutOfTime);

        assert!(feed.checkpoint()["cursor"].as_str().unwrap().contains("api_key"));
        assert_clean(&feed, "");
        feed.poll_after(mins(1));
        feed.assert_delivered_once(1..=200);
        feed.assert_no_request_refused();
    }
}

#[test]
fn a_skipped_page_that_echoes_the_request_is_quarantined_without_the_secret() {
    for auth in every_auth() {
        println!("{auth:?}");
        let feed = Feed::new(Settings { auth, paging: Paging::LinkHeader, ..by_id() });
        let feed = feed.with(json!({"skip_after_failures": 2, "skip_after": "1m"}));
        feed.add(1..=75, mins(30), secs(1));
        let second_page = parking_lot::Mutex::new(None);
        feed.api.traffic().intercept(move |request| {
            let (token, body) = (request.param("page_token")?, format!("{{broken: {}", echo(request)));
            let is_second = *second_page.lock().get_or_insert(token.clone()) == token;
            is_second.then(|| Fault::alter(move |reply: &mut Reply| reply.body = body.clone().into()))
        });

        for _ in 0..3 {
            assert_clean(&feed, &format!("{:?}", feed.run_after(mins(5))));
        }

        assert!(json!(feed.quarantine.objects()).to_string().contains("you sent"));
    }
}

#[test]
fn a_bad_item_that_holds_the_secret_is_quarantined_without_it() {
    let feed = Feed::new(Settings { auth: Auth::Header("X-Api-Key".into(), SECRET.into()), ..by_id() });
    feed.api.add(Item::new(1, feed.now()).text(json!(format!("no access for {SECRET}")).to_string()));
    feed.add_at(2, feed.now());

    let reply = feed.run();

    assert_eq!((reply.delivered(), reply.quarantined()), (1, 1));
    assert_clean(&feed, &format!("{reply:?}"));
}
