//! The state store and the bucket in memory, behind a client that fails as the AWS SDK does.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tidemark_core::model::{Setback, StorageError};
use tidemark_core::storage::blobs::Blobs;
use tidemark_core::storage::store::{Acquired, Claim, Fence, Item, MemoryStore, Store, Written};

use super::archive::Archive;
use super::cursors::CursorWatch;
use super::leaks;
use super::process::Process;
use super::stage::Target;

#[derive(Default)]
pub(super) struct Storage {
    table: MemoryStore,
    /// Each with the time when it was first stored.
    pub objects: Mutex<BTreeMap<String, (Timestamp, Vec<u8>)>>,
    pub archive: Archive,
    pub watch: CursorWatch,
}

impl Storage {
    pub(super) fn items(&self) -> BTreeMap<String, Item> {
        at_once(self.table.scan())
    }

    pub(super) fn item(&self, key: &str) -> Item {
        at_once(self.table.read(&[key.to_owned()])).pop().unwrap_or_default()
    }

    pub(super) fn has_bookmark(&self, key: &str, item: &Item) -> bool {
        let escape = |it: char| {
            if it.is_ascii_alphanumeric() || "-_".contains(it) { it.into() } else { format!("%{:02X}", it as u8) }
        };
        let folder = format!("bookmarks/{}/", String::from_iter(key.chars().map(escape)));
        let objects = self.objects.lock();
        let lives =
            objects.keys().filter(|name| name.starts_with(&folder)).filter_map(|name| name.strip_suffix(".json"));
        // A seed says nothing of what runs have done since.
        let has_run = item.contains_key("bookmark") || item.contains_key("ledger");
        let lives = lives.filter(|life| !life.ends_with("/seed") || !has_run);
        lives.into_iter().any(|life| !objects.contains_key(&format!("{life}.ended")))
    }

    pub(super) fn replace_table(&self, items: BTreeMap<String, Item>) {
        self.archive.see_table_lost(&self.items());
        self.items().keys().for_each(|key| at_once(self.table.delete(key)));
        items.into_iter().for_each(|(key, item)| _ = at_once(self.table.write(&key, item, &Fence::new())));
        self.watch.see_table_replaced();
    }

    /// As in the AWS console, which leaves the lease and all else as it is.
    pub(super) fn overwrite_cursor(&self, operator: &Process, key: &str, cursor: Value) {
        let mut item = self.item(key);
        item.insert("cursor".to_owned(), cursor);
        self.write(operator, key, item, &Fence::new());
    }

    fn write(&self, writer: &Process, key: &str, item: Item, fence: &Fence) -> Written {
        leaks::check_checkpoint(&writer.stage, &item);
        let before = self.item(key);
        let written = at_once(self.table.write(key, item, fence));
        let after = self.item(key);
        if after != before {
            writer.note(|| format!("stored {}", Value::from(after.clone())));
            self.watch.see_write(writer, key, &before, &after);
        }
        written
    }

    fn acquire(&self, claimant: &Process, key: &str, claim: &Claim) -> Acquired {
        let acquired = at_once(self.table.acquire(key, claim));
        if let Acquired::Taken(item) = &acquired {
            self.watch.see_load(claimant, key, item);
        }
        acquired
    }
}

fn at_once<T>(call: impl Future<Output = Result<T, StorageError>>) -> T {
    call.now_or_never().expect("memory does not wait").expect("memory does not fail")
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Slow,
    /// The reply is lost, and the SDK sends the request again.
    Repeated,
    GivenUpUnsent,
    GivenUpDone,
    /// The SDK gives up, and the request arrives after all.
    GivenUpInFlight,
    Throttled,
}

/// One process's way to the storage.
#[derive(Clone)]
pub(super) struct Client {
    pub process: Arc<Process>,
    pub storage: Arc<Storage>,
}

impl Client {
    fn check_object(&self, name: &str, content: &[u8]) {
        leaks::check(&self.process.stage, name, || [name.as_bytes(), b" ", content].concat());
    }

