//! Records on their way to becoming entries.

mod identity;
mod table;
mod transform;
mod twins;

pub use self::identity::KEY_SEPARATOR;
pub(crate) use self::identity::{Hashes, Identity, Ranks};
pub use self::table::Table;
pub(crate) use self::transform::{Edit, LabelRule, Redacted, Shape, Transform};
pub use self::twins::CarriedRanks;
pub(crate) use self::twins::{Original, Twins};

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
