//! Connections for a client that speaks HTTP/2 itself, by the same route as any request.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower::{ServiceExt, service_fn};
use url::Url;

use super::Http;
use super::network::CONNECT_PATIENCE;
use super::peer::Peer;
use super::route::Route;
use crate::model::TransportError;
use crate::model::chain;

type AnyError = Box<dyn Error + Send + Sync>;

/// A connection, with or without TLS and a tunnel.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Opens connections to one origin. Clones share what they learn of it.
#[derive(Clone)]
pub struct Dialer {
    target: Uri,
    route: Arc<Route>,
    peer: Arc<Peer>,
    is_connecting: Arc<AtomicBool>,
}

impl Dialer {
    pub fn new(http: &Http, url: &Url) -> Result<Self, TransportError> {
        let target = url.origin().ascii_serialization().parse::<Uri>();
        Ok(Self {
            target: target.map_err(|error| TransportError::Broken(error.to_string()))?,
            route: http.route.clone(),
            peer: Peer::new(&http.runtime, &http.route, url)?.into(),
            is_connecting: Arc::default(),
        })
    }

    /// The origin that it connects to.
    pub fn target(&self) -> &Uri {
        &self.target
    }

    pub async fn connect(self) -> Result<TokioIo<Box<dyn Socket>>, AnyError> {
        self.is_connecting.store(true, Relaxed);
        let socket = match &self.peer.proxy {
            None => tcp(self.target.clone()).await?,
            Some(proxy) => {
                let peer = self.peer.clone();
                let to_proxy = service_fn(move |address: Uri| {
                    let peer = peer.clone();
                    async move { secure(&peer, tcp(address.clone()).await?, &address, None).await.map(TokioIo::new) }
                });
                let tunnel = Tunnel::new(proxy.address.clone(), to_proxy);
                let mut tunnel = proxy.authorization().into_iter().fold(tunnel, Tunnel::with_auth);
                tower::Service::call(&mut tunnel, self.target.clone()).await?.into_inner()
            }
        };
        let socket = secure(&self.peer, socket, &self.target, Some("h2")).await?;
        self.is_connecting.store(false, Relaxed);
        Ok(TokioIo::new(socket))
    }

    /// Takes the outcome of a request over one of these connections, and says why it failed if it did.
    pub fn judge<B>(
        &self,
        outcome: Result<http::Response<B>, impl Error + 'static>,
    ) -> Result<http::Response<B>, TransportError> {
        let was_connecting = self.is_connecting.load(Relaxed);
        let reply = outcome.map_err(|error| self.peer.diagnose(&self.route, chain(&error), was_connecting))?;
        self.peer.admit(&self.route, reply.status(), reply.headers()).map(|()| reply)
    }
}

async fn tcp(address: Uri) -> Result<Box<dyn Socket>, AnyError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_PATIENCE));
    Ok(Box::new(connector.oneshot(address).await?.into_inner()))
}

/// Adds TLS if `address` asks for it.
async fn secure(
    peer: &Peer,
    socket: Box<dyn Socket>,
    address: &Uri,
    protocol: Option<&str>,
) -> Result<Box<dyn Socket>, AnyError> {
    if address.scheme_str() != Some("https") {
        return Ok(socket);
    }
    let name = ServerName::try_from(address.host().unwrap_or_default().trim_matches(['[', ']']).to_owned())?;
    Ok(Box::new(TlsConnector::from(Arc::new(peer.tls_offering(protocol))).connect(name, socket).await?))
}
