//! One HTTP exchange, with no retries, limits or redirects.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::model::TransportError;

pub type Request = http::Request<Bytes>;
/// Ends in an error if the connection ends before the body does.
pub type Body = BoxStream<'static, Result<Bytes, TransportError>>;
pub type Response = http::Response<Body>;

/// Carries requests in place of the network. It must not follow redirects, which would hand credentials to another
/// origin.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: Request) -> Result<Response, TransportError>;
}
