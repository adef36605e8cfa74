//! From a config's blocks to the destinations themselves.

use std::time::Duration;

use jiff::Timestamp;

use super::{App, Run};
use crate::config::{Config, LOKI, Need, OTLP, Settings};
use crate::destination::archive::{Archive, Signer};
use crate::destination::{Allowance, Destination, Loki, Otlp, Reader, Refused, Stdout};
use crate::model::time::until;
use crate::model::{ConfigError, Entry, Error, Fault, StorageError};
use crate::net::Http;
use crate::storage::blobs::Purpose;
use crate::storage::quarantine::{Content, Origin, Quarantine};

const PATIENCE: Duration = Duration::from_secs(30);
/// Loki gives a query a minute.
const QUERY_PATIENCE: Duration = Duration::from_secs(70);

/// Those that entries are sent to. Loki comes first, since it hides the repeats that another's failure brings.
pub(crate) struct Destinations(Vec<Box<dyn Destination>>);

impl Destinations {
    pub(crate) fn each(&self) -> Vec<&dyn Destination> {
        self.0.iter().map(|destination| &**destination).collect()
    }

    pub(crate) async fn finish(&self) {
        for destination in &self.0 {
            destination.finish().await;
        }
    }
}

impl Run<'_> {
    pub(super) fn waiting_for_delivery(&self) -> Fault {
        let name = |it: &&dyn Destination| match it.name() {
            LOKI => "Loki",
            OTLP => "the OTLP receiver",
            other => other,
        };
        let names =
            if self.archive.is_some() { vec!["the archive"] } else { self.destinations.iter().map(name).collect() };
        Fault::OutOfTime(format!("waiting for {} or the quarantine", names.join(", ")))
    }
}

impl App {
    /// `are_archived` says whether the archive has the entries that they will be given.
    pub(crate) async fn destinations(
        &self,
        settings: &Settings,
        are_archived: bool,
        stop: Timestamp,
    ) -> Result<Destinations, Error> {
        if !settings.has_destination() {
            return Ok(Destinations(vec![Box::new(Stdout::new(std::io::stdout()))]));
        }
        let allowance = match settings.loki.as_ref().and_then(|loki| loki.max_bytes_per_day()) {
            Some(most) => Some(Allowance::new(self.runtime().clone(), self.whole_store(settings).await, most)),
            None => None,
        };
        let loki = self.loki(settings, are_archived, allowance, stop)?;
        Ok(Destinations(loki.into_iter().chain(self.otlp(settings, stop)).collect()))
    }

    fn loki(
        &self,
        settings: &Settings,
        are_archived: bool,
        allowance: Option<Allowance>,
        stop: Timestamp,
    ) -> Result<Option<Box<dyn Destination>>, Error> {
        let Some(config) = &settings.loki else { return Ok(None) };
        let http = Http::new(self.runtime().clone(), stop, PATIENCE).via(settings.route_of_loki());
        let loki = Loki::new(config, http, are_archived, allowance);
        Ok(Some(Box::new(loki.map_err(|fault| ConfigError(format!("loki: {fault}")))?)))
    }

    /// It takes [`Need::LokiRead`].
    pub(crate) fn reader(&self, settings: &Settings, stop: Timestamp) -> Result<Option<Reader>, Error> {
        let http = Http::new(self.runtime().clone(), stop, QUERY_PATIENCE).via(settings.route_of_loki());
        let reader = settings.loki.as_ref().map(|config| Reader::new(config, http)).transpose();
        Ok(reader.map_err(|fault| ConfigError(format!("loki.read: {fault}")))?)
    }

    fn otlp(&self, settings: &Settings, stop: Timestamp) -> Option<Box<dyn Destination>> {
        let http = Http::new(self.runtime().clone(), stop, PATIENCE).via(settings.route_of_otlp());
        Some(Box::new(Otlp::new(settings.otlp.as_ref()?, http)))
    }

    /// It has a signer only if its key has been resolved.
    pub(crate) async fn archive(&self, settings: &Settings) -> Option<Archive> {
        let config = settings.archive.as_ref()?;
        let blobs = match &self.archive_blobs {
            Some(blobs) => blobs.clone(),
            None => self.blobs_at(&config.url, Purpose::Archive).await,
        };
        let signer = match &config.kms_key {
            Some(key) => Some(Signer::with_kms(aws_sdk_kms::Client::new(&self.aws.config_for(key).await), key)),
            None => config.signing_key().map(Signer::with_key),
        };
        Some(Archive { blobs, signer, keep: config.keep() })
    }

    /// Sends lines about Tidemark itself to `loki` or `otlp`. They take nothing of a day's allowance.
    pub(crate) async fn push_own(
        &self,
        config: &Config,
        name: &str,
        entries: Vec<Entry>,
        deadline: Timestamp,
    ) -> Result<(), Fault> {
        let (need, who) = if name == OTLP { (Need::Otlp, "the OTLP receiver") } else { (Need::Loki, "Loki") };
        let destination = self.resolve(config, &[need], deadline).await.and_then(|settings| match name {
            OTLP => Ok(self.otlp(&settings, deadline)),
            _ => self.loki(&settings, false, None, deadline),
        });
        let Some(destination) = destination.map_err(|error| Fault::Failed(error.to_string()))? else { return Ok(()) };
        let sent = until(&*self.runtime().clock, deadline, destination.send(&entries, self.runtime().now())).await;
        let sent =
            sent.unwrap_or_else(|| Err(Fault::Failed(format!("{who} did not answer in time; check `{name}.url`"))));
        let refusal = sent.inspect_err(|_| self.secrets.forget())?.refused.pop();
        refusal.map_or(Ok(()), |refused| {
            Err(Fault::Failed(format!("{}; check the server's limits and clock", refused.reason)))
        })
    }
}

/// Keeps entries in the quarantine, marked for the destination that they were refused `by`.
pub(crate) async fn set_aside(
    quarantine: &Quarantine,
    origin: Origin,
    by: &dyn Destination,
    Refused { reason, entries }: Refused,
) -> Result<(), StorageError> {
    let destination = Some(by.name()).filter(|name| *name != LOKI).map(str::to_owned);
    quarantine
        .put_plain(origin, &reason, Content::Entries { entries, config_labels: by.own_labels(), destination })
        .await
}
