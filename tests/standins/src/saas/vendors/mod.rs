//! What sets each vendor apart.

pub(super) mod atlassian;
pub(super) mod auth0;
pub(super) mod bitwarden;
pub(super) mod box_events;
pub(super) mod cloudflare;
pub(super) mod confluence;
pub(super) mod dropbox;
pub(super) mod duo;
pub(super) mod entra;
pub(super) mod github;
pub(super) mod gitlab;
pub(super) mod google_workspace;
pub(super) mod hcp_terraform;
pub(super) mod jira;
pub(super) mod jumpcloud;
pub(super) mod microsoft_365;
pub(super) mod okta;
pub(super) mod one_password;
pub(super) mod openai;
pub(super) mod pagerduty;
pub(super) mod slack;
pub(super) mod snyk;
pub(super) mod tailscale;
pub(super) mod workday;
pub(super) mod zendesk;
pub(super) mod zoom;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::borrowed::WriteItem;
use super::call::Call;
use super::log::SortKey;
use super::meter::{Headers, Limit, Usage};
use super::refusal::{Answer, Checked, Refusal};
use super::{Doubt, Trap};

pub(super) struct Vendor {
    pub streams: &'static [&'static str],
    pub streams_with_status: &'static [&'static str],
    pub doubts: &'static [Doubt],
    pub traps: &'static [Trap],
    pub sort_key: SortKey,
    pub days_kept: Option<i64>,
    pub cursors_expire: bool,
    pub cursor_lifetime: Option<SignedDuration>,
    /// For a vendor whose listing is in [`crate::api`].
    pub borrowed: Option<WriteItem>,
    /// The usual token endpoint comes first.
    pub login_paths: fn() -> Vec<String>,
    pub log_in: fn(&mut Call) -> Answer,
    /// Checks the credentials of any other request.
    pub admit: fn(&mut Call) -> Checked,
    /// Answers a request that is admitted and within the rate limit.
    pub serve: fn(&mut Call) -> Answer,
    pub error: fn(&Refusal) -> Value,
    pub limit: Option<Limit>,
    pub throttled: fn(&Call, &Usage) -> Refusal,
    /// Sent with every reply that counts against the limit.
    pub rate_headers: fn(&Call, &Usage) -> Headers,
}

impl Vendor {
    /// What holds unless a vendor says otherwise.
    const USUAL: Self = Self {
        streams: &[""],
        streams_with_status: &[],
        doubts: &[],
        traps: &[],
        sort_key: SortKey::Time(3),
        days_kept: None,
        cursors_expire: false,
        cursor_lifetime: None,
        borrowed: None,
        login_paths: Vec::new,
        log_in: |_| Err(Refusal::wrong(404, "Not Found")),
        admit: |call| call.admit_api_token("Bearer"),
        serve: |_| Err(Refusal::wrong(404, "Not Found")),
        error: |refusal| json!({"message": refusal.why}),
        limit: None,
        throttled: |_, _| Refusal::expected(429, "Too many requests"),
        rate_headers: |_, _| Vec::new(),
    };

    pub(super) fn stream(&self, name: &str) -> Option<usize> {
        self.streams.iter().position(|stream| *stream == name)
    }
}

/// For a vendor whose way of throttling is not known.
fn bare_429(_: &Call, _: &Usage) -> Refusal {
    Refusal::expected(429, "Too many requests").body(Value::Null)
}
