//! The engine that every Tidemark source runs on.
//!
//! A source implements [`SourceType`], [`Source`] and [`Feed`]. [`App`] does the rest: config, leases,
//! guards, delivery to Loki, the quarantine and commits.

mod app;
mod aws;
mod blobs;
mod checkpoint;
pub mod config;
pub mod csv;
mod disk;
mod engine;
mod error;
pub mod http;
pub mod json;
pub mod lambda;
mod ledger;
pub mod logging;
pub mod operate;
mod quarantine;
mod record;
mod runtime;
mod search;
mod secret;
mod sink;
mod store;
pub mod text;
pub mod time;
pub mod unpack;
pub mod window;

pub use self::app::App;
pub use self::engine::{
    Blame, BoxedFeed, Changes, Event, Facts, Feed, FeedReport, Mark, MaxJump, Observer, Opened, Outcome, Progress,
    Reply, SharedKey, Source, SourceContext, SourceType, Steps, Taken, Trail, Unreadable,
};
pub use self::error::{Error, Fault, StorageError, did_you_mean};
pub use self::record::{CarriedRanks, KEY_SEPARATOR, Level, Table};
pub use self::runtime::Runtime;
pub use self::secret::Secret;

/// What [`App::with_storage`] takes. It is for the fault simulation, and may change in any release.
#[doc(hidden)]
pub mod storage {
    pub use crate::blobs::Blobs;
    pub use crate::error::Setback;
    pub use crate::store::{Acquired, Claim, Fence, Item, MemoryStore, Store, Written};
}

/// Property tests run the same cases every time, unless `PROPTEST_RNG_SEED` says otherwise.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random { Config { rng_seed: RngSeed::Fixed(1), ..config } } else { config }
}
