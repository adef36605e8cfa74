//! Comparing a checkpoint with its chain, and taking up the manifests that it does not know.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::destination::archive::{Archive, Manifest, Resume, Sealed, manifest_name};
use crate::engine::Position;
use crate::model::StorageError;
use crate::model::time::{SKEW, TimeExt};
use crate::source::{BoxedFeed, Side};
use crate::storage::bookmarks::Bookmarks;
use crate::storage::chain::{Chain, Chains, merge_chains};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::cipher::Cipher;
use crate::storage::quarantine::Quarantine;

pub(crate) struct Adoption<'a> {
    pub archive: &'a Archive,
    pub bucket: &'a Quarantine,
    /// Reads cursors. Without it, the checkpoint keeps its own.
    pub feed: Option<&'a BoxedFeed>,
}

#[derive(Default)]
pub(crate) struct Found {
    pub mismatch: Option<Mismatch>,
    pub loss: Option<Loss>,
    /// What is wrong with the end of a chain from before a rename. Nothing more is added to that.
    pub former_mismatch: Option<String>,
}

/// What no killed run explains.
pub(crate) struct Mismatch {
    pub detail: String,
    /// The numbers that a new chain would give up.
    pub(super) numbers: std::ops::RangeInclusive<u64>,
}

/// Only the chain shows that the feed has run before.
pub(crate) enum Loss {
    /// It has the cursor of a manifest of this time.
    Resumed(Timestamp),
    NoCursor,
}

/// The manifests after the head.
struct Beyond {
    /// The names that the first of them accounts for.
    names: Vec<String>,
    since: Timestamp,
    last: Sealed,
}

