//! A record, a page or a file that cannot be delivered, and how it is kept before it is passed.

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::Run;
use crate::model::Fault;
use crate::storage::quarantine::{Content, Origin};
use crate::destination::SetAside;

/// A large file goes to the quarantine in parts of this size.
const PART: usize = 4 << 20;
const LONGEST_SECRET: usize = 64 << 10;

/// Whose fault a failure is. Only the item's own can lead to a skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub(super) blame: Blame,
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
            // A file that is gone has nothing to hide.
            let is_encrypted = run.source.hides_values() && !bytes.is_empty();
            let content = Content::Unreadable {
                refetch: self.refetch.clone(),
                part,
                bytes: std::mem::replace(&mut bytes, rest).into(),
            };
            run.keep(Origin::new(key, &self.position), &self.reason, content, is_encrypted).await?;
            part += 1;
        }
        Ok(())
    }
}

/// One record that cannot become an entry.
pub(super) struct BadRecord {
    pub reason: String,
    pub bytes: Vec<u8>,
    /// Whether the source's transforms were applied to it.
    pub is_redacted: bool,
}

impl BadRecord {
    /// Fails where [`BadRecord::keep`] would for want of a key. Until it is set, every poll would send the record's
    /// neighbours again.
    pub(super) fn check(&self, run: &Run<'_>) -> Result<(), Fault> {
        match run.quarantine.require_key() {
            Err(error) if self.may_hold_hidden_value(run) => Err(Fault::Failed(format!("{}; {error}", self.reason))),
            _ => Ok(()),
        }
    }

    pub(super) async fn keep(self, run: &Run<'_>, key: &str, position: &str) -> Result<(), Fault> {
        self.check(run)?;
        let is_encrypted = self.may_hold_hidden_value(run);
        let content = Content::Record { bytes: self.bytes.into() };
        run.keep(Origin::new(key, position), &self.reason, content, is_encrypted).await
    }

    fn may_hold_hidden_value(&self, run: &Run<'_>) -> bool {
        !self.is_redacted && run.source.hides_values()
    }
}

impl Run<'_> {
    /// Keeps entries that Loki cannot take, with a note of the transforms that they have been through.
    pub(super) async fn keep_entries(&self, key: &str, position: &str, refused: SetAside) -> Result<(), Fault> {
        let content = Content::Entries { entries: refused.entries, config_labels: self.sink.config_labels() };
        self.keep(Origin::new(key, position).shaped_by(&self.source.name, self.source.shape("").notes()), &refused.reason, content, false).await
    }

    async fn keep(&self, origin: Origin, reason: &str, content: Content, is_encrypted: bool) -> Result<(), Fault> {
        Ok(match is_encrypted {
            true => self.quarantine.put_encrypted(origin, reason, content).await,
            false => self.quarantine.put_plain(origin, reason, content).await,
        }?)
    }
}
