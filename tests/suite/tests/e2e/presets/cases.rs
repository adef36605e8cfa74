//! What a user writes for each product, and the streams of it that differ in more than their names.

use serde_json::{Value, json};
use tidemark_standins::saas::Product::{self, *};
use tidemark_standins::saas::account::*;

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub product: Product,
    pub stream: &'static str,
}

pub(super) fn cases() -> Vec<Case> {
    let streams = |product: Product| match product {
        GoogleWorkspace => &["login"],
        Microsoft365 => &["Audit.Exchange"],
        _ => product.streams(),
    };
    Product::ALL
        .into_iter()
        .flat_map(|product| streams(product).iter().map(move |stream| Case { product, stream }))
        .collect()
}

/// The first stream of each product.
pub(super) fn products() -> Vec<Case> {
    let mut cases = cases();
    cases.dedup_by_key(|case| case.product);
    cases
}

impl Case {
    pub(super) fn of(product: Product) -> Self {
        products().into_iter().find(|case| case.product == product).unwrap()
    }

    /// The most events that one page gives.
    pub(super) fn page(self) -> u64 {
        match self.product {
            Bitwarden => 50,
            Auth0 | Cloudflare | GitHub | GitHubEnterprise | GitLab | OpenAi | PagerDuty | Snyk | Tailscale
            | Zendesk => 100,
            Zoom => 300,
            Atlassian | Box => 500,
            _ => 1000,
        }
    }
}

pub(super) fn client() -> Value {
    json!({"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET})
}

pub(super) fn and(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// With the login of the preset's example. Only the two addresses are not the vendor's.
pub(super) fn source(product: Product, origin: &str) -> Value {
    let token_url = format!("{origin}{}", product.token_path().unwrap_or_default());
    let token = |with: Value| json!({"token": TOKEN, "with": with});
    let on_its_host = |with: Value| json!({"with": and(client(), with)});
    let on_another = |with: Value| json!({"with": and(client(), with), "oauth2": {"token_url": token_url}});
    let (preset, keys) = match product {
        Atlassian => ("atlassian", token(json!({"org_id": ORG_ID}))),
        Auth0 => ("auth0", on_its_host(json!({}))),
        Bitwarden => ("bitwarden", on_another(json!({}))),
        Box => ("box", on_its_host(json!({"enterprise_id": ENTERPRISE_ID}))),
        Cloudflare => ("cloudflare", token(json!({"account_id": ACCOUNT_ID}))),
        Confluence => ("confluence", json!({"username": EMAIL, "password": TOKEN})),
        Dropbox => ("dropbox", on_another(json!({"refresh_token": REFRESH_TOKEN}))),
        Duo => ("duo", json!({"with": {"integration_key": INTEGRATION_KEY, "secret_key": SECRET_KEY}})),
        Entra => ("entra", on_another(json!({"tenant_id": TENANT_ID}))),
        GitHub => ("github_audit", token(json!({"org": SLUG}))),
        GitHubEnterprise => ("github_audit", token(json!({"enterprise": SLUG}))),
        GitLab => ("gitlab", token(json!({"group": GROUP_ID}))),
        GoogleWorkspace => {
            ("google_workspace", json!({"with": {"service_account": google_key_file(&token_url), "subject": EMAIL}}))
        }
        HcpTerraform => ("hcp_terraform", json!({"token": TOKEN})),
        Jira => ("jira", json!({"username": EMAIL, "password": TOKEN})),
        JumpCloud => ("jumpcloud", json!({"token": TOKEN})),
        Microsoft365 => ("microsoft365", on_another(json!({"tenant_id": TENANT_ID}))),
        Okta => ("okta", json!({"token": TOKEN})),
        OnePassword => ("1password", json!({"token": TOKEN})),
        OpenAi => ("openai", json!({"token": TOKEN})),
        PagerDuty => ("pagerduty", json!({"token": TOKEN})),
        Slack => ("slack_audit", json!({"token": TOKEN})),
        Snyk => ("snyk", token(json!({"org_id": ORG_ID}))),
        Tailscale => ("tailscale", on_its_host(json!({}))),
        Workday => ("workday", on_its_host(json!({"tenant": WORKDAY_TENANT, "refresh_token": REFRESH_TOKEN}))),
        Zendesk => ("zendesk", on_its_host(json!({}))),
        Zoom => ("zoom", on_another(json!({"account_id": ACCOUNT_ID}))),
    };
    and(json!({"type": "http", "preset": preset, "url": origin}), keys)
}
