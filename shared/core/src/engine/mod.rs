//! The loop that every source runs in:
//!
//! ```text
//! take lease → decode cursor → ┌ read → shape → deliver or quarantine → ledger → commit ┐ → release
//!                              └─────────── until caught up or out of time ─────────────┘
//! ```
//!
//! With an archive, to deliver is to archive: see [`archiving`].

mod advance;
mod app;
mod archiving;
mod backfilling;
mod budget;
mod change;
mod committing;
mod covering;
mod destinations;
mod incidents;
mod jump;
mod lease;
mod lost;
mod origin;
mod pages;
mod pipeline;
mod poll;
mod position;
mod rehearsal;
mod remembering;
mod repair;
mod report;
mod resend;
pub(crate) mod reshape;
mod retention;
mod run;
mod sieve;
mod skip;
mod steps;
mod strikes;
mod sweep;
mod turn;
mod unstarted;

pub(crate) use self::advance::is_in_the_future;
pub use self::app::App;
pub(crate) use self::app::NO_HURRY;
pub(crate) use self::archiving::{Adoption, Loss, OWED_IN_VAIN, oldest_owed};
pub(crate) use self::budget::Budget;
pub(crate) use self::destinations::set_aside;
pub(crate) use self::incidents::{happening, position_in_words};
pub(crate) use self::lost::{WAS_LOST, estimate_in_words, estimated, has_yet_to_count_objects};
pub(crate) use self::position::{Position, shown};
pub(crate) use self::rehearsal::{Onlooker, Rehearsal};
pub(crate) use self::repair::{Parcel, Shipment};
pub use self::report::{Event, FeedReport, Observer, Outcome, Progress, Reply};
pub(crate) use self::resend::Resender;
use self::run::Run;
