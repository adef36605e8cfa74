//! A position belongs to the org or API that it was read from, and goes on against no other.

use super::lease::Lease;
use crate::config::OF_ACCOUNT;
use crate::model::Fault;

impl Lease<'_> {
    /// Ties the checkpoint to `origin`, unless it has read from another.
    pub(super) fn tie_to(&mut self, origin: &str) -> Result<(), Fault> {
        let checkpoint = &mut self.checkpoint;
        // A mistyped address that gave nothing leaves no position to mistake.
        let has_read =
            checkpoint.last_success.is_some() || checkpoint.delivered != Some(0) || checkpoint.quarantined > 0;
        // One way to log in names the account, and another does not.
        let is_more_exact = |one: &str, other: &str| one.split_once(OF_ACCOUNT).is_some_and(|(url, _)| url == other);
        if has_read && checkpoint.origin.as_ref().is_some_and(|own| is_more_exact(own, origin)) {
            checkpoint.refused_origin = None;
            return Ok(());
        }
        let is_another = |own: &&String| *own != origin && !is_more_exact(origin, own);
        if let Some(own) = checkpoint.origin.as_ref().filter(|own| is_another(own) && has_read) {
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
