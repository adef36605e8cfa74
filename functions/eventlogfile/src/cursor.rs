//! Where one event type's feed stands.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::model::time::TimeExt;

use crate::log_file::{FileKey, Kinds, LogFile, day_of};

/// More are folded into a digest, and only their receipts name them.
const MOST_NAMED: usize = 8;
const MOST_SET_ASIDE: usize = 48;
/// Beyond this many folded files, trying each as the one that came late would take too long.
const MOST_TRIED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cursor {
    /// How far the files have been listed and taken up.
    pub last_created: Timestamp,
    /// Where the listing starts: its reach further back, but never before the feed's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// The newest of the files that were taken up from `since` on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen: Vec<FileKey>,
    /// The older ones. While the listing agrees with it, no receipt is read.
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
    /// What the last poll read. A bare time, an import and an earlier release do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Kinds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Inherited>,
    /// Whether an edit has ended the receipts of the files in `seen` and `folded`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_receipts: bool,
    #[serde(rename = "witness", default, skip_serializing_if = "Option::is_none")]
    pub oldest: Option<OldestFile>,
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub type_check: Option<TypeCheck>,
}

/// The files of one kind that lie behind a cursor which the feed was handed. They count as delivered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Inherited {
    pub before: Timestamp,
    /// Where the cursor's own listing began. The files from `before` to here have receipts, if the org still had them.
    pub until: Timestamp,
    pub is_daily: bool,
    /// Whether the type is known to have had such files.
    pub has_files: bool,
    /// A person set the cursor. Rows that cannot be compared are then sent, and not taken to be delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_hand: bool,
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
    /// Only its receipt is still to be written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_daily: bool,
    /// Under which its rows are noted, or 0 if none is.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub spelling: u32,
    /// How many files have been downloaded again to compare it with. A run that only does that has made progress.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub compared: u32,
    /// In how many polls it has waited for an Hourly file.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub waited: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

/// What the cursor keeps of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Alike,
    /// With a digest of the siblings and the transforms that it holds for.
    Unlike(u64),
}

/// Whether the org knows the type. It is kept so that a quiet feed does not ask in every poll.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TypeCheck {
    Known,
    AgainAfter(Timestamp),
}

/// A file that the org once listed. That it is gone tells an org that removes files from a young or a quiet one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OldestFile {
    #[serde(rename = "at")]
    pub created: Timestamp,
    /// The latest LogDate of a Daily file. While the next day's is there, no day has been missed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub day: Option<Timestamp>,
    /// The greatest age at which a file was listed, if that is more than every org keeps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hours_kept: Option<u32>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl From<&LogFile> for OpenFile {
    fn from(file: &LogFile) -> Self {
        let (rows, digest, failed, skipped, spelling, compared, waited, verdict) = Default::default();
        let (log_date, length, is_daily) = (file.log_date(), file.length(), file.is_daily);
        Self {
            file: file.key(),
            log_date,
            length,
            rows,
            digest,
            failed,
            skipped,
            is_daily,
            spelling,
            compared,
            waited,
            verdict,
        }
    }
}

impl OpenFile {
    pub(crate) fn position(&self) -> String {
        format!("file {} of {}", self.file.1, self.file.0)
    }

    pub(crate) fn day(&self) -> Timestamp {
        day_of(self.log_date)
    }

    pub(crate) fn is_unlike(&self) -> bool {
        matches!(self.verdict, Some(Verdict::Unlike(_)))
    }
}

impl Cursor {
    /// Reads every file created from `time` on.
    pub(crate) fn at(time: Timestamp) -> Self {
        let (since, seen, folded, open, shipped, set_aside, kinds, inherited, oldest, type_check) = Default::default();
        Self {
            last_created: time,
            since,
            seen,
            folded,
            open,
            shipped,
            set_aside,
            kinds,
            inherited,
            lacks_receipts: false,
            oldest,
            type_check,
        }
    }

    /// The same, for a feed of which nothing was delivered before.
    pub(crate) fn fresh(time: Timestamp, kinds: Kinds) -> Self {
        Self { kinds: Some(kinds), ..Self::at(time.max(Timestamp::UNIX_EPOCH)) }
    }

    /// For a type that the wildcard has just found. It reaches as far back as the wildcard's listing did.
    pub(crate) fn for_new_type(&self) -> Self {
        Self { since: self.since, kinds: self.kinds, oldest: self.oldest, ..Self::at(self.last_created) }
    }

    /// Notes a row of the listing that has no place among the others. False if it was noted before.
    pub(crate) fn set_aside(&mut self, name: &str) -> bool {
        let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes());
        let is_new = !self.set_aside.contains(&hash);
        self.set_aside.extend(is_new.then_some(hash));
        self.set_aside.drain(..self.set_aside.len().saturating_sub(MOST_SET_ASIDE));
        is_new
    }

    pub(crate) fn was_shipped(&self, file: &LogFile) -> bool {
        self.shipped.iter().any(|FileKey(created, id)| *created == file.created_date && *id == file.id)
    }

    pub(crate) fn has_inherited(&self, file: &LogFile) -> bool {
        self.inherited
            .is_some_and(|inherited| file.is_daily == inherited.is_daily && file.created_date < inherited.before)
    }

    /// Whether a poll has ever moved it.
    pub(crate) fn has_been_polled(&self) -> bool {
        self.since.is_some()
    }

    /// The CreatedDate of the newest file that it names.
    pub(crate) fn newest_named(&self) -> Option<Timestamp> {
        self.seen.iter().chain(&self.shipped).map(|file| file.0).max()
    }

    pub(crate) fn list_from(&mut self, since: Timestamp) {
        self.since = Some(since.max(Timestamp::UNIX_EPOCH).min(self.last_created));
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

    /// The files that the cursor alone shows to have been taken up: those that it names, and the folded ones if
    /// `listed` has just those.
    pub(crate) fn seen_among(&self, listed: &[LogFile]) -> BTreeSet<FileKey> {
        let folded = self.folded_among(listed).filter(|(old, folded)| digest(old) == *folded).map(|(old, _)| old);
        let named = self.seen.iter().chain(self.open.iter().map(|open| &open.file)).cloned();
        named.chain(folded.unwrap_or_default()).collect()
    }

    /// The folded files, if `listed` has those and one more. That takes no receipts.
    pub(crate) fn folded_but_for_a_late_one(&self, listed: &[LogFile]) -> Vec<FileKey> {
        let Some((old, folded)) = self.folded_among(listed).filter(|(old, _)| old.len() <= MOST_TRIED) else {
            return Vec::new();
        };
        let mut without_each = (0..old.len()).map(|late| [&old[..late], &old[late + 1..]].concat());
        without_each.find(|rest| digest(rest) == folded).unwrap_or_default()
    }

    /// The listed files that the digest should be of, and the digest.
    fn folded_among(&self, listed: &[LogFile]) -> Option<(Vec<FileKey>, &str)> {
        let Folded { through, digest } = self.folded.as_ref()?;
        Some((listed.iter().map(LogFile::key).filter(|key| key <= through).collect(), digest))
    }

    /// Moves on to `time`, given that every listed file before it is in `seen`.
    pub(crate) fn move_to(&mut self, time: Timestamp, reach: Duration, seen: &BTreeSet<FileKey>) {
        let since = self.since().max(time.minus(reach));
        self.last_created = self.last_created.max(time);
        self.since = Some(since);
        self.shipped.retain(|file| file.0 >= self.last_created);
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
