//! Looking for a table's rows in the archive, through the manifests of the feed's chains.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;

use super::auditor::{Auditor, Subject};
use super::census::Streams;
use super::hours::{DAY, HOUR, Hours, floor};
use super::past::Past;
use super::table::{Facts, Print, Row, Table};
use crate::config::{LOKI, LineKind};
use crate::destination::archive::{Archive, Flaw, Listed, Manifest, Record, lines_in};
use crate::engine::oldest_owed;
use crate::model::audit::Note;
use crate::model::time::TimeExt;
use crate::model::{Identity, StorageError};
use crate::operate::health::source_named_in;
use crate::source::Side;
use crate::storage::blobs::CALLS_AT_ONCE;
use crate::storage::chain::{Chain, Chains, merge_chains};

/// By how much a record is usually dated ahead of its manifest, at the most.
const AHEAD: Duration = Duration::from_mins(15);

/// How long before a span a file's stray row is still looked for among what earlier files have brought.
const FURTHEST_STRAY: Duration = Duration::from_hours(7 * 24);

/// Anyone who can write the archive can name a manifest by any number.
const MOST_UNKNOWN: u64 = 10_000;

/// An object with records that the source has not given.
pub(super) struct Holding {
    pub listed: Listed,
    /// The time of its manifest.
    pub at: Timestamp,
    pub transforms: Arc<BTreeSet<String>>,
}

pub(super) struct Search<'a> {
    auditor: &'a Auditor<'a>,
    archive: &'a Archive,
    hours: &'a Hours,
    most_strangers: usize,
    /// By chain: the last manifest that has been considered.
    heads: BTreeMap<String, u64>,
    /// The records that are no row's, but lie in the span or at a row's instant.
    pub strangers: Vec<Row>,
    pub holdings: Vec<Holding>,
    pub notes: BTreeSet<Note>,
}

/// All of a line that most records need.
#[derive(Deserialize)]
struct Brief<'a> {
    timestamp: Timestamp,
    #[serde(borrow)]
    line: Cow<'a, str>,
}

fn chains_of(subject: &Subject, past: &Past) -> Chains {
    let mut chains = Chains::new();
    // Nothing forwards what those owed.
    let left = subject.left_chains.iter().flatten().map(|(key, chain)| (key.clone(), chain.handed_over()));
    left.for_each(|(key, chain)| chains.entry(key).or_default().merge(&chain));
    past.all().for_each(|checkpoint| chains.retain(|key, _| !checkpoint.chains.contains_key(key)));
    past.all().for_each(|checkpoint| merge_chains(&mut chains, &checkpoint.chains));
    chains
}

fn has_all(table: &Table) -> bool {
    table.rows.iter().all(|row| row.has(Facts::IN_ARCHIVE))
}

