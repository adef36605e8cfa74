//! Objects under a prefix, in S3 or a folder.

mod folder;
mod s3;

use async_trait::async_trait;

pub(crate) use self::folder::FolderBlobs;
pub(crate) use self::s3::S3Blobs;
use crate::error::StorageError;

/// Names are relative, with `/` between their segments.
#[async_trait]
pub(crate) trait Blobs: Send + Sync {
    /// Stores an object durably. Names come from content, so one that exists is left as it is.
    async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StorageError>;
}
