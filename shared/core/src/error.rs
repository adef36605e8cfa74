//! What can go wrong, grouped by what happens next.

use crate::config::ConfigError;

/// Fails a whole invocation. A failed feed does not: it is reported in the reply.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The event or the command asks for something that does not exist.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// The state store or the quarantine could not be reached.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StorageError(#[doc(hidden)] pub String);

/// Ends one feed's poll. What was delivered before it is still committed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// Names the cause and, where there is one, the remedy.
    #[error("{0}")]
    Failed(String),
    /// Says what the run was waiting for. It is a failure only if nothing was committed.
    #[error("{0}")]
    OutOfTime(String),
    /// A server asks for a longer pause than the run has. Like time, it is a failure only if nothing was committed.
    #[error("{0}")]
    Throttled(String),
    /// Polling stops on purpose, to leave the source's quota to others. It is no failure.
    #[error("{0}")]
    Paused(String),
    /// The source does not accept the stored position, so the engine falls back to an earlier one.
    #[error("{0}")]
    CursorRefused(String),
}

impl From<StorageError> for Fault {
    fn from(error: StorageError) -> Self {
        Self::Failed(error.0)
    }
}

/// An error and its causes on one line.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut parts: Vec<String> = std::iter::successors(Some(error), |e| e.source()).map(|e| e.to_string()).collect();
    parts.dedup();
    parts.join(": ")
}

/// The candidate that `name` is most likely a slip for, as the end of a sentence, or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, nearest)| format!(" (did you mean `{nearest}`?)"))
}
