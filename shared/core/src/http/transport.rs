//! One HTTP exchange, with no retries, limits or redirects.

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use crate::error::chain;

pub type Request = http::Request<Bytes>;
/// Ends in an error if the connection ends before the body does.
pub type Body = BoxStream<'static, Result<Bytes, TransportError>>;
pub type Response = http::Response<Body>;

/// No reply, or only a part of one: the request may or may not have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    #[error("{0}")]
    Broken(String),
    #[error("no answer within {}", crate::time::show_duration(*.0))]
    TimedOut(std::time::Duration),
}

/// How the text of an error starts that holds its own remedy, and that another try would meet again.
pub(super) const REFUSED: &str = "cannot connect: ";

impl TransportError {
    /// Whether only a change of the config or of the server mends it, as with an untrusted certificate.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Broken(text) if text.starts_with(REFUSED))
    }

    /// The whole message, with cause and remedy. `url_key` is blamed only where neither TLS nor a proxy is at fault.
    pub fn explain(&self, peer: &str, url_key: &str) -> String {
        if self.is_lasting() {
            return format!("no reply from {peer}: {self}");
        }
        format!("no reply from {peer}: {self}; check {url_key} and the network")
    }
}

/// Carries requests. It must not follow redirects, which would hand credentials to another origin.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: Request) -> Result<Response, TransportError>;
}

/// The real network. Loading certificates is the dearest part of a cold start, so it waits for an `https` URL.
#[derive(Default)]
pub(crate) struct Network {
    /// Never goes through a proxy.
    loopback: OnceCell<reqwest::Client>,
    plain: OnceCell<reqwest::Client>,
    secure: OnceCell<reqwest::Client>,
}

impl Network {
    async fn client(&self, url: &url::Url) -> reqwest::Result<&reqwest::Client> {
        let builder = || {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("tidemark/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(std::time::Duration::from_secs(10))
        };
        if url.scheme() == "http" && is_loopback(url) {
            self.loopback.get_or_try_init(async || builder().tls_certs_only([]).no_proxy().build()).await
        } else if url.scheme() == "http" {
            self.plain.get_or_try_init(async || builder().tls_certs_only([]).build()).await
        } else {
            self.secure.get_or_try_init(async || builder().build()).await
        }
    }
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: Request) -> Result<Response, TransportError> {
        let request = reqwest::Request::try_from(request).map_err(broken)?;
        let client = self.client(request.url()).await.map_err(broken)?;
        let mut reply = client.execute(request).await.map_err(broken)?;
        let (status, version, headers) = (reply.status(), reply.version(), std::mem::take(reply.headers_mut()));
        let mut response = Response::new(reply.bytes_stream().map_err(broken).boxed());
        (*response.status_mut(), *response.version_mut(), *response.headers_mut()) = (status, version, headers);
        Ok(response)
    }
}

/// A URL's query may hold a credential, so the error leaves the URL out.
fn broken(error: reqwest::Error) -> TransportError {
    TransportError::Broken(chain(&error.without_url()))
}

pub(crate) fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}
