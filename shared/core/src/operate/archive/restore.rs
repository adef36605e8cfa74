//! A span of the archive, sent to Loki or OTLP once more. It moves no cursor and no position.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::Blemish;
use super::finding::{Folders, Wanted, objects_of};
use crate::config::{Config, Need, SourceConfig};
use crate::destination::Destination;
use crate::destination::archive::{Archive, Flaw, Place, Record};
use crate::engine::{App, Progress, Resender};
use crate::model::{Error, Fault};
use crate::operate::state::Desk;

const LARGEST_BATCH: usize = 4 << 20;

/// What is to be restored.
pub struct Restoration<'a> {
    pub source: &'a str,
    /// Of the records' own times.
    pub span: Range<Timestamp>,
    /// `loki` or `otlp`. `None` is both.
    pub destination: Option<&'a str>,
    /// When the key was added or changed.
    pub unsigned_until: Option<Timestamp>,
    /// See [`Restored::stopped_after`].
    pub after: Option<&'a str>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Restored {
    pub source: String,
    /// In the span, each counted once.
    pub records: u64,
    /// The entries that each destination took.
    pub delivered: BTreeMap<&'static str, u64>,
    /// By today's `drop_row`.
    pub dropped: u64,
    pub too_old: u64,
    /// How many were not sent or not taken, by reason. They are still in the archive.
    pub refused: BTreeMap<String, u64>,
    pub faults: Vec<Blemish>,
    /// Why it ended early.
    pub error: Option<String>,
    /// Then: `OBJECT:LINES`, where another restore of the same span can go on.
    pub stopped_after: Option<String>,
}

impl Restored {
    pub fn is_whole(&self) -> bool {
        self.too_old == 0 && self.refused.is_empty() && self.faults.is_empty() && self.error.is_none()
    }
}

impl App {
    pub async fn archive_restore(&self, config: &Config, asked: &Restoration<'_>) -> Result<Restored, Error> {
        let (name, archive) = (asked.source, &self.open_archive(config, Need::Archive).await?);
        if !config.receivers().iter().any(|name| asked.destination.is_none_or(|wanted| wanted == *name)) {
            let blocks = asked.destination.map_or("`loki:` or `otlp:`".to_owned(), |name| format!("`{name}:`"));
            return Err(Error::Usage(format!("there is nowhere to send the records; add a {blocks} block")));
        }
        let after = asked.after.map(place_in).transpose()?;
        let needs = [Need::State, Need::Loki, Need::Otlp, Need::Shape(name)];
        let settings = self.resolve_at_leisure(config, &needs).await?;
        let source = settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let (all, desk) =
            (self.destinations(&settings, true, Timestamp::MAX).await?, Desk::to_act(self, config).await?);
        let mut destinations = all.each();
        destinations.retain(|it| asked.destination.is_none_or(|wanted| wanted == it.name()));

        let (folders, faults) = objects_of(archive, &desk, name, &asked.span, asked.unsigned_until).await?;
        let restored = Restored { source: name.to_owned(), faults, ..Restored::default() };
        let mut job =
            Job { app: self, archive, source, destinations, span: asked.span.clone(), restored, bytes: (0, 0) };
        job.send(folders, after).await;
        all.finish().await;
        self.observer().inspect(|observer| observer.finished(name));
        let sent = job.restored.delivered.values().max().copied().unwrap_or(0);
        if sent > 0 {
            let outcome = format!("{sent} entries from {:.0} on", asked.span.start);
            desk.record(&[desk.act(name, "restore").with_values(None, Some(outcome))]).await?;
        }
        Ok(job.restored)
    }
}

/// An object's day and name, by which they are sent in order, and a number of its lines.
type Progressed<'a> = ((Date, &'a str, &'a str), u64);

fn place_in(text: &str) -> Result<Progressed<'_>, Error> {
    let place = text.rsplit_once(':').and_then(|(name, lines)| {
        let Place { day, folder, .. } = Place::of(name)?;
        Some(((day, folder, name), lines.parse().ok()?))
    });
    place.ok_or_else(|| Error::Usage("--after takes OBJECT:LINES, as a restore that stopped has printed it".to_owned()))
}

