//! One destination following a checkpoint's chains, manifest by manifest.

use std::time::Duration;

use jiff::Timestamp;

use super::gathered::Part;
use super::{Archiving, OWED_IN_VAIN, State};
use crate::destination::archive::{Flaw, Listed, Manifest, manifest_name};
use crate::destination::{Batch, Destination, Receipt, TooOld};
use crate::engine::lease::LONGEST_NOTE;
use crate::engine::resend::Resender;
use crate::engine::reshape::UNPARSED;
use crate::engine::steps::{FIRST_STEP, LARGEST_STEP};
use crate::model::Fault;
use crate::model::time::TimeExt;
use crate::shape::BadRecord;
use crate::storage::chain::{Chain, Reached};
use crate::storage::checkpoint::Incident;
use crate::storage::quarantine::Origin;

/// A record that was this close to a destination's limit when it was archived counts as too old from the start.
const NEARLY_TOO_OLD: Duration = Duration::from_hours(1);

/// The time of the oldest record that a destination is owed, of those that were archived `at`.
pub(crate) fn oldest_owed(at: Timestamp, max_age: Duration) -> Timestamp {
    at.minus(max_age).plus(NEARLY_TOO_OLD.min(max_age / 20))
}

/// A manifest's entries in memory.
pub(super) struct Held {
    pub number: u64,
    stretch: Stretch,
    parts: Vec<Part>,
}

impl Held {
    pub(super) fn new(manifest: &Manifest, parts: Vec<Part>) -> Self {
        Self { number: manifest.number, stretch: Stretch::of(manifest), parts }
    }
}

/// Where a manifest's records stand among those of its chain.
#[derive(Clone)]
struct Stretch {
    at: Timestamp,
    records: std::ops::Range<u64>,
}

impl Stretch {
    fn of(manifest: &Manifest) -> Self {
        Self { at: manifest.at, records: manifest.records.saturating_sub(manifest.own_records())..manifest.records }
    }
}

/// The manifest that a destination is to get next.
struct Due {
    /// That of its chain.
    key: String,
    number: u64,
    chain: Chain,
    reached: Reached,
}

struct Forwarder<'a> {
    archiving: &'a Archiving<'a>,
    index: usize,
    destination: &'a dyn Destination,
    resender: Resender<'a>,
    /// Batches start small and double, as a poll's steps do.
    size: usize,
    last_took: Duration,
}

impl Archiving<'_> {
    pub(super) async fn follow(&self, index: usize) {
        if !self.is_following(index) {
            return;
        }
        let (destination, resender) = (self.run.destinations[index], Resender::new(self.run.source));
        let last_took = Duration::ZERO;
        let mut forwarder = Forwarder { archiving: self, index, destination, resender, size: FIRST_STEP, last_took };
        match forwarder.keep_up().await {
            Ok(()) | Err(Fault::OutOfTime(_)) => self.stop_following(index, None),
            Err(fault) => {
                let why = self.run.runtime.presentable(fault.to_string().as_bytes(), LONGEST_NOTE);
                tracing::warn!(
                    key = self.key,
                    "{} is owed records, which a later run forwards: {why}",
                    destination.name()
                );
                self.run.hindrances.note(destination.name(), Some(self.key), &why);
                self.stop_following(index, Some(why));
            }
        }
    }

    pub(super) fn give_up_waiting(&self) {
        for (index, destination) in self.run.destinations.iter().enumerate().filter(|it| self.is_following(it.0)) {
            let why = format!("it did not take them in the time that the run had; check `{}.url`", destination.name());
            self.run.hindrances.note(destination.name(), None, &why);
            let has_progressed = self.state.lock().followers[index].has_progressed;
            self.stop_following(index, Some(why).filter(|_| !has_progressed));
        }
    }

    fn stop_following(&self, index: usize, trouble: Option<String>) {
        let (name, at) = (self.run.destinations[index].name(), self.run.runtime.now());
        self.change(|state| {
            (state.followers[index].is_following, state.followers[index].next) = (false, None);
            if let Some((detail, due)) = trouble.zip(self.due(state, name)) {
                position(state, &due, name).trouble = Some(Incident { at, detail });
            }
        });
    }

    /// Former chains come first, since their records are older.
    fn due(&self, state: &State, name: &str) -> Option<Due> {
        let behind = state.chains.iter().filter_map(|(key, chain)| {
            chain.positions.get(name).filter(|reached| reached.through < chain.number).map(|it| (key, chain, it))
        });
        let (key, chain, reached) = behind.min_by_key(|(key, ..)| *key == self.key)?;
        Some(Due { key: key.clone(), number: reached.through + 1, chain: chain.clone(), reached: reached.clone() })
    }
}

