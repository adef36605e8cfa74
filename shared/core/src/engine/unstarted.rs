//! A run that fails before it takes any lease, as on a secret that cannot be read.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::lease::LONGEST_NOTE;
use super::{App, Budget, Event};
use crate::config::{Config, Need};
use crate::model::Error;
use crate::model::time::until;
use crate::storage::bookmarks::Bookmarks;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{feed_key, unchanged, unknown_version};

impl App {
    /// Counts the failure against each of the event's feeds, so that none goes on looking well.
    pub(super) async fn count_unstarted(&self, config: &Config, event: &Event, error: &Error, deadline: Timestamp) {
        let (runtime, now) = (self.runtime(), self.runtime().now());
        let count = async {
            let settings = self.resolve(config, &[Need::State], deadline).await?;
            let Some(source) = settings.source(&event.source) else { return Ok(()) };
            let store = self.store(&settings).await;
            let listing = store.read(&[source.key(None)]).await?.pop().unwrap_or_default();
            let mut keys = source.keys(&Checkpoint::from_item(&listing).feeds);
            keys.retain(|key| event.feed.as_ref().is_none_or(|feed| source.is_called(key, feed)));
            let stored = store.read(&keys).await?.into_iter().map(|item| (Checkpoint::from_item(&item).pk, item));
            let mut stored = BTreeMap::from_iter(stored);
            keys.sort_by_key(|key| !stored.contains_key(key));
            for key in keys {
                let item = stored.remove(&key).unwrap_or_default();
                if item.is_empty() && self.has_left_traces(config, &store.stored_key(&key), deadline).await? {
                    continue;
                }
                let mut checkpoint = Checkpoint { pk: key, ..Checkpoint::from_item(&item) };
                if checkpoint.is_leased(now) || unknown_version(&item).is_some() {
                    continue;
                }
                checkpoint.consecutive_failures = checkpoint.consecutive_failures.saturating_add(1);
                checkpoint.last_error = Some(runtime.presentable(error.to_string().as_bytes(), LONGEST_NOTE));
                checkpoint.write_id = Some(runtime.unique_id());
                checkpoint.release_from_another(now);
                let fence = unchanged(&item, &["write_id", "lease_owner", "cursor"]);
                store.write(&checkpoint.pk, checkpoint.to_item(), &fence).await?;
            }
            Ok::<_, Error>(())
        };
        // The caller reports `error`, which may well be why this fails too.
        _ = until(&*runtime.clock, Budget::new(now, deadline).stop_writing, Box::pin(count)).await;
    }

    /// A new checkpoint for such a feed would hide that its old one is lost.
    async fn has_left_traces(&self, config: &Config, stored_key: &str, deadline: Timestamp) -> Result<bool, Error> {
        let bucket = self.quarantine(&self.resolve(config, &[Need::Quarantine], deadline).await?).await;
        Ok(!Bookmarks::new(&bucket, stored_key).lives().await?.are_none_but(None)
            || !bucket.names_of(feed_key(stored_key)).await?.is_empty())
    }
}
