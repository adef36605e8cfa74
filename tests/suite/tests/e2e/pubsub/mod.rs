//! The Pub/Sub source.

mod events;
mod failures;
mod flow;
mod losses;
mod positions;
mod programs;
mod silence;
mod stream;
mod topics;
