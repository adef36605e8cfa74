//! Which entries a query gets: its streams merged by time, less what cannot be seen yet, cut at the limit.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cache::Gaps;
use super::hour_of;
use super::logql::LogQuery;
use super::params::Params;
use crate::loki::Settings;
use crate::loki::chunks::Nanos;
use crate::loki::store::{Row, StoredStream};

const DETECTED_LEVEL: &str = "detected_level";
const EXTRACTED: &str = "_extracted";

/// An entry that a query has reached.
pub(super) struct Hit<'a> {
    pub stream: &'a StoredStream,
    pub at: Nanos,
    pub row: &'a Row,
    line_hash: u64,
}

impl<'a> Hit<'a> {
    /// The metadata as a query shows it.
    pub(super) fn metadata(&self) -> impl Iterator<Item = (Cow<'a, str>, &'a str)> {
        let (labels, pushed) = (&self.stream.labels, &self.row.metadata);
        let level = pushed.iter().all(|pair| pair.name != DETECTED_LEVEL).then_some((DETECTED_LEVEL, "unknown"));
        pushed.iter().map(|pair| (&*pair.name, &*pair.value)).chain(level).map(move |(name, value)| {
            (if labels.contains_key(name) { format!("{name}{EXTRACTED}").into() } else { name.into() }, value)
        })
    }

    fn value_of(&self, name: &str) -> &'a str {
        let label = self.stream.labels.get(name).map(String::as_str);
        label.or_else(|| self.metadata().find(|(shown, _)| shown == name).map(|(_, value)| value)).unwrap_or("")
    }
}

pub(super) struct Scan<'a> {
    pub query: &'a LogQuery,
    pub params: &'a Params,
    pub gaps: Option<&'a Gaps>,
    pub settings: &'a Settings,
    pub now: Nanos,
    /// Decides the order among entries of one timestamp.
    pub seed: u64,
}

impl Scan<'_> {
    /// The entries in the query's direction. It reads no further than the last one's timestamp.
    pub(super) fn run<'s>(&self, streams: &[&'s StoredStream]) -> Vec<Hit<'s>> {
        let (limit, in_ingesters_from) = (self.params.limit as usize, self.in_ingesters_from());
        let mut hits: Vec<Hit> = Vec::new();
        for hit in self.merged(streams) {
            if hits.get(limit - 1).is_some_and(|last| last.at != hit.at) {
                break;
            }
            let is_synced = |chunk| hit.stream.chunks.is_synced(chunk, self.settings.sync_delay, self.now);
            if (hit.at >= in_ingesters_from || hit.row.chunk.is_none_or(is_synced))
                && !self.gaps.is_some_and(|gaps| gaps.hide(hit.at))
                && self.query.keeps(&hit.row.line, &|name| hit.value_of(name))
            {
                hits.push(hit);
            }
        }
        for ties in hits.chunk_by_mut(|a, b| a.at == b.at) {
            ties.sort_by_cached_key(|hit| xxh3_64_with_seed(&(hit.line_hash ^ hit.stream.id).to_le_bytes(), self.seed));
        }
        hits.truncate(limit);
        hits
    }

    /// The start of the first split that is recent enough for the ingesters to be asked.
    fn in_ingesters_from(&self) -> Nanos {
        let horizon = self.now - self.settings.query_ingesters_within.as_nanos();
        if self.params.range.end < horizon { Nanos::MAX } else { hour_of(horizon - 1) }
    }

    fn merged<'s>(&self, streams: &[&'s StoredStream]) -> impl Iterator<Item = Hit<'s>> {
        let Params { ref range, forward, .. } = *self.params;
        let mut cursors: Vec<_> =
            streams.iter().map(|stream| stream.rows.range((range.start, 0)..(range.end, 0))).collect();
        let mut heads: Vec<Option<Hit>> = streams.iter().map(|_| None).collect();
        let mut queue = BinaryHeap::new();
        // Replaces a stream's head with its next entry.
        let mut advance = move |index: usize, queue: &mut BinaryHeap<_>| {
            let next = if forward { cursors[index].next() } else { cursors[index].next_back() };
            let next = next.map(|(&(at, line_hash), row)| Hit { stream: streams[index], at, row, line_hash });
            queue.extend(next.as_ref().map(|hit| Reverse((if forward { hit.at } else { -hit.at }, index))));
            std::mem::replace(&mut heads[index], next)
        };
        for index in 0..streams.len() {
            advance(index, &mut queue);
        }
        std::iter::from_fn(move || {
            let Reverse((_, index)) = queue.pop()?;
            advance(index, &mut queue)
        })
    }
}
