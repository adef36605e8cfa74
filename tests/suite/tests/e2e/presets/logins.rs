//! Each further way to log in, each wrong credential, and what must not show of them.

use serde_json::{Value, json};
use tidemark_standins::saas::Product::{self, *};
use tidemark_standins::saas::Trap;
use tidemark_standins::saas::account::*;
use tidemark_standins::{Fault, Reply, RequestExt};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::account::{Account, SOURCE, for_each};
use super::cases::{and, client, products};

pub(super) fn okta_oauth(private_key: String) -> Account {
    let with = json!({"client_id": CLIENT_ID, "private_key": private_key, "key_id": KEY_ID});
    let account = Account::of(Okta).with(json!({"token": null, "with": with}));
    account.saas.require_dpop(true);
    account
}

pub(super) fn with_a_certificate(product: Product) -> Account {
    let with = json!({"tenant_id": TENANT_ID, "client_id": CLIENT_ID, "certificate": certificate_pem(), "private_key": private_key_pem()});
    Account::of(product).with(json!({"with": with}))
}

fn github_app() -> Account {
    let with = json!({"org": SLUG, "app_id": APP_ID, "installation_id": INSTALLATION_ID, "private_key": pkcs1_private_key_pem()});
    Account::of(GitHub).with(json!({"token": null, "with": with}))
}

fn by_oauth(product: Product, with: Value) -> Account {
    let account = Account::of(product);
    let keys = json!({"token": null, "with": and(client(), with), "oauth2": account.token_url()});
    account.with(keys)
}

fn at(product: Product, path: &str) -> Account {
    let account = Account::of(product);
    let url = format!("{}{path}", account.server.url());
    account.with(json!({"url": url}))
}

type MakeAccount = fn() -> Account;

const WITH_TOKENS: [(&str, MakeAccount); 10] = [
    ("Okta, PKCS#8", || okta_oauth(private_key_pem())),
    ("Okta, PKCS#1 as Windows saves it", || okta_oauth(pkcs1_private_key_pem().replace('\n', "\r\n"))),
    ("Okta, ECDSA", || okta_oauth(ec_private_key_pem())),
    ("Okta, JWK", || {
        okta_oauth(String::new()).with(json!({"with": {"client_id": CLIENT_ID, "private_key": private_key_jwk()}}))
    }),
    ("Entra, certificate", || with_a_certificate(Entra)),
    ("Microsoft 365, certificate", || with_a_certificate(Microsoft365)),
    ("GitHub App", github_app),
    ("Snyk, a group", || by_oauth(Snyk, json!({"group_id": GROUP_ID}))),
    ("JumpCloud", || by_oauth(JumpCloud, json!({"org_id": ORG_ID}))),
    ("PagerDuty", || by_oauth(PagerDuty, json!({"subdomain": SUBDOMAIN}))),
];

#[test]
fn each_further_grant_logs_in_and_renews_its_token() {
    for_each(WITH_TOKENS, |(_, account)| {
        let account = account();
        for pause in [secs(0), mins(5), hours(25)] {
            account.add(2, mins(3), secs(1));
            account.poll_after(pause);
        }
        account.saas.revoke_access_tokens();
        account.poll_after(hours(2));

        account.assert_flawless();
        assert_eq!(account.saas.access_tokens().len(), 3);
    });
}

#[test]
fn each_further_fixed_credential_and_address_works() {
    let ways: [(&str, MakeAccount); 8] = [
        ("Tailscale", || Account::of(Tailscale).with(json!({"token": TOKEN, "with": {"tailnet": TAILNET}}))),
        ("Zendesk", || {
            Account::of(Zendesk).with(json!({"username": format!("{EMAIL}/token"), "password": TOKEN, "with": null}))
        }),
        ("JumpCloud, a provider", || Account::of(JumpCloud).with(json!({"with": {"org_id": ORG_ID}}))),
        ("GitLab, a project", || Account::of(GitLab).with(json!({"with": {"project": PROJECT_ID}}))),
        ("GitLab, an instance", || Account::of(GitLab).with(json!({"with": null}))),
        ("Jira, scoped", || at(Jira, &format!("/ex/jira/{CLOUD_ID}/rest/api/3/auditing/record"))),
        ("Confluence, scoped", || at(Confluence, &format!("/ex/confluence/{CLOUD_ID}/wiki/rest/api/audit"))),
        ("Atlassian, a whole URL", || {
            at(Atlassian, &format!("/admin/v1/orgs/{ORG_ID}/events-stream")).with(json!({"with": null}))
        }),
    ];
    for_each(ways, |(_, account)| {
        let account = account();
        account.add(2, mins(3), secs(1));
        account.poll_after(secs(0));
        account.assert_flawless();
    });
}

