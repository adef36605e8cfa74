//! The two promises to the users of a release: what its manual shows keeps working, and what it stored goes on.
//!
//! `fixtures/release` holds what the first release really did. Nothing writes it anew.

mod cases;
mod commands;
mod config;
mod entries;
mod frozen;
mod functions;
mod log;
mod stored;
mod terraform;
