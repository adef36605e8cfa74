//! Where whatever cannot be delivered is kept whole. `docs/storage.md` describes the format.

use std::sync::Arc;

use base64::Engine;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::blobs::{self, Blobs};
use crate::error::{Setback, StorageError};
use crate::sink::Entry;
use crate::{Runtime, Secret, disk};

const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = "items/";
const DAMAGED: &str = "it is cut short or damaged. Rewind the feed with `tidemark state set` to read its records \
    again; if that does not write it anew, delete it";

/// One object of the quarantine.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub version: u32,
    pub feed: String,
    pub position: String,
    pub reason: String,
    pub at: Timestamp,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Content {
    /// Entries that Loki cannot take, ready to be sent again.
    Entries {
        entries: Vec<Entry>,
        /// The labels that came from the `loki:` block, which a replay replaces.
        config_labels: Vec<String>,
    },
    /// One record that cannot become an entry.
    Record {
        #[serde(flatten)]
        bytes: RawBytes,
    },
    /// What the source sent, or one part of it, counted from 0.
    Unreadable {
        refetch: String,
        part: u32,
        #[serde(flatten)]
        bytes: RawBytes,
    },
}

/// Readable when it can be, exact always.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RawBytes {
    #[serde(rename = "bytes")]
    Text(String),
    #[serde(rename = "bytes_base64")]
    Base64(String),
}

impl Parcel {
    /// The error says why this release cannot read it.
    fn read(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice::<Versioned>(bytes) {
            Ok(Versioned { version }) if version > FORMAT_VERSION => {
                Err("a later release wrote it; upgrade Tidemark".to_owned())
            }
            _ => serde_json::from_slice(bytes).map_err(|_| DAMAGED.to_owned()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Quarantine {
    pub runtime: Runtime,
    pub blobs: Arc<dyn Blobs>,
    key: Option<Secret>,
}

impl Quarantine {
    pub(crate) fn new(runtime: Runtime, blobs: Arc<dyn Blobs>, key: Option<Secret>) -> Self {
        Self { runtime, blobs, key }
    }

    #[allow(dead_code)]
    pub(crate) fn key(&self) -> Option<&Secret> {
        self.key.as_ref()
    }

    pub(crate) async fn names(&self) -> Result<Vec<String>, StorageError> {
        self.blobs.list(FOLDER, "").await
    }

    /// `None` if it is gone; an error inside if this release cannot read it.
    pub(crate) async fn get(&self, name: &str) -> Result<Option<Result<Parcel, String>>, StorageError> {
        Ok(self.blobs.get(name).await?.map(|bytes| Parcel::read(&bytes)))
    }

    /// Stores `content` under a name that comes from it, so that a repeat stores nothing new.
    pub(crate) async fn put(
        &self,
        feed: &str,
        position: &str,
        reason: &str,
        content: Content,
    ) -> Result<(), StorageError> {
        let id = id_of(feed, &content)?;
        let parcel = Parcel {
            version: FORMAT_VERSION,
            feed: feed.to_owned(),
            position: position.to_owned(),
            reason: self.runtime.presentable(reason.as_bytes(), 1000),
            at: self.runtime.now(),
            content,
        };
        let name = format!("{FOLDER}{}/{id:032x}.json", disk::segment(feed));
        let is_whole =
            |stored: &[u8]| Parcel::read(stored).is_ok_and(|stored| id_of(feed, &stored.content).ok() == Some(id));
        blobs::keep(&*self.blobs, &name, encode(&parcel)?.into(), is_whole).await?;
        tracing::warn!(key = feed, object = name, reason = parcel.reason, "set aside in the quarantine");
        Ok(())
    }
}

impl From<Vec<u8>> for RawBytes {
    fn from(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self::Text(text),
            Err(error) => Self::Base64(base64::prelude::BASE64_STANDARD.encode(error.as_bytes())),
        }
    }
}

impl RawBytes {
    pub(crate) fn into_bytes(self) -> Result<Vec<u8>, String> {
        match self {
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Base64(text) => base64::prelude::BASE64_STANDARD.decode(text).map_err(|_| DAMAGED.to_owned()),
        }
    }
}

fn id_of(feed: &str, content: &Content) -> Result<u128, StorageError> {
    Ok(xxhash_rust::xxh3::xxh3_128(&encode(&(feed, content))?))
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, StorageError> {
    serde_json::to_vec(value).map_err(|error| {
        StorageError::new(Setback::Lasting, format!("cannot encode an object for the quarantine: {error}"))
    })
}

/// The id in an object's name.
pub(crate) fn id_in(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name).trim_end_matches(".json")
}
