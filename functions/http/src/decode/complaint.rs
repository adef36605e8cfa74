//! Replies that say under a good status that they are an error.

use tidemark_core::config::HttpConfig;
use tidemark_core::decode::json::{Record, text_of};

use super::surround::{Field, fields_of};
use crate::api::plain;

/// Objects that speak of the reply. An `errors` under `stats` is data.
const ABOUT_THE_REPLY: [&str; 9] =
    ["", "meta", "metadata", "responsemetadata", "status", "result", "response", "data", "header"];
const ERRORS: [&str; 15] = [
    "error",
    "errors",
    "err",
    "errorcode",
    "errormessage",
    "errormessages",
    "errormsg",
    "errordescription",
    "errorsummary",
    "errcode",
    "errmsg",
    "errno",
    "exception",
    "fault",
    "odataerror",
];
const BAD_IF_TRUE: [&str; 7] =
    ["haserror", "haserrors", "iserror", "timedout", "partial", "incomplete", "incompleteresults"];
const BAD_IF_FALSE: [&str; 6] = ["ok", "success", "succeeded", "issuccess", "successful", "ready"];
const STATUSES: [&str; 6] = ["status", "stat", "state", "result", "code", "statuscode"];
const BAD_STATUSES: [&str; 9] =
    ["error", "err", "fail", "failed", "failure", "notready", "unavailable", "pending", "timeout"];
/// What APIs put in an error's place when all is well.
const ALL_IS_WELL: [&str; 8] = ["ok", "none", "null", "false", "success", "noerror", "0", "200"];

/// The field by which `body` says that it is an error: `error_field`, or else one of the usual ones.
pub(super) fn complaint<'a>(body: &Record<'a>, config: &HttpConfig, has_items: bool) -> Option<(String, &'a str)> {
    if let Some(path) = &config.error_field {
        return body.raw(path).filter(|value| !is_blank(value)).map(|value| (path.clone(), value));
    }
    let on_the_way = config.items_field.iter().flat_map(|path| path.split('.')).map(plain).collect::<Vec<_>>();
    let is_about_the_reply =
        |field: &Field<'_>| ABOUT_THE_REPLY.contains(&&*field.parent) || on_the_way.contains(&field.parent);
    let lacks_items = config.items_field.as_ref().is_none_or(|path| body.raw(path).is_none());
    // A filter such as `status=failed` may come back in the reply.
    let is_echo = |field: &Field<'_>| {
        config
            .parameters()
            .iter()
            .any(|(name, sent)| plain(name).ends_with(&field.name) && *sent == text_of(field.value))
    };
    let is_complaint = |field: &Field<'_>| {
        let (name, number) = (field.name.as_str(), text_of(field.value).parse::<i64>().ok());
        match name {
            // Beside items, a number of errors counts them.
            "errors" if has_items && number.is_some() => false,
            _ if ERRORS.contains(&name) => !says_all_is_well(field.value),
            "code" if lacks_items && body.raw("message").is_some() => !says_all_is_well(field.value),
            _ if STATUSES.contains(&name) => {
                BAD_STATUSES.contains(&&*plain(field.value)) || number.is_some_and(|code| (400..600).contains(&code))
            }
            _ => {
                BAD_IF_TRUE.contains(&name) && field.value == "true"
                    || BAD_IF_FALSE.contains(&name) && field.value == "false"
            }
        }
    };
    let mut fields = fields_of(body).into_iter();
    let found = fields.find(|field| is_about_the_reply(field) && is_complaint(field) && !is_echo(field))?;
    Some((found.path, found.value))
}

/// Null, false, zero or empty.
pub(crate) fn is_blank(value: &str) -> bool {
    let text = text_of(value);
    let is_hollow = |(open, close)| {
        value
            .strip_prefix(open)
            .and_then(|rest| rest.strip_suffix(close))
            .is_some_and(|inside| inside.trim().is_empty())
    };
    matches!(value, "null" | "false")
        || text.trim().is_empty()
        || text.parse::<f64>() == Ok(0.0)
        || [('[', ']'), ('{', '}')].into_iter().any(is_hollow)
}

fn says_all_is_well(value: &str) -> bool {
    let is_harmless = |value: &str| is_blank(value) || ALL_IS_WELL.contains(&&*plain(value));
    match serde_json::from_str::<Record<'_>>(value) {
        Ok(object) => object.members().all(|(_, value)| is_harmless(value)),
        Err(_) => is_harmless(value),
    }
}
