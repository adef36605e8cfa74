//! What an operator sees and does: health, checkpoints, the quarantine, the archive, backfills, audits, exports,
//! previews and checks.

mod archive;
mod audit;
mod backfill;
mod doctor;
mod export;
mod health;
mod load;
mod preview;
mod quarantine;
mod spans;
mod state;

pub use self::archive::{AcceptedBreak, Blemish, Inspection, Restoration, Restored, Verification};
pub use self::audit::{Audit, AuditEvent, AuditProgress, Details, Evidence, FeedAudit, Inquiry, Late};
pub use self::backfill::BackfillProgress;
pub use self::export::{Export, Exported, Found};
pub use self::health::{FeedHealth, Flag, Health, OrgUsage};
pub use self::preview::{Asked, FeedPreview, Preview, Unmatched};
pub use self::quarantine::{Contents, ObjectSummary, Replayed};
pub use self::spans::{MOST_SPANS, Round, Span, SpanState};
pub use self::state::{Acknowledged, Confirmed, Moved, Recovered, Renamed, StoredState};
pub use crate::storage::history::Happening;
