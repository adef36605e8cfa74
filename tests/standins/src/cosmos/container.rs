//! Documents and partition ranges.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

/// Partition keys hash to less than this.
const KEY_SPACE: u32 = 1 << 30;
/// Makes a boundary as long as the service's own.
const BOUNDARY_TAIL: &str = "FFFFFFFFFFFFFFFFFFFFFFFF";

/// The latest version of one document.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub lsn: u32,
    pub key: u32,
    pub second: u32,
    number: u32,
}

pub(super) struct KeyRange {
    pub id: u32,
    pub keys: Range<u32>,
    /// Every ancestor.
    pub parents: Vec<u32>,
    pub has_merged: bool,
    pub lsn: u32,
    /// In the order of their LSNs.
    pub changes: Vec<Change>,
}

pub(super) struct Container {
    pub generation: u32,
    pub created: Timestamp,
    pub ranges: Vec<KeyRange>,
    /// Ranges that have split or merged.
    pub retired: Vec<KeyRange>,
    /// By the change's number. A change with no body here is a generated document.
    pub bodies: HashMap<u32, Bytes>,
    /// The number of each written document's latest change.
    latest: HashMap<String, u32>,
    next_number: u32,
}

impl Container {
    pub(super) fn new(generation: u32, ranges: u32, created: Timestamp) -> Self {
        let boundary = |index: u32| (u64::from(KEY_SPACE) * u64::from(index) / u64::from(ranges)) as u32;
        let range = |id| {
            let keys = boundary(id)..boundary(id + 1);
            KeyRange { id, keys, parents: Vec::new(), has_merged: false, lsn: 0, changes: Vec::new() }
        };
        let (retired, bodies, latest) = Default::default();
        // A new container repeats none of the old one's numbers, and so none of its `_etag`s.
        let next_number = generation << 24;
        Self { generation, created, ranges: (0..ranges).map(range).collect(), retired, bodies, latest, next_number }
    }

    pub(super) fn rid(&self) -> String {
        format!("q1sAAK{:05}=", self.generation)
    }

    pub(super) fn write(&mut self, mut range: usize, documents: impl IntoIterator<Item = Value>, now: Timestamp) {
        let mut transaction = None;
        for mut document in documents {
            let id = document["id"].as_str().expect("a document with an id").to_owned();
            let earlier = self.remove(&id);
            range = earlier.map_or(range, |(range, _)| range);
            let hash = xxh3_64(id.as_bytes());
            let (lsn, key) = *transaction.get_or_insert_with(|| {
                let range = &mut self.ranges[range];
                (range.next_lsn(), earlier.map_or(range.key_for(hash), |(_, key)| key))
            });
            let number = self.add(range, lsn, key, now);
            document["_rid"] = json!(format!("{}{hash:016x}", self.generation));
            document["_etag"] = json!(format!("\"{number:08x}-0000-0d00-0000-000000000000\""));
            (document["_ts"], document["_lsn"]) = (json!(now.as_second()), json!(lsn));
            self.bodies.insert(number, document.to_string().into());
            self.latest.insert(id, number);
        }
    }

    pub(super) fn write_raw(&mut self, range: usize, bytes: Bytes, now: Timestamp) -> u32 {
        let number = self.generate(range, 1, now).start;
        self.bodies.insert(number, bytes);
        number
    }

    pub(super) fn generate(&mut self, range: usize, count: u32, now: Timestamp) -> Range<u32> {
        let first = self.next_number;
        for number in first..first + count {
            let key = self.ranges[range].key_for(xxh3_64(&number.to_le_bytes()));
            let lsn = self.ranges[range].next_lsn();
            self.add(range, lsn, key, now);
        }
        first..self.next_number
    }

    pub(super) fn delete(&mut self, id: &str) {
        let (range, _) = self.remove(id).expect("a document that was written");
        self.ranges[range].next_lsn();
    }

    pub(super) fn restore(&mut self, range: usize, lsn: u32) {
        let range = &mut self.ranges[range];
        range.changes.retain(|change| change.lsn <= lsn);
        range.lsn = lsn;
    }

    pub(super) fn split(&mut self, index: usize) {
        let id = self.next_range_id();
        let mut parent = self.ranges.remove(index);
        let (changes, middle) = (std::mem::take(&mut parent.changes), parent.keys.start.midpoint(parent.keys.end));
        let children = [(id, parent.keys.start..middle), (id + 1, middle..parent.keys.end)].map(|(id, keys)| {
            let changes = changes.iter().filter(|change| keys.contains(&change.key)).copied().collect();
            KeyRange { id, keys, parents: parent.lineage(), has_merged: parent.has_merged, lsn: parent.lsn, changes }
        });
        self.ranges.splice(index..index, children);
        self.retired.push(parent);
    }

