//! What can go wrong, grouped by what happens next.

use aws_smithy_types::error::ErrorMetadata;

/// Fails a whole invocation. A failed feed does not: it is reported in the reply.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The event or the command asks for something that does not exist.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A mistake in the config.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// The state store or the quarantine could not be reached.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StorageError {
    message: String,
    pub(crate) setback: Setback,
}

/// Why a call to the storage failed, which says how long it is worth repeating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// Another try would end the same way.
    Lasting,
    /// The one item is over the store's limit.
    TooLarge,
    /// Another process is writing the one item.
    Locked,
    /// The connection was refused or dropped.
    Unreachable,
    /// A 5xx, or no answer.
    Outage,
    /// The service says to try again.
    Throttled,
}

impl StorageError {
    pub fn new(setback: Setback, message: String) -> Self {
        Self { message, setback }
    }

    /// Whether the store still serves the other feeds.
    pub(crate) fn concerns_one_item(&self) -> bool {
        matches!(self.setback, Setback::TooLarge | Setback::Locked)
    }
}

/// Ends one feed's poll. What was delivered before it is still committed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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
    /// Polling stops on purpose, to leave the source's quota or Loki's streams to others. It is no failure.
    #[error("{0}")]
    Paused(String),
    /// The source does not accept the stored position, so the engine falls back to an earlier one.
    #[error("{0}")]
    CursorRefused(String),
}

impl From<StorageError> for Fault {
    fn from(error: StorageError) -> Self {
        Self::Failed(error.message)
    }
}

/// An error and its causes on one line.
pub fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    // AWS's errors end in one that prints every header of the reply.
    let words = |error: &(dyn std::error::Error + 'static)| match error.downcast_ref::<ErrorMetadata>() {
        Some(metadata) => metadata.message().map(str::to_owned),
        None => Some(error.to_string()),
    };
    let mut parts: Vec<String> = std::iter::successors(Some(error), |e| e.source()).filter_map(words).collect();
    parts.dedup();
    parts.join(": ")
}

/// The candidate that `name` is most likely a slip for, as the end of a sentence, or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let lower = name.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&lower, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|(_, nearest)| *nearest != name)
        .map_or_else(String::new, |(_, nearest)| format!(" (did you mean `{nearest}`?)"))
}

#[cfg(test)]
mod tests {
    use aws_sdk_s3::operation::put_object::PutObjectError;

    use super::*;

    #[test]
    fn an_aws_error_gives_its_code_and_message_only() {
        let metadata = ErrorMetadata::builder().code("NoSuchBucket").message("It is gone").custom("request", "1");
        assert_eq!(chain(&PutObjectError::generic(metadata.build())), "unhandled error (NoSuchBucket): It is gone");
    }

    #[test]
    fn a_name_is_no_slip_for_itself() {
        assert_eq!(did_you_mean("login", ["Login", "Logout"]), " (did you mean `Login`?)");
        assert_eq!(did_you_mean("Login", ["Login", "Logout"]), "");
    }
}
