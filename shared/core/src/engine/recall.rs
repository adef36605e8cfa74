//! A feed's use of its ledger: noting what it delivers, and passing what it delivered before.

use std::collections::HashMap;
use std::ops::Range;

use super::{Feed, Steps};
use crate::model::Fault;
use crate::storage::ledger::{Listed, Recalled, Segment};
use crate::shape::Hashes;

/// More than any page holds, at two for each record.
const RECENT: usize = 200_000;

/// The ledger as one poll sees it.
#[derive(Default)]
pub(super) struct Memory {
    /// Where identities are being noted.
    scope: Option<String>,
    used_scopes: Vec<String>,
    /// Since the last step was sent.
    pub noted: Vec<Segment>,
    recalled: Recalled,
    /// From a second range of places.
    also_recalled: Recalled,
    /// For each key that the ledger has without a content: the record that it is taken to stand for.
    claimed: HashMap<u128, u128>,
    /// This poll's latest identities, in two generations so that they stay few.
    recent: Option<[Hashes; 2]>,
    /// The place of an identity that was noted, by which a sweep can tell that the ledger is still there.
    pub witness: Option<i64>,
    /// Whether a record that the ledger lacks was missed by an earlier read.
    pub is_sweeping: bool,
}

impl Memory {
    pub(super) fn knows(&self, identity: u128) -> bool {
        self.recalled.contains(identity) || self.also_recalled.contains(identity)
    }

    /// Whether the ledger has it, or this poll has just had it.
    pub(super) fn has_met(&self, identity: u128) -> bool {
        self.knows(identity) || self.recent.iter().flatten().any(|recent| recent.contains(&(identity as u64)))
    }

    /// Whether the ledger has the record `exact` by its `key` alone. That stands for one record, the first that comes.
    pub(super) fn is_listed_as(&mut self, key: u128, exact: u128) -> bool {
        self.knows(key) && !self.knows(exact) && *self.claimed.entry(key).or_insert(exact) == exact
    }

    /// Whether the record is new. It is then noted.
    pub(super) fn admit(&mut self, place: i64, identity: u128) -> bool {
        if let Some([latest, before]) = &mut self.recent {
            if latest.len() >= RECENT {
                std::mem::swap(before, latest);
                latest.clear();
            }
            if !latest.insert(identity as u64) || before.contains(&(identity as u64)) {
                return false;
            }
        }
        let is_new = !self.knows(identity);
        let will_forget = || [&self.recalled, &self.also_recalled].iter().all(|it| it.will_soon_forget(identity));
        if let Some(scope) = self.scope.as_ref().filter(|_| is_new || will_forget()) {
            match self.noted.last_mut().filter(|segment| segment.scope == *scope) {
                Some(segment) => segment.entries.push((place, identity)),
                None => self.noted.push(Segment { scope: scope.clone(), entries: vec![(place, identity)] }),
            }
            self.witness.get_or_insert(place);
        }
        is_new
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.scope.is_some()
    }
}

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Notes the records that follow in the ledger. `scope` is a path segment, and names the set that they join.
    pub fn remember(&mut self, scope: &str) {
        self.memory.scope = Some(scope.to_owned());
    }

    /// Ends [`Steps::remember`] and [`Steps::recall`].
    pub fn stop_remembering(&mut self) {
        self.memory.scope = None;
        self.forget();
    }

    /// Passes a record that this poll has just had, for a source whose pages overlap.
    pub fn pass_repeats(&mut self) {
        self.memory.recent.get_or_insert_default();
    }

    /// From here on, passes the records that the scope has at these places. Replaces what was recalled before.
    pub async fn recall(&mut self, places: Range<i64>) -> Result<(), Fault> {
        let listed = self.list_ledger(places.start).await?;
        self.recall_from(&listed, places).await.map(drop)
    }

    /// Passes the records at these places too, beside what was recalled.
    pub async fn recall_also(&mut self, places: Range<i64>) -> Result<(), Fault> {
        let listed = self.list_ledger(places.start).await?;
        (self.memory.also_recalled, _) = self.ledger.read(&listed, places, self.run.runtime.now()).await?;
        Ok(())
    }

    /// Stops passing what was recalled.
    pub fn forget(&mut self) {
        (self.memory.recalled, self.memory.also_recalled, self.memory.is_sweeping) = Default::default();
    }

    /// How many distinct records the scope has at one place.
    pub async fn count_remembered(&mut self, place: i64) -> Result<u64, Fault> {
        let listed = self.list_ledger(place).await?;
        let (recalled, _) = self.ledger.read(&listed, place..place.saturating_add(1), self.run.runtime.now()).await?;
        Ok(recalled.into_count() as u64)
    }

    /// Keeps values of the feed's own in the ledger, each at a place, once the step that is being filled is delivered.
    pub fn note(&mut self, scope: &str, entries: impl IntoIterator<Item = (i64, u128)>) {
        add_to(&mut self.memory.noted, scope, entries);
    }

    /// The same, but only once every earlier step is delivered too. This poll may not be able to read it back.
    pub fn note_in_turn(&mut self, scope: &str, entry: (i64, u128)) {
        add_to(&mut self.change.in_turn, scope, [entry]);
    }

    /// Gives `each` all that a scope has, some of it perhaps twice.
    pub async fn read_notes(&mut self, scope: &str, each: impl FnMut(i64, u128)) -> Result<(), Fault> {
        let listed = self.list_scope(scope.to_owned(), i64::MIN).await?;
        self.ledger.read_entries(&listed, each).await
    }

    pub async fn has_notes(&mut self, scope: &str) -> Result<bool, Fault> {
        Ok(!self.list_scope(scope.to_owned(), i64::MIN).await?.is_empty())
    }

    pub(crate) async fn list_ledger(&mut self, from: i64) -> Result<Vec<Listed>, Fault> {
        self.list_scope(self.memory.scope.clone().unwrap_or_default(), from).await
    }

    async fn list_scope(&mut self, scope: String, from: i64) -> Result<Vec<Listed>, Fault> {
        // What this poll has noted in the scope reaches the ledger only once it is delivered.
        if self.memory.used_scopes.contains(&scope) || self.memory.noted.iter().any(|noted| noted.scope == scope) {
            self.drain().await?;
        }
        Ok(self.ledger.list(&scope, from).await?)
    }

    /// False if a part of the ledger was gone.
    pub(crate) async fn recall_from(&mut self, listed: &[Listed], places: Range<i64>) -> Result<bool, Fault> {
        self.forget();
        let (recalled, is_whole) = self.ledger.read(listed, places, self.run.runtime.now()).await?;
        self.memory.recalled = recalled;
        Ok(is_whole)
    }

    pub(crate) fn count_as_late(&mut self) {
        self.memory.is_sweeping = true;
    }

    pub(crate) fn take_witness(&mut self) -> Option<i64> {
        self.memory.witness.take()
    }

    pub(super) fn take_noted(&mut self) -> Vec<Segment> {
        for segment in &self.memory.noted {
            if !self.memory.used_scopes.contains(&segment.scope) {
                self.memory.used_scopes.push(segment.scope.clone());
            }
        }
        std::mem::take(&mut self.memory.noted)
    }
}

fn add_to(segments: &mut Vec<Segment>, scope: &str, entries: impl IntoIterator<Item = (i64, u128)>) {
    match segments.iter_mut().find(|segment| segment.scope == scope) {
        Some(segment) => segment.entries.extend(entries),
        None => segments.push(Segment { scope: scope.to_owned(), entries: entries.into_iter().collect() }),
    }
}
