//! The Salesforce client of Tidemark's functions: logins, queries and downloads.

mod client;
mod error;
mod level;
mod login;
pub mod soql;

pub use self::client::{Client, Rows, Sessions};
pub use self::error::ApiError;
pub use self::level::LevelSignal;
