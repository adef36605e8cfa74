//! `loki.max_bytes_per_day`. Every run draws on one count in the store, before it sends.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use parking_lot::Mutex;

use crate::model::time::{SKEW, TimeExt};
use crate::model::{Fault, Setback, StorageError};
use crate::net::Runtime;
use crate::storage::store::{ALLOWANCE_KEY, Item, Store, Written, keep_trying_a_while, unchanged};

const TRIES: usize = 50;

pub(crate) struct Allowance {
    runtime: Runtime,
    store: Arc<dyn Store>,
    pub(super) most: u64,
    /// One draw at a time, in the order of the batches.
    turn: tokio::sync::Mutex<()>,
    /// By day: bytes that were drawn and then not sent.
    unspent: Mutex<BTreeMap<Date, u64>>,
}

/// Bytes that one batch may send. What is left of them goes back when it is dropped.
pub(super) struct Drawn<'a> {
    allowance: &'a Allowance,
    day: Date,
    left: Mutex<u64>,
}

impl Drawn<'_> {
    pub(super) fn spend(&self, bytes: u64) {
        let mut left = self.left.lock();
        *left = left.saturating_sub(bytes);
    }
}

impl Drop for Drawn<'_> {
    fn drop(&mut self) {
        *self.allowance.unspent.lock().entry(self.day).or_default() += *self.left.get_mut();
    }
}

impl Allowance {
    pub(crate) fn new(runtime: Runtime, store: Arc<dyn Store>, most: u64) -> Self {
        Self { runtime, store, most, turn: Default::default(), unspent: Default::default() }
    }

    /// A batch that `cannot_be_split` and is over the whole allowance would wait for ever, so it may open a day.
    pub(super) async fn draw(&self, bytes: u64, cannot_be_split: bool) -> Result<Drawn<'_>, Fault> {
        let fits = |spent: u64| spent.saturating_add(bytes) <= self.most || cannot_be_split && spent == 0;
        match self.change(|spent| fits(spent).then(|| spent.saturating_add(bytes))).await? {
            (day, true) => Ok(Drawn { allowance: self, day, left: bytes.into() }),
            (day, false) => Err(Fault::Paused(format!(
                "`loki.max_bytes_per_day` ({} bytes) is used up for {day}. It starts again at midnight UTC; or raise it",
                self.most
            ))),
        }
    }

    /// Or the failed pushes of an outage would use the day up.
    pub(super) async fn give_back(&self) {
        if self.unspent.lock().values().any(|bytes| *bytes > 0) {
            _ = self.change(Some).await;
        }
    }

    /// Gives the day, and whether its count was changed.
    async fn change(&self, new_count: impl Fn(u64) -> Option<u64>) -> Result<(Date, bool), StorageError> {
        let (_turn, runtime, keys) = (self.turn.lock().await, &self.runtime, [ALLOWANCE_KEY.to_owned()]);
        let mut item = keep_trying_a_while(runtime, || self.store.read(&keys)).await?.pop().unwrap_or_default();
        for _ in 0..TRIES {
            let (day, stored) = count_in(&item, runtime.now());
            let unspent = self.unspent.lock().get(&day).copied().unwrap_or(0);
            let Some(bytes) = new_count(stored.saturating_sub(unspent)) else { return Ok((day, false)) };
            let new = [
                ("pk", ALLOWANCE_KEY.into()),
                ("day", day.to_string().into()),
                ("bytes", bytes.into()),
                ("write_id", runtime.unique_id().into()),
            ];
            let (new, fence) =
                (Item::from_iter(new.map(|(name, it)| (name.into(), it))), unchanged(&item, &["write_id"]));
            // Before the write, whose outcome may stay unknown: too high a count costs less than one too low.
            self.unspent.lock().entry(day).and_modify(|left| *left -= unspent);
            match keep_trying_a_while(runtime, || self.store.write(ALLOWANCE_KEY, new.clone(), &fence)).await? {
                Written::Done => return Ok((day, true)),
                Written::Fenced(current) => item = current,
            }
            *self.unspent.lock().entry(day).or_default() += unspent;
        }
        Err(StorageError::new(Setback::Locked, "the count for `loki.max_bytes_per_day` kept changing".to_owned()))
    }
}

fn count_in(item: &Item, now: Timestamp) -> (Date, u64) {
    let [today, soon] = [now, now.plus(SKEW)].map(|time| Offset::UTC.to_datetime(time).date());
    let stored = || Some((item.get("day")?.as_str()?.parse().ok()?, item.get("bytes")?.as_u64()?));
    stored().filter(|(day, _)| (today..=soon).contains(day)).unwrap_or((today, 0))
}
