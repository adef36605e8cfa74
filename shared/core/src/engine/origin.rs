//! A position belongs to the org or API that it was read from, and goes on against no other.

use super::lease::Lease;
use crate::model::Fault;

impl Lease<'_> {
    /// Ties the checkpoint to `origin`, unless it has read from another.
    pub(super) fn tie_to(&mut self, origin: &str) -> Result<(), Fault> {
        let checkpoint = &mut self.checkpoint;
        // A mistyped address that gave nothing leaves no position to mistake.
        let has_read =
            checkpoint.last_success.is_some() || checkpoint.delivered != Some(0) || checkpoint.quarantined > 0;
        if let Some(own) = checkpoint.origin.as_ref().filter(|own| *own != origin && has_read) {
            let key = &checkpoint.pk;
            let error = format!(
                "its cursor belongs to {own}, and the source now reads {origin}. To start afresh there, run \
                 `tidemark state delete {key}` or give the source a new name. If it is the same log at a new address, \
                 run `tidemark state confirm {key}`"
            );
            checkpoint.refused_origin = Some(origin.to_owned());
            return Err(Fault::Failed(error));
        }
        (checkpoint.origin, checkpoint.refused_origin) = (Some(origin.to_owned()), None);
        Ok(())
    }
}
