//! The loop that every source runs in:
//!
//! ```text
//! take lease → decode cursor → ┌ fetch → encode → deliver or quarantine → ledger → commit ┐ → release
//!                              └──────────── until caught up or out of time ──────────────┘
//! ```

mod advance;
mod app;
mod budget;
mod change;
mod decode;
mod feed;
mod jump;
mod lease;
mod likeness;
mod misfits;
mod origin;
mod pipeline;
mod recall;
mod records;
mod repeats;
mod report;
mod retention;
mod run;
mod skip;
mod steps;
mod strikes;
mod sweeping;
mod turn;

pub(crate) use self::advance::is_in_the_future;
pub use self::app::App;
pub(crate) use self::budget::Budget;
pub(crate) use self::decode::shown;
pub use self::feed::{BoxedFeed, Feed, Opened, Source, SourceContext, SourceType};
pub use self::jump::Trail;
pub use self::records::Facts;
pub use self::repeats::{Changes, SharedKey, Taken};
pub use self::report::{Event, FeedReport, Observer, Outcome, Progress, Reply};
pub(crate) use self::run::Run;
pub use self::skip::{Blame, Unreadable};
pub use self::steps::Steps;
