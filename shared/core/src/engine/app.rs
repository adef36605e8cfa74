//! The handler behind every function and the CLI: from a config to a run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::run::with_grace;
use super::{Budget, Event, FeedReport, Observer, Outcome, Reply, Run};
use crate::config::{BlobLocation, Config, Need, Resolver, SecretCache, Settings, SourceConfig, StateLocation};
use crate::destination::Destination;
use crate::model::time::{TimeExt, until};
use crate::model::{ConfigError, Error};
use crate::net::aws::Aws;
use crate::net::{Http, Runtime};
use crate::source::{BoxedFeed, History, Source, SourceContext, SourceType};
use crate::storage::blobs::{Blobs, FolderBlobs, Purpose, S3Blobs};
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{DynamoStore, FolderStore, MemoryStore, PrintingStore, Store};

/// Salesforce gives a query two minutes.
const SOURCE_PATIENCE: Duration = Duration::from_secs(130);
/// The budget of work that has no deadline.
pub(crate) const NO_HURRY: Duration = Duration::from_hours(30 * 24);

/// One process's worth of Tidemark. Clients, tokens and secrets stay with it between runs.
pub struct App {
    runtime: Runtime,
    pub(super) aws: Aws,
    pub(super) secrets: SecretCache,
    source_types: Vec<Box<dyn SourceType>>,
    /// See [`SourceContext::kept`].
    kept: parking_lot::Mutex<http::Extensions>,
    observer: Option<Arc<dyn Observer>>,
    storage: Option<(Arc<dyn Store>, Arc<dyn Blobs>)>,
    pub(super) archive_blobs: Option<Arc<dyn Blobs>>,
    stop: CancellationToken,
    /// Who acts and why, for the history.
    pub(crate) who: String,
    pub(crate) reason: Option<String>,
}

impl App {
    pub fn new(runtime: Runtime) -> Self {
        let aws = Aws::new(runtime.clone());
        Self {
            runtime,
            aws,
            secrets: SecretCache::default(),
            source_types: Vec::new(),
            kept: Default::default(),
            observer: None,
            storage: None,
            archive_blobs: None,
            stop: CancellationToken::new(),
            who: "tidemark".to_owned(),
            reason: None,
        }
    }

    pub fn with_source_type(mut self, source_type: impl SourceType + 'static) -> Self {
        self.source_types.push(Box::new(source_type));
        self
    }

    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Names who runs this process, and any reason that they give, in the history.
    pub fn run_by(self, who: String, reason: Option<String>) -> Self {
        Self { who, reason, ..self }
    }

    /// Keeps checkpoints and the quarantine here, whatever the config says.
    pub fn with_storage(self, store: Arc<dyn Store>, blobs: Arc<dyn Blobs>) -> Self {
        Self { storage: Some((store, blobs)), ..self }
    }

    /// Keeps the archive here, whatever `archive.url` says.
    pub fn with_archive(self, blobs: Arc<dyn Blobs>) -> Self {
        Self { archive_blobs: Some(blobs), ..self }
    }

    /// After a failure, since one may have been rotated.
    pub(crate) fn forget_secrets(&self) {
        self.secrets.forget();
    }

