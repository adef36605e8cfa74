//! What every stand-in shares: requests, replies, faults, the request log and the HTTP server.

pub(crate) mod clock;
pub(crate) mod fault;
pub(crate) mod reply;
pub(crate) mod request;
pub(crate) mod server;
#[cfg(test)]
mod tests;
pub(crate) mod traffic;
mod wire;

/// A stand-in. The same requests at the same clock readings give the same replies.
pub trait Service: Send + Sync {
    /// Applies the request and describes the reply. It never sleeps: delays are the transport's to play.
    fn handle(&self, request: request::Request) -> reply::Reply;
}
