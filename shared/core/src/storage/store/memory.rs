//! Checkpoints that last as long as the process, for a one-off shipment.

use std::borrow::Cow;
use std::collections::BTreeMap;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Acquired, Claim, Fence, Item, Store, Written, fenced, holds, try_claim};
use crate::model::StorageError;

#[derive(Default)]
pub struct MemoryStore(Mutex<BTreeMap<String, Item>>);

#[async_trait]
impl Store for MemoryStore {
    async fn acquire(&self, key: &str, claim: &Claim) -> Result<Acquired, StorageError> {
        let mut items = self.0.lock();
        Ok(match try_claim(key, items.get(key).cloned().unwrap_or_default(), claim, false) {
            Ok(item) => {
                items.insert(key.to_owned(), item.clone());
                Acquired::Taken(item)
            }
            Err(refusal) => refusal,
        })
    }

    async fn write(&self, key: &str, item: Item, fence: &Fence) -> Result<Written, StorageError> {
        let mut items = self.0.lock();
        let current = items.get(key).map_or_else(Cow::default, Cow::Borrowed);
        if !holds(fence, &current) {
            return Ok(fenced(current.into_owned(), &item));
        }
        items.insert(key.to_owned(), item);
        Ok(Written::Done)
    }

    async fn read(&self, keys: &[String]) -> Result<Vec<Item>, StorageError> {
        let items = self.0.lock();
        Ok(keys.iter().filter_map(|key| items.get(key).cloned()).collect())
    }

    async fn scan(&self) -> Result<BTreeMap<String, Item>, StorageError> {
        Ok(self.0.lock().clone())
    }

    async fn delete(&self, key: &str) -> Result<(), StorageError> {
        self.0.lock().remove(key);
        Ok(())
    }
}
