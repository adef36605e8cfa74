//! Streams are feeds of their own, which share a token and a pace.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_core::source::History;
use tidemark_standins::saas::account::*;
use tidemark_standins::saas::{Event, Product};
use tidemark_standins::{Fault, RequestExt};
use tidemark_tests::world::{AMPLE, Outcomes, days, hours, mins, secs};

use super::account::{Account, SOURCE, for_each};
use super::cases::{and, client};

fn add_to_each(account: &Account, count: u64) {
    for stream in account.case.product.streams() {
        account.saas.add(stream, (0..count).map(|number| Event::new(number, account.now() - mins(10))));
    }
}

#[test]
fn a_preset_reads_its_usual_streams_each_under_its_own_key_with_one_login() {
    let google = ["admin", "drive", "groups", "login", "saml", "token", "user_accounts"];
    let microsoft = ["Audit.AzureActiveDirectory", "Audit.Exchange", "Audit.General", "Audit.SharePoint", "DLP.All"];
    let usual: [(Product, &[&str]); 5] = [
        (Product::Entra, &["directory_audits", "sign_ins"]),
        (Product::Microsoft365, &microsoft),
        (Product::GoogleWorkspace, &google),
        (Product::Duo, &["activity", "authentication", "telephony"]),
        (Product::Zoom, &["activities", "operations"]),
    ];
    for_each(usual, |(product, streams)| {
        let account = Account::of(*product).with(json!({"streams": null}));
        add_to_each(&account, 2);

        let reply = account.run();

        assert_eq!(reply.assert_caught_up().keys(), Vec::from_iter(streams.iter().map(|it| format!("it:{it}"))));
        for stream in *streams {
            assert_eq!(account.loki.entries().iter().filter(|it| it.label("event_type") == Some(stream)).count(), 2);
        }
        assert!(account.saas.access_tokens().len() <= 1);
        account.assert_asked_well();
    });
}

#[test]
fn the_main_stream_keeps_its_key_cursor_and_labels_when_others_join_it() {
    let account = Account::of(Product::OnePassword).with(json!({"streams": null}));
    add_to_each(&account, 2);
    assert_eq!(account.run().assert_caught_up().keys(), [SOURCE]);
    let labelled = json!({"name": "auditevents", "metadata_fields": ["uuid"]});
    let account = account.with(json!({"streams": [labelled, "SignInAttempts", "itemusages"]}));
    account.add(1, secs(0), secs(0));

    account.advance(mins(5));
    let reply = account.run();

    let counts = Vec::from_iter(reply.assert_caught_up().feeds.iter().map(|feed| (&*feed.key, feed.delivered)));
    assert_eq!(counts, [("it", 1), ("it:itemusages", 2), ("it:signinattempts", 2)]);
    let with_uuid = account.loki.entries().into_iter().filter(|entry| entry.metadata.contains_key("uuid"));
    assert_eq!(Vec::from_iter(with_uuid.map(|entry| entry.label("event_type").unwrap().to_owned())), [SOURCE]);
    assert_eq!(account.flags(), []);
}

#[test]
fn a_stream_that_fails_touches_no_other_and_one_can_be_run_alone() {
    let account = Account::of(Product::Entra).with(json!({"streams": null}));
    add_to_each(&account, 2);
    account.saas.traffic().fault_every(|it| it.path().ends_with("signIns"), Fault::status(403, "no premium licence"));

    let reply = account.run();

    assert_eq!((reply.feed("it:sign_ins").outcome, reply.feed("it:directory_audits").delivered), (Outcome::Failed, 2));
    assert_eq!(
        account.invoke(SOURCE, Some("directory_audits")).unwrap().assert_caught_up().keys(),
        ["it:directory_audits"]
    );
}

#[test]
fn the_streams_and_their_retries_keep_to_one_pace() {
    let account = Account::of(Product::GoogleWorkspace).with(json!({"streams": null, "pace": "3/10s"}));
    add_to_each(&account, 1);
    account.saas.traffic().fault_next(
        4,
        |it| it.path().ends_with("/login") || it.path().ends_with("/saml"),
        Fault::status(500, ""),
    );

    account.catch_up();

    let times = Vec::from_iter(account.requests().iter().map(|request| request.at));
    assert!(times.len() >= 12, "{times:?}");
    assert!((0..).zip(&times).all(|(earlier, time)| *time >= times[0] + secs(earlier / 3 * 10)), "{times:?}");
}

