//! Objects under a prefix, in S3 or a folder.

mod folder;
mod s3;
mod scratch;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

pub(crate) use self::folder::FolderBlobs;
pub(crate) use self::s3::S3Blobs;
pub(crate) use self::scratch::ScratchBlobs;
use crate::model::StorageError;

pub(crate) const CALLS_AT_ONCE: usize = 8;

/// What a bucket or a folder is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Quarantine,
    /// Others read it too, so nothing may lie in it unseen.
    Archive,
}

impl Purpose {
    fn name(self) -> &'static str {
        if self == Self::Archive { "archive" } else { "quarantine" }
    }

    fn setting(self) -> String {
        super::setting(if self == Self::Archive { "archive.url" } else { "quarantine" })
    }
}

/// Names are relative, with `/` between their segments.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Stores an object durably, unless the name is taken. False if it is.
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError>;

    /// Stores an object durably, in place of any that has the name.
    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError>;

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError>;

    /// The names below `folder`, which ends in `/`, that sort after `after`, in order.
    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError>;

    /// Succeeds if the object is already gone.
    async fn delete(&self, name: &str) -> Result<(), StorageError>;

    /// Whether the storage can remove old objects by itself.
    fn has_lifecycle(&self) -> bool;
}

/// Leaves alone what `to` has already.
pub(crate) async fn copy_folder(blobs: &dyn Blobs, from: &str, to: &str) -> Result<(), StorageError> {
    let copies = futures::stream::iter(blobs.list(from, "").await?).map(|name| async move {
        let Some(content) = blobs.get(&name).await? else { return Ok(()) };
        blobs.add(&name.replacen(from, to, 1), content.into()).await.map(drop)
    });
    copies.buffer_unordered(CALLS_AT_ONCE).try_collect().await
}

pub(crate) async fn delete_all(blobs: &dyn Blobs, names: &[String]) -> Result<(), StorageError> {
    futures::stream::iter(names).map(|name| blobs.delete(name)).buffer_unordered(CALLS_AT_ONCE).try_collect().await
}

/// Stores an object whose name comes from its content. One that has the name is left only if it is seen to be whole.
pub(crate) async fn keep(
    blobs: &dyn Blobs,
    name: &str,
    content: Bytes,
    is_whole: impl FnOnce(&[u8]) -> bool,
) -> Result<(), StorageError> {
    if blobs.add(name, content.clone()).await? {
        return Ok(());
    }
    // A function may write the quarantine and not read it.
    if blobs.get(name).await.ok().flatten().is_some_and(|stored| is_whole(&stored)) {
        return Ok(());
    }
    blobs.replace(name, content).await
}
