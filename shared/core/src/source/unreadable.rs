//! A page or a file that cannot be read.

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::model::Fault;

/// How many failing items a cursor may carry behind its mark. With more it is not the items, and a checkpoint must
/// stay small.
pub const MOST_WAITING: usize = 24;
/// In an outage, trying every one of them in every poll would spend the source's quota.
const MOST_FRUITLESS: usize = 3;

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
    pub(crate) position: String,
    pub(crate) reason: String,
    pub(crate) blame: Blame,
    pub(crate) beyond: Option<Cursor>,
    pub(crate) is_waited_out: bool,
    pub(crate) refetch: String,
    pub(crate) raw: BoxStream<'a, Result<Bytes, Fault>>,
}

impl<'a, Cursor> Unreadable<'a, Cursor> {
    /// `position` must be the same in every run that meets this item.
    pub fn new(position: String, reason: String, blame: Blame) -> Self {
        Self {
            position,
            reason,
            blame,
            beyond: None,
            is_waited_out: false,
            refetch: String::new(),
            raw: futures::stream::empty().boxed(),
        }
    }

    /// Says where a skip would lead, and what to keep first: how to fetch the item again, and its bytes.
    /// `raw` is read only for a skip, and an error in it calls the skip off.
    pub fn skippable(self, beyond: Cursor, refetch: String, raw: BoxStream<'a, Result<Bytes, Fault>>) -> Self {
        Self { beyond: Some(beyond), refetch, raw, ..self }
    }

    /// For a fault that has been waited out before. The item is kept and counted at once, and the feed moves the
    /// cursor past it.
    pub fn waited_out(self) -> Self {
        Self { is_waited_out: true, ..self }
    }

    pub(super) fn map<Other>(self, change: impl FnOnce(Cursor) -> Other) -> Unreadable<'a, Other> {
        let Self { position, reason, blame, beyond, is_waited_out, refetch, raw } = self;
        Unreadable { position, reason, blame, beyond: beyond.map(change), is_waited_out, refetch, raw }
    }
}

/// One poll's further tries of the items that its cursor carries.
#[derive(Default)]
pub struct Retries {
    fruitless: usize,
}

impl Retries {
    pub fn are_worthwhile(&self) -> bool {
        self.fruitless < MOST_FRUITLESS
    }

    /// A try has helped if the item was read, or has come nearer to being skipped.
    pub fn note(&mut self, has_helped: bool) {
        self.fruitless += usize::from(!has_helped);
    }
}
