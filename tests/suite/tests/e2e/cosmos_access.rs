//! Reaching a container: its config, both kinds of credential, and the real function.

use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_standins::cosmos::{error, is_range_listing, is_read, is_token_request};
use tidemark_standins::loki::{Keep, Settings};
use tidemark_standins::salesforce::maintenance_page;
use tidemark_standins::{Fault, Request, RequestExt, any_request};
use tidemark_tests::process::peak_rss_bytes;
use tidemark_tests::world::{Outcomes, Storage, World, hours};

use crate::cosmos::{ORDERS, Shop};

const FUNCTION: &str = "tidemark-cosmos";

fn with_entra(ranges: u32) -> Shop {
    let mut shop = Shop::new(ranges, json!({}));
    shop.set_source(shop.entra());
    shop
}

fn caught_up(delivered: u64) -> Value {
    let feed = json!({"key": ORDERS, "outcome": "caught_up", "delivered": delivered, "quarantined": 0, "error": null});
    json!({"source": ORDERS, "feeds": [feed]})
}

#[test]
fn names_are_escaped_in_the_url_and_signed_as_they_are() {
    let mut shop = Shop::new(1, json!({}));
    shop.cosmos.configure(|settings| settings.container = "Größe 100% A+B".to_owned());
    shop.set_source(json!({}));
    let ids = shop.add(0, 2);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_wrong_key_name_secret_or_role_fails_with_its_remedy() {
    let mut shop = Shop::new(1, json!({}));
    let mut wrong_secret = shop.entra();
    wrong_secret["entra"]["client_secret"] = json!("mistaken");
    shop.cosmos.configure(|settings| settings.has_reader_role = false);
    for (settings, remedy) in [
        (json!({"key": "d3Jvbmcga2V5"}), "check `key`"),
        (json!({"container": "orders"}), "check `database` and `container`"),
        (wrong_secret, "AADSTS7000215"),
        (shop.entra(), "Built-in Data Reader"),
    ] {
        shop.set_source(settings);
        shop.run().assert_failed(remedy);
    }
}

#[test]
fn an_entra_token_is_kept_while_warm_and_renewed_before_it_expires() {
    let shop = with_entra(3);
    let ids = shop.add_to_each(3, 2);
    shop.run().assert_caught_up();
    shop.run().assert_caught_up();
    assert_eq!(shop.cosmos.issued_tokens().len(), 1);
    shop.advance(hours(1));

    shop.run().assert_caught_up();

    assert_eq!(shop.cosmos.issued_tokens().len(), 2);
    assert!(shop.cosmos.traffic().requests().iter().all(|request| request.status != 401));
    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_token_for_another_cloud_names_the_scope_and_setting_it_mends_the_feed() {
    const SCOPE: &str = "https://cosmos.azure.us/.default";
    let mut shop = with_entra(1);
    shop.cosmos.configure(|settings| settings.scope = SCOPE.to_owned());
    let ids = shop.add(0, 2);
    shop.run().assert_failed("`entra.scope`");
    let mut settings = shop.entra();
    settings["entra"]["scope"] = json!(SCOPE);
    shop.set_source(settings);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
}

#[test]
fn a_401_on_the_listing_or_on_a_later_page_costs_one_new_token() {
    for (nth, matches) in [(1, is_range_listing as fn(&Request) -> bool), (25, is_read)] {
        let shop = with_entra(20);
        let (ids, cosmos) = (shop.add_to_each(20, 2), shop.cosmos.clone());
        shop.cosmos.traffic().before_nth(nth, matches, move || cosmos.expire_tokens());

        shop.run().assert_caught_up();

        assert_eq!(shop.cosmos.issued_tokens().len(), 2);
        shop.assert_delivered_once(&[ids]);
    }
}

#[test]
fn a_401_from_every_range_is_not_a_login_for_every_range() {
    let shop = with_entra(50);
    shop.cosmos.traffic().fault_every(is_read, Fault::answer(error(401, 0, "who?")));

    shop.run().assert_failed("401");

    assert_eq!(shop.cosmos.issued_tokens().len(), 2);
}

#[test]
fn an_html_page_from_any_endpoint_fails_the_poll_and_the_cursor_stays() {
    for matches in [is_token_request as fn(&Request) -> bool, any_request, is_range_listing, is_read] {
        for status in [200, 503] {
            let mut shop = with_entra(1);
            shop.run().assert_caught_up();
            let (cursor, ids) = (shop.stored("cursor"), shop.add(0, 2));
            shop.restart();
            let hook = shop.cosmos.traffic().fault_every(matches, Fault::answer(maintenance_page(status)));

            shop.run().assert_failed("HTML");

            assert_eq!(shop.stored("cursor"), cursor);
            hook.remove();
            shop.run().assert_caught_up();
            shop.assert_delivered_once(&[ids]);
        }
    }
}

#[test]
fn credentials_that_the_server_echoes_reach_no_error() {
    for shop in [Shop::new(1, json!({})), with_entra(1)] {
        let key = shop.cosmos.settings().key;
        let is_keyed = shop.sources.contains(&key);
        shop.cosmos.traffic().intercept(move |request| {
            let echo = format!("{} {}", request.header("authorization")?, if is_keyed { &key } else { "[secret]" });
            Some(Fault::answer(error(403, 0, &echo)))
        });

        shop.run().assert_failed("sig%3D[secret] [secret]");
    }
}

#[test]
fn a_setting_that_cannot_work_is_a_config_error() {
    let mut shop = Shop::new(1, json!({}));
    let (mut both, mut bad_tenant) = (shop.entra(), shop.entra());
    (both["key"], bad_tenant["entra"]["tenant_id"]) = (json!("a2V5"), json!("a/b"));
    for (settings, words) in [
        (json!({"key": null}), "`key`, or `entra`"),
        (both, "remove one"),
        (bad_tenant, "entra.tenant_id"),
        (json!({"key": "AccountKey=hunter2;"}), "not base64"),
        (json!({"container": "a/b"}), "the name alone"),
        (json!({"database": ""}), "the name alone"),
        (json!({"start": "yesterday"}), "beginning, now"),
        (json!({"page_size": 0}), "1 to 10000"),
        (json!({"timestamp_field": ""}), "timestamp_field"),
        (json!({"lookback": "1h"}), "unknown key `lookback`"),
        (json!({"settle_window": "1m"}), "unknown key `settle_window`"),
        (json!({"max_jump": 5}), "unknown key `max_jump`"),
    ] {
        shop.set_source(settings);
        let error = Config::parse("tidemark.yaml", shop.config_text().as_bytes()).err().expect(words).to_string();
        assert!(error.starts_with("tidemark.yaml:") && error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn check_takes_a_key_that_is_a_reference_and_plain_http_only_where_it_is_allowed() {
    let mut settings = json!({"key": "${aws-sm:cosmos}", "endpoint": "http://cosmos.invalid"});
    let mut shop = Shop::new(1, settings.clone());
    let log = shop.cli(&["check"]).assert_status(2).stderr;
    assert!(log.contains("sources.orders.endpoint") && log.contains("allow_http"), "{log}");
    settings["allow_http"] = json!(true);
    shop.set_source(settings);

    shop.cli(&["check"]).assert_status(0);
}

#[test]
fn the_function_delivers_under_the_emulator_and_resumes_after_a_split_and_a_cold_start() {
    let shop = Shop::within(World::in_real_time("").stored_in(Storage::Aws), 4, json!({"page_size": 100}));
    let first = shop.add_to_each(4, 250);
    let function = shop.deploy(FUNCTION, 120);
    assert_eq!(function.invoke(json!({"source": ORDERS})), caught_up(1000));
    assert_eq!(function.invoke(json!({"source": ORDERS})), caught_up(0));
    shop.cosmos.split(1);
    let second = shop.add_to_each(5, 2);

    assert_eq!(shop.deploy(FUNCTION, 120).invoke(json!({"source": ORDERS})), caught_up(10));

    shop.assert_delivered_once(&[first, second]);
}

#[test]
fn a_backlog_larger_than_the_functions_memory_is_delivered_within_128_mb() {
    let shop = Shop::within(World::in_real_time(""), 10, json!({}));
    shop.loki.configure(|settings| *settings = Settings { keep: Keep::Hashes, ..Settings::without_rate_limits() });
    for range in 0..10 {
        shop.cosmos.generate(range, 26_000);
    }
    let function = shop.deploy(FUNCTION, 900);

    assert_eq!(function.invoke(json!({"source": ORDERS})), caught_up(260_000));

    assert_eq!(shop.loki.stored_count(), 260_000);
    let peak = peak_rss_bytes(function.function_pid().unwrap()).unwrap();
    println!("peak RSS: {peak} bytes");
    assert!(peak < 128_000_000, "{peak} bytes were resident");
}
