//! Whether a JSON record has been delivered before.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::records::{Facts, Scratch};
use super::{Feed, Steps};
use crate::model::Mark;
use crate::model::Fault;
use crate::decode::json::Record;
use crate::storage::ledger::Recalled;
use crate::shape::{CarriedRanks, Identity, OneWay, Original, Redacted, Standing, Twins, pseudonym};

/// What became of a record that was handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    New,
    Repeat,
    /// Its key was delivered with another content, and the source has not said what that means. It was left alone.
    Changed,
}

impl Taken {
    pub fn new_if(is_new: bool) -> Self {
        if is_new { Self::New } else { Self::Repeat }
    }
}

/// What it means when a key comes back with another content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    AreRecords,
    /// The source writes a record differently each time, as with a signed URL.
    AreNoise,
}

/// For a key that two records may have.
#[derive(Clone, Copy, Debug)]
pub struct SharedKey<'a> {
    /// A ledger may have the record by its key and this version alone.
    pub listed_version: &'a str,
    pub changes: Option<Changes>,
}

/// What an identity is made of.
#[derive(Clone, Copy)]
struct Basis<'a> {
    record: &'a Record<'a>,
    facts: Facts<'a>,
    is_dropped: bool,
    /// Set if transforms may have made the record like others.
    original: Option<Original>,
}

/// How the ledger and Loki know a record.
struct Names {
    /// What its entry is stamped and sampled by.
    entry: Identity,
    /// What the record says.
    exact: u128,
    /// For a key that may be shared: the key alone, and that it was the first, or the nth, with that key.
    shared: Option<(u128, u128)>,
}

impl Basis<'_> {
    /// Counts the record in among its `twins`. `bare` is a buffer.
    fn names(self, twins: &mut Twins, bare: &mut Vec<u8>) -> Names {
        let Self { record, facts, is_dropped, original } = self;
        // A column that is added later comes as null in the old rows, which are still the same rows.
        let mut content = |is_dropped| {
            bare.clear();
            record.write_without_nulls(bare);
            Identity::of_content(bare, facts.place, is_dropped)
        };
        let Some((key, version)) = facts.key else {
            return Names::of(twins.rank_keyless(content(is_dropped), original, facts.twins_before));
        };
        let by_key = Identity::of_key(key, version);
        let (content, shared) = match facts.shared {
            Some(SharedKey { listed_version, .. }) => {
                let listed = if listed_version == version { by_key } else { Identity::of_key(key, listed_version) };
                let shared = (listed.value(), twins.nth_on_page(by_key).value());
                (by_key.with_content(record.fingerprint(), is_dropped), Some(shared))
            }
            None if facts.is_known_by_content => (content(is_dropped), None),
            None => return Names::of(by_key),
        };
        let rank = twins.rank_keyed(content, original);
        if let Some(original) = original.filter(|_| !facts.is_only_compared) {
            twins.carry_keyed(content, rank, original);
        }
        Names { entry: by_key.with_rank(rank), exact: content.with_rank(rank).value(), shared }
    }
}

