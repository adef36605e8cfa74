//! The config file: parsed and checked as a whole, with references resolved only where a run needs them.

mod apexlog;
mod archive;
mod audit;
mod common;
mod connection;
mod cosmos;
mod de;
mod digests;
mod error;
mod eventlogfile;
mod first_run;
mod home;
mod http;
mod keys;
mod limits;
mod loki;
mod loki_read;
mod objects;
mod org;
mod otlp;
mod overlap;
mod pubsub;
mod references;
mod schema;
mod sent;
mod settings;
mod shape;
mod source;
#[cfg(test)]
mod terraform;
#[cfg(test)]
mod tests;
mod timing;
mod types;
mod values;
mod yaml;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use self::apexlog::ApexLogConfig;
pub(crate) use self::archive::ArchiveConfig;
pub(crate) use self::audit::AuditConfig;
pub use self::connection::needs_allow_http;
pub use self::cosmos::{CosmosConfig, CosmosStart, EntraConfig};
pub(crate) use self::digests::Digests;
pub use self::error::Problem;
pub use self::eventlogfile::{EventLogFileConfig, Interval};
pub use self::http::{
    Fetch, Fields, HttpConfig, HttpSource, ItemOrder, MarkType, Method, Paging, PagingType, Preset, ReplyFormat,
    SentTime, TimeFormat, TokenAs, UNTIL, Watermark,
};
pub(crate) use self::keys::split_key;
pub use self::limits::LimitsConfig;
pub(crate) use self::loki::{DEFAULT_MAX_AGE, DEFAULT_RETENTION, DEFAULT_SLOTS, LokiConfig};
pub(crate) use self::loki_read::Login;
pub use self::objects::{ObjectConfig, ObjectKind, ObjectsConfig};
pub use self::org::{OrgConfig, OrgLogin};
pub(crate) use self::otlp::OtlpConfig;
pub use self::pubsub::{PubSubConfig, QuietTopics};
pub(crate) use self::references::{Resolver, SecretCache};
pub use self::schema::schema;
pub(crate) use self::settings::{LOKI, OTLP, Settings};
pub use self::source::SourceConfig;
pub use self::timing::{Sweeps, Timing};
pub use self::types::{Backfilling, FirstRead, IdentityBasis, LineKind, SharedKeys, SourceSettings, TypeRow};
pub(crate) use self::types::{OF_ACCOUNT, type_names};
pub use self::values::Endpoint;
pub(crate) use self::values::{BlobLocation, StateLocation};
use self::yaml::Node;
use crate::model::ConfigError;
use crate::model::{chain, did_you_mean};
use crate::net::aws::Aws;

const LARGEST_FILE: usize = 1 << 20;
/// The keys that say which feeds a source has, and when they are due.
const OUTLINE: [&str; 8] =
    ["org", "every", "stall_after", "expect_every", "event_types", "exclude", "objects", "topics"];

/// A config file that has been parsed and checked.
pub struct Config {
    origin: String,
    /// The folder that the file lies in.
    home: Option<PathBuf>,
    root: Node,
    types: Vec<TypeRow>,
    /// With no reference resolved.
    outline: Settings,
}