#[test]
fn a_429_that_names_no_wait_slows_the_pace_to_what_the_api_allows_for_one_run() {
    let account = Account::of(Product::Duo);
    account.saas.limit_calls(2, mins(1));
    account.add(5100, mins(40), secs(1) / 10);

    assert_eq!(account.poll_after(secs(0)), 5100);

    let refused = account.requests().iter().filter(|request| request.status == 429).count();
    assert!((1..=8).contains(&refused), "{refused}");
    account.saas.limit_calls(50, mins(1));
    account.advance(mins(5));
    account.add(1100, mins(4), secs(0));
    let started = account.now();
    assert_eq!((account.poll_after(secs(0)), account.now()), (1100, started));
}

#[test]
fn a_run_that_cannot_wait_for_its_pace_keeps_what_it_has() {
    let account = Account::of(Product::OpenAi).with(json!({"pace": "2/1h"}));
    account.add_pages(3);

    let replies = account.catch_up();

    assert_eq!(replies[0].assert_all(Outcome::OutOfTime).delivered(), 200);
    account.assert_flawless();
}

#[test]
fn a_cursor_goes_on_against_no_other_tenant_though_the_url_is_the_same() {
    let account = Account::of(Product::Entra);
    account.poll_after(secs(0));
    let account = account.with(json!({"with": and(client(), json!({"tenant_id": TENANT_ID.to_uppercase()}))}));
    account.poll_after(mins(5));

    let account = account.with(json!({"with": and(client(), json!({"tenant_id": ORG_ID}))}));

    account.run().assert_failed("tidemark state confirm it:sign_ins");
}

#[test]
fn a_backfill_reads_each_stream_over_its_range() {
    for_each([Product::Entra, Product::Microsoft365, Product::Zoom], |product| {
        let account = Account::of(*product).with(json!({"streams": null}));
        let (streams, now) = (product.streams(), account.now());
        for stream in streams {
            account.saas.add(stream, (0..6).map(|day| Event::new(day, now - days(6 - day as i64) + hours(1))));
        }

        let (event, history) =
            (tidemark_core::engine::Event::new(SOURCE, None), History::new(now - days(5), Some(now - days(2))));
        let reply = account
            .call(async |app, config| app.backfill(config, &event, history.unwrap(), now + AMPLE).await.unwrap());

        reply.assert_caught_up();
        assert_eq!(account.numbers(), Vec::from_iter([1, 2, 3].into_iter().flat_map(|day| vec![day; streams.len()])));
        account.assert_asked_well();
    });
}

#[test]
fn the_main_stream_answers_to_its_name_and_the_sources_name_stands_for_all() {
    let account = Account::of(Product::OnePassword).with(json!({"streams": ["auditevents", "itemusages"]}));
    account.run().assert_caught_up();
    let set = |pattern: &str| {
        let moved = account.call(async |app, config| app.state_set(config, pattern, "2h").await.unwrap());
        Vec::from_iter(moved.into_iter().map(|moved| moved.key))
    };

    assert_eq!(account.invoke(SOURCE, Some("auditevents")).unwrap().keys(), [SOURCE]);
    assert_eq!(set("it:auditevents"), [SOURCE]);
    assert_eq!(set(SOURCE), [SOURCE, "it:itemusages"]);
}

#[test]
fn another_way_to_log_in_to_the_same_account_keeps_the_cursor() {
    let account = Account::of(Product::PagerDuty);
    let with_a_token = json!({"token": account.source["token"], "with": null, "oauth2": null});
    let inputs = and(client(), json!({"subdomain": SUBDOMAIN}));
    let with_oauth = json!({"token": null, "with": inputs, "oauth2": account.token_url()});
    account.poll_after(secs(0));

    let account = account.with(with_oauth);
    account.poll_after(mins(5));
    account.with(with_a_token).poll_after(mins(5));
}