impl<'a> Search<'a> {
    pub(super) fn new(
        auditor: &'a Auditor<'a>,
        archive: &'a Archive,
        (hours, most_strangers): (&'a Hours, usize),
    ) -> Self {
        let (heads, strangers, holdings, notes) = Default::default();
        Self { auditor, archive, hours, most_strangers, heads, strangers, holdings, notes }
    }

    /// It has then stopped reading.
    pub(super) fn is_overfull(&self) -> bool {
        self.strangers.len() > self.most_strangers
    }

    /// If the table `is_whole`, later manifests are not read once they could add nothing to it.
    pub(super) async fn run(
        &mut self,
        (subject, past): (&Subject, &Past),
        (table, streams): (&mut Table, &mut Streams),
        is_whole: bool,
    ) -> Result<(), StorageError> {
        let (chains, start) = (chains_of(subject, past), self.hours.0.start.minus(AHEAD));
        let mut firsts = Vec::new();
        for (key, chain) in &chains {
            let first = self.first_from((key, chain), start).await?;
            self.read((key, chain), first..=chain.number, (table, streams), is_whole).await?;
            self.heads.insert(key.clone(), chain.number);
            firsts.push(first);
        }
        // A record that is dated ahead was archived before its own time, and a stray row perhaps before its file's.
        let unfound = table.rows.iter().filter(|row| !row.has(Facts::IN_ARCHIVE | Facts::PASSED_OVER));
        let times = self.hours.0.start.minus(FURTHEST_STRAY)..self.hours.0.end;
        let days = BTreeSet::from_iter(unfound.map(Row::time).filter(|it| times.contains(it)).map(|it| floor(it, DAY)));
        let (sources, mut earliest) = (BTreeSet::from_iter(chains.keys().map(|key| source_named_in(key))), start);
        for (source, event_type) in sources.iter().flat_map(|it| streams.event_types.iter().map(move |its| (it, its))) {
            for day in &days {
                earliest = earliest.min(self.archive.first_written((source, event_type), *day).await?.unwrap_or(start));
            }
        }
        for ((key, chain), first) in chains.iter().zip(firsts).filter(|_| earliest < start) {
            let numbers = self.first_from((key, chain), earliest).await?..=first - 1;
            self.read((key, chain), numbers, (table, streams), false).await?;
        }
        Ok(())
    }

    /// Takes in the manifests that have been added since.
    pub(super) async fn catch_up(
        &mut self,
        (subject, past): (&Subject, &Past),
        (table, streams): (&mut Table, &mut Streams),
    ) -> Result<(), StorageError> {
        let chains = chains_of(subject, past);
        for (key, chain) in &chains {
            let first = self.heads.get(key).map_or(1, |head| head + 1);
            self.read((key, chain), first..=chain.number, (table, streams), false).await?;
        }
        // No bookmark puts a repair's checkpoint back, and so no rename takes it along.
        let former = chains.keys().filter(|key| Side::of(key).is_none()).map(|key| Side::Repair.name_for(key));
        let repairs = former.filter(|key| !chains.contains_key(key)).chain([Side::Repair.name_for(&subject.key)]);
        // A run that has announced objects may have written their manifest, and then failed to say so.
        let unsettled = chains.iter().filter(|(_, chain)| !chain.pending.is_empty());
        for key in &BTreeSet::from_iter(repairs.chain(unsettled.map(|(key, _)| key.clone()))) {
            let known = chains.get(key).cloned().unwrap_or_default();
            if let Some((mut chain, last)) = self.archive.beyond((key, &known)).await? {
                if Side::of(key) != Some(Side::Repair) {
                    chain.positions.clone_from(&known.positions);
                }
                let numbers = known.number + 1..=last.min(known.number.saturating_add(MOST_UNKNOWN));
                self.read((key, &chain), numbers, (table, streams), false).await?;
            }
        }
        Ok(())
    }

    async fn first_from(&self, (key, chain): (&str, &Chain), time: Timestamp) -> Result<u64, StorageError> {
        Ok(self.archive.last_before(key, chain.number, time).await?.map_or(1, |last| last.manifest.number + 1))
    }

    async fn read(
        &mut self,
        (key, chain): (&str, &Chain),
        numbers: RangeInclusive<u64>,
        (table, streams): (&mut Table, &mut Streams),
        is_whole: bool,
    ) -> Result<(), StorageError> {
        let archive = self.archive;
        let numbers =
            numbers.filter(|number| !chain.given_up.iter().any(|(first, last)| (first..=last).contains(&number)));
        let reads = numbers.map(|number| archive.sound_manifest((key, chain), number));
        // Most looks stop within the first few, and what is read ahead of that is billed.
        let (first, rest) = (reads.clone().take(CALLS_AT_ONCE), reads.skip(CALLS_AT_ONCE));
        let mut reads = stream::iter(first).buffered(1).chain(stream::iter(rest).buffered(CALLS_AT_ONCE));
        let mut may_stop = is_whole && has_all(table);
        while let Some(manifest) = reads.try_next().await? {
            let Ok(manifest) = manifest else {
                self.notes.insert(Note::ArchiveDamaged);
                continue;
            };
            if self.is_overfull() || may_stop && manifest.at > self.hours.0.end.plus(HOUR) {
                break;
            }
            for listed in &manifest.objects {
                let is_in_span = listed.last >= self.hours.0.start && listed.first < self.hours.0.end;
                if is_in_span || table.has_rows_within(listed.first, listed.last) {
                    self.read_object(chain, (&manifest, listed), (table, streams)).await?;
                    may_stop = is_whole && has_all(table);
                }
            }
        }
        Ok(())
    }

    async fn read_object(
        &mut self,
        chain: &Chain,
        (manifest, listed): (&Manifest, &Listed),
        (table, streams): (&mut Table, &mut Streams),
    ) -> Result<(), StorageError> {
        let content = match self.archive.object(listed, manifest.at, self.auditor.now()).await? {
            Ok(content) => content,
            Err(flaw) => {
                self.notes.insert(if flaw == Flaw::Expired { Note::BeyondArchive } else { Note::ArchiveDamaged });
                return Ok(());
            }
        };
        let (loki, known) = (self.auditor.settings.loki.as_ref(), self.strangers.len());
        let oldest = loki.map_or(Timestamp::MIN, |loki| oldest_owed(manifest.at, loki.max_age()));
        let longest = loki.map_or(usize::MAX, |loki| loki.max_line_bytes());
        let is_text = self.auditor.source.settings.line_kind() == LineKind::Text;
        let mut seen = Facts::IN_ARCHIVE;
        seen.set(Facts::OWED, chain.positions.get(LOKI).is_some_and(|reached| reached.through < manifest.number));
        for (index, text) in lines_in(content).enumerate() {
            let text = text.unwrap_or_default();
            let whole = || serde_json::from_slice::<Record>(&text).ok();
            let Ok(Brief { timestamp, line }) = serde_json::from_slice(&text) else {
                self.notes.insert(Note::ArchiveDamaged);
                break;
            };
            // An object has one event type.
            (index == 0).then(whole).flatten().into_iter().for_each(|first| streams.note(&first.into_entry().labels));
            let (print, line) = (Print::of(timestamp, line.as_bytes()), line.as_bytes());
            let mut facts = if timestamp >= oldest { seen | Facts::TIMELY } else { seen };
            let index = table.find(print);
            if index.is_none() && !self.hours.0.contains(&timestamp) && table.around(print.nanos).is_empty() {
                continue;
            }
            if line.len() > longest {
                let text_of = whole().filter(|_| is_text).map(|it| Identity::of_whole_text(it.id(), timestamp));
                facts |= table.note_length((timestamp, line), text_of, longest);
            }
            match index {
                Some(index) => table.rows[index].facts |= facts,
                None => self.strangers.push(Row::new(print, self.hours.number_of(timestamp), facts)),
            }
        }
        let (listed, transforms) = (listed.clone(), Arc::new(manifest.notes(&chain.aliases)));
        let has_others = self.strangers.len() > known || table.rows.iter().any(|row| !row.has(Facts::AT_SOURCE));
        self.holdings.extend(has_others.then_some(Holding { listed, at: manifest.at, transforms }));
        Ok(())
    }
}
