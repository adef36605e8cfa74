//! HTTP, TLS, retries and pacing, the same for every source and destination.

mod auth;
pub(crate) mod aws;
mod charset;
mod client;
mod dial;
mod network;
mod oauth;
mod peer;
pub(crate) mod pem;
mod reply;
mod retry;
mod route;
mod runtime;
mod throttle;
mod tls;
mod transcript;
mod transport;

pub use self::auth::{Authenticator, Renewal};
pub use self::charset::{charset, reply_in_utf8, stream_in_utf8};
pub(crate) use self::client::ApiUsage;
pub use self::client::{Http, PAGE_LIMIT, Page, request};
pub use self::dial::{Dialer, Socket};
use self::network::Network;
pub use self::oauth::{ClientCredentials, Tokens};
pub use self::reply::{date, decoded, has_framing, header_text, is_html};
pub(crate) use self::retry::{Backoff, GaveUp, is_transient};
pub(crate) use self::route::{Proxy, Route, is_unencrypted_and_remote};
pub use self::runtime::Runtime;
pub(crate) use self::throttle::retry_after;
pub use self::transcript::Aspect;
pub(crate) use self::transcript::{Exchange, Transcript};
pub use self::transport::{Body, Request, Response, Transport};
