//! What the bucket has under a key, whether or not there is a checkpoint. Only names are read.

use std::collections::BTreeMap;

use crate::engine::has_yet_to_count_objects;
use crate::model::StorageError;
use crate::storage::bookmarks::{Bookmarks, Lives, SEED};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{Item, Store, feed_key};

#[derive(Clone, Default)]
pub(in crate::operate) struct Remains {
    /// The names of those in the quarantine.
    pub objects: Vec<String>,
    pub lives: Lives,
}

impl Remains {
    /// By key, for the destination that `store` serves.
    pub(in crate::operate) async fn in_bucket(
        bucket: &Quarantine,
        store: &dyn Store,
    ) -> Result<BTreeMap<String, Self>, StorageError> {
        let (objects, lives) = futures::try_join!(bucket.names_by_feed(), Bookmarks::all(bucket))?;
        let mut all = BTreeMap::<String, Self>::new();
        objects.into_iter().for_each(|(key, objects)| all.entry(key).or_default().objects = objects);
        for (key, lives) in lives.into_iter().filter(|(key, _)| store.stored_key(feed_key(key)) == *key) {
            all.entry(feed_key(&key).to_owned()).or_default().lives = lives;
        }
        Ok(all)
    }

    pub(in crate::operate) fn has_bookmark(&self) -> bool {
        self.lives.open().next().is_some()
    }

    /// Those that are open, but for `own` and the seed.
    pub(in crate::operate) fn lives_but(&self, own: Option<&str>) -> Vec<String> {
        self.lives.open().filter(|life| Some(*life) != own && *life != SEED).map(str::to_owned).collect()
    }

    pub(in crate::operate) fn has_flagged_objects(&self) -> bool {
        !self.lives.have_dismissed(&self.objects)
    }

    /// Whether its objects must raise a flag by themselves, beside this stored checkpoint or none.
    pub(in crate::operate) fn has_uncounted_objects(&self, item: Option<&Item>) -> bool {
        self.has_flagged_objects() && item.is_none_or(|item| has_yet_to_count_objects(&Checkpoint::from_item(item)))
    }

    /// For a key with no checkpoint. Also true if nothing is left.
    pub(in crate::operate) fn are_dismissed(&self) -> bool {
        !self.has_flagged_objects() && self.lives.have_dismissed(&self.lives_but(None))
    }
}
