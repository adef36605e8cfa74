//! What the bucket has under a key, whether or not there is a checkpoint. Only names are read.

use std::collections::BTreeMap;

use crate::model::StorageError;
use crate::storage::bookmarks::{Bookmarks, Lives};
use crate::storage::quarantine::Quarantine;
use crate::storage::store::{Store, feed_key};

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

    /// Also true if nothing is left.
    pub(in crate::operate) fn are_acknowledged(&self) -> bool {
        !self.has_bookmark() && self.objects.is_empty() || self.lives.are_acknowledged_with(&self.objects)
    }
}
