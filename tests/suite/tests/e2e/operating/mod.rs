//! The monitor, and the commands that get an operator out of trouble.

mod api_reserve;
mod backfill;
mod daily_use;
mod doctor;
mod first_steps;
mod health;
mod history;
pub(crate) mod lost_state;
mod messages;
mod monitor;
pub(crate) mod operator;
mod pausing;
mod preview;
mod proxy;
mod quarantine;
mod renames;
mod runbook;
mod secrets;
mod server;
mod silence;
mod spans;
mod state;
mod status;
mod streams;
mod watch;
