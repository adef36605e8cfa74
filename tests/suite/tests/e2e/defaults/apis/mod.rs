//! JSON APIs.

mod changes;
mod ends;
mod gaps;
mod leaks;
mod slips;
mod twins;
