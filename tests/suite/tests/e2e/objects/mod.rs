//! Feeds that poll Salesforce by time: objects of each kind, and Apex logs.

mod apex_logs;
mod big;
mod config;
mod cursors;
mod event_log;
mod faults;
mod feed;
mod lambda;
mod ordinary;
mod settling;
mod sweep;
mod ties;
