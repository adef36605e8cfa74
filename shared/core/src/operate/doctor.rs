//! Live checks of everything that a run depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Preview;
use crate::config::{Config, LOKI, Need, OrgConfig, split_key};
use crate::destination::Reader;
use crate::engine::App;
use crate::model::time::{TimeExt, until};
use crate::model::{Entry, Error, Fault, Level, Setback, StorageError, counted};
use crate::net::Http;
use crate::source::{Finding, Verdict};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{Acquired, Claim, Written, unchanged};

const PROBE: &[u8] = b"probe";
const PATIENCE: Duration = Duration::from_mins(3);

/// A hold is left out, since the feed itself may have been confirmed past it.
fn findings_in(Preview { feeds, unmatched, .. }: Preview) -> impl Iterator<Item = Finding> {
    let failures = feeds.into_iter().filter(|feed| !feed.is_held);
    let failures = failures.filter_map(|feed| Some(Finding::of(&feed.key, Err(feed.error?))));
    failures.chain(unmatched.into_iter().map(|it| Finding::warning(&it.setting, it.detail)))
}

impl App {
    /// Checks the store, the quarantine, each destination, and every org and source or `only` one, and moves no cursor.
    /// `report` gets the subject and each finding as it comes.
    pub async fn doctor(
        &self,
        config: &Config,
        only: Option<&str>,
        examine_org: impl AsyncFn(&str, &OrgConfig, Http) -> Vec<Finding>,
        mut report: impl FnMut(&str, Finding),
    ) {
        let mut tell = |subject: &str, findings: Result<Vec<Finding>, Error>| {
            for finding in findings.unwrap_or_else(|error| vec![Finding::of("config", Err(error))]) {
                report(
                    subject,
                    Finding { detail: self.runtime().presentable(finding.detail.as_bytes(), 1000), ..finding },
                );
            }
        };
        tell("state", Ok(vec![Finding::of("lease", self.probe_store(config).await)]));
        tell("quarantine", Ok(vec![Finding::of("write", self.probe_quarantine(config).await)]));
        if config.prints_entries() {
            let advice = "there is no `loki:` block, so entries go to standard output; add one, and Loki gets them too";
            tell(LOKI, Ok(vec![Finding::warning("push", advice.to_owned())]));
        }
        for name in config.receivers() {
            tell(name, Ok(vec![self.probe_receiver(config, name).await]));
        }
        if config.has_loki() {
            tell(LOKI, self.probe_reading(config).await.map(|finding| vec![finding]));
        }
        if config.has_archive() {
            tell("archive", self.probe_archive(config).await);
        }
        let settings = self.resolve_at_leisure(config, &[Need::Outline]).await.ok();
        let org = only.and_then(|name| settings.as_ref().and_then(|all| Some(all.org_of(all.source(name)?)?.0)));
        let health = self.health(config).await.map(|health| health.feeds).unwrap_or_default();
        for name in config.org_names().filter(|name| only.is_none() || org == Some(name)) {
            let findings = async {
                let settings = self.resolve_at_leisure(config, &[Need::Org(name)]).await?;
                let http = self.leisurely_http();
                let org = settings.orgs.get(name).map(|org| examine_org(name, org, http.via(org.route(name))));
                Ok(futures::future::OptionFuture::from(org).await.unwrap_or_default())
            };
            tell(&format!("org {name}"), findings.await);
        }
        let mut fields_seen = self.fields_seen(config).await.unwrap_or_default();
        let mut notes = BTreeMap::<&str, BTreeSet<&String>>::new();
        health.iter().for_each(|feed| notes.entry(&feed.source).or_default().extend(&feed.notes));
        for name in config.source_names().into_iter().filter(|name| only.is_none_or(|only| only == *name)) {
            let subject = format!("source {name}");
            tell(&subject, self.examine_source(config, name, fields_seen.remove(name).unwrap_or_default()).await);
            tell(&subject, Ok(self.too_old_at_first(config, name).await.unwrap_or_default()));
            let notes = notes.remove(name).into_iter().flatten();
            tell(&subject, Ok(notes.map(|note| Finding::warning("checkpoint", note.clone())).collect()));
        }
    }

    /// What a first run would put in the quarantine. A config that cannot be read is reported by the other checks.
    async fn too_old_at_first(&self, config: &Config, name: &str) -> Option<Vec<Finding>> {
        let settings = self.resolve_at_leisure(config, &[Need::Loki, Need::Source(name)]).await.ok()?;
        let loki = settings.loki.as_ref().filter(|_| !config.has_archive())?;
        let warnings = settings.source(name)?.starts_beyond(loki.max_age()).into_iter();
        Some(
            warnings
                .map(|it| Finding::warning(it.path.first().map_or("start", |key| key), it.message.to_string()))
                .collect(),
        )
    }

