//! What audits have found, kept beside the quarantine for reports. `docs/storage.md` describes the format.

use std::collections::BTreeSet;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::blobs::{Blobs, CALLS_AT_ONCE};
use super::disk;
use crate::model::audit::Cell;
use crate::model::{Setback, StorageError};

const VERSION: u32 = 1;
const FOLDER: &str = "audits/";
const STAMP: &str = "%Y%m%dT%H%M%SZ";

/// One look at one feed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Looked {
    /// The part of the key after the source's name, which may change.
    pub feed: Option<String>,
    pub at: Timestamp,
    pub cells: Vec<Cell>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    looks: Vec<Looked>,
}

pub(crate) fn folder_of(source: &str) -> String {
    format!("{FOLDER}{}/", disk::segment(source))
}

/// Stores several looks as one object, named by the times that they cover.
pub(crate) async fn store(blobs: &dyn Blobs, source: &str, id: &str, looks: Vec<Looked>) -> Result<(), StorageError> {
    let cells = || looks.iter().flat_map(|look| &look.cells);
    let Some((from, to)) = cells().map(|cell| cell.from).min().zip(cells().map(|cell| cell.to).max()) else {
        return Ok(());
    };
    let name = format!("{}{}-{}-{id}.json", folder_of(source), to.strftime(STAMP), from.strftime(STAMP));
    let bytes = serde_json::to_vec(&Stored { version: VERSION, looks })
        .map_err(|error| StorageError::new(Setback::Lasting, format!("cannot encode {name}: {error}")))?;
    blobs.add(&name, bytes.into()).await.map(drop)
}

/// The names of the sources that have results.
pub(crate) async fn sources(blobs: &dyn Blobs) -> Result<BTreeSet<String>, StorageError> {
    let names = blobs.list(FOLDER, "").await?;
    Ok(names.iter().filter_map(|name| Some(name.strip_prefix(FOLDER)?.split_once('/')?.0.to_owned())).collect())
}

/// Gives `each` every look that may be of `span`, in any order.
pub(crate) async fn read(
    blobs: &dyn Blobs,
    source: &str,
    span: &Range<Timestamp>,
    mut each: impl FnMut(Looked),
) -> Result<(), StorageError> {
    let (folder, end) = (folder_of(source), span.end.strftime(STAMP).to_string());
    let mut names = blobs.list(&folder, &format!("{folder}{}", span.start.strftime(STAMP))).await?;
    names.retain(|name| name[folder.len()..].split('-').nth(1).is_some_and(|from| *from <= *end));
    let reads = futures::stream::iter(names).map(|name| async move { blobs.get(&name).await.map(|it| (name, it)) });
    let mut reads = reads.buffered(CALLS_AT_ONCE);
    while let Some((name, bytes)) = reads.try_next().await? {
        match bytes.and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok()).filter(|it| it.version <= VERSION) {
            Some(stored) => stored.looks.into_iter().for_each(&mut each),
            None => tracing::warn!("{name} is left out: it is damaged, or a later release wrote it"),
        }
    }
    Ok(())
}