struct Job<'a> {
    app: &'a App,
    archive: &'a Archive,
    source: &'a SourceConfig,
    destinations: Vec<&'a dyn Destination>,
    span: Range<Timestamp>,
    restored: Restored,
    /// Done, and in all.
    bytes: (u64, u64),
}

impl Job<'_> {
    async fn send(&mut self, folders: Folders, after: Option<Progressed<'_>>) {
        self.bytes.1 = folders.values().flat_map(BTreeMap::values).map(|it| it.0.bytes).fold(0, u64::saturating_add);
        // Live feeds need streams too.
        self.destinations.iter().for_each(|it| it.resume(&self.source.name, &Default::default(), true));
        for ((day, folder), objects) in &folders {
            let (mut resender, mut seen) = (Resender::new(self.source), HashSet::new());
            for (name, object) in objects {
                let place = (*day, &**folder, &**name);
                if after.is_some_and(|(last, _)| place < last) {
                    self.bytes.0 = self.bytes.0.saturating_add(object.0.bytes);
                    continue;
                }
                let mut done = after.filter(|(last, _)| place == *last).map_or(0, |(_, lines)| lines);
                if let Err(fault) = self.send_object(object, (&mut resender, &mut seen), &mut done).await {
                    self.restored.error = Some(self.app.runtime().presentable(fault.to_string().as_bytes(), 1000));
                    self.restored.stopped_after = Some(format!("{name}:{done}"));
                    return;
                }
            }
        }
    }

    /// `seen` has the records of the object's folder so far, since one may be there twice.
    async fn send_object(
        &mut self,
        (listed, at, transforms): &Wanted,
        (resender, seen): (&mut Resender<'_>, &mut HashSet<u128>),
        done: &mut u64,
    ) -> Result<(), Fault> {
        let (runtime, name, restored) = (self.app.runtime(), &*self.source.name, &mut self.restored);
        self.bytes.0 = self.bytes.0.saturating_add(listed.bytes);
        let content = match self.archive.object(listed, *at, runtime.now()).await? {
            Ok(content) => content,
            Err(flaw @ Flaw::Expired) => {
                *restored.refused.entry(format!("their object {flaw}")).or_default() += listed.records;
                return Ok(());
            }
            Err(flaw) => {
                restored.faults.push(Blemish { name: listed.name.clone(), problem: format!("it {flaw}") });
                return Ok(());
            }
        };
        let unusable = |why: String| Fault::Failed(format!("{} cannot be restored: {why}", listed.name));
        let mut object = resender.open(name, content, transforms, *done).map_err(unusable)?;
        let size = self.destinations.iter().map(|it| it.largest_batch()).fold(LARGEST_BATCH, usize::min);
        loop {
            let mut is_wanted = |record: &Record| {
                let is_new = self.span.contains(&record.timestamp)
                    && seen.insert(record.id() ^ xxh3_128(record.line.as_bytes()).rotate_left(1));
                restored.records += u64::from(is_new);
                is_new
            };
            let Some(chunk) = resender.next(&mut object, size, &mut is_wanted).map_err(unusable)? else {
                return Ok(());
            };
            restored.dropped += chunk.reshaped.dropped;
            if !chunk.reshaped.unparsed.is_empty() {
                let reason = crate::engine::reshape::UNPARSED.to_owned();
                *restored.refused.entry(reason).or_default() += chunk.reshaped.unparsed.len() as u64;
            }
            for destination in &self.destinations {
                let receipt = chunk.batch_for(*destination, name, runtime.now())?().await?;
                *restored.delivered.entry(destination.name()).or_default() += receipt.delivered;
                restored.too_old += receipt.too_old.entries;
                for group in receipt.refused {
                    *restored.refused.entry(group.reason).or_default() += group.entries.len() as u64;
                }
            }
            *done += chunk.lines;
            let progress = Progress { records: restored.records, bytes: Some(self.bytes), seconds: None };
            self.app.observer().inspect(|observer| observer.progressed(name, progress));
        }
    }
}
