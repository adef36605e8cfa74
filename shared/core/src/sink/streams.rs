//! `loki.max_catch_up_streams`. Each hour of a backlog is a stream, and Loki allows a tenant only so many at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Labels;
use crate::Fault;
use crate::time::TimeExt;

/// Loki's default `chunk_idle_period`.
const IDLE_PERIOD: Duration = Duration::from_mins(30);

/// How many streams stop being active at each whole minute, so it never has more than 31 members.
pub(crate) type StreamCounts = BTreeMap<Timestamp, u64>;
pub(crate) type Streams = BTreeSet<Arc<Labels>>;

/// The whole minute by which Loki has forgotten a stream that is last written to at `time`.
pub(super) fn idle_by(time: Timestamp) -> Timestamp {
    let second = time.plus(IDLE_PERIOD).as_second();
    Timestamp::from_second(second - second.rem_euclid(60) + 60).unwrap_or(Timestamp::MAX)
}

/// The streams that the feeds of one run's source have made active while they were catching up.
pub(crate) struct ActiveStreams(Mutex<Pool>);

struct Pool {
    most: u64,
    feeds: BTreeMap<String, FeedStreams>,
}

#[derive(Default)]
struct FeedStreams {
    from_earlier_runs: StreamCounts,
    own: BTreeMap<Arc<Labels>, Stream>,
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

    pub(crate) fn lift_limit(&self) {
        self.0.lock().most = u64::MAX;
    }

    /// Takes what a feed's checkpoint says of earlier runs.
    pub(crate) fn recall(&self, feed: &str, counts: &StreamCounts) {
        self.0.lock().feeds.entry(feed.to_owned()).or_default().from_earlier_runs = counts.clone();
    }

    pub(crate) fn begin_catch_up(&self, feed: &str) {
        self.0.lock().feeds.entry(feed.to_owned()).or_default().is_catching_up = true;
    }

    /// Makes room for one step's streams, or pauses the feed.
    pub(crate) fn admit(&self, feed: &str, streams: &Streams, now: Timestamp) -> Result<(), Fault> {
        let mut pool = self.0.lock();
        let Some(ours) = pool.feeds.get(feed).filter(|ours| ours.is_catching_up) else { return Ok(()) };
        let is_new = |labels: &&Arc<Labels>| ours.own.get(*labels).is_none_or(|stream| stream.idle_by <= now);
        let new: Vec<Arc<Labels>> = streams.iter().filter(is_new).cloned().collect();
        let pause = ours.pause.clone().or_else(|| pool.pause_before(new.len() as u64, now));
        let ours = pool.feeds.entry(feed.to_owned()).or_default();
        if let Some(pause) = pause {
            return Err(ours.pause.insert(pause).clone());
        }
        ours.own.extend(new.into_iter().map(|labels| (labels, Stream { idle_by: idle_by(now), is_written: false })));
        Ok(())
    }

    pub(crate) fn note_written(&self, feed: &str, streams: &Streams, now: Timestamp) {
        if let Some(ours) = self.0.lock().feeds.get_mut(feed).filter(|ours| ours.is_catching_up) {
            let written = |labels: &Arc<Labels>| (labels.clone(), Stream { idle_by: idle_by(now), is_written: true });
            ours.own.extend(streams.iter().map(written));
        }
    }

    /// For the feed's checkpoint.
    pub(crate) fn counts(&self, feed: &str, now: Timestamp) -> StreamCounts {
        let mut counts = StreamCounts::new();
        if let Some(ours) = self.0.lock().feeds.get(feed) {
            ours.add_to(&mut counts, now, |stream| stream.is_written);
        }
        counts
    }
}

impl Pool {
    fn pause_before(&self, new: u64, now: Timestamp) -> Option<Fault> {
        if new == 0 {
            return None;
        }
        let mut counts = StreamCounts::new();
        self.feeds.values().for_each(|feed| feed.add_to(&mut counts, now, |_| true));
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

impl FeedStreams {
    fn add_to(&self, counts: &mut StreamCounts, now: Timestamp, is_wanted: impl Fn(&Stream) -> bool) {
        // A time further off than that comes from a wrong clock, and would pause the feed until then.
        let latest = idle_by(now.plus(IDLE_PERIOD));
        let own = self.own.values().filter(|stream| is_wanted(stream)).map(|stream| (stream.idle_by, 1));
        for (time, count) in self.from_earlier_runs.iter().map(|(time, count)| (*time, *count)).chain(own) {
            if now < time && time <= latest {
                let total = counts.entry(time).or_default();
                *total = total.saturating_add(count);
            }
        }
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
        assert_eq!(active.counts("a", NOW), StreamCounts::from([(idle_by(NOW), 3)]));
        assert!(active.counts("a", idle_by(NOW)).is_empty());
    }
}
