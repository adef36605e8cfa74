//! Looking into the quarantine, and sending what it holds once more.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::checkpoint::Checkpoint;
use crate::config::{Config, Need};
use crate::quarantine::{Content, Parcel, Quarantine, id_in};
use crate::sink::Sink;
use crate::{App, Error, Fault};

/// One object of the quarantine, without its content.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ParcelSummary {
    pub id: String,
    pub feed: String,
    /// `entries`, `record` or `unreadable`; `unknown` for an object that this release cannot read.
    pub kind: &'static str,
    /// 0 where the source's bytes could not be read as records.
    pub records: u64,
    pub at: Option<Timestamp>,
    pub position: String,
    pub reason: String,
}

impl ParcelSummary {
    fn new(name: &str, parcel: &Result<Parcel, String>) -> Self {
        let id = id_in(name).to_owned();
        let Parcel { feed, position, reason, at, content, .. } = match parcel {
            Ok(parcel) => parcel,
            Err(why) => {
                let (feed, position) =
                    (crate::disk::key_in(name.rsplit('/').nth(1).unwrap_or_default()), String::new());
                return Self { id, feed, kind: "unknown", records: 0, at: None, position, reason: why.clone() };
            }
        };
        let (kind, records) = match content {
            Content::Entries { entries, .. } => ("entries", entries.len() as u64),
            Content::Record { .. } => ("record", 1),
            Content::Unreadable { .. } => ("unreadable", 0),
        };
        Self {
            id,
            feed: feed.clone(),
            kind,
            records,
            at: Some(*at),
            position: position.clone(),
            reason: reason.clone(),
        }
    }
}

/// What became of one object in a replay.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Replayed {
    pub id: String,
    pub feed: String,
    pub delivered: u64,
    /// Why some or all of it is still in the quarantine.
    pub kept: Option<String>,
}

impl App {
    /// Oldest first.
    pub async fn quarantine_list(&self, config: &Config) -> Result<Vec<ParcelSummary>, Error> {
        use futures::{StreamExt, TryStreamExt};
        let quarantine = self.quarantine(&self.resolve_at_leisure(config, &[Need::Quarantine]).await?).await;
        let summary = async |name: String| {
            Ok::<_, Error>(quarantine.get(&name).await?.map(|parcel| ParcelSummary::new(&name, &parcel)))
        };
        let summaries: Vec<_> =
            futures::stream::iter(quarantine.names().await?).map(summary).buffered(8).try_collect().await?;
        let mut summaries: Vec<ParcelSummary> = summaries.into_iter().flatten().collect();
        summaries.sort_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
        Ok(summaries)
    }

    /// An object as it is stored, even if it is damaged, or with `bare` only the source's bytes or the entries' lines.
    pub async fn quarantine_show(&self, config: &Config, id: &str, bare: bool) -> Result<Vec<u8>, Error> {
        let quarantine = self.quarantine(&self.resolve_at_leisure(config, &[Need::Quarantine]).await?).await;
        let name = find(&quarantine.names().await?, id)?;
        let gone = || Error::Usage(format!("{id} has just been removed"));
        if !bare {
            return quarantine.blobs.get(&name).await?.ok_or_else(gone);
        }
        match quarantine.get(&name).await?.ok_or_else(gone)?.map_err(Error::Usage)?.content {
            Content::Entries { entries, .. } => {
                Ok(entries.into_iter().flat_map(|entry| (entry.line + "\n").into_bytes()).collect())
            }
            Content::Record { bytes } | Content::Unreadable { bytes, .. } => bytes.into_bytes().map_err(Error::Usage),
        }
    }