impl Adoption<'_> {
    /// Brings `checkpoint` up to the ends of its chains, unless they disagree. After an error it is half changed.
    pub(crate) async fn catch_up(&self, checkpoint: &mut Checkpoint) -> Result<Found, StorageError> {
        let mut found = self.catch_up_with_its_own(checkpoint).await?;
        // The ledger came along in the rename, so their records would be taken for delivered.
        let mut seen = BTreeSet::from([checkpoint.pk.clone()]);
        while let Some((key, chain)) =
            checkpoint.chains.iter().find(|(key, it)| !it.is_complete && !seen.contains(*key))
        {
            let key = key.clone();
            match self.compare(&key, chain, false).await? {
                Ok(beyond) => beyond.iter().for_each(|beyond| beyond.add_to(&mut checkpoint.chains)),
                Err(mismatch) => found.former_mismatch = Some(mismatch.detail),
            }
            seen.insert(key);
        }
        checkpoint.chains.iter_mut().for_each(|(key, chain)| chain.is_complete = *key != checkpoint.pk);
        Ok(found)
    }

    async fn catch_up_with_its_own(&self, checkpoint: &mut Checkpoint) -> Result<Found, StorageError> {
        let key = checkpoint.pk.clone();
        let bookmarks = Bookmarks::new(self.bucket, &key);
        if !checkpoint.chains.contains_key(&key) {
            merge_chains(&mut checkpoint.chains, &bookmarks.left_chains().await?);
        }
        let is_new = !checkpoint.chains.contains_key(&key);
        let compared = self.compare(&key, checkpoint.chains.entry(key.clone()).or_default(), is_new).await?;
        let Some(compared) = compared.transpose() else { return Ok(Found::default()) };
        let may_be_lost = is_new && !checkpoint.has_own_position() && Side::of(&key).is_none();
        let is_lost = may_be_lost && bookmarks.lives().await?.are_none_but(checkpoint.life());
        let beyond = match compared {
            Ok(beyond) => beyond,
            Err(mismatch) => {
                let loss = is_lost.then_some(Loss::NoCursor);
                return Ok(Found { mismatch: Some(mismatch), loss, former_mismatch: None });
            }
        };

        let (head, manifest) = (checkpoint.chains[&key].clone(), &beyond.last.manifest);
        let mut announced = head.pending.iter().flat_map(|it| &it.names);
        let was_killed = manifest.number == head.number + 1 && announced.any(|name| beyond.names.contains(name));
        let resume = self.resume_in(manifest);
        // Where the bucket has outlasted the loss, a killed run's cursor holds as little as at any other time.
        let is_lost = is_lost
            && match resume.as_ref().filter(|it| it.life.is_some() && it.life.as_deref() == checkpoint.life()) {
                Some(resume) => self.has_ledger_for(resume).await?,
                None => true,
            };
        let resume = match resume {
            Some(resume) if is_lost || self.follows(checkpoint, &resume).await? => Some(resume),
            _ => None,
        };
        // One that has come back from its bookmark starts where it did before these manifests.
        let knows_its_start = checkpoint.first_attempt.is_some_and(|first| first.plus(SKEW) <= beyond.since);
        let loss = match resume {
            Some(_) => Some(Loss::Resumed(manifest.at)),
            None => (!knows_its_start).then_some(Loss::NoCursor),
        };
        let loss = loss.filter(|_| is_lost);
        if let Some(resume) = resume {
            if is_lost {
                checkpoint.last_caught_up = resume.drained;
            }
            if !was_killed {
                checkpoint.flag_objects(resume.flagged as usize);
                checkpoint.gap = checkpoint.gap.take().or(resume.gap.clone());
            }
            if manifest.records > head.records {
                checkpoint.count_delivered(manifest.records - head.records, manifest.at);
            }
            resume.move_cursor_of(checkpoint);
        }
        if !was_killed {
            // A table that has gone back does not say what those runs have pushed.
            checkpoint.pushed.note_unknown(manifest.at);
        }
        beyond.add_to(&mut checkpoint.chains);
        Ok(Found { loss, ..Found::default() })
    }

    /// Reads only the ends, so that a table from long ago takes no longer than a killed run. `verify` reads the rest.
    async fn compare(
        &self,
        key: &str,
        chain: &Chain,
        is_new: bool,
    ) -> Result<Result<Option<Beyond>, Mismatch>, StorageError> {
        let (archive, number) = (self.archive, chain.number);
        let head = async { if number == 0 { Ok(None) } else { archive.manifest(key, number).await } };
        let (head, next) = futures::try_join!(head, archive.manifest(key, number.saturating_add(1)))?;
        let flaw = match head {
            _ if number == 0 => None,
            None => Some("is not there; check `archive.url`, and whether it was removed"),
            Some(Ok(head)) if Some(&head.sha256) == chain.sha256.as_ref() => None,
            Some(_) => Some("has been changed"),
        };
        if flaw.is_none() && next.is_none() && !is_new {
            return Ok(Ok(None));
        }
        let known = if flaw.is_some() { 0 } else { number };
        let highest = archive.highest(key, known).await?.unwrap_or(known);
        let mismatch = |from: u64, at: u64, what: &str| {
            let detail = format!("{} {what}", manifest_name(key, at));
            Ok(Err(Mismatch { detail, numbers: from..=highest.max(number) }))
        };
        if let Some(flaw) = flaw {
            return mismatch(
                number.min(highest + 1),
                number,
                &format!("is the checkpoint's last manifest, and {flaw}"),
            );
        }
        let (names, since) = match next {
            _ if highest <= number => return Ok(Ok(None)),
            Some(Ok(Sealed { manifest, .. }))
                if manifest.previous == chain.sha256 || manifest.after_break.is_some() =>
            {
                (manifest.names().cloned().collect(), Some(manifest.at))
            }
            _ if number == 0 => (Vec::new(), None),
            Some(Err(why)) => return mismatch(number + 1, number + 1, &format!("is no manifest of ours: {why}")),
            _ => return mismatch(number + 1, number + 1, "does not continue the checkpoint's last manifest"),
        };
        // With no head to go by, only the last is known to be wrong.
        let from = if number == 0 { highest } else { number + 1 };
        match archive.manifest(key, highest).await? {
            Some(Ok(last)) if archive.is_ours(&last).await? => {
                Ok(Ok(Some(Beyond { names, since: since.unwrap_or(last.manifest.at), last })))
            }
            Some(Ok(_)) => {
                mismatch(from, highest, "is not signed by our key; if that is new, run once with the old one")
            }
            Some(Err(why)) => mismatch(from, highest, &format!("is no manifest of ours: {why}")),
            None => mismatch(from, highest, "has just been removed"),
        }
    }

    fn resume_in(&self, manifest: &Manifest) -> Option<Resume> {
        manifest.cursor.clone().or_else(|| {
            let plain = Cipher::new(self.bucket.key()?)?.decrypt(manifest.encrypted_cursor.as_ref()?)?;
            serde_json::from_slice(&plain).ok()
        })
    }

    /// Whether the checkpoint's own cursor leads to this one. An edit starts another ledger, and always wins.
    async fn follows(&self, checkpoint: &Checkpoint, resume: &Resume) -> Result<bool, StorageError> {
        let mark = |cursor| Some(Position::decode(self.feed?, cursor).ok()?.mark());
        let value = resume.value.as_str().into();
        let is_ahead = checkpoint.cursor.as_ref().and_then(mark).zip(mark(&value)).is_some_and(|(own, its)| own <= its);
        if checkpoint.was_moved() || checkpoint.ledger.is_none() || checkpoint.ledger != resume.ledger || !is_ahead {
            return Ok(false);
        }
        self.has_ledger_for(resume).await
    }

    async fn has_ledger_for(&self, resume: &Resume) -> Result<bool, StorageError> {
        let Some(segment) = &resume.segment else { return Ok(true) };
        Ok(self.bucket.blobs.get(segment).await?.is_some())
    }
}

