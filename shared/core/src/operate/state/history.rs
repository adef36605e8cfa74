//! Reading the history.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use wildmatch::WildMatch;

use super::Desk;
use crate::config::Config;
use crate::engine::App;
use crate::model::Error;
use crate::operate::health::source_named_in;
use crate::storage::blobs::CALLS_AT_ONCE;
use crate::storage::history::{self, Happening};

impl App {
    /// What has happened to the keys that a glob or a source's name stands for, oldest first.
    pub async fn state_history(&self, config: &Config, pattern: Option<&str>) -> Result<Vec<Happening>, Error> {
        let (desk, glob) = (Desk::to_read(self, config).await?, WildMatch::new(pattern.unwrap_or("*")));
        let is_meant = |key: &str| glob.matches(key) || Some(source_named_in(key)) == pattern;
        let blobs = &*desk.bucket.blobs;
        let names = history::names(blobs).await?.into_iter().filter(|(key, _)| is_meant(key));
        let reads = futures::stream::iter(names).map(async |(_, name)| {
            let happening = history::get(blobs, &name).await?;
            if happening.is_none() {
                tracing::warn!("{name} is left out: it is damaged, or a later release wrote it");
            }
            Ok::<_, Error>(happening)
        });
        let recorded: Vec<_> = reads.buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
        let waiting = desk.items.keys().flat_map(|key| desk.checkpoint(key).unrecorded).filter(|it| is_meant(&it.key));
        let all = waiting.chain(recorded.into_iter().flatten()).map(|it| ((it.at, it.id.clone()), it));
        Ok(BTreeMap::from_iter(all).into_values().collect())
    }
}
