//! The `http` source: any JSON API, and the presets.

mod auth;
mod bad_data;
mod feed;
mod interruptions;
mod jumps;
mod lambda;
mod late;
mod marks;
mod paging;
mod presets;
mod secrets;
mod throttling;
mod ties;
