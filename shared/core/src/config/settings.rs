//! The whole file, typed and checked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::archive::ArchiveConfig;
use super::audit::AuditConfig;
use super::connection::{Connection, InClear};
use super::de::{UNRESOLVED, read};
use super::error::{Problem, refuse};
use super::loki::{LokiConfig, MOST_EXTRA_LABELS};
use super::org::OrgConfig;
use super::otlp::OtlpConfig;
use super::shape::PerType;
use super::source::SourceConfig;
use super::types::TypeRow;
use super::values::{BlobLocation, Length, StateLocation, is_word};
use super::yaml::{Node, Yaml};
use crate::model::{Secret, did_you_mean};
use crate::net::Route;
use crate::shape::{LabelRule, Shape};

/// A destination's name is that of its block.
pub(crate) const LOKI: &str = "loki";
pub(crate) const OTLP: &str = "otlp";

const ALSO_LOKIS: &str = "this is also under `loki.labels`; remove one";

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    /// `dynamodb://TABLE`, or a folder, which is taken from where this file lies. Default `.tidemark/state`.
    state: Option<StateLocation>,
    /// `s3://BUCKET/PREFIX`, or a folder, likewise. Default `.tidemark/quarantine`.
    quarantine: Option<BlobLocation>,
    /// A secret. Where a source's transforms hide values, bytes that cannot be parsed are kept encrypted with it.
    quarantine_key: Option<Secret>,
    /// Sends entries to Grafana Loki. With none of `loki`, `otlp` and `archive`, they are printed on standard output.
    loki: Option<LokiConfig>,
    /// Sends entries to an OpenTelemetry backend, over OTLP/HTTP.
    otlp: Option<OtlpConfig>,
    /// Keeps every record in S3 or a folder, before any other destination gets it.
    archive: Option<ArchiveConfig>,
    /// Salesforce connections, by name.
    #[serde(default)]
    orgs: BTreeMap<String, OrgConfig>,
    /// True lets any two sources of one org take the same events.
    #[serde(default)]
    allow_overlap: bool,
    /// The monitor function.
    #[serde(default)]
    monitor: Monitor,
    /// The scheduled audit, which is on wherever there is a `loki` or an `archive`. `false` turns it off.
    #[serde(default, rename = "audit")]
    #[schemars(with = "Option<AuditConfig>")]
    _audit: IgnoredAny,
    /// What to poll, by name.
    #[serde(default, rename = "sources")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    _sources: BTreeMap<String, IgnoredAny>,
}

/// The `monitor:` block.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Monitor {
    /// Its schedule, under `run --watch` and in the Terraform module. Default 5m.
    every: Option<Length>,
    /// True also writes CloudWatch metrics for each feed. Each is billed.
    #[serde(default)]
    pub per_feed_metrics: bool,
    /// False leaves out CloudWatch's metrics by source and by org, which are billed. No alarm needs them. Default true.
    pub per_source_metrics: Option<bool>,
}

impl Monitor {
    pub(super) fn every(&self) -> Duration {
        Length::or(self.every, Duration::from_mins(5))
    }
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub monitor: Monitor,
    /// `None` if it is turned off.
    pub audit: Option<AuditConfig>,
    pub state: StateLocation,
    pub quarantine: BlobLocation,
    pub quarantine_key: Option<Secret>,
    pub loki: Option<LokiConfig>,
    pub otlp: Option<OtlpConfig>,
    pub archive: Option<ArchiveConfig>,
    pub orgs: BTreeMap<String, OrgConfig>,
    /// In the order of the file.
    pub sources: Vec<SourceConfig>,
    in_clear: Vec<InClear>,
}

impl Settings {
    pub(super) fn read(root: &Node, types: &[TypeRow]) -> Result<Self, Problem> {
        let file: File = read(root)?;
        if root
            .get("monitor")
            .is_some_and(|block| block.entries().iter().any(|(_, node)| matches!(node.value, Yaml::Reference { .. })))
        {
            return Err(Problem::at("monitor", "the deployment reads this block too, so it takes no references"));
        }
        let sources = root.get("sources").map_or(&[][..], Node::entries).iter().map(|(key, node)| {
            SourceConfig::read(&key.name, node, types).map_err(|problem| problem.within(&key.name).within("sources"))
        });
        let mut settings = Self {
            state: file.state.unwrap_or_else(|| StateLocation::Folder(".tidemark/state".into())),
            quarantine: file.quarantine.unwrap_or_else(|| BlobLocation::Folder(".tidemark/quarantine".into())),
            quarantine_key: file.quarantine_key,
            loki: file.loki,
            otlp: file.otlp,
            archive: file.archive,
            monitor: file.monitor,
            audit: AuditConfig::read(root.get("audit")).map_err(|problem| problem.within("audit"))?,
            orgs: file.orgs,
            sources: sources.collect::<Result<_, _>>()?,
            in_clear: Vec::new(),
        };
        settings.in_clear = settings.urls_in_clear(root);
        settings.validate()?;
        settings.settle_overlap(file.allow_overlap).map(|()| settings)
    }

