//! A loopback port whose connections are handled on a thread of its own.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

/// Dropping it closes the port and every connection.
pub(super) struct Listener {
    pub port: u16,
    accepted: Arc<AtomicU64>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Listener {
    pub(super) fn new<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let port = listener.local_addr().expect("a bound listener has an address").port();
        listener.set_nonblocking(true).expect("a non-blocking listener");
        let (accepted, (stop, mut stopped)) = (Arc::<AtomicU64>::default(), oneshot::channel());
        let count = accepted.clone();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
            loop {
                let socket = tokio::select! {
                    accepted = listener.accept() => accepted.expect("a connection").0,
                    _ = &mut stopped => return,
                };
                count.fetch_add(1, SeqCst);
                socket.set_nodelay(true).ok();
                tokio::spawn(handle(socket));
            }
        };
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("an executor");
        Self { port, accepted, running: Some((stop, thread::spawn(move || executor.block_on(serve)))) }
    }

    pub(super) fn connection_count(&self) -> u64 {
        self.accepted.load(SeqCst)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

/// Sends `first` to a port of 127.0.0.1, and then copies both ways.
pub(super) async fn relay(mut client: impl AsyncRead + AsyncWrite + Unpin, port: u16, first: &[u8]) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    server.set_nodelay(true)?;
    server.write_all(first).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
