//! The shapes that Salesforce's errors take.

use serde_json::json;

use crate::Reply;

pub(super) const MALFORMED_QUERY: &str = "MALFORMED_QUERY";
pub(super) const INVALID_FILTER: &str = "INVALID_QUERY_FILTER_OPERATOR";

#[derive(Debug)]
pub(super) struct ApiError {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub(super) fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub(super) fn malformed(message: impl Into<String>) -> Self {
        Self::new(400, MALFORMED_QUERY, message)
    }

    pub(super) fn invalid_field(message: impl Into<String>) -> Self {
        Self::new(400, "INVALID_FIELD", message)
    }

    pub(super) fn not_found() -> Self {
        Self::new(404, "NOT_FOUND", "The requested resource does not exist")
    }

    pub(super) fn reply(&self) -> Reply {
        api_error(self.status, self.code, &self.message)
    }
}

/// A REST error, for a hook to answer with: `api_error(400, "QUERY_TIMEOUT", "...")`.
pub fn api_error(status: u16, code: &str, message: &str) -> Reply {
    Reply::json(status, &json!([{ "message": message, "errorCode": code }]))
}

/// The HTML page that any endpoint may give during maintenance, usually with 503.
pub fn maintenance_page(status: u16) -> Reply {
    let page = "<!DOCTYPE html>\n<html><head><title>Maintenance</title></head>\
        <body><h1>We are down for maintenance.</h1><p>Please try again shortly.</p></body></html>";
    Reply::new(status, "text/html;charset=UTF-8", page)
}
