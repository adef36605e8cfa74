//! The other end of a read. A source sees it only through [`super::Reading`].

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Cursor, PendingMarks, Unreadable};
use crate::model::audit::Note;
use crate::model::{Cover, Fault, Mark, Taken};
use crate::shape::{Body, Shaper};
use crate::storage::ledger::Ledger;

/// Each method stands behind the one of [`super::Reading`] or [`super::Records`] that has its name.
#[async_trait]
pub(crate) trait Consumer: Send + Sync {
    fn now(&self) -> Timestamp;
    fn shaper(&self) -> &Shaper;
    fn shaper_mut(&mut self) -> &mut Shaper;

    fn hand_over(&mut self, body: Body<'_>, cover: Cover<'_>) -> Taken;
    fn report(&mut self, report: Report<'_>);
    async fn advance(&mut self, cursor: Cursor) -> Result<(), Fault>;
    async fn unreadable(&mut self, item: Unreadable<'_, Cursor>) -> Result<bool, Fault>;

    fn is_full(&self) -> bool;
    async fn make_room(&mut self) -> Result<(), Fault>;
    /// True if the page's records are to be looked for in the ledger, under its name.
    fn begin_page(&mut self, name: &str, comes_again: bool) -> bool;
    fn end_page(&mut self);

    /// The ledger, once it has what this poll noted in `scope`, and our own clock.
    async fn ledger(&mut self, scope: &str) -> Result<(&Ledger<'_>, Timestamp), Fault>;

    fn add_marks(&self, pending: &mut PendingMarks, marks: &mut dyn Iterator<Item = Mark>);
    fn follow_marks(&mut self, pending: &mut PendingMarks, from: Mark, is_start: bool) -> Mark;
}

/// What a source says that needs no answer.
pub(crate) enum Report<'a> {
    Gap(String),
    NoEvidence,
    Remark(Note),
    ListedUnder(Timestamp),
    Readable(&'a str),
    Passed(Mark),
    Backwards { from: Mark, to: Mark },
    Discovered { feed: &'a str, start: String },
    ShapeAs(&'a str),
    NoteInTurn { scope: &'a str, entry: (i64, u128) },
    Bytes { done: u64, expected: u64 },
    TimeLeft(Duration),
}
