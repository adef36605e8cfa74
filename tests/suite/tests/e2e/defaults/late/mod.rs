//! Late records.

mod arrival;
mod cost;
mod edits;
mod feed;
mod limits;
mod permissions;
