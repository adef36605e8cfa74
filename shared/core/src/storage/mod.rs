//! What is kept between runs: checkpoints and their bookmarks, the ledger, the quarantine, the history and the results
//! of audits. `docs/storage.md` describes the formats.

pub(crate) mod audited;
pub mod blobs;
pub(crate) mod bookmarks;
pub(crate) mod chain;
pub(crate) mod checkpoint;
pub(crate) mod cipher;
pub(crate) mod coverage;
pub(crate) mod disk;
pub(crate) mod history;
pub(crate) mod ledger;
pub(crate) mod quarantine;
pub(crate) mod results;
pub mod store;

/// For a key that names a place: the variable that is laid over it, if that is set, or else the key.
fn setting(key: &str) -> String {
    let variable = format!("TIDEMARK_{}", key.trim_end_matches(".url").to_uppercase());
    if std::env::var_os(&variable).is_some_and(|place| !place.is_empty()) { variable } else { format!("`{key}`") }
}
