//! Every preset against its vendor's stand-in.

mod account;
mod cases;
mod commands;
mod conformance;
mod doubts;
mod logins;
mod microsoft365;
mod own_api;
mod signatures;
mod streams;
mod traps;
