//! The two promises to the users of a release: what its manual shows keeps working, and what it stored goes on.
//!
//! `fixtures/release` holds what the first release really did. Nothing writes it anew.

pub(crate) mod cases;
mod commands;
mod config;
mod entries;
pub(crate) mod frozen;
mod functions;
pub(crate) mod log;
mod stored;
mod terraform;
