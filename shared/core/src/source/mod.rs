//! What a source implements, what it hands its records to, and the strategies that sources share.
//!
//! A source declares what its position is, and reads ranges of positions. The engine chooses the ranges, and applies
//! every guard. A source never touches the store, a destination or the wall clock.

mod consumer;
mod declared;
mod erased;
mod feed;
mod finding;
mod history;
mod jumps;
mod notes;
mod range;
mod reading;
mod repeats;
mod side;
mod unreadable;
pub mod window;

pub(crate) use self::consumer::{Consumer, Report};
pub use self::declared::{Declared, PositionKind, RangeLimits};
pub use self::erased::BoxedFeed;
pub(crate) use self::erased::Cursor;
pub use self::feed::{Feed, Opened, Source, SourceContext, SourceType, Stored};
pub use self::finding::{Finding, Verdict};
pub use self::history::{Estimate, History, Words};
pub use self::jumps::{Jumps, PendingMarks};
pub use self::notes::Notes;
pub use self::range::{Horizon, Range};
pub use self::reading::{Reading, Records};
pub use self::repeats::Repeats;
pub(crate) use self::side::Side;
pub use self::unreadable::{Blame, MOST_WAITING, Retries, Unreadable};
