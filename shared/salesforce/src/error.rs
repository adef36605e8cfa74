//! Why a call to Salesforce gave no result.

use serde_json::Value;
use tidemark_core::model::Fault;
use tidemark_core::source::Blame;

/// An error may quote its query.
const LONGEST_ERROR: usize = 128 << 10;
const TOO_MUCH_WORK: [&str; 5] = [
    "LIMIT_EXCEEDED",
    "NUMBER_OUTSIDE_VALID_RANGE",
    "OPERATION_TOO_LARGE",
    "QUERY_TIMEOUT",
    "REQUEST_RUNNING_TOO_LONG",
];

#[derive(Clone, Debug)]
pub enum ApiError {
    /// The login or the quota: no further call to this org can work in this poll.
    OrgUnusable(Fault),
    /// No reply, or one that makes no sense.
    Exchange(Fault),
    /// Salesforce said no. `code` is its `errorCode`, or empty.
    Refused { status: u16, code: String, message: String },
    /// A query asked for too much. `said` has the cause and the remedy.
    TooHeavy { excess: Excess, said: String },
}

/// What a query had too much of, which says what a lighter one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// Rows to search or sort. A shorter span has fewer.
    Work,
    /// Rows to send: the reply was too large, or lacked some that it counted.
    Rows,
    /// Fields or conditions, which only the config can change.
    Text,
}

impl ApiError {
    /// The `errorCode` and the `message`, if `body` is one of Salesforce's errors.
    pub fn reported_in(body: &[u8]) -> Option<(String, String)> {
        let body: Value = serde_json::from_slice(Some(body).filter(|body| body.len() <= LONGEST_ERROR)?).ok()?;
        let first = body.get(0).unwrap_or(&body);
        let code = first["errorCode"].as_str().filter(|code| !code.is_empty())?;
        Some((code.to_owned(), first["message"].as_str().unwrap_or_default().to_owned()))
    }

    pub fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// What was too much, if this is the answer to a query.
    pub fn excess(&self) -> Option<Excess> {
        let (status, code, message) = match self {
            Self::TooHeavy { excess, .. } => return Some(*excess),
            Self::Refused { status, code, message } => (*status, code.as_str(), message),
            _ => return None,
        };
        match (status, code) {
            (414 | 431, _) | (_, "QUERY_TOO_COMPLICATED") => Some(Excess::Text),
            (_, "MALFORMED_QUERY") if message.contains("longer than") => Some(Excess::Text),
            (413, _) | (_, "EXCEEDED_MAX_SIZE_REQUEST" | "EXCEEDED_ID_LIMIT") => Some(Excess::Rows),
            (408 | 504, _) => Some(Excess::Work),
            _ => TOO_MUCH_WORK.contains(&code).then_some(Excess::Work),
        }
    }

    /// Whether a query for fewer rows may do.
    pub fn wants_fewer_rows(&self) -> bool {
        matches!(self.excess(), Some(Excess::Work | Excess::Rows))
    }

    /// Whether what was asked for no longer exists. A bare 404 may be a proxy's.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Refused { status: 404 | 410, code, .. } if !code.is_empty())
    }

    /// Whose fault it is that one file or body could not be fetched.
    pub fn blame(&self, neighbours_served: bool) -> Blame {
        match self {
            _ if self.is_gone() => Blame::Item,
            Self::Refused { status: 400 | 404 | 410 | 500, .. } => Blame::Server { neighbours_served },
            _ => Blame::Circumstances,
        }
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::OrgUnusable(fault) | ApiError::Exchange(fault) => fault,
            ApiError::TooHeavy { said, .. } => Fault::Failed(said),
            ApiError::Refused { status, code, message } => {
                let remedy = match (status, code.as_str()) {
                    (_, "REQUEST_LIMIT_EXCEEDED") => "; poll less often, or set `api_reserve`",
                    (_, "UNSUPPORTED_API_VERSION") | (404, "NOT_FOUND") => {
                        "; if every call fails so, check `api_version`"
                    }
                    (403, _) | (_, "INVALID_TYPE") => "; check the org's licence and the user's permissions",
                    (300..400, _) => "; redirects are not followed, so check `login_url`",
                    _ => "",
                };
                let status = format!("{status} {code}");
                Fault::Failed(format!("Salesforce answered {}: {message}{remedy}", status.trim_end()))
            }
        }
    }
}
