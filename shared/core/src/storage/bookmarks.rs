//! Copies of checkpoints beside the quarantine, by which a lost one is noticed and put back. `docs/storage.md`
//! describes the format.
//!
//! A checkpoint has one bookmark for its whole **life**, which only an operator ends.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::chain::Chains;
use super::checkpoint::Checkpoint;
use super::cipher::Cipher;
use super::disk;
use super::quarantine::{Quarantine, id_in};
use super::store::Item;
use crate::model::{Setback, StorageError};

const FOLDER: &str = "bookmarks/";
const VERSION: u32 = 1;
const LEFT_CHAINS: (&str, &str) = ("chains", "left");
/// The life of a feed that a wildcard has found, until its first run.
pub(crate) const SEED: &str = "seed";
/// Stands for the other lives that a feed had under a former name.
pub(crate) const FORMER: &str = "former";

/// A checkpoint as it was at one time.
pub(crate) struct Bookmark {
    pub at: Timestamp,
    pub checkpoint: Checkpoint,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    at: Timestamp,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Checkpoint(Item),
    Encrypted(String),
}

/// What the names in one key's folder say.
#[derive(Clone, Default)]
pub(crate) struct Lives {
    begun: BTreeSet<String>,
    ended: BTreeSet<String>,
    acknowledged: BTreeSet<String>,
    /// See [`Bookmarks::leave_chains`].
    pub has_left_chains: bool,
}

impl Lives {
    fn add(&mut self, name: &str) {
        match name.rsplit('/').next().and_then(|name| name.rsplit_once('.')) {
            Some((life, "json")) => self.begun.insert(life.to_owned()),
            Some((life, "ended")) => self.ended.insert(life.to_owned()),
            Some((digest, "acked")) => self.acknowledged.insert(digest.to_owned()),
            Some(LEFT_CHAINS) => std::mem::replace(&mut self.has_left_chains, true),
            _ => false,
        };
    }

    /// Those that no operator has ended. The seed counts only while there is no other.
    pub(crate) fn open(&self) -> impl Iterator<Item = &str> {
        let open = self.begun.difference(&self.ended).map(String::as_str);
        let is_alone = open.clone().count() == 1;
        open.filter(move |life| *life != SEED || is_alone)
    }

    pub(crate) fn has_ended(&self, life: &str) -> bool {
        self.ended.contains(life)
    }

    /// Whether no life but `own` has left a trace.
    pub(crate) fn are_none_but(&self, own: Option<&str>) -> bool {
        self.ended.is_empty() && self.begun.iter().all(|life| life == SEED || Some(life.as_str()) == own)
    }

    /// Whether an operator has dismissed just these objects of the quarantine, or just these lives.
    pub(crate) fn have_dismissed(&self, names: &[String]) -> bool {
        names.is_empty() || self.acknowledged.contains(&digest_of(names))
    }
}

fn digest_of(names: &[String]) -> String {
    let ids = BTreeSet::from_iter(names.iter().map(|name| id_in(name)));
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(Vec::from_iter(ids).join("\n").as_bytes()))
}

/// The bookmarks of one checkpoint, by its key as it is stored.
pub(crate) struct Bookmarks<'a> {
    bucket: &'a Quarantine,
    folder: String,
}

impl<'a> Bookmarks<'a> {
    pub(crate) fn new(bucket: &'a Quarantine, key: &str) -> Self {
        Self { bucket, folder: format!("{FOLDER}{}/", disk::segment(key)) }
    }

    /// Those of every key.
    pub(crate) async fn all(bucket: &Quarantine) -> Result<BTreeMap<String, Lives>, StorageError> {
        let mut all = BTreeMap::<String, Lives>::new();
        for name in bucket.blobs.list(FOLDER, "").await? {
            all.entry(disk::key_of_object(&name)).or_default().add(&name);
        }
        Ok(all)
    }

    pub(crate) async fn lives(&self) -> Result<Lives, StorageError> {
        let mut lives = Lives::default();
        self.bucket.blobs.list(&self.folder, "").await?.iter().for_each(|name| lives.add(name));
        Ok(lives)
    }

    fn name(&self, life: &str, kind: &str) -> String {
        format!("{}{}.{kind}", self.folder, disk::segment(life))
    }

    /// An error inside says why it cannot be read.
    async fn get(&self, life: &str) -> Result<Option<Result<Bookmark, String>>, StorageError> {
        let name = self.name(life, "json");
        let read = |bytes: Vec<u8>| self.decode(&bytes).map_err(|why| format!("{name} cannot be read: {why}"));
        Ok(self.bucket.blobs.get(&name).await?.map(read))
    }

    /// The bookmark of the checkpoint's life, if the checkpoint is from before it.
    pub(crate) async fn later_than(&self, checkpoint: &Checkpoint) -> Result<Option<Bookmark>, StorageError> {
        let Some(own) = &checkpoint.bookmark else { return Ok(None) };
        let is_later = |Bookmark { checkpoint: stored, .. }: &Bookmark| {
            // While writes fail, one serial stands for many states.
            let knows_more = stored.quarantined > checkpoint.quarantined
                || stored.pages_skipped > checkpoint.pages_skipped.max(Some(0));
            stored.bookmark.as_ref().is_some_and(|its| own.is_behind(its) || its.serial == own.serial && knows_more)
        };
        Ok(self.get(&own.life).await?.and_then(Result::ok).filter(is_later))
    }

