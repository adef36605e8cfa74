//! What an operator sees and does: health, checkpoints, the quarantine, history and preflight checks.

mod backfill;
mod doctor;
mod health;
mod load;
mod quarantine;
mod state;

pub use self::health::{FeedHealth, Flag, Health, OrgUsage};
pub use self::quarantine::{ObjectSummary, Replayed};
pub use self::state::{Confirmed, Moved, StoredState};
