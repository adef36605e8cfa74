//! The archive: objects of records under `data/`, and a chain of manifests for each checkpoint under `chains/`.
//! `docs/archive-format.md` describes both. Nothing in it is ever written twice.

mod lines;
mod manifest;
mod objects;
mod signing;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

pub(crate) use self::lines::{Lines, Record};
pub(crate) use self::manifest::{Break, Listed, Manifest, Resume, Sealed, VERSION};
pub(crate) use self::objects::{DATA, Objects, Place, folder_of_source, is_named_by, lines_in, records_in};
pub(crate) use self::signing::{PublicKey, Signer};
use crate::model::time::TimeExt;
use crate::model::{Setback, StorageError};
use crate::storage::blobs::Blobs;
use crate::storage::chain::Chain;
use crate::storage::disk;

const CHAINS: &str = "chains/";

pub(crate) struct Archive {
    pub blobs: Arc<dyn Blobs>,
    pub signer: Option<Signer>,
    pub keep: Option<Duration>,
}

/// Why an object cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("has expired after `archive.keep`")]
    Expired,
    #[error("has been removed")]
    Removed,
    #[error("has been altered")]
    Altered,
}

impl Archive {
    /// `None` if it is not there. An error inside says why it is not that manifest.
    pub(crate) async fn manifest(
        &self,
        key: &str,
        number: u64,
    ) -> Result<Option<Result<Sealed, String>>, StorageError> {
        Ok(self.blobs.get(&manifest_name(key, number)).await?.map(|bytes| Sealed::read(&bytes, key, number)))
    }

