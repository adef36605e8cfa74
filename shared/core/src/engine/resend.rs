//! Archived records on their way to a destination, as today's transforms would have made them.

use std::collections::{BTreeSet, HashMap};
use std::iter::Peekable;

use bytes::Bytes;
use jiff::Timestamp;

use super::reshape::{Reshaped, Reshaper, is_behind};
use crate::config::{LineKind, SourceConfig};
use crate::destination::Destination;
use crate::destination::archive::{Record, records_in};
use crate::model::{Entry, Fault, Identity};
use crate::storage::quarantine::Origin;

/// A record takes ten times its size while it is reshaped.
const MOST_RESHAPED_AT_ONCE: usize = 512 << 10;
/// Entries that become alike are told apart among this many.
const MOST_REMEMBERED: usize = 500_000;

/// Serves the objects of one feed.
pub(crate) struct Resender<'a> {
    source: &'a SourceConfig,
    reshaper: Reshaper,
    remembered: usize,
}

/// One object, while it is read.
pub(crate) struct Opened {
    records: Peekable<Box<dyn Iterator<Item = Result<Record, String>> + Send>>,
    /// With what its records have been through.
    pub origin: Origin,
    pub is_behind: bool,
}

/// What some lines have become.
pub(crate) struct Chunk {
    pub lines: u64,
    pub reshaped: Reshaped,
    /// For texts, which may be sent in parts: each one's id, by its time.
    ids: Option<HashMap<Timestamp, u128>>,
    metadata_names: Vec<String>,
}

impl<'a> Resender<'a> {
    pub(crate) fn new(source: &'a SourceConfig) -> Self {
        // A text stays whole here, since each destination has its own limit.
        Self { source, reshaper: Reshaper::new(usize::MAX), remembered: 0 }
    }

    /// Goes past the first lines, which are `done`. An error says why the object cannot be used.
    pub(crate) fn open(
        &mut self,
        key: &str,
        content: Bytes,
        transforms: &BTreeSet<String>,
        mut done: u64,
    ) -> Result<Opened, String> {
        let origin = Origin { transforms: Some(transforms.clone()), ..Origin::new(key, "from the archive") };
        let is_behind = is_behind(&origin, self.source);
        if is_behind {
            if self.remembered > MOST_REMEMBERED {
                *self = Self::new(self.source);
            }
            for record in records_in(content.clone()) {
                self.reshaper.reserve(&[record?.into_entry()]);
                self.remembered += 1;
            }
        }
        let records: Box<dyn Iterator<Item = _> + Send> = Box::new(records_in(content));
        let mut object = Opened { records: records.peekable(), origin, is_behind };
        // Reshaped too, since the rest take their ranks after them.
        while let Some(chunk) = self.take(&mut object, MOST_RESHAPED_AT_ONCE, done, &mut |_| is_behind)? {
            done -= chunk.lines;
        }
        Ok(object)
    }

    /// The next lines, of up to `bytes`. Those that are not wanted are passed. `None` at the end.
    pub(crate) fn next(
        &mut self,
        object: &mut Opened,
        bytes: usize,
        is_wanted: &mut dyn FnMut(&Record) -> bool,
    ) -> Result<Option<Chunk>, String> {
        self.take(object, if object.is_behind { bytes.min(MOST_RESHAPED_AT_ONCE) } else { bytes }, u64::MAX, is_wanted)
    }

    fn take(
        &mut self,
        object: &mut Opened,
        most_bytes: usize,
        most_lines: u64,
        is_wanted: &mut dyn FnMut(&Record) -> bool,
    ) -> Result<Option<Chunk>, String> {
        let mut ids = (self.source.settings.line_kind() == LineKind::Text).then(HashMap::new);
        let (mut entries, mut lines, mut bytes) = (Vec::new(), 0, 0);
        let size = |record: &Result<Record, String>| record.as_ref().map_or(0, |record| record.line.len() + 64);
        while let Some(record) =
            object.records.next_if(|next| lines < most_lines && (lines == 0 || bytes + size(next) <= most_bytes))
        {
            (lines, bytes) = (lines + 1, bytes + size(&record));
            if let Some(record) = Some(record?).filter(|record| is_wanted(record)) {
                ids.iter_mut().for_each(|ids| _ = ids.insert(record.timestamp, record.id()));
                entries.push(record.into_entry());
            }
        }
        let event_type = entries.first().and_then(|entry| entry.labels.get("event_type"));
        let mut names =
            BTreeSet::from_iter(event_type.into_iter().flat_map(|it| self.source.shape(it).metadata_fields));
        let reshaped = match object.is_behind {
            true => self.reshaper.reshape(self.source, &object.origin, &entries)?,
            false => Reshaped { entries, ..Reshaped::default() },
        };
        names.extend(reshaped.entries.iter().flat_map(|entry| entry.metadata.keys().cloned()));
        Ok((lines > 0).then(|| Chunk { lines, reshaped, ids, metadata_names: Vec::from_iter(names) }))
    }
}

impl Chunk {
    pub(crate) fn batch_for(
        &self,
        destination: &dyn Destination,
        feed: &str,
        now: Timestamp,
    ) -> Result<crate::destination::Batch, Fault> {
        let mut batcher = destination.batcher(feed, now);
        batcher.expect_metadata(&self.metadata_names);
        self.reshaped.entries.iter().for_each(|entry| batcher.add_finished(entry, self.text_of(entry)));
        batcher.take(now)
    }

    pub(crate) fn text_of(&self, entry: &Entry) -> Option<(Identity, Timestamp)> {
        // One whose time has new digits must not get its parts' from an id that hashes what is now hidden.
        let by_content =
            || Identity::of_content(entry.line.as_bytes(), entry.timestamp.as_millisecond(), false).value();
        let id = self.ids.as_ref()?.get(&entry.timestamp).copied().unwrap_or_else(by_content);
        Some(Identity::of_whole_text(id, entry.timestamp))
    }
}
