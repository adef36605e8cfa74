//! A newcomer's config loses nothing and leaks nothing.

mod apis;
mod files;
mod late;
mod positions;
mod quarantine;
mod redaction;
mod setup;