#[test]
fn dpop_answers_a_new_nonce_and_proves_each_retry_anew() {
    let account = okta_oauth(private_key_pem());
    account.add_pages(1);
    account.saas.limit_calls(1, secs(30));
    account.saas.play(Trap::QueryTimeout);
    account.poll_after(secs(0));
    account.saas.play(Trap::NonceRotates);

    account.poll_after(hours(2));

    account.assert_sound();
    let listings = account.requests().into_iter().filter(|request| request.path == "/api/v1/logs");
    assert!(listings.into_iter().all(|it| it.headers["authorization"].to_str().unwrap().starts_with("DPoP ")));
}

#[test]
fn a_refresh_token_that_rotates_is_refused_with_the_reason() {
    for_each([Dropbox, Workday], |product| {
        let account = Account::of(*product);
        account.saas.play(Trap::RefreshTokenRotates);

        let reply = account.run();

        reply.assert_failed("has replaced the refresh token").assert_failed("that does not rotate");
        assert!(!format!("{reply:?}").contains(&account.saas.refresh_token()));
    });
}

#[test]
fn a_wrong_credential_fails_the_poll_and_says_what_to_check() {
    for_each(products(), |case| {
        let mut account = Account::new(*case);
        for right in [TOKEN, CLIENT_SECRET, SECRET_KEY] {
            account.sources = account.sources.replace(right, "not-the-right-one");
        }
        account.sources =
            account.sources.replace(&format!("\"subject\":\"{EMAIL}\""), "\"subject\":\"nobody@example.com\"");

        account.run().assert_failed("; check the ");
    });
}

#[test]
fn no_credential_shows_in_a_preview_a_checkpoint_or_an_error_that_echoes_it() {
    let usual = products().into_iter().map(|case| (format!("{case:?}"), Account::new(case)));
    let further = WITH_TOKENS.into_iter().map(|(name, account)| (name.to_owned(), account()));
    for (name, mut account) in usual.chain(further) {
        account.add(3, mins(10), secs(1));
        let preview = account.call(async |app, config| app.preview(config, SOURCE, None, 3).await.unwrap());
        assert!(
            preview.feeds.iter().all(|feed| feed.error.is_none() && feed.entries.len() == 3),
            "{name}: {preview:#?}"
        );
        assert!(preview.unmatched.is_empty(), "{name}: {:?}", preview.unmatched);
        account.poll_after(secs(0));
        let sent = account.requests();
        account.restart();
        account.saas.traffic().intercept(|request| {
            let headers =
                ["authorization", "private-token", "x-api-key"].map(|name| request.header(name).unwrap_or_default());
            let said = format!("{} {}", String::from_utf8_lossy(request.body()), headers.join(" "));
            Some(Fault::answer(Reply::text(403, said)))
        });
        account.advance(mins(5));

        let shown =
            format!("{} {:?} {:?}", json!(preview), account.run().assert_failed("403"), account.checkpoints.backup());

        let proofs = sent.iter().flat_map(|it| ["dpop", "authorization"].map(|name| it.headers.get(name))).flatten();
        let proofs = proofs.map(|value| value.to_str().unwrap().rsplit([' ', '.']).next().unwrap().to_owned());
        let fixed = [TOKEN, "client+secret", "client%2Bsecret", SECRET_KEY, REFRESH_TOKEN, "PRIVATE KEY", "eyJ0eXAi"]
            .map(str::to_owned);
        for secret in fixed.into_iter().chain(account.saas.access_tokens()).chain(proofs) {
            assert!(!shown.contains(&secret), "{name} shows {secret}: {shown}");
        }
    }
}
