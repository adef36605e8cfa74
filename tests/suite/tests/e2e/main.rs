//! Acceptance tests. They are one binary, because each binary links the AWS SDK anew.

mod check;
mod cursors;
mod daily_ledger;
mod discovery;
mod downloads;
mod elf;
mod http_api;
mod import;
mod interruptions;
mod lambda;
mod leases;
mod listing;
mod login;
mod loki_pushes;
mod loki_refusals;
mod objects;
mod operating;
mod pubsub;
mod rows;
mod run_command;
mod secrets;
mod shaping;
mod ship;
mod simulation;
mod skipping;
