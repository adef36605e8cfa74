//! Records on their way to becoming entries.

mod copies;
mod edge;
mod edit;
mod escapes;
mod hidden;
mod identity;
mod leaves;
mod near_miss;
mod notes;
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
pub(crate) use self::notes::{note_of_drop_row, note_of_edit};
pub(crate) use self::safe_key::Standing;
pub(crate) use self::shift::Layout;
pub(crate) use self::table::Encoded;
pub use self::table::Table;
pub(crate) use self::transform::{LabelRule, Redacted, Shape, Transform};
pub(crate) use self::twins::{OneWay, Original, Twins};

