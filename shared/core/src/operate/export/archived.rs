//! Searching the archive. Its records are given as today's transforms would have made them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::{Export, Exported, Found};
use crate::config::{Config, LineKind, Need, SourceConfig};
use crate::decode::json::Record as JsonRecord;
use crate::destination::OwnLabels;
use crate::destination::archive::{Archive, Flaw, Record, manifest_named};
use crate::engine::{App, Progress, Resender};
use crate::model::time::TimeExt;
use crate::model::{Error, StorageError};
use crate::operate::archive::{Folders, Wanted, objects_of};
use crate::operate::health::{keys_of, source_named_in};
use crate::operate::state::Desk;
use crate::shape::{COMMON_FIELDS, USER_ID};

const AT_ONCE: usize = 1 << 20;
/// An archive that was there from a feed's first run has its first manifest within this time.
const FIRST_RUN: Duration = Duration::from_hours(1);

pub(super) struct Archived<'a> {
    archive: Archive,
    sources: Vec<(&'a SourceConfig, Folders)>,
    span: Range<Timestamp>,
    now: Timestamp,
    seeks_a_user: bool,
}

impl<'a> Archived<'a> {
    pub(super) async fn open(
        app: &App,
        (config, desk): (&Config, &Desk<'_>),
        sources: &'a [SourceConfig],
        asked: &Export<'_>,
        result: &mut Exported,
    ) -> Result<Self, Error> {
        result.from = "the archive";
        let archive = match app.open_archive(config, Need::Archive).await {
            Ok(archive) => archive,
            // Who may read the archive need not have the key that signs it.
            Err(error) => {
                result.blind_spots.insert(format!("The manifests' signatures were not checked: {error}."));
                app.open_archive(config, Need::ArchivePlace).await?
            }
        };
        let mut found = Vec::new();
        for source in sources {
            let (folders, faults) = objects_of(&archive, desk, &source.name, &asked.span, asked.unsigned_until).await?;
            result.faults.extend(faults.iter().map(|fault| format!("{}: {}.", fault.name, fault.problem)));
            if asked.user.or(asked.address).is_some() {
                result.blind_spots.extend(former_transforms(source, &folders));
            }
            found.push((source, folders));
            for key in keys_of(source, &desk.items) {
                result.blind_spots.extend(late_start(&archive, desk, &key, asked.span.start).await?);
            }
        }
        if asked.sources.is_empty() {
            let gone = |name| format!("The archive has a source `{name}`; add it to the config again to search it.");
            result.blind_spots.extend(sources_that_are_gone(&archive, desk).await?.into_iter().map(gone));
        }
        Ok(Self {
            archive,
            seeks_a_user: asked.user.is_some(),
            sources: found,
            span: asked.span.clone(),
            now: app.runtime().now(),
        })
    }

    pub(super) async fn search(
        &self,
        result: &mut Exported,
        each: &mut (dyn FnMut(Found, Progress) + Send),
    ) -> Result<(), StorageError> {
        let all = self.sources.iter().flat_map(|(_, folders)| folders.values().flat_map(BTreeMap::values));
        let (mut done, total) = (0u64, all.map(|object| object.0.bytes).fold(0, u64::saturating_add));
        for (source, objects) in self.sources.iter().flat_map(|(it, all)| all.values().map(move |one| (it, one))) {
            let mut resender = Resender::new(source);
            for object @ (listed, at, _) in objects.values() {
                done = done.saturating_add(listed.bytes);
                let progress = Progress { records: 0, bytes: Some((done, total)), seconds: None };
                let mut take = |found: Found| {
                    if self.seeks_a_user
                        && source.settings.line_kind() == LineKind::Text
                        && found.get(USER_ID).is_empty()
                    {
                        result
                            .blind_spots
                            .insert(format!("{}: some logs were stored without their user.", source.name));
                    }
                    each(found, progress);
                };
                let read = match self.archive.object(listed, *at, self.now).await? {
                    Ok(content) => self.read((source, &mut resender), object, content, &mut take),
                    Err(Flaw::Expired) => {
                        result.blind_spots.insert(format!("{}: some of the span's objects have expired.", source.name));
                        continue;
                    }
                    Err(flaw) => Err(format!("it {flaw}")),
                };
                let lost =
                    |why| format!("{}, with {} records, was not searched in full: {why}.", listed.name, listed.records);
                result.faults.extend(read.err().map(lost));
            }
        }
        Ok(())
    }

    fn read(
        &self,
        (source, resender): (&SourceConfig, &mut Resender<'_>),
        (_, _, transforms): &Wanted,
        content: bytes::Bytes,
        each: &mut dyn FnMut(Found),
    ) -> Result<(), String> {
        let (mut object, mut common) = (resender.open(&source.name, content, transforms, 0)?, None);
        let (own_labels, mut is_whole) = (OwnLabels::new(None), true);
        loop {
            let mut ids = Vec::new();
            let mut is_wanted =
                |record: &Record| self.span.contains(&record.timestamp).then(|| ids.push(record.id())).is_some();
            let Some(chunk) = resender.next(&mut object, AT_ONCE, &mut is_wanted)? else {
                return is_whole.then_some(()).ok_or_else(|| crate::engine::reshape::UNPARSED.to_owned());
            };
            is_whole &= chunk.reshaped.unparsed.is_empty();
            // An id may hash what is now hidden.
            let mut ids = ids.into_iter().filter(|_| !object.is_behind);
            for mut entry in chunk.reshaped.entries {
                entry.labels = own_labels.without_slot(&entry.labels);
                let mut found = Found::new(ids.next(), entry);
                let event_type = found.get("event_type");
                let (common, is_complete) = common.get_or_insert_with(|| {
                    (source.common_fields_of(event_type), source.shape(event_type).common.is_complete())
                });
                let has_them = *is_complete && COMMON_FIELDS.iter().any(|name| found.metadata.contains_key(*name));
                if let Some(Ok(line)) = (!has_them).then(|| JsonRecord::parse(&found.line)) {
                    let none = COMMON_FIELDS.map(|name| (name.to_owned(), String::new()));
                    found.derived.extend(none.into_iter().chain(common.of_line(&line)));
                }
                each(found);
            }
        }
    }
}

/// Those that have a chain, and are neither configured nor a former name of one that is.
async fn sources_that_are_gone(archive: &Archive, desk: &Desk<'_>) -> Result<BTreeSet<String>, StorageError> {
    let chains = archive.manifest_names().await?.into_iter().filter_map(|name| manifest_named(&name));
    let mut names = BTreeSet::from_iter(chains.map(|(key, _)| source_named_in(&key).to_owned()));
    for source in &desk.settings.sources {
        names.remove(&source.name);
        for former in keys_of(source, &desk.items).iter().flat_map(|key| desk.checkpoint(key).chains.into_keys()) {
            names.remove(source_named_in(&former));
        }
    }
    Ok(names)
}

/// What to say of each edit that objects have been through, and that the config no longer has.
fn former_transforms(source: &SourceConfig, folders: &Folders) -> BTreeSet<String> {
    let (todays, objects) = (source.shape("").notes(), folders.values().flat_map(BTreeMap::values));
    let is_former =
        |note: &&String| ["hash ", "mask "].iter().any(|it| note.starts_with(it)) && !todays.contains(*note);
    let say = |note| format!("{}: some records went through `{note}`, and are not found by that field.", source.name);
    objects.flat_map(|(.., notes)| notes.iter()).filter(is_former).map(say).collect()
}

/// What to say if a feed was shipping before the archive was there, and the span reaches back to then.
async fn late_start(archive: &Archive, desk: &Desk<'_>, key: &str, from: Timestamp) -> Result<Option<String>, Error> {
    let checkpoint = desk.checkpoint(key);
    let archived: u64 = checkpoint.chains.values().map(|chain| chain.records).sum();
    if checkpoint.delivered.unwrap_or(0) <= archived {
        return Ok(None);
    }
    let began = archive.manifest(key, 1).await?.and_then(Result::ok).map(|first| first.manifest.at);
    Ok(match began {
        None => Some(format!("{key}: it has shipped records that the archive lacks; look for those in Loki.")),
        Some(at) if from < at && checkpoint.first_attempt.is_none_or(|first| first.plus(FIRST_RUN) < at) => {
            Some(format!("{key}: its archive began at {at:.0}; look in Loki for what was shipped before."))
        }
        Some(_) => None,
    })
}
