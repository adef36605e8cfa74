//! Records that a source gives a second time.

use std::ops::Range;

use super::Consumer;
use crate::model::Fault;
use crate::shape::Recall;
use crate::storage::ledger::{BY_POSITION, Recalled};

/// Where a read may meet records that an earlier one has handed over. Those that were delivered are then passed.
/// Inside the range of a reread that is so without a word.
pub struct Repeats<'a>(pub(super) &'a mut dyn Consumer);

impl Repeats<'_> {
    /// For a feed that does not always give records again: it will give those that follow.
    pub fn begin(&mut self) {
        self.0.shaper_mut().known.scope.get_or_insert_with(|| BY_POSITION.to_owned());
    }

    /// At these positions, in place of those named before.
    pub async fn expect(&mut self, positions: Range<i64>) -> Result<(), Fault> {
        self.load(Recall::Main, positions).await
    }

    /// At a second range of positions, likewise.
    pub async fn expect_too(&mut self, positions: Range<i64>) -> Result<(), Fault> {
        self.load(Recall::Extra, positions).await
    }

    /// How many distinct records of one position have been delivered.
    pub async fn count_at(&mut self, position: i64) -> Result<u64, Fault> {
        Ok(self.recall_own(position..position.saturating_add(1)).await?.into_count() as u64)
    }

    async fn load(&mut self, part: Recall, positions: Range<i64>) -> Result<(), Fault> {
        self.0.shaper_mut().known.recall(part, Recalled::default());
        let recalled = self.recall_own(positions).await?;
        self.0.shaper_mut().known.recall(part, recalled);
        Ok(())
    }

    async fn recall_own(&mut self, positions: Range<i64>) -> Result<Recalled, Fault> {
        match self.0.shaper().known.scope.clone() {
            Some(scope) => self.recall(&scope, positions).await,
            None => Ok(Recalled::default()),
        }
    }

    pub(super) async fn recall(&mut self, scope: &str, positions: Range<i64>) -> Result<Recalled, Fault> {
        let (ledger, now) = self.0.ledger(scope).await?;
        Ok(ledger.read(&ledger.list(scope, positions.start).await?, positions, now).await?.0)
    }
}
