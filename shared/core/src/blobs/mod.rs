//! Objects under a prefix, in S3 or a folder.

mod folder;
mod s3;

use async_trait::async_trait;

pub(crate) use self::folder::FolderBlobs;
pub(crate) use self::s3::S3Blobs;
use crate::error::StorageError;

/// Names are relative, with `/` between their segments.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Stores an object durably. Names come from content, so one that exists is left as it is.
    async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StorageError>;

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError>;

    /// The names below `folder`, which ends in `/`, that sort after `after`, in order.
    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError>;

    /// Succeeds if the object is already gone.
    async fn delete(&self, name: &str) -> Result<(), StorageError>;

    /// Whether the storage can remove old objects by itself.
    fn has_lifecycle(&self) -> bool;
}
