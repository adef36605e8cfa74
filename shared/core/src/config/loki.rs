//! The `loki:` block.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::connection::{Connection, Proxy, Tls};
use super::error::{Problem, refuse};
use super::loki_read::{Login, ReadConfig};
use super::values::{Endpoint, Length, Size, is_word};
use crate::model::Secret;

pub(crate) const DEFAULT_SLOTS: u32 = 192;
pub(crate) const DEFAULT_MAX_AGE: Duration = Duration::from_hours(7 * 24);
pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);
const PUSH_PATH: &str = "/loki/api/v1/push";
/// Labels that tell feeds and hours apart, which a fixed value would merge.
pub(crate) const OWN_LABELS: [&str; 5] = ["source", "event_type", "org", "sf_org_id", "slot"];
/// Loki's limit of 15, less `job` and our own.
pub(crate) const MOST_EXTRA_LABELS: usize = 9;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LokiConfig {
    /// The push URL, or the bare base URL.
    pub url: Endpoint,
    /// Sent as `X-Scope-OrgID`.
    pub tenant: Option<String>,
    /// For basic authentication, with `password`.
    pub username: Option<String>,
    /// For basic authentication, with `username`.
    pub password: Option<Secret>,
    /// Sent as `Authorization: Bearer`, in place of basic authentication.
    pub bearer_token: Option<Secret>,
    /// Added to every stream. May replace `job` and `service_name`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The server's `reject_old_samples_max_age`. Older rows stay in the archive, or else go to the quarantine. Default 7d.
    max_age: Option<Length>,
    /// The server's `max_line_size`. Longer lines are cut, and kept whole in the archive, or else in the quarantine. Default 262144.
    pub(super) max_line_bytes: Option<u32>,
    /// How many values the `slot` label takes; 0 leaves it out. Keep it above `max_age` in hours. Default 192.
    slots: Option<u32>,
    /// How many streams one source, or one backfill, may have active in Loki while it catches up. It pauses there. Default 4000.
    max_catch_up_streams: Option<u32>,
    /// False for a server that refuses structured metadata. Default true.
    structured_metadata: Option<bool>,
    /// The most that one run sends, before compression. Default: no limit.
    pub max_bytes_per_second: Option<u64>,
    /// The same for each stream. Below 524288, Loki has no cause to shard it. Default: no limit.
    pub max_stream_bytes_per_second: Option<u64>,
    /// The most that all runs together send in a UTC day, before compression, such as 20GB. With an archive the rest is owed; without one, feeds pause. Default: no limit.
    max_bytes_per_day: Option<Size>,
    /// How long after a push an old entry may still be missing from queries. The audit waits that long for it. Default 2h.
    visible_after: Option<Length>,
    /// How long this Loki keeps entries. The audit does not look for older ones. Default 30d.
    retention: Option<Length>,
    /// Where and as whom the audit queries Loki. Default: as for pushes.
    #[serde(default)]
    pub(super) read: ReadConfig,
    /// A private CA and a client certificate.
    #[serde(default)]
    tls: Tls,
    /// The proxy to go through, such as `http://proxy.example.com:3128`. Default: HTTPS_PROXY or HTTP_PROXY.
    proxy: Option<Proxy>,
    /// True lets a credential go to an `http://` URL that is not loopback.
    #[serde(default)]
    allow_http: bool,
}

