//! A forward proxy. It resolves no name: every host is taken for 127.0.0.1.

use std::io;
use std::sync::Arc;

use base64::Engine;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::listener::{Listener, relay};

#[derive(Clone, Default)]
pub struct ProxySettings {
    /// `USER:PASSWORD`, without which the answer is 407.
    pub login: Option<String>,
    /// Whether the answer is 403, as for a host that is not on its list.
    pub forbids: bool,
}

/// A running proxy. Dropping it closes the port and every connection.
pub struct Proxy {
    listener: Listener,
    carried: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn new(settings: ProxySettings) -> Self {
        let carried = Arc::<Mutex<Vec<String>>>::default();
        let log = carried.clone();
        Self { listener: Listener::new(move |socket| carry(socket, settings.clone(), log.clone())), carried }
    }

    /// `http://127.0.0.1:<port>`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.listener.port)
    }

    /// Whether it has opened a connection to the host and port of `url`.
    pub fn has_carried(&self, url: &str) -> bool {
        self.carried.lock().iter().any(|target| url.ends_with(&format!("//{target}")))
    }

    pub fn connection_count(&self) -> u64 {
        self.listener.connection_count()
    }
}

async fn carry(socket: TcpStream, settings: ProxySettings, carried: Arc<Mutex<Vec<String>>>) -> io::Result<()> {
    let (mut client, mut head) = (BufReader::new(socket), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        if client.read_until(b'\n', &mut head).await? == 0 {
            return Ok(());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let is_tunnel = request.method == Some("CONNECT");
    let target: http::Uri = request.path.unwrap_or_default().parse().map_err(io::Error::other)?;
    let given = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("proxy-authorization"));
    let wanted = settings.login.map(|login| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(login)));
    let is_known = wanted.is_none_or(|wanted| given.is_some_and(|given| given.value == wanted.as_bytes()));
    let refusal = match (target.authority(), target.port_u16()) {
        _ if !is_known => "407 Proxy Authentication Required\r\nproxy-authenticate: Basic realm=\"proxy\"",
        _ if settings.forbids => "403 Forbidden",
        (Some(authority), Some(port)) => {
            carried.lock().push(authority.to_string());
            if is_tunnel {
                client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
            }
            return relay(client, port, if is_tunnel { &[] } else { &head }).await;
        }
        _ => "400 Bad Request",
    };
    client
        .write_all(format!("HTTP/1.1 {refusal}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").as_bytes())
        .await?;
    // Closing with a body unread would reset the connection, and lose the answer.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