/// To be changed.
fn position<'s>(state: &'s mut State, due: &Due, name: &str) -> &'s mut Reached {
    state.news();
    state.chain(&due.key).positions.entry(name.to_owned()).or_default()
}

impl Forwarder<'_> {
    async fn keep_up(&mut self) -> Result<(), Fault> {
        let (archiving, name) = (self.archiving, self.destination.name());
        loop {
            archiving.wait_until(|state| state.is_closed || archiving.due(state, name).is_some()).await;
            let Some(due) = archiving.due(&archiving.state.lock(), name) else { return Ok(()) };
            let is_due = |held: &mut Held| due.key == archiving.key && held.number == due.number;
            match archiving.change(|state| state.followers[self.index].next.take_if(is_due)) {
                // Smaller batches may still fit what is left of a day's allowance.
                Some(held) => match self.send_held(&due, held).await {
                    Ok(()) | Err(Fault::Paused(_)) => {}
                    Err(fault) => return Err(fault),
                },
                None => Box::pin(self.read_back(&due)).await?,
            }
        }
    }

    async fn send_held(&mut self, due: &Due, Held { stretch, parts, .. }: Held) -> Result<(), Fault> {
        let origin = Origin::new(self.archiving.key, &format!("in manifest {}", due.number));
        for (batch, lines) in parts {
            let receipt = self.send(batch).await?;
            self.settle(due, &stretch, &origin, receipt, lines).await?;
        }
        self.pass(due, due.number, Some(stretch.records.end));
        Ok(())
    }

    async fn read_back(&mut self, due: &Due) -> Result<(), Fault> {
        if let Some((_, last)) = due.chain.given_up.iter().find(|(first, last)| (first..=last).contains(&&due.number)) {
            self.pass(due, *last, None);
            return Ok(());
        }
        self.check_time()?;
        let manifest = match self.archiving.archive.sound_manifest((&due.key, &due.chain), due.number).await? {
            Ok(manifest) => manifest,
            Err(why) => {
                self.raise_loss(&format!("{} {why}", manifest_name(&due.key, due.number)), true);
                self.pass(due, due.number, None);
                return Ok(());
            }
        };
        let (name, since) = (self.destination.name(), Some(manifest.at).max(due.reached.joined));
        if due.reached.since != since {
            self.archiving.change(|state| position(state, due, name).since = since);
        }
        let mut lines = due.reached.lines.clone();
        lines.resize(manifest.objects.len(), 0);
        for (index, listed) in manifest.objects.iter().enumerate() {
            if lines[index] < listed.records {
                self.send_object(due, &manifest, (index, listed), &mut lines).await?;
            }
        }
        self.pass(due, due.number, Some(manifest.records));
        Ok(())
    }

    async fn send_object(
        &mut self,
        due: &Due,
        manifest: &Manifest,
        (index, listed): (usize, &Listed),
        lines: &mut [u64],
    ) -> Result<(), Fault> {
        let (Archiving { run, archive, key, .. }, stretch) = (self.archiving, Stretch::of(manifest));
        let (now, done) = (run.runtime.now(), std::mem::replace(&mut lines[index], listed.records));
        if self.destination.max_age().is_some_and(|max_age| listed.last < now.minus(max_age)) {
            let too_old = TooOld { entries: listed.records - done, latest: Some(listed.last) };
            self.advance(due, &stretch, too_old, lines.to_vec());
            return Ok(());
        }
        self.check_time()?;
        let content = match archive.object(listed, manifest.at, now).await? {
            Ok(content) => content,
            Err(flaw) => {
                self.raise_loss(&format!("{} {flaw}", listed.name), flaw != Flaw::Expired);
                self.advance(due, &stretch, TooOld::default(), lines.to_vec());
                return Ok(());
            }
        };
        lines[index] = done;
        let unusable = |why: String| Fault::Failed(format!("{} cannot be forwarded: {why}", listed.name));
        let notes = manifest.notes(&due.chain.aliases);
        let mut object = self.resender.open(key, content, &notes, done).map_err(unusable)?;
        let largest = LARGEST_STEP.min(self.destination.largest_batch());
        while let Some(chunk) =
            self.resender.next(&mut object, self.size.min(largest), &mut |_| true).map_err(unusable)?
        {
            self.check_time()?;
            let reason = UNPARSED.to_owned();
            let bad =
                |line: &String| BadRecord { bytes: line.clone().into(), reason: reason.clone(), is_redacted: false };
            for record in Vec::from_iter(chunk.reshaped.unparsed.iter().map(bad)) {
                run.keep_record(key, &object.origin.position, record).await?;
                self.count_quarantined(1, &reason);
            }
            let receipt = self.send(chunk.batch_for(self.destination, key, run.runtime.now())?).await?;
            (lines[index], self.size) = (lines[index] + chunk.lines, (self.size * 2).min(LARGEST_STEP));
            self.archiving.state.lock().tally.forwarded += receipt.delivered;
            self.settle(due, &stretch, &object.origin, receipt, lines.to_vec()).await?;
        }
        Ok(())
    }

    /// What is in memory is still sent after a stop, but nothing is read back.
    fn check_time(&self) -> Result<(), Fault> {
        if self.archiving.run.stop.is_cancelled() { Err(out_of_time()) } else { Ok(()) }
    }

    async fn send(&mut self, batch: Batch) -> Result<Receipt, Fault> {
        let (run, started) = (self.archiving.run, self.archiving.run.runtime.now());
        // A batch that the deadline cuts off is sent again.
        if started.plus(self.last_took) >= run.budget.stop_delivering || !self.archiving.is_following(self.index) {
            return Err(out_of_time());
        }
        let receipt = batch().await?;
        self.last_took = run.runtime.now().elapsed_since(started);
        Ok(receipt)
    }

    async fn settle(
        &mut self,
        due: &Due,
        stretch: &Stretch,
        origin: &Origin,
        receipt: Receipt,
        lines: Vec<u64>,
    ) -> Result<(), Fault> {
        for group in receipt.refused {
            let (count, reason) = (group.entries.len() as u64, group.reason.clone());
            self.archiving.run.keep_entries(origin.clone(), self.destination, group).await?;
            self.count_quarantined(count, &reason);
        }
        self.advance(due, stretch, receipt.too_old, lines);
        Ok(())
    }

    fn count_quarantined(&self, count: u64, reason: &str) {
        self.archiving.change(|state| {
            state.tally.quarantined += count;
            state.news().flags.note_quarantined(count, reason);
        });
    }

    fn advance(&self, due: &Due, stretch: &Stretch, too_old: TooOld, lines: Vec<u64>) {
        let (name, max_age) = (self.destination.name(), self.destination.max_age().unwrap_or_default());
        let owed_from = due.reached.joined.map_or(stretch.at, |joined| joined.max(stretch.at));
        let oldest_owed = oldest_owed(owed_from, max_age);
        self.archiving.change(|state| {
            if let Some(latest) = too_old.latest.filter(|latest| *latest >= oldest_owed) {
                state.news().flags.gap = Some(format!(
                    "{OWED_IN_VAIN}: those up to {latest:.0} grew older than `{name}.max_age`. They are in the \
                     archive; to send them, raise that and the server's limit, and run `tidemark archive restore`"
                ));
            }
            state.news().too_old += too_old.entries;
            state.tally.too_old += too_old.entries;
            state.followers[self.index].has_progressed = true;
            let reached = position(state, due, name);
            reached.records = lines.iter().copied().fold(stretch.records.start, u64::saturating_add);
            (reached.lines, reached.trouble) = (lines, None);
        });
    }

    /// `records` are those of the chain up to `through`, if they are known.
    fn pass(&self, due: &Due, through: u64, records: Option<u64>) {
        self.archiving.change(|state| {
            let Chain { number: head, records: all, .. } = *state.chain(&due.key);
            let reached = position(state, due, self.destination.name());
            (reached.through, reached.lines) = (through.min(head), Vec::new());
            reached.records = records.unwrap_or(reached.records);
            if through >= head {
                *reached = Reached { through: head, records: all, ..Reached::default() };
            }
        });
    }

    /// Waiting would not bring it back, and would hold up all that follows.
    fn raise_loss(&self, what: &str, is_tampering: bool) {
        let name = self.destination.name();
        self.archiving.change(|state| {
            let news = state.news();
            news.flags.gap =
                Some(format!("{OWED_IN_VAIN}: {what}, and `{name}` lacks its records; use `tidemark backfill`"));
            news.broken = is_tampering.then(|| what.to_owned()).or(news.broken.take());
        });
    }
}

fn out_of_time() -> Fault {
    Fault::OutOfTime("forwarding from the archive".to_owned())
}
