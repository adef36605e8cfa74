//! What sweeps need of the engine, beside the ledger's usual scope.

use super::{Feed, Steps};
use crate::model::Fault;
use crate::storage::ledger::{Listed, Recalled, Segment};

impl<F: Feed + ?Sized> Steps<'_, F> {
    /// Says that only a later sweep is left, and that it is on time. If it outlasts the run, the feed is not lagging.
    pub(crate) fn is_up_to_date(&mut self) {
        self.change.is_up_to_date = true;
    }

    /// The segments that reach `from` or beyond, in a generation that is no longer written.
    pub(crate) async fn list_former_ledger(
        &mut self,
        generation: &str,
        scope: &str,
        from: i64,
    ) -> Result<Vec<Listed>, Fault> {
        Ok(self.ledger.of_generation(generation).list(scope, from).await?)
    }

    /// Notes an identity in a scope of its own, whichever one the records go to.
    pub(crate) fn note_apart(&mut self, scope: &str, place: i64, identity: u128) {
        match self.memory.noted.iter_mut().find(|segment| segment.scope == scope) {
            Some(segment) => segment.entries.push((place, identity)),
            None => self.memory.noted.insert(0, Segment { scope: scope.to_owned(), entries: vec![(place, identity)] }),
        }
    }

    /// What earlier polls noted in such a scope, from a place on.
    pub(crate) async fn recall_apart(&mut self, scope: &str, from: i64) -> Result<Recalled, Fault> {
        let listed = self.ledger.list(scope, from).await?;
        Ok(self.ledger.read(&listed, from..i64::MAX, self.run.runtime.now()).await?.0)
    }
}
