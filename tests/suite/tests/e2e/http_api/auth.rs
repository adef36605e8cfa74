//! Credentials, and the origin that they are for.

use serde_json::json;
use tidemark_standins::api::{Auth, Paging, Settings, TOKEN_PATH, Vendor, is_listing, is_login};
use tidemark_standins::{Api, Fault, Reply};
use tidemark_tests::world::{Outcomes, mins, secs};

use super::feed::{Feed, KEY, by_id, oauth2};

fn every_auth() -> [Auth; 5] {
    let pair = |name: &str| (name.to_owned(), "p+ss/w&rd:= 1".to_owned());
    let [header, query, basic] = ["X-Api-Key", "api_key", "reader"].map(pair);
    [
        Auth::Header(header.0, header.1),
        Auth::Query(query.0, query.1),
        Auth::Basic(basic.0, basic.1),
        oauth2(false),
        oauth2(true),
    ]
}

fn with_oauth2() -> Feed {
    let feed = Feed::new(Settings { auth: oauth2(false), paging: Paging::Token, ..by_id() });
    feed.add(1..=100, mins(30), secs(1));
    feed
}

#[test]
fn each_kind_of_credential_goes_with_every_page() {
    for auth in every_auth() {
        for paging in [Paging::None, Paging::LinkHeader] {
            println!("{auth:?}");
            let feed = Feed::new(Settings { auth: auth.clone(), paging, ..by_id() });
            feed.add(1..=60, mins(30), secs(1));

            assert_eq!(feed.poll(), 60);

            feed.assert_no_request_refused();
        }
    }
}

#[test]
fn a_wrong_credential_fails_without_retries_and_the_cursor_stays() {
    let feed =
        Feed::new(Settings { auth: Auth::Header("authorization".into(), "Bearer right-token".into()), ..by_id() });
    let feed = feed.with(json!({"headers": null, "token": "wrong-token"}));
    feed.add(1..=5, mins(30), secs(1));

    feed.run().assert_failed("401").assert_failed("credentials");

    assert_eq!(feed.statuses(), [401]);
    assert_eq!(feed.with(json!({"token": "right-token"})).poll_after(mins(5)), 5);
}

#[test]
fn a_warm_function_keeps_its_access_token_until_it_expires() {
    let feed = with_oauth2();
    feed.poll();
    feed.poll_after(mins(5));
    assert_eq!(feed.api.access_tokens().len(), 1);

    feed.poll_after(mins(30));

    assert_eq!(feed.api.access_tokens().len(), 2);
    feed.assert_no_request_refused();
}

#[test]
fn a_401_on_any_page_brings_one_new_login_and_the_run_goes_on() {
    for page in [1, 2] {
        let feed = with_oauth2();
        let api = feed.api.clone();
        feed.api.traffic().before_nth(page, is_listing, move || api.revoke_access_tokens());

        assert_eq!(feed.poll(), 100);

        assert_eq!(feed.api.access_tokens().len(), 2);
        feed.assert_delivered_once(1..=100);
    }
}

#[test]
fn a_401_that_a_new_token_does_not_cure_fails_after_one_more_login() {
    let feed = with_oauth2();
    feed.api.traffic().fault_every(is_listing, Fault::status(401, "no"));

    feed.run().assert_failed("401");

    assert_eq!(feed.api.access_tokens().len(), 2);
}

#[test]
fn a_refused_client_fails_with_the_servers_reason_and_asks_for_no_items() {
    let feed = with_oauth2().with(json!({"oauth2": {"client_secret": "out-of-date"}}));

    feed.run().assert_failed("invalid_client");

    assert!(feed.requests().iter().all(|request| request.path == TOKEN_PATH));
}

#[test]
fn an_html_page_from_either_endpoint_is_a_failed_poll_that_says_so() {
    for endpoint in [is_login, is_listing] {
        for status in [200, 503] {
            let feed = with_oauth2();
            let page = Reply::new(status, "text/html", "<!DOCTYPE html><html><body>Back soon</body></html>");
            let maintenance = feed.api.traffic().fault_every(endpoint, Fault::answer(page));

            feed.run().assert_failed("HTML");

            maintenance.remove();
            assert_eq!(feed.poll_after(mins(5)), 100);
        }
    }
}

#[test]
fn a_next_page_at_another_origin_gets_no_request_and_so_no_credentials() {
    let linked = |auth: Auth| {
        [Paging::LinkHeader, Paging::NextUrl].map(|paging| Settings { auth: auth.clone(), paging, ..by_id() })
    };
    let vendors = [Vendor::Okta, Vendor::GitHub].map(|vendor| Settings { page_size: 25, ..vendor.settings() });
    for api in every_auth().into_iter().flat_map(linked).chain(vendors) {
        let feed = Feed::new(api);
        let other = Api::new(feed.standin_clock(), by_id());
        let other_server = other.serve();
        feed.add(1..=60, mins(30), secs(1));
        let (own, foreign) = (feed.server.address(), other_server.address());

        for origin in [format!("http://{foreign}"), format!("//{foreign}"), format!("http://{own}@{foreign}")] {
            feed.api.configure(|api| api.link_origin = Some(origin));
            feed.run_after(mins(1)).assert_failed("another origin");
        }

        assert_eq!(other_server.connection_count(), 0);
        feed.api.configure(|api| api.link_origin = None);
        feed.poll_after(mins(1));
        feed.assert_delivered_once(1..=60);
    }
}

#[test]
fn a_redirect_to_another_origin_is_not_followed() {
    for endpoint in [is_login, is_listing] {
        let feed = with_oauth2();
        let other_server = Api::new(feed.standin_clock(), by_id()).serve();
        let redirect = Reply::empty(307).with_header("location", &other_server.url());
        feed.api.traffic().fault_every(endpoint, Fault::answer(redirect));

        feed.run().assert_failed("307");

        assert_eq!(other_server.connection_count(), 0);
    }
}

#[test]
fn a_stored_link_to_another_origin_is_an_unusable_cursor() {
    let feed = Feed::new(Vendor::Okta.settings());
    let other_server = Api::new(feed.standin_clock(), by_id()).serve();
    feed.add(1..=5, mins(30), secs(1));
    feed.checkpoints.set(KEY, "cursor", format!("{}/api/v1/logs?after=1", other_server.url()));

    assert_eq!(feed.poll(), 5);

    assert_eq!(other_server.connection_count(), 0);
    assert!(feed.checkpoint()["cursor_reset"].is_object());
}
