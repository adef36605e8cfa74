//! What a feed keeps beside its cursor, which must stay small.

use super::{Consumer, Report};
use crate::model::Fault;
use crate::storage::ledger::Segment;

/// Pairs of numbers, by `scope`, which is a path segment. They last for two weeks or more, and end with an edit of
/// the cursor.
pub struct Notes<'a>(pub(super) &'a mut dyn Consumer);

impl Notes<'_> {
    /// They are kept once the records that were handed over with them are delivered.
    pub fn add(&mut self, scope: &str, entries: impl IntoIterator<Item = (i64, u128)>) {
        Segment::add_to(&mut self.0.shaper_mut().known.noted, scope, entries);
    }

    /// The same, but only once every earlier record is delivered too. This poll may not be able to read it back.
    pub fn add_in_turn(&mut self, scope: &str, entry: (i64, u128)) {
        self.0.report(Report::NoteInTurn { scope, entry });
    }

    /// Gives `each` all that a scope has, some of it perhaps twice.
    pub async fn read(&mut self, scope: &str, each: impl FnMut(i64, u128)) -> Result<(), Fault> {
        let (ledger, _) = self.0.ledger(scope).await?;
        ledger.read_entries(&ledger.list(scope, i64::MIN).await?, each).await
    }

    pub async fn has_any(&mut self, scope: &str) -> Result<bool, Fault> {
        Ok(!self.0.ledger(scope).await?.0.list(scope, i64::MIN).await?.is_empty())
    }
}
