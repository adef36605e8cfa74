//! Where whatever cannot be delivered is kept whole. `docs/storage.md` describes the format.

use std::sync::Arc;

use base64::Engine;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::blobs::Blobs;
use crate::error::StorageError;
use crate::sink::Entry;
use crate::{Runtime, disk};

const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = "items/";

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

#[derive(Clone)]
pub(crate) struct Quarantine {
    pub runtime: Runtime,
    pub blobs: Arc<dyn Blobs>,
}

impl Quarantine {
    pub(crate) async fn names(&self) -> Result<Vec<String>, StorageError> {
        self.blobs.list(FOLDER, "").await
    }

    /// `None` if it is gone; an error inside if this release cannot read it.
    pub(crate) async fn get(&self, name: &str) -> Result<Option<Result<Parcel, String>>, StorageError> {
        let unreadable = "it is damaged, or a later release wrote it";
        let read = |bytes: Vec<u8>| {
            serde_json::from_slice::<Parcel>(&bytes).ok().filter(|parcel| parcel.version <= FORMAT_VERSION)
        };
        Ok(self.blobs.get(name).await?.map(|bytes| read(bytes).ok_or_else(|| unreadable.to_owned())))
    }

    /// Stores `content` under a name that comes from it, so that a repeat stores nothing new.
    pub(crate) async fn put(
        &self,
        feed: &str,
        position: &str,
        reason: &str,
        content: Content,
    ) -> Result<(), StorageError> {
        let unwritable = |error| StorageError(format!("cannot encode an object for the quarantine: {error}"));
        let id = xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(&(feed, &content)).map_err(unwritable)?);
        let parcel = Parcel {
            version: FORMAT_VERSION,
            feed: feed.to_owned(),
            position: position.to_owned(),
            reason: self.runtime.presentable(reason.as_bytes(), 1000),
            at: self.runtime.now(),
            content,
        };
        let name = format!("{FOLDER}{}/{id:032x}.json", disk::segment(feed));
        self.blobs.put(&name, serde_json::to_vec(&parcel).map_err(unwritable)?).await?;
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
            Self::Base64(text) => base64::prelude::BASE64_STANDARD.decode(text).map_err(|_| "it is damaged".to_owned()),
        }
    }
}

/// The id in an object's name.
pub(crate) fn id_in(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name).trim_end_matches(".json")
}