    pub(crate) fn observer(&self) -> Option<&dyn Observer> {
        self.observer.as_deref()
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// For a client of the service that has this resource.
    pub async fn aws_config_for(&self, arn: &str) -> aws_config::SdkConfig {
        self.aws.config_for(arn).await
    }

    /// Ends every run as its deadline would: what was read is delivered and committed.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// One that [`App::stop`] cancels too.
    pub(crate) fn own_stop(&self) -> CancellationToken {
        self.stop.child_token()
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    /// Waits until `time`, or until [`App::stop`].
    pub async fn rest_until(&self, time: Timestamp) {
        self.stop.run_until_cancelled(self.runtime.clock.sleep(time.elapsed_since(self.runtime.now()))).await;
    }

    /// Each source's name and `every`.
    pub async fn schedules(&self, config: &Config) -> Result<Vec<(String, Duration)>, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::Outline]).await?;
        Ok(settings.sources.iter().map(|source| (source.name.clone(), source.every())).collect())
    }

    /// Reads the config from a path or `s3://bucket/key`.
    pub async fn load_config(&self, origin: &str) -> Result<Config, Error> {
        // A function does this first in each invocation, and no connection can be relied on after its freeze.
        self.runtime.network.forget_connections();
        Ok(Config::load(origin, &self.aws).await?)
    }

    /// Validates what can be validated without the network, and returns the warnings.
    pub async fn check(&self, config: &Config) -> Result<Vec<String>, Error> {
        Ok(config.check(&self.resolver()).await?)
    }

    /// Polls one source once, and returns before `deadline`.
    pub async fn run(&self, config: &Config, event: &Event, deadline: Timestamp) -> Result<Reply, Error> {
        if config.is_paused(&event.source) {
            let error = Some("it has `paused: true`".to_owned());
            let feeds = vec![FeedReport { error, ..FeedReport::idle(&event.source, Outcome::Paused) }];
            return Ok(Reply { source: event.source.clone(), feeds });
        }
        let reply = self.poll(config, event, None, deadline).await;
        if let Err(error @ Error::Config(_)) = &reply {
            self.count_unstarted(config, event, error, deadline).await;
        }
        reply
    }

    pub(crate) async fn poll(
        &self,
        config: &Config,
        event: &Event,
        history: Option<History>,
        deadline: Timestamp,
    ) -> Result<Reply, Error> {
        let name = event.source.as_str();
        let places = [Need::State, Need::Quarantine, Need::QuarantineKey, Need::Loki, Need::Otlp, Need::Archive];
        let needs = [&places[..], &[Need::Source(name), Need::OrgOf(name)]].concat();
        let (mut settings, among) = (self.resolve(config, &needs, deadline).await?, history.map_or(1, |it| it.among));
        settings.loki.iter_mut().for_each(|loki| loki.share(among));
        config.warnings(&settings).iter().for_each(|warning| tracing::warn!("{warning}"));
        let source_config = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let (store, quarantine) = (self.store(&settings).await, self.quarantine(&settings).await);

        let budget = Budget::new(self.runtime.now(), deadline);
        let http = self.source_http(budget.stop_fetching).one_of(among);
        let source = self.source(&settings, source_config, http.clone(), history)?;
        settings.archive.iter().try_for_each(|archive| archive.check_place(&settings.state))?;
        let archive = self.archive(&settings).await;
        let destinations = self.destinations(&settings, archive.is_some(), budget.stop_delivering).await?;
        let keyed = source_config.renamed(history.map_or_else(|| name.to_owned(), |history| history.name_for(name)));
        let run = Run {
            http,
            history,
            only_feed: event.feed.as_deref(),
            may_pause: true,
            shaping: Some(settings.shaping_of(source_config)),
            keeps_bookmarks: history.is_none(),
            archive: archive.as_ref(),
            ..self.run_of(&keyed, &*store, &quarantine, destinations.each(), budget)
        };
        let reply = Box::pin(run.poll(&*source, event.feed.as_deref())).await;
        run.with_grace_until(budget.stop_writing, destinations.finish()).await;
        let reply = reply?;
        if reply.feeds.iter().any(|feed| feed.outcome == Outcome::Failed) || run.hindrances.has_failures() {
            self.secrets.forget();
        }
        Ok(reply)
    }

    /// Runs one feed to its end with no checkpoint, under the settings of the source that is
    /// named, else under the defaults of `type_name`. With no checkpoint it has no chain, and archives nothing.
    pub async fn ship(
        &self,
        config: &Config,
        (type_name, source): (&str, Option<&str>),
        key: &str,
        feed: impl FnOnce(&SourceConfig) -> Result<BoxedFeed, Error>,
    ) -> Result<FeedReport, Error> {
        let deadline = self.runtime.now().plus(NO_HURRY);
        if config.has_archive() && config.receivers().is_empty() {
            let advice = "add `loki:` or `otlp:`, or read the same time with `tidemark backfill`";
            return Err(Error::Usage(format!("`ship` does not archive, and there is no other destination; {advice}")));
        }
        let mut needs = vec![Need::Quarantine, Need::QuarantineKey, Need::Loki, Need::Otlp];
        needs.extend(config.has_allowance().then_some(Need::State));
        let with = |need: Option<_>| Vec::from_iter(needs.iter().copied().chain(need));
        let settings = match self.resolve(config, &with(source.map(Need::Source)), deadline).await {
            Ok(settings) => settings,
            // A file needs no login.
            Err(_) => self.resolve(config, &with(source.map(Need::Shape)), deadline).await?,
        };
        let source = match source {
            Some(name) => settings.source(name).ok_or_else(|| config.no_such_source(name))?.clone(),
            None => SourceConfig::with_defaults(type_name)?,
        };
        let feed = feed(&source)?;
        let budget = Budget::new(self.runtime.now(), deadline);
        let (store, quarantine) = (MemoryStore::default(), self.quarantine(&settings).await);
        let destinations = self.destinations(&settings, false, budget.stop_delivering).await?;
        let turn = self.run_of(&source, &store, &quarantine, destinations.each(), budget).take_turn(key, &feed).await;
        destinations.finish().await;
        Ok(turn?.report)
    }

    pub(super) fn run_of<'a>(
        &'a self,
        source: &'a SourceConfig,
        store: &'a dyn Store,
        quarantine: &'a Quarantine,
        destinations: Vec<&'a dyn Destination>,
        budget: Budget,
    ) -> Run<'a> {
        Run {
            runtime: &self.runtime,
            store,
            quarantine,
            destinations,
            archive: None,
            hindrances: Default::default(),
            queued: Default::default(),
            polling: Default::default(),
            source,
            budget,
            observer: self.observer.as_deref(),
            onlooker: None,
            who: &self.who,
            reason: self.reason.as_deref(),
            shaping: None,
            keeps_bookmarks: false,
            warned: Default::default(),
            http: self.source_http(budget.stop_fetching),
            history: None,
            only_feed: None,
            may_pause: false,
            stop: &self.stop,
        }
    }

    pub(crate) fn source(
        &self,
        settings: &Settings,
        config: &SourceConfig,
        http: Http,
        history: Option<History>,
    ) -> Result<Box<dyn Source>, Error> {
        let http = http.via(settings.route_of(config));
        let context = SourceContext { config, org: settings.org_of(config), http, history, kept: &self.kept };
        self.source_types.iter().find_map(|kind| kind.source(&context)).ok_or_else(|| {
            let (name, function) = (&config.name, config.type_name().replace('_', "-"));
            Error::Usage(format!("this function does not serve the source `{name}`; send it to tidemark-{function}"))
        })
    }

    pub(crate) fn source_http(&self, stop: Timestamp) -> Http {
        Http::new(self.runtime.clone(), stop, SOURCE_PATIENCE)
    }

    /// For a command that has no deadline.
    pub(crate) fn leisurely_http(&self) -> Http {
        self.source_http(self.runtime.now().plus(Duration::from_mins(10)))
    }

    pub(crate) async fn resolve_at_leisure(&self, config: &Config, needs: &[Need<'_>]) -> Result<Settings, Error> {
        self.resolve(config, needs, self.runtime.now().plus(NO_HURRY)).await
    }

    fn resolver(&self) -> Resolver<'_> {
        Resolver { runtime: &self.runtime, aws: &self.aws, cache: &self.secrets }
    }

    pub(super) async fn resolve(
        &self,
        config: &Config,
        needs: &[Need<'_>],
        deadline: Timestamp,
    ) -> Result<Settings, Error> {
        // Early enough for the run to say why it ends.
        let now = self.runtime.now();
        let limit = Budget::new(now, deadline).stop_delivering.max(now.plus(Duration::from_secs(1)));
        let (clock, resolver) = (&*self.runtime.clock, self.resolver());
        let settings = with_grace(clock, &self.stop, limit, Box::pin(config.resolve(needs, &resolver))).await;
        let silent = || ConfigError("the config's secrets could not be read before the deadline".to_owned());
        let settings = settings.ok_or_else(silent)??;
        Ok(settings)
    }

    /// The checkpoints of the config's destination.
    pub(crate) async fn store(&self, settings: &Settings) -> Arc<dyn Store> {
        let all = self.whole_store(settings).await;
        match settings.has_destination() {
            true => all,
            false => Arc::new(PrintingStore { all, blobs: self.quarantine(settings).await.blobs }),
        }
    }

    /// The identity that AWS knows this process by, if it keeps its checkpoints there and AWS says so promptly.
    pub(crate) async fn aws_identity(&self, settings: &Settings) -> Option<String> {
        if self.storage.is_some() || !matches!(settings.state, StateLocation::Table(_)) {
            return None;
        }
        let ask = async { aws_sdk_sts::Client::new(&self.aws.config_for("").await).get_caller_identity().send().await };
        until(&*self.runtime.clock, self.runtime.now().plus(Duration::from_secs(3)), Box::pin(ask)).await?.ok()?.arn
    }

    pub(crate) async fn whole_store(&self, settings: &Settings) -> Arc<dyn Store> {
        if let Some((store, _)) = &self.storage {
            return store.clone();
        }
        match &settings.state {
            StateLocation::Table(table) => Arc::new(DynamoStore::new(self.aws.dynamodb().await.clone(), table.clone())),
            StateLocation::Folder(folder) => Arc::new(FolderStore::new(folder.clone())),
        }
    }

    pub(crate) async fn quarantine(&self, settings: &Settings) -> Quarantine {
        let blobs = match &self.storage {
            Some((_, blobs)) => blobs.clone(),
            None => self.blobs_at(&settings.quarantine, Purpose::Quarantine).await,
        };
        Quarantine::new(self.runtime.clone(), blobs, settings.quarantine_key.clone())
    }

    pub(super) async fn blobs_at(&self, location: &BlobLocation, purpose: Purpose) -> Arc<dyn Blobs> {
        match location {
            BlobLocation::Bucket { bucket, prefix } => {
                Arc::new(S3Blobs::new(self.aws.s3().await.clone(), bucket.clone(), prefix, purpose))
            }
            BlobLocation::Folder(folder) => Arc::new(FolderBlobs(folder.clone(), purpose)),
        }
    }
}