    pub(super) async fn call<T: Send>(
        &self,
        target: Target,
        (verb, name): (&str, &str),
        effect: impl Fn(&Storage, &Process) -> T + Send + Sync + 'static,
    ) -> Result<T, StorageError> {
        use Mishap::*;
        let (process, stage) = (&*self.process, &self.process.stage);
        let fail = |setback| Err(StorageError::new(setback, format!("the storage failed: {setback:?}")));
        let given_up = || fail(stage.pick(&[Setback::Outage, Setback::Lasting]));
        stage.pause(1..=10).await;
        process.step().await;
        let all = [Slow, Repeated, Repeated, GivenUpUnsent, GivenUpDone, GivenUpInFlight, Throttled];
        let mishap = process.meets_a_fault(target).then(|| stage.pick(&all));
        process.note(|| format!("{verb} {name} {mishap:?}"));
        match mishap {
            Some(Slow) => stage.pause(500..=10_000).await,
            Some(Repeated) => {
                effect(&self.storage, process);
                process.step().await;
                stage.pause(20..=3000).await;
            }
            Some(GivenUpUnsent) => return given_up(),
            Some(Throttled) => return fail(Setback::Throttled),
            Some(GivenUpInFlight) => {
                let client = self.clone();
                tokio::spawn(async move {
                    client.process.stage.pause(1..=60_000).await;
                    effect(&client.storage, &client.process);
                });
                return given_up();
            }
            Some(GivenUpDone) | None => {}
        }
        let answer = effect(&self.storage, process);
        process.step().await;
        stage.pause(1..=10).await;
        if matches!(mishap, Some(GivenUpDone)) { given_up() } else { Ok(answer) }
    }
}

#[async_trait]
impl Store for Client {
    async fn acquire(&self, key: &str, claim: &Claim) -> Result<Acquired, StorageError> {
        let (pk, claim) = (key.to_owned(), Claim { owner: claim.owner.clone(), ..*claim });
        self.call(Target::Store, ("acquire", key), move |storage, process| storage.acquire(process, &pk, &claim)).await
    }

    async fn write(&self, key: &str, item: Item, fence: &Fence) -> Result<Written, StorageError> {
        let (pk, fence) = (key.to_owned(), fence.clone());
        let write = move |storage: &Storage, process: &Process| storage.write(process, &pk, item.clone(), &fence);
        self.call(Target::Store, ("write", key), write).await
    }

    async fn read(&self, keys: &[String]) -> Result<Vec<Item>, StorageError> {
        let keys = keys.to_vec();
        self.call(Target::Store, ("read", "items"), move |storage, _| at_once(storage.table.read(&keys))).await
    }

    async fn scan(&self) -> Result<BTreeMap<String, Item>, StorageError> {
        self.call(Target::Store, ("scan", "items"), |storage, _| storage.items()).await
    }

    async fn delete(&self, key: &str) -> Result<(), StorageError> {
        let pk = key.to_owned();
        self.call(Target::Store, ("delete", key), move |storage, _| at_once(storage.table.delete(&pk))).await
    }
}

#[async_trait]
impl Blobs for Client {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        let (key, stage) = (name.to_owned(), &self.process.stage);
        self.check_object(name, &content);
        // Not in the ledger, where a cut rightly raises `gap`.
        let is_cut = name.starts_with("items/") && self.process.meets_a_fault(Target::Blobs) && stage.chance(50);
        let content =
            if is_cut { content.slice(..stage.number(0..=content.len() as u64 - 1) as usize) } else { content };
        let add = move |storage: &Storage, process: &Process| {
            if key.ends_with(".acked") {
                storage.watch.see_dismissal(process.stage.now());
            }
            let mut objects = storage.objects.lock();
            let is_new = !objects.contains_key(&key);
            objects.entry(key.clone()).or_insert_with(|| (process.stage.now(), content.to_vec()));
            is_new
        };
        let is_new = self.call(Target::Blobs, ("add", name), add).await?;
        if is_cut { Err(StorageError::new(Setback::Lasting, "the write was cut short".to_owned())) } else { Ok(is_new) }
    }

    async fn replace(&self, name: &str, content: Bytes) -> Result<(), StorageError> {
        self.check_object(name, &content);
        let key = name.to_owned();
        let replace = move |storage: &Storage, process: &Process| {
            let mut objects = storage.objects.lock();
            objects.entry(key.clone()).or_insert_with(|| (process.stage.now(), Vec::new())).1 = content.to_vec();
        };
        self.call(Target::Blobs, ("replace", name), replace).await
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let key = name.to_owned();
        let get = move |storage: &Storage, _: &Process| storage.objects.lock().get(&key).map(|found| found.1.clone());
        self.call(Target::Blobs, ("get", name), get).await
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        let (prefix, after) = (folder.to_owned(), after.to_owned());
        let list = move |storage: &Storage, _: &Process| {
            storage.objects.lock().keys().filter(|name| name.starts_with(&prefix) && **name > after).cloned().collect()
        };
        self.call(Target::Blobs, ("list", folder), list).await
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        let key = name.to_owned();
        self.call(Target::Blobs, ("delete", name), move |storage, _| _ = storage.objects.lock().remove(&key)).await
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
