//! An Atlassian organisation's event stream: in the order of processing, with a cursor that remembers the query.

use std::ops::RangeBounds;

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::Doubt;
use crate::saas::account::ORG_ID;
use crate::saas::call::Call;
use crate::saas::log::{ALL_TIME, Order, Page, Row, Scan, SortKey, Window};
use crate::saas::meter::{Limit, X_RATELIMIT};
use crate::saas::refusal::{Answer, ok};
use crate::saas::time::{epoch_milliseconds, truncate, written};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[
        Doubt::StartIsExclusive,
        Doubt::EndIsExclusive,
        Doubt::BoundsFilterEventTime,
        Doubt::CursorEndsWithList,
        Doubt::PageSizeClamped,
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::IdsRepeat,
        Doubt::ResetInEpochSeconds,
        Doubt::NoRateHeaders,
    ],
    sort_key: SortKey::Storage,
    days_kept: Some(180),
    cursors_expire: true,
    serve,
    error: |refusal| {
        let (status, code) = (refusal.status.to_string(), format!("ADMIN-{}-1", refusal.status));
        json!({"errors": [{"status": status, "code": code, "title": refusal.why}]})
    },
    limit: Limit::per_seconds(50, 60),
    rate_headers: |call, usage| match call.flipped(Doubt::ResetInEpochSeconds) {
        true => usage.announce(X_RATELIMIT, usage.reset_second()),
        false => usage.announce(X_RATELIMIT, usage.reset_minute()),
    },
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &[format!("/admin/v1/orgs/{ORG_ID}/events-stream")])?;
    let (after, (window, is_ascending)) = if let Some(cursor) = call.fresh_cursor::<(Window, bool)>("cursor")? {
        call.allow_only(&["cursor", "limit"])?;
        (cursor.after, cursor.query)
    } else {
        call.allow_only(&["from", "to", "sortOrder", "limit"])?;
        let window = call.closed_window(call.read("from", epoch_milliseconds)?, call.read("to", epoch_milliseconds)?);
        (None, (window, call.order("sortOrder", ["asc", "desc"], Order::OldestFirst)? == Order::OldestFirst))
    };
    let scan = if is_ascending { Scan::oldest_first(ALL_TIME) } else { Scan::newest_first(ALL_TIME) };
    let by_event_time = call.flipped(Doubt::BoundsFilterEventTime);
    let is_within = |row: &Row| window.contains(&truncate(if by_event_time { row.time } else { row.stored }, 3));
    let page = Page::of(call.rows(Scan { after, ..scan }).filter(is_within), call.page_size("limit", 200, 500)?);
    let goes_on = page.has_more || is_ascending && !call.flipped(Doubt::CursorEndsWithList);
    let next = goes_on.then(|| call.cursor(page.last().or(after), (window, is_ascending)));
    let mut meta = json!({"page_size": page.rows.len()});
    // An API that leaves out an empty list leaves out a null too.
    if next.is_some() || !call.flipped(Doubt::EmptyItemsAbsent) {
        meta["next"] = json!(next);
    }
    ok(call.with_items(json!({"meta": meta}), "data", page.write(write)))
}

fn write(row: &Row) -> Value {
    // Milliseconds are left out when they are zero.
    let time = written(row.time, if row.time.subsec_millisecond() == 0 { 0 } else { 3 });
    json!({
        "id": row.guid(),
        "type": "events",
        "attributes": {
            "time": time,
            "processedAt": written(row.stored, 3),
            "action": row.outcome("user_login", "user_login_failed"),
            "actor": {"id": row.user_id().to_string(), "name": row.user(), "email": row.email()},
            "location": {"ip": row.address()},
        },
        "message": {"content": row.probe(), "format": "simple"},
    })
}
