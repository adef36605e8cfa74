//! Checkpoints as JSON files in a folder, changed under a lock and replaced atomically.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Acquired, Claim, Fence, Item, Store, Written, fenced, holds, try_claim};
use crate::disk;
use crate::error::StorageError;

pub(crate) struct FolderStore {
    folder: PathBuf,
    /// A lease's holder keeps a shared lock, which the system drops when the process dies.
    /// So the next run need not wait out the lease of one that was killed.
    signs_of_life: Mutex<BTreeMap<String, File>>,
}

impl FolderStore {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, signs_of_life: Mutex::default() }
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{}.json", disk::segment(key)))
    }

    fn lock_file(&self, key: &str, kind: &str) -> io::Result<File> {
        let folder = self.folder.join(".locks");
        std::fs::create_dir_all(&folder)?;
        File::options().create(true).append(true).read(true).open(folder.join(format!("{}.{kind}", disk::segment(key))))
    }

    fn locked<T>(&self, key: &str, change: impl FnOnce(Item) -> io::Result<T>) -> Result<T, StorageError> {
        let attempt = || {
            let lock = self.lock_file(key, "write")?;
            lock.lock()?;
            change(self.load(key)?.unwrap_or_default())
        };
        attempt().map_err(|error| self.unusable(&error))
    }

    fn load(&self, key: &str) -> io::Result<Option<Item>> {
        let Some(bytes) = disk::if_present(std::fs::read(self.path(key)))? else { return Ok(None) };
        let text = crate::text::decode(&bytes);
        // A file that an editor broke is a bad cursor, and takes the same way out.
        let mut item = serde_json::from_str(&text)
            .unwrap_or_else(|_| Item::from_iter([("cursor".to_owned(), json!({"unreadable file": text}))]));
        item.insert("pk".to_owned(), key.into());
        Ok(Some(item))
    }

    fn save(&self, key: &str, item: &Item) -> io::Result<()> {
        disk::replace(&self.path(key), (serde_json::to_string_pretty(item)? + "\n").as_bytes())
    }

    fn unusable(&self, error: &io::Error) -> StorageError {
        let folder = self.folder.display();
        StorageError(format!("cannot use the state folder {folder}: {error}; check `state` and its permissions"))
    }
}

#[async_trait]
impl Store for FolderStore {
    async fn acquire(&self, key: &str, claim: &Claim) -> Result<Acquired, StorageError> {
        self.locked(key, |item| {
            let sign = self.lock_file(key, "lease")?;
            let holder_is_gone = match sign.try_lock() {
                Ok(()) => sign.unlock().map(|()| true)?,
                Err(TryLockError::WouldBlock) => false,
                Err(TryLockError::Error(error)) => return Err(error),
            };
            let item = match try_claim(key, item, claim, holder_is_gone) {
                Ok(item) => item,
                Err(refusal) => return Ok(refusal),
            };
            sign.lock_shared()?;
            self.save(key, &item)?;
            self.signs_of_life.lock().insert(claim.owner.clone(), sign);
            Ok(Acquired::Taken(item))
        })
    }

    async fn write(&self, key: &str, item: Item, fence: &Fence) -> Result<Written, StorageError> {
        self.locked(key, |current| {
            if !holds(fence, &current) {
                return Ok(fenced(current, &item));
            }
            self.save(key, &item)?;
            if let (Some(Value::String(owner)), None) = (current.get("lease_owner"), item.get("lease_owner")) {
                self.signs_of_life.lock().remove(owner);
            }
            Ok(Written::Done)
        })
    }

    async fn read(&self, keys: &[String]) -> Result<Vec<Item>, StorageError> {
        let items: io::Result<Vec<Item>> = keys.iter().filter_map(|key| self.load(key).transpose()).collect();
        items.map_err(|error| self.unusable(&error))
    }

    async fn scan(&self) -> Result<BTreeMap<String, Item>, StorageError> {
        let mut items = BTreeMap::new();
        let entries = disk::if_present(std::fs::read_dir(&self.folder)).map_err(|error| self.unusable(&error))?;
        for entry in entries.into_iter().flatten().flatten() {
            let Some(key) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".json")).map(disk::key_in)
            else {
                continue;
            };
            // One file that cannot be read must not hide the others.
            let item = self.load(&key).unwrap_or_else(|error| {
                Some(Item::from_iter([("last_error".to_owned(), self.unusable(&error).0.into())]))
            });
            items.extend(item.map(|item| (key, item)));
        }
        Ok(items)
    }

    async fn delete(&self, key: &str) -> Result<(), StorageError> {
        self.locked(key, |_| disk::if_present(std::fs::remove_file(self.path(key))).map(drop))
    }
}