impl Beyond {
    fn add_to(&self, chains: &mut Chains) {
        let Sealed { manifest, sha256, .. } = &self.last;
        merge_chains(chains, &manifest.former);
        chains.values_mut().for_each(|chain| chain.account_for(&self.names));
        let chain = chains.entry(manifest.key.clone()).or_default();
        chain.extend_by(manifest, sha256.clone(), self.since);
        chain.merge(&Chain { positions: manifest.positions.clone(), ..Chain::default() });
        for reached in chain.positions.values_mut().filter(|reached| reached.records < manifest.records) {
            reached.since.get_or_insert(manifest.at);
        }
    }
}

impl Chain {
    pub(super) fn extend_by(&mut self, manifest: &Manifest, sha256: String, owed_since: Timestamp) {
        let earlier = self.signed.take();
        self.signed =
            manifest.signed_by.clone().map(|id| earlier.filter(|it| it.0 == id).unwrap_or((id, manifest.number)));
        self.given_up.extend(manifest.after_break.as_ref().map(|it| (it.from, manifest.number - 1)));
        self.extend_to(manifest.number, sha256, manifest.records, owed_since);
    }
}

impl Resume {
    /// `None` for a cursor that nothing has checked.
    pub(in crate::engine) fn of(checkpoint: &Checkpoint) -> Option<Self> {
        let is_checked = !checkpoint.was_moved() || checkpoint.given_by_hand().is_some();
        let value = checkpoint.cursor.as_ref().filter(|_| is_checked)?.as_str()?.to_owned();
        let Checkpoint { last_good, origin, ledger, partly_read, mark_salt, .. } = checkpoint.clone();
        Some(Self {
            last_good: last_good.filter(|text| *text != value),
            value,
            origin,
            ledger,
            life: checkpoint.life().map(str::to_owned),
            partly_read,
            mark_salt,
            drained: checkpoint.last_drained().or(checkpoint.first_attempt),
            ..Self::default()
        })
    }

    pub(super) fn with_flags_of(self, checkpoint: &Checkpoint) -> Self {
        let flagged = checkpoint.flagged_counts().into_iter().fold(0, u64::saturating_add);
        Self { flagged, gap: checkpoint.gap.clone(), ..self }
    }

    fn move_cursor_of(self, checkpoint: &mut Checkpoint) {
        checkpoint.last_good = self.last_good.or(Some(self.value.clone()));
        checkpoint.set_cursor(self.value);
        (checkpoint.ledger, checkpoint.partly_read) = (self.ledger, self.partly_read);
        checkpoint.origin = self.origin.or(checkpoint.origin.take());
        checkpoint.mark_salt = self.mark_salt.or(checkpoint.mark_salt.take());
    }
}
