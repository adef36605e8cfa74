//! The audit trusts no cursor, ledger or 204. It reads the source again, shapes the records with a poll's own code, and
//! looks for each one in each destination:
//!
//! ```text
//! source → table of prints ← archive, Loki, quarantine → judge → raise `missing` → repair → store the result
//! ```
//!
//! One **look** does that for one span of one feed.

mod annals;
mod archived;
mod auditor;
mod books;
mod by_hand;
mod by_span;
mod census;
mod evidence;
pub(super) mod hours;
mod job;
mod judge;
mod look;
mod mend;
mod past;
mod picker;
mod plan;
mod remembered;
mod reply;
mod rereading;
mod scheduled;
mod shown;
mod table;
mod tally;

pub use self::by_hand::Inquiry;
pub use self::by_span::AuditProgress;
pub use self::reply::{Audit, Details, Evidence, FeedAudit, Late};
pub use self::scheduled::AuditEvent;
