//! Routing, and the checks that every REST call passes first.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::error::ApiError;
use super::org::{LoggedQuery, Org};
use super::schema::version_in;
use super::soql::{self, Outcome};
use super::{apex_log, event_log_file, oauth};
use crate::{Reply, Request, RequestExt};

const LARGEST_HEAD: usize = 16_384;

enum Resource<'a> {
    Query { all: bool },
    NextPage(&'a str),
    Limits,
    Objects,
    Describe(&'a str),
    LogFile(&'a str),
    ApexBody(&'a str),
}

/// Splits a path into `/services/data/vNN.0`, with `/tooling` if that is there, and what follows.
fn route(path: &str) -> Option<(&str, Resource<'_>)> {
    let (version, rest) = path.strip_prefix("/services/data/v")?.split_once('/')?;
    version.strip_suffix(".0")?.parse::<u8>().ok().filter(|&major| major >= 32)?;
    let (tooling, rest) = rest.strip_prefix("tooling/").map_or((false, rest), |rest| (true, rest));
    let segments: Vec<_> = rest.strip_suffix('/').unwrap_or(rest).split('/').collect();
    let resource = match segments[..] {
        ["query"] => Resource::Query { all: false },
        ["queryAll"] if !tooling => Resource::Query { all: true },
        ["query", position] => Resource::NextPage(position),
        ["limits"] if !tooling => Resource::Limits,
        ["sobjects"] => Resource::Objects,
        ["sobjects", name, "describe"] => Resource::Describe(name),
        ["sobjects", event_log_file::OBJECT, id, "LogFile"] if !tooling => Resource::LogFile(id),
        ["sobjects", apex_log::OBJECT, id, "Body"] if tooling => Resource::ApexBody(id),
        _ => return None,
    };
    Some((&path[..path.len() - rest.len() - 1], resource))
}

/// Matches requests to the token endpoint.
pub fn is_login(request: &Request) -> bool {
    request.path() == "/services/oauth2/token"
}

/// Matches the first page of a query.
pub fn is_query(request: &Request) -> bool {
    matches!(route(request.path()), Some((_, Resource::Query { .. })))
}

/// Matches the later pages of a query.
pub fn is_next_page(request: &Request) -> bool {
    matches!(route(request.path()), Some((_, Resource::NextPage(_))))
}

/// Matches the describe of one object.
pub fn is_describe(request: &Request) -> bool {
    matches!(route(request.path()), Some((_, Resource::Describe(_))))
}

/// Matches the download of any log file.
pub fn is_download(request: &Request) -> bool {
    matches!(route(request.path()), Some((_, Resource::LogFile(_))))
}

/// Matches the download of any Apex log's body.
pub fn is_apex_body(request: &Request) -> bool {
    matches!(route(request.path()), Some((_, Resource::ApexBody(_))))
}

pub(super) fn respond(org: &mut Org, request: &Request, now: Timestamp) -> Reply {
    if let Some(refusal) = refuse_large_head(request) {
        return refusal;
    }
    if is_login(request) {
        return oauth::log_in(org, request, now);
    }
    if matches!(request.path(), "/services/data" | "/services/data/") {
        return versions(org.settings.newest_api_version);
    }
    let served = route(request.path()).filter(|(base, _)| version_in(base) <= org.settings.newest_api_version);
    let Some((base, resource)) = served else { return ApiError::not_found().reply() };
    if !org.sessions.admits(request, now) {
        return ApiError::new(401, "INVALID_SESSION_ID", "Session expired or invalid").reply();
    }
    let reply = call(org, request, base, resource, now).unwrap_or_else(|error| error.reply());
    let usage = format!("api-usage={}/{}", org.api_calls_today(now), org.settings.daily_api_limit);
    reply.with_header("sforce-limit-info", &usage)
}

/// The one resource that needs no token and costs no API call.
fn versions(newest: u8) -> Reply {
    let version = |major| json!({ "url": format!("/services/data/v{major}.0"), "version": format!("{major}.0") });
    Reply::json(200, &(32..=newest).map(version).collect())
}

fn refuse_large_head(request: &Request) -> Option<Reply> {
    let uri = request.uri().path_and_query().map_or(0, |uri| uri.as_str().len());
    let headers: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    let (status, reason) = match uri {
        _ if uri > LARGEST_HEAD => (414, "URI Too Long"),
        _ if uri + headers > LARGEST_HEAD => (431, "Request Header Fields Too Large"),
        _ => return None,
    };
    Some(Reply::new(status, "text/html", format!("<h1>Bad Message {status}</h1><pre>reason: {reason}</pre>")))
}

fn call(org: &mut Org, request: &Request, base: &str, resource: Resource, now: Timestamp) -> Result<Reply, ApiError> {
    if org.api_calls_today(now) >= org.settings.daily_api_limit {
        return Err(ApiError::new(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded."));
    }
    org.recent_calls.record(now);
    org.usage.api_calls += 1;
    if request.method() != Method::GET {
        let message = format!("HTTP Method '{}' not allowed. Allowed are GET", request.method());
        return Err(ApiError::new(405, "METHOD_NOT_ALLOWED", message));
    }
    event_log_file::expire(org, now);
    let document = match resource {
        Resource::LogFile(id) => return event_log_file::download(org, request, id, now),
        Resource::ApexBody(id) => return apex_log::download(org, id, now),
        Resource::Query { all } => query(org, request, base, all, now)?,
        Resource::NextPage(position) => org.locators.next_page(position, base, now)?,
        Resource::Limits => limits(org, now)?,
        Resource::Describe(name) => {
            let mut description = org.table(name, base).ok_or_else(ApiError::not_found)?.schema.describe(base);
            if name.eq_ignore_ascii_case(event_log_file::OBJECT) {
                event_log_file::describe_picklists(org, &mut description);
            }
            description
        }
        Resource::Objects => {
            let schemas = org.tables.values().map(|table| &table.schema).filter(|schema| schema.is_served_at(base));
            let objects: Vec<_> = schemas.map(|schema| schema.summary(base)).collect();
            json!({ "encoding": "UTF-8", "maxBatchSize": 200, "sobjects": objects })
        }
    };
    Ok(Reply::json(200, &document))
}

fn query(org: &mut Org, request: &Request, base: &str, all: bool, now: Timestamp) -> Result<Json, ApiError> {
    let soql = request.param("q").unwrap_or_default();
    org.queries_run += 1;
    let outcome = soql::run(&soql, org, base, all, now);
    org.usage.queries.push(LoggedQuery { soql, error: outcome.as_ref().err().map(|error| error.code) });
    Ok(match outcome? {
        Outcome::Records(records) => org.locators.first_page(records, request, &org.settings, base, now),
        Outcome::Groups(groups) => json!({ "totalSize": groups.len(), "done": true, "records": groups }),
        Outcome::Count(count) => json!({ "totalSize": count, "done": true, "records": [] }),
    })
}

fn limits(org: &mut Org, now: Timestamp) -> Result<Json, ApiError> {
    if !org.settings.can_view_limits {
        return Err(ApiError::new(403, "API_DISABLED_FOR_ORG", "limits resource is not enabled"));
    }
    let max = org.settings.daily_api_limit;
    Ok(json!({
        "DailyApiRequests": { "Max": max, "Remaining": max.saturating_sub(org.api_calls_today(now)) },
        "DataStorageMB": { "Max": 10_240, "Remaining": 9_800 },
    }))
}
