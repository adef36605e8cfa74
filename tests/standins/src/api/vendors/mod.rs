//! Five audit-log APIs, as their documentation describes them. A parameter that is not modelled is refused.

mod cloudflare;
mod github;
mod okta;
mod one_password;
mod slack;

use http::Method;
use jiff::SignedDuration;

use super::listing::Call;
use super::{Auth, Edge, Quota, QuotaHeaders, Refusal, Settings};
use crate::Reply;

/// Whose API it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Okta,
    GitHub,
    Slack,
    OnePassword,
    Cloudflare,
}

impl Vendor {
    pub const ALL: [Self; 5] = [Self::Okta, Self::GitHub, Self::Slack, Self::OnePassword, Self::Cloudflare];

    /// The credential that [`Self::settings`] asks for.
    pub const TOKEN: &str = "xoxp-vendor-token-7Hq2";

    /// The vendor's own behaviour and limits.
    pub fn settings(self) -> Settings {
        let (calls, minutes, status, headers) = match self {
            // Okta's limit depends on the plan.
            Self::Okta => (60, 1, 429, QuotaHeaders::Okta),
            Self::GitHub => (1750, 60, 403, QuotaHeaders::GitHub),
            Self::Slack => (50, 1, 429, QuotaHeaders::RetryAfter),
            Self::OnePassword => (600, 1, 429, QuotaHeaders::RetryAfter),
            Self::Cloudflare => (1200, 5, 429, QuotaHeaders::Cloudflare),
        };
        let scheme = if self == Self::Okta { "SSWS" } else { "Bearer" };
        Settings {
            vendor: Some(self),
            method: if self == Self::OnePassword { Method::POST } else { Method::GET },
            auth: Auth::Header("authorization".into(), format!("{scheme} {}", Self::TOKEN)),
            since: Some(Edge::Inclusive),
            until: Some(Edge::Exclusive),
            page_size: usize::MAX,
            quota: Some(Quota { calls, window: SignedDuration::from_mins(minutes), status, headers }),
            ..Settings::default()
        }
    }

    /// Where items are listed.
    pub fn path(self) -> &'static str {
        match self {
            Self::Okta => "/api/v1/logs",
            Self::GitHub => "/orgs/example/audit-log",
            Self::Slack => "/audit/v1/logs",
            Self::OnePassword => "/api/v2/auditevents",
            Self::Cloudflare => "/client/v4/accounts/023e105f/logs/audit",
        }
    }

    /// The field that holds an item's id, as a string.
    pub fn id_field(self) -> &'static str {
        match self {
            Self::Okta | Self::OnePassword => "uuid",
            Self::GitHub => "_document_id",
            Self::Slack | Self::Cloudflare => "id",
        }
    }

    pub(super) fn list(self, call: &Call) -> Result<Reply, Refusal> {
        match self {
            Self::Okta => okta::list(call),
            Self::GitHub => github::list(call),
            Self::Slack => slack::list(call),
            Self::OnePassword => one_password::list(call),
            Self::Cloudflare => cloudflare::list(call),
        }
    }
}
