//! The archive's bucket, in which nothing may be written twice, and the check of what it ends up with.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tidemark_core::model::StorageError;
use tidemark_core::storage::blobs::Blobs;
use tidemark_core::storage::store::Item;

use super::leaks;
use super::process::{Process, Role};
use super::stage::Target;
use super::storage::{Client, Storage};
use super::world::World;

/// A record's id, line and time.
type Archived = (String, String, Timestamp);

#[derive(Default)]
pub(super) struct Archive {
    objects: Mutex<BTreeMap<String, Bytes>>,
    /// The objects' names in each manifest, and the records in each object.
    listed: Mutex<BTreeMap<String, Vec<String>>>,
    contents: Mutex<BTreeMap<String, Vec<Archived>>>,
    /// The objects that only a lost table had announced. Nothing can tell them from ones that were added.
    forgotten: Mutex<BTreeSet<String>>,
}

impl Archive {
    /// False if it is there already.
    fn add(&self, name: &str, content: &Bytes) -> bool {
        let text = |json: &Value| json.as_str().expect("text").to_owned();
        if self.objects.lock().contains_key(name) {
            return false;
        } else if name.starts_with("chains/") {
            let manifest: Value = serde_json::from_slice(content).expect("a manifest");
            let names = manifest["objects"].as_array().expect("a list").iter().map(|it| text(&it["name"]));
            self.listed.lock().insert(name.to_owned(), names.collect());
        } else {
            let record = |line: &str| {
                let record: Value = serde_json::from_str(line).expect("a line of JSON");
                (text(&record["id"]), text(&record["line"]), text(&record["timestamp"]).parse().expect("a time"))
            };
            self.contents.lock().insert(name.to_owned(), gunzip(content).lines().map(record).collect());
        }
        self.objects.lock().insert(name.to_owned(), content.clone()).is_none()
    }

    pub(super) fn see_table_lost(&self, items: &BTreeMap<String, Item>) {
        let chains = items.values().filter_map(|item| item.get("chains")?.as_object()).flat_map(|all| all.values());
        let pending = chains.filter_map(|chain| chain["pending"].as_array()).flatten();
        let names = pending.filter_map(|announced| announced["names"].as_array()).flatten();
        self.forgotten.lock().extend(names.filter_map(Value::as_str).map(str::to_owned));
    }

    /// The time and the line of each record that a sound manifest lists, folded as the manual says. Under a second
    /// name of its source, a record counts once more.
    pub(super) fn records(&self) -> Vec<(String, Timestamp, String)> {
        self.records_of(|_| true)
    }

    /// The same, for the manifests with some names.
    pub(super) fn records_of(&self, is_meant: impl Fn(&str) -> bool) -> Vec<(String, Timestamp, String)> {
        let (listed, contents, mut records) = (self.listed.lock(), self.contents.lock(), BTreeMap::new());
        for name in listed.iter().filter(|(manifest, _)| is_meant(manifest)).flat_map(|(_, names)| names) {
            let folder = name.split("/dt=").next().expect("a folder");
            records
                .extend(contents.get(name).into_iter().flatten().map(|(id, line, time)| ((folder, id, line), *time)));
        }
        records.into_iter().map(|((folder, _, line), time)| (folder.to_owned(), time, line.clone())).collect()
    }
}

fn gunzip(content: &[u8]) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(content).read_to_string(&mut text).expect("one member of gzip");
    text
}

/// Requires that `archive verify` passes. It must at any time, even beside a run.
pub(super) async fn verify(world: &World) {
    let (stage, app) = (&world.stage, world.start(&*world.sources[0], Role::Monitor, false).app);
    let upheavals = world.upheavals.get();
    let found = app.archive_verify(&world.config(), Default::default()).await.expect("the monitor meets no fault");
    let forgotten = world.storage.archive.forgotten.lock();
    for fault in found.faults.iter().filter(|fault| !forgotten.contains(&fault.name)) {
        stage.require(upheavals != world.upheavals.get(), || {
            format!("false tampering: {}: {}", fault.name, fault.problem)
        });
    }
}

/// One process's way to the archive.
pub(super) struct ArchiveClient(pub Client);

impl ArchiveClient {
    fn forbid(&self, verb: &str, name: &str) -> Result<(), StorageError> {
        self.0.process.stage.require(false, || format!("rewritten: {verb} of {name} in the archive"));
        Ok(())
    }
}

#[async_trait]
impl Blobs for ArchiveClient {
    async fn add(&self, name: &str, content: Bytes) -> Result<bool, StorageError> {
        let plain = || if name.starts_with("data/") { gunzip(&content).into() } else { content.to_vec() };
        leaks::check(&self.0.process.stage, name, || [name.as_bytes(), b" ", &plain()].concat());
        let key = name.to_owned();
        let add = move |storage: &Storage, _: &Process| storage.archive.add(&key, &content);
        self.0.call(Target::Archive, ("archive", name), add).await
    }

    async fn replace(&self, name: &str, _content: Bytes) -> Result<(), StorageError> {
        self.forbid("a replacement", name)
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let key = name.to_owned();
        let get = move |storage: &Storage, _: &Process| storage.archive.objects.lock().get(&key).map(|it| it.to_vec());
        self.0.call(Target::Archive, ("read back", name), get).await
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        let (prefix, after) = (folder.to_owned(), after.to_owned());
        let list = move |storage: &Storage, _: &Process| {
            let objects = storage.archive.objects.lock();
            objects.keys().filter(|name| name.starts_with(&prefix) && **name > after).cloned().collect()
        };
        self.0.call(Target::Archive, ("list", folder), list).await
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        self.forbid("a removal", name)
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
