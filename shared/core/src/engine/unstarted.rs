//! A run that fails before it takes any lease, as on a secret that cannot be read.

use jiff::Timestamp;

use super::lease::LONGEST_NOTE;
use super::{App, Budget, Event};
use crate::config::{Config, Need};
use crate::model::Error;
use crate::model::time::until;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{unchanged, unknown_version};

impl App {
    /// Counts the failure against each of the event's feeds that has a checkpoint, so that none goes on looking well.
    pub(super) async fn count_unstarted(&self, config: &Config, event: &Event, error: &Error, deadline: Timestamp) {
        let (runtime, now) = (self.runtime(), self.runtime().now());
        let count = async {
            let settings = self.resolve(config, &[Need::State], deadline).await?;
            let Some(source) = settings.source(&event.source) else { return Ok(()) };
            let store = self.store(&settings).await;
            let listing = store.read(&[source.key(None)]).await?.pop().unwrap_or_default();
            let mut keys = source.keys(&Checkpoint::from_item(&listing).feeds);
            keys.retain(|key| event.feed.as_ref().is_none_or(|feed| source.is_called(key, feed)));
            for item in store.read(&keys).await?.into_iter().filter(|item| unknown_version(item).is_none()) {
                let mut checkpoint = Checkpoint::from_item(&item);
                if checkpoint.is_leased(now) {
                    continue;
                }
                checkpoint.consecutive_failures = checkpoint.consecutive_failures.saturating_add(1);
                checkpoint.last_error = Some(runtime.presentable(error.to_string().as_bytes(), LONGEST_NOTE));
                checkpoint.write_id = Some(runtime.unique_id());
                checkpoint.release();
                let fence = unchanged(&item, &["write_id", "lease_owner", "cursor"]);
                store.write(&checkpoint.pk, checkpoint.to_item(), &fence).await?;
            }
            Ok::<_, Error>(())
        };
        // The caller reports `error`, which may well be why this fails too.
        _ = until(&*runtime.clock, Budget::new(now, deadline).stop_writing, Box::pin(count)).await;
    }
}
