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
    Entries { entries: Vec<Entry> },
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
        let name = format!("items/{}/{id:032x}.json", disk::segment(feed));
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
