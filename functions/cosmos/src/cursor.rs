//! Where each part of a container's key space has been read to.
//!
//! A slice runs from its own lower bound to the next slice's. Bounds outlive the ids of ranges, so a split only adds
//! a slice, and a merge changes nothing.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::model::Fault;
use tidemark_core::model::time::parse_time;

/// An effective partition key, in hexadecimal.
pub(crate) type Key = Arc<str>;

pub(crate) const END_OF_KEYS: &str = "FF";
/// A checkpoint holds the cursor twice, and DynamoDB takes 400 KB.
const LARGEST_CURSOR: usize = 150_000;
/// Kept free for a number, so that a cursor that fits at the start does not outgrow its room.
const ROOM_FOR_AN_ETAG: usize = 12;
/// Of one member of `etags`.
const PUNCTUATION: usize = 4;
const LONGEST_ETAG: usize = 256;

/// A position in one range's feed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "an etag is a whole number, text or null")]
pub(crate) enum Etag {
    /// The usual kind, a number in quotes, stored without them.
    Quoted(u64),
    Verbatim(Arc<str>),
}

impl Etag {
    /// `None` for text that names no fixed position, such as `*`.
    pub(crate) fn from_header(text: &str) -> Option<Self> {
        let is_printable = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        let is_usable = is_printable && text.len() <= LONGEST_ETAG && !matches!(text.trim(), "" | "*");
        let quoted = text.trim_matches('"').parse().ok().map(Self::Quoted).filter(|etag| etag.to_string() == text);
        quoted.or_else(|| is_usable.then(|| Self::Verbatim(text.into())))
    }

    /// The range's count of writes, in whatever quotes. A proxy that compresses may have put `W/` before it.
    pub(crate) fn number(&self) -> Option<u64> {
        match self {
            Self::Quoted(number) => Some(*number),
            Self::Verbatim(text) => text.trim_start_matches("W/").trim_matches('"').parse().ok(),
        }
    }

    /// `None` for two that differ and have no order.
    pub(crate) fn compare(&self, other: &Self) -> Option<Ordering> {
        match self.number().zip(other.number()) {
            Some((own, other)) => Some(own.cmp(&other)),
            None => (self == other).then_some(Ordering::Equal),
        }
    }

    fn room(&self) -> usize {
        let stored = match self {
            Self::Quoted(number) => number.checked_ilog10().unwrap_or(0) as usize + 1,
            Self::Verbatim(text) => text.len() + text.matches(['"', '\\']).count() + 2,
        };
        stored.max(ROOM_FOR_AN_ETAG)
    }
}

/// Exactly as the server sent it.
impl fmt::Display for Etag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quoted(number) => write!(formatter, "\"{number}\""),
            Self::Verbatim(text) => formatter.write_str(text),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cursor {
    /// The `_rid` of the container that gave the etags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Arc<str>>,
    /// Where a slice with no etag starts, if not at the beginning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The slice to read first, after a run that did not get round to them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Key>,
    /// Whether the server may refuse one of the etags.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
    /// Why none of the etags can be believed any longer. Stored, since a busy range soon reaches a false etag again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<Arc<str>>,
    /// The `timestamp_field` in which some document has had a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_by: Option<Arc<str>>,
    /// Whether a person has changed it since the last run.
    #[serde(skip)]
    pub is_edited: bool,
    /// By each slice's lower bound.
    pub etags: BTreeMap<Key, Option<Etag>>,
}

/// Compares positions only, since the engine takes any difference for progress.
impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        (&self.container, self.since, &self.etags) == (&other.container, other.since, &other.etags)
    }
}

impl Cursor {
    pub(crate) fn starting(since: Option<Timestamp>) -> Self {
        let (container, next, unchecked, refused, timed_by, is_edited) = Default::default();
        let etags = BTreeMap::from([("".into(), None)]);
        Self { container, since, next, unchecked, refused, timed_by, is_edited, etags }
    }

    /// Reads `beginning`, a time or an etag. The engine has taken off any quotes.
    pub(crate) fn at(position: &str) -> Result<Self, String> {
        if position.eq_ignore_ascii_case("beginning") {
            return Ok(Self::starting(None));
        }
        if let Ok(number) = position.trim_matches('"').parse() {
            let etags = BTreeMap::from([("".into(), Some(Etag::Quoted(number)))]);
            return Ok(Self { unchecked: true, etags, ..Self::starting(None) });
        }
        let since =
            parse_time(position).map_err(|_| "it is not `beginning`, an RFC 3339 time or an etag such as 42")?;
        Ok(Self::starting(Some(since)))
    }

