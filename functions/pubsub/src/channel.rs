//! What carries the gRPC calls.

use std::sync::Arc;
use std::time::Duration;

use tidemark_core::model::{Fault, TransportError};
use tidemark_core::net::{Dialer, Http};
use tonic::body::Body;
use tonic::transport::Endpoint;
use tonic::{Code, Status};
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};
use url::Url;

use crate::error::with_causes;

/// Carries gRPC calls: an HTTP/2 connection, or a simulation's server.
pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// Connects with the first call, by the org's `tls` and `proxy`. It serves one run, since a connection does not
/// outlast a frozen function.
pub(crate) fn to(http: &Http, url: &Url) -> Result<Channel, Fault> {
    let unusable = |cause: String| Fault::Failed(format!("cannot use {url}: {cause}; check `endpoint`"));
    let dialer = Dialer::new(http, url).map_err(|error| unusable(error.to_string()))?;
    // The dialer has the address and adds TLS, so tonic is told of neither.
    let endpoint = Endpoint::from_static("http://dialer.invalid")
        .origin(dialer.target().clone())
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("tidemark/", env!("CARGO_PKG_VERSION")))
        .map_err(|error| unusable(with_causes(&error)))?;
    let connector = dialer.clone();
    let connection = endpoint.connect_with_connector_lazy(service_fn(move |_: http::Uri| connector.clone().connect()));
    Ok(Channel::new(service_fn(move |request: http::Request<Body>| {
        let (call, dialer) = (connection.clone().oneshot(request), dialer.clone());
        async move { dialer.judge(call.await).map_err(|error| status_of(&error)) }
    })))
}

/// Where TLS or a proxy is at fault, the status has the whole [`Fault`] as its source.
fn status_of(error: &TransportError) -> Status {
    let code = if error.is_lasting() { Code::FailedPrecondition } else { Code::Unavailable };
    let mut status = Status::new(code, error.to_string());
    if error.has_remedy() {
        status.set_source(Arc::new(Fault::Failed(error.explain("the Pub/Sub API", "`endpoint`"))));
    }
    status
}
