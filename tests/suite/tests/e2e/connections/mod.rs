//! TLS, proxies, `allow_http`, kept connections, and replies that HTTP alone has spoilt.

mod freeze;
mod keys;
mod proxy;
mod replies;
mod rig;
mod tls;
