//! Feeds that poll Salesforce by time: objects of each kind, and Apex logs.

mod apex_logs;
mod big;
mod config;
mod cursors;
mod event_log;
mod faults;
mod feed;
mod heavy;
mod lambda;
mod misfits;
mod ordinary;
mod replies;
mod settling;
mod stores;
mod sweep;
mod ties;
mod versions;
