//! What is kept between runs: checkpoints, the ledger and the quarantine. `docs/storage.md` describes the formats.

pub mod blobs;
pub(crate) mod checkpoint;
pub(crate) mod disk;
pub(crate) mod ledger;
pub(crate) mod quarantine;
pub mod store;