    /// Sends the objects named, or all, under today's Loki settings, and removes what was delivered.
    pub async fn quarantine_replay(&self, config: &Config, ids: &[String]) -> Result<Vec<Replayed>, Error> {
        if config.prints_entries() {
            return Err(Error::Usage(
                "a replay removes what it sends, so it needs a `loki:` block to send it to".to_owned(),
            ));
        }
        let settings = self.resolve_at_leisure(config, &[Need::State, Need::Quarantine, Need::Loki]).await?;
        let (store, quarantine) = (self.store(&settings).await, self.quarantine(&settings).await);
        let sink = self.sink(&settings, Timestamp::MAX)?;
        // Counted before the listing, so that what a poll sets aside meanwhile stays flagged.
        let counts: BTreeMap<String, u64> = store
            .scan()
            .await?
            .into_iter()
            .map(|(key, item)| (key, Checkpoint::from_item(&item).quarantined))
            .collect();
        let all = quarantine.names().await?;
        let chosen: BTreeSet<String> = if ids.is_empty() {
            all.into_iter().collect()
        } else {
            ids.iter().map(|id| find(&all, id)).collect::<Result<_, _>>()?
        };

        let mut results: Vec<Replayed> = Vec::new();
        let mut outage = None;
        for name in chosen {
            let Some(parcel) = quarantine.get(&name).await? else { continue };
            let ParcelSummary { id, feed, .. } = ParcelSummary::new(&name, &parcel);
            let (delivered, kept) = match (parcel, &outage) {
                (Err(why), _) => (0, Some(why)),
                (_, Some(fault)) => (0, Some(format!("not tried: {fault}"))),
                (Ok(parcel), None) => self
                    .replay(&name, parcel, &quarantine, &sink)
                    .await
                    .unwrap_or_else(|fault| (0, Some(outage.insert(fault).to_string()))),
            };
            results.push(Replayed { id, feed, delivered, kept });
        }

        let left = self.quarantine_list(config).await?;
        for (key, count) in counts {
            let is_emptied = !left.iter().any(|parcel| parcel.feed == key && parcel.kind != "unreadable");
            // A flag for objects that are not there may be for records that are nowhere.
            if is_emptied && count > 0 && results.iter().any(|result| result.feed == key) {
                self.edit(&*store, &key, |checkpoint| {
                    checkpoint.quarantined_acked = checkpoint.quarantined_acked.max(count.min(checkpoint.quarantined));
                    Ok(())
                })
                .await?;
            }
        }
        Ok(results)
    }

    async fn replay(
        &self,
        name: &str,
        parcel: Parcel,
        quarantine: &Quarantine,
        sink: &Sink,
    ) -> Result<(u64, Option<String>), Fault> {
        let Content::Entries { mut entries, config_labels } = parcel.content else {
            let advice = format!(
                "it holds the source's bytes, not entries; `tidemark quarantine show {} --raw` gives them",
                id_in(name)
            );
            return Ok((0, Some(advice)));
        };
        // They were redacted before they were stored, and are not put through that again.
        entries
            .iter_mut()
            .for_each(|entry| entry.labels.retain(|label, _| label != "slot" && !config_labels.contains(label)));
        let refused = sink.send(&entries, self.runtime().now()).await?.refused;
        let left: usize = refused.iter().map(|group| group.entries.len()).sum();
        // Our own reasons come first, and Loki's last.
        let mut reasons: Vec<_> = refused.first().into_iter().chain(refused.last()).map(|it| &*it.reason).collect();
        reasons.dedup();
        let reason = (!reasons.is_empty()).then(|| reasons.join(". Also: "));
        if left < entries.len() {
            for group in refused {
                let content = Content::Entries { entries: group.entries, config_labels: sink.config_labels() };
                quarantine.put(&parcel.feed, &parcel.position, &group.reason, content).await?;
            }
            quarantine.blobs.delete(name).await?;
        }
        Ok((
            entries.len().saturating_sub(left) as u64,
            reason.map(|reason| format!("{left} entries are still refused: {reason}")),
        ))
    }
}

/// The one object whose id starts with `id`.
fn find(names: &[String], id: &str) -> Result<String, Error> {
    let mut matching = names.iter().filter(|name| !id.is_empty() && id_in(name).starts_with(id));
    match (matching.next(), matching.next()) {
        (Some(name), None) => Ok(name.clone()),
        (None, _) => Err(Error::Usage(format!(
            "the quarantine has nothing with the id `{id}`; `tidemark quarantine list` shows the ids"
        ))),
        _ => Err(Error::Usage(format!("several ids start with `{id}`; give more of it"))),
    }
}
