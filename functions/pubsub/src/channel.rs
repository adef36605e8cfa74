//! What carries the gRPC calls.

use std::time::Duration;

use tidemark_core::Fault;
use tidemark_core::http::Http;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;
use url::Url;

use crate::error::with_causes;

/// Carries gRPC calls: an HTTP/2 connection, or a simulation's server.
pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// Connects with the first call. It serves one run, since a connection does not outlast a frozen function.
pub(crate) fn to(_: &Http, url: &Url) -> Result<Channel, Fault> {
    let mut endpoint = Endpoint::from_shared(url.origin().ascii_serialization())
        .and_then(|endpoint| endpoint.user_agent(concat!("tidemark/", env!("CARGO_PKG_VERSION"))));
    if url.scheme() == "https" {
        endpoint = endpoint.and_then(|endpoint| endpoint.tls_config(ClientTlsConfig::new().with_native_roots()));
    }
    let endpoint = endpoint.map_err(|error| {
        Fault::Failed(format!("cannot use {url}: {}; check `endpoint` and the CA certificates", with_causes(&error)))
    })?;
    let connection = endpoint.connect_timeout(Duration::from_secs(10)).connect_lazy();
    Ok(Channel::new(connection.map_err(|error| Status::unavailable(with_causes(&error)))))
}
