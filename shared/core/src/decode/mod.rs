//! From bytes to records: compression, charsets, CSV and JSON.

pub mod csv;
pub mod gzip;
pub mod json;
mod search;
pub mod text;
pub mod unpack;