impl Names {
    fn of(identity: Identity) -> Self {
        Self { entry: identity, exact: identity.value(), shared: None }
    }
}

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Whether the ledger, as recalled, has this record. It cannot tell if a transform masks or drops the key.
    pub fn has_delivered(&self, key: &str, version: &str) -> bool {
        let knows = |key: &str| self.memory.knows(Identity::of_key(key, version).value());
        knows(key) || self.shape.salt().is_some_and(|salt| knows(&pseudonym(salt, key)))
    }

    /// Whether the key in this field is hidden. A cursor must then not hold one, and a run must read an instant from
    /// its first record, since the key may no longer tell them apart.
    pub fn hides_key(&self, field: &str) -> bool {
        self.scratch.has_hidden_a_key || self.shape.hides(field)
    }

    /// Starts a new count of twins. Call it where no record can have a twin before it, even without its key.
    pub fn restart_ranks(&mut self) {
        (self.scratch.twins, self.scratch.former_twins) = Default::default();
    }

    /// Starts a page that may repeat records of the pages before. Records that only redaction makes alike go on
    /// being counted.
    pub fn turn_page(&mut self) {
        self.scratch.twins.turn_page();
        self.scratch.former_twins.turn_page();
    }

    /// What a later run needs to go on counting at the next page.
    pub fn carried_ranks(&mut self) -> CarriedRanks {
        let ((carried, log), logs) = (self.scratch.twins.carried(), &mut self.scratch.twin_logs);
        if let Some(mut log) = log {
            match logs.last_mut().filter(|last| last.scope == log.scope) {
                Some(last) => last.entries.append(&mut log.entries),
                None => logs.push(log),
            }
            // Only the cursor of this page, or of the one before, can still be committed.
            logs.drain(..logs.len().saturating_sub(2));
        }
        carried
    }

    /// Goes on counting from [`Steps::carried_ranks`] of an earlier run.
    pub async fn recall_ranks(&mut self, carried: &CarriedRanks) -> Result<(), Fault> {
        self.scratch.is_one_way = self.feed.mark(&self.change.cursor) == Mark::Opaque;
        let mut recalled = Recalled::default();
        if let Some(log) = carried.log() {
            let listed = self.ledger.list(&log.scope(), 0).await?;
            (recalled, _) = self.ledger.read(&listed, 0..log.length, self.run.runtime.now()).await?;
        }
        self.scratch.twins = Twins::resumed(carried, recalled);
        self.scratch.former_twins = Twins::resumed(carried, Recalled::default());
        Ok(())
    }

    /// Notes a record that the ledger lacks, and gives the identity that its entry is stamped and sampled by.
    pub(super) fn identity_if_new(&mut self, record: &Record<'_>, facts: Facts<'_>) -> Result<Identity, Taken> {
        let Scratch { twins, bare, .. } = &mut self.scratch;
        let names = Basis { record, facts, is_dropped: false, original: None }.names(twins, bare);
        self.admit(names, facts, false)
    }

    /// The same for the `result` and the `body` that transforms made of `record`. Nothing that they hid is hashed.
    pub(super) fn redacted_identity_if_new(
        &mut self,
        record: &Record<'_>,
        (result, body): (&Record<'_>, &str),
        redacted: &Redacted,
        facts: Facts<'_>,
    ) -> Result<Identity, Taken> {
        let (standing, is_dropped) =
            (Standing { place: facts.place, time: facts.time.as_millisecond() }, redacted.is_dropped);
        let salt = self.shape.salt().unwrap_or(&self.mark_salt);
        let safe = facts.key.and_then(|key| redacted.safe_key(result, key, standing, salt));
        let place = redacted.safe_place(standing, salt);
        self.scratch.has_hidden_a_key |= safe.is_some();

        // Also for a record that they left as it was, since another may have been made like it.
        let mut original = Original { fingerprint: record.fingerprint(), time: facts.time, one_way: None };
        let is_nameless = safe.as_ref().map_or(facts.key.is_none() && redacted.is_lossy(), |safe| safe.is_nameless);
        let is_in_the_future = self.is_in_the_future(Mark::Time(facts.time));
        let one_way = self.scratch.is_one_way.then_some(OneWay { is_nameless, is_in_the_future });
        let basis = Basis { record: result, facts, is_dropped, original: Some(original) };
        let former_record = redacted.former_json.as_deref().and_then(|json| Record::parse(json).ok());
        let former = match facts.is_known_by_content {
            true => Basis { record, facts, is_dropped: false, original: None },
            false => Basis { record: former_record.as_ref().unwrap_or(result), ..basis },
        };
        let Scratch { twins, former_twins, bare, .. } = &mut self.scratch;
        let mut was_key_met = false;
        let Names { exact, shared, .. } = former.names(former_twins, bare);
        let is_renamed = facts.is_known_by_content && original.fingerprint != result.fingerprint();
        if is_renamed
            || is_nameless && one_way.is_some()
            || safe.is_some()
            || former_record.is_some()
            || place != facts.place
        {
            // An old ledger's records take no rank from those that came later.
            if self.memory.knows(exact) || shared.is_some_and(|(key, _)| self.memory.is_listed_as(key, exact)) {
                return Err(Taken::Repeat);
            }
            was_key_met = safe.is_some() && shared.is_some_and(|(_, nth)| self.memory.knows(nth));
        }

        original.one_way = one_way;
        let key = safe.as_ref().map(|safe| (&*safe.key, &*safe.version)).or(facts.key);
        let names = match (key, facts.key) {
            (Some((key, version)), Some(own)) if safe.as_ref().is_some_and(|safe| safe.is_lost) => {
                let may_be_shared = facts.shared.is_some() || facts.is_known_by_content;
                let content = if may_be_shared { original.fingerprint } else { 0 };
                original.fingerprint = Identity::of_key(own.0, own.1).with_content(content, false).value() as u64;
                let content = xxh3_64_with_seed(body.as_bytes(), result.fingerprint() ^ place as u64);
                let content = Identity::of_key(key, version).with_content(content, is_dropped);
                if facts.is_only_compared {
                    return Err(Taken::new_if(!self.memory.has_met(content.value())));
                }
                Names::of(twins.rank_nameless(content, original))
            }
            _ => Basis { facts: Facts { key, place, ..facts }, original: Some(original), ..basis }.names(twins, bare),
        };
        self.admit(names, facts, was_key_met)
    }

    /// With `was_key_met`, an old ledger has a record of this key.
    fn admit(&mut self, names: Names, facts: Facts<'_>, was_key_met: bool) -> Result<Identity, Taken> {
        let (Names { entry, exact, shared }, memory) = (names, &mut self.memory);
        if let Some(((listed, nth), SharedKey { changes, .. })) = shared.zip(facts.shared) {
            if memory.is_listed_as(listed, exact) {
                return Err(Taken::Repeat);
            }
            let has_changed = (was_key_met || memory.has_met(nth)) && !memory.has_met(exact);
            if facts.is_only_compared {
                return Err(if has_changed { Taken::Changed } else { Taken::new_if(!memory.has_met(exact)) });
            }
            if has_changed && changes.is_none() {
                return Err(Taken::Changed);
            }
            memory.admit(facts.place, nth);
            if has_changed && changes == Some(Changes::AreNoise) {
                return Err(Taken::Repeat);
            }
        }
        memory.admit(facts.place, exact).then_some(entry).ok_or(Taken::Repeat)
    }
}
