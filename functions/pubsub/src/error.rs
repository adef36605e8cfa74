//! Why a call to the Pub/Sub API gave no result.

use std::error::Error;

use tidemark_core::model::Fault;
use tidemark_core::net::Http;
use tonic::{Code, Status};

/// Grouped by what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    TokenRefused,
    /// It has expired, or was never one: Salesforce does not say which.
    ReplayIdRefused,
    /// The topic does not exist, or the user may not read it.
    NoAccess,
    /// A response is larger than we take.
    TooLarge,
    /// Another try may work.
    Passing,
    Lasting,
}

#[derive(Debug)]
pub(crate) struct CallError {
    pub kind: Kind,
    pub fault: Fault,
}

impl CallError {
    pub(crate) fn new(kind: Kind, message: String) -> Self {
        Self { kind, fault: Fault::Failed(message) }
    }

    pub(crate) fn of(http: &Http, status: &Status) -> Self {
        let trailer = status.metadata().get("error-code").and_then(|code| code.to_str().ok()).unwrap_or_default();
        let code = trailer.trim_start_matches("sfdc.platform.eventbus.grpc.");
        let (kind, remedy) = match status.code() {
            _ if code.ends_with("replayid.corrupted") || code.ends_with("replayid.validation.failed") => {
                (Kind::ReplayIdRefused, "the next poll tries again")
            }
            Code::Unauthenticated => (Kind::TokenRefused, "a new token was refused too; check the app's `api` scope"),
            Code::NotFound => (Kind::NoAccess, "check the topic's path, and that the org has it switched on"),
            Code::PermissionDenied => (Kind::NoAccess, "check the org's licence and the user's permissions"),
            Code::OutOfRange => (Kind::TooLarge, "check `endpoint`, since no event is over 1 MB"),
            Code::ResourceExhausted => (Kind::Lasting, "the org is over a limit; polling resumes when that clears"),
            Code::Unavailable
            | Code::Unknown
            | Code::Internal
            | Code::Aborted
            | Code::Cancelled
            | Code::DeadlineExceeded => (Kind::Passing, "if it goes on, check `endpoint` and the network"),
            _ => (Kind::Lasting, "check `endpoint` and the topic's path"),
        };
        // TLS and proxy faults come with their own cause and remedy.
        if let Some(fault) = status.source().and_then(|source| source.downcast_ref::<Fault>()) {
            return Self { kind, fault: fault.clone() };
        }
        let heading = format!("{:?} {code}", status.code());
        let said = http.excerpt(format!("{}: {}", heading.trim_end(), status.message()).as_bytes());
        Self::new(kind, format!("a call to the Pub/Sub API ended with {said}; {remedy}"))
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self { kind: Kind::Lasting, fault }
    }
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        error.fault
    }
}

pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut parts: Vec<_> =
        std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    parts.dedup();
    parts.join(": ")
}
