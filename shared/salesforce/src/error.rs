//! Why a call to Salesforce gave no result.

use serde::Deserialize;
use tidemark_core::http::{Http, Page};
use tidemark_core::{Blame, Fault};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ApiError {
    /// The login or the quota: no further call to this org can work in this poll.
    OrgUnusable(Fault),
    /// No reply, or one that makes no sense.
    Exchange(Fault),
    /// Salesforce said no. `code` is its `errorCode`, or empty.
    Refused { status: u16, code: String, message: String },
}

impl ApiError {
    pub(crate) fn from_reply(http: &Http, reply: &Page) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reported {
            error_code: String,
            #[serde(default)]
            message: String,
        }
        let reported =
            serde_json::from_slice::<Vec<Reported>>(reply.body()).ok().and_then(|all| all.into_iter().next());
        let (code, message) = match reported {
            Some(Reported { error_code, message }) => {
                // A query's error first quotes the query, and says what is wrong only at the end.
                let cause = message.rsplit_once("ERROR at Row:").map_or(&*message, |(_, cause)| cause);
                let cause =
                    cause.split_once('\n').filter(|_| cause.len() < message.len()).map_or(cause, |(_, rest)| rest);
                (http.excerpt(error_code.as_bytes()), http.excerpt(cause.as_bytes()))
            }
            None => (String::new(), http.excerpt(reply.body())),
        };
        Self::Refused { status: reply.status().as_u16(), code, message }
    }

    pub fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// Whether a query was too much for Salesforce, so that a narrower one may do.
    pub fn is_timeout(&self) -> bool {
        self.has_code("QUERY_TIMEOUT") || self.has_code("OPERATION_TOO_LARGE")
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
            ApiError::Refused { status, code, message } => {
                let remedy = match (status, code.as_str()) {
                    (_, "REQUEST_LIMIT_EXCEEDED") => "; poll less often, or set `api_reserve`",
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
