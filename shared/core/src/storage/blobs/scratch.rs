//! Objects that last as long as one rehearsal. Once they are many, they move from memory to a file that has no name.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::Blobs;
use crate::model::{Setback, StorageError};

const MOST_IN_MEMORY: usize = 8 << 20;

pub(crate) struct ScratchBlobs(Mutex<Spool>);

struct Spool {
    file: SpooledTempFile,
    /// Each object's offset and length.
    places: BTreeMap<String, (u64, usize)>,
}

impl Default for ScratchBlobs {
    fn default() -> Self {
        Self(Mutex::new(Spool { file: SpooledTempFile::new(MOST_IN_MEMORY), places: BTreeMap::new() }))
    }
}

impl Spool {
    fn put(&mut self, name: &str, content: &[u8]) -> std::io::Result<()> {
        let offset = self.file.seek(SeekFrom::End(0))?;
        self.file.write_all(content)?;
        self.places.insert(name.to_owned(), (offset, content.len()));
        Ok(())
    }

    fn get(&mut self, name: &str) -> std::io::Result<Option<Vec<u8>>> {
        let Some((offset, length)) = self.places.get(name).copied() else { return Ok(None) };
        let mut content = vec![0; length];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut content).map(|()| Some(content))
    }
}

fn unusable(error: std::io::Error) -> StorageError {
    StorageError::new(
        Setback::Lasting,
        format!("cannot use a temporary file: {error}; set TMPDIR to a folder with room"),
    )
}

#[async_trait]
impl Blobs for ScratchBlobs {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        let mut spool = self.0.lock();
        if spool.places.contains_key(name) {
            Ok(false)
        } else {
            spool.put(name, &content).map(|()| true).map_err(unusable)
        }
    }

    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        self.0.lock().put(name, &content).map_err(unusable)
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.0.lock().get(name).map_err(unusable)
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        let spool = self.0.lock();
        let below = spool.places.range(folder.to_owned()..).map(|(name, _)| name);
        Ok(below.take_while(|name| name.starts_with(folder)).filter(|name| name.as_str() > after).cloned().collect())
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        self.0.lock().places.remove(name);
        Ok(())
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
