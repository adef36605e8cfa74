//! Sorts one feed's entries into pushes, and holds back those that Loki would refuse.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::names::Renames;
use super::wire::{Compressor, OpenPush, Push};
use super::{Loki, cut};
use crate::destination::labels::hour;
use crate::destination::{Batch, Batcher, Receipt, Refused};
use crate::model::time::TimeExt;
use crate::model::{Draft, Fault, Labels, Metadata};

/// Loki's default `creation_grace_period`.
const FUTURE_GRACE: Duration = Duration::from_mins(10);
/// A request costs a round trip however small it is, so it counts as this many bytes more.
const WEIGHT_OF_A_PUSH: usize = 16 << 10;
/// What a stream that comes back in batch after batch should get in each, or an unsorted file takes a push for a row.
const WORTH_A_PUSH: usize = 48 << 10;
const LARGEST_SHORTFALL: usize = 24 << 20;

const TOO_OLD: &str = "older than `loki.max_age`; raise it and the server's limit, then replay";
const TOO_NEW: &str = "more than 10 minutes in the future; replay once that time has come";
const TOO_LONG: &str = "longer than `loki.max_line_bytes`; Loki has a shortened copy, and this is the whole line";

/// An hour, and the number of a set of labels. An hour is as far as Loki lets one stream's entries be out of order.
type Stream = (i64, usize);

pub(super) struct Pushes<'a> {
    loki: &'a Arc<Loki>,
    feed: String,
    /// The sets of labels that this feed has used, numbered, and the latest of them.
    numbers: BTreeMap<Arc<Labels>, usize>,
    latest: Option<(Arc<Labels>, usize)>,
    renames: Renames,
    /// The times that Loki takes.
    timely: RangeInclusive<Timestamp>,
    open: BTreeMap<Stream, OpenPush>,
    sealed: Vec<Push>,
    held_back: Receipt,
    weight: usize,
    /// The streams of the last batch, and how many of them the one before had too.
    recent: (BTreeSet<Stream>, usize),
    compressor: Compressor,
    spare: Vec<u8>,
    failure: Option<Fault>,
}

impl Batcher for Pushes<'_> {
    fn expect_metadata(&mut self, names: &[String]) {
        self.renames = Renames::among(names);
    }

    fn add(&mut self, entry: Draft<'_>) {
        match entry.text_of.filter(|_| entry.line.len() > self.loki.max_line_bytes) {
            _ if self.loki.has_archive && entry.time < *self.timely.start() => self.held_back.too_old.note(entry.time),
            Some(_) => self.add_in_parts(entry),
            None => self.add_whole(entry),
        }
    }

    fn weight(&self) -> usize {
        self.weight
    }

    fn shortfall(&self) -> usize {
        (self.recent.1 * WORTH_A_PUSH).min(LARGEST_SHORTFALL)
    }

    fn take(&mut self, now: Timestamp) -> Result<Batch, Fault> {
        let streams: BTreeSet<Stream> = self.open.keys().copied().collect();
        let hours = streams.iter().map(|(hour, _)| *hour).collect();
        let recurring = streams.intersection(&self.recent.0).count();
        self.recent = (streams, recurring);
        std::mem::take(&mut self.open).into_values().for_each(|push| self.seal(push));
        (self.weight, self.timely) = (0, timely(self.loki, now));
        self.failure.clone().map_or(Ok(()), Err)?;
        let (loki, feed) = (self.loki.clone(), self.feed.clone());
        let (pushes, held_back) = (std::mem::take(&mut self.sealed), std::mem::take(&mut self.held_back));
        Ok(Box::new(move || Box::pin(async move { loki.deliver(&feed, (pushes, hours), held_back).await })))
    }
}

impl<'a> Pushes<'a> {
    pub(super) fn new(loki: &'a Arc<Loki>, feed: &str, now: Timestamp) -> Self {
        let (numbers, latest, renames, open, sealed, held_back, weight, recent, compressor, spare, failure) =
            Default::default();
        let timely = timely(loki, now);
        Self {
            loki,
            feed: feed.to_owned(),
            numbers,
            latest,
            renames,
            timely,
            open,
            sealed,
            held_back,
            weight,
            recent,
            compressor,
            spare,
            failure,
        }
    }

