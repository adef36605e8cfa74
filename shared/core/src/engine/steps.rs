//! Gathers a poll's entries into steps, and hands each to the pipeline with the position that covers it.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};

use super::archiving::Archiving;
use super::change::Change;
use super::{Position, Run};
use crate::destination::archive::Lines;
use crate::destination::{Batch, Batcher};
use crate::model::time::TimeExt;
use crate::model::{Cover, Fault, Taken};
use crate::shape::{BadRecord, Body, LeftOut, Shaper};

/// Steps start small and double, so that even a short run against a slow Loki commits something.
pub(super) const FIRST_STEP: usize = 128 << 10;
pub(super) const LARGEST_STEP: usize = 4 << 20;
/// Each takes a request of its own.
const WEIGHT_OF_A_BAD_RECORD: usize = 32 << 10;
/// Of one identity, as it waits and as it is written. For tiny records that is more than their entries take.
const WEIGHT_IN_THE_LEDGER: usize = 64;
/// A slow source's records wait no longer than this for company, in a step of the usual size.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Entries, and what may be committed once they are all accounted for.
pub(super) struct Step {
    /// For the archive, if there is one.
    pub lines: Option<Lines>,
    /// By destination. `None` for one that must get these from the archive.
    pub batches: Vec<Option<Batch>>,
    pub entries: u64,
    pub bad_records: Vec<BadRecord>,
    pub change: Change,
}

/// The poll's end of the pipeline.
pub(super) struct Outlet {
    pub sender: mpsc::Sender<Step>,
    /// How many steps have been delivered, and how many sent.
    pub delivered: watch::Receiver<u64>,
    pub sent: u64,
}

pub(super) struct Steps<'a> {
    run: &'a Run<'a>,
    archiving: Option<&'a Archiving<'a>>,
    outlet: Outlet,
    last_sent: Timestamp,
    size: usize,
    /// The scopes of the ledger that sent steps add to.
    used_scopes: Vec<String>,

    // The step that is being filled.
    pub shaper: Shaper,
    pub change: Change,
    lines: Option<Lines>,
    batchers: Vec<Option<Box<dyn Batcher + 'a>>>,
    entries: u64,
    /// Its weight when it was last given a position, if it has been.
    covered: Option<usize>,
}

impl<'a> Steps<'a> {
    pub(super) fn new(
        (run, archiving): (&'a Run<'a>, Option<&'a Archiving<'a>>),
        key: &str,
        shaper: Shaper,
        change: Change,
        outlet: Outlet,
    ) -> Self {
        let (last_sent, size) = (run.runtime.now(), FIRST_STEP.min(run.largest_batch()));
        let mut steps = Self {
            run,
            archiving,
            outlet,
            last_sent,
            size,
            used_scopes: Vec::new(),
            shaper,
            change,
            lines: archiving.map(|_| Lines::default()),
            batchers: run.destinations.iter().map(|destination| Some(destination.batcher(key, last_sent))).collect(),
            entries: 0,
            covered: None,
        };
        steps.drop_idle_batchers();
        steps.expect_metadata();
        steps
    }

    fn drop_idle_batchers(&mut self) {
        for (index, batcher) in self.batchers.iter_mut().enumerate() {
            batcher.take_if(|_| self.archiving.is_some_and(|archiving| !archiving.is_following(index)));
        }
    }

    fn expect_metadata(&mut self) {
        let names = &self.shaper.rules().metadata_fields;
        self.batchers.iter_mut().flatten().for_each(|batcher| batcher.expect_metadata(names));
    }

    pub(super) fn shape_as(&mut self, event_type: &str) {
        self.shaper.set_rules(self.run.source.shape(event_type));
        self.expect_metadata();
    }

    /// Also says whether the record has become an entry.
    pub(super) fn add(&mut self, body: Body<'_>, cover: Cover<'_>) -> (Taken, bool) {
        let left_out = |shaper: &Shaper| shaper.left_out.dropped + shaper.left_out.sampled_out;
        let (before, left_out_before, onlooker) = (self.entries, left_out(&self.shaper), self.run.onlooker);
        onlooker.inspect(|_| self.shaper.known.admitted.get_or_insert_default().clear());
        let taken = self.shaper.shape(body, cover, |entry| {
            onlooker.iter().for_each(|onlooker| onlooker.shaped(cover, Some(entry)));
            self.lines.iter_mut().for_each(|lines| lines.add(entry));
            self.batchers.iter_mut().flatten().for_each(|batcher| batcher.add(entry));
            self.entries += 1;
        });
        onlooker.filter(|_| left_out(&self.shaper) > left_out_before).inspect(|onlooker| onlooker.shaped(cover, None));
        onlooker.zip(self.shaper.known.admitted.as_ref()).inspect(|(onlooker, names)| onlooker.named(names));
        (taken, self.entries > before)
    }

