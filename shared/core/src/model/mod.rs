//! Plain data: records, entries, marks, errors, secrets and time.

pub mod audit;
mod entry;
mod envelope;
mod error;
mod glob;
mod identity;
mod mark;
mod metadata;
mod quote;
mod ranks;
mod secret;
pub mod time;
mod transport_error;

pub(crate) use self::entry::{Draft, Entry, Labels, quoted, selector};
pub(crate) use self::envelope::Cover;
pub use self::envelope::{Changes, Envelope, Level, SharedKey, Taken};
pub use self::error::{ConfigError, Error, Fault, Setback, StorageError, chain, did_you_mean};
pub(crate) use self::glob::Glob;
pub use self::identity::KEY_SEPARATOR;
pub(crate) use self::identity::{AsHashed, Hashes, Identity};
pub use self::mark::{Mark, MaxJump};
pub(crate) use self::metadata::Metadata;
pub use self::quote::{NOT_SHOWN, counted, inert, without_values};
pub(crate) use self::ranks::Ranks;
pub(crate) use self::secret::Scrubber;
pub use self::secret::Secret;
pub use self::transport_error::TransportError;