    fn add_in_parts(&mut self, entry: Draft<'_>) {
        let parts = cut::shown_as((entry.time, entry.line), entry.text_of, self.loki.max_line_bytes);
        for (index, (time, line)) in parts.iter().enumerate() {
            let mut metadata = entry.metadata.clone();
            metadata.add("part", &(index + 1).to_string());
            metadata.add("parts", &parts.len().to_string());
            self.add_whole(Draft { time: *time, line, metadata: &metadata, ..entry });
        }
    }

    fn add_whole(&mut self, entry: Draft<'_>) {
        let renamed = self.renames.apply(entry.metadata);
        let entry = Draft { metadata: renamed.as_ref().unwrap_or(entry.metadata), ..entry };
        self.weight += entry.line.len() + entry.metadata.size() + 32;
        match entry.time {
            time if time < *self.timely.start() => self.refuse(TOO_OLD, entry),
            time if time > *self.timely.end() => self.refuse(TOO_NEW, entry),
            _ => self.push_within_limits(entry),
        }
    }

    fn push_within_limits(&mut self, entry: Draft<'_>) {
        let Loki { max_line_bytes, structured_metadata, has_archive, .. } = **self.loki;
        let (line, metadata);
        let mut entry = entry;
        if entry.line.len() > max_line_bytes {
            if !has_archive {
                self.refuse(TOO_LONG, entry);
            }
            line = cut::line(entry.line, max_line_bytes);
            entry = Draft { line: &line, ..entry };
        }
        if !structured_metadata || entry.metadata.size() > cut::METADATA_LIMIT {
            metadata = if structured_metadata { cut::metadata(entry.metadata) } else { Metadata::default() };
            entry = Draft { metadata: &metadata, ..entry };
        }
        let (stream, limit) = ((hour(entry.time), self.number_of(entry.labels)), self.loki.client.largest_push());
        if self.open.get_mut(&stream).is_some_and(|push| push.add(entry, limit)) {
            return;
        }
        if let Some(full) = self.open.remove(&stream) {
            self.seal(full);
        }
        let labels = self.loki.labels.beside(entry.labels, entry.time);
        let mut push = OpenPush::new(Arc::new(labels), std::mem::take(&mut self.spare));
        push.add(entry, limit);
        self.open.insert(stream, push);
        self.weight += WEIGHT_OF_A_PUSH;
    }

    fn number_of(&mut self, labels: &Arc<Labels>) -> usize {
        if let Some((_, number)) = self.latest.as_ref().filter(|(latest, _)| Arc::ptr_eq(latest, labels)) {
            return *number;
        }
        let next = self.numbers.len();
        let number = *self.numbers.entry(labels.clone()).or_insert(next);
        self.latest.insert((labels.clone(), number)).1
    }

    fn seal(&mut self, push: OpenPush) {
        let (sealed, buffer) = push.seal(&mut self.compressor);
        self.spare = buffer;
        match sealed {
            Ok(push) => self.sealed.push(push),
            Err(fault) => self.failure = Some(fault),
        }
    }

    fn refuse(&mut self, reason: &str, entry: Draft<'_>) {
        // An owned entry, with its labels, takes far more memory than an encoded one.
        self.weight += 2048;
        let entry = entry.to_entry(self.loki.labels.beside(entry.labels, entry.time));
        let refused = &mut self.held_back.refused;
        match refused.iter_mut().find(|group| group.reason == reason) {
            Some(group) => group.entries.push(entry),
            None => refused.push(Refused { reason: reason.to_owned(), entries: vec![entry] }),
        }
    }
}

fn timely(loki: &Loki, now: Timestamp) -> RangeInclusive<Timestamp> {
    now.minus(loki.max_age).max(Timestamp::UNIX_EPOCH)..=now.plus(FUTURE_GRACE)
}
