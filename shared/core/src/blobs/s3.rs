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
        let put = self.client.put_object().bucket(&self.bucket).key(format!("{}{name}", self.prefix));
        match Box::pin(put.if_none_match("*").body(content.into()).send()).await {
            Ok(_) => Ok(()),
            Err(error) if error.raw_response().is_some_and(|reply| reply.status().as_u16() == 412) => Ok(()),
            Err(error) => Err(self.unusable(&error)),
        }
    }
}
