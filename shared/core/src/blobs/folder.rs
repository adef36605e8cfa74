use std::path::PathBuf;

use async_trait::async_trait;

use super::Blobs;
use crate::disk;
use crate::error::StorageError;

pub(crate) struct FolderBlobs(pub PathBuf);

impl FolderBlobs {
    fn unusable(&self, error: &std::io::Error) -> StorageError {
        let folder = self.0.display();
        StorageError(format!(
            "cannot use the quarantine folder {folder}: {error}; check `quarantine` and its permissions"
        ))
    }
}

#[async_trait]
impl Blobs for FolderBlobs {
    async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StorageError> {
        let path = self.0.join(name);
        if path.is_file() { Ok(()) } else { disk::replace(&path, &content).map_err(|error| self.unusable(&error)) }
    }
}
