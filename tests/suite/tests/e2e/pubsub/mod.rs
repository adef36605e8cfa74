//! The Pub/Sub source.

mod events;
mod failures;
mod positions;
mod programs;
mod stream;
mod topics;
