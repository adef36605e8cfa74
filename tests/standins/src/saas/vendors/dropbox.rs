//! Dropbox's team log: unsorted, with no ids, and with a second path for the cursor.

use http::Method;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::call::{Call, invalid, only_keys, read_field};
use crate::saas::log::{ALL_TIME, Page, Place, Row, START, Scan, SortKey};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::refusal::{Answer, Checked, Refusal, ok};
use crate::saas::time::{days, utc_seconds, written};
use crate::saas::{Trap, cursor};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    traps: &[Trap::EmptyPage, Trap::RefreshTokenRotates],
    sort_key: SortKey::Storage,
    cursors_expire: true,
    cursor_lifetime: Some(days(7)),
    login_paths: || vec!["/oauth2/token".into()],
    log_in,
    admit: |call| call.admit_either_token("Bearer"),
    serve,
    error: |refusal| match (refusal.status, refusal.code) {
        (401, _) if refusal.is_callers_fault => tagged("invalid_access_token"),
        (401, _) => tagged("expired_access_token"),
        (_, Some(tag)) => tagged(tag),
        _ => json!(format!("Error in call to API function: {}", refusal.why)),
    },
    throttled: |_, usage| {
        let error = json!({"reason": {".tag": "too_many_requests"}, "retry_after": usage.wait_seconds()});
        let body = json!({"error_summary": "too_many_requests/..", "error": error});
        Refusal::expected(429, "Too many requests").body(body)
    },
    rate_headers: |_, usage| usage.retry_after(),
    ..Vendor::USUAL
};

/// What a cursor remembers.
#[derive(Serialize, Deserialize)]
struct Query {
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    limit: usize,
    last_event: Option<Timestamp>,
}

fn tagged(tag: &str) -> Value {
    json!({"error_summary": format!("{tag}/.."), "error": {".tag": tag}})
}

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.refresh(call, Secret::InBody)?;
    grant.allow("scope", &["events.read"])?;
    grant.finish()?;
    let mut reply = call.issue(14_400);
    if call.suffers(Trap::RefreshTokenRotates) {
        reply["refresh_token"] = json!(call.state.logins.rotate_refresh_token());
    }
    ok(reply)
}

fn serve(call: &mut Call) -> Answer {
    let continues = call.route(Method::POST, &["/2/team_log/get_events", "/2/team_log/get_events/continue"])? == 1;
    let (after, mut query) = if continues { resume(call)? } else { (None, first_query(call)?) };
    let is_within =
        |row: &Row| query.start.is_none_or(|start| start <= row.time) && query.end.is_none_or(|end| row.time < end);
    let mut page = Page::of(call.rows(Scan { after, ..Scan::oldest_first(ALL_TIME) }).filter(is_within), query.limit);
    call.spoil(&mut page);
    query.last_event = page.rows.last().map(|row| row.time).or(query.last_event);
    let cursor = call.cursor(page.last().or(after), query);
    page.rows.reverse();
    ok(json!({"events": page.write(write), "cursor": cursor, "has_more": page.has_more}))
}

fn first_query(call: &Call) -> Checked<Query> {
    let body = call.json_body(&["limit", "time"])?;
    let limit = body.get("limit").map_or(Some(1000), Value::as_u64).filter(|limit| (1..=1000).contains(limit));
    let limit = limit.ok_or_else(|| invalid("limit"))? as usize;
    let time = body.get("time").cloned().unwrap_or(json!({}));
    only_keys(&time, &["start_time", "end_time"])?;
    let (start, end) = (read_field(&time, "start_time", utc_seconds)?, read_field(&time, "end_time", utc_seconds)?);
    if start.zip(end).is_some_and(|(start, end)| end < start) {
        return Err(Refusal::wrong(409, "the end precedes the start").code("invalid_time_range"));
    }
    Ok(Query { start, end, limit, last_event: None })
}

fn resume(call: &Call) -> Checked<(Option<Place>, Query)> {
    let body = call.json_body(&["cursor"])?;
    let cursor = cursor::decode::<Query>(body["cursor"].as_str().ok_or_else(|| invalid("cursor"))?);
    let cursor = cursor.ok_or_else(|| Refusal::wrong(409, "the cursor is not Dropbox's").code("bad_cursor"))?;
    if call.is_stale(&cursor) {
        let mut body = tagged("reset");
        body["error"]["reset"] = json!(written(cursor.query.last_event.or(cursor.query.start).unwrap_or(START.0), 0));
        return Err(Refusal::expected(409, "the cursor has expired").body(body));
    }
    Ok((cursor.after, cursor.query))
}

fn write(row: &Row) -> Value {
    let kind = row.outcome("login_success", "login_fail");
    json!({
        "timestamp": written(row.time, 0),
        "event_category": {".tag": "logins"},
        "actor": {".tag": "user", "user": {".tag": "team_member", "display_name": row.user(), "email": row.email()}},
        "origin": {"geo_location": {"ip_address": row.address()}},
        "involve_non_team_member": false,
        "event_type": {".tag": kind, "description": row.probe()},
        "details": {".tag": format!("{kind}_details"), "login_method": {".tag": "password"}},
    })
}
