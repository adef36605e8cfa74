//! JumpCloud's Directory Insights: a query in the body, and a position that moves from a header into it.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Vendor;
use crate::Reply;
use crate::saas::Doubt;
use crate::saas::account::{ORG_ID, TOKEN};
use crate::saas::call::{Call, invalid, read_field};
use crate::saas::log::{Order, Page, Place, Row, Scan};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::login::unauthorized;
use crate::saas::refusal::{Answer, Checked, ok, require};
use crate::saas::time::rfc3339;

const SERVICES: [&str; 10] =
    ["all", "directory", "alerts", "ldap", "mdm", "password_manager", "radius", "software", "sso", "systems"];

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams_with_status: &[""],
    doubts: &[Doubt::EndIsExclusive, Doubt::SomeIdsAbsent, Doubt::ShortLivedTokens],
    days_kept: Some(90),
    login_paths: || vec!["/oauth2/token".into()],
    log_in,
    admit,
    serve,
    throttled: super::bare_429,
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.client_credentials(call, Secret::AsBasic)?;
    grant.expect("scope", &["api"])?;
    grant.finish()?;
    ok(call.issue(3600))
}

fn admit(call: &mut Call) -> Checked {
    match (call.header("x-api-key"), call.header("x-org-id")) {
        (Some(TOKEN), None | Some(ORG_ID)) => Ok(()),
        (None, Some(ORG_ID)) => call.admit_access_token(),
        _ => Err(unauthorized()),
    }
}

fn serve(call: &mut Call) -> Answer {
    let paths = ["/insights/directory/v1/events", "/insights/directory/v1/events/count"];
    let wants_count = call.route(Method::POST, &paths)? == 1;
    let body = call.json_body(&["service", "start_time", "end_time", "limit", "sort", "search_after"])?;
    let is_known = |service: &Value| SERVICES.iter().any(|known| service == known);
    let services = body["service"].as_array().filter(|services| !services.is_empty() && services.iter().all(is_known));
    let services = services.ok_or_else(|| invalid("service"))?;
    let has_events = services.iter().any(|service| service == "all" || service == "directory");
    let read = |text: &str| rfc3339(text).filter(|_| text.ends_with('Z'));
    let start = read_field(&body, "start_time", read)?.ok_or_else(|| invalid("start_time"))?;
    let end = read_field(&body, "end_time", read)?;
    require(start <= call.now, "`start_time` is in the future")?;
    require(end.is_none_or(|end| start <= end), "`end_time` precedes `start_time`")?;
    let mut scan = Scan::oldest_first(call.closed_window(Some(start), end.or(Some(call.now))));
    if wants_count {
        return ok(json!({"count": call.rows(scan).filter(|_| has_events).count()}));
    }
    let limit = body["limit"].as_u64().filter(|limit| (1..=10_000).contains(limit));
    if body.get("limit").is_some() && limit.is_none() {
        call.overlook("a bad `limit` becomes 1,000");
    }
    match body.get("sort") {
        Some(sort) if sort == "DESC" => scan.order = Order::NewestFirst,
        Some(sort) if sort != "ASC" => call.overlook("a bad `sort` becomes ascending"),
        _ => {}
    }
    scan.after =
        body.get("search_after").map(|it| read_place(it).ok_or_else(|| invalid("search_after"))).transpose()?;
    let limit = limit.unwrap_or(1000) as usize;
    let page = Page::of(call.rows(scan).filter(|_| has_events), limit);
    let last = page.last().or(scan.after).map(|(time, serial)| json!([time.as_millisecond(), format!("k{serial}")]));
    Ok(Reply::json(200, &page.write(|row| write(row, call.flipped(Doubt::SomeIdsAbsent))))
        .with_header("x-limit", &limit.to_string())
        .with_header("x-result-count", &page.rows.len().to_string())
        .with_header("x-search_after", &last.unwrap_or(json!([])).to_string()))
}

fn read_place(value: &Value) -> Option<Place> {
    let [time, key] = value.as_array()?.as_slice() else { return None };
    Some((Timestamp::from_millisecond(time.as_i64()?).ok()?, key.as_str()?.strip_prefix('k')?.parse().ok()?))
}

fn write(row: &Row, may_lack_id: bool) -> Value {
    let mut event = json!({
        "service": "directory",
        "event_type": "user_login_attempt",
        "success": !row.is_failed,
        // Trailing zeros are left out.
        "timestamp": row.place.0.to_string(),
        "initiated_by": {"type": "user", "username": row.user(), "email": row.email()},
        "client_ip": row.address(),
        "organization": ORG_ID,
        "useragent": {"name": row.probe()},
    });
    if !(may_lack_id && row.id.is_multiple_of(3)) {
        event["id"] = json!(format!("{:024x}", row.id));
    }
    event
}
