//! The Salesforce client of Tidemark's functions: logins, queries and downloads.

mod client;
mod error;
mod examine;
pub mod keyset;
mod level;
mod login;
pub mod misfit;
mod query;
mod sessions;
mod slices;
pub mod soql;

pub use self::client::Client;
pub use self::error::{ApiError, Excess};
pub use self::examine::examine_org;
pub use self::level::{LevelSignal, level_of};
pub use self::query::{Pages, Queries, Rows};
pub use self::sessions::Access;
pub use self::slices::Slices;
