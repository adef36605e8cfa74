//! Our signatures, judged by the vendors' own Python clients and by known answers.

use serde_json::{Value, json};
use tidemark_core::config::{Config, HttpSource};
use tidemark_core::net::request;
use tidemark_standins::saas::Product;
use tidemark_standins::saas::account::*;
use tidemark_tests::process::isolated;
use tidemark_tests::world::{Finished, secs};

use super::account::Account;
use super::logins::{okta_oauth, with_a_certificate};
use crate::deployment::tools::{in_checkout, installed};

#[test]
fn the_duo_preset_gives_the_known_signatures_of_both_versions() {
    let version_2 = r#"hmac: {algorithm: sha1, message: "{date}\n{method}\n{host}\n{path}\n{sorted_query}"}"#;
    let version_5 = "0d0054347d37780bab4bd484c2d0c83f86b61b18a9227da6755b809dfde95e3f\
        b5f47893d3a64888f6a320594e97d225ffa80d588c638861f8c293eae9492039";
    for (keys, signature) in [("", version_5), (version_2, "0164b476c0c8bac8885e32595cc116e7a315f017")] {
        let with = "{integration_key: DI, secret_key: test-secret}";
        let text = format!("sources:\n  duo: {{type: http, preset: duo, url: 'https://a', with: {with}, {keys}}}");
        let config = Config::parse("", text.as_bytes()).unwrap();
        let (_, feed) = config.source_settings::<HttpSource>("duo").unwrap().feeds().next().unwrap();
        let url = "https://API-test.example.com/admin/v2/logs/authentication?sort=ts:asc&mintime=1767222000000\
            &maxtime=1767225600000&limit=1000&next_offset=1767222000123,tx-1";
        let mut request =
            request(http::Method::GET, &url.parse().unwrap(), Default::default(), Default::default()).unwrap();

        feed.hmac.as_ref().unwrap().sign(&mut request, "2026-01-01T00:05:00Z".parse().unwrap()).unwrap();

        let pair = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("DI:{signature}"));
        assert_eq!(request.headers()["authorization"], format!("Basic {pair}"));
        assert_eq!(request.headers()["date"], "Thu, 01 Jan 2026 00:05:00 -0000");
    }
}

fn requests_of(account: Account) -> Value {
    account.add_pages(1);
    account.poll_after(secs(0));
    let described = |it: tidemark_standins::LoggedRequest| {
        let headers = Value::from_iter(it.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())));
        let body = String::from_utf8_lossy(&it.body.unwrap_or_default()).into_owned();
        json!({"method": it.method.as_str(), "path": it.path, "query": it.query, "headers": headers, "body": body})
    };
    account.requests().into_iter().map(described).collect()
}

#[test]
fn the_vendors_own_clients_sign_what_we_sign() {
    let evidence = json!({
        "duo": requests_of(Account::of(Product::Duo)),
        "google": requests_of(Account::of(Product::GoogleWorkspace)),
        "microsoft": requests_of(with_a_certificate(Product::Entra)),
        "okta": requests_of(okta_oauth(private_key_jwk())),
        "integration_key": INTEGRATION_KEY, "secret_key": SECRET_KEY, "client_id": CLIENT_ID, "subject": EMAIL,
        "key_file": google_key_file("unused"), "private_key": private_key_pem(), "jwk": private_key_jwk(),
        "certificate": certificate_pem(),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, evidence.to_string()).unwrap();

    let mut python = isolated(installed("vendors").join("bin/python"));
    let checked =
        Finished::of(python.arg(in_checkout("tests/suite/tests/e2e/presets/vendors_clients.py")).arg(file.path()));

    assert_eq!(checked.assert_status(0).stdout, "duo 2\ngoogle 1\nmicrosoft 1\nokta 5\n");
}
