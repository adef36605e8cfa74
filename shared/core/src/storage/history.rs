//! Every incident and every operator's act, kept beside the quarantine. `docs/storage.md` describes the format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::blobs::Blobs;
use super::disk;
use crate::model::{Setback, StorageError};

const FOLDER: &str = "history/";
const VERSION: u32 = 1;
const STAMP: &str = "%Y%m%dT%H%M%SZ";

/// An incident, or an operator's act.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Happening {
    pub at: Timestamp,
    pub key: String,
    /// An incident's flag, or an act's command.
    pub what: String,
    pub who: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// An incident's cause, or the operator's `--reason`.
    pub reason: Option<String>,
    /// Tells it from another of the same instant.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    happening: Happening,
}

impl Happening {
    pub(crate) fn with_values(self, old: Option<String>, new: Option<String>) -> Self {
        Self { old, new, ..self }
    }

    /// Safe to repeat.
    pub(crate) async fn store(&self, blobs: &dyn Blobs) -> Result<(), StorageError> {
        let (key, id) = (disk::segment(&self.key), disk::segment(&self.id));
        let name = format!("{FOLDER}{key}/{}-{id}.json", self.at.strftime(STAMP));
        let bytes = serde_json::to_vec(&Stored { version: VERSION, happening: self.clone() })
            .map_err(|error| StorageError::new(Setback::Lasting, format!("cannot encode {name}: {error}")))?;
        blobs.add(&name, bytes.into()).await.map(drop)
    }
}

/// Each object's name, with the key that it is about.
pub(crate) async fn names(blobs: &dyn Blobs) -> Result<Vec<(String, String)>, StorageError> {
    Ok(blobs.list(FOLDER, "").await?.into_iter().map(|name| (disk::key_of_object(&name), name)).collect())
}

/// What has happened to one key from `time` on.
pub(crate) async fn since(blobs: &dyn Blobs, key: &str, time: Timestamp) -> Result<Vec<Happening>, StorageError> {
    let (folder, mut happenings) = (format!("{FOLDER}{}/", disk::segment(key)), Vec::new());
    for name in blobs.list(&folder, &format!("{folder}{}", time.strftime(STAMP))).await? {
        happenings.extend(get(blobs, &name).await?);
    }
    Ok(happenings)
}

/// `None` if it is gone or damaged, or a later release wrote it.
pub(crate) async fn get(blobs: &dyn Blobs, name: &str) -> Result<Option<Happening>, StorageError> {
    let stored = blobs.get(name).await?.and_then(|bytes| serde_json::from_slice::<Stored>(&bytes).ok());
    Ok(stored.filter(|stored| stored.version <= VERSION).map(|stored| stored.happening))
}
