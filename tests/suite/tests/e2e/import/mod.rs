//! `tidemark import sf2loki`, on files written from sf2loki's documented formats.

mod config;
mod state;
mod switch;
pub(crate) mod user;
