//! What the doctor finds.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Warning,
    Failed,
}

/// The result of one check.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub verdict: Verdict,
    /// For anything but `Ok`, the cause and the remedy.
    pub detail: String,
}

impl Finding {
    pub fn of(check: &str, result: Result<String, impl std::fmt::Display>) -> Self {
        let (verdict, detail) =
            result.map_or_else(|error| (Verdict::Failed, error.to_string()), |detail| (Verdict::Ok, detail));
        Self { check: check.to_owned(), verdict, detail }
    }

    pub fn warning(check: &str, detail: String) -> Self {
        Self { check: check.to_owned(), verdict: Verdict::Warning, detail }
    }
}
