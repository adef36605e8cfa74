//! Logging in to Salesforce, and what an org does to a client that is logged in.

use std::collections::BTreeSet;

use serde_json::json;
use tidemark_standins::salesforce::{
    LogFile, Settings, api_error, is_download, is_login, is_next_page, is_query, maintenance_page,
};
use tidemark_standins::{Ending, Fault, Reply, Request, RequestExt};
use tidemark_tests::world::{Outcomes, World, hours, mins, secs};

use crate::elf::{File, Files, LOGIN, logins, source};

type Endpoint = fn(&Request) -> bool;

fn twelve_types(world: &World) -> Vec<File> {
    (0..12).map(|number| world.add_hourly(&format!("Type{number}"), 3, 2)).collect()
}

fn requests_to(world: &World, ending: &str) -> usize {
    world.salesforce.traffic().requests().iter().filter(|request| request.path.ends_with(ending)).count()
}

#[test]
fn the_jwt_bearer_flow_works_however_far_off_our_clock_is() {
    for skew in [secs(0), mins(20), mins(-20)] {
        let mut world = World::new(&logins(""));
        world.use_jwt_bearer();
        world.salesforce.configure(|settings| (settings.clock_skew, settings.client_secret) = (skew, "unused".into()));
        let file = world.add_hourly("Login", 3, 3);

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_token_is_kept_while_the_function_is_warm_and_the_session_lasts() {
    let mut world = World::new(&logins(""));
    for (pause, logins) in [(secs(0), 1), (mins(15), 1), (mins(15), 1), (hours(2), 2), (mins(15), 2)] {
        world.advance(pause);
        world.run().assert_caught_up();
        assert_eq!(world.salesforce.usage().logins, logins);
    }

    world.restart();
    world.run().assert_caught_up();
    assert_eq!(world.salesforce.usage().logins, 3);
}

#[test]
fn a_401_on_the_listing_its_second_page_or_a_download_costs_one_new_login() {
    for endpoint in [is_query as Endpoint, is_next_page, is_download] {
        let world = World::new(&source(""));
        world.salesforce.configure(|settings| settings.page_size = 5);
        let (files, org) = (twelve_types(&world), world.salesforce.clone());
        world.salesforce.traffic().before_nth(1, endpoint, move || org.expire_tokens());

        world.run().assert_caught_up();

        assert_eq!(world.salesforce.usage().logins, 2);
        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    }
}

#[test]
fn a_401_for_the_new_token_too_fails_the_poll_with_no_further_login() {
    let world = World::new(&source("event_types: [A, B, C, D, E, F]"));
    let refusal = api_error(401, "INVALID_SESSION_ID", "This session is not valid for use with the REST API");
    world.salesforce.traffic().fault_every(is_query, Fault::answer(refusal));

    world.run().assert_failed("INVALID_SESSION_ID");

    assert_eq!(world.salesforce.usage().logins, 2);
}

#[test]
fn wrong_credentials_are_tried_once_for_all_feeds() {
    let mut world = World::new(&source("event_types: [A, B, C, D, E, F]"));
    world.config["orgs"]["prod"]["client_secret"] = json!("not-the-secret");

    world.run().assert_failed("invalid_client").assert_failed("check the org's credentials");

    assert_eq!(world.salesforce.traffic().requests().len(), 1);
}

#[test]
fn an_html_page_from_the_token_or_query_endpoint_fails_the_poll_and_the_cursor_stays() {
    for (endpoint, status) in [(is_login as Endpoint, 503), (is_login, 200), (is_query, 503), (is_query, 200)] {
        let mut world = World::new(&logins(""));
        world.run().assert_caught_up();
        let (cursor, file) = (world.checkpoints.cursor(LOGIN), world.add_fresh("Login", 3, 3));
        world.advance(hours(3));
        world.restart();
        let page = world.salesforce.traffic().fault_every(endpoint, Fault::answer(maintenance_page(status)));

        world.run().assert_failed("HTML page");

        assert_eq!(world.checkpoints.cursor(LOGIN), cursor);
        page.remove();
        world.run().assert_caught_up();
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_quota_error_on_the_listing_is_the_polls_only_call() {
    let world = World::new(&source(""));
    twelve_types(&world);
    world.run().assert_caught_up();
    world.salesforce.exhaust_quota();
    world.salesforce.traffic().clear_requests();

    assert_eq!(world.run().assert_failed("quota").feeds.len(), 13);

    assert_eq!(world.salesforce.traffic().requests().len(), 1);
}

#[test]
fn a_quota_error_on_a_download_ends_the_orgs_poll_at_once() {
    let world = World::new(&source(""));
    let files = twelve_types(&world);
    world.salesforce.configure(|settings| settings.daily_api_limit = 1);

    world.run().assert_failed("REQUEST_LIMIT_EXCEEDED");

    assert!(requests_to(&world, "/LogFile") <= 4, "only the four feeds that run side by side may have asked");
    world.salesforce.configure(|settings| settings.daily_api_limit = 1000);
    world.run().assert_caught_up();
    world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
}

#[test]
fn each_org_has_its_own_token_labels_and_quota() {
    let mut world = World::new("live: {type: eventlogfile, org: prod}\ntrial: {type: eventlogfile, org: sandbox}");
    let sandbox = world.add_org("sandbox", Settings::org(2));
    let file = world.add_hourly("Login", 3, 3);
    let same_rows = LogFile::hourly("Login", world.hour(3), &file.rows);
    sandbox.add_file(same_rows.created(world.hour(2)));

    world.salesforce.exhaust_quota();
    world.invoke("live", None).unwrap().assert_failed("quota");
    assert_eq!(world.invoke("trial", None).unwrap().assert_caught_up().keys(), ["trial:Login"]);
    world.salesforce.restore_quota();
    world.invoke("live", None).unwrap().assert_caught_up();

    world.assert_delivered_once(&[&file, &file]);
    let entries = world.loki.entries();
    let orgs: BTreeSet<_> = entries.iter().map(|entry| (&*entry.labels["org"], &*entry.labels["sf_org_id"])).collect();
    assert_eq!(orgs, [("prod", &*Settings::org(1).org_id), ("sandbox", &*Settings::org(2).org_id)].into());
    assert_eq!((world.salesforce.usage().logins, sandbox.usage().logins), (1, 1));
}

#[test]
fn calls_go_to_the_instance_that_the_login_names() {
    let world = World::new(&logins(""));
    let instance = world.salesforce.serve();
    world.salesforce.configure(|settings| settings.instance_url = Some(instance.url()));
    world.add_hourly("Login", 3, 3);

    assert_eq!(world.run().assert_caught_up().delivered(), 3);

    let requests = world.salesforce.traffic().requests();
    let at_instance = requests.iter().map(|request| request.headers["host"] == instance.address().to_string());
    assert_eq!(at_instance.collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn an_org_that_moves_under_a_warm_function_is_found_whatever_its_old_address_does() {
    let sources = [
        logins(""),
        "audit: {type: eventlog_objects, objects: [LoginHistory]}".into(),
        "debug: {type: apexlog}".into(),
    ];
    for (sources, answer) in sources.iter().flat_map(|sources| (0..8).map(move |answer| (sources, answer))) {
        println!("{sources}, answer {answer}");
        let world = World::new(sources);
        let (old, new, clock) = (world.salesforce.serve(), world.salesforce.serve(), world.clock().clone());
        world.salesforce.configure(|settings| settings.instance_url = Some(old.url()));
        world.run().assert_caught_up();
        world.salesforce.configure(|settings| settings.instance_url = Some(new.url()));
        let fault = match answer {
            0 => Fault::answer(Reply::empty(302).with_header("location", &new.url())),
            1 => Fault::answer(api_error(404, "NOT_FOUND", "The requested resource does not exist")),
            2..=5 => Fault::answer(maintenance_page([200, 404, 420, 503][answer - 2])),
            _ => Fault::alter(move |reply| {
                reply.ending = Ending::Silent;
                clock.advance(secs(40));
            }),
        };
        let address = old.address().to_string();
        world.salesforce.traffic().fault_every(move |request| request.header("host") == Some(&address), fault);
        let _still_listening = (answer < 7).then_some(old);
        world.advance(mins(5));

        world.run().assert_caught_up();

        assert_eq!(world.salesforce.usage().logins, 2);
        assert!(new.connection_count() > 0);
    }
}

#[test]
fn an_outage_at_the_same_address_costs_one_login_a_poll() {
    let world = World::new(&source(""));
    twelve_types(&world);
    world.salesforce.traffic().fault_every(is_download, Fault::answer(maintenance_page(503)));

    for logins in 1..=3 {
        world.run().assert_failed("503");
        assert_eq!(world.salesforce.usage().logins, logins);
    }
}

#[test]
fn the_assertions_audience_is_found_or_can_be_set() {
    for (wanted, is_found) in [
        ("https://login.salesforce.com", true),
        ("https://test.salesforce.com", true),
        ("https://a.example/site", false),
    ] {
        let mut world = World::new(&logins(""));
        world.use_jwt_bearer();
        world.salesforce.configure(|settings| settings.audience = Some(wanted.to_owned()));
        if !is_found {
            world.run().assert_failed("set `audience`");
            world.config["orgs"]["prod"]["audience"] = json!(wanted);
        }

        world.run().assert_caught_up();
    }
}

#[test]
fn app_not_found_names_my_domain_with_or_without_a_description() {
    for description in [json!("External client app is not installed in this org"), json!(null)] {
        let mut world = World::new(&logins(""));
        world.use_jwt_bearer();
        let refusal = Reply::json(400, &json!({"error": "app_not_found", "error_description": description}));
        world.salesforce.traffic().fault_every(is_login, Fault::answer(refusal));

        world.run().assert_failed("app_not_found").assert_failed("`login_url` to the org's My Domain");
    }
}
