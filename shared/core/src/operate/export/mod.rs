//! The records of a span in order of time, or those of one user or address.

mod archived;
mod blind_spots;
mod shown;
mod sorter;
mod subject;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use jiff::Timestamp;
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use self::archived::Archived;
use self::shown::Shown;
use self::sorter::Sorter;
use self::subject::{Subject, Who};
use super::state::Desk;
use crate::config::{Config, Need, SourceConfig};
use crate::engine::{App, Progress};
use crate::model::{Entry, Error, Identity, StorageError};

/// What the progress is shown under.
const KEY: &str = "export";

/// What is to be exported.
pub struct Export<'a> {
    /// Empty for all.
    pub sources: &'a [String],
    /// Of the records' own times.
    pub span: Range<Timestamp>,
    /// A name or an id, as it was typed.
    pub user: Option<&'a str>,
    pub address: Option<&'a str>,
    /// When the archive's key was added or changed.
    pub unsigned_until: Option<Timestamp>,
}

/// One record. As JSON, it is a line as in the archive.
#[derive(Serialize)]
pub struct Found {
    id: String,
    pub timestamp: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub metadata: BTreeMap<String, String>,
    pub line: String,
    /// The common fields of one that was not stored with them all.
    #[serde(skip)]
    derived: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct Exported {
    pub records: u64,
    /// `the archive` or `Loki`.
    pub from: &'static str,
    /// The other names and ids that the span's records give the user, which were searched for too.
    pub aliases: BTreeSet<String>,
    /// What could not be searched, each as a sentence.
    pub blind_spots: BTreeSet<String>,
    /// The same, for what should have been there.
    pub faults: BTreeSet<String>,
}

impl Found {
    /// With no `id`, it is known by its content.
    fn new(id: Option<u128>, Entry { timestamp, labels, metadata, line }: Entry) -> Self {
        let id = id.unwrap_or_else(|| Identity::of_content(line.as_bytes(), timestamp.as_millisecond(), false).value());
        Self { id: format!("{id:032x}"), timestamp, labels, metadata, line, derived: BTreeMap::new() }
    }

    /// One of its metadata or labels, or else nothing.
    pub fn get(&self, name: &str) -> &str {
        [&self.derived, &self.metadata, &self.labels].iter().find_map(|all| all.get(name)).map_or("", String::as_str)
    }

    /// The same for a record that was sent twice, even with other metadata.
    fn digest(&self) -> u128 {
        let mut hash = Xxh3::new();
        for part in ["source", "event_type", "sf_org_id", "record_id"].map(|name| self.get(name)) {
            hash.update(part.as_bytes());
            hash.update(&[0]);
        }
        hash.update(self.line.as_bytes());
        hash.digest128()
    }
}

/// Where the records are looked for.
enum Holder<'a> {
    Archive(Archived<'a>),
    Loki(Shown),
}

impl Holder<'_> {
    /// Gives `each` at least the records that `who` may stand for, and some more than once.
    async fn search(
        &self,
        who: &Who,
        result: &mut Exported,
        each: &mut (dyn FnMut(Found, Progress) + Send),
    ) -> Result<(), StorageError> {
        match self {
            Self::Archive(archived) => return archived.search(result, each).await,
            Self::Loki(shown) => shown.search(who, result, each).await,
        }
        Ok(())
    }
}

impl App {
    /// Gives `write` what `render` has made of each record. Nothing is written until all has been searched.
    pub async fn export(
        &self,
        config: &Config,
        asked: &Export<'_>,
        render: &(dyn Fn(&Found) -> Vec<u8> + Sync),
        write: &mut (dyn FnMut(&[u8]) -> io::Result<()> + Send),
    ) -> Result<Exported, Error> {
        let mut sources = Vec::new();
        for name in config.source_names().into_iter().filter(|it| asked.names(it)) {
            let settings = self.resolve_at_leisure(config, &[Need::Shape(name)]).await?;
            sources.extend(settings.source(name).cloned());
        }
        let (mut subject, mut result) = (Subject::new(asked, &sources)?, Exported::default());
        let desk = Desk::to_read(self, config).await;
        result.blind_spots = blind_spots::of_feeds(desk.as_ref(), &sources, asked);
        let holder = match config.has_archive() {
            true => Holder::Archive(Archived::open(self, (config, &desk?), &sources, asked, &mut result).await?),
            false => Holder::Loki(Shown::open(self, config, &sources, asked, &mut result).await?),
        };

        let mut met = 0;
        let mut show = |progress: Progress| {
            met += 1;
            if met % 1000 == 1 {
                self.observer().inspect(|observer| observer.progressed(KEY, Progress { records: met, ..progress }));
            }
        };
        while let Some(who) = subject.yet_to_pair() {
            let mut pair = |found: Found, progress| {
                subject.learn(&found);
                show(progress);
            };
            holder.search(&who, &mut result, &mut pair).await?;
        }
        let several = |name| format!("The name {name} is that of several ids, so no record was taken by it.");
        result.blind_spots.extend(subject.vet_pairs()?.into_iter().map(several));
        let mut sorter = Sorter::default();
        let mut keep = |found: Found, progress| {
            if subject.has_done(&found) {
                sorter.add((found.timestamp.as_nanosecond(), found.digest()), render(&found));
            }
            show(progress);
        };
        holder.search(&subject.who(), &mut result, &mut keep).await?;
        self.observer().inspect(|observer| observer.finished(KEY));

        result.aliases = subject.aliases();
        let written = sorter.finish(&mut |bytes| write(bytes).map(|()| result.records += 1));
        // A reader such as `head` has had enough.
        if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            let remedy = "make room for the output, and in TMPDIR, where the records are sorted";
            result.faults.insert(format!("The export is cut short: {error}; {remedy}."));
        }
        Ok(result)
    }
}

impl Export<'_> {
    fn names(&self, source: &str) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|name| name == source)
    }
}

/// Some that stand for all, where a wildcard finds them.
fn usual_types_of(source: &SourceConfig) -> Vec<String> {
    event_types_of(source).unwrap_or_else(|| ["Login", "LoginEventStream"].map(str::to_owned).into())
}

/// `None` if only the source can tell.
fn event_types_of(source: &SourceConfig) -> Option<Vec<String>> {
    source.settings.event_types(&source.name).filter(|_| !source.settings.has_wildcard())
}
