//! Puts a stand-in's fault hooks in front of moto.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use tidemark_core::model::TransportError;
use tidemark_core::net::{Request, Response, Transport};
use tidemark_standins::{Reply, Server, Service, Traffic, serve, system_clock};

use crate::aws::Aws;
use crate::blocking;

/// A transport that sends whatever is meant for moto through a proxy. The SDK's endpoint cannot be changed instead,
/// since it comes from the environment, which all tests share.
pub(super) struct Tap {
    moto: String,
    proxy: Server,
}

struct Proxy {
    aws: Aws,
    traffic: Arc<Traffic>,
}

/// An endpoint that leads to moto and, unlike moto, keeps its connections open.
pub fn aws_relay() -> Server {
    serve(Arc::new(Proxy { aws: Aws::connect(), traffic: Arc::new(Traffic::new(system_clock())) }))
}

impl Tap {
    pub(super) fn new(traffic: Arc<Traffic>) -> Self {
        let moto = Aws::connect().endpoint();
        Self { proxy: serve(Arc::new(Proxy { aws: Aws::connect(), traffic })), moto }
    }
}

#[async_trait]
impl Transport for Tap {
    async fn send(&self, request: Request) -> Result<Response, TransportError> {
        let broken = |error: reqwest::Error| TransportError::Broken(error.to_string());
        let mut request = reqwest::Request::try_from(request).map_err(broken)?;
        if request.url().origin().ascii_serialization() == self.moto {
            request.url_mut().set_port(Some(self.proxy.address().port())).expect("an HTTP URL");
        }
        let reply = blocking::CLIENT.execute(request).await.map_err(broken)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let mut response = Response::new(reply.bytes_stream().map_err(broken).boxed());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl Service for Proxy {
    fn handle(&self, request: Request) -> Reply {
        self.traffic.exchange(request, |request| self.aws.forward(request))
    }
}
