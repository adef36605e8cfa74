//! Where one event type's feed stands.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::time::TimeExt;

use crate::log_file::LogFile;

/// More are folded into a digest, so that the checkpoint stays small however many files share a time.
const MOST_NAMED: usize = 48;

/// A file as (CreatedDate, Id). A replaced file may keep its Id, but not its time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FileKey(pub Timestamp, pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cursor {
    /// How far the files have been listed and taken up.
    pub last_created: Timestamp,
    /// Where the listing starts: `sweep_after` further back, but never before the feed's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// The newest of the files that were taken up from `since` on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen: Vec<FileKey>,
    /// The older ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    folded: Option<Folded>,
    /// Files that were taken up and are not finished, however old.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<OpenFile>,
    /// Files that another program delivered before the feed took over. They may lie past `last_created`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shipped: Vec<FileKey>,
    /// Hashes of the latest rows of the listing that went to the quarantine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    set_aside: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Folded {
    through: FileKey,
    digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OpenFile {
    pub file: FileKey,
    pub log_date: Timestamp,
    /// As listed.
    pub length: u64,
    /// How many rows, from the top, are accounted for.
    pub rows: u64,
    /// Of those rows. A later download that differs there is read from its top.
    pub digest: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl From<&LogFile> for OpenFile {
    fn from(file: &LogFile) -> Self {
        Self { file: file.key(), log_date: file.log_date(), length: file.length(), rows: 0, digest: 0, failed: false }
    }
}

impl OpenFile {
    pub(crate) fn position(&self) -> String {
        format!("file {} of {}", self.file.1, self.file.0)
    }
}

impl Cursor {
    /// Reads every file created from `time` on.
    pub(crate) fn at(time: Timestamp) -> Self {
        let (since, seen, folded, open, shipped, set_aside) = Default::default();
        Self { last_created: time, since, seen, folded, open, shipped, set_aside }
    }

    /// Notes a row of the listing that has no place among the others. False if it was noted before.
    pub(crate) fn set_aside(&mut self, name: &str) -> bool {
        let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes());
        let is_new = !self.set_aside.contains(&hash);
        self.set_aside.extend(is_new.then_some(hash));
        self.set_aside.drain(..self.set_aside.len().saturating_sub(MOST_NAMED));
        is_new
    }

    pub(crate) fn was_shipped(&self, file: &LogFile) -> bool {
        self.shipped.iter().any(|FileKey(created, id)| *created == file.created_date && *id == file.id)
    }

    pub(crate) fn since(&self) -> Timestamp {
        self.since.unwrap_or(self.last_created)
    }

    /// Makes the rest agree with `last_created`, which is the part that a person would edit.
    pub(crate) fn checked(mut self, reach: Duration) -> Result<Self, String> {
        let last = self.last_created;
        if last < Timestamp::UNIX_EPOCH {
            return Err("`last_created` is before 1970".to_owned());
        }
        self.since = self.since.map(|since| since.clamp(last.minus(reach), last));
        self.seen.retain(|file| file.0 <= last);
        self.open.retain(|open| open.file.0 <= last);
        self.folded = self.folded.filter(|folded| folded.through.0 <= last);
        Ok(self)
    }

    /// Which of `listed` were taken up. If the folded ones are not those that were folded, a late file
    /// hides among them, and all are read again.
    pub(crate) fn seen_among(&self, listed: &[LogFile]) -> BTreeSet<FileKey> {
        let mut seen: BTreeSet<FileKey> = self.seen.iter().cloned().collect();
        if let Some(folded) = &self.folded {
            let old: Vec<FileKey> = listed.iter().map(LogFile::key).filter(|key| *key <= folded.through).collect();
            if digest(&old) == folded.digest {
                seen.extend(old);
            }
        }
        seen.extend(self.open.iter().map(|open| open.file.clone()));
        seen
    }

    /// Moves on to `time`, given that every listed file before it is in `seen`.
    pub(crate) fn move_to(&mut self, time: Timestamp, reach: Duration, seen: &BTreeSet<FileKey>) {
        let since = self.since().max(time.minus(reach));
        self.last_created = self.last_created.max(time);
        self.since = Some(since);
        self.shipped.retain(|file| file.0 >= since);
        let mut old: Vec<FileKey> = seen.range(FileKey(since, String::new())..).cloned().collect();
        self.seen = old.split_off(old.len().saturating_sub(MOST_NAMED));
        self.folded = old.last().map(|through| Folded { through: through.clone(), digest: digest(&old) });
    }

    /// Replaces an open file's entry, or adds it at the end.
    pub(crate) fn keep_open(&mut self, file: &OpenFile) {
        self.close(&file.file);
        self.open.push(file.clone());
    }

    pub(crate) fn close(&mut self, file: &FileKey) {
        self.open.retain(|open| open.file != *file);
    }
}

fn digest(files: &[FileKey]) -> String {
    let text: String = files.iter().map(|FileKey(created, id)| format!("{created} {id}\n")).collect();
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}
