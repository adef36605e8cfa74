//! EventLogFile.

mod both;
mod event_types;
mod expiry;
mod handover;
mod late;
mod org;
