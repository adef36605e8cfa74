//! `loki.max_catch_up_streams`. Each hour of a backlog is a stream, and Loki allows a tenant only so many at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::model::Fault;
use crate::model::Labels;
use crate::model::time::TimeExt;
use crate::storage::checkpoint::StoredStreams;

/// Loki's default `chunk_idle_period`.
const IDLE_PERIOD: Duration = Duration::from_mins(30);

/// A checkpoint keeps no more than these, the latest.
const MOST_STORED: usize = 8000;
const DIGITS: usize = 6;

pub(crate) type Streams = BTreeSet<Arc<Labels>>;

/// The whole minute by which Loki has forgotten a stream that is last written to at `time`.
pub(super) fn idle_by(time: Timestamp) -> Timestamp {
    let second = time.plus(IDLE_PERIOD).as_second();
    Timestamp::from_second(second - second.rem_euclid(60) + 60).unwrap_or(Timestamp::MAX)
}

/// Six hex digits, which tell one feed's streams apart well enough to count them.
fn id_of(labels: &Arc<Labels>) -> u32 {
    let parts = labels.iter().flat_map(|(name, value)| [name, value]);
    parts.fold(0, |seed, part| xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed)) as u32 >> 8
}

/// The streams that the feeds of one run's source have made active while they were catching up.
pub(crate) struct ActiveStreams(Mutex<Pool>);

struct Pool {
    most: u64,
    feeds: BTreeMap<String, FeedStreams>,
}

#[derive(Default)]
struct FeedStreams {
    own: BTreeMap<u32, Stream>,
    /// A feed that keeps up is neither counted nor held back.
    is_catching_up: bool,
    /// Once a step is held back, so are those behind it, which could not be committed.
    pause: Option<Fault>,
}

struct Stream {
    idle_by: Timestamp,
    /// Only then is it stored, or the failed runs of an outage would use up the limit.
    is_written: bool,
}

impl ActiveStreams {
    pub(super) fn new(most: u64) -> Self {
        Self(Mutex::new(Pool { most, feeds: BTreeMap::new() }))
    }

    /// Takes what a feed's checkpoint says of earlier runs.
    pub(crate) fn recall(&self, feed: &str, stored: &StoredStreams) {
        let streams = stored.iter().flat_map(|(idle_by, ids)| {
            let id = |digits: &[u8]| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
            ids.as_bytes().chunks(DIGITS).filter_map(id).map(|id| (id, Stream { idle_by: *idle_by, is_written: true }))
        });
        self.0.lock().feeds.entry(feed.to_owned()).or_default().own = streams.collect();
    }

    pub(crate) fn begin_catch_up(&self, feed: &str) {
        self.0.lock().feeds.entry(feed.to_owned()).or_default().is_catching_up = true;
    }

    /// Makes room for one step's streams, or pauses the feed.
    pub(crate) fn admit(&self, feed: &str, streams: &Streams, now: Timestamp) -> Result<(), Fault> {
        let mut pool = self.0.lock();
        let Some(ours) = pool.feeds.get(feed).filter(|ours| ours.is_catching_up) else { return Ok(()) };
        let is_new = |id: &u32| ours.own.get(id).is_none_or(|stream| !stream.is_active(now));
        let new: Vec<u32> = streams.iter().map(id_of).filter(is_new).collect();
        let pause = ours.pause.clone().or_else(|| pool.pause_before(new.len() as u64, now));
        let ours = pool.feeds.entry(feed.to_owned()).or_default();
        if let Some(pause) = pause {
            return Err(ours.pause.insert(pause).clone());
        }
        ours.own.extend(new.into_iter().map(|id| (id, Stream { idle_by: idle_by(now), is_written: false })));
        Ok(())
    }