    pub(crate) fn checked(self) -> Result<Self, String> {
        let is_unusable = |etag: &Etag| Etag::from_header(&etag.to_string()).is_none();
        if !self.etags.contains_key("") || !self.etags.keys().all(|key| is_lower_bound(key)) {
            Err("the keys of `etags` must be hexadecimal, in capitals and below FF, and the first must be empty".into())
        } else if self.etags.values().flatten().any(is_unusable) {
            Err("one of `etags` is no etag".into())
        } else if self.since.is_some_and(|since| since < Timestamp::UNIX_EPOCH) {
            Err("`since` is before 1970".into())
        } else {
            Ok(self)
        }
    }

    /// Whether this is an etag that says nothing of the range that it came from.
    pub(crate) fn is_bare_etag(&self) -> bool {
        self.container.is_none() && self.etags.len() == 1 && self.etag_at("").is_some()
    }

    /// The etag of the slice that holds `key`.
    pub(crate) fn etag_at(&self, key: &str) -> Option<Etag> {
        self.etags.range::<str, _>((Unbounded, Included(key))).next_back().and_then(|(_, etag)| etag.clone())
    }

    pub(crate) fn end_of(&self, slice: &str) -> &str {
        self.etags.range::<str, _>((Excluded(slice), Unbounded)).next().map_or(END_OF_KEYS, |(next, _)| next)
    }

    /// Both halves go on from the same etag.
    pub(crate) fn split_at(&mut self, key: &Key) {
        self.etags.insert(key.clone(), self.etag_at(key));
    }

    /// Every slice, starting with the one whose turn it is.
    pub(crate) fn slices_in_turn(&self) -> Vec<Key> {
        let mut slices: Vec<Key> = self.etags.keys().cloned().collect();
        let first = slices.partition_point(|slice| Some(slice) < self.next.as_ref());
        slices.rotate_left(first);
        slices
    }

    /// The same cursor, with one slice further on.
    pub(crate) fn moved(&self, slice: &Key, etag: Etag) -> Result<Self, Fault> {
        let mut moved = self.clone();
        moved.etags.insert(slice.clone(), Some(etag));
        moved.check_size().map(|()| moved)
    }

    pub(crate) fn check_size(&self) -> Result<(), Fault> {
        let room = |etag: &Option<Etag>| etag.as_ref().map_or(ROOM_FOR_AN_ETAG, Etag::room);
        if self.etags.iter().map(|(key, etag)| key.len() + PUNCTUATION + room(etag)).sum::<usize>() <= LARGEST_CURSOR {
            return Ok(());
        }
        let (slices, advice) = (self.etags.len(), "merge partitions, then set the cursor to a time");
        Err(Fault::Failed(format!("a cursor of {slices} ranges is over the limit of 150 KB; {advice}")))
    }
}

pub(crate) fn is_lower_bound(key: &str) -> bool {
    key < END_OF_KEYS && key.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_etag_comes_back_from_the_store_as_it_was_sent() {
        for text in ["\"42\"", "42", "\"042\"", "\"+1\"", "\"\"1\"\"", "W/\"0:-1#7\"", "\"99999999999999999999999\""] {
            let stored = serde_json::to_string(&Etag::from_header(text).unwrap()).unwrap();
            assert_eq!(serde_json::from_str::<Etag>(&stored).unwrap().to_string(), text);
        }
        assert_eq!(["*", " ", "a\nb"].map(Etag::from_header), [None, None, None]);
    }

    #[test]
    fn a_split_copies_an_etag_and_never_overwrites_one() {
        let mut cursor: Cursor = serde_json::from_str(r#"{"next":"21","etags":{"":7,"20":9}}"#).unwrap();
        for key in ["10", "20", "30"] {
            cursor.split_at(&key.into());
        }
        assert_eq!(serde_json::to_string(&cursor.etags).unwrap(), r#"{"":7,"10":7,"20":9,"30":9}"#);
        assert_eq!((cursor.end_of("10"), cursor.end_of("30")), ("20", "FF"));
        assert_eq!(cursor.slices_in_turn(), ["30", "", "10", "20"].map(Key::from));
    }
}