    fn validate(&self) -> Result<(), Problem> {
        let is_never = self.monitor.every.is_some_and(|every| every.0.is_zero());
        refuse(is_never, "every", "0 is no schedule; use a duration such as 5m")
            .map_err(|problem| problem.within("monitor"))?;
        if let Some(loki) = &self.loki {
            loki.validate().and_then(|()| loki.connection().validate()).map_err(|problem| problem.within("loki"))?;
        }
        self.otlp.iter().try_for_each(OtlpConfig::validate).map_err(|problem| problem.within("otlp"))?;
        self.archive.iter().try_for_each(ArchiveConfig::validate).map_err(|problem| problem.within("archive"))?;
        for (name, org) in &self.orgs {
            let check = || {
                refuse(!is_word(name, "_-."), name, "an org's name is made of letters, digits, `_`, `-` and `.`")?;
                let has_label = self.loki.as_ref().is_some_and(|loki| loki.labels.contains_key("environment"));
                let is_in_use = || self.sources.iter().any(|it| self.org_of(it).is_some_and(|(used, _)| used == name));
                refuse(has_label && org.environment.is_some() && is_in_use(), "environment", ALSO_LOKIS)
                    .map_err(|problem| problem.within(name))?;
                org.validate().and_then(|()| org.connection().validate()).map_err(|problem| problem.within(name))
            };
            check().map_err(|problem| problem.within("orgs"))?;
        }
        for source in &self.sources {
            self.validate_source(source).map_err(|problem| problem.within(&source.name).within("sources"))?;
        }
        self.in_clear.iter().try_for_each(InClear::refuse_a_credential)
    }

    fn validate_source(&self, source: &SourceConfig) -> Result<(), Problem> {
        source.settings.connection().map_or(Ok(()), Connection::validate)?;
        let has_environment = self.org_of(source).is_some_and(|(_, org)| org.environment.is_some());
        for layer in source.layers() {
            let in_place = |problem| layer.place.iter().rev().fold(problem, Problem::within);
            self.validate_layer(layer, has_environment).map_err(in_place)?;
        }
        let Some(wanted) = source.settings.org().filter(|_| self.org_of(source).is_none()) else { return Ok(()) };
        let names = || self.orgs.keys().map(String::as_str);
        let known = names().collect::<Vec<_>>().join(", ");
        let message = match wanted {
            _ if self.orgs.is_empty() => "this source needs a Salesforce connection; add one under `orgs:`".to_owned(),
            Some(UNRESOLVED) => return Ok(()),
            Some(name) => format!("there is no org `{name}`{}; use one of: {known}", did_you_mean(name, names())),
            None => format!("there are several orgs; set `org` to one of: {known}"),
        };
        Err(Problem::at("org", message))
    }

    fn validate_layer(&self, layer: &PerType, has_environment: bool) -> Result<(), Problem> {
        let (Some(loki), rules) = (&self.loki, layer.label_rules()) else { return Ok(()) };
        let is_idle = !loki.structured_metadata() && layer.metadata_fields.iter().flatten().next().is_some();
        let advice = "this has no effect while `loki.structured_metadata` is false; remove one of them";
        refuse(is_idle, "metadata_fields", advice)?;
        let too_many = rules.len() + loki.extra_labels() + usize::from(has_environment) > MOST_EXTRA_LABELS;
        let advice = "with `loki.labels` these pass Loki's limit of 15 labels; remove some";
        refuse(too_many, "labels", advice).map_err(|problem| problem.caused_by(&["loki.labels"]))?;
        let check = |LabelRule { name, field, .. }: &LabelRule| {
            refuse(loki.labels.contains_key(name), field, ALSO_LOKIS)?;
            refuse(has_environment && name == "environment", field, "the org sets `environment` too; remove one")
        };
        rules.iter().try_for_each(check).map_err(|problem| problem.within("labels"))
    }

    pub(crate) fn has_destination(&self) -> bool {
        self.loki.is_some() || self.otlp.is_some() || self.archive.is_some()
    }

