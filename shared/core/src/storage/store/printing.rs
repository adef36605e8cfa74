//! The checkpoints of a config with no destination. They are kept apart, so that printing never moves Loki's.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{Acquired, Claim, Fence, Item, Store, Written};
use crate::model::StorageError;
use crate::storage::blobs::{self, Blobs};
use crate::storage::{disk, ledger};

const PREFIX: &str = "stdout/";

/// Where the position of printing is stored for a feed.
pub(crate) fn printing_key(key: &str) -> String {
    format!("{PREFIX}{key}")
}

/// The feed's key, whichever of its positions this is.
pub(crate) fn feed_key(stored: &str) -> &str {
    stored.strip_prefix(PREFIX).unwrap_or(stored)
}

/// Shows the items under [`PREFIX`] by their feeds' own keys.
///
/// A checkpoint that names no origin may be from a release that printed by it, so printing starts from a copy of it.
pub(crate) struct PrintingStore {
    pub all: Arc<dyn Store>,
    pub blobs: Arc<dyn Blobs>,
}

impl PrintingStore {
    async fn unclaimed(&self, key: &str) -> Result<Option<Item>, StorageError> {
        Ok(self.all.read(&[key.to_owned()]).await?.pop().filter(is_unclaimed))
    }

    async fn inherit(&self, key: &str) -> Result<(), StorageError> {
        let own = printing_key(key);
        if !self.all.read(std::slice::from_ref(&own)).await?.is_empty() {
            return Ok(());
        }
        let Some(mut item) = self.unclaimed(key).await? else { return Ok(()) };
        // A shared ledger would have Loki's sweep pass what was only printed.
        if let Some(Value::String(generation)) = item.get_mut("ledger") {
            let copy = format!("{generation}-printed");
            let [from, to] =
                [&*generation, &copy].map(|it| format!("{}{}/", ledger::folder_of(key), disk::segment(it)));
            blobs::copy_folder(&*self.blobs, &from, &to).await?;
            *generation = copy;
        }
        self.all.write(&own, named(item, &own), &vec![("pk", None)]).await.map(drop)
    }
}

#[async_trait]
impl Store for PrintingStore {
    async fn acquire(&self, key: &str, claim: &Claim) -> Result<Acquired, StorageError> {
        self.inherit(key).await?;
        Ok(match self.all.acquire(&printing_key(key), claim).await? {
            Acquired::Taken(item) => Acquired::Taken(named(item, key)),
            refusal => refusal,
        })
    }

    async fn write(&self, key: &str, item: Item, fence: &Fence) -> Result<Written, StorageError> {
        if !fence.iter().any(|(name, value)| *name == "lease_owner" && value.is_some()) {
            self.inherit(key).await?;
        }
        let own = printing_key(key);
        Ok(match self.all.write(&own, named(item, &own), fence).await? {
            Written::Fenced(item) => Written::Fenced(named(item, key)),
            Written::Done => Written::Done,
        })
    }

    async fn read(&self, keys: &[String]) -> Result<Vec<Item>, StorageError> {
        let both: Vec<String> = keys.iter().flat_map(|key| [key.clone(), printing_key(key)]).collect();
        let by_key = |item: Item| Some((item.get("pk")?.as_str()?.to_owned(), item));
        Ok(as_printed(self.all.read(&both).await?.into_iter().filter_map(by_key).collect()).into_values().collect())
    }

    async fn scan(&self) -> Result<BTreeMap<String, Item>, StorageError> {
        self.all.scan().await.map(as_printed)
    }

    async fn delete(&self, key: &str) -> Result<(), StorageError> {
        let own = printing_key(key);
        if self.unclaimed(key).await?.is_none() {
            return self.all.delete(&own).await;
        }
        // A blank, or the other would be inherited again.
        let blank = Item::from_iter([("pk".to_owned(), own.clone().into())]);
        let fence =
            super::unchanged(&self.all.read(std::slice::from_ref(&own)).await?.pop().unwrap_or_default(), &["pk"]);
        self.all.write(&own, blank, &fence).await.map(drop)
    }

    fn stored_key(&self, key: &str) -> String {
        printing_key(key)
    }
}

fn is_unclaimed(item: &Item) -> bool {
    item.contains_key("cursor_digest") && !item.contains_key("origin")
}

fn named(mut item: Item, key: &str) -> Item {
    if let Some(stored) = item.get_mut("pk") {
        *stored = key.into();
    }
    item
}

fn as_printed(items: BTreeMap<String, Item>) -> BTreeMap<String, Item> {
    let (own, others): (BTreeMap<_, _>, _) = items.into_iter().partition(|(key, _)| key.starts_with(PREFIX));
    let inherited = others.into_iter().filter(|(_, item)| is_unclaimed(item));
    let own = own.into_iter().map(|(key, item)| (feed_key(&key).to_owned(), named(item, feed_key(&key))));
    let mut shown: BTreeMap<_, _> = inherited.chain(own).collect();
    shown.retain(|_, item| item.keys().any(|name| name != "pk"));
    shown
}
