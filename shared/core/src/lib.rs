//! The engine that every Tidemark source runs on, in layers. Each imports only those before it:
//!
//! [`model`], [`decode`], [`net`], [`storage`], [`shape`], [`config`], [`source`], `destination`, [`engine`], [`operate`].
//!
//! `docs/architecture.md` says what each is for, and walks through a new source.

pub mod config;
pub mod decode;
mod destination;
pub mod engine;
pub mod lambda;
pub mod logging;
pub mod model;
pub mod net;
pub mod operate;
pub mod shape;
pub mod source;
pub mod storage;

/// Property tests run the same cases every time, unless `PROPTEST_RNG_SEED` says otherwise.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random { Config { rng_seed: RngSeed::Fixed(1), ..config } } else { config }
}
