//! Objects as files.

use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;

use super::Blobs;
use crate::model::{Setback, StorageError};
use crate::storage::disk;

pub(crate) struct FolderBlobs(pub PathBuf);

impl FolderBlobs {
    fn walk(&self, folder: &str, names: &mut Vec<String>) -> std::io::Result<()> {
        for entry in disk::if_present(std::fs::read_dir(self.0.join(folder)))?.into_iter().flatten() {
            let entry = entry?;
            match entry.file_name().to_string_lossy() {
                // A write that is under way.
                name if name.starts_with('.') => {}
                name if entry.file_type()?.is_dir() => self.walk(&format!("{folder}{name}/"), names)?,
                name => names.push(format!("{folder}{name}")),
            }
        }
        Ok(())
    }

    fn unusable(&self, error: &std::io::Error) -> StorageError {
        let folder = self.0.display();
        let advice = "check `quarantine` and its permissions";
        StorageError::new(Setback::Lasting, format!("cannot use the quarantine folder {folder}: {error}; {advice}"))
    }
}

#[async_trait]
impl Blobs for FolderBlobs {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        if self.0.join(name).is_file() { Ok(false) } else { self.replace(name, content).await.map(|()| true) }
    }

    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        disk::replace(&self.0.join(name), &content).map_err(|error| self.unusable(&error))
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        disk::if_present(std::fs::read(self.0.join(name))).map_err(|error| self.unusable(&error))
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        let mut names = Vec::new();
        self.walk(folder, &mut names).map_err(|error| self.unusable(&error))?;
        names.retain(|name| name.as_str() > after);
        names.sort();
        Ok(names)
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        disk::if_present(std::fs::remove_file(self.0.join(name))).map(drop).map_err(|error| self.unusable(&error))
    }

    fn has_lifecycle(&self) -> bool {
        false
    }
}
