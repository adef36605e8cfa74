//! Objects in an S3 bucket.

use async_trait::async_trait;

use super::Blobs;
use crate::error::{StorageError, chain};

pub(crate) struct S3Blobs {
    client: aws_sdk_s3::Client,
    bucket: String,
    /// Empty, or ending in `/`.
    prefix: String,
}

impl S3Blobs {
    pub(crate) fn new(client: aws_sdk_s3::Client, bucket: String, prefix: &str) -> Self {
        let prefix = prefix.trim_matches('/');
        Self { client, bucket, prefix: if prefix.is_empty() { String::new() } else { format!("{prefix}/") } }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn unusable(&self, error: &(dyn std::error::Error + 'static)) -> StorageError {
        let Self { bucket, prefix, .. } = self;
        StorageError(format!(
            "cannot use s3://{bucket}/{prefix}: {}; check `quarantine`, the region and the permissions",
            chain(error)
        ))
    }
}

#[async_trait]
impl Blobs for S3Blobs {
    async fn put(&self, name: &str, content: Vec<u8>) -> Result<(), StorageError> {
        let put = self.client.put_object().bucket(&self.bucket).key(self.key(name));
        match Box::pin(put.if_none_match("*").body(content.into()).send()).await {
            Ok(_) => Ok(()),
            Err(error) if error.raw_response().is_some_and(|reply| reply.status().as_u16() == 412) => Ok(()),
            Err(error) => Err(self.unusable(&error)),
        }
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        match Box::pin(self.client.get_object().bucket(&self.bucket).key(self.key(name)).send()).await {
            Ok(object) => Ok(Some(object.body.collect().await.map_err(|error| self.unusable(&error))?.to_vec())),
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => Ok(None),
            Err(error) => Err(self.unusable(&error)),
        }
    }

    async fn list(&self, folder: &str, after: &str) -> Result<Vec<String>, StorageError> {
        let list = self.client.list_objects_v2().bucket(&self.bucket).prefix(self.key(folder));
        let mut pages = list.set_start_after((!after.is_empty()).then(|| self.key(after))).into_paginator().send();
        let mut names = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(|error| self.unusable(&error))? {
            let keys = page.contents().iter().filter_map(|object| object.key()?.strip_prefix(&self.prefix));
            names.extend(keys.map(str::to_owned));
        }
        Ok(names)
    }

    async fn delete(&self, name: &str) -> Result<(), StorageError> {
        let delete = self.client.delete_object().bucket(&self.bucket).key(self.key(name));
        Box::pin(delete.send()).await.map(drop).map_err(|error| self.unusable(&error))
    }

    fn has_lifecycle(&self) -> bool {
        true
    }
}