    fn weight(&self) -> usize {
        let weights = self.batchers.iter().flatten().map(|batcher| batcher.weight());
        let noted: usize = self.shaper.known.noted.iter().map(|segment| segment.entries.len()).sum();
        weights.chain(self.lines.as_ref().map(Lines::bytes)).fold(noted * WEIGHT_IN_THE_LEDGER, usize::max)
            + self.shaper.left_out.bad_records.len() * WEIGHT_OF_A_BAD_RECORD
    }

    /// Whether the records since the last position fill a step by themselves, and one of `least` bytes.
    pub(super) fn is_full_of_one_page(&self, least: usize) -> bool {
        let uncovered = self.weight().saturating_sub(self.covered.unwrap_or(0));
        uncovered >= self.size && uncovered >= least.min(self.run.largest_batch())
    }

    pub(super) fn check_refusal(&self) -> Result<(), Fault> {
        self.shaper.refusal.clone().map_or(Ok(()), |why| Err(Fault::Failed(why)))
    }

    /// Says that `position` may be committed after every record so far. With `None`, the last one still may.
    pub(super) fn cover(&mut self, position: Option<Position>) {
        if let Some(position) = position {
            self.change.accepted = std::mem::replace(&mut self.change.position, position);
        }
        self.covered = Some(self.weight());
    }

    pub(super) async fn send_if_due(&mut self) -> Result<(), Fault> {
        let is_full = self.weight() >= self.size;
        let longest_wait = LONGEST_WAIT * (self.size / LARGEST_STEP).max(1) as u32;
        if is_full || self.run.runtime.now().elapsed_since(self.last_sent) >= longest_wait {
            self.send().await?;
        }
        if is_full {
            let shortfall = self.batchers.iter().flatten().map(|batcher| batcher.shortfall()).max();
            self.size = (self.size * 2).min(LARGEST_STEP + shortfall.unwrap_or(0)).min(self.run.largest_batch());
        }
        Ok(())
    }

    /// Waits until what this poll has noted in `scope` is delivered. False if it has noted nothing there.
    pub(super) async fn deliver_scope(&mut self, scope: &str) -> Result<bool, Fault> {
        let noted = self.shaper.known.noted.iter().map(|segment| &segment.scope);
        if !noted.chain(&self.used_scopes).any(|used| used == scope) {
            return Ok(false);
        }
        self.send().await?;
        let Outlet { delivered, sent, .. } = &mut self.outlet;
        delivered
            .wait_for(|delivered| delivered >= sent)
            .await
            .map(|_| true)
            .map_err(|_| self.run.waiting_for_delivery())
    }

    /// Hands over what has gathered. Dropping this loses nothing, since it only waits before it takes.
    pub(super) async fn send(&mut self) -> Result<(), Fault> {
        self.check_refusal()?;
        if self.covered.is_none() {
            return Ok(());
        }
        let room = self.outlet.sender.clone().reserve_owned().await.map_err(|_| self.run.waiting_for_delivery())?;
        self.last_sent = self.run.runtime.now();
        self.drop_idle_batchers();
        let take = |batcher: &mut Option<Box<dyn Batcher + 'a>>| {
            batcher.as_mut().map(|it| it.take(self.last_sent)).transpose()
        };
        let batches = self.batchers.iter_mut().map(take).collect::<Result<_, _>>()?;
        let lines = self.lines.as_mut().map(Lines::take);
        let mut unwritten = std::mem::take(&mut self.shaper.known.noted);
        for segment in &unwritten {
            if !self.used_scopes.contains(&segment.scope) {
                self.used_scopes.push(segment.scope.clone());
            }
        }
        unwritten.append(&mut self.shaper.ranking.logs);
        let LeftOut { dropped, sampled_out, bad_records } = std::mem::take(&mut self.shaper.left_out);
        let next = Change::none(self.change.position.clone(), self.change.partly_read.clone());
        let change = Change { unwritten, dropped, sampled_out, ..std::mem::replace(&mut self.change, next) };
        room.send(Step { lines, batches, entries: std::mem::take(&mut self.entries), bad_records, change });
        (self.outlet.sent, self.covered) = (self.outlet.sent + 1, None);
        Ok(())
    }
}
