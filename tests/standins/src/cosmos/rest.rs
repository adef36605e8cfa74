//! Routing, the container's metadata, and the shapes of errors.

use jiff::Timestamp;
use serde_json::json;

use super::container::{KeyRange, boundary};
use super::{Account, auth, feed};
use crate::service::request::form_value;
use crate::{Reply, Request, RequestExt};

/// Whether the request reads the change feed.
pub fn is_read(request: &Request) -> bool {
    request.path().ends_with("/docs")
}

/// Whether the request lists partition ranges.
pub fn is_range_listing(request: &Request) -> bool {
    request.path().ends_with("/pkranges")
}

/// Whether the request asks Entra ID for a token.
pub fn is_token_request(request: &Request) -> bool {
    request.path().ends_with("/oauth2/v2.0/token")
}

/// The id of the range that the request reads.
pub fn range_of(request: &Request) -> Option<&str> {
    request.header("x-ms-documentdb-partitionkeyrangeid")
}

/// An error as the service gives it. A `substatus` of 0 is left out.
pub fn error(status: u16, substatus: u32, message: &str) -> Reply {
    let code = Reply::empty(status).status.canonical_reason().unwrap_or("Error").replace(' ', "");
    let reply = Reply::json(status, &json!({"code": code, "message": message}));
    if substatus == 0 { reply } else { reply.with_header("x-ms-substatus", &substatus.to_string()) }
}

/// A 429 that asks for a pause.
pub fn throttled(milliseconds: u64) -> Reply {
    error(429, 3200, "Request rate is large.").with_header("x-ms-retry-after-ms", &milliseconds.to_string())
}

pub(super) fn respond(account: &mut Account, request: &Request, now: Timestamp) -> Reply {
    let segments: Vec<String> = request.path().split('/').skip(1).map(percent_decoded).collect();
    let (database, container, kind) = match segments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [tenant, "oauth2", "v2.0", "token"] => return account.tenant.issue(&account.settings, tenant, request, now),
        ["dbs", database, "colls", container] => (database, container, "colls"),
        ["dbs", database, "colls", container, kind @ ("docs" | "pkranges")] => (database, container, kind),
        _ => return error(400, 0, "Request url is invalid."),
    };
    if let Some(refusal) = auth::refusal(account, request, kind, &format!("dbs/{database}/colls/{container}"), now) {
        return refusal;
    }
    if request.method() != "GET" {
        return error(405, 0, "Only reads are served.");
    }
    if request.header("x-ms-version") != Some("2020-07-15") {
        return error(400, 0, "The x-ms-version header is missing or is not supported.");
    }
    if database != account.settings.database || container != account.settings.container {
        return error(404, 0, "Resource Not Found.");
    }
    match kind {
        "docs" => feed::read(account, request),
        "pkranges" => list_ranges(account, request),
        _ => {
            let (rid, created) = (account.container.rid(), account.container.created.as_second());
            let key = json!({"paths": ["/customer"], "kind": "Hash", "version": 2});
            Reply::json(200, &json!({"id": container, "partitionKey": key, "_rid": rid, "_ts": created}))
        }
    }
}

/// In the order of their ids, which after a split is not that of their keys.
fn list_ranges(account: &Account, request: &Request) -> Reply {
    let Account { settings, container, .. } = account;
    let retired = container.retired.iter().filter(|_| settings.lists_parents);
    let mut ranges: Vec<&KeyRange> = container.ranges.iter().chain(retired).collect();
    ranges.sort_by_key(|range| range.id);
    let Ok(from) = request.header("x-ms-continuation").map_or(Ok(0), str::parse::<usize>) else {
        return error(400, 0, "Invalid continuation token.");
    };
    let describe = |range: &&KeyRange| {
        let (min, max) = (boundary(range.keys.start), boundary(range.keys.end));
        let parents: Vec<String> = range.parents.iter().map(u32::to_string).collect();
        json!({"id": range.id.to_string(), "minInclusive": min, "maxExclusive": max, "parents": parents})
    };
    let page: Vec<_> = ranges.iter().skip(from).take(settings.ranges_per_page).map(describe).collect();
    let reply = Reply::json(200, &json!({"_rid": container.rid(), "PartitionKeyRanges": page, "_count": page.len()}));
    let next = from + page.len();
    if next < ranges.len() { reply.with_header("x-ms-continuation", &next.to_string()) } else { reply }
}

pub(super) fn parse_date(text: &str) -> Option<Timestamp> {
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    (time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string() == text).then_some(time)
}

pub(super) fn percent_decoded(text: &str) -> String {
    let form = format!("value={}", text.replace('+', "%2B").replace('&', "%26"));
    form_value(form.as_bytes(), "value").unwrap_or_default()
}
