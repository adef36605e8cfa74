//! Objects that last as long as the process, for a preview.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::Blobs;
use crate::model::StorageError;

#[derive(Default)]
pub(crate) struct MemoryBlobs(Mutex<BTreeMap<String, Bytes>>);

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        let mut objects = self.0.lock();
        Ok(!objects.contains_key(name) && objects.insert(name.to_owned(), content).is_none())
    }

    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        self.0.lock().insert(name.to_owned(), content);
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(self.0.lock().get(name).map(|content| content.to_vec()))
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        Ok(self.0.lock().keys().filter(|name| name.starts_with(folder) && name.as_str() > after).cloned().collect())
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        self.0.lock().remove(name);
        Ok(())
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
