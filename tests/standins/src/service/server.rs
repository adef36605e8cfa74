//! A loopback HTTP/1.1 server with a thread for each connection, so that it needs no runtime from its caller.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use http::Method;
use parking_lot::{Condvar, Mutex};

use super::reply::{Ending, Framing, Reply, Step};
use super::request::RequestExt;
use super::{Service, wire};

/// A running server. Dropping it closes the port and every connection.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

struct Shared {
    service: Arc<dyn Service>,
    connections: Mutex<Connections>,
    stopping: Condvar,
}

#[derive(Default)]
struct Connections {
    open: BTreeMap<u64, Arc<TcpStream>>,
    accepted: u64,
    stopped: bool,
    /// The last connection that is dead, and how.
    dead: Option<(u64, Death)>,
    lost_requests: u64,
}

/// What a request meets on a connection that the other side has forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    /// The connection drops.
    Reset,
    /// Nothing comes back.
    Silent,
}

/// Serves `service` on a free port of 127.0.0.1.
pub fn serve(service: Arc<dyn Service>) -> Server {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
    let address = listener.local_addr().expect("a bound listener has an address");
    let shared = Arc::new(Shared { service, connections: Mutex::default(), stopping: Condvar::new() });
    let acceptor = thread::spawn({
        let shared = shared.clone();
        move || accept(&listener, &shared)
    });
    Server { address, shared, acceptor: Some(acceptor) }
}

impl Server {
    /// `http://127.0.0.1:<port>`, with no trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it has accepted, which shows whether a client reuses them.
    pub fn connection_count(&self) -> u64 {
        self.shared.connections.lock().accepted
    }

    /// Forgets every open connection with no word to the client, as happens to a frozen function's.
    pub fn kill_connections(&self, death: Death) {
        let mut connections = self.shared.connections.lock();
        connections.dead = Some((connections.accepted, death));
    }

    /// How many requests were sent on a dead connection.
    pub fn lost_request_count(&self) -> u64 {
        self.shared.connections.lock().lost_requests
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut connections = self.shared.connections.lock();
        connections.stopped = true;
        for socket in connections.open.values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        drop(connections);
        self.shared.stopping.notify_all();
        // Only a connection wakes a thread that is blocked in `accept`.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for socket in listener.incoming() {
        let mut connections = shared.connections.lock();
        if connections.stopped {
            return;
        }
        let Ok(socket) = socket.map(Arc::new) else { continue };
        connections.accepted += 1;
        let id = connections.accepted;
        connections.open.insert(id, socket.clone());
        let connection = Connection { id, socket, shared: shared.clone() };
        drop(connections);
        // An error means that the client has gone, which clients under test do on purpose.
        thread::spawn(move || connection.converse().ok());
    }
}

struct Connection {
    id: u64,
    socket: Arc<TcpStream>,
    shared: Arc<Shared>,
}

impl Connection {
    fn converse(&self) -> io::Result<()> {
        self.socket.set_nodelay(true)?;
        let mut input = BufReader::with_capacity(64 * 1024, &*self.socket);
        loop {
            let request = match wire::read_request(&mut input, &mut &*self.socket) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return self.play(&Reply::text(400, error.to_string()), true).map(drop);
                }
                other => other?,
            };
            if let Some(ending) = self.death() {
                return self.play(&Reply { ending, ..Reply::empty(500) }, false).map(drop);
            }
            let is_last = request.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
            let wants_body = request.method() != Method::HEAD;
            let reply = self.shared.service.handle(request);
            if !self.play(&reply, wants_body && !wire::forbids_body(reply.status))? || is_last {
                return Ok(());
            }
        }
    }

    /// How a request ends if this connection is dead. It is counted.
    fn death(&self) -> Option<Ending> {
        let mut connections = self.shared.connections.lock();
        let (_, death) = connections.dead.filter(|(last, _)| self.id <= *last)?;
        connections.lost_requests += 1;
        Some(if death == Death::Reset { Ending::Lost } else { Ending::Silent })
    }

    /// Sends the reply, and says whether the connection can carry another.
    fn play(&self, reply: &Reply, with_body: bool) -> io::Result<bool> {
        let mut socket = &*self.socket;
        let chunked = with_body && reply.framing == Framing::Chunked;
        for step in reply.steps() {
            match step {
                Step::Wait(delay) => self.wait(delay),
                Step::Head => socket.write_all(&wire::head(reply))?,
                Step::Data(data) if chunked => socket.write_all(&wire::chunk(&data))?,
                Step::Data(data) if with_body => socket.write_all(&data)?,
                Step::Finish if chunked => socket.write_all(&wire::chunk(b""))?,
                Step::Data(_) | Step::Finish => {}
                Step::Disconnect => return Ok(false),
                // Reading ends when the client gives up or the server stops.
                Step::Stall => return io::copy(&mut socket, &mut io::sink()).map(|_| false),
            }
        }
        Ok(reply.framing != Framing::CloseDelimited)
    }

    fn wait(&self, delay: Duration) {
        let mut connections = self.shared.connections.lock();
        self.shared.stopping.wait_while_for(&mut connections, |connections| !connections.stopped, delay);
    }
}

impl Drop for Connection {
    // Also runs when a hook panics, so that the client fails at once and does not hang.
    fn drop(&mut self) {
        self.shared.connections.lock().open.remove(&self.id);
    }
}