/// A part of the file whose references are to be resolved.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    State,
    Quarantine,
    QuarantineKey,
    /// Without `loki.read`, which only the audit is given.
    Loki,
    LokiRead,
    Otlp,
    Archive,
    /// Where the archive is and how long it is kept, without its key.
    ArchivePlace,
    Source(&'a str),
    /// What this source makes of its records, without its credentials.
    Shape(&'a str),
    /// What gives this source's entries their labels and metadata, beside `loki:`. It takes in no secret.
    Labels(&'a str),
    /// The part of `loki:` that shows in an entry.
    LokiLabels,
    /// The org that this source uses.
    OrgOf(&'a str),
    Org(&'a str),
    /// Which feeds every source has, and when they are due. It takes in no secret.
    Outline,
}

impl Config {
    /// Where the config is looked for when nothing names it.
    pub const DEFAULT_ORIGIN: &str = "tidemark.yaml";

    /// `origin` names the file in errors.
    pub fn parse(origin: &str, bytes: &[u8]) -> Result<Self, ConfigError> {
        Self::parse_among(origin, bytes, types::SHIPPED)
    }

    /// The same, with another table of source types.
    pub fn parse_among(origin: &str, bytes: &[u8], types: &[TypeRow]) -> Result<Self, ConfigError> {
        if bytes.len() > LARGEST_FILE {
            return Err(ConfigError(format!("{origin}: the config is over the limit of 1 MB; is it the right file?")));
        }
        let mut root =
            yaml::parse(&crate::decode::text::decode(bytes)).map_err(|problem| located(origin, None, &problem))?;
        let syntax = references::slots(&mut root).iter().try_for_each(references::Slot::check_syntax);
        match syntax.and_then(|()| Settings::read(&root, types)) {
            Ok(outline) => Ok(Self { origin: origin.to_owned(), home: None, root, types: types.to_vec(), outline }),
            Err(problem) => {
                let problem = references::deciding(&mut root, &problem).unwrap_or(problem);
                Err(located(origin, Some(&root), &problem))
            }
        }
    }

    /// `TIDEMARK_CONFIG`, if it is set.
    pub fn origin_from_environment() -> Option<String> {
        std::env::var("TIDEMARK_CONFIG").ok().filter(|origin| !origin.is_empty())
    }

    /// For a caller that must not wait: `None` unless it is a valid config in a plain file.
    pub fn read_if_at_hand(origin: &str) -> Option<Self> {
        home::folder_of(origin.as_ref())?;
        Self::parse(origin, &read_limited(origin.as_ref()).ok()?).ok()
    }

    /// Reads a path or `s3://bucket/key`.
    pub(crate) async fn load(origin: &str, aws: &Aws) -> Result<Self, ConfigError> {
        let bytes = match values::bucket_and_key(origin) {
            Some((bucket, key)) => Box::pin(download(aws, bucket, key)).await,
            None => read_limited(origin.as_ref()).map_err(|error| error.to_string()),
        };
        let advice = "name a file or s3://bucket/key with --config or TIDEMARK_CONFIG";
        let bytes =
            bytes.map_err(|cause| ConfigError(format!("cannot read the config {origin}: {cause}; {advice}")))?;
        Self { home: home::folder_of(origin.as_ref()), ..Self::parse(origin, &bytes)? }.relocated()
    }

    /// Lays the environment's places and KMS key over the file's, so that a deployment need not rewrite it.
    fn relocated(mut self) -> Result<Self, ConfigError> {
        let has_archive = self.has_archive();
        let has_key = ["signing_key", "kms_key"].iter().any(|key| self.root.at(["archive", key]).is_some());
        let variables: [(&[&str], _, _); 4] = [
            (&["state"], "TIDEMARK_STATE", true),
            (&["quarantine"], "TIDEMARK_QUARANTINE", true),
            (&["archive", "url"], "TIDEMARK_ARCHIVE", has_archive),
            (&["archive", "kms_key"], "TIDEMARK_ARCHIVE_KMS_KEY", has_archive && !has_key),
        ];
        for (path, variable, applies) in variables {
            let Some(value) = std::env::var(variable).ok().filter(|it| applies && !it.is_empty()) else { continue };
            // A relative folder is meant from where the variable was set.
            let folder =
                std::path::absolute(&value).ok().filter(|_| !value.contains(":/") && !path.contains(&"kms_key"));
            self.root.set_text(path, folder.map_or(value, |folder| folder.display().to_string()));
            self.outline = Settings::read(&self.root, &self.types)
                .map_err(|problem| ConfigError(format!("{variable}: {}", problem.message)))?;
        }
        Ok(self)
    }

    /// The sources' names, in the order of the file.
    pub fn source_names(&self) -> Vec<&str> {
        self.outline.sources.iter().map(|source| source.name.as_str()).collect()
    }

    /// A source's own settings, with no reference resolved.
    pub fn source_settings<T: SourceSettings>(&self, name: &str) -> Option<&T> {
        self.outline.source(name)?.settings()
    }

    pub(crate) fn org_names(&self) -> impl Iterator<Item = &str> {
        self.outline.orgs.keys().map(String::as_str)
    }

    /// Whether `monitor.per_feed_metrics` is set.
    pub fn has_per_feed_metrics(&self) -> bool {
        self.outline.monitor.per_feed_metrics
    }

    /// Whether `monitor.per_source_metrics` is on.
    pub fn has_per_source_metrics(&self) -> bool {
        self.outline.monitor.per_source_metrics != Some(false)
    }

    pub(crate) fn is_paused(&self, source: &str) -> bool {
        self.outline.source(source).is_some_and(SourceConfig::is_paused)
    }

    /// Whether the source's own block has this dotted key.
    pub(crate) fn is_written(&self, source: &str, key: &str) -> bool {
        self.root.at(["sources", source].into_iter().chain(key.split('.'))).is_some()
    }

    /// Whether a reference needs AWS, so that one which fails may only have met an outage.
    pub fn has_secrets_in_aws(&self) -> bool {
        references::slots(&mut self.root.clone()).iter().any(references::Slot::needs_aws)
    }

    /// `monitor.every`.
    pub fn monitor_every(&self) -> std::time::Duration {
        self.outline.monitor.every()
    }

    /// `audit.every`, unless the audit is off or has nothing to read.
    pub fn audit_every(&self) -> Option<std::time::Duration> {
        self.scheduled_audit().map(AuditConfig::every)
    }

    pub(crate) fn scheduled_audit(&self) -> Option<&AuditConfig> {
        self.outline.audit.as_ref().filter(|_| self.has_loki() || self.has_archive())
    }

    pub(crate) fn has_loki(&self) -> bool {
        self.outline.loki.is_some()
    }

    /// The keys of the feeds that the file names, and whether a wildcard may find more.
    pub fn named_keys(&self, source: &str) -> (Vec<String>, bool) {
        let keys = |source: &SourceConfig| (source.keys(&Default::default()), source.settings.has_wildcard());
        self.outline.source(source).map(keys).unwrap_or_default()
    }

    /// The names of the sources of one `type`.
    pub fn sources_of_type(&self, type_name: &str) -> Vec<&str> {
        let sources = self.outline.sources.iter().filter(|source| source.type_name() == type_name);
        sources.map(|source| source.name.as_str()).collect()
    }

    /// Whether entries go to standard output, for want of a destination.
    pub fn prints_entries(&self) -> bool {
        !self.outline.has_destination()
    }

    pub fn has_archive(&self) -> bool {
        self.outline.archive.is_some()
    }

    /// Where the monitor's lines go, for a message.
    pub fn health_destination(&self) -> &'static str {
        if self.outline.loki.is_some() { "Loki" } else { "the OTLP receiver" }
    }

    /// Whether `loki.max_bytes_per_day` is set.
    pub(crate) fn has_allowance(&self) -> bool {
        self.outline.loki.as_ref().is_some_and(|loki| loki.max_bytes_per_day().is_some())
    }

    /// Which of `loki` and `otlp` are set.
    pub fn receivers(&self) -> Vec<&'static str> {
        self.outline.receivers()
    }

    /// The error for a name that is no source's, with the nearest that is.
    pub fn no_such_source(&self, name: &str) -> crate::model::Error {
        let names = self.source_names();
        let (hint, known) = (did_you_mean(name, names.iter().copied()), names.join(", "));
        crate::model::Error::Usage(format!("{} has no source `{name}`{hint}; it has: {known}", self.origin))
    }

    /// The settings with `needs` resolved. The other parts must not be used.
    pub(crate) async fn resolve(&self, needs: &[Need<'_>], resolver: &Resolver<'_>) -> Result<Settings, ConfigError> {
        let mut root = self.part_for(needs).unwrap_or_else(|| self.root.clone());
        let paths = needs.iter().flat_map(|need| match *need {
            Need::State => vec![vec!["state"]],
            Need::Quarantine => vec![vec!["quarantine"]],
            Need::QuarantineKey => vec![vec!["quarantine_key"]],
            Need::Loki => {
                let keys = self.root.get(LOKI).map_or(&[][..], Node::entries).iter().map(|(key, _)| &*key.name);
                keys.filter(|key| *key != "read").map(|key| vec![LOKI, key]).collect()
            }
            Need::LokiRead => vec![vec![LOKI]],
            Need::Otlp => vec![vec![OTLP]],
            Need::Archive => vec![vec!["archive"]],
            Need::ArchivePlace => ["url", "keep"].map(|key| vec!["archive", key]).into(),
            Need::Source(name) => vec![vec!["sources", name]],
            Need::Shape(name) => ["transforms", "metadata_fields", "labels", "common", "sample"]
                .map(|key| vec!["sources", name, key])
                .into(),
            Need::Labels(name) => {
                let environments = self.org_names().map(|org| vec!["orgs", org, "environment"]);
                environments.chain(["org", "metadata_fields", "labels"].map(|key| vec!["sources", name, key])).collect()
            }
            Need::LokiLabels => {
                ["labels", "slots", "structured_metadata", "max_line_bytes"].map(|key| vec![LOKI, key]).into()
            }
            Need::Org(name) => vec![vec!["orgs", name]],
            Need::OrgOf(_) => Vec::new(),
            Need::Outline => {
                self.source_names().into_iter().flat_map(|name| OUTLINE.map(|key| vec!["sources", name, key])).collect()
            }
        });
        let read = |root: &Node| Settings::read(root, &self.types).map_err(|problem| self.error(&problem));
        self.fill(&mut root, &paths.collect::<Vec<_>>(), resolver).await?;
        let mut settings = read(&root)?;
        // Which org a source uses may itself have been a reference.
        let orgs = needs.iter().filter_map(|need| match need {
            Need::OrgOf(name) => Some(vec!["orgs", settings.org_of(settings.source(name)?)?.0]),
            _ => None,
        });
        if self.fill(&mut root, &orgs.collect::<Vec<_>>(), resolver).await? {
            settings = read(&root)?;
        }
        let needs_storage = needs.iter().any(|need| matches!(need, Need::State | Need::Quarantine));
        if let Some(home) = self.home.as_ref().filter(|_| needs_storage) {
            settings.settle_in(home, &self.source_names()).await?;
        }
        if let (Some(home), Some(ArchiveConfig { url: BlobLocation::Folder(folder), .. })) =
            (&self.home, &mut settings.archive)
        {
            *folder = home.join(&folder);
        }
        Ok(settings)
    }

    /// The file without the other sources and orgs, if `needs` are about one, so that work on each in turn stays linear.
    fn part_for(&self, needs: &[Need<'_>]) -> Option<Node> {
        let (source, org) = needs.iter().find_map(|need| match *need {
            Need::Source(name) | Need::Shape(name) => Some((Some(name), None)),
            Need::Org(name) => Some((None, Some(name))),
            _ => None,
        })?;
        let block = source.and_then(|name| self.root.get("sources")?.get(name));
        // Feeds that only a reference names have not been checked against those of the others.
        let has_unknown_feeds =
            OUTLINE.iter().any(|key| block.and_then(|it| it.get(key)).is_some_and(Node::has_reference));
        if has_unknown_feeds || needs.iter().any(|need| matches!(need, Need::Outline)) {
            return None;
        }
        let org = org.or_else(|| Some(self.outline.org_of(self.outline.source(source?)?)?.0));
        let only =
            |wanted: Option<&str>, all: &Node| all.filtered(|name, node| (Some(name) == wanted).then(|| node.clone()));
        Some(self.root.filtered(|key, node| match key {
            "sources" => Some(only(source, node)),
            "orgs" => Some(only(org, node)),
            _ => Some(node.clone()),
        }))
    }

    /// False if there is no reference under these paths.
    async fn fill(&self, root: &mut Node, paths: &[Vec<&str>], resolver: &Resolver<'_>) -> Result<bool, ConfigError> {
        let mut slots = if paths.is_empty() { Vec::new() } else { references::slots(root) };
        slots.retain(|slot| paths.iter().any(|path| slot.path.iter().take(path.len()).eq(path)));
        for slot in &mut slots {
            resolver.fill(slot).await.flatten().map_err(|problem| self.error(&problem))?;
        }
        Ok(!slots.is_empty())
    }

    /// Checks the file again with the references that need no network. Returns the warnings.
    pub(crate) async fn check(&self, resolver: &Resolver<'_>) -> Result<Vec<String>, ConfigError> {
        let (mut root, mut warnings) = (self.root.clone(), Vec::new());
        for mut slot in references::slots(&mut root).into_iter().filter(|slot| !slot.needs_aws()) {
            // The config may be meant for another machine, where the variable or the file exists.
            let filled = resolver.fill(&mut slot).await.map_err(|problem| self.error(&problem))?;
            warnings.extend(filled.err().map(|problem| self.error(&problem).0));
        }
        let settings = Settings::read(&root, &self.types).map_err(|problem| self.error(&problem))?;
        self.require_some_source()?;
        warnings.extend(self.warnings(&settings));
        // Not among those of every poll, since they matter only to a feed's first.
        warnings.extend(settings.starts_beyond_loki(&root).iter().map(|problem| self.error(problem).0));
        Ok(warnings)
    }

    /// Fails for a file with nothing to poll.
    pub fn require_some_source(&self) -> Result<(), ConfigError> {
        let advice = "there is nothing to poll; add a source under `sources:`";
        error::refuse(self.outline.sources.is_empty(), "sources", advice).map_err(|problem| self.error(&problem))
    }

    pub(crate) fn warnings(&self, settings: &Settings) -> Vec<String> {
        settings.warnings().iter().map(|problem| self.error(problem).0).collect()
    }

    fn error(&self, problem: &Problem) -> ConfigError {
        located(&self.origin, Some(&self.root), problem)
    }
}

/// Any YAML file, with each scalar as the text that was written, references included.
pub fn yaml_as_json(origin: &str, bytes: &[u8]) -> Result<serde_json::Value, ConfigError> {
    let root = yaml::parse(&crate::decode::text::decode(bytes)).map_err(|problem| located(origin, None, &problem))?;
    Ok(root.to_json())
}

#[cfg(test)]
pub(crate) fn read_block<T: serde::de::DeserializeOwned>(text: &str) -> T {
    de::read(&yaml::parse(text).unwrap()).unwrap()
}

fn located(origin: &str, root: Option<&Node>, problem: &Problem) -> ConfigError {
    let path = root.map_or_else(|| problem.path.clone(), |root| root.as_written(&problem.path, problem.causes));
    let problem = &Problem { path, ..problem.clone() };
    let line = problem.line.or(root.map(|root| root.line_of(&problem.path))).unwrap_or(1);
    ConfigError(format!("{origin}:{line}: {problem}"))
}

/// Stops a little past the limit, so that a huge or endless file is refused at once.
fn read_limited(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

async fn download(aws: &Aws, bucket: &str, key: &str) -> Result<Vec<u8>, String> {
    let get = aws.s3().await.get_object().bucket(bucket).key(key).range(format!("bytes=0-{LARGEST_FILE}"));
    let object = get.send().await.map_err(|error| chain(&error))?;
    Ok(object.body.collect().await.map_err(|error| chain(&error))?.to_vec())
}
