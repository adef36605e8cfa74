//! The rule for passing a page or a file that cannot be read.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::Run;
use crate::Fault;
use crate::checkpoint::Strike;
use crate::quarantine::Content;
use crate::time::TimeExt;

/// A large file goes to the quarantine in parts of this size.
const PART: usize = 4 << 20;
const LONGEST_SECRET: usize = 64 << 10;

/// Whose fault a failure is. Only the item's own can lead to a skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blame {
    /// It does not parse, is over a limit, or is gone.
    Item,
    /// The server failed on it. That counts from the first run in which its neighbours were served.
    Server { neighbours_served: bool },
    /// The network, authentication or throttling.
    Circumstances,
}

/// A page or a file that cannot be read.
pub struct Unreadable<'a, Cursor> {
    pub(super) position: String,
    pub(super) reason: String,
    blame: Blame,
    pub(super) beyond: Option<Cursor>,
    refetch: String,
    raw: BoxStream<'a, Result<Bytes, Fault>>,
}

impl<'a, Cursor> Unreadable<'a, Cursor> {
    /// `position` must be the same in every run that meets this item.
    pub fn new(position: String, reason: String, blame: Blame) -> Self {
        Self { position, reason, blame, beyond: None, refetch: String::new(), raw: futures::stream::empty().boxed() }
    }

    /// Says where a skip would lead, and what to keep first: how to fetch the item again, and its bytes.
    /// `raw` is read only for a skip, and an error in it calls the skip off.
    pub fn skippable(self, beyond: Cursor, refetch: String, raw: BoxStream<'a, Result<Bytes, Fault>>) -> Self {
        Self { beyond: Some(beyond), refetch, raw, ..self }
    }

    pub(super) async fn keep(&mut self, run: &Run<'_>, key: &str) -> Result<(), Fault> {
        let (mut bytes, mut part, mut ended) = (Vec::new(), 0, false);
        while !ended || !bytes.is_empty() {
            while !ended && bytes.len() <= PART + LONGEST_SECRET {
                match self.raw.try_next().await? {
                    Some(chunk) => bytes.extend_from_slice(&chunk),
                    None => ended = true,
                }
            }
            // Before the split, or a secret could be stored in two halves.
            bytes = run.runtime.scrubber.bytes(&bytes).into_owned();
            let rest = bytes.split_off(bytes.len().min(PART));
            let content = Content::Unreadable {
                refetch: self.refetch.clone(),
                part,
                bytes: std::mem::replace(&mut bytes, rest).into(),
            };
            run.quarantine.put(key, &self.position, &self.reason, content).await?;
            part += 1;
        }
        Ok(())
    }
}

/// One feed's failing positions, during one run.
#[derive(Default)]
pub(super) struct Strikes {
    pub by_position: BTreeMap<String, Strike>,
    /// A run counts once, however often it meets a position.
    counted: BTreeSet<String>,
    /// The first item of this run that could be neither read nor skipped.
    pub trouble: Option<String>,
}

impl Strikes {
    /// Counts the failure if it is the item's, and says whether the item has now failed for long enough.
    pub(super) fn is_due<C>(&mut self, run: &Run<'_>, item: &Unreadable<'_, C>) -> bool {
        let counts = match item.blame {
            Blame::Item => true,
            Blame::Server { neighbours_served } => neighbours_served || self.by_position.contains_key(&item.position),
            Blame::Circumstances => false,
        };
        if !counts {
            return false;
        }
        let now = run.runtime.now();
        let strike = self.by_position.entry(item.position.clone()).or_insert(Strike { failures: 0, since: now });
        if self.counted.insert(item.position.clone()) {
            strike.failures = strike.failures.saturating_add(1);
        }
        strike.failures >= run.source.skip_after_failures()
            && now.elapsed_since(strike.since) >= run.source.skip_after()
    }
}
