//! The `http` source: any JSON API, and the presets.

mod auth;
mod bad_data;
mod ends;
mod errors;
pub(crate) mod feed;
mod identity;
mod interruptions;
mod jumps;
mod lambda;
mod late;
mod late_ids;
mod marks;
mod order;
mod paging;
mod presets;
mod secrets;
mod text;
mod throttling;
mod ties;
mod times;
mod windows;
