//! The service on real HTTP/2, on a thread of its own, so that it needs no runtime from its caller.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread::{self, JoinHandle};

use futures::FutureExt;
use tokio::sync::oneshot;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::service_fn;

use super::PubSub;

/// A running server. Dropping it closes the port and every connection.
pub struct GrpcServer {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl PubSub {
    /// Serves this bus on a free port of 127.0.0.1, without TLS.
    pub fn serve(&self) -> GrpcServer {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let address = listener.local_addr().expect("a bound listener has an address");
        listener.set_nonblocking(true).expect("a non-blocking listener");
        let (this, (stop, stopped)) = (self.clone(), oneshot::channel());
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
            let service = service_fn(move |request| this.clone().route(request).map(Ok::<_, Infallible>).boxed());
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            tokio::select! {
                served = Server::builder().serve_with_incoming(service, incoming) => served.expect("serving gRPC"),
                _ = stopped => {}
            }
        };
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("an executor");
        GrpcServer { address, running: Some((stop, thread::spawn(move || executor.block_on(serve)))) }
    }
}

impl GrpcServer {
    /// `http://127.0.0.1:<port>`, for a source's `endpoint`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for GrpcServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}
