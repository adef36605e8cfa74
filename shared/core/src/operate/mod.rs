//! What an operator sees and does: health, checkpoints, the quarantine, history and preflight checks.

mod backfill;
mod doctor;
mod health;
mod load;
mod parcels;
mod state;

pub use self::backfill::{Estimate, History};
pub use self::doctor::{Finding, Verdict};
pub use self::health::{FeedHealth, Flag, Health, OrgUsage};
pub use self::parcels::{ParcelSummary, Replayed};
pub use self::state::{Confirmed, Moved, StoredState};