    /// One manifest of a checkpoint's `chain`. An error inside says why it cannot be trusted.
    pub(crate) async fn sound_manifest(
        &self,
        (key, chain): (&str, &Chain),
        number: u64,
    ) -> Result<Result<Manifest, &'static str>, StorageError> {
        let is_ours = |(id, from): &(String, u64)| *from <= number && self.signer.iter().any(|it| it.id() == id);
        let Some(stored) = self.manifest(key, number).await? else { return Ok(Err("has been removed")) };
        let Ok(sealed) = stored else { return Ok(Err("has been changed")) };
        let is_sound = match chain.number == number {
            true => chain.sha256.as_ref() == Some(&sealed.sha256),
            false => !chain.signed.as_ref().is_some_and(is_ours) || self.is_ours(&sealed).await?,
        };
        Ok(if is_sound { Ok(sealed.manifest) } else { Err("has been changed") })
    }

    /// `chain`, made to take in the later manifests that its checkpoint does not know, and the number of the last.
    pub(crate) async fn beyond(&self, (key, chain): (&str, &Chain)) -> Result<Option<(Chain, u64)>, StorageError> {
        let signed = self.signer.as_ref().map(|signer| (signer.id().to_owned(), 0));
        let further = Chain { number: u64::MAX, signed, aliases: chain.aliases.clone(), ..Chain::default() };
        Ok(self.highest(key, chain.number).await?.map(|last| (further, last)))
    }

    /// When the first object was written that has a feed's records of this time's day.
    pub(crate) async fn first_written(
        &self,
        (source, event_type): (&str, &str),
        time: Timestamp,
    ) -> Result<Option<Timestamp>, StorageError> {
        let names = self.blobs.list(&objects::folder_of_day(source, event_type, time), "").await?;
        Ok(names.iter().filter_map(|name| Place::of(name)).map(|place| place.written).min())
    }

    /// The highest number among one key's manifests, if it is above `known`.
    pub(crate) async fn highest(&self, key: &str, known: u64) -> Result<Option<u64>, StorageError> {
        let names = self.blobs.list(&chain_folder(key), &manifest_name(key, known)).await?;
        Ok(names.iter().filter_map(|name| manifest_named(name)).map(|(_, number)| number).max())
    }

    /// Of the manifests up to number `highest`, the last one that was made before `time`.
    pub(crate) async fn last_before(
        &self,
        key: &str,
        mut highest: u64,
        time: Timestamp,
    ) -> Result<Option<Sealed>, StorageError> {
        let (mut lowest, mut found) = (0, None);
        while lowest < highest {
            let middle = lowest + (highest - lowest).div_ceil(2);
            match self.manifest(key, middle).await? {
                Some(Ok(sealed)) if sealed.manifest.at < time => (lowest, found) = (middle, Some(sealed)),
                _ => highest = middle - 1,
            }
        }
        Ok(found)
    }

    /// Every name where the manifests are.
    pub(crate) async fn manifest_names(&self) -> Result<Vec<String>, StorageError> {
        self.blobs.list(CHAINS, "").await
    }

    /// Stores it as these `bytes`, and gives its hash. `None` if another has its number.
    pub(crate) async fn append(&self, manifest: &Manifest, bytes: Bytes) -> Result<Option<String>, StorageError> {
        Ok(self.add(&manifest_name(&manifest.key, manifest.number), bytes.clone()).await?.then(|| sha256(&bytes)))
    }

    pub(crate) async fn add_object(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        let taken =
            || format!("the archive has another object under the new name {name}; run `tidemark archive verify`");
        self.add(name, content).await?.then_some(()).ok_or_else(|| StorageError::new(Setback::Lasting, taken()))
    }

    /// False if the name has another content. A write that was tried twice meets its own.
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        Ok(self.blobs.add(name, content.clone()).await? || self.blobs.get(name).await?.as_deref() == Some(&content))
    }

    /// An object's bytes, if they are those that a manifest of the time `at` lists.
    pub(crate) async fn object(
        &self,
        listed: &Listed,
        at: Timestamp,
        now: Timestamp,
    ) -> Result<Result<Bytes, Flaw>, StorageError> {
        Ok(match self.blobs.get(&listed.name).await? {
            Some(bytes) if sha256(&bytes) == listed.sha256 => Ok(bytes.into()),
            Some(_) => Err(Flaw::Altered),
            None if self.keep.is_some_and(|keep| now.elapsed_since(at) > keep) => Err(Flaw::Expired),
            None => Err(Flaw::Removed),
        })
    }

    /// Tries what the chains rely on, outside them. The object stays where the bucket lets nothing be removed.
    pub(crate) async fn probe(&self, id: &str) -> Result<(), StorageError> {
        let name = format!("doctor/{id}");
        let is_sound = self.blobs.add(&name, "probe".into()).await?
            && !self.blobs.add(&name, "again".into()).await?
            && self.blobs.get(&name).await?.as_deref() == Some(b"probe")
            && self.highest(&name, 0).await?.is_none();
        _ = self.blobs.delete(&name).await;
        let cause = "an object did not stay as it was first written; the archive needs S3's conditional writes";
        is_sound.then_some(()).ok_or_else(|| StorageError::new(Setback::Lasting, cause.to_owned()))
    }

    /// Whether our key has signed it, if we have one.
    pub(crate) async fn is_ours(&self, sealed: &Sealed) -> Result<bool, StorageError> {
        Ok(self.public_key().await?.is_none_or(|key| sealed.is_signed_by(key)))
    }

    pub(crate) async fn public_key(&self) -> Result<Option<&PublicKey>, StorageError> {
        let Some(signer) = &self.signer else { return Ok(None) };
        signer.public_key().await.map(Some)
    }
}

fn chain_folder(key: &str) -> String {
    format!("{CHAINS}{}/", disk::segment(key))
}

pub(crate) fn manifest_name(key: &str, number: u64) -> String {
    format!("{}{number:012}.json", chain_folder(key))
}

/// The key and the number, if it is a manifest's name as we write it.
pub(crate) fn manifest_named(name: &str) -> Option<(String, u64)> {
    let (key, number) = (disk::key_of_object(name), name.rsplit('/').next()?.strip_suffix(".json")?.parse().ok()?);
    (manifest_name(&key, number) == name && (1..10u64.pow(12)).contains(&number)).then_some((key, number))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
