//! Replies other than a success.

use serde_json::{Value, json};

use crate::Reply;

pub(super) type Answer = Result<Reply, Refusal>;
pub(super) type Checked<T = ()> = Result<T, Refusal>;

pub(super) struct Refusal {
    pub status: u16,
    pub why: String,
    pub is_callers_fault: bool,
    /// The vendor's name for the error, where the status does not imply it.
    pub code: Option<&'static str>,
    body: Option<Box<Value>>,
    headers: Vec<(&'static str, String)>,
}

impl Refusal {
    /// What a correct client never meets.
    pub(super) fn wrong(status: u16, why: impl Into<String>) -> Self {
        Self { status, why: why.into(), is_callers_fault: true, code: None, body: None, headers: Vec::new() }
    }

    /// What a correct client meets too: throttling, expiry, an outage, or a step of a protocol.
    pub(super) fn expected(status: u16, why: impl Into<String>) -> Self {
        Self { is_callers_fault: false, ..Self::wrong(status, why) }
    }

    pub(super) fn bad_request(why: impl Into<String>) -> Self {
        Self::wrong(400, why)
    }

    /// An error of RFC 6749.
    pub(super) fn oauth(error: &str, why: impl Into<String>) -> Self {
        let why = why.into();
        let body = json!({"error": error, "error_description": why});
        Self::wrong(if error == "invalid_client" { 401 } else { 400 }, why).body(body)
    }

    pub(super) fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Takes the place of the vendor's usual error body. A string is sent as text, and null as nothing.
    pub(super) fn body(self, body: Value) -> Self {
        Self { body: Some(Box::new(body)), ..self }
    }

    pub(super) fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(super) fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub(super) fn not_callers_fault(self) -> Self {
        Self { is_callers_fault: false, ..self }
    }

    pub(super) fn into_reply(mut self, usual_body: fn(&Self) -> Value) -> Reply {
        let reply = match self.body.take().map_or_else(|| usual_body(&self), |body| *body) {
            Value::Null => Reply::empty(self.status),
            Value::String(text) => Reply::text(self.status, text),
            body => Reply::json(self.status, &body),
        };
        self.headers.iter().fold(reply, |reply, (name, value)| reply.with_header(name, value))
    }
}

/// Refuses with 400 unless the condition holds.
pub(super) fn require(holds: bool, why: &str) -> Checked {
    if holds { Ok(()) } else { Err(Refusal::bad_request(why)) }
}

pub(super) fn ok(body: Value) -> Answer {
    Ok(Reply::json(200, &body))
}