    /// By source, the transforms' fields that its runs have met.
    async fn fields_seen(&self, config: &Config) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
        let store = self.store(&self.resolve_at_leisure(config, &[Need::State]).await?).await;
        let mut seen = BTreeMap::<String, BTreeSet<String>>::new();
        for (key, item) in store.scan().await? {
            seen.entry(split_key(&key).0.to_owned()).or_default().extend(Checkpoint::from_item(&item).fields_seen);
        }
        Ok(seen)
    }

    async fn examine_source(&self, config: &Config, name: &str, seen: BTreeSet<String>) -> Result<Vec<Finding>, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::Source(name), Need::OrgOf(name)]).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let lacks_key = source.hides_values() && settings.quarantine_key.is_none();
        let may_miss = source.settings.names_fields() || source.shapes().any(|shape| shape.names_fields());
        let source = self.source(&settings, source, self.leisurely_http(), None)?;
        let findings = until(&*self.runtime().clock, self.runtime().now().plus(PATIENCE), source.examine()).await;
        let mut findings = findings
            .unwrap_or_else(|| vec![Finding::of("read", Err("no answer in 3m; check the URL and the network"))]);
        if may_miss && findings.iter().all(|finding| finding.verdict != Verdict::Failed) {
            let preview = self.preview_knowing(config, (name, None), 1, seen);
            match until(&*self.runtime().clock, self.runtime().now().plus(PATIENCE), preview).await {
                Some(preview) => findings.extend(findings_in(preview?)),
                None => findings.push(Finding::warning(
                    "settings",
                    format!("they were not all tried in 3m; use `tidemark preview {name} --feed FEED`"),
                )),
            }
        }
        if lacks_key {
            let advice =
                "they hide values, so a record that cannot be parsed would stop its feed; set `quarantine_key`";
            findings.push(Finding::warning("transforms", advice.to_owned()));
        }
        Ok(findings)
    }

    async fn probe_store(&self, config: &Config) -> Result<String, Error> {
        let store = self.store(&self.resolve_at_leisure(config, &[Need::State]).await?).await;
        let (owner, now) = (self.runtime().unique_id(), self.runtime().now());
        let key = format!("doctor/{owner}");
        let strange =
            || Error::Usage("a conditional write was refused for no reason; is `state` really DynamoDB?".to_owned());
        let Acquired::Taken(item) = store.acquire(&key, &Claim { owner, now, until: now.plus(PATIENCE) }).await? else {
            return Err(strange());
        };
        let mut checkpoint = Checkpoint::from_item(&item);
        checkpoint.release();
        let written = store.write(&key, checkpoint.to_item(), &unchanged(&item, &["lease_owner"])).await;
        store.delete(&key).await?;
        if written? != Written::Done {
            return Err(strange());
        }
        Ok(format!("took and released a lease; it has {}", counted(store.scan().await?.len() as u64, "checkpoint")))
    }

    async fn probe_quarantine(&self, config: &Config) -> Result<String, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::Quarantine, Need::QuarantineKey]).await?;
        let quarantine = self.quarantine(&settings).await;
        let name = format!("doctor/{}", self.runtime().unique_id());
        quarantine.blobs.add(&name, PROBE.into()).await?;
        let read = quarantine.blobs.get(&name).await?;
        quarantine.blobs.delete(&name).await?;
        if read.as_deref() != Some(PROBE) {
            let cause = "an object did not read back as it was written; check `quarantine` and any proxy";
            return Err(StorageError::new(Setback::Lasting, cause.to_owned()).into());
        }
        Ok(format!("wrote, read and removed an object; {} are set aside", quarantine.names().await?.len()))
    }

    async fn probe_archive(&self, config: &Config) -> Result<Vec<Finding>, Error> {
        let archive = self.open_archive(config, Need::Archive).await?;
        let written = archive.probe(&self.runtime().unique_id()).await;
        let written =
            written.map(|()| "wrote and read an object under doctor/, and a second write was refused".to_owned());
        let signed = match &archive.signer {
            Some(signer) => {
                Finding::of("signature", signer.prove().await.map(|()| format!("signed by {}", signer.id())))
            }
            None => {
                let advice =
                    "whoever can write the archive and the checkpoints can forge them; set `archive.signing_key`";
                Finding::warning("signature", format!("manifests are not signed, so {advice} or `kms_key`"))
            }
        };
        Ok(vec![Finding::of("write", written), signed])
    }

    /// Shipping needs no reading, so a refusal is only a warning.
    async fn probe_reading(&self, config: &Config) -> Result<Finding, Error> {
        let settings = self.resolve_at_leisure(config, &[Need::LokiRead]).await?;
        let reader = self.reader(&settings, self.runtime().now().plus(Duration::from_secs(30)))?;
        Ok(match futures::future::OptionFuture::from(reader.as_ref().map(Reader::probe)).await {
            Some(Err(why)) => Finding::warning("query", format!("Loki cannot be audited: {why}")),
            _ => Finding::of("query", Ok::<_, Error>("Loki answered a query, so it can be audited".to_owned())),
        })
    }

    async fn probe_receiver(&self, config: &Config, name: &str) -> Finding {
        let now = self.runtime().now();
        let entry = Entry::own(
            now,
            ("doctor", "doctor"),
            Level::Info,
            &serde_json::json!({"message": "a test from tidemark doctor"}),
        );
        let pushed: Result<(), Fault> =
            self.push_own(config, name, vec![entry], now.plus(Duration::from_secs(30))).await;
        let who = if name == LOKI { "Loki" } else { "the receiver" };
        Finding::of("push", pushed.map(|()| format!("{who} took a line with source=\"doctor\"")))
    }
}