    /// Of these lives, the one that began first. A later one began afresh, so its cursor may lie past a gap.
    pub(crate) async fn earliest<'l>(
        &self,
        lives: impl IntoIterator<Item = &'l str>,
    ) -> Result<Option<Result<Bookmark, String>>, StorageError> {
        let mut found = Vec::new();
        for life in Vec::from_iter(lives) {
            found.extend(self.get(life).await?);
        }
        Ok(found.into_iter().min_by_key(|bookmark| bookmark.as_ref().ok().map(|it| it.checkpoint.first_attempt)))
    }

    fn decode(&self, bytes: &[u8]) -> Result<Bookmark, &'static str> {
        const DAMAGED: &str = "it is damaged, or a later release wrote it";
        let Stored { at, body, .. } =
            serde_json::from_slice(bytes).ok().filter(|it: &Stored| it.version <= VERSION).ok_or(DAMAGED)?;
        let item = match body {
            Body::Checkpoint(item) => item,
            Body::Encrypted(text) => {
                let plain = self.bucket.key().and_then(Cipher::new).and_then(|cipher| cipher.decrypt(&text));
                let plain = plain.ok_or("it takes the `quarantine_key` that it was stored under")?;
                serde_json::from_slice(&plain).map_err(|_| DAMAGED)?
            }
        };
        Ok(Bookmark { at, checkpoint: Checkpoint::from_item(&item) })
    }

    /// One that `may_hold_hidden_value` is encrypted, if there is a key.
    pub(crate) async fn put(
        &self,
        life: &str,
        checkpoint: &Checkpoint,
        may_hold_hidden_value: bool,
    ) -> Result<(), StorageError> {
        let mut copy = Checkpoint { write_id: None, active_streams: Default::default(), ..checkpoint.clone() };
        copy.release();
        copy.bookmark.iter_mut().for_each(|bookmark| (bookmark.is_announced, bookmark.written) = (false, None));
        let encode = || {
            let body = match self.bucket.key().filter(|_| may_hold_hidden_value) {
                Some(key) => {
                    Body::Encrypted(Cipher::new(key)?.encrypt("", serde_json::to_vec(&copy.to_item()).ok()?)?.1)
                }
                None => Body::Checkpoint(copy.to_item()),
            };
            serde_json::to_vec(&Stored { version: VERSION, at: self.bucket.runtime.now(), body }).ok()
        };
        let bytes = encode().ok_or_else(|| StorageError::new(Setback::Lasting, "cannot encode a bookmark".into()))?;
        self.bucket.blobs.replace(&self.name(life, "json"), bytes.into()).await
    }

    /// By an object of its own, which no late write of a run can undo.
    pub(crate) async fn end(&self, life: &str) -> Result<(), StorageError> {
        self.mark(life, "ended").await
    }

    pub(crate) async fn has_ended(&self, life: &str) -> Result<bool, StorageError> {
        Ok(self.bucket.blobs.get(&self.name(life, "ended")).await?.is_some())
    }

    /// See [`Lives::have_dismissed`].
    pub(crate) async fn dismiss(&self, names: &[String]) -> Result<(), StorageError> {
        if names.is_empty() { Ok(()) } else { self.mark(&digest_of(names), "acked").await }
    }

    async fn mark(&self, name: &str, kind: &str) -> Result<(), StorageError> {
        let at = self.bucket.runtime.now().to_string();
        self.bucket.blobs.add(&self.name(name, kind), at.into()).await.map(drop)
    }

    /// Keeps what a checkpoint that is about to be removed knows of the archive, for `verify` and for its successor.
    pub(crate) async fn leave_chains(&self, chains: &Chains) -> Result<(), StorageError> {
        if chains.is_empty() {
            return Ok(());
        }
        let bytes = serde_json::json!({"version": VERSION, "chains": chains}).to_string();
        self.bucket.blobs.replace(&self.name(LEFT_CHAINS.0, LEFT_CHAINS.1), bytes.into()).await
    }

    /// Without them, the archive itself says nearly as much.
    pub(crate) async fn left_chains(&self) -> Result<Chains, StorageError> {
        #[derive(Deserialize)]
        struct Left {
            chains: Chains,
        }
        let bytes = self.bucket.blobs.get(&self.name(LEFT_CHAINS.0, LEFT_CHAINS.1)).await?.unwrap_or_default();
        Ok(serde_json::from_slice::<Left>(&bytes).map(|left| left.chains).unwrap_or_default())
    }

    /// Lets a life go on under another key.
    pub(crate) async fn copy_to(&self, other: &Self, life: &str) -> Result<(), StorageError> {
        let blobs = &self.bucket.blobs;
        if let Some(bytes) = blobs.get(&self.name(life, "json")).await? {
            blobs.replace(&other.name(life, "json"), bytes.into()).await?;
        }
        blobs.delete(&other.name(life, "ended")).await
    }
}
