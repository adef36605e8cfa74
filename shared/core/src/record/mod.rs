//! Records on their way to becoming entries.

mod copies;
mod edge;
mod edit;
mod escapes;
mod hidden;
mod identity;
mod leaves;
mod near_miss;
mod path;
mod reach;
mod safe_key;
mod salesforce_id;
mod shift;
mod table;
mod transform;
mod twins;

pub use self::edge::CarriedRanks;
pub(crate) use self::edit::{Edit, pseudonym, salted};
pub use self::identity::KEY_SEPARATOR;
pub(crate) use self::identity::{Hashes, Identity, Ranks};
pub(crate) use self::safe_key::Standing;
pub(crate) use self::shift::Layout;
pub(crate) use self::table::Encoded;
pub use self::table::Table;
pub(crate) use self::transform::{LabelRule, Redacted, Shape, Transform};
pub(crate) use self::twins::{OneWay, Original, Twins};

/// How bad an event is, for Loki's `level`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Info,
    Warn,
    Error,
}

impl Level {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        }
    }
}

/// Appends `text` as a JSON string.
pub(crate) fn write_json_string(line: &mut Vec<u8>, text: &str) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(line, text);
}