    pub(crate) fn note_written(&self, feed: &str, streams: &Streams, now: Timestamp) {
        if let Some(ours) = self.0.lock().feeds.get_mut(feed).filter(|ours| ours.is_catching_up) {
            let written = |labels: &Arc<Labels>| (id_of(labels), Stream { idle_by: idle_by(now), is_written: true });
            ours.own.extend(streams.iter().map(written));
        }
    }

    /// For the feed's checkpoint.
    pub(crate) fn to_store(&self, feed: &str, now: Timestamp) -> StoredStreams {
        let (pool, mut stored) = (self.0.lock(), StoredStreams::new());
        let own = pool.feeds.get(feed).into_iter().flat_map(|ours| &ours.own);
        let written = own.filter(|(_, stream)| stream.is_written && stream.is_active(now));
        let by_time: BTreeSet<(Timestamp, u32)> = written.map(|(id, stream)| (stream.idle_by, *id)).collect();
        for (idle_by, id) in by_time.into_iter().rev().take(MOST_STORED) {
            stored.entry(idle_by).or_default().push_str(&format!("{id:0DIGITS$x}"));
        }
        stored
    }
}

impl Pool {
    fn pause_before(&self, new: u64, now: Timestamp) -> Option<Fault> {
        if new == 0 {
            return None;
        }
        let mut counts = BTreeMap::<Timestamp, u64>::new();
        for stream in self.feeds.values().flat_map(|feed| feed.own.values()).filter(|stream| stream.is_active(now)) {
            *counts.entry(stream.idle_by).or_default() += 1;
        }
        // A step cannot be split, so one that is over the limit by itself goes when the others are nearly all idle.
        let room = self.most - new.min(self.most - self.most / 10);
        let mut active = 0u64;
        let (free_at, _) = counts.into_iter().rev().find(|(_, count)| {
            active = active.saturating_add(*count);
            active > room
        })?;
        Some(Fault::Paused(format!(
            "catching up has made as many streams active in Loki as `loki.max_catch_up_streams` allows ({}), since \
             `loki.slots` gives each hour its own. It can go on at {free_at}, when Loki has let some go; or raise \
             that key, if the server's `max_global_streams_per_user` has room",
            self.most
        )))
    }
}

impl Stream {
    fn is_active(&self, now: Timestamp) -> bool {
        // A time further off than that comes from a wrong clock, and would pause the feed until then.
        now < self.idle_by && self.idle_by <= idle_by(now.plus(IDLE_PERIOD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn streams(slots: std::ops::Range<u32>) -> Streams {
        slots.map(|slot| Arc::new(Labels::from([("slot".to_owned(), slot.to_string())]))).collect()
    }

    #[test]
    fn a_step_over_the_limit_goes_alone_and_only_written_streams_are_stored() {
        let active = ActiveStreams::new(10);
        active.begin_catch_up("a");
        active.begin_catch_up("b");

        assert_eq!(active.admit("a", &streams(0..25), NOW), Ok(()));
        assert_eq!(active.admit("a", &streams(0..25), NOW), Ok(()));
        assert!(matches!(active.admit("b", &streams(0..1), NOW), Err(Fault::Paused(_))));
        assert_eq!(active.admit("keeping up", &streams(0..25), NOW), Ok(()));

        active.note_written("a", &streams(0..3), NOW);
        assert_eq!(active.to_store("a", NOW)[&idle_by(NOW)].len(), 3 * DIGITS);
        assert!(active.to_store("a", idle_by(NOW)).is_empty());
    }

    #[test]
    fn the_streams_that_an_earlier_run_wrote_are_not_counted_again() {
        let mut stored = StoredStreams::new();
        for _ in 0..5 {
            let active = ActiveStreams::new(10);
            active.recall("a", &stored);
            active.begin_catch_up("a");

            assert_eq!(active.admit("a", &streams(0..8), NOW), Ok(()));

            active.note_written("a", &streams(0..8), NOW);
            stored = active.to_store("a", NOW);
            assert!(matches!(active.admit("a", &streams(8..11), NOW), Err(Fault::Paused(_))));
        }
    }
}