    /// The names of the destinations that entries are sent to. The archive is not among them.
    pub(crate) fn receivers(&self) -> Vec<&'static str> {
        let all = [(LOKI, self.loki.is_some()), (OTLP, self.otlp.is_some())];
        all.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
    }

    pub(crate) fn source(&self, name: &str) -> Option<&SourceConfig> {
        self.sources.iter().find(|source| source.name == name)
    }

    pub(crate) fn org_of(&self, source: &SourceConfig) -> Option<(&str, &OrgConfig)> {
        let found = match source.settings.org()? {
            Some(name) => self.orgs.get_key_value(name),
            None => self.orgs.first_key_value().filter(|_| self.orgs.len() == 1),
        };
        found.map(|(name, org)| (name.as_str(), org))
    }

    /// Changes when a record of this source would get other labels, metadata or another line.
    pub(crate) fn shaping_of(&self, source: &SourceConfig) -> String {
        let of_shape = |shape: Shape| {
            let labels = Vec::from_iter(shape.labels.iter().map(|rule| (&rule.field, &rule.allowed)));
            serde_json::json!([labels, shape.metadata_fields, shape.notes()]).to_string()
        };
        let loki = self.loki.as_ref().map(|loki| (&loki.labels, loki.slots(), loki.structured_metadata()));
        let org = self.org_of(source).map(|(name, org)| (name, &org.environment));
        let all = serde_json::json!([source.name, loki, org, BTreeSet::from_iter(source.shapes().map(of_shape))]);
        let longest_line = self.loki.as_ref().and_then(|loki| loki.max_line_bytes).unwrap_or_default();
        format!("{:08x}", xxhash_rust::xxh3::xxh3_64_with_seed(all.to_string().as_bytes(), longest_line.into()) as u32)
    }

    /// The keys that a source connects by, its own or its org's, and the block that holds them.
    fn connection_of<'a>(&'a self, source: &'a SourceConfig) -> Option<(String, Connection<'a>)> {
        let own = source.settings.connection().map(|own| (format!("sources.{}", source.name), own));
        own.or_else(|| self.org_of(source).map(|(name, org)| org.named_connection(name)))
    }

    pub(crate) fn route_of(&self, source: &SourceConfig) -> Route {
        self.connection_of(source).map(|(block, connection)| connection.route(block)).unwrap_or_default()
    }

    pub(crate) fn route_of_loki(&self) -> Route {
        self.loki.as_ref().map(|loki| loki.connection().route("loki".to_owned())).unwrap_or_default()
    }

    pub(crate) fn route_of_otlp(&self) -> Route {
        self.otlp.as_ref().map(|otlp| otlp.connection().route("otlp".to_owned())).unwrap_or_default()
    }

    fn urls_in_clear(&self, root: &Node) -> Vec<InClear> {
        let otlp = self.otlp.iter().filter_map(|otlp| {
            let has_credential = otlp.has_credential(root.get("otlp"));
            InClear::of(&["otlp", "url"], &otlp.url, ("otlp".to_owned(), otlp.connection()), has_credential)
        });
        let loki = self.loki.iter().flat_map(|loki| {
            let (block, reads_as) = (|| ("loki".to_owned(), loki.connection()), loki.login_to_read().has_credential());
            let has_credential = loki.login().has_credential() || reads_as && loki.read.url.is_none();
            let read =
                loki.read.url.as_ref().and_then(|url| InClear::of(&["loki", "read", "url"], url, block(), reads_as));
            InClear::of(&["loki", "url"], &loki.url, block(), has_credential).into_iter().chain(read)
        });
        let orgs = self.orgs.iter().filter_map(|(name, org)| {
            InClear::of(&["orgs", name, "login_url"], &org.login_url, org.named_connection(name), true)
        });
        let sources = self.sources.iter().flat_map(|source| {
            let plain = source.settings.endpoints().into_iter().filter(|(_, endpoint)| endpoint.0.scheme() == "http");
            plain.filter_map(move |(key, endpoint)| {
                let written = root.get("sources").and_then(|sources| sources.get(&source.name));
                let has_credential = source.settings.sends_a_credential(written);
                let path = Vec::from_iter(["sources", &source.name].into_iter().chain(key.split('.')));
                InClear::of(&path, endpoint, self.connection_of(source)?, has_credential)
            })
        });
        loki.chain(otlp).chain(orgs).chain(sources).collect()
    }

    /// Legal, but probably not meant.
    pub(super) fn warnings(&self) -> Vec<Problem> {
        let loki = self.loki.iter().flat_map(LokiConfig::warnings).map(|problem| problem.within("loki"));
        self.in_clear.iter().map(InClear::warning).chain(loki).collect()
    }
}
