//! A bucket in memory that counts its downloads.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tidemark_core::model::StorageError;
use tidemark_core::storage::blobs::Blobs;

#[derive(Default)]
pub(crate) struct CountedBlobs {
    objects: Mutex<BTreeMap<String, Bytes>>,
    reads: Mutex<Vec<String>>,
}

impl CountedBlobs {
    pub(crate) fn count(&self, folder: &str) -> usize {
        self.objects.lock().keys().filter(|name| name.starts_with(folder)).count()
    }

    /// How many objects below `folder` have been downloaded since the last call.
    pub(crate) fn take_reads(&self, folder: &str) -> usize {
        self.reads.lock().drain(..).filter(|name| name.starts_with(folder)).count()
    }
}

#[async_trait]
impl Blobs for CountedBlobs {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        let mut objects = self.objects.lock();
        Ok(!objects.contains_key(name) && objects.insert(name.to_owned(), content).is_none())
    }

    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        self.objects.lock().insert(name.to_owned(), content);
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.reads.lock().push(name.to_owned());
        Ok(self.objects.lock().get(name).map(|content| content.to_vec()))
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        Ok(self
            .objects
            .lock()
            .keys()
            .filter(|name| name.starts_with(folder) && name.as_str() > after)
            .cloned()
            .collect())
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        self.objects.lock().remove(name);
        Ok(())
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
