//! The monitor, and the commands that get an operator out of trouble.

mod api_reserve;
mod backfill;
mod doctor;
mod first_steps;
mod health;
mod monitor;
mod operator;
mod proxy;
mod quarantine;
mod runbook;
mod secrets;
mod state;
mod status;
mod streams;
mod watch;