    pub(super) fn merge(&mut self, index: usize) {
        let id = self.next_range_id();
        let (mut left, mut right) = (self.ranges.remove(index), self.ranges.remove(index));
        let mut changes = [std::mem::take(&mut left.changes), std::mem::take(&mut right.changes)].concat();
        changes.sort_by_key(|change| change.lsn);
        let (keys, parents) = (left.keys.start..right.keys.end, [left.lineage(), right.lineage()].concat());
        let lsn = left.lsn.max(right.lsn);
        self.ranges.insert(index, KeyRange { id, keys, parents, has_merged: true, lsn, changes });
        self.retired.extend([left, right]);
    }

    /// Appends the document to a page.
    pub(super) fn render(&self, change: Change, page: &mut Vec<u8>) {
        if let Some(body) = self.bodies.get(&change.number) {
            return page.extend_from_slice(body);
        }
        let Change { lsn, second, number, .. } = change;
        let (id, hash) = (generated_id(number), xxh3_64(&number.to_be_bytes()));
        let status = ["placed", "paid", "shipped", "returned"][(hash % 4) as usize];
        let (customer, sku, units, cents) = (hash % 99_991, (hash >> 20) % 9973, hash % 7 + 1, (hash >> 8) % 100);
        write!(
            page,
            "{{\"id\":\"{id}\",\"customer\":\"customer-{customer}\",\"status\":\"{status}\",\"sequence\":{hash},\
             \"lines\":[{{\"sku\":\"SKU-{sku}\",\"units\":{units},\"price\":{sku}.{cents:02}}},\
             {{\"sku\":\"SKU-{customer}\",\"units\":1,\"price\":4.50}}],\
             \"address\":{{\"street\":\"{sku} Harbour Road\",\"city\":\"Rotterdam\",\"country\":\"NL\"}},\
             \"note\":\"Leave it at the \\\"side\\\" door\",\"gift\":false,\"coupon\":null,\
             \"_rid\":\"q1sAAK{number:016x}==\",\"_self\":\"dbs/q1sAAA==/colls/q1sAAKAAAAA=/docs/q1sAAK{number:016x}==/\",\
             \"_etag\":\"\\\"{number:08x}-0000-0d00-0000-{customer:012x}\\\"\",\"_attachments\":\"attachments/\",\
             \"_ts\":{second},\"_lsn\":{lsn}}}"
        )
        .expect("writing to memory");
    }

    fn add(&mut self, range: usize, lsn: u32, key: u32, now: Timestamp) -> u32 {
        let number = self.next_number;
        self.ranges[range].changes.push(Change { lsn, key, second: now.as_second() as u32, number });
        self.next_number += 1;
        number
    }

    /// Takes a document out of the feed, and gives the range and the key that it had.
    fn remove(&mut self, id: &str) -> Option<(usize, u32)> {
        let number = self.latest.remove(id)?;
        self.bodies.remove(&number);
        self.ranges.iter_mut().enumerate().find_map(|(index, range)| {
            let at = range.changes.iter().position(|change| change.number == number)?;
            Some((index, range.changes.remove(at).key))
        })
    }

    fn next_range_id(&self) -> u32 {
        (self.ranges.len() + self.retired.len()) as u32
    }
}

impl KeyRange {
    fn next_lsn(&mut self) -> u32 {
        self.lsn += 1;
        self.lsn
    }

    fn key_for(&self, hash: u64) -> u32 {
        self.keys.start + (hash % self.keys.len() as u64) as u32
    }

    fn lineage(&self) -> Vec<u32> {
        self.parents.iter().copied().chain([self.id]).collect()
    }
}

/// The `id` of the generated document with this number.
pub fn generated_id(number: u32) -> String {
    format!("order-{number:09}")
}

/// A key as an effective partition key.
pub(super) fn boundary(key: u32) -> String {
    match key {
        0 => String::new(),
        KEY_SPACE => "FF".to_owned(),
        key => format!("{key:08X}{BOUNDARY_TAIL}"),
    }
}

pub(super) fn parse_boundary(text: &str) -> Option<u32> {
    let inner = text.strip_suffix(BOUNDARY_TAIL).and_then(|head| u32::from_str_radix(head, 16).ok());
    [0, KEY_SPACE].into_iter().chain(inner).find(|key| boundary(*key) == text)
}
