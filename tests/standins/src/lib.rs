//! Strict stand-ins for the services that Tidemark talks to.
//!
//! Each is a synchronous, deterministic [`Service`] on a passed-in [`Clock`]. [`serve`] puts one on a loopback
//! socket, and a simulation can play its [`Reply`] with no socket at all. They share no code with the product, so
//! that one mistake cannot be made on both sides and cancel out.

pub mod api;
pub mod cosmos;
pub mod loki;
pub mod middle;
pub mod otlp;
pub mod pubsub;
pub mod saas;
pub mod salesforce;
mod service;

pub use api::Api;
pub use cosmos::Cosmos;
pub use loki::Loki;
pub use otlp::Collector;
pub use pubsub::PubSub;
pub use saas::Saas;
pub use salesforce::Salesforce;
pub use service::Service;
pub use service::clock::{Clock, ManualClock, system_clock};
pub use service::fault::Fault;
pub use service::reply::{Body, Chunks, Ending, Framing, Reply, Step};
pub use service::request::{Request, RequestExt, any_request};
pub use service::server::{Death, Server, serve};
pub use service::traffic::{Hook, LoggedRequest, Traffic};
