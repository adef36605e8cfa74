//! The products that there are stand-ins for.

use super::vendors::{self, Vendor};
use super::{Doubt, Trap};

/// Whose audit log it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Product {
    /// An organisation's `events-stream`.
    Atlassian,
    Auth0,
    Bitwarden,
    Box,
    Cloudflare,
    Confluence,
    Dropbox,
    Duo,
    Entra,
    /// An organisation's log. An event whose number is a multiple of five, and that is under a day old when it is
    /// added, is a Git event: it is listed only on request, and kept for seven days.
    GitHub,
    /// An enterprise's log, with Git events as for `GitHub`.
    GitHubEnterprise,
    /// The same events at the paths of the instance, a group and a project.
    GitLab,
    GoogleWorkspace,
    HcpTerraform,
    Jira,
    JumpCloud,
    Microsoft365,
    Okta,
    OnePassword,
    OpenAi,
    PagerDuty,
    Slack,
    /// The same events at the paths of an organisation and a group.
    Snyk,
    Tailscale,
    Workday,
    Zendesk,
    Zoom,
}

impl Product {
    pub const ALL: [Self; 27] = [
        Self::Atlassian,
        Self::Auth0,
        Self::Bitwarden,
        Self::Box,
        Self::Cloudflare,
        Self::Confluence,
        Self::Dropbox,
        Self::Duo,
        Self::Entra,
        Self::GitHub,
        Self::GitHubEnterprise,
        Self::GitLab,
        Self::GoogleWorkspace,
        Self::HcpTerraform,
        Self::Jira,
        Self::JumpCloud,
        Self::Microsoft365,
        Self::Okta,
        Self::OnePassword,
        Self::OpenAi,
        Self::PagerDuty,
        Self::Slack,
        Self::Snyk,
        Self::Tailscale,
        Self::Workday,
        Self::Zendesk,
        Self::Zoom,
    ];

    /// The names of its logs. A vendor with one log calls it `""`.
    pub fn streams(self) -> &'static [&'static str] {
        self.vendor().streams
    }

    /// Where it gives out access tokens, if it does.
    pub fn token_path(self) -> Option<String> {
        (self.vendor().login_paths)().into_iter().next()
    }

    /// Whether events of this stream have a status or result field that [`super::Event::failed`] sets.
    ///
    /// Some other streams give a failed event another action, such as `login_failure`, and the rest ignore it.
    pub fn shows_failure(self, stream: &str) -> bool {
        self.vendor().streams_with_status.contains(&stream)
    }

    /// How long it keeps events, if it is known to drop them.
    pub fn days_kept(self) -> Option<i64> {
        self.vendor().days_kept
    }

    /// Whether it pages by tokens that can go stale, and not by offsets, ids or times.
    pub fn cursors_expire(self) -> bool {
        self.vendor().cursors_expire
    }

    /// What [`super::Saas::flip`] takes.
    pub fn doubts(self) -> &'static [Doubt] {
        self.vendor().doubts
    }

    /// What [`super::Saas::play`] takes.
    pub fn traps(self) -> &'static [Trap] {
        self.vendor().traps
    }

    pub(super) fn vendor(self) -> &'static Vendor {
        match self {
            Self::Atlassian => &vendors::atlassian::VENDOR,
            Self::Auth0 => &vendors::auth0::VENDOR,
            Self::Bitwarden => &vendors::bitwarden::VENDOR,
            Self::Box => &vendors::box_events::VENDOR,
            Self::Cloudflare => &vendors::cloudflare::VENDOR,
            Self::Confluence => &vendors::confluence::VENDOR,
            Self::Dropbox => &vendors::dropbox::VENDOR,
            Self::Duo => &vendors::duo::VENDOR,
            Self::Entra => &vendors::entra::VENDOR,
            Self::GitHub => &vendors::github::VENDOR,
            Self::GitHubEnterprise => &vendors::github::ENTERPRISE,
            Self::GitLab => &vendors::gitlab::VENDOR,
            Self::GoogleWorkspace => &vendors::google_workspace::VENDOR,
            Self::HcpTerraform => &vendors::hcp_terraform::VENDOR,
            Self::Jira => &vendors::jira::VENDOR,
            Self::JumpCloud => &vendors::jumpcloud::VENDOR,
            Self::Microsoft365 => &vendors::microsoft_365::VENDOR,
            Self::Okta => &vendors::okta::VENDOR,
            Self::OnePassword => &vendors::one_password::VENDOR,
            Self::OpenAi => &vendors::openai::VENDOR,
            Self::PagerDuty => &vendors::pagerduty::VENDOR,
            Self::Slack => &vendors::slack::VENDOR,
            Self::Snyk => &vendors::snyk::VENDOR,
            Self::Tailscale => &vendors::tailscale::VENDOR,
            Self::Workday => &vendors::workday::VENDOR,
            Self::Zendesk => &vendors::zendesk::VENDOR,
            Self::Zoom => &vendors::zoom::VENDOR,
        }
    }
}
