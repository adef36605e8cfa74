//! The Salesforce client of Tidemark's functions: logins, queries and downloads.

mod client;
mod error;
mod examine;
pub mod keyset;
mod level;
mod login;
mod slices;
pub mod soql;

pub use self::client::{Access, Client, Rows, Sessions};
pub use self::error::ApiError;
pub use self::examine::examine_org;
pub use self::level::{LevelSignal, level_of};
pub use self::slices::Slices;
