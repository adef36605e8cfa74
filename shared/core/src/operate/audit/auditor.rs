//! What the looks at one source's feeds share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::config::{Config, Need, Settings, SourceConfig, split_key};
use crate::destination::archive::Archive;
use crate::destination::{Reader, Unread};
use crate::engine::{App, Budget};
use crate::model::Error;
use crate::net::Http;
use crate::operate::health::{keys_of, source_named_in};
use crate::operate::state::Desk;
use crate::source::{Declared, History, Side, Source};
use crate::storage::bookmarks::Bookmarks;
use crate::storage::chain::Chains;

/// What all sources of one audit share.
pub(super) struct Office<'a> {
    pub desk: Desk<'a>,
    /// `None` for a config with no Loki.
    pub loki: Option<Result<Reader, Unread>>,
    /// By key: what checkpoints that have been deleted knew of the archive.
    left_chains: BTreeMap<String, Chains>,
    budget: Budget,
    is_scheduled: bool,
    /// See [`crate::operate::Span::among`].
    pub among: u32,
}

impl<'a> Office<'a> {
    pub(super) async fn open(app: &'a App, config: &Config, budget: Budget, is_scheduled: bool) -> Result<Self, Error> {
        let desk = Desk::to_act(app, config).await?;
        let settings = app.resolve_at_leisure(config, &[Need::LokiRead]).await;
        let loki = match settings.and_then(|settings| app.reader(&settings, budget.stop_fetching)) {
            Ok(Some(reader)) => Some(reader.probe().await.map(|()| reader)),
            Ok(None) => None,
            // It must show in `status`.
            Err(error @ Error::Config(_)) if is_scheduled => Some(Err(Unread::Failed(error.to_string()))),
            Err(error) => return Err(error),
        };
        let mut left_chains = BTreeMap::new();
        let lives = if config.has_archive() { Bookmarks::all(&desk.bucket).await? } else { BTreeMap::new() };
        for (key, _) in lives.into_iter().filter(|(_, lives)| lives.has_left_chains) {
            left_chains.insert(key.clone(), Bookmarks::new(&desk.bucket, &key).left_chains().await?);
        }
        Ok(Self { desk, loki, left_chains, budget, is_scheduled, among: 1 })
    }

    pub(super) async fn auditor_of(&'a self, config: &Config, name: &str) -> Result<Auditor<'a>, Error> {
        let places = [Need::State, Need::Quarantine, Need::QuarantineKey, Need::Loki, Need::Otlp, Need::Archive];
        let (app, needs) = (self.desk.app, [&places[..], &[Need::Source(name), Need::OrgOf(name)]].concat());
        let settings = app.resolve_at_leisure(config, &needs).await?;
        settings.archive.iter().try_for_each(|archive| archive.check_place(&settings.state))?;
        Ok(Auditor {
            app,
            desk: &self.desk,
            loki: self.loki.as_ref(),
            left_chains: &self.left_chains,
            budget: self.budget,
            is_scheduled: self.is_scheduled,
            source: settings.source(name).ok_or_else(|| config.no_such_source(name))?.clone(),
            archive: app.archive(&settings).await,
            http: app.source_http(self.budget.stop_fetching).one_of(self.among),
            listings: Mutex::default(),
            settings,
        })
    }

    /// The keys of a source's feeds. A wildcard's own stands for those that it has yet to look for.
    pub(super) fn keys_of(&self, name: &str) -> Vec<String> {
        let Some(source) = self.desk.settings.source(name) else { return Vec::new() };
        let mut keys = keys_of(source, &self.desk.items);
        let has_listed = self.desk.checkpoint(name).last_drained().is_some();
        keys.retain(|key| !(source.settings.has_wildcard() && key == name && has_listed));
        keys
    }
}

pub(super) struct Auditor<'a> {
    pub app: &'a App,
    pub desk: &'a Desk<'a>,
    pub loki: Option<&'a Result<Reader, Unread>>,
    left_chains: &'a BTreeMap<String, Chains>,
    pub budget: Budget,
    pub is_scheduled: bool,
    pub settings: Settings,
    pub source: SourceConfig,
    pub archive: Option<Archive>,
    pub http: Http,
    /// The latest ranges, since one listing of files serves every feed.
    pub listings: Mutex<Vec<(History, Arc<dyn Source>)>>,
}

/// One feed.
pub(super) struct Subject {
    pub key: String,
    /// Those of its backfills and its repairs.
    pub other_keys: Vec<String>,
    pub left_chains: Vec<Chains>,
    pub declared: Declared,
    pub witness: Witness,
    /// Whether a wildcard has yet to find it.
    pub is_undiscovered: bool,
}

/// What says which records there are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Witness {
    Source,
    Archive,
    None,
}

impl Auditor<'_> {
    pub(super) fn subject(&self, key: &str) -> Result<Subject, Error> {
        let source = self.app.source(&self.settings, &self.source, self.http.clone(), None)?;
        let feed = source.feed(split_key(key).1).ok_or_else(|| Error::Usage(format!("there is no feed `{key}`")))?;
        let is_own = |other: &str| source_named_in(other) == self.source.name && split_key(other).1 == split_key(key).1;
        let backfills = self.desk.items.keys().filter(|other| Side::of(other) == Some(Side::Backfill) && is_own(other));
        let declared = feed.0.declared();
        Ok(Subject {
            key: key.to_owned(),
            other_keys: backfills.cloned().chain([Side::Repair.name_for(key)]).collect(),
            left_chains: self.left_chains.iter().filter(|(key, _)| is_own(key)).map(|(_, it)| it.clone()).collect(),
            witness: self.witness_of(key, &declared),
            is_undiscovered: false,
            declared,
        })
    }

    fn witness_of(&self, key: &str, declared: &Declared) -> Witness {
        let is_too_dear = declared.limits.is_rationed && self.is_scheduled;
        let can_be_read = !is_too_dear && self.source.settings.backfilling(split_key(key).1).is_possible();
        // A token misses no late record, and reading it again costs days of records for each span.
        let is_not_worth_it = declared.is_token() && (self.is_scheduled || declared.limits.is_rationed);
        match &self.archive {
            Some(_) if !can_be_read || is_not_worth_it && self.reader().is_some() => Witness::Archive,
            _ if can_be_read => Witness::Source,
            _ => Witness::None,
        }
    }

    pub(super) fn reader(&self) -> Option<&Reader> {
        self.loki?.as_ref().ok()
    }

    pub(super) fn now(&self) -> Timestamp {
        self.app.runtime().now()
    }

    pub(super) fn presentable(&self, error: impl std::fmt::Display) -> String {
        self.app.runtime().presentable(error.to_string().as_bytes(), 500)
    }
}

impl Subject {
    pub(super) fn retention(&self) -> Option<Duration> {
        self.declared.retention.or(self.declared.limits.age).filter(|_| self.witness == Witness::Source)
    }
}