impl LokiConfig {
    pub(crate) fn push_url(&self) -> Url {
        let mut url = self.url.0.clone();
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&if path.ends_with("/push") { path } else { path + PUSH_PATH });
        url
    }

    pub(super) fn connection(&self) -> Connection<'_> {
        Connection { tls: &self.tls, proxy: self.proxy.as_ref(), allow_http: self.allow_http }
    }

    pub(crate) fn login(&self) -> Login<'_> {
        let Self { username, password, bearer_token, .. } = self;
        Login { username: username.as_ref(), password: password.as_ref(), bearer_token: bearer_token.as_ref() }
    }

    pub(crate) fn visible_after(&self) -> Duration {
        Length::or(self.visible_after, Duration::from_hours(2))
    }

    pub(crate) fn retention(&self) -> Duration {
        Length::or(self.retention, DEFAULT_RETENTION)
    }

    pub(crate) fn max_age(&self) -> Duration {
        Length::or(self.max_age, DEFAULT_MAX_AGE)
    }

    pub(crate) fn max_line_bytes(&self) -> usize {
        self.max_line_bytes.unwrap_or(262_144) as usize
    }

    pub(crate) fn max_bytes_per_day(&self) -> Option<u64> {
        self.max_bytes_per_day.map(|size| size.0)
    }

    pub(crate) fn slots(&self) -> u32 {
        self.slots.unwrap_or(DEFAULT_SLOTS)
    }

    /// The default leaves 2000 of a default Loki's 5000 to live feeds and other writers.
    /// Leaves this process its share of the limits that it keeps to by itself.
    pub(crate) fn share(&mut self, among: u32) {
        let share = |limit: u64| (limit / u64::from(among.max(1))).max(1);
        self.max_catch_up_streams = u32::try_from(share(self.max_catch_up_streams())).ok();
        self.max_bytes_per_second = self.max_bytes_per_second.map(share);
    }

    pub(crate) fn max_catch_up_streams(&self) -> u64 {
        self.max_catch_up_streams.unwrap_or(4000).into()
    }

    pub(crate) fn structured_metadata(&self) -> bool {
        self.structured_metadata.unwrap_or(true)
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        self.login().validate()?;
        self.login_to_read().validate().map_err(|problem| problem.within("read"))?;
        refuse(
            self.retention().is_zero(),
            "retention",
            "0 would audit nothing; for a Loki that keeps all, use 36500d",
        )?;
        let tenant_is_bad = self.tenant.as_ref().is_some_and(|tenant| !is_word(tenant, "!-_.*'()"));
        refuse(tenant_is_bad, "tenant", "a tenant is made of letters, digits and !-_.*'()")?;
        refuse(self.max_age().is_zero(), "max_age", "0 would refuse every row; use the server's limit")?;
        refuse(self.max_line_bytes() < 128, "max_line_bytes", "this is too small for a line; use 128 or more")?;
        refuse(self.max_catch_up_streams() == 0, "max_catch_up_streams", "0 would send nothing; use 1 or more")?;
        for (key, rate) in [
            ("max_bytes_per_second", self.max_bytes_per_second),
            ("max_stream_bytes_per_second", self.max_stream_bytes_per_second),
            ("max_bytes_per_day", self.max_bytes_per_day()),
        ] {
            refuse(rate == Some(0), key, "0 would send nothing; leave it out for no limit")?;
        }
        for (name, value) in &self.labels {
            let check = || {
                check_label_name(name)?;
                refuse(value.is_empty() || value.len() > 2048, name, "a label's value takes 1 to 2048 bytes")
            };
            check().map_err(|problem| problem.within("labels"))?;
        }
        let too_many = self.extra_labels() > MOST_EXTRA_LABELS;
        refuse(too_many, "labels", "Loki takes 15 labels, which leaves room for 9 here; remove some")
    }

    pub(super) fn extra_labels(&self) -> usize {
        self.labels.keys().filter(|name| !matches!(name.as_str(), "job" | "service_name")).count()
    }

    pub(super) fn warnings(&self) -> Option<Problem> {
        let hours = self.max_age().as_secs().div_ceil(3600);
        (self.slots() != 0 && u64::from(self.slots()) <= hours + 1).then(|| {
            let advice =
                format!("old rows may share a stream with new ones and be quarantined; set `slots` to {}", hours + 24);
            Problem::at("slots", format!("with {} slots and this `max_age`, {advice}", self.slots()))
                .caused_by(&["max_age"])
        })
    }
}

pub(super) fn check_label_name(name: &str) -> Result<(), Problem> {
    let starts_badly = name.starts_with(|first: char| first.is_ascii_digit()) || name.starts_with("__");
    let advice = "a label's name is made of letters, digits and `_`, and starts with neither a digit nor `__`";
    refuse(starts_badly || !is_word(name, "_") || name.len() > 1024, name, advice)?;
    refuse(OWN_LABELS.contains(&name), name, "Tidemark sets this label itself; choose another name")
}
